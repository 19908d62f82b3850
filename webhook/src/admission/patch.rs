//! The JSON patch for a new pod. It touches only what is ours, so fields that we do not know are kept.

use itertools::Itertools;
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

    // The pod's own terms and gates may be thousands, so they are left where they are, and never copied.
    const TERMS: [&str; 4] =
        ["spec", "affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];
    for position in pod.anti_affinity().iter().positions(|term| steering_key(term).is_some()).rev() {
        set(&[&TERMS[..], &[&position.to_string()]].concat(), None);
    }
    if let Some(term) = marks.term {
        match pod.spec.affinity.as_ref().map(|affinity| &affinity.pod_anti_affinity) {
            None => set(&TERMS[..2], Some(json!({ TERMS[2]: { TERMS[3]: [term] } }))),
            Some(None) => set(&TERMS[..3], Some(json!({ TERMS[3]: [term] }))),
            Some(Some(_)) if pod.anti_affinity().is_empty() => set(&TERMS, Some(json!([term]))),
            Some(Some(_)) => set(&[&TERMS[..], &["-"]].concat(), Some(term)),
        }
    }

    let gate = json!({ "name": keys::GATE });
    match (pod.gates().position(|gate| gate == keys::GATE), marks.gate) {
        (Some(position), false) => set(&["spec", "schedulingGates", &position.to_string()], None),
        (None, true) if pod.gates().next().is_none() => {
            set(&["spec", "schedulingGates"], Some(json!([gate])))
        }
        (None, true) => set(&["spec", "schedulingGates", "-"], Some(gate)),
        (Some(_), true) | (None, false) => {}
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
