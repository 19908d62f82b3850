//! How long the model takes, against its targets. It exits 1 when one is missed.
//!
//! Each figure is the best of a few tries, so that other work on the machine does not count.

use std::{
    error::Error,
    hint::black_box,
    process::ExitCode,
    time::{Duration, Instant},
};

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::Deserialize;
use tailgate_api::{
    profile::{GpuProfile, WorkloadProfile},
    units::{Burst, GpuSetup, Measure},
};
use tailgate_model::{Catalog, Crowd, Effort, Gpu, Limit, Predictor, Tenant};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The first of each is the subject.
const MIXES: [&str; 7] = [
    "fft@200 fft@200 fft@200 fft@200 fft@200 fft@200 fft@200 fft@200",
    "decode@10 fft@200 encoder@100 bf16-8k@50 gemm4k@20 resnet-eager@30 fft@60 gemm8k@max",
    "resnet-eager@30 resnet-eager@30 resnet-eager@30 fft@60 fft@60 fft@60 encoder@50 encoder@50",
    "gemm8k@max gemm8k@max train@max train@max gemm4k@max decode@max fft@max fft@max",
    "fft@0.01 fft@30000 fft@30000 fft@30000 encoder@100 decode@25 gemm8k@0.01 gemm4k@1",
    "fft@2000 gemm8k@0.01 gemm8k@0.1 train@0.01 decode@0.5 fft@0.01 encoder@1 gemm4k@0.001",
    "fft@30000 fft@0.01 fft@0.01 fft@0.01 fft@0.01 fft@0.01 fft@0.01 fft@0.01",
];

const RANDOM_MIXES: usize = 400;

/// A node of 8 GPUs and 10 replicas, filled from these twelve kinds.
const KINDS: &str = "fft@20 fft@100 encoder@10 encoder@40 decode@1 decode@4 bf16-8k@5 bf16-8k@15 gemm4k@3 gemm4k@8 \
                     gemm8k@0.5 resnet-eager@5";

fn main() -> Result<ExitCode> {
    let (catalog, setup) = (shipped()?, "NVIDIA H200".parse()?);
    let gpu = catalog.gpu(&setup).ok_or("no H200 profile")?;
    let mut met = true;
    for mix in MIXES {
        let tenants = tenants(&catalog, &setup, mix)?;
        let predict =
            |predictor: &Predictor| predictor.predict(gpu, &tenants[0], &tenants[1..], Measure::default());
        met &= report(&format!("cold p99 of {mix}"), best_of(5, || predict(&Predictor::default())), 20e3);
    }
    met &= random_mixes(&catalog, gpu)?;
    let (predictor, mix) = (Predictor::default(), tenants(&catalog, &setup, MIXES[1])?);
    let repeat = || {
        (0..10_000)
            .for_each(|_| _ = black_box(predictor.predict(gpu, &mix[0], &mix[1..], Measure::default())))
    };
    met &= report("repeated p99", best_of(5, repeat) / 10_000, 1.0);

    let kinds = tenants(&catalog, &setup, KINDS)?;
    let candidates = kinds.iter().cycle().take(79).map(|tenant| vec![tenant.clone()]).collect();
    let crowd = Crowd { fixed: Vec::new(), candidates, seats: 9 };
    for subject in tenants(&catalog, &setup, "fft@100 decode@4")? {
        met &= search(gpu, &subject, &crowd)?;
    }
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Any 8 classes, each back to back or at a rate from 0.001 to 30,000 a second.
fn random_mixes(catalog: &Catalog, gpu: &Gpu) -> Result<bool> {
    let classes = catalog.classes().collect_vec();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut tenant = || {
        let class = classes[random.random_range(0..classes.len())];
        match random.random_bool(0.1) {
            true => format!("{class}@max"),
            false => format!("{class}@{:.2e}", 10f64.powf(random.random_range(-3.0..4.48))),
        }
    };
    let mixes = (0..RANDOM_MIXES).map(|_| (0..8).map(|_| tenant()).join(" "));
    let mut timed = mixes.map(|mix| (Duration::MAX, mix)).collect_vec();
    // Each round takes seconds, so that a busy spell of the machine does not spoil every try of one mix.
    for _ in 0..5 {
        for (best, mix) in &mut timed {
            let mix = tenants(catalog, gpu.setup(), mix)?;
            let predict = || Predictor::default().predict(gpu, &mix[0], &mix[1..], Measure::default());
            *best = best_of(1, predict).min(*best);
        }
    }
    timed.sort();
    let (slowest, mix) = &timed[RANDOM_MIXES - 1];
    report(&format!("cold p99, the median of {RANDOM_MIXES} random mixes"), timed[RANDOM_MIXES / 2].0, 20e3);
    Ok(report(&format!("cold p99, the slowest of them: {mix}"), *slowest, 20e3))
}

/// Searches with limits about the worst group that is known, where the work is hardest.
fn search(gpu: &Gpu, subject: &Tenant, crowd: &Crowd) -> Result<bool> {
    let worst = |predictor: &Predictor, limit, effort| {
        predictor.worst(gpu, subject, crowd, Measure::default(), limit, effort)
    };
    let lowest = Limit { df: None, latency: Some(Duration::ZERO) };
    let guess = worst(&Predictor::default(), lowest, Effort::Quick).and_then(|worst| worst.prediction.shared);
    let guess = guess.ok_or("the subject is saturated")?.upper;
    let mut met = true;
    for factor in [0.9, 1.5, 3.0] {
        let limit = Limit { df: None, latency: Some(guess.mul_f64(factor)) };
        let quick = best_of(3, || worst(&Predictor::default(), limit, Effort::Quick));
        met &= report(&format!("safe bound among 79, limit {factor} x {guess:.1?}"), quick, 100e3);
        for effort in [Effort::Quick, Effort::Thorough] {
            let (predictor, start) = (Predictor::default(), Instant::now());
            let found = worst(&predictor, limit, effort).ok_or("no answer")?;
            let group = found.chosen.iter().flat_map(|&index| crowd.candidates[index].clone()).collect_vec();
            let outcome = match limit.allows(&found.prediction) {
                true => "admits",
                false if limit.allows(&predictor.predict(gpu, subject, &group, Measure::default())) => {
                    "refuses by a bound"
                }
                false => "refuses by a group",
            };
            let upper = found.prediction.shared.map(|shared| shared.upper);
            println!("{:>12.1?}    {effort:?} {outcome}, at {upper:.1?}", start.elapsed());
        }
    }
    Ok(met)
}

fn best_of<T>(tries: usize, work: impl Fn() -> T) -> Duration {
    let time = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed()
    };
    (0..tries).map(time).min().unwrap_or_default()
}

fn report(what: &str, took: Duration, target_us: f64) -> bool {
    let met = took.as_secs_f64() * 1e6 <= target_us;
    println!("{took:>12.1?}  {what}{}", if met { "" } else { "  MISSED" });
    met
}

fn shipped() -> Result<Catalog> {
    let mut catalog = Catalog::default();
    for document in
        serde_saphyr::from_multiple::<serde_json::Value>(include_str!("../../../profiles/h200.yaml"))?
    {
        match document["kind"].as_str() {
            Some("GpuProfile") => catalog.insert_gpu(&GpuProfile::deserialize(document)?)?,
            _ => catalog.insert_workload(&WorkloadProfile::deserialize(document)?)?,
        }
    }
    Ok(catalog)
}

fn tenants(catalog: &Catalog, setup: &GpuSetup, mix: &str) -> Result<Vec<Tenant>> {
    let tenant = |name: &str| {
        let (class, rate) = name.split_once('@').ok_or("no rate")?;
        let workload = catalog.workload(&class.parse()?, setup).ok_or("no such class")?;
        Ok(Tenant::profiled(workload.clone(), rate.parse()?, Burst::POISSON))
    };
    mix.split_whitespace().map(tenant).collect()
}
