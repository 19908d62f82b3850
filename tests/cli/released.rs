//! What release 0.1.0 offered is still there, and what it stored still opens whole. See tests/released.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tailgate_api::{
    budget::DegradationBudget,
    ledger::GpuLedger,
    profile::{GpuProfile, WorkloadProfile},
    report::GpuReport,
};
use tailgate_profiler::capture::Capture;
use tailgate_sandbox::{Promises, Ran, lost};

use crate::harness::{small_capture, tailgate};

const CURRENT: &str = env!("CARGO_BIN_EXE_tailgate");

fn call(binary: &str, line: &str) -> Ran {
    let mut command = Command::new(binary);
    command.args(line.split_whitespace()).env("KUBECONFIG", "/nonexistent").env("COLUMNS", "1000");
    command.output().unwrap().into()
}

/// Each command, and each of its flags with its other names, its default and its possible values.
fn add_flags(binary: &str, command: &str, facts: &mut BTreeSet<String>) {
    facts.insert(command.into());
    let help = call(binary, &format!("{} -h", command.trim_start_matches("tailgate"))).ok();
    // An entry begins near the margin, and its text may go on in lines that are indented further.
    let (mut entries, mut heading) = (Vec::<(&str, String)>::new(), "");
    for line in help.lines().filter(|line| !line.is_empty()) {
        match (line.len() - line.trim_start().len(), entries.last_mut()) {
            (0, _) => heading = line,
            (7.., Some((_, entry))) => *entry += &format!(" {}", line.trim()),
            _ => entries.push((heading, line.trim().into())),
        }
    }
    for (heading, entry) in entries {
        let names = entry.split([' ', ',']).filter(|word| !word.is_empty());
        let names = names.take_while(|word| word.starts_with('-')).collect_vec();
        match (entry.split(' ').next(), names.last()) {
            (Some(name), _) if heading == "Commands:" && name != "help" => {
                add_flags(binary, &format!("{command} {name}"), facts);
            }
            (_, Some(flag)) => {
                facts.extend(names.iter().map(|name| format!("{command} {name}")));
                let notes =
                    entry.split('[').skip(1).filter_map(|note| note.split_once(']')?.0.split_once(": "));
                for (kind, values) in notes {
                    let kind = kind.trim_end_matches("es").replace("possible valu", "takes");
                    // A variable is shown with the value that it has here.
                    let values = values.split_once('=').map_or(values, |(variable, _)| variable);
                    // The default image has the version as its tag.
                    let values = values.split(", ").filter(|value| !value.starts_with("tailgate-profiler:"));
                    facts.extend(values.map(|value| format!("{command} {flag} {kind} {value}")));
                }
            }
            _ => {}
        }
    }
}

#[test]
fn commands_and_flags_stay() -> Result<()> {
    let (promises, mut facts) = (Promises::of("flags"), BTreeSet::new());
    add_flags(&promises.binary(CURRENT)?, "tailgate", &mut facts);
    promises.are_among(&facts)
}

/// Each key, and its type wherever it is not null.
fn add_keys(value: &Value, path: &str, facts: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| add_keys(value, &format!("{path}.{key}"), facts))
        }
        Value::Array(all) => all.iter().for_each(|item| add_keys(item, &format!("{path}[]"), facts)),
        Value::Bool(_) => _ = facts.insert(format!("{path} boolean")),
        Value::Number(_) => _ = facts.insert(format!("{path} number")),
        Value::String(_) => _ = facts.insert(format!("{path} string")),
        Value::Null => {}
    }
    if !path.ends_with(['[', ']', ' ']) {
        facts.insert(path.into());
    }
}

#[test]
fn json_keys_and_their_types_stay() -> Result<()> {
    let (promises, mut facts) = (Promises::of("json"), BTreeSet::new());
    let (binary, capture, out) = (promises.binary(CURRENT)?, small_capture(), tempfile::tempdir()?);
    let cluster = "-f tests/released/cluster.yaml";
    for (command, arguments) in [
        ("check", cluster),
        ("explain", cluster),
        ("top", cluster),
        ("doctor", cluster),
        ("advise pack", &format!("{cluster} --price 3")),
        ("advise replicas", "fft@200 --max-df 2 --gpu NVIDIA-H200"),
        ("advise budget", "fft@200 --max-df 1,2 --price 3 --gpu NVIDIA-H200"),
        ("predict", "fft@200 fft@4000 gemm8k unknown --gpu NVIDIA-H200"),
        ("verify", &capture.path().display().to_string()),
        ("profile", &format!("--from captures/h100-pytorch --out {}", out.path().display())),
    ] {
        let printed = call(&binary, &format!("{command} {arguments} -o json"));
        let json = serde_json::from_str(&printed.stdout).context(printed.stderr)?;
        add_keys(&json, &format!("{command} "), &mut facts);
    }
    promises.are_among(&facts)
}

/// Each field with its type, the values that it takes, and whether it may be left out.
fn add_fields(schema: &Value, path: &str, facts: &mut BTreeSet<String>) {
    facts.insert(format!("{path} {}", schema["type"].as_str().unwrap_or("any")));
    facts
        .extend(schema["enum"].as_array().into_iter().flatten().map(|value| format!("{path} takes {value}")));
    facts.extend(schema.get("default").map(|value| format!("{path} default {value}")));
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    facts.extend(
        schema.get("properties").map(|_| format!("{path} requires [{}]", required.sorted().join(", "))),
    );
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        add_fields(field, &format!("{path}.{name}"), facts);
    }
    for (key, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        schema.get(key).into_iter().for_each(|inner| add_fields(inner, &format!("{path}{suffix}"), facts));
    }
}

#[test]
fn the_fields_of_resources_stay() -> Result<()> {
    let (promises, mut facts) = (Promises::of("resources"), BTreeSet::new());
    for crd in serde_saphyr::from_multiple::<Value>(&call(&promises.binary(CURRENT)?, "crds").ok())? {
        let (spec, name) = (&crd["spec"], &crd["metadata"]["name"]);
        let kind = spec["names"]["kind"].as_str().context("it has no kind")?;
        let version = tailgate_sandbox::find(&spec["versions"], "name", "v1alpha1");
        facts.insert(format!("{kind} is {name}, {}, served: {}", spec["scope"], version["served"]));
        add_fields(&version["schema"]["openAPIV3Schema"], kind, &mut facts);
    }
    promises.are_among(&facts)
}

#[test]
fn stored_resources_open_whole() -> Result<()> {
    fn again<K: DeserializeOwned + Serialize>(stored: &Value) -> Result<Value> {
        Ok(serde_json::to_value(K::deserialize(stored)?)?)
    }
    let mut stored: Vec<Value> =
        serde_json::from_str(&fs::read_to_string("tests/operations/takeover/released.json")?)?;
    stored.retain(|object| object["kind"] == "GpuLedger");
    for file in ["tests/released/profiles.yaml", "tests/released/every-field.yaml"] {
        stored.extend(serde_saphyr::from_multiple::<Value>(&fs::read_to_string(file)?)?);
        assert!(!tailgate("check -f", &[Path::new(file)]).stderr.contains("error"));
    }
    let mut keys = BTreeSet::new();
    for object in &stored {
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
fn the_captures_of_the_release_open_whole() -> Result<()> {
    // Each with the rows of all its CSV files.
    let captures = [
        ("h100-builtins", 55_155),
        ("h100-ladders", 258_433),
        ("h100-pytorch", 47_664),
        ("h200-builtins", 60_731),
        ("h200", 217_998),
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
