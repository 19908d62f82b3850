//! `tailgate explain`: why a pod waits or suffers, and what would change that.

pub(super) mod target;

use std::collections::HashSet;

use anyhow::ensure;
use itertools::Itertools;
use tailgate_advisor::explain::{Explanation, NodeReport, Stake};
use tailgate_api::list;
use tailgate_verdict::words::{ASK_EXPLAIN, Ruling};

use super::own_namespace;
use crate::{
    args::SourceArgs,
    output::{self, Format, Outcome},
};

/// Explains a pod's verdict, node by node, and finds the smallest changes that would let it in.
///
/// For a workload, it explains the first pod that is not admitted. Exits 1 unless all are admitted.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tailgate explain -n agents router-7d9f\n  tailgate explain deploy/router\n  tailgate explain -f new.yaml"
)]
pub struct Args {
    /// POD, NAMESPACE/POD or KIND/NAME. Without it, all that the files would create.
    #[arg(value_name = "NAME", required_unless_present = "files")]
    target: Option<String>,
    /// Go into the budgets on every node, and not only on those nearest to taking the pod.
    #[arg(long)]
    all_nodes: bool,
    #[command(flatten)]
    source: SourceArgs,
    /// How to print it.
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let mut reading = match (args.source.read_with_nodes(), &args.target) {
        (Err(error), Some(target)) => {
            return own_namespace::explain(
                &target::PodArgument::parse(target, &args.source),
                &args.source,
                args.output,
                error,
            );
        }
        (reading, _) => reading?,
    };
    let mut pods = match &args.target {
        Some(target) => target::named(target, &reading, &args.source)?,
        None => target::created(&reading),
    };
    target::remove_new_residents(&mut reading, &pods);
    if let (None, Some(namespace)) = (&args.target, &args.source.namespace) {
        pods.retain(|pod| pod.namespace() == namespace);
    }
    let is_whole_cluster = args.target.is_none() && reading.live.is_none();
    let mut explanations = args.source.advisor(reading).explain(&pods, args.all_nodes);
    // Files may hold a whole cluster. Its pods that run within their budgets matter only if nothing else does.
    let running: HashSet<_> =
        pods.iter().filter(|pod| pod.node.is_some()).map(|p| (p.namespace(), &*p.name)).collect();
    let matters = |pod: &Explanation| {
        pod.verdict != Ruling::Admitted || !running.contains(&(&pod.namespace, &pod.name))
    };
    if is_whole_cluster && explanations.iter().any(matters) {
        explanations.retain(matters);
    }
    ensure!(!explanations.is_empty(), "there is no GPU pod to explain: none waits, or runs on a GPU node");
    match args.output {
        Format::Json => output::json(&serde_json::json!({ "pods": explanations }))?,
        Format::Table => output::line(explanations.iter().map(describe).join("\n\n\n"))?,
    }
    Ok(Outcome::fine_if(explanations.iter().all(|pod| pod.verdict == Ruling::Admitted)))
}

fn describe(pod: &Explanation) -> String {
    let mut title = format!("{}/{}", pod.namespace, pod.name);
    if pod.replicas.iter().map(|replicas| replicas.pods).sum::<usize>() > 1 {
        let counts =
            pod.replicas.iter().map(|replicas| format!("{} {}", replicas.pods, replicas.verdict.as_str()));
        title += &format!(" (of its workload's pods: {})", { counts }.join(", "));
    }
    let mut parts = vec![format!("{title}\n{}", pod.explanation.replace(ASK_EXPLAIN, ""))];
    let (detailed, brief): (Vec<_>, Vec<_>) =
        pod.nodes.iter().partition(|node| !node.budgets.is_empty() || node.costliest_neighbour.is_some());
    parts.extend(detailed.into_iter().map(node));
    // The explanation has the closed nodes already.
    let open =
        brief.iter().filter(|node| node.open && Some(&node.name) != pod.node.as_ref()).map(|node| &node.name);
    let open = open.collect_vec();
    parts.extend((!open.is_empty() && pod.node.is_some()).then(|| format!("Also open: {}.", list(&open))));
    parts.extend(pod.warnings.iter().map(|warning| format!("warning: {warning}")));
    if !pod.suggestions.is_empty() {
        let lines = pod.suggestions.iter().map(|suggestion| &suggestion.text).join("\n  - ");
        parts.push(format!("Any one of these is enough, and each was checked:\n  - {lines}"));
    } else if pod.verdict != Ruling::Admitted {
        parts.push(
            "No single change of rate, memory, budget, profile or GPUs was found that would be enough."
                .into(),
        );
    }
    parts.join("\n\n")
}

fn node(node: &NodeReport) -> String {
    let row = |stake: &Stake| {
        let mut cells = vec![stake.budget.clone(), stake.pod.clone(), stake.allows.clone()];
        let predicted = stake.deciding.map(|deciding| deciding.to_string()).or(stake.df.clone());
        cells.extend([predicted, stake.df_without.clone()].map(|figure| figure.unwrap_or("-".into())));
        cells.push(if stake.broken { "broken" } else { "holds" }.into());
        cells
    };
    let header = ["BUDGET", "POD", "ALLOWS", "WITH THE POD", "DF WITHOUT", "RESULT"];
    let table = (!node.budgets.is_empty()).then(|| output::table(&header, node.budgets.iter().map(row)));
    let costliest =
        node.costliest_neighbour.iter().map(|n| format!("Costs most: {}, which {}.", n.pod, n.cost));
    let title = format!("{}: {}", node.name, if node.open { "open" } else { "closed" });
    [title].into_iter().chain(table).chain(costliest).join("\n").replace('\n', "\n  ")
}
