//! `tailgate profile` against a real control plane that has tailgate in it.

use std::fs;

use anyhow::{Context, Result};
use itertools::Itertools;
use kube::ResourceExt;
use serde_json::json;
use tailgate_sandbox::{GpuNode, Sandbox, output};
use tempfile::TempDir;
use tokio::process::Command;

use crate::harness::BINARY;

const CAPTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/captures/h100-builtins");

#[tokio::test]
async fn a_failed_run_frees_its_node_and_profiles_can_be_applied() -> Result<()> {
    let (sandbox, folder) = (Sandbox::start().await?, TempDir::new()?);
    sandbox.add_node(&GpuNode::new("gpu-1")).await?;
    let worker_without_a_gpu = |pod: &k8s_openapi::api::core::v1::Pod| {
        let mut command = Command::new(BINARY);
        command.args(["worker", "--device", "GPU-none"]);
        pod.labels().contains_key("tailgate.dev/profiling").then_some(command)
    };
    let _kubelet = sandbox.kubelet_running(worker_without_a_gpu).await?;
    sandbox.install(json!({})).await?;
    let _server = sandbox.serve(BINARY).await?;
    let profile = async |arguments: &[&str]| {
        output(sandbox.command(BINARY).current_dir(folder.path()).arg("profile").args(arguments), "").await
    };
    let taints =
        async || sandbox.kubectl(&["get", "node", "gpu-1", "-o", "jsonpath={.spec.taints[*].key}"]).await;
    sandbox.kubectl(&["taint", "node", "gpu-1", "nvidia.com/gpu=present:NoSchedule"]).await?;

    // The worker's pod passes the webhook and both taints, and its log says what is missing.
    let error = profile(&["fft", "--node", "gpu-1"]).await.err().context("it ran")?;
    assert!(format!("{error:#}").contains("error: found no "), "{error:#}");
    assert_eq!(taints().await?, "nvidia.com/gpu");

    // What a killed run leaves. The namespace is not ours, so it stays.
    sandbox.add_namespace("theirs").await?;
    sandbox.kubectl(&["taint", "node", "gpu-1", "tailgate.dev/profiling=theirs:NoSchedule"]).await?;
    let error = profile(&["fft", "--node", "gpu-1"]).await.err().context("it ran")?;
    assert!(format!("{error:#}").contains("--node gpu-1 --clean-up"), "{error:#}");
    profile(&["--node", "gpu-1", "--clean-up"]).await?;
    assert_eq!(taints().await?, "nvidia.com/gpu");
    assert_eq!(sandbox.kubectl(&["get", "ns", "theirs", "-o", "jsonpath={.status.phase}"]).await?, "Active");

    for _created_then_replaced in 0..2 {
        profile(&["--from", CAPTURE, "--out", "out", "--apply"]).await?;
    }
    let own =
        ["get", "workloadprofiles", "-l", "!tailgate.dev/shipped", "-o", "jsonpath={.items[*].spec.class}"];
    assert_eq!(sandbox.kubectl(&own).await?, "decode fft gemm gemm8k search");

    // Each profile that was replaced can be put back. Here it is one in which the same program is ten times quicker.
    let saved = fs::read_dir(folder.path().join("out"))?.flatten().map(|file| file.path());
    let saved = saved
        .sorted()
        .rfind(|path| path.to_string_lossy().contains("replaced-gemm8k"))
        .context("none is saved")?;
    sandbox.kubectl(&["apply", "-f", &saved.to_string_lossy()]).await?;
    let (file, quicker) = (saved.to_string_lossy(), r#"{"spec": {"request": {"serviceMs": "2:100"}}}"#);
    sandbox.kubectl(&["patch", "-f", &file, "--type=merge", "-p", quicker]).await?;
    let error =
        profile(&["--from", CAPTURE, "--out", "out", "--apply"]).await.err().context("it was applied")?;
    assert!(format!("{error:#}").contains("and 2 ms before, with the same image and command"), "{error:#}");
    assert_eq!(
        sandbox.kubectl(&["get", "-f", &file, "-o", "jsonpath={.spec.request.serviceMs}"]).await?,
        "2:100"
    );

    // The chart's description of a node wins over its labels: its four slots are four GPUs, and none is shared.
    sandbox
        .install(json!({"nodes": [{"matchLabels": {"kubernetes.io/hostname": "gpu-1"}, "gpus": 4}]}))
        .await?;
    let error = profile(&["fft", "--node", "gpu-1"]).await.err().context("it ran")?;
    assert!(format!("{error:#}").contains("and the node offers 1"), "{error:#}");
    Ok(())
}
