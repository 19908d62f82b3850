//! The worst group of neighbours that a tenant may meet on a node with several GPUs.
//!
//! There may be thousands of groups. The search tries a likely worst one, and then bounds whole branches of groups
//! (`branching`). Its first answer is safe. A few seconds of work off the request path then refine it, until a group
//! is over the limit or every branch is within it. On small nodes that gives the same answer as trying every group.
//! On a full node of many equally heavy classes the work can run out, and the node then stays closed by a bound that
//! may be several times the worst real group.

mod branching;
mod lineup;

use branching::Question;
use itertools::Itertools;
use tailgate_api::units::Measure;

use super::{
    Gpu, Limit, Prediction, Predictor, Tenant,
    digest::Digest,
    predictor::{Found, question},
};

/// Who may share the subject's GPU.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Crowd {
    /// Surely on it.
    pub fixed: Vec<Tenant>,
    /// A candidate is one container, with a tenant for each of its contexts. It takes one seat.
    pub candidates: Vec<Vec<Tenant>>,
    /// How many of the candidates may join.
    pub seats: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effort {
    /// Never simulates, so it may run on an async runtime.
    Cached,
    /// A safe answer within 100 ms.
    Quick,
    /// Refines the answer with a few seconds of work. Later calls return the refined one.
    Thorough,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Worst {
    /// Within the limit only if every group is. The estimate is that of the chosen group.
    pub prediction: Prediction,
    /// The worst group found, as indices into the candidates.
    pub chosen: Vec<usize>,
    /// False when this is only a safe bound, over the limit, that `Effort::Thorough` may lower.
    pub settled: bool,
}

impl Crowd {
    /// How many candidates join, if there is no choice among them; and then everybody.
    pub(super) fn only_group(&self) -> Option<(usize, impl Iterator<Item = &Tenant>)> {
        let count =
            Some(self.candidates.len().min(self.seats)).filter(|&n| n == 0 || n == self.candidates.len())?;
        Some((count, self.fixed.iter().chain(self.candidates[..count].iter().flatten())))
    }
}

impl Predictor {
    /// As [`Self::worst`], for a caller that shows no figure. It has no estimate, and a bound within the limit is rough.
    pub fn rough_bound(
        &self,
        gpu: &Gpu,
        subject: &Tenant,
        crowd: &Crowd,
        measure: Measure,
        limit: Limit,
        effort: Effort,
    ) -> Option<Worst> {
        if crowd.only_group().is_some() {
            return self.clear_only_group(gpu, subject, crowd, measure, limit, effort);
        }
        Question { predictor: self, gpu, subject, crowd, measure, limit }.remembered(effort, Figures::Rough)
    }

    /// Judges every group that the crowd can form. `None` only for `Effort::Cached`, when it would take work.
    pub fn worst(
        &self,
        gpu: &Gpu,
        subject: &Tenant,
        crowd: &Crowd,
        measure: Measure,
        limit: Limit,
        effort: Effort,
    ) -> Option<Worst> {
        if let Some((count, everybody)) = crowd.only_group() {
            let prediction = match effort {
                Effort::Cached => {
                    self.cached(question(gpu, subject, everybody.map(|t| t.digest), measure))?
                }
                _ => self.predict(gpu, subject, &everybody.cloned().collect_vec(), measure),
            };
            return Some(Worst { prediction, chosen: (0..count).collect(), settled: true });
        }
        Question { predictor: self, gpu, subject, crowd, measure, limit }.remembered(effort, Figures::Exact)
    }
}

#[derive(Clone, Copy)]
enum Figures {
    /// They tell only on which side of the limit the subject is.
    Rough,
    Exact,
}

impl Question<'_> {
    fn remembered(&self, effort: Effort, figures: Figures) -> Option<Worst> {
        let Self { predictor: Predictor { searches, .. }, gpu, subject, crowd, measure, limit } = *self;
        let mut digests = crowd.candidates.iter().map(|contexts| Some(digest_of(contexts))).collect_vec();
        let key = limit
            .added_to(question(gpu, subject, crowd.fixed.iter().map(|tenant| tenant.digest), measure))
            .and(Digest::of_all(digests.iter().flatten().copied()))
            .and(crowd.seats as u64)
            .and(figures as u8);
        let found = match searches.get(&key) {
            Some(found) if found.settled || effort != Effort::Thorough => found,
            None if effort == Effort::Cached => return None,
            _ => {
                let found = self.answer(effort, figures);
                // A thorough search may have ended meanwhile, and must not be undone.
                let found = searches.get(&key).filter(|other| other.settled).unwrap_or(found);
                searches.insert(key, found.clone());
                found
            }
        };
        let take =
            |wanted: &Digest| digests.iter_mut().position(|digest| digest.take_if(|d| d == wanted).is_some());
        let chosen = found.chosen.iter().filter_map(take).sorted().collect();
        Some(Worst { prediction: found.prediction, chosen, settled: found.settled })
    }
}

impl Limit {
    fn added_to(self, key: Digest) -> Digest {
        key.and(self.df.map_or(0, |df| df.get().to_bits()))
            .and(self.latency.map_or(u128::MAX, |most| most.as_nanos()))
    }
}

fn digest_of(contexts: &[Tenant]) -> Digest {
    Digest::of_all(contexts.iter().map(|tenant| tenant.digest))
}
