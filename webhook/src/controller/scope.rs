//! Narrows a binding webhook that fails closed to the GPU nodes.
//!
//! A binding tells nothing of its pod, so it can be scoped only by its node. The entry that fails closed gets the
//! list of GPU nodes; the entry that fails open gets the rest, and so covers a GPU node that is not listed yet.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tailgate_api::{Name, keys};

use super::pace::Pace;
use crate::Server;

const FAILS_CLOSED: &str = "gpu-binding.tailgate.dev";
const FAILS_OPEN: &str = "binding.tailgate.dev";
const CONDITION: &str = "tailgate.dev/nodes-";
/// The API server compiles expressions of up to 100,000 characters.
const MOST_BYTES: usize = 60_000;

pub async fn run(server: &Arc<Server>) {
    let mut pace = Pace::new(&server.watched, Duration::from_millis(500), Duration::from_secs(5));
    let mut done: Option<(Arc<ValidatingWebhookConfiguration>, Vec<Name>)> = None;
    loop {
        let now = {
            let index = server.watched.read();
            let nodes = || index.sites().map(|site| site.node.name.clone()).collect_vec();
            index.webhooks().map(|webhooks| (webhooks.clone(), nodes()))
        };
        let is_done = |(webhooks, nodes): &(Arc<_>, Vec<_>)| {
            done.as_ref().is_some_and(|(w, n)| Arc::ptr_eq(w, webhooks) && n == nodes)
        };
        if let Some((webhooks, nodes)) = now.filter(|now| !is_done(now)) {
            let api = Api::<ValidatingWebhookConfiguration>::all(server.client.clone());
            let written = match patch(&webhooks, &nodes) {
                Some(patch) => {
                    let (params, patch) = (PatchParams::default(), Patch::Strategic(patch));
                    let written = api.patch_metadata(keys::NAME, &params, &patch);
                    server.attempt("webhooks", ("", keys::NAME), written).await.is_some()
                }
                None => true,
            };
            done = written.then_some((webhooks, nodes));
        }
        pace.wait().await;
    }
}

fn patch(configuration: &ValidatingWebhookConfiguration, nodes: &[Name]) -> Option<Value> {
    let webhooks = configuration.webhooks.as_deref()?;
    let fails_closed = webhooks.iter().any(|webhook| webhook.name == FAILS_CLOSED);
    let (listed, unlisted) = if fails_closed { expressions(nodes, MOST_BYTES) } else { Default::default() };
    let changes =
        [(FAILS_CLOSED, listed), (FAILS_OPEN, unlisted)].into_iter().filter_map(|(name, wanted)| {
            let current =
                webhooks.iter().find(|webhook| webhook.name == name)?.match_conditions.iter().flatten();
            let current = current.filter(|condition| condition.name.starts_with(CONDITION)).collect_vec();
            let named = |position: usize| format!("{CONDITION}{position}");
            let is_set = |(position, expression): (usize, &String)| {
                current.iter().any(|c| c.name == named(position) && c.expression == *expression)
            };
            let set = wanted
                .iter()
                .enumerate()
                .map(|(position, expression)| json!({ "name": named(position), "expression": expression }));
            let surplus = (wanted.len()..current.len())
                .map(|position| json!({ "name": named(position), "$patch": "delete" }));
            let is_current = current.len() == wanted.len() && wanted.iter().enumerate().all(is_set);
            (!is_current)
                .then(|| json!({ "name": name, "matchConditions": set.chain(surplus).collect_vec() }))
        });
    let changes = changes.collect_vec();
    let metadata = json!({ "resourceVersion": configuration.metadata.resource_version });
    (!changes.is_empty()).then(|| json!({ "metadata": metadata, "webhooks": changes }))
}

/// The conditions that match the sorted `nodes`, and those that match all others.
///
/// Conditions must all hold. So each one answers for a range of names, and is true outside it.
fn expressions(nodes: &[Name], most_bytes: usize) -> (Vec<String>, Vec<String>) {
    let longest = nodes.iter().map(|name| name.len()).max().unwrap_or(0);
    let shards = nodes.chunks((most_bytes / (longest + 3)).max(1)).collect_vec();
    if shards.is_empty() {
        return (vec!["false".into()], Vec::new());
    }
    let conditions = shards.iter().enumerate().map(|(position, shard)| {
        let is_listed = format!("object.target.name in {}", json!(shard));
        let below = (position > 0).then(|| format!("object.target.name < {}", json!(shard[0])));
        let above = shards.get(position + 1).map(|next| format!("object.target.name >= {}", json!(next[0])));
        (below.into_iter().chain(above).chain([is_listed.clone()]).join(" || "), format!("!({is_listed})"))
    });
    conditions.unzip()
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_condition_answers_for_its_range_of_names() {
        let (listed, unlisted) = super::expressions(&["a", "b", "c"].map(Into::into), 8);
        assert_eq!(
            listed,
            [
                r#"object.target.name >= "c" || object.target.name in ["a","b"]"#,
                r#"object.target.name < "c" || object.target.name in ["c"]"#,
            ]
        );
        assert_eq!(unlisted, [r#"!(object.target.name in ["a","b"])"#, r#"!(object.target.name in ["c"])"#]);
    }
}
