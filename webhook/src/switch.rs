//! The off switch. It talks only to the API server, so it works with every replica dead.
//!
//! A pause adds a match condition that is always false to every webhook. Helm leaves list entries that it does
//! not own alone, so a pause outlasts an upgrade.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};
use tailgate_api::keys;
use tailgate_cluster::{Install, LiveError, describe_error, object::PodObject, stacks::hami, watch::Watched};

use crate::{
    controller::mark_unguarded,
    steering::{lift_gate, set_avoidance, set_nomination},
};

/// How long API servers take to act on a changed webhook, and reviews in flight to end.
const SETTLE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum SwitchError {
    #[error(
        "tailgate is not installed in this cluster: it has no ValidatingWebhookConfiguration named tailgate"
    )]
    NotInstalled,
    #[error("{0}")]
    Find(#[from] LiveError),
    #[error("cannot change the webhook configurations: {0}")]
    Webhooks(Box<kube::Error>),
    #[error("the webhooks are off, but markers, gates or nominations are left; run this again: {0}")]
    Release(Box<kube::Error>),
}

/// What a pause has removed.
#[derive(Debug, Default)]
pub struct Released {
    pub markers: usize,
    pub gates: usize,
    /// Why the budgets' statuses do not tell of the pause.
    pub unmarked: Option<String>,
}

pub async fn pause(client: &Client) -> Result<Released, SwitchError> {
    let install = Install::find(client).await?.ok_or(SwitchError::NotInstalled)?;
    let condition = json!({ "name": Install::PAUSED, "expression": "false" });
    // In this order no pod is ever validated without having been steered.
    set_condition::<ValidatingWebhookConfiguration>(client, &condition).await?;
    set_condition::<MutatingWebhookConfiguration>(client, &condition).await?;
    let mut released = Released::default();
    let failed = |error: kube::Error| SwitchError::Release(error.into());
    release(client, &install.namespace, &mut released).await.map_err(failed)?;
    tokio::time::sleep(SETTLE).await;
    release(client, &install.namespace, &mut released).await.map_err(failed)?;
    // A pause has to work with few rights, and also when a CRD has gone.
    released.unmarked = mark_unguarded(client).await.err().map(|error| describe_error(&error));
    Ok(released)
}

/// Returns whether it was paused.
pub async fn resume(client: &Client) -> Result<bool, SwitchError> {
    let install = Install::find(client).await?.ok_or(SwitchError::NotInstalled)?;
    let removal = json!({ "name": Install::PAUSED, "$patch": "delete" });
    set_condition::<MutatingWebhookConfiguration>(client, &removal).await?;
    set_condition::<ValidatingWebhookConfiguration>(client, &removal).await?;
    if install.paused {
        tokio::time::sleep(SETTLE).await;
    }
    Ok(install.paused)
}

/// Logs each pause and its end, and also a pause that the replica finds when it starts.
pub(crate) async fn log_pauses(watched: Arc<Watched>) {
    let mut was_paused = false;
    loop {
        let is_paused = watched.read().webhooks().is_some_and(|webhooks| Install::of(webhooks).paused);
        match (std::mem::replace(&mut was_paused, is_paused), is_paused) {
            (false, true) => {
                tracing::warn!("tailgate is paused, and guards no budget until `tailgate resume`")
            }
            (true, false) => tracing::info!("the pause has ended"),
            _ => {}
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn set_condition<K: Resource<DynamicType = ()>>(
    client: &Client,
    condition: &Value,
) -> Result<(), SwitchError> {
    let api = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<K>(&()));
    let failed = |error: kube::Error| SwitchError::Webhooks(error.into());
    let Some(configuration) = api.get_opt(keys::NAME).await.map_err(failed)? else { return Ok(()) };
    let webhooks = configuration.data["webhooks"].as_array().into_iter().flatten();
    // A deletion from a list that does not exist would be stored as an entry.
    let webhooks =
        webhooks.filter(|webhook| condition["$patch"].is_null() || webhook["matchConditions"].is_array());
    let webhooks: Vec<_> =
        webhooks.map(|webhook| json!({ "name": webhook["name"], "matchConditions": [condition] })).collect();
    let patch = Patch::Strategic(json!({ "webhooks": webhooks }));
    api.patch(keys::NAME, &PatchParams::default(), &patch).await.map(drop).map_err(failed)
}

/// Removes every marker, gate, nomination and list of GPUs to avoid.
async fn release(client: &Client, namespace: &str, released: &mut Released) -> kube::Result<()> {
    let (ours, markers) = (
        Api::<PodObject>::namespaced(client.clone(), namespace),
        ListParams::default().labels(keys::MARKERS),
    );
    let deleted = ours.delete_collection(&DeleteParams::default().grace_period(0), &markers).await?;
    released.markers += deleted.left().map_or(0, |deleted| deleted.items.len());

    let unbound =
        Api::<PodObject>::all(client.clone()).list(&ListParams::default().fields("spec.nodeName=")).await?;
    released.gates += unbound.iter().filter(|pod| pod.is_gated_by_us()).count();
    let free = |pod: PodObject| async move {
        if pod.nominated().is_some() && pod.steering_key().is_some() {
            set_nomination(client, (&pod).into(), None).await?;
        }
        if !hami::avoided(&pod.metadata).is_empty() {
            set_avoidance(client, (&pod).into(), &[]).await?;
        }
        if pod.is_gated_by_us() { lift_gate(client, (&pod).into()).await } else { Ok(()) }
    };
    stream::iter(unbound.items).map(free).buffer_unordered(16).try_collect().await
}
