//! Keeps the offers that still hold, and makes new ones where there is room.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use itertools::Itertools;
use tailgate_api::{
    Name,
    ledger::Exception,
    pod::{Gpus, Pod},
};
use tailgate_verdict::{
    judge::{Decision, Fit, is_booked_up},
    site::Site,
};

use super::{
    Round,
    pack::{Layout, Place, Verdicts, pack},
    progress::{Offer, OfferKind},
    since,
};

/// How long a pod waits for a better plan, while that takes simulations: this, and more for each pod of its own
/// namespace in the plan. So one tenant's large burst holds up another's pod only briefly.
const PLANNING: Duration = Duration::from_secs(2);
const PLANNING_EACH: Duration = Duration::from_secs(1);
const LONGEST_PLANNING: Duration = Duration::from_secs(30);

impl<'a> Round<'a, '_> {
    /// A new leader takes over the places that the last one chose.
    pub fn adopt_offers(&mut self) {
        if !self.progress.iter().any(|progress| progress.is_new) {
            return;
        }
        let claimed = self.nodes.views.iter().filter(|node| node.has_claims);
        let claims = claimed.flat_map(|node| node.state.site.claims.iter().map(move |claim| (node, claim)));
        let claims: HashMap<_, _> =
            claims.map(|(node, claim)| (&claim.pod.uid, (node.name(), claim))).collect();
        for (applicant, progress) in self.pods.iter().zip(&mut *self.progress).filter(|(_, p)| p.is_new) {
            let offer = |node, kind| Offer::new(node, kind, applicant.is_packed, self.now);
            progress.offer = match claims.get(&applicant.pod.uid) {
                Some((node, claim)) => {
                    let kind = match claim.pod.exception.clone() {
                        Some(exception) => OfferKind::Exception(exception),
                        None if claim.victims.is_empty() => OfferKind::Room,
                        None => OfferKind::Eviction { victims: claim.victims.clone(), is_checked: true },
                    };
                    Some(Offer {
                        claims: true,
                        gpus: claim.pod.template.gpus(),
                        has_cost_evictions: !claim.victims.is_empty(),
                        ..offer(node, kind)
                    })
                }
                None => {
                    let nominated = applicant.waiting.nominated.as_ref().filter(|_| applicant.is_packed);
                    nominated.map(|node| offer(node, OfferKind::Room))
                }
            };
        }
    }

    /// The nodes with the offers that still hold. The other offers end.
    pub fn keep_offers(&mut self) -> Layout<'a> {
        let mut by_node = BTreeMap::<usize, Vec<usize>>::new();
        for (pod, progress) in self.progress.iter_mut().enumerate() {
            let applicant = &self.pods[pod];
            let is_unbound = applicant.waiting.reserved.is_none();
            let node =
                progress.offer.as_ref().filter(|_| is_unbound).and_then(|o| self.nodes.position(&o.node));
            match node {
                // The layout has its place already.
                Some(_)
                    if progress.offer.as_ref().is_some_and(|offer| offer.kind == OfferKind::Replacement) => {}
                Some(node) => by_node.entry(node).or_default().push(pod),
                None => progress.offer = None,
            }
        }
        let mut layout = Layout::new(&self.nodes.views, self.pods);
        for (node, pods) in by_node {
            pods.iter().for_each(|&pod| self.follow_victims(pod, node));
            let has_room =
                |&pod: &usize| self.progress[pod].offer.as_ref().is_some_and(|o| o.kind == OfferKind::Room);
            let (plain, special): (Vec<usize>, Vec<usize>) = pods.iter().copied().partition(has_room);
            match self.nodes.views[node].state.site.node.gpus() {
                Some(_) => self.keep_gpus(&mut layout, node, &plain),
                None => self.keep_room(&mut layout, node, plain),
            }
            for pod in special {
                if self.exception_holds(&layout, node, pod) {
                    layout.put(pod, Place::on(node, self.gpus(pod)));
                }
            }
            pods.iter()
                .filter(|&&pod| layout.place(pod).is_none())
                .for_each(|&pod| self.progress[pod].offer = None);
        }
        layout
    }

    fn gpus(&self, pod: usize) -> Option<Gpus> {
        self.progress[pod].offer.as_ref()?.gpus
    }

    /// Judges the last pod of each GPU beside the others, and a pod that the scheduler has tried in any case.
    fn keep_gpus(&mut self, layout: &mut Layout, node: usize, pods: &[usize]) {
        for (position, &pod) in pods.iter().enumerate() {
            let (applicant, gpus) = (&self.pods[pod], self.gpus(pod));
            let is_last = !pods[position + 1..].iter().any(|&later| self.gpus(later) == gpus);
            let holds = (!is_last && applicant.waiting.attempt.is_none()) || {
                let site = layout.site(node);
                let gpus = gpus.filter(|_| site.node.steers(applicant.pod));
                let located =
                    gpus.map_or_else(|| Pod::clone(applicant.pod), |gpus| applicant.pod.on(&site.node, gpus));
                !is_booked_up(&site, &located)
                    && self.allowance.ask(
                        applicant.namespace(),
                        |judge| judge.fits(&site, &located),
                        |_| true,
                    ) != Some(false)
            };
            if holds && layout.has_space(node, pod) {
                layout.put(pod, Place::on(node, gpus));
            }
        }
    }

    /// Judges the pods as one group, which is the verdict that the plan has cached. The last in turn gives way.
    fn keep_room(&mut self, layout: &mut Layout, node: usize, mut pods: Vec<usize>) {
        let mut verdicts = Verdicts::new(&mut self.allowance);
        let mut fits = |layout: &mut Layout, pod| {
            layout.has_space(node, pod)
                && verdicts.settled(layout, node, pod).is_none_or(|f| matches!(f, Fit::Yes { .. }))
        };
        // A pod that the scheduler has tried may have been refused for itself alone.
        pods.retain(|&pod| match self.pods[pod].waiting.attempt {
            Some(_) => fits(layout, pod),
            None => layout.has_space(node, pod),
        });
        let mut places = pods.into_iter().map(|pod| (pod, Place::on(node, None))).collect_vec();
        while let Some((&(last, _), others)) = places.split_last()
            && !layout.with(others, |layout| fits(layout, last))
        {
            places.pop();
        }
        places.into_iter().for_each(|(pod, place)| layout.put(pod, place));
    }

    /// Plans the pods that have no offer, and puts those that get one into the layout.
    pub fn make_offers(&mut self, layout: &mut Layout<'a>) {
        let ready = (0..self.pods.len()).filter(|&pod| {
            let (waiting, progress) = (self.pods[pod].waiting, &self.progress[pod]);
            progress.offer.is_none() && progress.is_gathered && waiting.reserved.is_none()
        });
        let (pods, without_chance): (Vec<usize>, Vec<usize>) = ready.partition(|&pod| self.has_a_chance(pod));
        without_chance.into_iter().for_each(|pod| self.leave_unplaced(pod));

        self.allowance.renew();
        let packing = pack(layout, &mut Verdicts::new(&mut self.allowance), &pods);
        let of_namespace = pods.iter().counts_by(|&pod| self.pods[pod].namespace());
        for &pod in &pods {
            let (applicant, progress) = (&self.pods[pod], &mut self.progress[pod]);
            let waited = since(*progress.planning_since.get_or_insert(self.now), self.now);
            let patience =
                match packing.layout.place(pod).is_none() && packing.undecided.binary_search(&pod).is_ok() {
                    true => LONGEST_PLANNING,
                    false => (PLANNING + PLANNING_EACH * of_namespace[applicant.namespace()] as u32)
                        .min(LONGEST_PLANNING),
                };
            if !packing.is_final && waited < patience {
                continue;
            }
            let Some(place) = packing.layout.place(pod) else {
                self.leave_unplaced(pod);
                continue;
            };
            let kind =
                if place.is_hopeless { OfferKind::Exception(Exception::Hopeless) } else { OfferKind::Room };
            self.offer(layout, pod, place, kind);
        }
    }

    pub fn offer(&mut self, layout: &mut Layout, pod: usize, place: Place, kind: OfferKind) {
        let (name, progress) = (self.nodes.views[place.node].name(), &mut self.progress[pod]);
        // An autoscaler buys no node for a nominee, so a node that was of no use is not nominated again.
        let nominates = self.pods[pod].is_packed && !progress.has_ever_declined(name);
        progress.offer =
            Some(Offer { gpus: place.choice.gpus, ..Offer::new(name, kind, nominates, self.now) });
        (progress.planning_since, progress.unplaced_since) = (None, None);
        layout.put(pod, place);
    }

    fn leave_unplaced(&mut self, pod: usize) {
        let progress = &mut self.progress[pod];
        progress.planning_since = None;
        progress.unplaced_since.get_or_insert(self.now);
    }

    fn has_a_chance(&self, pod: usize) -> bool {
        let openings = self.queue(pod).map(|queue| &queue.openings);
        !self.pods[pod].waiting.has_other_cause()
            && openings.is_none_or(|o| o.has_room() || o.decision() == Decision::Hopeless)
    }

    /// Ends the offers to pods of lower priority that keep a pod from a node. It gets the node at the next step.
    pub fn displace(&mut self, layout: &Layout) {
        let offered = (0..self.pods.len()).filter_map(|pod| Some((pod, layout.place(pod)?.node)));
        // The last in turn on each node has the lowest priority there.
        let lowest: BTreeMap<usize, i32> =
            offered.map(|(pod, node)| (node, self.pods[pod].priority())).collect();
        for pod in self.unplaced().into_iter().unique_by(|&pod| self.progress[pod].queue).collect_vec() {
            let applicant = &self.pods[pod];
            let is_worth_a_look = |&(&node, &priority): &(&usize, &i32)| {
                let cell = self.queue(pod).and_then(|queue| queue.openings.cell(node));
                priority < applicant.priority() && cell.is_some_and(|cell| cell.has_room())
            };
            let nodes = lowest.iter().filter(is_worth_a_look).map(|(&node, _)| node).collect_vec();
            let mut bare = Layout::new(&self.nodes.views, self.pods);
            let opened = nodes.into_iter().find(|&node| {
                let peers = layout
                    .added(node)
                    .iter()
                    .filter(|&&other| self.pods[other].priority() >= applicant.priority());
                bare.with(
                    &peers.filter_map(|&peer| Some((peer, layout.place(peer)?))).collect_vec(),
                    |bare| {
                        let mut verdicts = Verdicts::new(&mut self.allowance);
                        bare.has_space(node, pod)
                            && bare.flaws(node, pod, &HashMap::new()).is_some()
                            && matches!(verdicts.settled(bare, node, pod), Some(Fit::Yes { .. }))
                    },
                )
            });
            opened.inspect(|&node| self.end_lower_offers(layout, node, pod));
        }
    }

    pub fn end_lower_offers(&mut self, layout: &Layout, node: usize, pod: usize) {
        let lower = layout
            .added(node)
            .iter()
            .filter(|&&other| self.pods[other].priority() < self.pods[pod].priority());
        lower.for_each(|&other| self.progress[other].offer = None);
        self.has_more_to_do = true;
    }

    /// The node with the offers that the pod has to respect.
    pub fn site_for(&self, layout: &Layout, node: usize, pod: usize) -> Site {
        let added = layout.added(node).iter().map(|&other| &self.pods[other]);
        let lower: Vec<&Name> =
            added.filter(|o| o.priority() < self.pods[pod].priority()).map(|o| &o.pod.uid).collect();
        layout.site(node).without(|resident| lower.contains(&&resident.uid))
    }

    /// The pods that no plan has found room for, and that could use some, in the order of their turn.
    pub fn unplaced(&self) -> Vec<usize> {
        let is_unplaced = |&pod: &usize| {
            let (waiting, progress) = (self.pods[pod].waiting, &self.progress[pod]);
            progress.offer.is_none()
                && progress.unplaced_since.is_some()
                && waiting.reserved.is_none()
                && !waiting.has_other_cause()
        };
        (0..self.pods.len()).filter(is_unplaced).collect()
    }
}
