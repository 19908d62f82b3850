//! Branch and bound over the groups of a crowd.
//!
//! There are too many groups to simulate, and those worst in pairs are not the worst together. So a whole branch of
//! groups is bounded by one simulation, in which each open seat does the work of everyone who might take it: their
//! *envelope*. A bound within the limit clears the branch. Otherwise the branch with the highest bound is split.

use std::{slice, time::Duration};

use itertools::Itertools;
use tailgate_api::units::Measure;

use super::{
    Crowd, Effort, Figures, Found, digest_of,
    lineup::{Branch, Lineup},
};
use crate::{
    Gpu, Latency, Limit, Prediction, Predictor, Tenant,
    predictor::{question, remember},
    simulation::{Case, Enough, Simulation},
};

/// A search splits no more branches after this many simulation steps. Cached simulations count in full, so that
/// the answer does not depend on what was asked before.
const QUICK_STEPS: u64 = 500_000;
const THOROUGH_STEPS: u64 = 100_000_000;
/// A thorough search may spend this many of its steps on looking for one group that is over the limit.
const GREEDY_STEPS: u64 = 10_000_000;
/// An envelope can be as tight as a real group, whose own sampling error might then put it higher.
const ENVELOPE_MARGIN: f64 = 1.05;

pub(super) struct Question<'a> {
    pub predictor: &'a Predictor,
    pub gpu: &'a Gpu,
    pub subject: &'a Tenant,
    pub crowd: &'a Crowd,
    pub measure: Measure,
    pub limit: Limit,
}

struct Branching<'a> {
    question: &'a Question<'a>,
    lineup: Lineup<'a>,
    steps: u64,
    /// The worst single group so far, with its bound.
    worst: (Vec<usize>, Prediction),
    /// Other groups than the worst have been tried.
    has_several: bool,
    /// The branches that no single group has settled, with their bounds.
    open: Vec<(Branch, Prediction)>,
}

impl Question<'_> {
    pub fn answer(&self, effort: Effort, figures: Figures) -> Found {
        let Self { predictor, gpu, subject, measure, limit, .. } = *self;
        let mut search = Branching::new(self);
        search.branch_until(QUICK_STEPS);
        if effort == Effort::Thorough {
            search.grow_greedily();
            search.branch_until(THOROUGH_STEPS);
        }
        let (group, rough) = &search.worst;
        let mut prediction = match figures {
            Figures::Exact => predictor.predict(gpu, subject, &search.neighbours(group), measure),
            Figures::Rough => *rough,
        };
        // The search decides. By sampling error, the full simulation of a group can fall on the other side of the limit.
        if limit.allows(&prediction) != limit.allows(rough) {
            let estimate = prediction.shared.map_or(Duration::MAX, |own| own.estimate);
            prediction.shared =
                rough.shared.map(|Latency { upper, .. }| Latency { estimate: estimate.min(upper), upper });
        }
        if !search.found_breach() {
            let others =
                search.open.iter().map(|(_, bound)| bound).chain(search.has_several.then_some(rough));
            for other in others {
                let both = prediction.shared.zip(other.shared);
                prediction.shared =
                    both.map(|(own, other)| Latency { upper: own.upper.max(other.upper), ..own });
            }
        }
        let chosen = group.iter().map(|&position| digest_of(search.lineup.contexts(position))).collect();
        Found { prediction, chosen, settled: effort == Effort::Thorough || search.undecided().is_none() }
    }
}

impl<'a> Branching<'a> {
    fn new(question: &'a Question<'a>) -> Self {
        let lineup = Lineup::new(question.gpu, question.crowd);
        let guess = lineup.fill(&[]);
        let none = Prediction { solo: None, shared: None, throughput: 0.0 };
        let mut search = Self {
            question,
            lineup,
            steps: 0,
            worst: (guess.clone(), none),
            has_several: false,
            open: Vec::new(),
        };
        search.worst.1 = search.bound_group(&guess);
        search.judge(Branch::default());
        search
    }

    fn found_breach(&self) -> bool {
        !self.question.limit.allows(&self.worst.1)
    }

    fn highest(&self) -> Option<usize> {
        self.open.iter().position_max_by_key(|(branch, bound)| (upper_of(bound), branch.taken.len()))
    }

    /// The branch to split next. `None` once a group is over the limit, or every branch within it.
    fn undecided(&self) -> Option<usize> {
        self.highest()
            .filter(|&highest| !self.found_breach() && !self.question.limit.allows(&self.open[highest].1))
    }

    fn branch_until(&mut self, max_steps: u64) {
        while let Some(highest) = self.undecided().filter(|_| self.steps < max_steps) {
            let (branch, _) = self.open.swap_remove(highest);
            for branch in self.lineup.split(&branch).collect_vec() {
                self.judge(branch);
            }
        }
    }

    /// Adds the most harmful kind, and then the next. One group over the limit spares all the branching.
    fn grow_greedily(&mut self) {
        let mut taken = Vec::new();
        while self.undecided().is_some() {
            let mut tried = Vec::new();
            for added in self.lineup.additions(&taken) {
                if self.steps < GREEDY_STEPS && !self.found_breach() {
                    tried.push((self.try_group(self.lineup.fill(&added)), added));
                }
            }
            let Some((_, worst)) = tried.into_iter().max() else { return };
            taken = worst;
        }
    }

    fn try_group(&mut self, group: Vec<usize>) -> Duration {
        let bound = self.bound_group(&group);
        self.has_several |= group != self.worst.0;
        if upper_of(&bound) > upper_of(&self.worst.1) {
            self.worst = (group, bound);
        }
        upper_of(&bound)
    }

    fn judge(&mut self, branch: Branch) {
        if self.found_breach() {
            return;
        }
        if let Some(group) = self.lineup.single(&branch) {
            self.try_group(group);
            return;
        }
        let fixed = self.question.crowd.fixed.iter().map(|tenant| vec![tenant.clone()]);
        let seats = fixed
            .chain(self.lineup.envelope(&branch))
            .map(|seat| self.lineup.at_busiest(&seat))
            .collect_vec();
        let bound = self.bound(&seats.iter().map(Vec::as_slice).collect_vec(), ENVELOPE_MARGIN);
        self.open.push((branch, bound));
    }

    fn neighbours(&self, group: &[usize]) -> Vec<Tenant> {
        let joining = group.iter().flat_map(|&position| self.lineup.contexts(position));
        self.question.crowd.fixed.iter().chain(joining).cloned().collect()
    }

    fn bound_group(&mut self, group: &[usize]) -> Prediction {
        let (neighbours, limit) = (self.neighbours(group), self.question.limit);
        let busiest = self.lineup.at_busiest(&neighbours);
        let mut bound =
            |tenants: &[Tenant]| self.bound(&tenants.iter().map(slice::from_ref).collect_vec(), 1.0);
        Some(bound(&busiest)).filter(|bound| limit.allows(bound)).unwrap_or_else(|| bound(&neighbours))
    }

    /// Simulates until it is clear on which side of the limit the subject is. A seat does the work of all its tenants.
    fn bound(&mut self, seats: &[&[Tenant]], margin: f64) -> Prediction {
        let Question { predictor, gpu, subject, measure, limit, .. } = *self.question;
        let key = limit.added_to(question(gpu, subject, seats.iter().map(|seat| digest_of(seat)), measure));
        let (bound, steps) = remember(&predictor.rough_bounds, key.and(margin.to_bits()), || {
            let Some(baseline) = predictor.baseline(gpu, subject, measure) else {
                return predictor.bound(gpu, subject, &[], measure);
            };
            let (solo, mut simulation) = (baseline.solo(), Simulation::new(gpu, subject, seats, Case::Worst));
            let capacity = simulation.rough_capacity();
            // A little under the limit, so that rounding cannot leave the question open.
            let limit_ms = 0.999 * baseline.simulated_limit_ms(limit.ms(solo)) / margin;
            let latency = simulation.latency(
                measure,
                capacity,
                Enough { under_ms: Some(limit_ms), over_ms: Some(limit_ms) },
            );
            let shared = latency.map(|latency| Latency {
                estimate: solo,
                upper: baseline.upper(latency.upper_ms() * margin),
            });
            (Prediction { solo: Some(solo), shared, throughput: capacity }, simulation.steps)
        });
        self.steps += steps;
        bound
    }
}

fn upper_of(bound: &Prediction) -> Duration {
    bound.shared.map_or(Duration::MAX, |shared| shared.upper)
}
