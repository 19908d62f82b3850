//! What the releases stored opens whole.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use kube::ResourceExt;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tailgate_api::{
    budget::DegradationBudget,
    ledger::GpuLedger,
    profile::{DETAILS_ANNOTATION, Details, GpuProfile, WorkloadProfile},
    report::GpuReport,
};
use tailgate_profiler::capture::Capture;
use tailgate_sandbox::lost;

use super::add_keys;
use crate::harness::tailgate;

/// The releases' own binaries wrote the first two.
const FILES: [&str; 3] = [
    "tests/released/stored-0.1.0.yaml",
    "tests/released/stored-0.2.0.yaml",
    "tests/released/every-field.yaml",
];

fn stored() -> Result<Vec<Value>> {
    let read = |file| anyhow::Ok(serde_saphyr::from_multiple::<Value>(&fs::read_to_string(file)?)?);
    FILES.into_iter().map(read).flatten_ok().collect()
}

#[test]
fn the_details_in_a_profiles_annotation_are_read_into_its_spec() -> Result<()> {
    let mut fields = BTreeSet::new();
    for object in stored()?.iter().filter(|object| object["kind"] == "WorkloadProfile") {
        let profile = WorkloadProfile::deserialize(object)?;
        let Some(annotation) = profile.annotations().get(DETAILS_ANNOTATION) else { continue };
        let annotated: Value = serde_json::from_str(annotation)?;
        let read = serde_json::to_value(Details::of(&profile.whole_spec()?))?;
        assert_eq!(lost(&annotated, &read, &profile.name_any()), [""; 0]);
        fields.extend(annotated.as_object().context("it is no object")?.keys().cloned());
    }
    assert_eq!(fields.len(), 7, "some detail is in no profile: {fields:?}");
    Ok(())
}

#[test]
fn resources_open_whole() -> Result<()> {
    fn again<K: DeserializeOwned + Serialize>(stored: &Value) -> Result<Value> {
        Ok(serde_json::to_value(K::deserialize(stored)?)?)
    }
    for file in FILES {
        let checked = tailgate("check -f", &[Path::new(file)]);
        assert_eq!(checked.code, 0, "{file}: {}", checked.stderr);
    }
    let mut keys = BTreeSet::new();
    for object in &stored()? {
        let kind = object["kind"].as_str().context("it has no kind")?;
        let read = match kind {
            "DegradationBudget" => again::<DegradationBudget>(object),
            "GpuLedger" => again::<GpuLedger>(object),
            "GpuProfile" => again::<GpuProfile>(object),
            "GpuReport" => again::<GpuReport>(object),
            "WorkloadProfile" => again::<WorkloadProfile>(object),
            _ => bail!("{kind} is no resource of ours"),
        };
        assert_eq!(lost(object, &read?, kind), [""; 0]);
        add_keys(object, kind, &mut keys);
    }
    // Every map there has one key, `any`.
    let promised = fs::read_to_string("tests/released/resources.txt")?.replace('*', "any");
    let fields =
        promised.lines().filter_map(|line| line.split(' ').next()).filter(|field| !field.ends_with(']'));
    assert_eq!(
        fields.filter(|field| !keys.contains(*field)).dedup().collect_vec(),
        [""; 0],
        "no object has these"
    );
    Ok(())
}

#[test]
fn captures_open_whole() -> Result<()> {
    // Each with the rows of all its CSV files.
    let captures = [
        ("h100-builtins", 55_155),
        ("h100-ladders", 258_433),
        ("h100-pytorch", 47_664),
        ("h200-builtins", 60_731),
        ("h200", 217_998),
        ("h200-mps2", 130_603),
        ("h200-mps2-servers", 188_099),
        ("h200-mps4", 139_510),
        ("h200-mps4-servers", 306_470),
        ("h200-servers", 53_082),
        ("h200-speech", 42_264),
        ("h200-stacks", 42_683),
    ];
    for (name, rows) in captures {
        let folder = Path::new("captures").join(name);
        let stored: Value = serde_json::from_slice(&fs::read(folder.join("capture.json"))?)?;
        let capture = Capture::read(&folder)?;
        assert_eq!(lost(&stored, &serde_json::to_value(&capture)?, name), [""; 0]);
        let tenants = capture.runs.iter().flat_map(|run| &run.tenants);
        let read = tenants.map(|tenant| tenant.requests.len() + tenant.pauses.len());
        assert_eq!(
            read.chain(capture.runs.iter().map(|run| run.samples.len())).sum::<usize>(),
            rows,
            "{name}"
        );
    }
    Ok(())
}
