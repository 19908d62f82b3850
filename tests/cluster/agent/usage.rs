//! Replays `h200.jsonl`: what the agent read from NVML every 5 s, as `cargo run -p tailgate-agent --example record`
//! saved it. Six processes shared one H200 (driver 580.178.04), each in a control group named as the kubelet names
//! them. `cargo test --test cluster usage -- --show-output` holds them against the shipped profiles.
//!
//! | Workload | Declared as | Ran at | Use in the first minute | At the end | Counts as |
//! |---|---|---|---|---|---|
//! | Built-in `fft` | `fft` at 200 | 200 a second | 8% | 8% | Declared |
//! | Built-in `fft` | `fft` at 100 | 1,000 | 32% | 32% | `fft` at 1,600 |
//! | Built-in `decode` | `decode` at 20 | 20 | 14% | 18% | Declared |
//! | `examples/workloads/embed.py` | `encoder` at 100 | 100 | 8% | 8% | Declared |
//! | Built-in `gemm8k` | `gemm8k` at `max` | Idle, then back to back for the last 40 s | 1% | 33% | Declared |
//! | Eager PyTorch ResNet-50 | `resnet-eager` at 30 | 30 | 7% | 7% | Declared |
//!
//! NVML gives each sample whole to one process, so single readings are rough: the first pod's range from 2% to 17%.
//! It also charges for context switches, so a corrected rate errs upwards.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use kube::ResourceExt;
use serde_json::json;
use tailgate_agent::{Meter, Options, Reading, Sensor};
use tailgate_api::{
    Name,
    node::Pool,
    pod::Declared,
    report::{PodFacts, Usage},
    units::Memory,
};
use tailgate_cluster::shipped;
use tailgate_model::Workload;
use tailgate_sandbox::{TestPod, assert_says, client_for};
use tailgate_verdict::excess;

use crate::harness::Cluster;

/// In the order of their UIDs, each pod's class and declared rate. The second runs at 1,000 a second.
const PODS: [(&str, &str); 6] = [
    ("fft", "200"),
    ("fft", "100"),
    ("decode", "20"),
    ("encoder", "100"),
    ("gemm8k", "max"),
    ("resnet-eager", "30"),
];
/// From this reading on, the gemm8k pod is at work, and starves the others.
const CROWDED: usize = 12;

fn recording() -> Result<Vec<Vec<Reading>>> {
    Ok(include_str!("h200.jsonl").lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

fn recorded_uid(position: usize) -> Name {
    format!("00000000-0000-4000-8000-{:012}", position + 1).into()
}

fn h200() -> Result<Pool> {
    Ok(Pool { memory: Some(Memory::from_mib(143_771)), ..Pool::time_sliced("NVIDIA-H200".parse()?, 1, 4) })
}

fn profile(declared: &Declared) -> Result<Option<Arc<Workload>>> {
    let (catalog, pool) = (&shipped::profiles().catalog, h200()?);
    let shipped = |class| {
        catalog.workload(class, &pool.models[0].time_sliced()).cloned().context("no profile is shipped")
    };
    declared.class.as_ref().map(shipped).transpose()
}

fn corrected(declared: serde_json::Value, usage: Vec<Usage>) -> Result<Option<Declared>> {
    let declared = serde_json::from_value(declared)?;
    Ok(excess::corrected(
        &PodFacts { usage, ..PodFacts::default() },
        &declared,
        profile(&declared)?.as_deref(),
        &h200()?,
    ))
}

#[test]
fn only_the_pod_at_ten_times_its_rate_is_corrected() -> Result<()> {
    let mut meter = Meter::default();
    for (number, readings) in recording()?.iter().enumerate() {
        meter.add(readings);
        for (position, (class, rate)) in PODS.into_iter().enumerate() {
            let usage = meter.usage().remove(&recorded_uid(position)).context("the pod is not seen")?;
            let counted = corrected(json!({"class": class, "rate": rate}), usage.clone())?;
            println!("{number} {class}@{rate}: {usage:?} {counted:?}");
            if position == 1 && number + 1 >= CROWDED {
                let rate = counted.and_then(|counted| counted.rate?.per_second());
                assert!(rate.is_some_and(|rate| (1000.0..=2000.0).contains(&rate)), "{rate:?}");
            } else {
                assert_eq!(counted, None);
            }
        }
    }
    Ok(())
}

#[test]
fn a_pod_counts_for_the_memory_and_the_processes_that_it_clearly_takes() -> Result<()> {
    let using = |mib, processes, busy| Usage {
        gpu: "GPU-a".into(),
        memory: Memory::from_mib(mib),
        processes: Some(processes),
        busy_percent: Some(busy),
    };
    let elsewhere = |usage| Usage { gpu: "GPU-b".into(), ..usage };
    let (gib, modest) = (json!({"gpuMemory": "10Gi"}), using(8192, 1, 0));
    for (declared, usage, counted) in [
        (gib.clone(), vec![using(11_264, 1, 0)], None),
        (gib.clone(), vec![using(12_288, 1, 0)], Some(json!({"gpuMemory": "12Gi"}))),
        (gib.clone(), vec![modest.clone(), modest.clone()], Some(json!({"gpuMemory": "16Gi"}))),
        (gib, vec![modest.clone(), elsewhere(modest)], None),
        (json!({"gpuMemory": "10%"}), vec![using(20_480, 1, 0)], Some(json!({"gpuMemory": "20Gi"}))),
        // Its share is 35 GiB.
        (json!({}), vec![using(30_720, 1, 100)], None),
        (json!({}), vec![using(129_024, 1, 100)], Some(json!({"gpuMemory": "126Gi"}))),
        (json!({"contexts": 2}), vec![using(600, 2, 100)], None),
        (json!({}), vec![using(600, 500, 100)], Some(json!({"contexts": 64}))),
        (json!({"class": "fft", "rate": "max"}), vec![using(600, 1, 100)], None),
        (
            json!({"class": "resnet-eager", "rate": 1}),
            vec![using(600, 1, 30)],
            Some(json!({"class": "resnet-eager", "rate": "max"})),
        ),
        (json!({"class": "resnet-eager", "rate": 1}), vec![using(600, 1, 100)], Some(json!({"rate": 1}))),
    ] {
        let counted = counted.map(serde_json::from_value).transpose()?;
        assert_eq!(corrected(declared.clone(), usage.clone())?, counted, "{declared} {usage:?}");
    }
    Ok(())
}

/// Goes round the recording's uncrowded part, with the UIDs of a cluster's pods.
struct Replay(std::iter::Cycle<std::vec::IntoIter<Vec<Reading>>>);

impl Replay {
    fn new(uids: &BTreeMap<Name, Name>) -> Result<Self> {
        let mut readings = recording()?;
        readings.truncate(CROWDED);
        for owner in readings.iter_mut().flatten().filter_map(|reading| reading.owner.as_mut()) {
            owner.pod = uids.get(&owner.pod).unwrap_or(&owner.pod).clone();
        }
        Ok(Self(readings.into_iter().cycle()))
    }
}

impl Sensor for Replay {
    fn read(&mut self) -> Result<Vec<Reading>, String> {
        Ok(self.0.next().unwrap_or_default())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pod_at_ten_times_its_rate_gets_an_event_and_closes_its_node() -> Result<()> {
    let cluster = Cluster::start(1, json!({"agent": {"enabled": true}})).await?;
    cluster.set_budget("agent", json!({"maxDF": 2})).await?;
    let mut uids = BTreeMap::new();
    for (position, pod) in
        [TestPod::agent("honest"), TestPod::gpu("eager").class("fft", "100")].iter().enumerate()
    {
        uids.insert(recorded_uid(position), cluster.create(pod).await?.uid().unwrap_or_default().into());
    }
    let newcomer = |name| TestPod::gpu(name).class("fft", "200");
    cluster.place(&newcomer("before")).await?;
    cluster.delete("before").await?;

    let client = client_for(&cluster.agent_kubeconfig("gpu-1").await?).await?;
    let socket = cluster.supervisor().folder().join("none.sock");
    let options = Options { node: "gpu-1".into(), socket, interval: Duration::from_millis(100) };
    tokio::spawn(tailgate_agent::run(client, options, Replay::new(&uids)?));
    let message = cluster.event("eager", "ExceedsDeclaration").await?;
    assert_says(&message, &["keeps the GPU busy 3", "now counts at the rate 1", "tailgate.dev/rate"]);
    cluster.create(&newcomer("after")).await?;
    assert_says(&cluster.held("after").await?, &["default/honest", "takes more of the GPU than it declares"]);
    let events =
        cluster.kubectl(&["get", "events", "--field-selector=reason=ExceedsDeclaration", "-oname"]).await?;
    assert_eq!(events.lines().count(), 1, "{events}");
    Ok(())
}
