use std::sync::Arc;

use serde_json::{Value, json};
use tailgate_api::{
    profile::{DETAILS_ANNOTATION, GpuProfile, GpuProfileSpec, SHIPPED_LABEL, WorkloadProfile},
    units::{Memory, Rate},
};

use crate::{Catalog, Workload};

fn profile(shipped: bool, edit: impl FnOnce(&mut Value)) -> Result<WorkloadProfile, String> {
    let mut profile = json!({
        "apiVersion": "tailgate.dev/v1alpha1",
        "kind": "WorkloadProfile",
        "metadata": {"name": "a", "labels": {SHIPPED_LABEL: shipped.to_string()}},
        "spec": {
            "class": "a",
            "gpuModel": "T4",
            "request": {"serviceMs": "1:10", "workMs": {"base": 1}, "segments": {"base": 1}},
        },
    });
    edit(&mut profile["spec"]);
    serde_json::from_value(profile).map_err(|error| error.to_string())
}

fn in_force(profiles: impl IntoIterator<Item = WorkloadProfile>) -> Arc<Workload> {
    let mut catalog = Catalog::default();
    profiles.into_iter().for_each(|profile| catalog.insert_workload(&profile).unwrap());
    catalog.workload(&"a".parse().unwrap(), &"T4".parse().unwrap()).unwrap().clone()
}

#[test]
fn a_users_profile_wins_over_a_shipped_one_and_else_the_later() {
    for (shipped, winner) in [([true, false], 1), ([false, true], 0), ([true, true], 1), ([false, false], 1)]
    {
        let profiles =
            [0, 1].map(|index| profile(shipped[index], |spec| spec["memoryMiB"] = index.into()).unwrap());
        assert_eq!(in_force(profiles).memory(), Some(Memory::from_mib(winner)), "{shipped:?}");
    }
}

#[test]
fn the_default_rate_is_the_highest_paced_one() {
    let default_rate = |rates: &[&str]| {
        let solos = rates.iter().map(|rate| json!({"rate": rate, "requests": 1, "p50Ms": 1, "p99Ms": 1}));
        in_force(profile(false, |spec| spec["solo"] = solos.collect())).default_rate()
    };
    assert_eq!(default_rate(&["60", "max", "200"]), Rate::paced(200.0).unwrap());
    assert_eq!(default_rate(&["max"]), Rate::MAX);
}

#[test]
fn details_are_read_from_the_annotation_or_refused_by_their_field() {
    let with = |text: &str| {
        let mut profile = profile(false, |_| ()).unwrap();
        profile.metadata.annotations = Some([(DETAILS_ANNOTATION.into(), text.into())].into());
        profile
    };
    assert_eq!(in_force([with(r#"{"defaultRate": 8}"#)]).default_rate(), Rate::paced(8.0).unwrap());
    let mut both = with(r#"{"defaultRate": 8}"#);
    both.spec.default_rate = Rate::paced(9.0);
    assert_eq!(in_force([both]).default_rate(), Rate::paced(9.0).unwrap(), "the spec wins");
    let zero = r#"{"corrections": [{"rate": 8, "metric": "Response", "percentile": "p99", "factor": 0}]}"#;
    for (text, expected) in [
        (zero, "corrections[0].factor: 0.0 is not between 0.01 and 100"),
        (r#"{"busyShare": 2}"#, "busyShare: 2.0 is not between 0.01 and 1"),
        (r#"{"timer": 4}"#, "unknown field `timer`"),
    ] {
        let error = Catalog::default().insert_workload(&with(text)).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("metadata.annotations[tailgate.dev/details]: {expected}")),
            "{error}"
        );
    }
}

#[test]
fn an_absurd_profile_is_refused_by_its_field() {
    let stream = json!({"tokens": "1000000", "token": {"serviceMs": "1", "workMs": {"base": 1}, "segments": {"base": 1}}});
    for (path, value, expected) in [
        ("request.launchShare", json!(2), "spec.request.launchShare: 2.0 is not between 0 and 1"),
        ("request.segments.base", json!(1e300), "spec.request.segments.base: 1e300 is not between"),
        ("request.serviceMs", json!("1:5 -3:1"), "\"-3:1\" is not a bin"),
        ("request.serviceMs", json!("NaN"), "\"NaN\" is not a bin"),
        ("request.serviceMs", json!("1:0"), "\"1:0\" is not a bin"),
        ("request.serviceMs", json!(" "), "a histogram has 1 to 96 bins"),
        ("batching", json!({"width": 0, "growth": 0}), "spec.batching.width: 0.0 is not between 1 and 1024"),
        ("busyShare", json!(2), "spec.busyShare: 2.0 is not between 0.01 and 1"),
        ("widening", json!(0.5), "spec.widening: 0.5 is not between 1 and 1000"),
        ("stream", stream, "spec.stream.tokens: 1000000.0 is not between 1 and 100000"),
        ("source.image", json!("x".repeat(513)), "spec.source.image: its length is 513; the limit is 512"),
        ("memory", json!(1), "unknown field `memory`"),
    ] {
        let profile = profile(false, |spec| *path.split('.').fold(spec, |at, field| &mut at[field]) = value);
        let error = profile
            .and_then(|p| Catalog::default().insert_workload(&p).map_err(|e| e.to_string()))
            .unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    for quantum_ms in [0.0, f64::NAN, f64::INFINITY] {
        let spec = GpuProfileSpec {
            setup: "T4".parse().unwrap(),
            quantum_ms,
            switch_ms: 0.1,
            memory: None,
            driver: None,
        };
        let error = Catalog::default().insert_gpu(&GpuProfile::new("t4", spec)).unwrap_err();
        assert!(error.to_string().starts_with("spec.quantumMs: "), "{error}");
    }
}
