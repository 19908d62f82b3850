//! Branch and bound over the groups of a crowd.
//!
//! There are too many groups to simulate, and those worst in pairs are not the worst together. So a whole branch of
//! groups is bounded by one simulation, in which each open seat does the work of everyone who might take it: their
//! *envelope*. A bound within the limit clears the branch. Otherwise the branch with the highest bound is split.

use std::{slice, time::Duration};

use itertools::Itertools;
use tailgate_api::units::Measure;

use super::{
    Crowd, Effort, Found, digest_of,
    lineup::{Branch, Lineup},
};
use crate::{
    Gpu, Latency, Limit, Prediction, Predictor, Tenant,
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
    /// The branches that no single group has settled, with their bounds.
    open: Vec<(Branch, Prediction)>,
}

impl Question<'_> {
    pub fn answer(&self, effort: Effort) -> Found {
        let mut search = Branching::new(self);
        search.branch_until(QUICK_STEPS);
        if effort == Effort::Thorough {
            search.grow_greedily();
            search.branch_until(THOROUGH_STEPS);
        }
        let neighbours = self.neighbours(&search.lineup, &search.worst.0).into_iter().cloned().collect_vec();
        let mut prediction = self.predictor.predict(self.gpu, self.subject, &neighbours, self.measure);
        if let Some(highest) = search.highest().filter(|_| !search.found_breach()) {
            let shared = prediction.shared.zip(search.open[highest].1.shared);
            prediction.shared = shared.map(|(own, open)| Latency { upper: own.upper.max(open.upper), ..own });
        }
        let chosen =
            search.worst.0.iter().map(|&position| digest_of(search.lineup.contexts(position))).collect();
        Found { prediction, chosen, settled: effort == Effort::Thorough || search.undecided().is_none() }
    }

    fn neighbours<'s>(&'s self, lineup: &Lineup<'s>, group: &[usize]) -> Vec<&'s Tenant> {
        self.crowd.fixed.iter().chain(group.iter().flat_map(|&position| lineup.contexts(position))).collect()
    }

    fn bound(&self, lineup: &Lineup<'_>, group: &[usize]) -> (Prediction, u64) {
        self.predictor.bound(self.gpu, self.subject, &self.neighbours(lineup, group), self.measure)
    }
}

impl<'a> Branching<'a> {
    fn new(question: &'a Question<'a>) -> Self {
        let lineup = Lineup::new(question.gpu, &question.crowd.candidates, question.crowd.seats);
        let guess = lineup.fill(&[]);
        let (bound, steps) = question.bound(&lineup, &guess);
        let mut search = Self { question, lineup, steps, worst: (guess, bound), open: Vec::new() };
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
        let (bound, steps) = self.question.bound(&self.lineup, &group);
        self.steps += steps;
        if upper_of(&bound) > upper_of(&self.worst.1) {
            self.worst = (group, bound);
        }
        upper_of(&bound)
    }

    fn judge(&mut self, branch: Branch) {
        let Question { predictor, gpu, subject, crowd, measure, limit } = *self.question;
        let Some(baseline) = predictor.baseline(gpu, subject, measure).filter(|_| !self.found_breach())
        else {
            return;
        };
        let solo = baseline.solo();
        if let Some(group) = self.lineup.single(&branch) {
            self.try_group(group);
            return;
        }
        let envelope = self.lineup.envelope(&branch);
        let seats =
            crowd.fixed.iter().map(slice::from_ref).chain(envelope.iter().map(Vec::as_slice)).collect_vec();
        let mut simulation = Simulation::new(gpu, subject, &seats, Case::Worst);
        let capacity = simulation.rough_capacity();
        let limit_ms = Some(baseline.simulated_limit_ms(limit.ms(solo)));
        let latency = simulation.latency(measure, capacity, Enough { under_ms: limit_ms, over_ms: limit_ms });
        let upper = latency.map(|latency| baseline.upper(latency.upper_ms() * ENVELOPE_MARGIN));
        self.steps += simulation.steps;
        let shared = upper.map(|upper| Latency { estimate: solo, upper });
        self.open.push((branch, Prediction { shared, ..self.worst.1 }));
    }
}

fn upper_of(bound: &Prediction) -> Duration {
    bound.shared.map_or(Duration::MAX, |shared| shared.upper)
}
