//! Holds the rule for nodes with several GPUs against a model of the device plugin that tries everything.
//!
//! A history binds, starts and ends pods at random. The model follows every assignment of pods to GPUs that the
//! plugin could have made. Run with `--nocapture` to see how often the rule refuses in vain.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use tailgate_api::node::Allocation;

use super::*;
use crate::judge::Judge;

const HISTORIES: u64 = 150;
const STEPS: usize = 30;

/// The started pods on each GPU, by serial number. GPUs are alike, so they are kept sorted.
type Assignment = Vec<BTreeSet<usize>>;

struct Model<'a> {
    judge: &'a Judge<'a>,
    pool: Pool,
    pods: BTreeMap<usize, Pod>,
    reachable: BTreeSet<Assignment>,
    /// By the sorted names of a GPU's pods.
    broken: HashMap<Vec<tailgate_api::Name>, bool>,
}

impl Model<'_> {
    fn start(&self, assignments: &BTreeSet<Assignment>, pod: usize) -> BTreeSet<Assignment> {
        let mut after = BTreeSet::new();
        for assignment in assignments {
            let most = match self.pool.allocation {
                Allocation::Distributed => assignment.iter().map(BTreeSet::len).min().unwrap(),
                Allocation::Packed => self.pool.replicas as usize - 1,
            };
            for gpu in assignment.iter().positions(|gpu| gpu.len() <= most) {
                let mut next = assignment.clone();
                next[gpu].insert(pod);
                next.sort();
                after.insert(next);
            }
        }
        after
    }

    fn breaks(&mut self, assignments: &BTreeSet<Assignment>) -> bool {
        assignments.iter().flatten().any(|gpu| {
            let group = gpu.iter().map(|pod| self.pods[pod].clone()).collect_vec();
            *self.broken.entry(group.iter().map(|pod| pod.name.clone()).sorted().collect()).or_insert_with(
                || {
                    let site = site(h200(1, self.pool.replicas), &group);
                    group.iter().any(|pod| !self.judge.standing(&site, pod).breaches.is_empty())
                },
            )
        })
    }

    /// Some order of starting the pods that have not started breaks a budget.
    fn could_break(&mut self, assignments: &BTreeSet<Assignment>, unstarted: &[usize]) -> bool {
        let firsts = unstarted.iter().unique_by(|pod| self.pods[pod].name.clone()).copied().collect_vec();
        self.breaks(assignments)
            || firsts.into_iter().any(|first| {
                let rest = unstarted.iter().copied().filter(|&pod| pod != first).collect_vec();
                self.could_break(&self.start(assignments, first), &rest)
            })
    }

    fn unstarted(&self) -> Vec<usize> {
        self.pods.iter().filter(|(_, pod)| !pod.started).map(|(serial, _)| *serial).collect()
    }
}

#[test]
fn no_reachable_assignment_breaks_a_budget() {
    let rules = rules(json!({ "maxDF": 3 }));
    let judge = Judge::thorough(&rules, &PREDICTOR);
    let heavy = || pod("heavy", json!({ "class": "fft", "rate": 10, "gpuMemory": "60%" }));
    for allocation in [Allocation::Distributed, Allocation::Packed] {
        let (mut admitted, mut refused, mut needless) = (0, 0, 0);
        for seed in 0..HISTORIES {
            let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
            let pool = Pool { allocation, ..h200(random.random_range(2..=3), random.random_range(2..=3)) };
            let reachable = [vec![BTreeSet::new(); pool.gpus as usize]].into();
            let mut model =
                Model { judge: &judge, pool, pods: BTreeMap::new(), reachable, broken: HashMap::new() };
            for serial in 0..STEPS {
                match random.random_range(0..7) {
                    0..3 => {
                        let newcomer = [agent(), agent(), light(), batch(), heavy()]
                            .choose(&mut random)
                            .unwrap()
                            .clone();
                        let verdict = judge.assess(
                            &site(model.pool.clone(), &model.pods.values().cloned().collect_vec()),
                            &newcomer,
                        );
                        if verdict.obstacle.is_some() {
                            continue;
                        }
                        model.pods.insert(serial, newcomer);
                        let could_break = model.could_break(&model.reachable.clone(), &model.unstarted());
                        if verdict.is_open() {
                            assert!(!could_break, "{allocation:?}, seed {seed}, step {serial}");
                            admitted += 1;
                        } else {
                            model.pods.remove(&serial);
                            (refused, needless) = (refused + 1, needless + usize::from(!could_break));
                        }
                    }
                    3..6 => {
                        let Some(&pod) = model.unstarted().choose(&mut random) else { continue };
                        model.reachable = model.start(&model.reachable, pod);
                        model.pods.get_mut(&pod).unwrap().started = true;
                    }
                    _ => {
                        let Some(&pod) = model.pods.keys().copied().collect_vec().choose(&mut random) else {
                            continue;
                        };
                        model.pods.remove(&pod);
                        let without = |gpu: &BTreeSet<usize>| {
                            gpu.iter().copied().filter(|&other| other != pod).collect::<BTreeSet<_>>()
                        };
                        model.reachable = model
                            .reachable
                            .iter()
                            .map(|gpus| gpus.iter().map(without).sorted().collect())
                            .collect();
                    }
                }
                assert!(
                    !model.breaks(&model.reachable.clone()),
                    "{allocation:?}, seed {seed}, step {serial}"
                );
            }
        }
        println!("{allocation:?}: {admitted} admitted, {refused} refused, {needless} of those in vain");
        assert!(admitted > refused / 2 && refused > 100, "the histories must try both answers");
    }
}
