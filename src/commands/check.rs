//! `tailgate check`: verdicts for manifests, with no cluster and no GPU.

use std::path::PathBuf;

use itertools::Itertools;
use tailgate_cluster::{Cluster, Demand, ManifestWorkload};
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
    pods: Vec<Placement>,
    warnings: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let demand = Demand { at_peak: args.at_peak, suspended: false };
    let report = check(&Cluster::default().overlay(&args.files, demand)?);
    match args.output {
        Format::Json => output::json(&report)?,
        Format::Table => print(&report)?,
    }
    let all_admitted = report.pods.iter().all(|pod| pod.verdict == Ruling::Admitted);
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
        let stuck = cluster.surge_pods(workload).find_map(|pod| Some((dry_run.surge_obstacle(&pod)?, pod)));
        let words =
            |(nodes, pod): (String, _)| cannot_roll(workload, &nodes, dry_run.fits_in_place_of_one(&pod));
        warnings.extend(stuck.map(words));
    }
    Report { pods, warnings }
}

fn cannot_roll(workload: &ManifestWorkload, closed_nodes: &str, fits_in_place: bool) -> String {
    let ManifestWorkload { kind, name, pod, .. } = workload;
    let field = if &**kind == "DaemonSet" { "updateStrategy" } else { "strategy" };
    let remedy = match fits_in_place {
        true => format!(
            "This strategy works:\n  {field}: {{type: RollingUpdate, rollingUpdate: {{maxSurge: 0, maxUnavailable: 1}}}}"
        ),
        false => "No strategy helps: it would not fit in an old pod's place either.".into(),
    };
    format!(
        "{kind} {}/{name} could not roll: its update waits for a new pod before it ends an old one, and the new \
         pod would find no room.{closed_nodes}\n{remedy}",
        pod.namespace()
    )
}

fn print(Report { pods, warnings }: &Report) -> std::io::Result<()> {
    for (names, explanation) in
        output::alike(pods.iter().map(|pod| (format!("{}/{}", pod.namespace, pod.name), &pod.explanation)))
    {
        output::line(format_args!("{names}\n  {}\n", explanation.replace('\n', "\n  ")))?;
    }
    for warning in output::folded(warnings) {
        output::line(format_args!("warning: {}\n", warning.replace('\n', "\n  ")))?;
    }
    let counts = pods.iter().map(|pod| pod.verdict.as_str()).sorted().dedup_with_count();
    let summary = counts.map(|(count, verdict)| format!("{count} {verdict}")).join(", ");
    output::line(if pods.is_empty() { "No GPU pod to place, and none over budget." } else { &summary })
}
