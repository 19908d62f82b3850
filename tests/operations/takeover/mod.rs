//! This version takes over a cluster that a release was guarding.
//!
//! The JSON files have the objects that each release wrote in the state of [`stage`]. The test in [`upgrade`] runs the
//! last release itself, and writes its file if that is missing.

mod upgrade;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use serde_json::{Value, json};
use tailgate_sandbox::{
    GpuNode, Kubelet, Promises, Sandbox, TestPod, eventually, lost, node_of, render_chart, repository,
};

use crate::{CLUSTER_ROLE, TAILGATE, markers_number, revoke, shows};

const LAST_RELEASE: &str = "0.2.0";

fn recording(release: &str) -> PathBuf {
    repository().join(format!("tests/operations/takeover/{release}.json"))
}

async fn prepare(sandbox: &Sandbox) -> Result<()> {
    sandbox.kubectl(&["create", "priorityclass", "high", "--value=1000"]).await?;
    eventually("budgets can be made", || sandbox.budget("agent", json!({ "maxDF": 3, "maxWait": "Forever" })))
        .await
}

/// A pod that runs, a Job's pod behind a marker, a claim whose victim is still ending, and a pod at its gate.
async fn stage(sandbox: &Sandbox) -> Result<()> {
    sandbox.place(&TestPod::agent("agent").only_on("gpu-1")).await?;
    sandbox.place(&TestPod::batch("victim").only_on("gpu-2")).await?;
    sandbox.create(&TestPod::agent("urgent").only_on("gpu-2").spec("priorityClassName", "high")).await?;
    shows(sandbox, "get pod victim", "Terminating").await?;
    sandbox.create(&TestPod::batch("held").label("job-name", "held").only_on("gpu-1")).await?;
    sandbox.marked("held", "held").await?;
    sandbox.create(&TestPod::agent("gated").only_on("gpu-1")).await?;
    markers_number(sandbox, 2).await
}

/// What follows from that state once a server leads.
async fn go_on(sandbox: &Sandbox) -> Result<()> {
    let markers =
        async || anyhow::Ok(sandbox.markers().await?.iter().map(ResourceExt::uid).collect::<Vec<_>>());
    let before = markers().await?;
    assert_eq!(sandbox.bound("gated").await?, "gpu-1");
    sandbox.create(&TestPod::batch("replacement").only_on("gpu-2")).await?;
    sandbox.marked("replacement", "held").await?;
    assert_eq!(markers().await?, before, "the markers were kept");
    let ledger = sandbox.ledgers().get("gpu-2").await?.data;
    assert_eq!(ledger["spec"]["claims"][0]["pod"]["name"], "urgent");

    sandbox.kubectl(&["delete", "pod", "victim", "--force"]).await?;
    assert_eq!(sandbox.bound("urgent").await?, "gpu-2");
    assert_eq!(node_of(&sandbox.pods("default").get("held").await?), None);
    sandbox.kubectl(&["delete", "pod", "agent", "gated", "replacement", "--force"]).await?;
    assert_eq!(sandbox.bound("held").await?, "gpu-1");
    markers_number(sandbox, 0).await
}

/// The release's ledgers, markers, gates and waiting pods, with no server yet.
async fn restore(release: &str) -> Result<(Sandbox, Kubelet)> {
    let sandbox = Sandbox::start().await?;
    let kubelet = sandbox.kubelet();
    kubelet.set_termination(Duration::from_secs(600));
    sandbox.apply(&std::fs::read_to_string(repository().join("deploy/chart/crds/tailgate.yaml"))?).await?;
    sandbox.add_namespace("tailgate").await?;
    prepare(&sandbox).await?;

    // Each object gets a new UID, which the later ones have to name.
    let mut uids: Vec<(String, String)> = Vec::new();
    for mut object in serde_json::from_slice::<Vec<Value>>(&std::fs::read(recording(release))?)? {
        let old = object["metadata"]["uid"].take();
        if object["kind"] == "Node" {
            object = GpuNode::new(object["metadata"]["name"].as_str().context("it has no name")?).manifest();
        }
        let text = uids.iter().fold(object.to_string(), |text, (old, new)| text.replace(old, new));
        let new =
            sandbox.kubectl_with_input(&["create", "-f=-", "-o=jsonpath={.metadata.uid}"], &text).await?;
        uids.push((old.as_str().context("it has no UID")?.into(), new));
    }
    sandbox.kubectl(&["delete", "pod", "victim", "--grace-period=600", "--wait=false"]).await?;
    sandbox.install(json!({ "preemption": true })).await?;
    Ok((sandbox, kubelet))
}

#[tokio::test]
async fn the_first_release_is_taken_over() -> Result<()> {
    let (sandbox, _kubelet) = restore("0.1.0").await?;
    let _server = sandbox.serve(TAILGATE).await?;
    go_on(&sandbox).await
}

#[tokio::test]
async fn the_last_release_is_taken_over_and_its_metrics_stay() -> Result<()> {
    let (sandbox, _kubelet) = restore(LAST_RELEASE).await?;
    let metrics = Promises::of("metrics");
    let server = sandbox.serve(metrics.binary(TAILGATE)?).await?;
    go_on(&sandbox).await?;

    // A metric shows its labels only once it has a sample.
    revoke(&sandbox, CLUSTER_ROLE, &["pods"]).await?;
    sandbox.create(&TestPod::agent("unwritable").only_on("gpu-1")).await?;
    let text = eventually("a write has failed, and room is counted", || async {
        let text = server.get("/metrics").await?;
        let has = |family| text.contains(&format!("\ntailgate_{family}{{"));
        ensure!(["write_errors_total", "room_pods", "pods_held"].into_iter().all(has), "{text}");
        Ok(text)
    })
    .await?;
    metrics.are_among(&text.lines().filter_map(type_or_labels).collect())
}

/// `name is a gauge`, or `name{label, label}`.
fn type_or_labels(line: &str) -> Option<String> {
    if line.starts_with('#') {
        return Some(line.strip_prefix("# TYPE ")?.replace(' ', " is a "));
    }
    let (name, labels) = line.rsplit_once(' ')?.0.split_once('{')?;
    let labels: Vec<_> = labels.split(',').filter_map(|label| Some(label.split_once('=')?.0)).collect();
    Some(format!("{name}{{{}}}", labels.join(", ")))
}

#[tokio::test]
async fn the_chart_takes_every_value_of_the_release_and_has_its_defaults() -> Result<()> {
    let released = repository().join("tests/released/values.yaml");
    let read = |path: &Path| anyhow::Ok(serde_saphyr::from_str::<Value>(&std::fs::read_to_string(path)?)?);
    // A default may change only with an upgrade step.
    let changelog = std::fs::read_to_string(repository().join("CHANGELOG.md"))?;
    let steps = changelog.split("\n### ").nth(1).context("it has no upgrade steps")?;
    for change in lost(&read(&released)?, &read(&repository().join("deploy/chart/values.yaml"))?, "") {
        let value = change.trim_start_matches('.').split(' ').next().unwrap_or_default();
        assert!(steps.contains(&format!("| `{value}` ")), "{change}");
    }
    render_chart(&["--values", &released.to_string_lossy()]).await.map(drop)
}
