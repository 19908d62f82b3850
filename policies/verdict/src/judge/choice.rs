//! Chooses a pod's GPUs, on a node where they can be told apart.
//!
//! Of the GPUs where it crowds batch work least, the first in use that takes the pod is chosen, and an empty one only
//! after that. The rest of the verdict
//! then treats the pod like one whose GPU the agent has reported. Where the pod cannot be steered, any GPU that has
//! room may become its own, so the worst of them stands for the choice.

use std::{
    cmp::{Ordering, Reverse},
    sync::Arc,
};

use itertools::Itertools;
use tailgate_api::pod::Pod;

use super::{Breach, Fit, Judge, Opening};
use crate::{
    site::Site,
    vacancy::{Choice, choices},
};

impl Judge<'_> {
    /// The site once the pod is bound there, on the GPUs that tailgate would choose.
    pub fn with(&self, site: &Site, pod: &Pod) -> Site {
        site.with(self.choose(site, pod).as_ref().unwrap_or(pod))
    }

    /// The pod on the best GPUs that the node has for it, or on the least bad. `None` where they are not told apart.
    pub fn choose(&self, site: &Site, pod: &Pod) -> Option<Pod> {
        let choices = choices(site, pod);
        if let Some(Fit::Yes { choice: Choice { gpus: Some(gpus), .. }, .. }) =
            self.best_fit(site, pod, &choices)
        {
            return Some(self.rules.placed(pod, &site.node, gpus));
        }
        let located =
            choices.iter().filter_map(|choice| Some(self.rules.placed(pod, &site.node, choice.gpus?)));
        let judged = located.map(|pod| (badness(&self.breaches(site, &pod), &pod), pod));
        let by_badness =
            |a: &(Badness, Pod), b: &(Badness, Pod)| a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal);
        let chosen =
            if site.node.steers(pod) { judged.min_by(by_badness) } else { judged.max_by(by_badness) };
        chosen.map(|(_, pod)| pod)
    }

    /// `None` unless there is a choice.
    pub(super) fn best_fit(&self, site: &Site, pod: &Pod, choices: &[Choice]) -> Option<Fit> {
        let located = choices
            .iter()
            .filter_map(|&choice| Some((choice, self.rules.placed(pod, &site.node, choice.gpus?))));
        let fit = |(choice, pod): &(Choice, Pod)| match self.briefly().check_fit(site, pod) {
            Fit::Yes { breaks, crowds, .. } => Fit::Yes { breaks, crowds, choice: *choice, stacked: None },
            refusal => refusal,
        };
        if !site.node.steers(pod) {
            let fits = located.map(|located| fit(&located));
            return fits.take_while_inclusive(|fit| *fit != Fit::No).min_by_key(|fit| Reverse(fit.rank()));
        }
        let located = located.sorted_by_cached_key(|(_, pod)| self.crowding(site, pod)).collect_vec();
        let is_flawed = |fit: &Fit| !matches!(fit, Fit::Yes { breaks: false, .. });
        let mut best = located.iter().map(fit).take_while_inclusive(is_flawed).min_by_key(Fit::rank)?;
        if let Fit::Yes { choice: Choice { opens: 1.., .. }, stacked, .. } = &mut best
            && self.rules.leaves_spare_gpus(pod)
        {
            *stacked = located.iter().filter(|(choice, _)| choice.opens == 0).find_map(|located| {
                match fit(located) {
                    Fit::Yes { breaks: false, crowds, choice, .. } => Some((crowds, choice.gpus?)),
                    _ => None,
                }
            });
        }
        Some(best)
    }
}

type Badness = (bool, bool, bool, f64);

/// Lower for the GPU on which an exception could let the pod in: beside the pod that it replaces, or else where
/// it harms only itself.
fn badness(breaches: &[Breach], pod: &Pod) -> Badness {
    let enforced = || breaches.iter().filter(|breach| breach.enforced);
    let is_replaced = |other: &Arc<Pod>| other.template.is_other_revision(&pod.template);
    let overlaps = enforced()
        .all(|breach| !breach.is_memory() && breach.victim.template.is_sibling(&pod.template))
        && enforced().any(|breach| is_replaced(&breach.victim) || breach.neighbours.iter().any(is_replaced));
    let Opening { open, only_self, .. } = Opening::of(breaches, pod);
    (!open, !overlaps, !only_self, enforced().map(Breach::excess).fold(0.0, f64::max))
}
