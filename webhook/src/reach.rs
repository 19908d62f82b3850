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
    Api, Client, CustomResourceExt, Resource,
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

/// Runs for ever, since the configurations may be replaced, or go from `Audit` to `Enforce`.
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

/// Gives each webhook that has no rules those of its stand-in, and retires that in the same write. The chart sets
/// neither field, so applying it again changes nothing.
async fn fail_closed<K: Resource<DynamicType = ()>>(client: &Client) -> kube::Result<()> {
    let api = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<K>(&()));
    let current = api.get(keys::NAME).await?;
    let webhooks = current.data["webhooks"].as_array().map_or(&[][..], Vec::as_slice);
    let change = |webhook: &Value| {
        let name = webhook["name"].as_str()?;
        if name.starts_with(Install::STAND_IN) {
            let retired = json!({ "name": Install::REACHED, "expression": "false" });
            return Some(json!({ "name": name, "matchConditions": [retired] }));
        }
        let stand_in = match name {
            Install::GPU_BINDING => Install::BINDING.to_owned(),
            _ => format!("{}{name}", Install::STAND_IN),
        };
        let stand_in = webhooks.iter().find(|other| other["name"] == stand_in)?;
        Some(json!({ "name": name, "rules": stand_in["rules"] }))
    };
    let patch = json!({
        "metadata": { "resourceVersion": current.metadata.resource_version },
        "webhooks": webhooks.iter().filter_map(change).collect::<Vec<_>>(),
    });
    api.patch(keys::NAME, &PatchParams::default(), &Patch::Strategic(patch)).await.map(drop)
}
