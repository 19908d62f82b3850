//! `tailgate predict`: the model's answer for one mix.

use std::{iter, path::PathBuf};

use anyhow::ensure;
use itertools::Itertools;
use serde::Serialize;
use tailgate_api::units::{
    Class, GpuSetup, Measure, Metric, Percentile, Rate, SharingMode, milliseconds, rounded, rounded_up,
};
use tailgate_cluster::Cluster;
use tailgate_model::{Catalog, Gpu, Predictor, Tenant, speed};

use crate::{
    args::{Named, gpu_profile},
    output::{self, Format, Outcome},
};

const MAX_CONTEXTS: usize = 128;

/// Predict each server's latency and each batch tenant's speed in a mix on one GPU
#[derive(clap::Args)]
#[command(
    after_help = "Example: tailgate predict --gpu 'NVIDIA H200' fft@200 fft@50,burst=4 gemm8k@max unknown"
)]
pub struct Args {
    /// CLASS[@RATE][,burst=N][,contexts=N][,yield], or `unknown` for one that is always busy. RATE is requests a
    /// second, or max. With `,yield` it is batch work that yields the GPU to the other tenants
    #[arg(required = true, value_name = "TENANT")]
    tenants: Vec<Named>,
    /// Profiles, besides the shipped ones: files, folders or -
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The GPU's product name
    #[arg(long, value_name = "PRODUCT")]
    gpu: GpuSetup,
    /// time-slicing (the default), or mps:N for the device plugin's MPS with N replicas
    #[arg(long, value_name = "MODE")]
    sharing: Option<SharingMode>,
    /// p50, p95, p99 or p99.9
    #[arg(long, default_value = "p99")]
    percentile: Percentile,
    /// Response, TimeToFirstToken (ttft) or TimeBetweenTokens (tbt)
    #[arg(long, default_value = "Response")]
    metric: Metric,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    class: Class,
    rate: Rate,
    solo_ms: Option<f64>,
    shared_ms: Option<f64>,
    upper_ms: Option<f64>,
    df: Option<f64>,
    upper_df: Option<f64>,
    saturated: bool,
    /// Requests answered each second by each context. `None` for a tenant that has no such latency.
    throughput: Option<f64>,
    /// Its throughput ÷ its throughput alone. `None` for a server.
    speed: Option<f64>,
    /// `None` unless it yields.
    time_to_yield_ms: Option<f64>,
    /// For a saturated tenant.
    sustainable_rate: Option<Rate>,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let catalog = Cluster::read(&args.files)?.with_test_workloads().rules().catalog().clone();
    let product = &args.gpu.model;
    let sharing = args.sharing.unwrap_or(args.gpu.sharing);
    let gpu = gpu_profile(&catalog, &product.under(sharing))?;
    let measure = Measure { metric: args.metric, percentile: args.percentile };
    ensure!(
        sharing.is_time_slicing() || !args.tenants.iter().any(|named| named.yields),
        "no tenant can yield under {sharing}; leave out `,yield` or --sharing"
    );
    let tenants: Vec<_> = args.tenants.iter().map(|named| resolve(&catalog, gpu, named)).try_collect()?;
    let contexts = tenants
        .iter()
        .zip(&args.tenants)
        .flat_map(|(tenant, named)| iter::repeat_n(tenant, named.contexts()));
    let contexts = contexts.collect_vec();
    ensure!(
        contexts.len() <= MAX_CONTEXTS,
        "the mix has {} contexts; the limit is {MAX_CONTEXTS}",
        contexts.len()
    );
    ensure!(
        sharing.mps_replicas().is_none_or(|replicas| contexts.len() <= replicas as usize),
        "the mix has {} clients, and under {sharing} their caps add up to more than the GPU. One may then wait for \
         whole kernels of another, so nothing can be predicted",
        contexts.len()
    );
    ensure!(
        measure.metric == Metric::Response || tenants.iter().any(|tenant| tenant.has(measure.metric)),
        "no tenant streams its answers, so none has a {measure}"
    );

    let predictor = Predictor::default();
    let row = |(tenant, named): (&Tenant, &Named)| {
        let own = contexts.iter().position(|context| *context == tenant);
        let others = contexts.iter().enumerate().filter(|&(index, _)| Some(index) != own);
        let neighbours = others.map(|(_, &context)| context.clone()).collect_vec();
        let prediction = predictor.predict(gpu, tenant, &neighbours, measure);
        let saturated = tenant.has(measure.metric) && prediction.shared.is_none();
        Row {
            class: named.class.clone(),
            rate: tenant.rate(),
            solo_ms: prediction.solo.map(milliseconds),
            shared_ms: prediction.shared.map(|shared| milliseconds(shared.estimate)),
            upper_ms: prediction.shared.map(|shared| milliseconds(shared.upper)),
            df: prediction.df(),
            upper_df: prediction.upper_df(),
            saturated,
            throughput: tenant.has(measure.metric).then_some(prediction.throughput),
            speed: speed(Some(gpu), tenant, &neighbours),
            time_to_yield_ms: tenant.time_to_yield().map(milliseconds),
            sustainable_rate: saturated
                .then(|| predictor.sustainable_rate(gpu, tenant, &neighbours))
                .flatten(),
        }
    };
    let rows = tenants.iter().zip(&args.tenants).map(row).collect_vec();
    match args.output {
        Format::Json => output::json(
            &serde_json::json!({ "gpu": product, "sharing": sharing, "measure": measure, "tenants": rows }),
        )?,
        Format::Table => output::line(table(&rows, gpu.setup(), measure))?,
    }
    Ok(Outcome::Fine)
}

fn resolve(catalog: &Catalog, gpu: &Gpu, named: &Named) -> anyhow::Result<Tenant> {
    let tenant = named.profile(catalog, gpu.setup())?.map_or_else(Tenant::busy, |workload| {
        let rate = named.rate.unwrap_or(workload.default_rate());
        Tenant::profiled(workload.clone(), rate, named.burst.unwrap_or(workload.default_burst()))
    });
    Ok(if named.yields { tenant.yielding(None) } else { tenant.signalling() })
}

fn table(rows: &[Row], setup: &GpuSetup, measure: Measure) -> String {
    let cells = rows.iter().map(|row| {
        let estimates = [row.solo_ms, row.shared_ms, row.upper_ms, row.df].map(|figure| figure.map(rounded));
        let figures = estimates.into_iter().chain([
            row.upper_df.map(rounded_up),
            row.throughput.map(rounded),
            row.speed.map(|speed| format!("{speed:.2}")),
        ]);
        let option = if row.time_to_yield_ms.is_some() { ",yield" } else { "" };
        let mut cells = vec![row.class.to_string(), format!("{}{option}", row.rate)];
        cells.extend(figures.map(|figure| figure.unwrap_or("-".into())));
        if row.saturated {
            cells[3] = "saturated".into();
        }
        cells
    });
    let header =
        ["CLASS", "RATE", "SOLO-MS", "SHARED-MS", "UPPER-MS", "DF", "UPPER-DF", "REQUESTS/S", "SPEED"];
    let notes = rows.iter().filter(|row| row.saturated).map(|row| {
        let place = if row.solo_ms.is_some() { "in this mix" } else { "even alone" };
        let remedy = row.sustainable_rate.map(|rate| format!("; it could keep up here at {rate} a second"));
        format!("\n{}@{} cannot keep up {place}{}.", row.class, row.rate, remedy.unwrap_or_default())
    });
    let GpuSetup { model: product, sharing } = setup;
    let mode = if sharing.is_time_slicing() {
        String::new()
    } else {
        format!(" with {sharing}; solo is alone under the cap")
    };
    format!("{measure} on {product}{mode}\n{}{}", output::table(&header, cells), notes.unique().join(""))
}
