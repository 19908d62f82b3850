use kube::core::DeserializeGuard;
use serde::Deserialize;
use serde_json::json;
use tailgate_api::{
    ledger::{Entry, GpuLedger, LedgerSpec},
    pod::Obstacle,
};

use super::*;
use crate::object::{NodeObject, PodObject};

fn node(name: &str, product: &str) -> NodeObject {
    let labels = json!({ "nvidia.com/gpu.product": product, "nvidia.com/gpu.count": "1", "nvidia.com/gpu.replicas": "4" });
    let object = json!({ "metadata": { "name": name, "labels": labels }, "status": { "capacity": { "nvidia.com/gpu": "4" } } });
    NodeObject::deserialize(object).unwrap()
}

fn pod(uid: &str, node: &str) -> PodObject {
    let spec =
        json!({ "nodeName": node, "containers": [{ "resources": { "limits": { "nvidia.com/gpu": 1 } } }] });
    PodObject::deserialize(json!({ "metadata": { "name": uid, "uid": uid }, "spec": spec })).unwrap()
}

fn ledger(version: u32, uids: &[&str]) -> DeserializeGuard<GpuLedger> {
    let entry = |uid: &&str| Entry::new(&pod(uid, "").gpu_pod().unwrap().0, None, Default::default());
    let mut ledger = GpuLedger::new(
        "a",
        LedgerSpec { tenants: uids.iter().map(entry).collect(), ..LedgerSpec::default() },
    );
    ledger.metadata.resource_version = Some(version.to_string());
    DeserializeGuard(Ok(ledger))
}

fn residents(index: &Index) -> Vec<&str> {
    index.site("a").unwrap().residents.iter().map(|pod| &*pod.uid).collect()
}

#[test]
fn a_pod_counts_if_either_the_watch_or_the_ledger_has_it() {
    let mut index = Index::new("tailgate");
    index.apply_pod(&pod("watched", "a"));
    index.apply_ledger(ledger(2, &["reserved"]));
    index.apply_node(&node("a", "L4"));
    assert_eq!(residents(&index), ["watched", "reserved"]);

    index.apply_ledger(ledger(1, &[]));
    index.apply_pod(&pod("reserved", "a"));
    assert_eq!(
        residents(&index),
        ["reserved", "watched"],
        "a late event changes nothing, and nobody counts twice"
    );
    index.remove_pod("reserved");
    assert_eq!(residents(&index), ["watched"]);
}

#[test]
fn one_pod_event_changes_one_node() {
    let mut index = Index::new("tailgate");
    ["a", "b", "c"].iter().for_each(|name| index.apply_node(&node(name, "L4")));
    let mut cursor = Cursor::default();
    assert_eq!(index.take_changed(&mut cursor).len(), 3);
    index.apply_pod(&pod("new", "b"));
    assert_eq!(index.take_changed(&mut cursor), [index.id("b").unwrap()]);
    index.apply_pod(&pod("new", "b"));
    index.apply_node(&node("a", "L4"));
    assert!(index.take_changed(&mut cursor).is_empty(), "a heartbeat is no change");
}

#[test]
fn a_label_that_flips_leaves_both_models_in_force() {
    let mut index = Index::new("tailgate");
    index.apply_node(&node("a", "L4"));
    index.apply_node(&node("a", "T4"));
    let before = index.site("a").unwrap().node.clone();
    assert_eq!(before.pools[0].models.len(), 2);
    for product in ["L4", "T4", "L4"] {
        index.apply_node(&node("a", product));
        let now = &index.site("a").unwrap().node;
        assert_eq!((&now.pools, &now.warnings), (&before.pools, &before.warnings));
    }
}

#[test]
fn an_unreadable_ledger_keeps_what_was_known_and_closes_its_node() {
    let unreadable = |version: &str| {
        let metadata = json!({ "name": "a", "resourceVersion": version });
        serde_json::from_value(json!({ "metadata": metadata, "spec": { "tenants": 7 } })).unwrap()
    };
    let closure = |index: &Index| index.site("a").unwrap().closure();
    let mut index = Index::new("tailgate");
    index.apply_node(&node("a", "L4"));
    index.apply_ledger(ledger(1, &["reserved"]));
    index.apply_ledger(unreadable("2"));
    assert_eq!((residents(&index), closure(&index)), (vec!["reserved"], Some(Obstacle::LostLedger)));

    // A write for another reason passes the closure on to the other replicas.
    let mut rewritten = GpuLedger::new("a", index.record("a").unwrap().ledger().unwrap().spec.clone());
    rewritten.metadata.resource_version = Some("3".into());
    index.apply_ledger(serde_json::from_value(json!(rewritten)).unwrap());
    assert_eq!(closure(&index), Some(Obstacle::LostLedger));
    index.apply_ledger(ledger(4, &[]));
    assert_eq!(closure(&index), None);
}

#[test]
fn a_command_counts_the_reservations_of_waiting_pods_and_no_others() {
    let mut cluster = crate::Cluster::default();
    let index = &mut cluster.index;
    index.apply_ledger(ledger(1, &["binding", "elsewhere", "deleted"]));
    ["a", "b"].iter().for_each(|name| index.apply_node(&node(name, "L4")));
    for (uid, node) in [("binding", ""), ("elsewhere", "b"), ("waiting", "")] {
        index.apply_pod(&pod(uid, node));
    }
    index.drop_ended_reservations(jiff::Timestamp::now());
    assert_eq!(residents(index), ["binding"]);
    let places: Vec<_> = cluster.pods().map(|pod| (&*pod.uid, pod.node.as_deref())).collect();
    assert_eq!(places, [("binding", Some("a")), ("elsewhere", Some("b")), ("waiting", None)]);
    assert_eq!(cluster.world().waiting.iter().map(|one| &*one.pod.uid).collect::<Vec<_>>(), ["waiting"]);
}
