//! `tailgate advise replicas` and `tailgate advise budget`: two readings of one frontier.

use anyhow::ensure;
use itertools::Itertools;
use serde_json::json;
use tailgate_advisor::{
    Advisor, allowance, counted,
    frontier::{Advice, Bottleneck, Cost, Mode, PluginConfig, Question, Rung},
};
use tailgate_api::{
    pod::Declared,
    units::{Df, Measure, MemoryNeed, Metric, Percentile, SharingMode, Span, rounded},
};
use tailgate_model::Limit;

use crate::{
    args::{GpuArgs, Named, PriceArgs, SourceArgs, gpu_profile},
    output::{self, Format, Outcome},
};

/// Recommends how to share a GPU and how many ways, and prints the setting.
///
/// It sets time-slicing, MPS and MIG side by side. With --sharing, the setting is for that mode.
#[derive(clap::Args)]
#[command(after_help = "Example: tailgate advise replicas --gpu 'NVIDIA H200' --max-df 2 fft@200")]
pub struct ReplicasArgs {
    /// The most that latency may grow, as a multiple of the latency alone.
    #[arg(long, value_name = "DF", required_unless_present = "max_latency")]
    max_df: Option<Df>,
    /// The highest latency, such as 10ms.
    #[arg(long, value_name = "TIME")]
    max_latency: Option<Span>,
    /// Whose setting to print.
    #[arg(long = "for", value_enum, default_value_t)]
    installer: Installer,
    #[command(flatten)]
    mix: MixArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Installer {
    #[default]
    DevicePlugin,
    GpuOperator,
    Gke,
}

/// Shows what each maxDF, or each maxLatency, costs in GPUs.
#[derive(clap::Args)]
#[command(after_help = "Example: tailgate advise budget --gpu 'NVIDIA H200' --pods 40 --price 3.50 fft@200")]
pub struct BudgetArgs {
    /// The budgets to compare.
    #[arg(long, value_name = "DF,DF", value_delimiter = ',', default_value = "1,1.25,1.5,2,3,5,10")]
    max_df: Vec<Df>,
    /// The latencies to compare in their place, such as 5ms,10ms,20ms.
    #[arg(long, value_name = "TIME,TIME", value_delimiter = ',', conflicts_with = "max_df")]
    max_latency: Vec<Span>,
    /// How many pods there are. By default those of the class in the input, or else 100.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pods: Option<u32>,
    /// The most pods on one GPU.
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=64))]
    replicas: u32,
    #[command(flatten)]
    price: PriceArgs,
    #[command(flatten)]
    mix: MixArgs,
}

#[derive(clap::Args)]
struct MixArgs {
    /// CLASS[@RATE][,burst=N][,contexts=N][,yield]. Several make a mix, whose tenants join the GPU in turn.
    #[arg(required = true, value_name = "TENANT", num_args = 1..=48)]
    tenants: Vec<Named>,
    /// Each tenant's GPU memory, such as 20Gi or 25%. By default, its profile's.
    #[arg(long, value_name = "QUANTITY")]
    memory: Option<MemoryNeed>,
    /// p50, p95, p99 or p99.9.
    #[arg(long, default_value = "p99")]
    percentile: Percentile,
    /// Response, TimeToFirstToken (ttft) or TimeBetweenTokens (tbt).
    #[arg(long, default_value = "Response")]
    metric: Metric,
    #[command(flatten)]
    gpu: GpuArgs,
    #[command(flatten)]
    source: SourceArgs,
    /// How to print the advice.
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl MixArgs {
    fn question(&self, limit: Limit) -> anyhow::Result<(Advisor, Question)> {
        let advisor = self.source.advisor(self.source.read_profiles()?);
        let (hardware, catalog) = (self.gpu.hardware(&advisor)?, advisor.cluster().rules().catalog());
        let model = gpu_profile(catalog, &hardware.setup)?.setup();
        let measure = Measure { metric: self.metric, percentile: self.percentile };
        let profiles: Vec<_> =
            self.tenants.iter().map(|named| named.profile(catalog, model)).try_collect()?;
        let has_latency =
            self.tenants.iter().zip(&profiles).any(|(named, profile)| {
                !named.yields && profile.is_some_and(|profile| profile.has(self.metric))
            });
        ensure!(has_latency, "no tenant has a {measure} to hold to a budget");
        let declare = |Named { class, rate, burst, contexts, .. }| Declared {
            class: Some(class),
            rate,
            burst,
            gpu_memory: self.memory,
            contexts,
        };
        let mix = self.tenants.iter().cloned().map(declare).collect();
        let yielding = self.tenants.iter().positions(|named| named.yields).collect_vec();
        ensure!(
            yielding.is_empty() || hardware.mps_replicas().is_none(),
            "a tenant cannot yield under MPS; leave out ,yield or --sharing"
        );
        Ok((advisor, Question { hardware, mix, yielding, measure, limit }))
    }
}

pub fn replicas(args: &ReplicasArgs) -> anyhow::Result<Outcome> {
    let limit = Limit { df: args.max_df, latency: args.max_latency.map(|span| span.0) };
    let (advisor, question) = args.mix.question(limit)?;
    let modes = advisor.modes(&question);
    let comparison = Comparison {
        advice: advisor.replicas(&question),
        sharing: question.hardware.setup.sharing,
        modes: &modes,
        recommended: Mode::best(&modes),
    };
    match args.mix.output {
        Format::Json => output::json(&comparison)?,
        Format::Table => output::line(comparison.describe(args.mix.gpu.sharing.is_some(), args.installer))?,
    }
    Ok(Outcome::Fine)
}

/// The advice for one mode, and the other modes beside it.
#[derive(serde::Serialize)]
struct Comparison<'a> {
    #[serde(flatten)]
    advice: Advice,
    sharing: SharingMode,
    modes: &'a [Mode],
    /// `None` where each pod needs a whole GPU.
    recommended: Option<&'a Mode>,
}

impl Comparison<'_> {
    fn describe(&self, is_chosen: bool, installer: Installer) -> String {
        let Self { advice, sharing, modes, .. } = self;
        let Advice { gpu, mix, measure, limit, replicas, reason, .. } = advice;
        let better = self.recommended.filter(|best| !best.is(*sharing));
        let summary = |mode: &Mode| {
            let latency = mode.shared_ms.map(|ms| format!(", at {} ms", rounded(ms))).unwrap_or_default();
            format!("{}, with {} tenants to a GPU{latency}", mode.sharing, mode.tenants.unwrap_or(1))
        };
        let (verdict, config) = match (better.filter(|_| !is_chosen), sharing.mps_replicas(), &advice.config)
        {
            (Some(best), ..) => (
                format!("Recommended: {}.\nWith {sharing} it is {replicas}. {reason}", summary(best)),
                &best.config,
            ),
            (None, Some(_), Some(_)) => {
                (format!("Recommended: {replicas} tenants to a GPU. {reason}"), &advice.config)
            }
            (None, None, Some(_)) => (format!("Recommended: {replicas} replicas. {reason}"), &advice.config),
            (None, mps, None) => {
                let name = if mps.is_some() { "MPS" } else { "Time-slicing" };
                let first = format!("Recommended: 1. {name} cannot meet this budget. {reason}");
                ([&first].into_iter().chain(&advice.alternatives).join("\n  "), &None)
            }
        };
        let under_mps = "Under MPS, DF is against the pod alone under its cap. Compare the milliseconds too.";
        let has_mps = modes.iter().any(|mode| mode.measured && mode.is_mps());
        let mut parts = vec![
            format!("{} on {gpu} with {sharing}, {measure} within {}", mix.join(" + "), allowance(*limit)),
            output::table(&Rung::HEADER, advice.frontier.iter().map(Rung::cells)),
            output::table(&Mode::HEADER, modes.iter().map(Mode::cells)),
            Mode::notes(modes).chain(has_mps.then(|| under_mps.into())).join("\n"),
            verdict,
        ];
        parts.extend(
            better
                .filter(|_| is_chosen)
                .map(|best| format!("Without --sharing it would be {}.", summary(best))),
        );
        let configured = better.filter(|_| !is_chosen).or(modes.iter().find(|mode| mode.is(*sharing)));
        parts.extend(configured.filter(|_| config.is_some()).and_then(Mode::spare_slots));
        parts.extend(advice.notes.iter().cloned());
        parts.extend(config.iter().map(
            |PluginConfig { device_plugin, gpu_operator, gke }| match installer {
                Installer::DevicePlugin => device_plugin.clone(),
                Installer::GpuOperator => gpu_operator.clone(),
                Installer::Gke => gke.clone(),
            },
        ));
        parts.join("\n\n")
    }
}

pub fn budget(args: &BudgetArgs) -> anyhow::Result<Outcome> {
    let (advisor, question) = args.mix.question(Limit::default())?;
    let present =
        Some(question.mix.iter().unique().map(|like| advisor.pods_like(like)).sum()).filter(|&pods| pods > 0);
    let pods = args.pods.map(|pods| pods as usize).or(present).unwrap_or(100);
    let (title, limits) = match &args.max_latency[..] {
        [] => ("MAX-DF", args.max_df.iter().map(|&df| Limit { df: Some(df), latency: None }).collect_vec()),
        spans => {
            ("MAX-LATENCY", spans.iter().map(|span| Limit { df: None, latency: Some(span.0) }).collect())
        }
    };
    let (costs, notes) = advisor.costs(&question, &limits, (pods, args.replicas as usize), args.price.price);
    let gpu = &question.hardware.setup;
    if args.mix.output == Format::Json {
        output::json(
            &json!({ "gpu": gpu, "measure": question.measure, "pods": pods, "budgets": costs, "notes": notes }),
        )?;
        return Ok(Outcome::Fine);
    }
    let header = [title, "PODS/GPU", "GPUS", "LATENCY-MS", "DF", "LIMIT", "COST/MONTH"];
    let header = &header[..header.len() - usize::from(args.price.price.is_none())];
    let row = |cost: &Cost| {
        let limit = cost.max_df.iter().map(Df::to_string).chain(cost.max_latency.iter().map(Span::to_string));
        let mut cells = limit.collect_vec();
        cells.extend([
            cost.tenants.to_string(),
            cost.gpus.map_or("out of reach".into(), |gpus| gpus.to_string()),
        ]);
        cells.extend([cost.shared_ms, cost.df].map(|figure| figure.map_or("saturated".into(), rounded)));
        let is_full = question.hardware.mps_replicas() == Some(cost.tenants as u32);
        let flag = if is_full { "--sharing" } else { "--replicas" };
        cells.push(cost.limited_by.map_or(flag, Bottleneck::as_str).into());
        cells.extend(cost.cost_per_month.map(|cost| format!("{cost:.0}")));
        cells
    };
    let title = format!("{} on {gpu}, at {}", counted(pods, "pod"), question.measure);
    output::line(
        [title, output::table(header, costs.iter().map(row))].into_iter().chain(notes).join("\n\n"),
    )?;
    Ok(Outcome::Fine)
}
