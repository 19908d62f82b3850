//! A budget's `observe`, against a real Prometheus that scrapes a pretend workload.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::{Router, routing::get};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, Prometheus, TestPod, assert_says, eventually};
use tokio::net::TcpListener;

use crate::harness::Cluster;

const BOUNDS: [&str; 4] = ["0.001", "0.05", "0.1", "+Inf"];

/// At each scrape it has served a hundred more requests, all in one bucket.
#[derive(Default)]
struct Histogram {
    bucket: usize,
    counts: [u64; 4],
}

impl Histogram {
    fn scrape(&mut self) -> String {
        self.counts[self.bucket..].iter_mut().for_each(|count| *count += 100);
        let line =
            |(bound, count)| format!("latency_seconds_bucket{{path=\"/a\\\"b\",le=\"{bound}\"}} {count}\n");
        BOUNDS.into_iter().zip(self.counts).map(line).collect()
    }
}

impl Cluster {
    async fn observed(&self, reason: &str, words: &str) -> Result<Value> {
        eventually(&format!("what is observed is {reason}: {words}"), || async {
            let observed = self.budgets().get("agent").await?.data["status"]["observed"].take();
            ensure!(observed["reason"] == reason && observed.to_string().contains(words), "{observed}");
            Ok(observed)
        })
        .await
    }
}

/// A cluster of one node, and a Prometheus that scrapes the histogram as that of the pod `agent`.
async fn scraped() -> Result<(Cluster, Prometheus, Arc<Mutex<Histogram>>)> {
    let (histogram, listener) = (Arc::<Mutex<Histogram>>::default(), TcpListener::bind("127.0.0.1:0").await?);
    let (scraped, workload) = (histogram.clone(), listener.local_addr()?);
    let metrics =
        get(move || std::future::ready(([("content-type", "text/plain")], scraped.lock().scrape())));
    tokio::spawn(axum::serve(listener, Router::new().route("/metrics", metrics)).into_future());

    let cluster = Cluster::without_tailgate(1).await?;
    let targets = json!([{"targets": [workload], "labels": {"namespace": "default", "pod": "agent"}}]);
    let prometheus = Prometheus::start(cluster.supervisor(), targets, &json!({"groups": []})).await?;
    Ok((cluster, prometheus, histogram))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_is_evicted_if_holding_it_ends_an_observed_breach_and_never_in_a_pause() -> Result<()> {
    let (mut cluster, prometheus, histogram) = scraped().await?;
    let url = format!("http://{}/", prometheus.address);
    cluster.install_and_serve(json!({"agent": {"yield": true}, "prometheus": {"url": url}})).await?;
    for _ in 0..2 {
        cluster.report_lending(&GpuNode::new("gpu-1")).await?;
    }
    cluster
        .set_budget(
            "agent",
            json!({"maxDF": 10, "observe": {"histogram": "latency_seconds", "window": "5s"}}),
        )
        .await?;
    cluster.place(&TestPod::agent("agent")).await?;
    cluster
        .place(
            &TestPod::gpu("job")
                .label("tailgate.dev/yield", "true")
                .annotate("tailgate.dev/gpu-memory", "9Gi"),
        )
        .await?;

    cluster.tailgate(&["pause"]).await?;
    histogram.lock().bucket = 2;
    let held = ["get", "events", "--field-selector=reason=Held,involvedObject.name=job", "-o=name"];
    tokio::time::sleep(Duration::from_secs(8)).await;
    assert_eq!(cluster.kubectl(&held).await?.trim(), "");

    cluster.tailgate(&["resume"]).await?;
    assert_says(&cluster.event("job", "Held").await?, &["observed over its budget"]);
    histogram.lock().bucket = 0;
    cluster.event("job", "FailedToYield").await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gpu_takes_no_neighbours_while_a_pod_is_observed_over_its_budget() -> Result<()> {
    let (mut cluster, prometheus, histogram) = scraped().await?;
    let at = |address| json!({"prometheus": {"url": format!("http://user:secret@{address}/")}});
    cluster.install_and_serve(at(prometheus.address)).await?;
    let observing = |histogram| json!({"maxDF": 10, "observe": {"histogram": histogram, "labels": {"path": "/a\"b"}, "window": "5s"}});
    let light = |name| TestPod::gpu(name).class("fft", "10");

    // Pasted into a query, this name would find the series.
    cluster.set_budget("agent", observing("latency_seconds_bucket\"}[5s])) #")).await?;
    cluster.place(&TestPod::agent("agent")).await?;
    cluster.observed("NoData", "no requests in the window: agent").await?;
    cluster.place(&light("first")).await?;

    cluster.set_budget("agent", observing("latency_seconds")).await?;
    assert_eq!(cluster.observed("WithinBudget", "agent").await?["latency"], "p99 0.99 ms");
    let table = cluster.kubectl(&["get", "dfb", "-owide"]).await?;
    assert_says(&table, &["PREDICTED", "OBSERVED", "p99 0.99 ms"]);

    histogram.lock().bucket = 2;
    assert_says(
        &cluster.event("agent", "ObservedOverBudget").await?,
        &["p99 9", "budget default/agent allows"],
    );
    cluster.budget_status("agent", "ObservedOverBudget").await?;
    cluster.create(&light("second")).await?;
    assert_says(cluster.held("second").await?, &["default/agent", "observed"]);

    // A Prometheus that never answers opens no GPU.
    let mute = TcpListener::bind("127.0.0.1:0").await?;
    cluster.install(at(mute.local_addr()?)).await?;
    let observed = cluster.observed("Unavailable", "did not answer within 5 s").await?;
    assert_eq!((&observed["overBudget"], &observed["latency"]), (&json!(["agent"]), &Value::Null));
    cluster.held("second").await?;

    histogram.lock().bucket = 0;
    cluster.install(at(prometheus.address)).await?;
    cluster.bound("second").await?;
    assert_says(&cluster.event("agent", "WithinBudget").await?, &["may take new neighbours again"]);

    // Nor does one that is down close any.
    drop(prometheus);
    let observed = cluster.observed("Unavailable", "Connection refused").await?;
    assert!(!observed.to_string().contains("secret"));
    cluster.place(&light("third")).await?;

    let refusal =
        cluster.budget("agent", json!({"maxDF": 2, "observe": {"histogram": "h", "window": "5"}})).await;
    assert_says(refusal.err().context("it was accepted")?.to_string(), &["window is a time from 5s to 24h"]);
    cluster.set_budget("agent", json!({"maxDF": 10})).await?;
    eventually("the status has nothing observed", || async {
        ensure!(cluster.budgets().get("agent").await?.data["status"]["observed"].is_null());
        Ok(())
    })
    .await
}
