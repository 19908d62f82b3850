//! Narrows the binding webhooks that fail closed, so that an outage stops GPU pods and as few others as can be.
//!
//! A binding has only the names of its pod and its node. So one entry lists the GPU pods that wait, another the GPU
//! nodes, and the entry that fails open gets all the rest. A pod is listed before its gate is lifted, so none is ever
//! left to the scheduler unlisted.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use itertools::Itertools;
use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhook, ValidatingWebhookConfiguration};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tailgate_api::{Name, keys, pod::Pod};
use tailgate_cluster::{Install, index::Index};

use super::pace::Pace;
use crate::Server;

/// Release 0.2.0 removes the conditions with this prefix that it does not expect, so a rollback leaves none behind.
const CONDITION: &str = "tailgate.dev/nodes-";
/// The API server compiles expressions of up to 100,000 characters.
const MOST_BYTES: usize = 60_000;
/// A workload stays listed for this long after its last pod has waited, so that its next pods cost no write.
const LINGER: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Scope {
    /// By [`key`], when a pod was last seen to wait.
    waited: BTreeMap<String, Instant>,
    written: Option<Lists>,
}

struct Lists {
    configuration: Arc<ValidatingWebhookConfiguration>,
    pods: BTreeSet<String>,
    nodes: Vec<Name>,
}

pub async fn run(server: &Arc<Server>) {
    let mut pace = Pace::new(&server.watched, Duration::from_millis(200), Duration::from_secs(5));
    loop {
        server.scope.lock().await.write(server).await;
        pace.wait().await;
    }
}

/// Returns once the pod is listed. One write serves all the pods that wait. A write that fails raises an alert, and
/// keeps no pod at its gate.
pub async fn list(server: &Server, pod: &Pod) {
    let mut scope = server.scope.lock().await;
    if !scope.written.as_ref().is_some_and(|lists| lists.pods.contains(&key(pod))) {
        scope.write(server).await;
    }
}

/// `namespace/name`. Where a controller's pods all come from one template, it ends before the part that tells them
/// apart.
fn key(pod: &Pod) -> String {
    const OF_ONE_TEMPLATE: [&str; 6] =
        ["DaemonSet", "Deployment", "Job", "ReplicaSet", "Rollout", "StatefulSet"];
    let has_replicas =
        pod.template.owner.as_ref().is_some_and(|owner| OF_ONE_TEMPLATE.contains(&&*owner.kind));
    match pod.name.rsplit_once('-').filter(|_| has_replicas) {
        Some((stem, _)) => format!("{}/{stem}-", pod.namespace()),
        None => pod.to_string(),
    }
}

impl Scope {
    async fn write(&mut self, server: &Server) {
        let Some(lists) = self.follow(&server.watched.read()) else { return };
        let is_written = self.written.as_ref().is_some_and(|written| {
            Arc::ptr_eq(&written.configuration, &lists.configuration)
                && (&written.pods, &written.nodes) == (&lists.pods, &lists.nodes)
        });
        if is_written {
            return;
        }
        if let Some(patch) = lists.patch() {
            let api = Api::<ValidatingWebhookConfiguration>::all(server.direct.clone());
            let (params, patch) = (PatchParams::default(), Patch::Strategic(patch));
            let written = api.patch_metadata(keys::NAME, &params, &patch);
            if server.attempt("webhooks", ("", keys::NAME), written).await.is_none() {
                return;
            }
        }
        self.written = Some(lists);
    }

    fn follow(&mut self, index: &Index) -> Option<Lists> {
        let now = Instant::now();
        // A pod has a steering term only if the API server has reached a replica, so a first install lists none.
        let guarded = index.waiting().filter(|tracked| {
            tracked.key.is_some() && !index.rules().policy(&tracked.pod.template).unguarded
        });
        self.waited.extend(guarded.map(|tracked| (key(&tracked.pod), now)));
        self.waited.retain(|_, waited| index.is_guarding() && now - *waited < LINGER);
        let configuration = index.webhooks()?.clone();
        let lists_nodes =
            configuration.webhooks.iter().flatten().any(|hook| hook.name == Install::GPU_BINDING);
        let nodes =
            if lists_nodes { index.sites().map(|site| site.node.name.clone()).collect() } else { Vec::new() };
        Some(Lists { configuration, pods: self.waited.keys().cloned().collect(), nodes })
    }
}

impl Lists {
    /// `None` if the configuration has these lists already.
    fn patch(&self) -> Option<Value> {
        let webhooks = self.configuration.webhooks.as_deref()?;
        let find = |name: &str| webhooks.iter().find(|webhook| webhook.name == name);
        let is_waiting = find(Install::WAITING).and_then(|_| pod_expression(&self.pods, MOST_BYTES));
        let is_not_waiting = || is_waiting.iter().map(|listed| format!("!({listed})"));
        let (is_gpu_node, mut is_other_node) = node_expressions(&self.nodes, MOST_BYTES);
        if find(Install::GPU_BINDING).is_none_or(|webhook| webhook.rules.is_none()) {
            is_other_node.clear();
        }
        let change = |webhook: &ValidatingWebhook| {
            let (wanted, rules) = match &*webhook.name {
                Install::BINDING => (is_other_node.iter().cloned().chain(is_not_waiting()).collect(), None),
                Install::GPU_BINDING => (is_gpu_node.iter().cloned().chain(is_not_waiting()).collect(), None),
                // The chart gives this entry no rules, because without its list it would match every binding.
                Install::WAITING => (
                    vec![is_waiting.clone().unwrap_or("false".into())],
                    find(Install::BINDING)?.rules.as_ref(),
                ),
                _ => return None,
            };
            let conditions = changed_conditions(webhook, &wanted);
            match rules.filter(|&rules| webhook.rules.as_ref() != Some(rules)) {
                Some(rules) => {
                    Some(json!({ "name": webhook.name, "matchConditions": conditions, "rules": rules }))
                }
                None => (!conditions.is_empty())
                    .then(|| json!({ "name": webhook.name, "matchConditions": conditions })),
            }
        };
        let changes = webhooks.iter().filter_map(change).collect_vec();
        (!changes.is_empty()).then(|| json!({ "webhooks": changes }))
    }
}

/// The entries of a strategic merge patch that give the webhook these expressions. There are none if it has them.
fn changed_conditions(webhook: &ValidatingWebhook, wanted: &[String]) -> Vec<Value> {
    let named = |position: usize| format!("{CONDITION}{position}");
    let ours = webhook.match_conditions.iter().flatten().filter(|found| found.name.starts_with(CONDITION));
    let current: BTreeMap<_, _> = ours.map(|found| (found.name.clone(), &found.expression)).collect();
    let wanted: BTreeMap<_, _> = (0..).map(named).zip(wanted).collect();
    if current == wanted {
        return Vec::new();
    }
    let surplus = current.keys().filter(|name| !wanted.contains_key(*name));
    let set = wanted.iter().map(|(name, expression)| json!({ "name": name, "expression": expression }));
    set.chain(surplus.map(|name| json!({ "name": name, "$patch": "delete" }))).collect()
}

/// The condition that matches the pods with these keys. Where they are too many to list, the namespaces with the most
/// are listed whole.
fn pod_expression(keys: &BTreeSet<String>, most_bytes: usize) -> Option<String> {
    let size = |keys: &[&str]| keys.iter().map(|key| key.len() + 3).sum::<usize>();
    let by_namespace =
        keys.iter().map(String::as_str).into_group_map_by(|&key| key.split_inclusive('/').next());
    let mut bytes: usize = by_namespace.values().map(|keys| size(keys)).sum();
    let mut listed = BTreeSet::new();
    for (namespace, mut keys) in
        by_namespace.into_iter().sorted_by_key(|(name, keys)| (size(keys), *name)).rev()
    {
        if bytes > most_bytes {
            bytes -= size(&keys);
            keys = Vec::from_iter(namespace);
            bytes += size(&keys);
        }
        listed.extend(keys);
    }
    if bytes > most_bytes {
        return Some("true".into());
    }
    (!listed.is_empty()).then(|| {
        format!(
            "[request.namespace + '/' + object.metadata.name].exists(pod, \
             [pod, pod.substring(0, pod.lastIndexOf('-') + 1), request.namespace + '/'].exists(key, key in {}))",
            json!(listed)
        )
    })
}

/// The conditions that match the sorted `nodes`, and those that match all others.
///
/// Conditions must all hold. So each one answers for a range of names, and is true outside it.
fn node_expressions(nodes: &[Name], most_bytes: usize) -> (Vec<String>, Vec<String>) {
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
    fn too_many_pods_are_listed_by_their_namespace() {
        let keys = ["a/one", "b/one-", "b/two-", "b/three"].map(String::from).into();
        let listed = |most_bytes| super::pod_expression(&keys, most_bytes).unwrap();
        assert!(listed(100).ends_with(r#"["a/one","b/one-","b/three","b/two-"]))"#));
        assert!(listed(20).ends_with(r#"["a/one","b/"]))"#));
        assert_eq!(listed(5), "true");
    }

    #[test]
    fn each_condition_answers_for_its_range_of_names() {
        let (listed, unlisted) = super::node_expressions(&["a", "b", "c"].map(Into::into), 8);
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
