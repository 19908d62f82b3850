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
use super::workload::{lends, nodes};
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
    /// The bindings of servers and yielding jobs to a node that lends, and those of them that got no role.
    pub to_lend: usize,
    pub without_role: Vec<String>,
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
            if lends(node) && pod.kind.wants_role() {
                replay.to_lend += 1;
                replay
                    .without_role
                    .extend((!pod.has_role).then(|| format!("{at}: {} on {}", pod.name, node.name)));
            }
            if let Some(harm) = self.harm(node, &gpus[0], *at, 1.0) {
                let names: Vec<_> = gpus[0].iter().map(|tenant| (&tenant.name, tenant.has_role)).collect();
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
        let mut tenants = tenants.to_vec();
        tenants.sort_by_key(|tenant| (tenant.kind.class, tenant.kind.rate, tenant.kind.yields()));
        tenants.iter().find_map(|victim| {
            let app = victim.kind.app;
            let in_force = |limit: &&Limit| limit.app == app && limit.from <= at && at <= limit.until;
            let max_df = self.limits.iter().filter(in_force).map(|limit| limit.max_df).max()?;
            let df = self.upper_df(node, &tenants, victim);
            (df * margin > max_df.into()).then(|| format!("{app} at DF {df:.1}, with a budget of {max_df}"))
        })
    }

    fn upper_df(&self, node: &GpuNode, tenants: &[&Seen], victim: &Seen) -> f64 {
        let stops = |job: &Seen| lends(node) && victim.has_role && job.kind.yields() && job.has_role;
        // To `predict`, every server signals. One that does not wakes no job, and so would count for too much.
        let is_silent = |other: &Seen| other.kind.wants_role() && !other.kind.yields() && !other.has_role;
        let has_job = tenants.iter().any(|job| stops(job));
        let tenants: Vec<_> = tenants.iter().filter(|other| !(has_job && is_silent(other))).collect();
        let written = |tenant: &&&Seen| {
            format!("{}@{}{}", tenant.kind.class, tenant.kind.rate, if stops(tenant) { ",yield" } else { "" })
        };
        let position = tenants.iter().position(|tenant| tenant.uid == victim.uid).expect("it is among them");
        self.upper_dfs(&node.model, tenants.iter().map(written).collect())[position]
    }

    fn upper_dfs(&self, model: &str, mix: Vec<String>) -> Vec<f64> {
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
