//! What tailgate saves on a real control plane: examples/lending with it and without, and random fleets against what
//! the commands say of them. The GPUs are H200s shared ten ways, and exist only as Node objects.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::json;
use tailgate_sandbox::{
    TestPod, budget, deployment,
    fleet::{Setup, ask, compare, node, run},
    items,
};

const TAILGATE: &str = env!("CARGO_BIN_EXE_tailgate");
const RANDOM_FLEETS: u64 = 3;

#[tokio::main]
async fn main() -> Result<()> {
    let binary = Path::new(TAILGATE);
    compare(binary, |title, outcome| println!("examples/lending, {title}: {}", outcome.figures().join(", ")))
        .await?;
    let folder = tempfile::tempdir()?;
    for seed in 0..RANDOM_FLEETS {
        let (fleet, nodes) = (folder.path().join("fleet.yaml"), folder.path().join("nodes.yaml"));
        std::fs::write(&fleet, random_fleet(seed, false))?;
        let plan =
            ask(binary, &["advise", "pack", "--gpu=NVIDIA-H200", "-f", &fleet.to_string_lossy()]).await?;
        let planned = items(&plan["gpus"]).len();
        let (pods, few) =
            (items(&plan["gpus"]).iter().map(|gpu| items(&gpu["pods"]).len()).sum(), planned * 2 / 3);
        let ample = run(binary, &fleet, pods, pods, Setup::Tailgate(json!({}))).await?;
        // Who is held depends on the pods' ages, and only pods without a controller come in the order of the file.
        std::fs::write(&fleet, random_fleet(seed, true))?;
        std::fs::write(&nodes, (0..few).map(|number| node(number).manifest()).join("\n---\n"))?;
        let check = ask(binary, &["check", "-f", &fleet.to_string_lossy(), &nodes.to_string_lossy()]).await?;
        let checked = items(&check["pods"]).iter().filter(|pod| pod["verdict"] == "held").count();
        let scarce = run(binary, &fleet, pods, few, Setup::Tailgate(json!({}))).await?;
        println!(
            "random fleet {seed}, {pods} pods: {} GPUs, planned {planned}; on {few} nodes {} held, checked {checked}",
            ample.gpus_used(),
            scarce.held
        );
    }
    Ok(())
}

/// Five workloads of 2 to 12 pods, of which the first two are batch jobs.
fn random_fleet(seed: u64, as_pods: bool) -> String {
    const SERVERS: [(&str, &str); 4] =
        [("fft", "200"), ("builtin-search", "100"), ("gemm", "100"), ("resnet-eager", "30")];
    let (mut random, mut objects) = (Xoshiro256PlusPlus::seed_from_u64(seed), Vec::new());
    for number in 0..5 {
        let name = format!("w{number}");
        let (class, rate) =
            if number < 2 { ("gemm8k", "max") } else { SERVERS[random.random_range(0..SERVERS.len())] };
        let memory = format!("{}Gi", [2, 6, 8, 24, 45][random.random_range(0..5)]);
        let pod = TestPod::gpu(&name)
            .label("app", &name)
            .class(class, rate)
            .annotate("tailgate.dev/gpu-memory", &memory);
        let max_df = [2, 3, 5, 10].choose(&mut random);
        objects.extend((number >= 2).then(|| budget(&name, json!({ "maxDF": max_df }))));
        let replicas = random.random_range(2..=12);
        if as_pods {
            objects.extend((0..replicas).map(|replica| {
                let mut pod = pod.0.clone();
                pod["metadata"]["name"] = format!("{name}-{replica}").into();
                pod
            }));
        } else {
            objects.push(deployment(pod, replicas));
        }
    }
    objects.iter().join("\n---\n")
}
