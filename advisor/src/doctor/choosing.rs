//! Whether the GPU can be chosen on each node that is set up for it.

use itertools::Itertools;
use kube::Client;
use tailgate_api::{keys, list, report::ChoosingState};
use tailgate_cluster::choosing::{self, ChoosingNode};

use super::{Finding, Findings};
use crate::Advisor;

const START_AGENT: &str = "Set agent.chooseGpu, and see that the agent's pod runs on the node.";

pub(super) async fn check(advisor: &Advisor, client: &Client) -> Findings {
    let mut nodes = choosing::nodes(client).await?;
    for node in advisor.cluster.nodes() {
        if node.labels.get(keys::NODE_ALLOCATION) == Some("Chosen") {
            nodes.entry(node.name.to_string()).or_default();
        }
    }
    let faults = nodes.iter().filter_map(|(name, node)| Some((fault(node)?, name))).into_group_map();
    let finding = |((problem, fix), nodes): ((String, &str), Vec<_>)| {
        Finding::new(format!("{}: {problem}.", list(&nodes)), fix)
    };
    Ok(faults.into_iter().sorted().map(finding).collect())
}

/// The problem and its fix.
fn fault(node: &ChoosingNode) -> Option<(String, &'static str)> {
    let Some(choosing) = &node.believed else {
        let problem = match node.plugin {
            Some(_) => "the device plugin points at the agent, but no agent answers, so no pod gets a GPU",
            None => "no agent has lately reported that it chooses GPUs, so the worst case is assumed",
        };
        return Some((problem.into(), START_AGENT));
    };
    match choosing.state {
        ChoosingState::Working => None,
        ChoosingState::Restarting => Some((
            format!("GPU pods cannot start for now: {}", choosing.reason),
            "Look again in a minute. If it lasts, read the logs of the agent and of the device plugin.",
        )),
        ChoosingState::Unavailable => Some((
            format!("the GPU is not chosen, so the worst case is assumed: {}", choosing.reason),
            "docs/choosing-gpus.md says how to point the device plugin at the agent, and what else it needs.",
        )),
    }
}
