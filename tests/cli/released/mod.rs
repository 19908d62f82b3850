//! What the releases offered is still there, and what they stored still opens whole. See tests/released.

mod ledger;
mod stored;

use std::{collections::BTreeSet, process::Command};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::Value;
use tailgate_sandbox::{Promises, Ran};

use crate::harness::small_capture;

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
        // These three find something wrong with that cluster.
        assert_eq!(
            printed.code,
            i32::from(["check", "explain", "doctor"].contains(&command)),
            "{command}: {}",
            printed.stderr
        );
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
