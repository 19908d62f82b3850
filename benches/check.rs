//! How the time of `tailgate check` grows with the pods and the nodes.

use std::{
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, TestPod, budget, deployment, fleet::mixed_servers};

fn main() -> Result<()> {
    for (fleet, replicas) in [("one service", None), ("services of 8 pods", Some(8))] {
        let (small, large) = (time(500, replicas)?, time(5_000, replicas)?);
        let ratio = large.div_duration_f64(small);
        println!(
            "{fleet}: 2,000 pods on 500 nodes in {small:.2?}; ten times both in {large:.2?}; ratio {ratio:.1}"
        );
    }
    for max_df in [3, 8] {
        let nodes = ["a", "b"].map(|name| GpuNode { gpus: 8, replicas: 10, ..GpuNode::new(name) }.manifest());
        let objects = mixed_servers()
            .map(|pod| pod.0)
            .chain(nodes)
            .chain([budget("agent", json!({ "maxDF": max_df }))]);
        println!("60 mixed servers on two nodes of 8 GPUs, at maxDF {max_df}: {:.2?}", check(objects)?);
    }
    Ok(())
}

/// On nodes that the pods fill exactly.
fn time(nodes: usize, replicas: Option<usize>) -> Result<Duration> {
    let replicas = replicas.unwrap_or(4 * nodes);
    let service = |number| {
        deployment(
            TestPod::agent(&format!("agent-{number}")).annotate("tailgate.dev/gpu-memory", "2Gi"),
            replicas,
        )
    };
    let objects = (0..nodes).map(|number| GpuNode::new(format!("gpu-{number}")).manifest());
    check(
        objects.chain((0..4 * nodes / replicas).map(service)).chain([budget("agent", json!({ "maxDF": 3 }))]),
    )
}

/// The shortest of three runs.
fn check(mut objects: impl Iterator<Item = Value>) -> Result<Duration> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, objects.join("\n---\n"))?;
    let run = |_| {
        let (started, mut check) = (Instant::now(), Command::new(env!("CARGO_BIN_EXE_tailgate")));
        ensure!(
            check.args(["check", "-f"]).arg(file.path()).stdout(Stdio::null()).status()?.success(),
            "a pod is held"
        );
        Ok(started.elapsed())
    };
    (0..3).map(run).process_results(|times| times.min().unwrap_or_default())
}
