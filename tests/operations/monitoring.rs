//! The chart's dashboard and alerts, against a real Prometheus that scrapes the server.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tailgate_sandbox::{Prometheus, TestPod, eventually, output, render_chart, repository, server_profile};

use crate::{CLUSTER_ROLE, TAILGATE, hold_a_pod, installed, review, revoke};

#[tokio::test]
async fn every_panel_has_data_and_alerts_follow_the_cluster() -> Result<()> {
    let all =
        "dashboard.enabled=true,alerts.enabled=true,serviceMonitor.enabled=true,alerts.labels.release=main";
    let chart = render_chart(&["--set", all]).await?;
    let object = |kind: &str, name: &str| {
        chart
            .iter()
            .find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
            .expect("it is in the chart")
    };
    let rules = object("PrometheusRule", "tailgate");
    assert_eq!(rules["metadata"]["labels"]["release"], "main");
    let scraped = &object("ServiceMonitor", "tailgate")["spec"]["endpoints"][0]["port"];
    assert!(list(&object("Service", "tailgate")["spec"]["ports"]).any(|port| port["name"] == *scraped));
    let dashboard = object("ConfigMap", "tailgate-dashboard")["data"]["tailgate.json"].as_str().unwrap();
    let dashboard: Value = serde_json::from_str(dashboard)?;

    let (sandbox, _kubelet) = installed(json!({"tls": {"validity": "6d"}})).await?;
    let replica = sandbox.serve(TAILGATE).await?;
    let prometheus =
        Prometheus::start(sandbox.supervisor(), json!([{"targets": [replica.probes]}]), &rules["spec"])
            .await?;
    hold_a_pod(&sandbox).await?;
    sandbox.apply(&server_profile("serve:1").to_string()).await?;
    sandbox.place(&TestPod::gpu("stale").class("server", "1").only_on("gpu-2")).await?;

    let panels: Vec<_> =
        list(&dashboard["panels"]).flat_map(|panel| list(&panel["targets"])).map(expression).collect();
    for query in &panels {
        eventually(&format!("{query} has data"), || async {
            review(&sandbox).await?;
            let samples = prometheus.query(query).await?;
            ensure!(samples.iter().any(|sample| sample["value"][1] != "NaN"), "{samples:?}");
            Ok(())
        })
        .await?;
    }

    // A misspelt name would only make an alert silent.
    let metrics = replica.get("/metrics").await?;
    let alerts: Vec<_> = list(&rules["spec"]["groups"][0]["rules"]).map(expression).collect();
    for query in alerts.iter().chain(&panels) {
        for name in query
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| word.starts_with("tailgate_"))
        {
            let family = name.trim_end_matches("_total").trim_end_matches("_bucket");
            // These families have no lines until there is something to count.
            assert!(
                metrics.contains(&format!("# TYPE {family} "))
                    || ["tailgate_write_errors", "tailgate_budget_pods_held"].contains(&family),
                "{name}"
            );
        }
    }

    active(&prometheus, &["TailgateCertificateExpires"]).await?;
    output(sandbox.command(TAILGATE).arg("pause"), "").await?;
    // The pause lets the held pod in.
    active(&prometheus, &["TailgateBudgetIsBroken", "TailgateCertificateExpires", "TailgateIsPaused"])
        .await?;
    let alerts =
        prometheus.query(r#"ALERTS{alertname="TailgateBudgetIsBroken",namespace="default",budget="agent"}"#);
    assert_eq!(alerts.await?.len(), 1, "the alert names its team");
    output(sandbox.command(TAILGATE).arg("resume"), "").await?;
    active(&prometheus, &["TailgateBudgetIsBroken", "TailgateCertificateExpires"]).await?;

    revoke(&sandbox, CLUSTER_ROLE, &["pods"]).await?;
    sandbox.create(&TestPod::batch("gated")).await?;
    raised(&prometheus, "TailgateCannotPlacePods").await?;
    raised(&prometheus, "TailgateWritesFail").await?;
    drop(replica);
    raised(&prometheus, "TailgateDown").await
}

#[tokio::test]
async fn every_alert_links_to_its_entry_in_the_runbook() -> Result<()> {
    let chart = render_chart(&["--set", "alerts.enabled=true"]).await?;
    let rules = chart.iter().find(|object| object["kind"] == "PrometheusRule").context("it has no rules")?;
    let runbook = std::fs::read_to_string(repository().join("docs/runbook.md"))?;
    for rule in list(&rules["spec"]["groups"][0]["rules"]) {
        let name = rule["alert"].as_str().context("a rule has no name")?;
        assert_eq!(rule["annotations"]["runbook"], "docs/runbook.md#alerts", "{name}");
        assert!(runbook.contains(&format!("| `{name}` |")), "{name}");
    }
    Ok(())
}

/// Waits until just these alerts are pending or firing.
async fn active(prometheus: &Prometheus, expected: &[&str]) -> Result<()> {
    eventually(&format!("the active alerts are {expected:?}"), || async {
        let mut active = alerts(prometheus).await?;
        // A debug build on a busy machine may well be slow.
        active.remove("TailgateReviewsAreSlow");
        ensure!(active.iter().eq(expected), "they are {active:?}");
        Ok(())
    })
    .await
}

async fn raised(prometheus: &Prometheus, alert: &str) -> Result<()> {
    eventually(&format!("{alert} is active"), || async {
        let active = alerts(prometheus).await?;
        ensure!(active.contains(alert), "only these are: {active:?}");
        Ok(())
    })
    .await
}

/// Those that are pending or firing. Every rule must evaluate.
async fn alerts(prometheus: &Prometheus) -> Result<BTreeSet<String>> {
    let (groups, mut active) = (prometheus.get("rules").await?, BTreeSet::new());
    for rule in list(&groups["groups"][0]["rules"]) {
        ensure!(rule["health"] == "ok", "{rule}");
        if rule["state"] != "inactive" {
            active.insert(rule["name"].as_str().context("a rule has no name")?.to_owned());
        }
    }
    Ok(active)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn expression(query: &Value) -> String {
    query["expr"]
        .as_str()
        .unwrap_or_default()
        .replace("$__rate_interval", "1m")
        .replace("$__range:1m", "1m:1s")
}
