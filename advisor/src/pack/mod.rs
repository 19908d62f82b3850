//! The fewest GPUs that keep every budget, beside what whole GPUs and slot counting would take.

mod bound;
mod fresh;
mod moves;

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
};

use itertools::Itertools;
pub use moves::{ManualMove, Relief, Stuck};
use serde::Serialize;
use tailgate_api::{list, pod::Pod, units::GpuSetup};
use tailgate_model::Limit;
use tailgate_verdict::{judge::Breach, words::Words};

use crate::{Advisor, Hardware, counted, in_parallel, shape, single_gpu::SingleGpu};

/// The hours in a mean month.
const MONTH: f64 = 730.0;

/// The price of one GPU for an hour, in any currency.
#[derive(Debug, Clone, Copy)]
pub struct Price(f64);

impl Price {
    pub fn per_month(self, gpus: usize) -> f64 {
        (self.0 * gpus as f64 * MONTH * 100.0).round() / 100.0
    }
}

impl std::str::FromStr for Price {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let price = text.trim().parse().ok().filter(|price| (0.0..=1e9).contains(price));
        price.map(Self).ok_or("a price is a plain number for one GPU-hour, such as 3.50")
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub gpu: GpuSetup,
    pub gpus: Vec<Gpu>,
    /// No packing has fewer GPUs.
    pub lower_bound: usize,
    pub comparison: [Strategy; 3],
    /// Why some pods are over a limit even on the GPU that the plan gives each of them.
    pub unmet: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Gpu {
    pub pods: Vec<String>,
    /// Its pods by workload: `3 × agents/router, 1 × batch/train`.
    #[serde(skip)]
    pub contents: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    pub name: &'static str,
    pub gpus: usize,
    pub pods_over_budget: usize,
    pub pods_out_of_memory: usize,
    pub budgets_broken: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_per_month: Option<f64>,
}

impl Plan {
    pub fn pods(&self) -> usize {
        self.gpus.iter().map(|gpu| gpu.pods.len()).sum()
    }

    /// Each way in which a GPU is filled, with the number of GPUs that are filled so.
    pub fn layouts(&self) -> Vec<(usize, &str)> {
        let counts = self.gpus.iter().map(|gpu| &*gpu.contents).counts();
        let layouts = counts.into_iter().map(|(contents, count)| (count, contents));
        layouts.sorted_by_key(|&(count, contents)| (std::cmp::Reverse(count), contents)).collect()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {} ({}). ", counted(self.pods(), "pod"), counted(self.gpus.len(), "GPU"), self.gpu)?;
        if self.lower_bound == self.gpus.len() {
            f.write_str("No packing has fewer.")
        } else {
            write!(f, "Any packing needs at least {}.", self.lower_bound)
        }
    }
}

impl Advisor {
    /// Packs the pods onto GPUs of one model, with at most `replicas` on each. Under MPS the mode sets that number.
    pub fn pack(&self, hardware: &Hardware, replicas: u32, price: Option<Price>) -> Plan {
        let replicas = hardware.mps_replicas().unwrap_or(replicas);
        let (gpu, rules) = (SingleGpu::shared(hardware, replicas), &*self.world.rules);
        let staying = self.shown_pods().filter(|pod| !pod.terminating);
        let (pods, on_mig): (Vec<_>, Vec<_>) = staying.partition(|pod| gpu.slots(pod) > 0);
        let shapes = shape::group(rules, pods.iter().copied());
        let (packed, is_optimal) = self.pack_afresh(&gpu, &pods);
        let lower_bound = if is_optimal {
            packed.len()
        } else {
            bound::lower_bound(self, &gpu, replicas, &shapes).min(packed.len())
        };

        let strategy = |name, gpus: &[Vec<&Pod>]| {
            let mut strategy = Strategy::of(name, gpus.len(), price);
            let breaches = self.breaches(&gpu, &shapes, gpus);
            gpus.iter().zip(breaches).for_each(|(pods, breaches)| strategy.count(self, pods, &breaches));
            strategy
        };
        let comparison = [
            strategy("one GPU per pod", &pods.iter().map(|&pod| vec![pod]).collect_vec()),
            strategy("slot counting", &by_slots(&gpu, replicas, &shapes)),
            strategy("tailgate", &packed),
        ];

        let judge = self.judge();
        let unmet = shapes.iter().flat_map(|pods| {
            let words = Words::new(&judge, pods[0]);
            let names = list(&pods.iter().map(|pod| shape::workload(pod)).unique().collect_vec());
            let breaches = judge.broken(&gpu.with([pods[0]]));
            breaches.iter().map(|breach| format!("{names}: {}", words.standing_breach(breach))).collect_vec()
        });
        let mut notes = self.assumptions(&gpu, hardware, &shapes);
        // Otherwise the bound would seem wrong to one who counts only slots, memory and latency.
        let spread =
            shapes.iter().filter(|pods| lower_bound == packed.len() && bound::is_spread(rules, pods));
        notes.extend(about(
            spread.flatten().copied().collect(),
            "Kept on two nodes, as replicas under a budget",
        ));
        notes.extend(self.idle_budgets().map(|idle| format!("The {idle}")));
        notes.extend(about(on_mig, "Left out, because they ask for MIG instances"));
        Plan {
            gpu: hardware.setup.clone(),
            gpus: packed.iter().map(|pods| Gpu::of(pods)).collect(),
            lower_bound,
            comparison,
            unmet: unmet.collect(),
            notes,
        }
    }

    /// For each GPU, the breaches of each of its pods. GPUs that have the same shapes are judged once.
    fn breaches(&self, gpu: &SingleGpu, shapes: &[Vec<&Pod>], gpus: &[Vec<&Pod>]) -> Vec<Vec<Vec<Breach>>> {
        let members =
            shapes.iter().enumerate().flat_map(|(shape, pods)| pods.iter().map(move |pod| (&pod.uid, shape)));
        let shape_of: HashMap<_, _> = members.collect();
        let groups =
            gpus.iter().map(|pods| pods.iter().map(|pod| shape_of[&pod.uid]).collect_vec()).collect_vec();
        let judged = in_parallel(groups.iter().unique(), |group| {
            let site = gpu.with(group.iter().map(|&shape| shapes[shape][0]));
            let broken = self.judge().broken(&site);
            let of =
                |pod: &Pod| broken.iter().filter(|breach| breach.victim.uid == pod.uid).cloned().collect();
            (group, site.residents.iter().map(|pod| of(pod)).collect_vec())
        });
        let judged: HashMap<_, _> = judged.into_iter().collect();
        groups.iter().map(|group| judged[group].clone()).collect()
    }

    fn assumptions(&self, gpu: &SingleGpu, hardware: &Hardware, shapes: &[Vec<&Pod>]) -> Vec<String> {
        let (judge, model) = (self.judge(), &hardware.setup);
        let those = |is: &dyn Fn(&Pod) -> bool| {
            shapes.iter().filter(|pods| is(pods[0])).flatten().copied().collect_vec()
        };
        let unprofiled = those(&|pod| judge.rules().profile(&pod.template, model, None).is_none());
        let unknown_memory = those(&|pod| gpu.footprint(&judge, pod).is_none());
        let unsized_gpu = hardware.memory.is_none().then(|| {
            format!("The memory of {model} is not known, so a pod that needs an amount has a GPU to itself; give --gpu-memory.")
        });
        let notes = [
            about(
                unprofiled,
                &format!("No profile for {model}, so always busy, and alone if under a budget"),
            ),
            about(
                unknown_memory,
                "GPU memory is neither declared nor profiled, so it counts as one replica's share",
            ),
            about(those(&|pod| gpu.slots(pod) > 1), "Several replicas, all counted as slots of one GPU"),
            unsized_gpu,
        ];
        notes.into_iter().flatten().collect()
    }
}

fn about(pods: Vec<&Pod>, text: &str) -> Option<String> {
    let names = pods.into_iter().map(shape::workload).unique().collect_vec();
    (!names.is_empty()).then(|| format!("{text}: {}.", list(&names)))
}

impl Gpu {
    fn of(pods: &[&Pod]) -> Self {
        let workloads = pods.iter().map(|pod| shape::workload(pod)).sorted().dedup_with_count();
        Self {
            pods: pods.iter().map(ToString::to_string).collect(),
            contents: workloads.map(|(count, name)| format!("{count} × {name}")).join(", "),
        }
    }
}

impl Strategy {
    fn of(name: &'static str, gpus: usize, price: Option<Price>) -> Self {
        let cost_per_month = price.map(|price| price.per_month(gpus));
        let budgets_broken = BTreeSet::new();
        Self { name, gpus, pods_over_budget: 0, pods_out_of_memory: 0, budgets_broken, cost_per_month }
    }

    /// Counts the breaches of one GPU. They name the first pod of each shape, and hold for all.
    fn count(&mut self, advisor: &Advisor, pods: &[&Pod], breaches: &[Vec<Breach>]) {
        for (pod, breaches) in pods.iter().zip(breaches) {
            let broken =
                breaches.iter().filter_map(Breach::budget).map(|b| (b.measure(), Limit::of(b))).collect_vec();
            let policy = advisor.world.rules.policy(&pod.template);
            let own = policy.budgets.iter().filter(|b| broken.contains(&(b.measure(), Limit::of(b))));
            self.budgets_broken.extend(own.map(ToString::to_string));
            self.pods_over_budget += usize::from(!broken.is_empty());
            self.pods_out_of_memory += usize::from(breaches.iter().any(Breach::is_memory));
        }
    }
}

/// What a scheduler that counts only slots does: it spreads each workload over as few GPUs as have the slots.
fn by_slots<'p>(gpu: &SingleGpu, replicas: u32, shapes: &[Vec<&'p Pod>]) -> Vec<Vec<&'p Pod>> {
    let slots = |pod: &&Pod| gpu.slots(pod).min(replicas);
    let mut gpus =
        vec![Vec::new(); shapes.iter().flatten().map(slots).sum::<u32>().div_ceil(replicas) as usize];
    let mut turn = 0;
    for pod in shapes.iter().flatten().sorted_by_key(|pod| std::cmp::Reverse(slots(pod))) {
        let has_slots = |gpu: &usize| gpus[*gpu].iter().chain([pod]).map(slots).sum::<u32>() <= replicas;
        let gpu = (turn..gpus.len()).chain(0..turn).find(has_slots).unwrap_or(gpus.len());
        gpus.resize(gpus.len().max(gpu + 1), Vec::new());
        gpus[gpu].push(*pod);
        turn = gpu + 1;
    }
    gpus
}
