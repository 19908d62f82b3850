//! A plan, as the terminal, JSON and the report all show it.

use std::{cmp::Reverse, fmt};

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{Name, units::GpuSetup};

use super::{Strategy, fresh::Fleet};
use crate::{counted, shape};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The setup that most of its GPUs have.
    pub gpu: Option<GpuSetup>,
    #[serde(skip)]
    pub pods: usize,
    pub nodes: Vec<Nodes>,
    /// Every GPU of those nodes, the empty ones too.
    pub gpus: Vec<Gpu>,
    /// No packing that does as much batch work has fewer GPUs.
    pub lower_bound: usize,
    pub comparison: Vec<Strategy>,
    /// Where several shapes are on offer, the plan that each gives as the first choice.
    pub alternatives: Vec<Alternative>,
    pub needs: Vec<Need>,
    /// Why some pods have no node, or are over a limit even with one to themselves.
    pub unmet: Vec<String>,
    pub notes: Vec<String>,
}

/// The nodes of one shape.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Nodes {
    pub shape: Name,
    /// The spare nodes are among them.
    pub count: usize,
    pub gpu: Option<GpuSetup>,
    pub gpus_per_node: usize,
    pub replicas: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_per_month: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Gpu {
    pub shape: Name,
    /// Its node's position in the plan.
    pub node: usize,
    /// Where the kubelet picks the GPU, they may come out in any other way on their node.
    pub pods: Vec<String>,
    /// Its pods by workload: `3 × agents/router, 1 × batch/train`.
    #[serde(skip)]
    pub contents: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Alternative {
    pub first_choice: Name,
    /// Other shapes take the pods that the first choice does not suit.
    pub nodes: Vec<Nodes>,
    pub gpus: usize,
    pub batch_work: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_per_month: Option<f64>,
}

/// Something that has to be set up for the plan, and what the same work takes without it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Need {
    pub what: Feature,
    pub gpus_without: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_per_month_without: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Feature {
    Sharing,
    Choosing,
    Yielding,
}

impl Fleet<'_> {
    pub(super) fn listed_nodes(&self) -> Vec<Nodes> {
        let nodes = self.shapes().into_iter().map(|(shape, count)| Nodes {
            shape: shape.name.clone(),
            count,
            gpu: shape.setup(),
            gpus_per_node: shape.gpus(),
            replicas: shape.pool().replicas,
            cost_per_month: shape.price.map(|price| price.per_month(count)),
        });
        nodes.collect()
    }

    pub(super) fn listed_gpus(&self) -> Vec<Gpu> {
        let mut gpus = Vec::new();
        for (position, (kind, node)) in self.nodes.iter().enumerate() {
            for pods in node.site.node.pools.iter().flat_map(|pool| node.site.occupancy(pool)) {
                let workloads = pods.iter().map(|pod| shape::workload(pod)).sorted().dedup_with_count();
                gpus.push(Gpu {
                    shape: kind.name.clone(),
                    node: position,
                    pods: pods.iter().map(ToString::to_string).collect(),
                    contents: workloads.map(|(count, name)| format!("{count} × {name}")).join(", "),
                });
            }
        }
        gpus
    }
}

impl Plan {
    /// A row for each way in which a GPU is filled, with the number of GPUs that are filled so.
    pub fn layouts(&self) -> Vec<Vec<String>> {
        let counts =
            self.gpus.iter().map(|gpu| if gpu.pods.is_empty() { "nothing" } else { &gpu.contents }).counts();
        let layouts = counts.into_iter().sorted_by_key(|&(contents, count)| (Reverse(count), contents));
        layouts.map(|(contents, count)| vec![count.to_string(), contents.into()]).collect()
    }

    pub fn strategy(&self, name: &str) -> Option<&Strategy> {
        self.comparison.iter().find(|strategy| strategy.name == name)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.gpus.is_empty() {
            return f.write_str("No GPU pod to pack.");
        }
        let setups = self.nodes.iter().filter_map(|nodes| nodes.gpu.as_ref()).unique().join(", ");
        write!(f, "{} on {} ({setups}). ", counted(self.pods, "pod"), counted(self.gpus.len(), "GPU"))?;
        let has_batch = self.strategy(Strategy::PLAN).is_some_and(|plan| plan.batch_work > 0.0);
        let packing = if has_batch { "packing with as much batch work" } else { "packing" };
        if self.lower_bound == self.gpus.len() {
            write!(f, "No {packing} has fewer.")
        } else {
            write!(f, "Any {packing} needs at least {}.", self.lower_bound)
        }
    }
}

pub fn cost(per_month: Option<f64>) -> String {
    per_month.map_or("-".into(), |cost| format!("{cost:.0}"))
}

impl Nodes {
    pub const HEADER: [&str; 5] = ["NODES", "SHAPE", "GPUS EACH", "SLOTS/GPU", "COST/MONTH"];

    pub fn cells(&self) -> Vec<String> {
        let Self { count, shape, gpus_per_node, replicas, .. } = self;
        vec![
            count.to_string(),
            shape.to_string(),
            gpus_per_node.to_string(),
            replicas.to_string(),
            cost(self.cost_per_month),
        ]
    }
}

impl Alternative {
    pub const HEADER: [&str; 5] = ["FIRST CHOICE", "NODES", "GPUS", "BATCH WORK", "COST/MONTH"];

    pub fn cells(&self) -> Vec<String> {
        let nodes = self.nodes.iter().map(|nodes| format!("{} × {}", nodes.count, nodes.shape)).join(", ");
        let work = format!("{:.1}", self.batch_work);
        vec![self.first_choice.to_string(), nodes, self.gpus.to_string(), work, cost(self.cost_per_month)]
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.what {
            Feature::Sharing => "the GPUs to be shared",
            Feature::Choosing => "tailgate to choose each pod's GPU (agent.chooseGpu)",
            Feature::Yielding => "jobs to yield (agent.yield)",
        };
        write!(f, "The plan needs {what}. Without that it takes {}", counted(self.gpus_without, "GPU"))?;
        self.cost_per_month_without.map_or(Ok(()), |cost| write!(f, ", at {cost:.0} a month"))?;
        f.write_str(".")
    }
}
