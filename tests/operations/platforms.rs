//! What clouds and distributions need of the chart. None of them runs here: only the API server does.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tailgate_sandbox::{
    GpuNode, NAMESPACE, Options, Sandbox, TestPod, Tool, assert_says, eventually, free_address, items,
    render_chart, repository,
};

use crate::{TAILGATE, hold_a_pod, installed_with, review, shows, tailgate};

/// Waits until these are the webhooks that fail closed and have rules.
pub async fn fail_closed(sandbox: &Sandbox, expected: &str) -> Result<()> {
    eventually(&format!("{expected:?} fail closed"), || async {
        let both = ["get", "mutatingwebhookconfiguration,validatingwebhookconfiguration", "-o=json"];
        let both: Value = serde_json::from_str(&sandbox.kubectl(&both).await?)?;
        let webhooks = items(&both["items"]).iter().flat_map(|one| items(&one["webhooks"]));
        let closed = webhooks.filter(|hook| hook["failurePolicy"] == "Fail" && hook["rules"].is_array());
        let names = closed.filter_map(|hook| hook["name"].as_str()?.strip_suffix(".tailgate.dev"));
        let names = names.collect::<Vec<_>>().join(" ");
        ensure!(names == expected, "they are {names:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_gitops_sync_finds_nothing_to_change_and_never_opens_the_guard() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    sandbox.add_namespace(NAMESPACE).await?;
    sandbox.add_node(&GpuNode::new("gpu-1")).await?;
    let _kubelet = sandbox.kubelet();
    let values = format!("webhook.url={},failurePolicy.binding=Fail", sandbox.webhook_url());
    let chart = render_chart(&["--include-crds", "--set", &values]).await?;
    let chart: String = chart.iter().map(|object| format!("---\n{object}\n")).collect();
    let gitops = async |verb| {
        let arguments = [verb, "--server-side", "--force-conflicts", "--field-manager=gitops", "-f", "-"];
        sandbox.kubectl_with_input(&arguments, &chart).await
    };
    gitops("apply").await?;
    sandbox.place(&TestPod::gpu("early").class("fft", "1")).await?;

    let replica = sandbox.serve(TAILGATE).await?;
    sandbox.budget("agent", json!({"maxDF": 3})).await?;
    fail_closed(&sandbox, "steer pods gpu-binding waiting").await?;
    hold_a_pod(&sandbox).await?;
    // With no replica, nobody could close what a sync has opened.
    drop(replica);
    for _ in 0..2 {
        assert_eq!(gitops("diff").await?, "");
        gitops("apply").await?;
        assert_says(
            format!("{:?}", review(&sandbox).await),
            &["failed calling webhook", "steer.tailgate.dev"],
        );
    }
    tailgate(&sandbox, &["pause"]).await?.ok();
    shows(&sandbox, "get dfb", "NotGuarded").await?;
    gitops("apply").await?;
    sandbox.place(&TestPod::gpu("paused")).await.map(drop)
}

#[tokio::test]
async fn a_first_install_blocks_nothing_until_it_is_reached_with_helm_4() -> Result<()> {
    first_install(Tool::Helm).await
}

#[tokio::test]
async fn a_first_install_blocks_nothing_until_it_is_reached_with_helm_3() -> Result<()> {
    first_install(Tool::Helm3).await
}

async fn first_install(helm: Tool) -> Result<()> {
    // Nothing listens there, which is what a firewall looks like to the API server.
    let walled = json!({"webhook": {"url": format!("https://{}", free_address()?)}, "failurePolicy": {"binding": "Fail"}});
    let (sandbox, _kubelet) = installed_with(Options { helm, ..Options::default() }, walled).await?;
    let replica = sandbox.serve(TAILGATE).await?;
    sandbox.place(&TestPod::agent("early")).await?;
    let doctor = sandbox.command(TAILGATE).arg("doctor").output().await?;
    assert_says(
        String::from_utf8(doctor.stdout)?,
        &["never reached", "guards nothing", "Start `tailgate serve` where"],
    );
    fail_closed(&sandbox, "waiting").await?;

    sandbox.install(json!({"failurePolicy": {"binding": "Fail"}})).await?;
    fail_closed(&sandbox, "steer pods gpu-binding waiting").await?;
    sandbox.install(json!({"failurePolicy": {"binding": "Fail"}, "logLevel": "warn"})).await?;
    // The server's write leaves Helm free to change the policies, and to change them back.
    sandbox.install(json!({"mode": "Audit"})).await?;
    fail_closed(&sandbox, "").await?;
    sandbox.install(json!({})).await?;
    fail_closed(&sandbox, "steer pods waiting").await?;

    // An upgrade of an install that has been reached never fails open.
    drop(replica);
    sandbox.install(json!({"logLevel": "debug"})).await?;
    fail_closed(&sandbox, "steer pods waiting").await?;
    assert_says(format!("{:?}", review(&sandbox).await), &["failed calling webhook"]);
    Ok(())
}

#[tokio::test]
async fn every_platforms_values_install_and_their_pods_are_accepted() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let labelled = GpuNode::new("gpu-1").label("kubernetes.azure.com/accelerator", "nvidia");
    sandbox.add_node(&labelled).await?;
    sandbox.add_namespace(NAMESPACE).await?;
    let runtime = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": "nvidia"});
    sandbox.apply(&runtime.to_string()).await?;
    let secret = "-n tailgate create secret docker-registry pull --docker-username=u --docker-password=p";
    sandbox.kubectl(&secret.split(' ').collect::<Vec<_>>()).await?;

    let chart = repository().join("deploy/chart");
    #[rustfmt::skip]
    let platforms: [(&str, &[&str], &[&str]); 6] = [
        ("gke", &["--listen=0.0.0.0:10250", r#""containerPort":10250"#], &["/home/kubernetes/bin/nvidia"]),
        ("eks", &[r#""hostNetwork":true"#, r#""hostPort":10260"#, "ClusterFirstWithHostNet"], &[r#""privileged":true"#]),
        ("aks", &["CriticalAddonsOnly"], &["kubernetes.azure.com/accelerator"]),
        ("k3s", &[], &[r#""runtimeClassName":"nvidia""#]),
        ("gpu-operator", &[], &["management.nvidia.com/gpu=all"]),
        ("openshift", &["openshift-service-ca.crt", "TAILGATE_PROMETHEUS_CREDENTIALS"], &[r#""privileged":true"#]),
    ];
    assert_eq!(std::fs::read_dir(chart.join("platforms"))?.count(), platforms.len());
    for (platform, of_server, of_agent) in platforms {
        let (chart, values) =
            (chart.to_string_lossy(), format!("{}/platforms/{platform}.yaml", chart.display()));
        let more = "agent.enabled=true,imagePullSecrets[0].name=pull";
        let upgrade =
            ["upgrade", "--install", "tailgate", &chart, "-n", NAMESPACE, "-f", &values, "--set", more];
        sandbox.helm(&upgrade).await?;
        assert_says(accepted_pod(&sandbox, NAMESPACE, "deployment/tailgate").await?, of_server);
        assert_says(accepted_pod(&sandbox, "tailgate-agent", "daemonset/tailgate-agent").await?, of_agent);
    }
    shows(&sandbox, "-n tailgate-agent get secret pull -o jsonpath={.type}", "dockerconfigjson").await?;
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
        "spec": {
            "user": "system:serviceaccount:tailgate-agent:tailgate-agent",
            "resourceAttributes": {"namespace": "tailgate-agent", "verb": "use", "group": "security.openshift.io", "resource": "securitycontextconstraints", "name": "privileged"},
        },
    });
    let ask = ["create", "-f", "-", "-o", "jsonpath={.status.allowed}"];
    ensure!(sandbox.kubectl_with_input(&ask, &review.to_string()).await? == "true");
    Ok(())
}

/// The pod of a workload, as the API server would store it.
async fn accepted_pod(sandbox: &Sandbox, namespace: &str, workload: &str) -> Result<Value> {
    let template =
        sandbox.kubectl(&["-n", namespace, "get", workload, "-o", "jsonpath={.spec.template}"]).await?;
    let mut pod: Value = serde_json::from_str(&template)?;
    pod["metadata"]["name"] = "trial".into();
    let pod = serde_json::from_value(pod)?;
    let dry_run = kube::api::PostParams { dry_run: true, ..Default::default() };
    // A new quota refuses every pod until its controller has counted.
    eventually("the pod is accepted", || async {
        Ok(json!(sandbox.pods(namespace).create(&dry_run, &pod).await?))
    })
    .await
}
