//! This version takes over a cluster that release 0.1.0 was guarding.
//!
//! `released.json` has the objects that the release wrote in the state of [`stage`]. The ignored test runs its
//! binary, which `TAILGATE_RELEASED` names, and writes that file if it is missing.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use serde_json::{Value, json};
use tailgate_sandbox::{
    Answer, GpuNode, Promises, Sandbox, TestPod, eventually, items, lost, node_of, render_chart, repository,
};

use crate::{CLUSTER_ROLE, TAILGATE, installed, markers_number, revoke, shows};

fn recording() -> PathBuf {
    repository().join("tests/operations/takeover/released.json")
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

#[tokio::test]
async fn the_ledgers_markers_gates_and_waiting_pods_of_the_release_are_taken_over() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let kubelet = sandbox.kubelet();
    kubelet.set_termination(Duration::from_secs(600));
    sandbox.apply(&std::fs::read_to_string(repository().join("deploy/chart/crds/tailgate.yaml"))?).await?;
    sandbox.add_namespace("tailgate").await?;
    prepare(&sandbox).await?;

    // Each object gets a new UID, which the later ones have to name.
    let mut uids: Vec<(String, String)> = Vec::new();
    for mut object in serde_json::from_slice::<Vec<Value>>(&std::fs::read(recording())?)? {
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
    assert_eq!(lost(&read(&released)?, &read(&repository().join("deploy/chart/values.yaml"))?, ""), [""; 0]);
    render_chart(&["--values", &released.to_string_lossy()]).await.map(drop)
}

#[tokio::test]
#[ignore = "it needs the release's binary"]
async fn the_release_and_this_version_run_side_by_side_and_take_over_from_each_other() -> Result<()> {
    let released = std::env::var("TAILGATE_RELEASED").context("TAILGATE_RELEASED names no binary")?;
    for (first, second) in [(&*released, TAILGATE), (TAILGATE, &*released)] {
        let (sandbox, kubelet) = installed(json!({ "preemption": true })).await?;
        kubelet.set_termination(Duration::from_secs(600));
        prepare(&sandbox).await?;
        let rule = json!({ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"] });
        let keep_gated = |request: &Value| {
            if request["name"] == "gated" { Answer::Refuse("no".into()) } else { Answer::Allow }
        };
        let gatekeeper = sandbox.add_webhook("Validating", "gatekeeper", rule, keep_gated).await?;

        // The first leads, and both answer reviews.
        let leader = sandbox.serve(first).await?;
        shows(&sandbox, "get lease tailgate -n tailgate", "tailgate").await?;
        let _follower = sandbox.serve(second).await?;
        crowd(&sandbox).await?;
        stage(&sandbox).await?;
        if !recording().exists() {
            record(&sandbox).await?;
        }
        drop((leader, gatekeeper));
        go_on(&sandbox).await?;
    }
    Ok(())
}

/// Six agents and six batch jobs at once, with room for four of each.
async fn crowd(sandbox: &Sandbox) -> Result<()> {
    let pods =
        (0..6).flat_map(|n| [TestPod::agent(&format!("agent-{n}")), TestPod::batch(&format!("batch-{n}"))]);
    futures::future::try_join_all(pods.map(async |pod| sandbox.create(&pod).await)).await?;
    eventually("eight pods are bound, and the two kinds apart", || async {
        let pods = sandbox.pods("default").list(&Default::default()).await?;
        let places: Vec<_> =
            pods.iter().filter_map(|pod| Some((node_of(pod)?, &pod.labels()["app"]))).collect();
        let are_apart = places.iter().all(|a| places.iter().all(|b| a.0 != b.0 || a.1 == b.1));
        ensure!(places.len() == 8 && are_apart, "{places:?}");
        Ok(())
    })
    .await?;
    sandbox.kubectl(&["delete", "pods", "--all", "--force"]).await?;
    markers_number(sandbox, 0).await
}

async fn record(sandbox: &Sandbox) -> Result<()> {
    let listed = sandbox.kubectl(&["get", "nodes,pods,gpuledgers", "-A", "-o=json"]).await?;
    let listed: Value = serde_json::from_str(&listed)?;
    let kept = |object: &Value| {
        let is_node = object["kind"] == "Node";
        let fields = ["name", "uid", "namespace", "labels", "annotations", "ownerReferences"];
        let fields = fields.iter().take(if is_node { 2 } else { fields.len() });
        let metadata: Value =
            fields.filter_map(|&field| Some((field, object["metadata"].get(field)?.clone()))).collect();
        json!({ "apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": object["spec"] })
    };
    let mut objects: Vec<_> =
        items(&listed["items"]).iter().filter(|o| o["metadata"]["name"] != "cpu").map(kept).collect();
    // The waiting pods come after their markers, or the scheduler would bind them.
    objects.sort_by_key(|object| {
        (object["kind"] == "GpuLedger", object["kind"] == "Pod", object["spec"]["nodeName"].is_null())
    });
    let lines: Vec<_> = objects.iter().map(Value::to_string).collect();
    Ok(std::fs::write(recording(), format!("[\n{}\n]\n", lines.join(",\n")))?)
}
