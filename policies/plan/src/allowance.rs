//! Bounds the simulation that one step does, and shares it among the namespaces.
//!
//! A step that runs out leaves some questions open, and the next step goes on from the cached answers. So a
//! namespace with hundreds of different pods delays its own pods, and another's by one step at a time.

use std::collections::HashMap;

use tailgate_api::Name;
use tailgate_model::{Predictor, steps_simulated};
use tailgate_verdict::{judge::Judge, rules::Rules};

/// The verdicts that a namespace may have simulated in one step. Each takes some milliseconds.
const FOR_EACH: usize = 12;
/// The verdicts that all namespaces together may have simulated in one step.
const IN_ALL: usize = 96;
/// A verdict counts once more for each so many steps of simulation. On a big node, one can cost as much as a hundred.
const STEPS_OF_A_VERDICT: u64 = 400_000;

pub(crate) struct Allowance<'a> {
    pub rules: &'a Rules,
    predictor: &'a Predictor,
    /// How many verdicts each namespace has had. `None` when there is no limit.
    spent: Option<HashMap<Name, usize>>,
    for_each: usize,
    in_all: usize,
    /// Who asked last, and how many steps had been simulated by then.
    last: Option<(Name, u64)>,
    /// How many questions got no answer.
    pub unanswered: usize,
}

impl<'a> Allowance<'a> {
    pub fn unlimited(rules: &'a Rules, predictor: &'a Predictor) -> Self {
        Self { spent: None, ..Self::for_one_step(rules, predictor) }
    }

    pub fn for_one_step(rules: &'a Rules, predictor: &'a Predictor) -> Self {
        Self {
            rules,
            predictor,
            spent: Some(HashMap::new()),
            for_each: FOR_EACH,
            in_all: IN_ALL,
            last: None,
            unanswered: 0,
        }
    }

    /// An allowance of so many verdicts, all of which one namespace may take.
    pub fn of(rules: &'a Rules, predictor: &'a Predictor, verdicts: usize) -> Self {
        Self { for_each: verdicts, in_all: verdicts, ..Self::for_one_step(rules, predictor) }
    }

    /// A question has gone without an answer.
    pub fn is_spent(&self) -> bool {
        self.unanswered > 0
    }

    /// The answer from cached predictions if that is `good_enough`, or else a thorough one at the namespace's cost.
    pub fn ask<T>(
        &mut self,
        namespace: &Name,
        question: impl Fn(&Judge) -> T,
        good_enough: impl Fn(&T) -> bool,
    ) -> Option<T> {
        let cached = self.cached(&question).filter(good_enough);
        cached.or_else(|| self.charge(namespace).map(|judge| question(&judge)))
    }

    /// A thorough judge for one question, if the namespace has any of its share left.
    pub fn charge(&mut self, namespace: &Name) -> Option<Judge<'a>> {
        if let Some(spent) = &mut self.spent {
            if let Some((payer, before)) = self.last.take() {
                *spent.entry(payer).or_default() +=
                    ((steps_simulated() - before) / STEPS_OF_A_VERDICT) as usize;
            }
            let has_had_its_share = spent.get(namespace).is_some_and(|&own| own >= self.for_each);
            if has_had_its_share
                || spent.values().map(|&own| own.min(self.for_each)).sum::<usize>() >= self.in_all
            {
                self.unanswered += 1;
                return None;
            }
            *spent.entry(namespace.clone()).or_default() += 1;
            self.last = Some((namespace.clone(), steps_simulated()));
        }
        Some(self.free_of_charge())
    }

    /// For questions that take no simulation, or whose number is bounded in another way.
    pub fn free_of_charge(&self) -> Judge<'a> {
        Judge::thorough(self.rules, self.predictor)
    }

    fn cached<T>(&self, question: impl Fn(&Judge) -> T) -> Option<T> {
        self.spent.as_ref().and_then(|_| Judge::cached(self.rules, self.predictor, |judge| question(judge)))
    }

    /// Gives every namespace its share anew, for the next part of the step.
    pub fn renew(&mut self) {
        self.spent.iter_mut().for_each(HashMap::clear);
        self.last = None;
    }
}
