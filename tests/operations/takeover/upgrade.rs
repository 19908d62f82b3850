//! `helm upgrade` from the last release, and `helm rollback` to it, while pods keep coming.
//!
//! `TAILGATE_RELEASED` names that release's binary, and `TAILGATE_RELEASED_CHART` its chart.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tailgate_api::profile::{DETAILS_ANNOTATION, WorkloadProfile, WorkloadProfileSpec};
use tailgate_sandbox::{
    Answer, NAMESPACE, Replica, Sandbox, Signal, TestPod, eventually, items, node_of, repository,
};

use super::{LAST_RELEASE, go_on, prepare, recording, stage};
use crate::{TAILGATE, installed, markers_number, review, shows, under_load};

const PROFILE_CRD: &str = "crd/workloadprofiles.tailgate.dev";

#[tokio::test]
#[ignore = "it needs the release's binary and chart"]
async fn an_upgrade_and_a_rollback_lose_nothing_and_fail_no_call() -> Result<()> {
    let variable = |name| std::env::var(name).with_context(|| format!("{name} is not set"));
    let (released, chart) = (variable("TAILGATE_RELEASED")?, variable("TAILGATE_RELEASED_CHART")?);
    let values = json!({ "preemption": true });
    let (sandbox, kubelet) = installed(values.clone()).await?;
    kubelet.set_termination(Duration::from_secs(600));
    sandbox.install_from(Path::new(&chart), values.clone()).await?;
    prepare(&sandbox).await?;
    let leader = sandbox.serve(&released).await?;
    shows(&sandbox, "get lease tailgate -n tailgate", "tailgate").await?;
    eventually("reviews pass", || review(&sandbox)).await?;

    let mut profile = profile_with_details()?;
    let whole = profile.whole_spec()?;
    sandbox.apply(&serde_json::to_string(&profile)?).await?;
    let upgrade = async {
        sandbox.install(values).await?;
        replace(&sandbox, leader, TAILGATE).await
    };
    let leader = under_load(&sandbox, upgrade).await?;
    assert_eq!(stored(&sandbox, &profile).await?, whole);

    shows(&sandbox, &format!("get {PROFILE_CRD} -o=yaml"), "busyShare").await?;

    // The profile is applied again, as this version's profiler writes it.
    profile.spec = whole.clone();
    profile.annotate_details();
    sandbox.apply(&serde_json::to_string(&profile)?).await?;
    let rollback = async {
        sandbox.helm(&["rollback", "tailgate", "--namespace", NAMESPACE]).await?;
        replace(&sandbox, leader, &released).await
    };
    let leader = under_load(&sandbox, rollback).await?;
    ensure!(
        !sandbox.kubectl(&["get", PROFILE_CRD, "-o=yaml"]).await?.contains("busyShare"),
        "the CRD is still ours"
    );
    assert_eq!(stored(&sandbox, &profile).await?, whole);
    read_everything(&leader)
}

/// A replica of `binary` answers reviews beside the leader, and takes over from it while pods wait in every way.
async fn replace(sandbox: &Sandbox, leader: Replica, binary: &str) -> Result<Replica> {
    let rule =
        json!({ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"] });
    let keep_gated = |request: &Value| {
        if request["name"] == "gated" { Answer::Refuse("no".into()) } else { Answer::Allow }
    };
    let gatekeeper = sandbox.add_webhook("Validating", "gatekeeper", rule, keep_gated).await?;
    let successor = sandbox.serve(binary).await?;
    crowd(sandbox).await?;
    stage(sandbox).await?;
    if !recording(LAST_RELEASE).exists() {
        record(sandbox).await?;
    }
    leader.signal(Signal::SIGTERM)?;
    ensure!(leader.ended().await?.success(), "the leader failed as it shut down");
    read_everything(&leader)?;
    drop(gatekeeper);
    sandbox.kubectl(&["delete", "validatingwebhookconfiguration", "gatekeeper"]).await?;
    go_on(sandbox).await?;
    sandbox.kubectl(&["delete", "pods", "--all", "--force"]).await?;
    Ok(successor)
}

fn read_everything(replica: &Replica) -> Result<()> {
    let log = replica.log();
    let complaints: Vec<_> = log.lines().filter(|line| line.contains("cannot be read")).collect();
    ensure!(complaints.is_empty(), "{complaints:#?}");
    Ok(())
}

/// One that the release wrote.
fn profile_with_details() -> Result<WorkloadProfile> {
    let file = repository().join(format!("tests/released/stored-{LAST_RELEASE}.yaml"));
    let objects = serde_saphyr::from_multiple::<Value>(&std::fs::read_to_string(file)?)?;
    let found =
        objects.into_iter().find(|object| object["metadata"]["annotations"][DETAILS_ANNOTATION].is_string());
    Ok(serde_json::from_value(found.context("no profile has details")?)?)
}

async fn stored(sandbox: &Sandbox, profile: &WorkloadProfile) -> Result<WorkloadProfileSpec> {
    Ok(Api::<WorkloadProfile>::all(sandbox.client()).get(&profile.name_any()).await?.whole_spec()?)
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
    Ok(std::fs::write(recording(LAST_RELEASE), format!("[\n{}\n]\n", lines.join(",\n")))?)
}
