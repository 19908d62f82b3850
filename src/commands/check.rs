//! `tailgate check`: verdicts for manifests, with no cluster and no GPU.

use std::{path::PathBuf, sync::Arc};

use itertools::Itertools;
use serde_json::{Value, json};
use tailgate_api::pod::Pod;
use tailgate_cluster::{Cluster, Workload};
use tailgate_model::Predictor;
use tailgate_plan::{DryRun, Placement};
use tailgate_verdict::{judge::Judge, words::Ruling};

use crate::output::{self, Format, Outcome};

/// Says where each GPU pod in some manifests would run, or why it would not.
///
/// Reads Nodes, Pods, workloads, profiles and budgets, and needs no cluster. Pods with a nodeName are listed only
/// when over budget. The others are placed as the server would place them if they came together: by priority,
/// and then in input order. Exits 1 unless every pod that it lists is admitted.
#[derive(clap::Args)]
pub struct Args {
    /// A file, a folder, or - for standard input. May be repeated.
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Exit 1 on a warning too, such as a budget that selects nothing or a class with no profile.
    #[arg(long)]
    strict: bool,
    /// Check each workload that has an autoscaler at its most replicas.
    #[arg(long)]
    at_peak: bool,
    /// How to print the verdicts.
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(serde::Serialize)]
struct Report {
    pods: Vec<Listed>,
    warnings: Vec<String>,
}

#[derive(serde::Serialize)]
struct Listed {
    #[serde(flatten)]
    placement: Placement,
    /// Its GPU's index, or for several GPUs text such as `0,1`. Null where the kubelet picks.
    gpu: Value,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let read = if args.at_peak { Cluster::read_at_peak } else { Cluster::read };
    let report = check(&read(&args.files)?);
    match args.output {
        Format::Json => output::json(&report)?,
        Format::Table => print(&report)?,
    }
    let all_admitted = report.pods.iter().all(|pod| pod.placement.verdict == Ruling::Admitted);
    Ok(Outcome::fine_if(all_admitted && (!args.strict || report.warnings.is_empty())))
}

fn check(cluster: &Cluster) -> Report {
    let (world, predictor) = (cluster.world(), Predictor::default());
    let judge = Judge::thorough(&world.rules, &predictor);
    let mut dry_run = DryRun::of(&judge, &world);
    let mut pods = cluster.pods().filter_map(|pod| dry_run.resident_over_budget(pod)).collect_vec();
    pods.extend(dry_run.place_all(&world.waiting));

    let mut warnings = cluster.warnings.clone();
    warnings.extend(cluster.doubts());
    for workload in cluster.workloads.iter().filter(|workload| workload.must_surge) {
        let stuck = cluster.surge_pods(workload).find_map(|pod| dry_run.surge_obstacle(&pod));
        warnings.extend(stuck.map(|nodes| cannot_roll(workload, &nodes)));
    }
    let list = |placement: Placement| {
        let gpus = placement.node.as_ref().and_then(|node| {
            let site = dry_run.world().site(node)?;
            let is_it =
                |pod: &&Arc<Pod>| pod.name == placement.name && pod.template.namespace == placement.namespace;
            site.gpus_of(site.residents.iter().find(is_it)?)
        });
        let one = gpus.and_then(|gpus| gpus.indexes().iter().all_equal_value().ok().copied());
        Listed { placement, gpu: one.map_or_else(|| json!(gpus), Value::from) }
    };
    Report { pods: pods.into_iter().map(list).collect(), warnings }
}

fn cannot_roll(Workload { kind, name, pod, .. }: &Workload, closed_nodes: &str) -> String {
    let field = if &**kind == "DaemonSet" { "updateStrategy" } else { "strategy" };
    format!(
        "{kind} {}/{name} could not roll: its update waits for a new pod before it ends an old one, and the new \
         pod would find no room.{closed_nodes}\nThis strategy works:\n  \
         {field}: {{type: RollingUpdate, rollingUpdate: {{maxSurge: 0, maxUnavailable: 1}}}}",
        pod.namespace()
    )
}

fn print(Report { pods, warnings }: &Report) -> std::io::Result<()> {
    for Listed { placement: pod, .. } in pods {
        output::line(format_args!(
            "{}/{}\n  {}\n",
            pod.namespace,
            pod.name,
            pod.explanation.replace('\n', "\n  ")
        ))?;
    }
    for warning in warnings {
        output::line(format_args!("warning: {}\n", warning.replace('\n', "\n  ")))?;
    }
    let counts = pods.iter().map(|pod| pod.placement.verdict.as_str()).sorted().dedup_with_count();
    let summary = counts.map(|(count, verdict)| format!("{count} {verdict}")).join(", ");
    output::line(if pods.is_empty() { "No GPU pod to place, and none over budget." } else { &summary })
}
