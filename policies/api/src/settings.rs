//! What the administrator decides for the whole cluster. The chart writes it to a ConfigMap.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Labels,
    node::Allocation,
    pod::Template,
    units::{Class, Df, GpuModel, MemoryNeed, Rate, Span},
};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    pub mode: Mode,
    /// Held pods may evict pods of lower priority.
    pub preemption: bool,
    /// The agent was told to lend GPUs, so the server has the right to evict the pods that ask to yield.
    pub lending: bool,
    pub exempt: Exempt,
    /// By namespace, or `*` for the others: no budget counts as stricter than this.
    pub strictest_budget: BTreeMap<String, Strictest>,
    /// Explanations leave out the names, latencies and budgets of other namespaces.
    pub hide_other_namespaces: bool,
    pub nodes: Vec<NodeDescription>,
    pub allocation: Allocation,
    pub hami: HamiSettings,
    pub markers: Markers,
    /// When a reservation whose pod is still unbound ends. The API server gives up on a binding after 34 s.
    pub reservation_timeout: Span,
    pub prometheus: Prometheus,
    pub placement: Placer,
    /// The most always-busy pods that packing puts on one GPU while another is free. 0 sets no limit. Without
    /// it, batch work gets a free GPU before it is stacked, and other pods are packed.
    pub max_busy_per_gpu: Option<u32>,
    pub rebalance: Rebalancing,
    pub moves_per_minute: u32,
    /// By namespace, or `*` for the others.
    pub namespace_bounds: BTreeMap<String, Bounds>,
    /// In every namespace, a pod that differs from its profile in one of these counts as having none.
    pub profiles_must_match: Vec<Aspect>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: Mode::Enforce,
            preemption: false,
            lending: false,
            exempt: Exempt::default(),
            strictest_budget: BTreeMap::new(),
            hide_other_namespaces: true,
            nodes: Vec::new(),
            allocation: Allocation::Distributed,
            hami: HamiSettings::default(),
            markers: Markers::default(),
            reservation_timeout: Span(Duration::from_secs(45)),
            prometheus: Prometheus::default(),
            placement: Placer::Pack,
            max_busy_per_gpu: None,
            rebalance: Rebalancing::Never,
            moves_per_minute: 10,
            namespace_bounds: BTreeMap::new(),
            profiles_must_match: Vec::new(),
        }
    }
}

impl Settings {
    /// Whether tailgate may propose nodes.
    pub fn packs(&self) -> bool {
        self.placement == Placer::Pack && self.mode == Mode::Enforce
    }

    pub fn bounds(&self, namespace: &str) -> Option<&Bounds> {
        self.namespace_bounds.get(namespace).or(self.namespace_bounds.get("*"))
    }
}

/// What the controller moves running pods for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Rebalancing {
    Never,
    Breaches,
    /// To end breaches, and to free GPUs.
    Packing,
}

/// Who picks a pod's node from those that are open to it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum Placer {
    /// Tailgate proposes the node that keeps the fewest GPUs in use.
    #[default]
    Pack,
    /// Tailgate only closes nodes.
    Scheduler,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Mode {
    Enforce,
    /// Nothing is held or refused; breaches are only recorded.
    Audit,
}

/// Pods that are never held. They still count as their neighbours' neighbours.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Exempt {
    pub namespaces: Vec<String>,
    /// Each as `namespace/Kind/name`.
    pub workloads: Vec<String>,
}

impl Exempt {
    pub fn covers(&self, template: &Template) -> bool {
        self.namespaces.iter().any(|name| **name == *template.namespace)
            || self.workloads.iter().any(|workload| Self::names(workload, template))
    }

    /// Whether an entry of `workloads` is the pod's own.
    pub fn names(workload: &str, template: &Template) -> bool {
        let Some(owner) = &template.owner else { return false };
        let is = |kind: &str, name: &str| {
            workload.eq_ignore_ascii_case(&format!("{}/{kind}/{name}", template.namespace))
        };
        is(&owner.kind, &owner.name) || owner.cron_job().is_some_and(|name| is("CronJob", name))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Strictest {
    #[serde(rename = "maxDF")]
    pub max_df: Option<Df>,
    pub max_latency: Option<Span>,
}

/// What the pods of a namespace may declare, and how many GPUs its budgets may close.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Bounds {
    /// A pod that names another class counts as having none.
    pub classes: Option<Vec<Class>>,
    /// A pod that declares a lower rate counts at this one.
    pub least_rate: Option<Rate>,
    /// The most GPUs on which the namespace's budgets keep other pods away.
    pub closed_gpus: Option<u32>,
}

/// One of the things that a profile was measured with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Aspect {
    /// The image without its tag.
    Repository,
    Image,
    /// The command and its arguments.
    Command,
    Driver,
}

/// What the labels of some nodes do not tell.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeDescription {
    pub match_labels: Labels,
    pub model: Option<GpuModel>,
    pub gpus: Option<u32>,
    pub memory: Option<MemoryNeed>,
    pub allocation: Option<Allocation>,
}

/// The settings of the same names in HAMi's own configuration, which no pod or node shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HamiSettings {
    /// The MiB in one unit of `nvidia.com/gpumem`.
    pub memory_factor: NonZeroU32,
    /// The MiB of a container that requests no memory. With 0 it gets a whole GPU's.
    pub default_memory: u32,
}

impl Default for HamiSettings {
    fn default() -> Self {
        Self { memory_factor: NonZeroU32::MIN, default_memory: 0 }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Markers {
    pub image: String,
    pub args: Vec<String>,
    pub priority_class_name: String,
    pub image_pull_secrets: Vec<serde_json::Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Prometheus {
    /// Where budgets' own latency histograms are read. Empty when there is none.
    pub url: String,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod::TemplateSpec;

    #[test]
    fn a_cron_job_is_exempted_by_its_own_name() {
        let of_job = |name: &str| {
            let owner = Some(crate::pod::Owner { kind: "Job".into(), name: name.into(), revision: None });
            Template::from(TemplateSpec { namespace: "batch".into(), owner, ..TemplateSpec::default() })
        };
        for (job, is_exempt) in
            [("nightly-29971800", true), ("nightly-2", false), ("nightly-x-29971800", false)]
        {
            assert_eq!(Exempt::names("batch/CronJob/nightly", &of_job(job)), is_exempt, "{job}");
        }
    }
}
