//! Teams that share a cluster, with other controllers beside tailgate.

use anyhow::{Result, ensure};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, Replica, Sandbox, TestPod, assert_says, deployment, eventually, find};

use crate::{TAILGATE, installed, markers_number, reports, shows, tailgate};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn teams_and_other_controllers_share_a_cluster() -> Result<()> {
    let bounds = json!({"team": {"classes": ["gemm8k"]}, "default": {"closedGpus": 2}});
    let (sandbox, _kubelet) = installed(json!({"namespaceBounds": bounds, "openProfiles": true})).await?;
    let replica = sandbox.serve(TAILGATE).await?;
    sandbox.budget("agent", json!({"maxDF": 1, "maxWait": "Forever"})).await?;
    no_running_pod_matches_a_marker(&sandbox).await?;
    a_team_reads_its_own_namespace(&sandbox, &replica).await?;
    explain_agrees_with_the_server(&sandbox).await?;
    a_budget_closes_no_more_gpus_than_the_bound(&sandbox).await?;
    other_rollouts_overlap(&sandbox).await
}

async fn clear(sandbox: &Sandbox) -> Result<()> {
    sandbox.kubectl(&["delete", "deployments,replicasets", "--all"]).await?;
    sandbox.kubectl(&["delete", "pods", "--all", "--force"]).await.map(drop)
}

/// As the scheduler and a descheduler read it.
fn is_repelled(pod: &Pod, marker: &Pod) -> Result<bool> {
    let terms =
        &json!(pod)["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let selector: LabelSelector = serde_json::from_value(terms[0]["labelSelector"].clone())?;
    Ok(Selector::try_from(selector)?.matches(marker.labels()))
}

async fn no_running_pod_matches_a_marker(sandbox: &Sandbox) -> Result<()> {
    sandbox.place(&TestPod::agent("running").only_on("gpu-1")).await?;
    let sibling = sandbox.create(&TestPod::agent("sibling").only_on("gpu-1")).await?;
    markers_number(sandbox, 1).await?;
    let (marker, running) =
        (sandbox.markers().await?.remove(0), sandbox.pods("default").get("running").await?);
    assert!(is_repelled(&sibling, &marker)? && !is_repelled(&running, &marker)?, "{:?}", marker.labels());

    // The label is also restored after the marker was written.
    let spared =
        marker.labels().keys().filter(|label| label.starts_with("spared.")).map(|label| format!("{label}-"));
    sandbox
        .kubectl(&["-n", "tailgate", "label", "pod", &marker.name_any(), &spared.collect::<String>()])
        .await?;
    eventually("the marker spares the running pod again", || async {
        ensure!(!is_repelled(&running, &sandbox.pods("tailgate").get(&marker.name_any()).await?)?);
        Ok(())
    })
    .await
}

async fn a_team_reads_its_own_namespace(sandbox: &Sandbox, replica: &Replica) -> Result<()> {
    sandbox.add_namespace("team").await?;
    let binding = "-n team create rolebinding admin --clusterrole=admin --serviceaccount=team:default";
    sandbox.kubectl(&binding.split(' ').collect::<Vec<_>>()).await?;
    sandbox.create(&TestPod::gpu("liar").namespace("team").class("fft", "1").only_on("gpu-1")).await?;
    shows(sandbox, "-n team get pod liar -o yaml", "another namespace").await?;

    let config = sandbox.kubeconfig_of("team", "default").await?;
    let as_team = ["-n", "team", "--kubeconfig", &config.to_string_lossy()];
    let explained = tailgate(sandbox, &[&["explain", "liar"], &as_team[..]].concat()).await?;
    assert_eq!(explained.code, 1, "{}", explained.stderr);
    assert_says(&explained.stdout, &["held: no GPU node has room", "(namespaceBounds: classes)"]);
    assert!(!explained.stdout.contains("default/"), "{}", explained.stdout);
    let top = tailgate(sandbox, &[&["top", "-o", "json"], &as_team[..]].concat()).await?.json();
    assert_eq!(find(&top["pods"], "name", "liar")["verdict"], "held");
    for (kind, is_open) in [("workloadprofiles", true), ("gpuledgers", false), ("gpureports", false)] {
        assert_eq!(
            sandbox.kubectl(&[&["get", kind], &as_team[..]].concat()).await.is_ok(),
            is_open,
            "{kind}"
        );
    }
    reports(replica, r#"tailgate_tenant_closed_slots{tenant="default"} 3.0"#).await?;
    reports(replica, r#"tailgate_tenant_gpus{tenant="default"} 1.0"#).await?;
    sandbox.kubectl(&["-n", "team", "delete", "pod", "liar"]).await.map(drop)
}

async fn verdict(sandbox: &Sandbox, arguments: &[&str]) -> Result<Value> {
    Ok(tailgate(sandbox, &[&["explain", "-o", "json"], arguments].concat()).await?.json()["pods"][0]["verdict"].take())
}

async fn explain_agrees_with_the_server(sandbox: &Sandbox) -> Result<()> {
    sandbox.budget("agent", json!({"maxDF": 1, "maxWait": "Forever", "action": "Reject"})).await?;
    assert_eq!(verdict(sandbox, &["sibling"]).await?, "held");
    sandbox.marked("sibling", "held").await?;
    sandbox.budget("agent", json!({"maxDF": 1, "maxWait": "Forever"})).await?;
    sandbox.kubectl(&["delete", "pod", "sibling"]).await?;

    let mut hungry = TestPod::agent("hungry");
    hungry.0["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": "1000"});
    sandbox.create(&hungry).await?;
    let batch = TestPod::batch("batch");
    let file = sandbox.supervisor().write("batch.json", batch.0.to_string())?;
    assert_eq!(verdict(sandbox, &["-f", &file.to_string_lossy()]).await?, "admitted");
    assert_eq!(sandbox.place(&batch).await?, "gpu-2");
    clear(sandbox).await
}

/// The budget comes after its pods, so no review can have stopped them.
async fn a_budget_closes_no_more_gpus_than_the_bound(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_node(&GpuNode::new("gpu-3")).await?;
    for number in 1..=3 {
        let pod = TestPod::gpu(&format!("greedy-{number}")).label("app", "greedy");
        sandbox.place(&pod.only_on(&format!("gpu-{number}"))).await?;
    }
    sandbox.budget("greedy", json!({"maxDF": 100})).await?;
    shows(sandbox, "get pod greedy-3 -o yaml", "closedGpus").await?;
    sandbox.create(&TestPod::batch("other").only_on("gpu-1")).await?;
    sandbox.marked("other", "held").await?;
    assert_eq!(sandbox.place(&TestPod::batch("batch")).await?, "gpu-3");
    clear(sandbox).await
}

/// Neither controller runs here. The objects are those that they make.
async fn other_rollouts_overlap(sandbox: &Sandbox) -> Result<()> {
    let knative = |number: u32| {
        let pod = TestPod::agent(&format!("chat-{number}")).only_on("gpu-1");
        let pod = pod.label("serving.knative.dev/configuration", "chat");
        deployment(pod.label("serving.knative.dev/configurationGeneration", &number.to_string()), 1)
    };
    let argo = |number: u32| {
        let pod = TestPod::agent(&format!("rank-h{number}")).only_on("gpu-2");
        let mut set = deployment(pod.label("rollouts-pod-template-hash", &format!("h{number}")), 1);
        set["kind"] = "ReplicaSet".into();
        set["metadata"]["annotations"] = json!({"rollout.argoproj.io/revision": number.to_string()});
        set
    };
    for number in [1, 2] {
        for (mut object, name) in [(knative(number), "deployment/chat-"), (argo(number), "replicaset/rank-h")]
        {
            object["spec"]["selector"]["matchLabels"] =
                object["spec"]["template"]["metadata"]["labels"].clone();
            sandbox.apply(&object.to_string()).await?;
            shows(sandbox, &format!("get {name}{number} -o jsonpath={{.status.readyReplicas}}"), "1").await?;
        }
    }
    shows(sandbox, "get pods -o yaml", "overlaps").await
}
