//! The JSON patch for a new pod. It touches only what is ours, so fields that we do not know are kept.

use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde_json::{Value, json};
use tailgate_api::keys;
use tailgate_cluster::object::{PodObject, steering_key};

/// What the pod is to carry. Whatever else of ours it came with, as a copy of a running pod does, is removed.
#[derive(Default)]
pub struct Marks {
    pub verdict: Option<(&'static str, String)>,
    pub term: Option<Value>,
    pub gate: bool,
}

pub fn patch(pod: &PodObject, marks: Marks) -> Patch {
    let mut patch = Patch::default();
    let mut set = |path: &[&str], value: Option<Value>| {
        let path = PointerBuf::from_tokens(path.iter().copied());
        patch.0.push(match value {
            Some(value) => PatchOperation::Add(AddOperation { path, value }),
            None => PatchOperation::Remove(RemoveOperation { path }),
        });
    };

    let (verdict, explanation) = marks.verdict.unzip();
    match (&pod.metadata.0.annotations, verdict) {
        (None, None) => {}
        (None, Some(verdict)) => {
            set(
                &["metadata", "annotations"],
                Some(json!({ keys::VERDICT: verdict, keys::EXPLANATION: explanation })),
            );
        }
        (Some(annotations), _) => {
            let written = keys::WRITTEN.into_iter().zip([verdict, None, explanation.as_deref(), None]);
            for (key, wanted) in written.chain([(keys::CHOSEN_GPUS, None)]) {
                if annotations.get(key).map(String::as_str) != wanted {
                    set(&["metadata", "annotations", key], wanted.map(Value::from));
                }
            }
        }
    }

    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    let theirs = pod.anti_affinity().iter().filter(|term| steering_key(term).is_none());
    let terms: Vec<_> = theirs.cloned().chain(marks.term).collect();
    if terms != pod.anti_affinity() {
        match pod.spec.affinity.as_ref().map(|affinity| &affinity.pod_anti_affinity) {
            None => set(&["spec", "affinity"], Some(json!({ "podAntiAffinity": { REQUIRED: terms } }))),
            Some(None) => set(&["spec", "affinity", "podAntiAffinity"], Some(json!({ REQUIRED: terms }))),
            Some(Some(_)) => set(&["spec", "affinity", "podAntiAffinity", REQUIRED], Some(terms.into())),
        }
    }

    if marks.gate != pod.is_gated_by_us() {
        let gates = pod.gates().filter(|gate| *gate != keys::GATE).chain(marks.gate.then_some(keys::GATE));
        set(&["spec", "schedulingGates"], Some(gates.map(|name| json!({ "name": name })).collect()));
    }
    patch
}

#[cfg(test)]
mod tests {
    use tailgate_cluster::object::steering_term;

    use super::*;

    fn patched(mut pod: Value) -> Value {
        let marks = Marks {
            verdict: Some(("held", "why".into())),
            term: Some(steering_term("new", "tailgate")),
            gate: true,
        };
        let patch = patch(&serde_json::from_value(pod.clone()).unwrap(), marks);
        json_patch::patch(&mut pod, &patch).unwrap();
        pod
    }

    fn terms(pod: &Value) -> &Value {
        &pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    }

    #[test]
    fn a_bare_pod_gets_every_mark() {
        let pod = patched(json!({ "metadata": { "generateName": "a-" }, "spec": {} }));
        assert_eq!(
            pod["metadata"]["annotations"],
            json!({ keys::VERDICT: "held", keys::EXPLANATION: "why" })
        );
        assert_eq!(terms(&pod), &json!([steering_term("new", "tailgate")]));
        assert_eq!(pod["spec"]["schedulingGates"], json!([{ "name": keys::GATE }]));
    }

    #[test]
    fn a_copied_pod_keeps_what_is_its_own_and_loses_what_was_ours() {
        let own = json!({ "topologyKey": "zone", "fromTheFuture": true });
        let pod = patched(json!({
            "metadata": { "annotations": { "a/b": "c", keys::VERDICT: "admitted", keys::PREDICTED_DF: "1" } },
            "spec": {
                "unknown": 1,
                "schedulingGates": [{ "name": "kueue" }],
                "affinity": { "podAntiAffinity": {
                    "requiredDuringSchedulingIgnoredDuringExecution": [steering_term("old", "elsewhere"), own],
                } },
            },
        }));
        assert_eq!(
            pod["metadata"]["annotations"],
            json!({ "a/b": "c", keys::VERDICT: "held", keys::EXPLANATION: "why" })
        );
        assert_eq!(terms(&pod), &json!([own, steering_term("new", "tailgate")]));
        assert_eq!(pod["spec"]["schedulingGates"], json!([{ "name": "kueue" }, { "name": keys::GATE }]));
        assert_eq!(pod["spec"]["unknown"], 1);
    }

    #[test]
    fn a_second_call_changes_nothing() {
        let once = patched(json!({ "metadata": {}, "spec": { "affinity": { "nodeAffinity": {} } } }));
        assert_eq!(patched(once.clone()), once);
    }
}
