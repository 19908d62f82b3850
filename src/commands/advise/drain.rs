//! `tailgate advise drain`.

use anyhow::bail;
use itertools::Itertools;
use tailgate_advisor::{counted, drain::Drained};
use tailgate_api::{list, nearest};
use tailgate_verdict::words::ASK_EXPLAIN;

use crate::{
    args::SourceArgs,
    output::{self, Format, Outcome},
};

/// Says where the GPU pods of some nodes would go if those were drained. It moves nothing.
///
/// Exits 1 if a pod would wait, or run over its budget.
#[derive(clap::Args)]
#[command(after_help = "Example: tailgate advise drain gpu-3 gpu-4 && kubectl drain gpu-3 gpu-4")]
pub struct Args {
    /// The nodes that would go, all at once.
    #[arg(required = true, value_name = "NODE")]
    nodes: Vec<String>,
    #[command(flatten)]
    source: SourceArgs,
    /// How to print it.
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let advisor = args.source.advisor(args.source.read_with_nodes()?);
    let cluster = advisor.cluster();
    let nodes =
        args.nodes.iter().map(|node| node.trim_start_matches("node/").to_owned()).unique().collect_vec();
    if let Some(unknown) = nodes.iter().find(|node| !cluster.has_node(node)) {
        let meant = nearest(unknown, cluster.nodes().map(|node| &*node.name));
        bail!(
            "there is no node {unknown:?}{}",
            meant.map(|name| format!("; did you mean {name}?")).unwrap_or_default()
        );
    }
    let pods = advisor.drain(&nodes);
    let fits = pods.iter().all(Drained::fits);
    match args.output {
        Format::Json => output::json(&serde_json::json!({ "nodes": nodes, "fits": fits, "pods": pods }))?,
        Format::Table => output::line(describe(&list(&nodes), &pods))?,
    }
    Ok(Outcome::fine_if(fits))
}

fn describe(nodes: &str, pods: &[Drained]) -> String {
    if pods.is_empty() {
        return format!("No GPU pod has to leave {nodes}.");
    }
    let name = |pod: &Drained| format!("{}/{}", pod.placement.namespace, pod.placement.name);
    let row = |pod: &Drained| {
        let to = match (&pod.placement.node, pod.fits()) {
            (Some(node), true) => node.to_string(),
            (Some(node), false) => format!("{node}, over budget"),
            (None, _) => "would wait".into(),
        };
        vec![name(pod), pod.from.to_string(), to]
    };
    let mut parts = vec![output::table(&["POD", "FROM", "TO"], pods.iter().map(row))];
    let unfit = pods.iter().filter(|pod| !pod.fits()).collect_vec();
    for (names, why) in output::alike(unfit.iter().map(|pod| (name(pod), &pod.placement.explanation))) {
        parts.push(format!("{names}\n  {}", why.replace(ASK_EXPLAIN, "").replace('\n', "\n  ")));
    }
    let caveat = |text: &str, holds: fn(&&Drained) -> bool| {
        let names = pods.iter().filter(holds).map(name).collect_vec();
        (!names.is_empty()).then(|| format!("{text}: {}.", list(&names)))
    };
    parts.extend(caveat("No controller would create these again", |pod| !pod.has_controller));
    let unknown = "These have a volume claim that was not read, so their volumes may not follow";
    parts.extend(caveat(unknown, |pod| pod.has_unknown_volume));
    parts.push(match unfit.len() {
        0 => format!("{nodes} can go: every pod has a place within its limits."),
        count => format!(
            "Without {nodes}, {count} of {} would have no place within the limits.",
            counted(pods.len(), "pod")
        ),
    });
    parts.join("\n\n")
}
