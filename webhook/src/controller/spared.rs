//! Has each marker spare the pods that are bound on its node after it was written.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, stream};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::{Map, Value, json};
use tailgate_api::Name;
use tailgate_cluster::{index::Index, object::PodObject};

use super::{WRITERS, pace};
use crate::Server;

const PERIOD: Duration = Duration::from_millis(250);

pub async fn run(server: &Server) {
    let mut changes = server.watched.changes();
    loop {
        pace(&mut changes, PERIOD, PERIOD * 8).await;
        let due: Vec<_> = {
            let index = server.watched.read();
            let markers = index.markers().iter();
            let changed = markers
                .map(|(node, marker)| (marker.name.clone(), self::changes(&index, node, &marker.keys)));
            changed.filter(|(_, labels)| !labels.is_empty()).collect()
        };
        stream::iter(due).for_each_concurrent(WRITERS, |(name, labels)| relabel(server, name, labels)).await;
    }
}

/// The labels to set and to remove, as a merge patch has them, if the node's marker is to have these keys.
pub fn changes(index: &Index, node: &str, keys: &BTreeSet<Name>) -> Map<String, Value> {
    let (now, wanted) = (index.spared(node), index.to_spare(node, keys));
    let removed = now.difference(&wanted).map(|token| (token.label(), Value::Null));
    removed.chain(wanted.difference(&now).map(|token| (token.label(), "".into()))).collect()
}

async fn relabel(server: &Server, name: Name, labels: Map<String, Value>) {
    let pods = Api::<PodObject>::namespaced(server.client.clone(), &server.namespace);
    let (params, patch) = (PatchParams::default(), Patch::Merge(json!({ "metadata": { "labels": labels } })));
    server.attempt("marker", (&server.namespace, &name), pods.patch(&name, &params, &patch)).await;
}
