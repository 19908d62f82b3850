//! Makes the webhooks fail closed, once the API server has been seen to reach a replica.
//!
//! A first install fails open, because a firewall between the two would otherwise block every GPU pod. Until then the
//! chart has one more webhook, on a label that each replica gives one of our CRDs as a dry run. That one always
//! refuses, so a refusal proves the whole way: address, port and certificate.

use std::{sync::Arc, time::Duration};

use axum::{Json, Router, routing::post};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, CustomResourceExt, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};
use tailgate_api::{keys, ledger::GpuLedger};
use tailgate_cluster::Install;

use crate::Server;

/// The label that the chart's webhook selects.
const PROBE: &str = "tailgate.dev/reach";
const REACHED: &str = "tailgate was reached";
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub fn router() -> Router {
    let refuse = async |Json(review): Json<Value>| {
        let status = json!({ "code": 403, "message": REACHED });
        let response = json!({ "uid": review["request"]["uid"], "allowed": false, "status": status });
        Json(json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response }))
    };
    Router::new().route("/reach", post(refuse))
}

/// Runs for ever, since a tool that applies the chart's output again makes the webhooks fail open again.
pub async fn run(server: Arc<Server>) {
    let (mut pause, mut has_warned) = (SHORTEST_PAUSE, false);
    loop {
        tokio::time::sleep(pause).await;
        let webhooks = server.watched.read().webhooks().cloned();
        if !webhooks.is_some_and(|webhooks| Install::awaits_reach(&webhooks)) {
            pause = Duration::from_millis(500);
            continue;
        }
        pause = LONGEST_PAUSE.min(pause.mul_f32(1.2));
        if is_reached(&server.client).await {
            // The validating one goes last, because it tells whether anything is left to do.
            let closed = async {
                fail_closed::<MutatingWebhookConfiguration>(&server.client).await?;
                fail_closed::<ValidatingWebhookConfiguration>(&server.client).await
            };
            if server.attempt("webhooks", ("", keys::NAME), closed).await.is_some() {
                tracing::info!("the API server reaches the webhook, which now fails closed");
            }
        } else if pause == LONGEST_PAUSE && !std::mem::replace(&mut has_warned, true) {
            tracing::warn!(
                "the API server does not reach the webhook, so nothing is guarded; run `tailgate doctor`"
            );
        }
    }
}

async fn is_reached(client: &Client) -> bool {
    let label = Patch::Merge(json!({ "metadata": { "labels": { PROBE: "true" } } }));
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    let answer =
        definitions.patch_metadata(GpuLedger::crd_name(), &PatchParams::default().dry_run(), &label).await;
    matches!(answer, Err(kube::Error::Api(status)) if status.message.contains(REACHED))
}

/// Takes the failure policies from whoever owns them, and then lets go of them. A policy that nobody owns has its
/// default, which is Fail, and a later server-side apply by Helm can change it without a conflict.
async fn fail_closed<K: Resource<DynamicType = ()>>(client: &Client) -> kube::Result<()> {
    let resource = ApiResource::erase::<K>(&());
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
    let current = api.get(keys::NAME).await?;
    let names =
        current.annotations().get(Install::FAILS_CLOSED).map_or("", String::as_str).split_whitespace();
    let webhooks: Vec<_> = names.map(|name| json!({ "name": name, "failurePolicy": "Fail" })).collect();
    let nothing = DynamicObject::new(keys::NAME, &resource).data(json!({}));
    let mut policies = nothing.clone().data(json!({ "webhooks": webhooks }));
    policies.metadata.resource_version = current.resource_version();
    let params = PatchParams::apply("tailgate-reach").force();
    api.patch(keys::NAME, &params, &Patch::Apply(policies)).await?;
    api.patch(keys::NAME, &params, &Patch::Apply(nothing)).await.map(drop)
}
