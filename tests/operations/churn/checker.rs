//! Replays a history and finds the bindings that broke a promise.
//!
//! It shares nothing with the verdict or the ledger. It picks a GPU for each pod as the device plugin
//! does, adds up memory, and asks `tailgate predict` about the pods that really met.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use serde_json::Value;
use tailgate_sandbox::GpuNode;

use super::history::{Event, Seen};
use super::workload::{Kind, lends, nodes};
use super::{Random, TAILGATE};

/// An edited budget counts from this long after the edit, or after the API server is back.
pub const LAG: Duration = Duration::from_secs(5);
/// A pod counts as stuck only if it fits by this factor, since a verdict may use a safer bound.
const CLEAR_FIT: f64 = 1.25;

/// A `maxDF`, and the time in which a binding may have been judged by it.
#[derive(Clone, Debug)]
pub struct Limit {
    pub app: &'static str,
    pub max_df: u32,
    pub from: Timestamp,
    pub until: Timestamp,
}

#[derive(Default)]
pub struct Replay {
    pub bindings: usize,
    /// The bindings to a GPU that had a tenant.
    pub shared: usize,
    pub breaches: Vec<String>,
}

pub struct Checker {
    nodes: Vec<GpuNode>,
    limits: Vec<Limit>,
    seed: u64,
    predictions: Mutex<BTreeMap<Vec<String>, Vec<f64>>>,
}

impl Checker {
    pub fn new(limits: &[Limit], seed: u64) -> Self {
        Self { nodes: nodes(), limits: limits.to_vec(), seed, predictions: Mutex::default() }
    }

    pub fn replay(&self, events: &[Event]) -> Replay {
        let mut random = Random::seed_from_u64(self.seed);
        let mut replay = Replay::default();
        let mut gpus: BTreeMap<_, _> = (self.nodes.iter())
            .map(|node| (Some(node.name.clone()), (node, vec![Vec::<&Seen>::new(); node.gpus as usize])))
            .collect();
        for event in events {
            let (Event::Bound(pod, _) | Event::Left(pod)) = event;
            let (node, gpus) = gpus.get_mut(&pod.node).expect("a pod is bound to one of the nodes");
            let Event::Bound(_, at) = event else {
                gpus.iter_mut().for_each(|tenants| tenants.retain(|tenant| tenant.uid != pod.uid));
                continue;
            };
            gpus.shuffle(&mut random);
            gpus.sort_by_key(Vec::len);
            gpus[0].push(pod);
            replay.bindings += 1;
            replay.shared += usize::from(gpus[0].len() > 1);
            if let Some(harm) = self.harm(node, &gpus[0], *at, 1.0) {
                let names: Vec<_> = gpus[0].iter().map(|tenant| &tenant.name).collect();
                replay.breaches.push(format!("{at}: {} joined {names:?} on {}: {harm}", pod.name, node.name));
            }
        }
        replay
    }

    /// The waiting pods that would fit somewhere, even if that node's pods all met on one GPU.
    pub fn stuck(&self, pods: &[Seen]) -> Vec<String> {
        let fits = |pod: &Seen, node: &GpuNode| {
            let residents = pods.iter().filter(|resident| resident.node.as_ref() == Some(&node.name));
            let tenants: Vec<_> = residents.chain([pod]).collect();
            pod.tied_to.as_ref().is_none_or(|name| *name == node.name)
                && tenants.len() <= node.replicas as usize
                && self.harm(node, &tenants, Timestamp::now(), CLEAR_FIT).is_none()
        };
        let waiting = pods.iter().filter(|pod| pod.node.is_none());
        let stuck = waiting.filter_map(|pod| Some((pod, self.nodes.iter().find(|node| fits(pod, node))?)));
        stuck.map(|(pod, node)| format!("{pod:?} fits on {}", node.name)).collect()
    }

    fn harm(&self, node: &GpuNode, tenants: &[&Seen], at: Timestamp, margin: f64) -> Option<String> {
        let memory_gib: u64 = tenants.iter().map(|tenant| tenant.kind.memory_gib).sum();
        if memory_gib * 1024 > node.memory_mib {
            return Some(format!("{memory_gib} GiB of memory"));
        }
        if tenants.len() == 1 {
            return None;
        }
        let mut kinds: Vec<_> = tenants.iter().map(|tenant| tenant.kind).collect();
        kinds.sort_by_key(|kind| (kind.class, kind.rate, kind.yields()));
        kinds.iter().enumerate().find_map(|(index, kind)| {
            let in_force = |limit: &&Limit| limit.app == kind.app && limit.from <= at && at <= limit.until;
            let max_df = self.limits.iter().filter(in_force).map(|limit| limit.max_df).max()?;
            // A pod that was bound on a stale report has no role, so one that waits is not stuck for want of yielding.
            let df = self.upper_dfs(&node.model, &kinds, lends(node) && margin == 1.0)[index];
            (df * margin > max_df.into())
                .then(|| format!("{} at DF {df:.1}, with a budget of {max_df}", kind.app))
        })
    }

    fn upper_dfs(&self, model: &str, mix: &[&Kind], is_lent: bool) -> Vec<f64> {
        let option = |kind: &Kind| if is_lent && kind.yields() { ",yield" } else { "" };
        let mix = mix.iter().map(|kind| format!("{}@{}{}", kind.class, kind.rate, option(kind))).collect();
        let predict = |mix: &Vec<String>| {
            let arguments = ["predict", "-o", "json", "--gpu", model];
            let output = Command::new(TAILGATE).args(arguments).args(mix).output().expect("tailgate runs");
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let output: Value = serde_json::from_slice(&output.stdout).expect("predict prints JSON");
            let upper_df = |tenant: &Value| tenant["upperDf"].as_f64();
            let tenants = output["tenants"].as_array().expect("predict lists the tenants");
            tenants.iter().map(|tenant| upper_df(tenant).unwrap_or(f64::INFINITY)).collect()
        };
        self.predictions.lock().entry(mix).or_insert_with_key(predict).clone()
    }
}
