//! Keeps our CRDs installed. Without that of the ledgers, no GPU pod can be bound.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use tailgate_cluster::watch::Health;

use crate::{Server, startup};

const PERIOD: Duration = Duration::from_secs(2);

pub async fn run(server: &Server) {
    // This replica applied them when it started, but a leader of an earlier release puts its own back.
    startup::apply_crds(&server.client).await;
    let definitions = tailgate_api::crds();
    loop {
        tokio::time::sleep(PERIOD).await;
        // An uninstall pauses tailgate first, so a CRD that is deleted during a pause is meant to go.
        if !server.watched.read().is_guarding() {
            continue;
        }
        let health = server.watched.health();
        for definition in &definitions {
            let plural = &*definition.spec.names.plural;
            // A watch also fails when a replica of another version changes the CRD, and that change has to stay.
            if health.get(plural) == Some(&Health::Stale) && is_deleted(&server.client, definition).await {
                server.attempt("definition", ("", plural), startup::apply(&server.client, definition)).await;
            }
        }
    }
}

/// The server may not read CRDs, so this asks for one of the objects.
async fn is_deleted(client: &Client, definition: &CustomResourceDefinition) -> bool {
    let spec = &definition.spec;
    let kind = GroupVersionKind::gvk(&spec.group, &spec.versions[0].name, &spec.names.kind);
    let resource = ApiResource::from_gvk_with_plural(&kind, &spec.names.plural);
    let objects = Api::<DynamicObject>::all_with(client.clone(), &resource);
    let listed = objects.list_metadata(&ListParams::default().limit(1)).await;
    matches!(listed, Err(kube::Error::Api(status)) if status.code == 404)
}
