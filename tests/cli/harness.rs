//! The binary, run from the repository's root with no cluster at hand, and its inputs.

use std::{
    ffi::OsStr,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, Ran, TestPod};
use tempfile::TempDir;

pub const H200: &str = "--gpu=NVIDIA H200";

pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tailgate"));
    command.env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST");
    command
}

pub fn with_input(arguments: &[impl AsRef<OsStr>], input: &str) -> Ran {
    let child =
        command().args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.unwrap();
    // A command that refuses its arguments ends without reading.
    child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
    child.wait_with_output().unwrap().into()
}

/// Runs with the words of `line`, and then `paths`.
pub fn tailgate(line: &str, paths: &[&Path]) -> Ran {
    command().args(line.split_whitespace()).args(paths).output().unwrap().into()
}

/// Runs with the manifests on standard input.
pub fn run(arguments: &[&str], manifests: &[Value]) -> Ran {
    with_input(&[arguments, &["-f", "-"]].concat(), &json!(manifests).to_string())
}

#[track_caller]
pub fn ask(arguments: &[&str], manifests: &[Value]) -> Value {
    run(&[arguments, &["-o", "json"]].concat(), manifests).json()
}

/// The chart's ConfigMap.
pub fn settings(values: Value) -> Value {
    let data = json!({ "settings.yaml": values.to_string() });
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "tailgate" }, "data": data })
}

/// One H200, shared four ways.
pub fn node(name: &str) -> Value {
    GpuNode::new(name).manifest()
}

pub fn on(node: &str, pod: TestPod) -> Value {
    pod.spec("nodeName", node).0
}

pub fn budget(app: &str, max_df: impl Into<Value>) -> Value {
    tailgate_sandbox::budget(app, json!({"maxDF": max_df.into()}))
}

/// A copy of the H200 capture with only the runs that `keep` likes, given their kind and classes.
pub fn part_of_capture(keep: impl Fn(&str, &[&str]) -> bool) -> TempDir {
    let (from, to) = (Path::new("captures/h200"), TempDir::new().unwrap());
    let mut manifest: Value = serde_json::from_slice(&fs::read(from.join("capture.json")).unwrap()).unwrap();
    manifest["runs"].as_array_mut().unwrap().retain(|run| {
        let field = |name| run["tenants"].as_array().unwrap().iter().map(move |t| t[name].as_str().unwrap());
        let kept = keep(run["kind"].as_str().unwrap(), &field("class").collect::<Vec<_>>());
        for file in field("file").filter(|_| kept).map(|file| format!("{file}.zst")) {
            fs::copy(from.join(&file), to.path().join(&file)).unwrap();
        }
        kept
    });
    fs::write(to.path().join("capture.json"), manifest.to_string()).unwrap();
    to
}

/// `fft` and `gemm8k`: alone, beside the probe, and together.
pub fn small_capture() -> TempDir {
    part_of_capture(|_, classes| {
        classes.len() <= 2 && classes.iter().all(|c| ["probe", "fft", "gemm8k"].contains(c))
    })
}

pub fn save(folder: &TempDir, name: &str, text: &str) -> PathBuf {
    let path = folder.path().join(name);
    fs::write(&path, text).unwrap();
    path
}
