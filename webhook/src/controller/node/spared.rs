//! Has each marker spare the pods that are bound on its node after it was written.

use std::collections::BTreeSet;

use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::{Map, Value, json};
use tailgate_api::Name;
use tailgate_cluster::{index::Index, object::PodObject};

use crate::Server;

/// The nodes whose markers spare other pods than they should.
pub fn outdated(index: &Index) -> impl Iterator<Item = &Name> {
    index
        .markers()
        .iter()
        .filter(|(node, marker)| !changes(index, node, &marker.keys).is_empty())
        .map(|(node, _)| node)
}

/// The labels to set and to remove, as a merge patch has them, if the node's marker is to have these keys.
pub fn changes(index: &Index, node: &str, keys: &BTreeSet<Name>) -> Map<String, Value> {
    let (now, wanted) = (index.spared(node), index.to_spare(node, keys));
    let removed = now.difference(&wanted).map(|token| (token.label(), Value::Null));
    removed.chain(wanted.difference(&now).map(|token| (token.label(), "".into()))).collect()
}

pub async fn reconcile(server: &Server, node: &str) {
    let due = {
        let index = server.watched.read();
        index.markers().get(node).map(|marker| (marker.name.clone(), changes(&index, node, &marker.keys)))
    };
    let Some((name, labels)) = due.filter(|(_, labels)| !labels.is_empty()) else { return };
    let pods = Api::<PodObject>::namespaced(server.client.clone(), &server.namespace);
    let (params, patch) = (PatchParams::default(), Patch::Merge(json!({ "metadata": { "labels": labels } })));
    server.attempt("marker", (&server.namespace, &name), pods.patch(&name, &params, &patch)).await;
}
