//! The pods that the index keeps: GPU pods, and next to nothing of the rest.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    hash::Hash,
    sync::Arc,
};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{
    Labels, Name, digest, keys,
    pod::{Constraints, Pod, Scheduling, Template},
};
use tailgate_verdict::words;

use super::{Index, world::Pending};
use crate::{
    object::{Controller, PodObject, Uncovered, Version},
    stacks::hami,
};

/// A GPU pod, with what the webhook and the controller need beyond the verdict.
#[derive(Debug, Clone)]
pub struct Tracked {
    pub pod: Arc<Pod>,
    /// The key of its steering term. A pod that was never steered has none.
    pub key: Option<Name>,
    pub gated_by_us: bool,
    pub gated_by_others: bool,
    pub controller: Option<Arc<Controller>>,
    pub(super) turn: Arrival,
    /// The digest of its verdict annotation.
    pub verdict: Notes,
    /// The digest of all the annotations that tailgate writes.
    pub notes: Notes,
}

/// The order in which pods came.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Arrival {
    /// When it was created, and the version at which it was first seen, which orders the pods of one second.
    Stored(Option<Timestamp>, Version),
    /// Its position among the pods of manifests.
    Manifest(usize),
}

/// The digest of some annotations. Their text would be most of the index.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Notes(pub(super) u64);

impl Notes {
    pub fn of(values: &[Option<&str>]) -> Self {
        Self(words::digest(values))
    }
}

#[derive(Debug, Clone)]
pub struct UncoveredPod {
    pub namespace: Name,
    pub labels: Labels,
    pub via: Uncovered,
}

impl Index {
    /// Takes a pod from the watch. Returns whether the index keeps anything of it.
    pub(crate) fn apply_pod(&mut self, object: &PodObject) -> bool {
        if object.is_finished() || object.is_no_tenant(self.rules.settings()) {
            self.remove_pod(&object.metadata.uid());
            return false;
        }
        self.notice_stack(object);
        self.apply_marker(object, None) || self.apply_claimant(object) || self.track(object)
    }

    /// Adds or updates a pod. If it has ResourceClaims, they must have been looked up.
    pub(super) fn track(&mut self, object: &PodObject) -> bool {
        let (meta, uid) = (&object.metadata, object.metadata.uid());
        match object.uncovered() {
            Some(via) => {
                let pod =
                    UncoveredPod { namespace: meta.namespace().into(), labels: meta.labels().clone(), via };
                self.uncovered.insert(uid.clone(), pod)
            }
            None => self.uncovered.remove(&uid),
        };
        let Some((mut pod, _)) = object.gpu_pod() else {
            // A pod keeps its GPU, whatever becomes of the claims or annotations that told of it.
            if self.pods.get(&uid).is_some_and(|known| known.pod.node.is_some()) {
                return true;
            }
            self.untrack(&uid);
            match object.node().is_none() && !object.has_claims() {
                true => self.others_waiting.insert(uid.clone()),
                false => self.others_waiting.remove(&uid),
            };
            return object.node().is_none() || self.uncovered.contains_key(&uid);
        };
        self.others_waiting.remove(&uid);
        let (known, constraints) = (self.pods.get(&uid), self.tied(&pod));
        pod.uid = known.map_or(uid, |known| known.pod.uid.clone());
        pod.node = pod.node.map(|node| self.record(&node).map_or(node, |record| record.name.clone()));
        pod.template = self.interner.template(&pod.template);
        pod.constraints = intern(&mut self.interner.constraints, constraints);
        let written = keys::WRITTEN.map(|key| meta.annotations().get(key).map(String::as_str));
        let tracked = Tracked {
            key: object.steering_key().map(|key| intern(&mut self.interner.keys, key.into())),
            gated_by_us: object.is_gated_by_us(),
            gated_by_others: object.gates().any(|gate| gate != keys::GATE),
            controller: meta
                .controller()
                .map(|owner| intern(&mut self.interner.controllers, Arc::new(owner))),
            turn: known.map_or(Arrival::Stored(pod.created, Version::of(&meta.0)), |known| known.turn),
            verdict: Notes::of(&written[..1]),
            notes: Notes::of(&written),
            pod: Arc::new(pod),
        };
        let (pod, notes_changed) =
            (tracked.pod.clone(), known.is_some_and(|known| known.notes != tracked.notes));
        self.pods.insert(pod.uid.clone(), tracked);
        self.spared.add_pod(&pod.uid, object);
        let Some(node) = &pod.node else {
            let nominated = object.nominated().map(Name::from);
            let scheduling = Pending { nominated, avoided: hami::avoided(meta), attempt: object.attempt() };
            self.waiting.insert(pod.uid.clone(), scheduling);
            return true;
        };
        self.waiting.remove(&pod.uid);
        let readiness_changed = if object.is_ready() {
            self.unready.remove(&pod.uid)
        } else {
            self.unready.insert(pod.uid.clone())
        };
        if readiness_changed {
            self.forget_state(node);
        }
        let id = self.id_for(node);
        let bound = &mut self.records[id].bound;
        // The pods are kept in the order of their names, so that every server's explanations list them alike.
        match bound.binary_search_by_key(&(&pod.name, &pod.uid), |other| (&other.name, &other.uid)) {
            Ok(position) => bound[position] = pod,
            Err(position) => bound.insert(position, pod),
        }
        self.rebuild(id);
        if notes_changed || object.has_claims() {
            self.log_change(id);
        }
        true
    }

    /// Adds the pods of manifests, after all others and in the order given. It comes last: no watch follows it.
    pub(crate) fn add_manifest_pods(&mut self, pods: Vec<Pod>, unready: &HashSet<Name>) {
        let mut nodes = BTreeSet::new();
        for mut pod in pods {
            // Files may give two pods one UID.
            while self.pods.contains_key(&pod.uid) {
                pod.uid = format!("{}/{}", pod.uid, self.pods.len()).into();
            }
            let (uid, pod) = (pod.uid.clone(), Arc::new(pod));
            if let Some(node) = &pod.node {
                let id = self.id_for(node);
                self.records[id].bound.push(pod.clone());
                self.unready.extend(unready.get(&uid).cloned());
                nodes.insert(id);
            } else {
                self.waiting.insert(uid.clone(), Pending::default());
            }
            let tracked = Tracked {
                pod,
                key: None,
                gated_by_us: false,
                gated_by_others: false,
                controller: None,
                turn: Arrival::Manifest(self.pods.len()),
                verdict: Notes::default(),
                notes: Notes::default(),
            };
            self.pods.insert(uid, tracked);
        }
        nodes.into_iter().for_each(|id| self.rebuild(id));
    }

    pub(crate) fn remove_pod(&mut self, uid: &str) {
        self.claimants.remove(uid);
        let was_other = self.others_waiting.remove(uid) | self.uncovered.remove(uid).is_some();
        if !was_other && !self.pods.contains_key(uid) {
            self.remove_markers(|marker| *marker.uid == *uid);
        }
        self.untrack(uid);
    }

    fn untrack(&mut self, uid: &str) {
        let Some(Tracked { pod, .. }) = self.pods.remove(uid) else { return };
        self.waiting.remove(uid);
        self.unready.remove(uid);
        self.spared.remove_pod(uid);
        if let Some(id) = pod.node.as_deref().and_then(|node| self.id(node)) {
            self.records[id].bound.retain(|other| other.uid != pod.uid);
            self.records[id].departed.push(pod.uid.clone());
            self.rebuild(id);
        }
    }

    pub fn pod(&self, uid: &str) -> Option<&Tracked> {
        self.pods.get(uid)
    }

    /// Every GPU pod. One that is bound, or is being, is on its node and its GPUs.
    pub(crate) fn pods_in_turn(&self) -> Vec<&Pod> {
        let residents = self.sites().flat_map(|site| &site.residents);
        let residents: HashMap<_, _> = residents.map(|pod| (&pod.uid, &**pod)).collect();
        let pods = self.pods.values().sorted_by_key(|tracked| (tracked.turn, &tracked.pod.uid));
        pods.map(|Tracked { pod, .. }| residents.get(&pod.uid).copied().unwrap_or(pod)).collect()
    }

    /// The pod is the first of its gang to be bound, and the planner has not kept a place for it. The planner keeps
    /// places for a whole gang or for none of it.
    pub fn awaits_gang(&self, pod: &Pod) -> bool {
        let Some(gang) = &pod.gang else { return false };
        let members = self.pods.values().map(|other| &other.pod).filter(|other| other.is_in_gang_with(pod));
        let members = members.filter(|other| !other.terminating).collect_vec();
        (gang.size.is_some() || members.iter().any(|other| other.uid != pod.uid))
            && members
                .iter()
                .all(|member| member.node.is_none() && !self.reservations.contains_key(&member.uid))
            && self.sites().all(|site| site.claim_of(pod).is_none())
    }

    pub fn gpu_pods(&self) -> usize {
        self.pods.len()
    }

    /// The GPU pods that have no node, in no order.
    pub fn waiting(&self) -> impl ExactSizeIterator<Item = &Tracked> {
        self.waiting.keys().map(|uid| &self.pods[uid])
    }

    /// The pod is known to have no node, and to ask for no GPU.
    pub fn is_other_waiting(&self, uid: &str) -> bool {
        self.others_waiting.contains(uid)
    }

    pub fn uncovered(&self) -> impl ExactSizeIterator<Item = &UncoveredPod> {
        self.uncovered.values()
    }
}

/// Keeps one copy of what replicas have in common.
#[derive(Default)]
pub(super) struct Interner {
    /// By [`key`]. Those with one key differ in their `scheduling` or their GPUs.
    templates: HashMap<u64, Vec<Arc<Template>>>,
    scheduling: HashSet<Arc<Scheduling>>,
    pub constraints: HashSet<Arc<Constraints>>,
    controllers: HashSet<Arc<Controller>>,
    pub keys: HashSet<Name>,
}

impl Interner {
    pub fn template(&mut self, template: &Arc<Template>) -> Arc<Template> {
        let known = self.templates.entry(key(template)).or_default();
        known
            .iter()
            .find(|known| known.scheduling() == template.scheduling() && known.gpus() == template.gpus())
            .cloned()
            .unwrap_or_else(|| {
                let scheduling = intern(&mut self.scheduling, template.scheduling().clone());
                let template = Arc::new(Template::clone(template).with_scheduling(scheduling));
                known.push(template.clone());
                template
            })
    }

    /// Interns a template from a ledger. It has no `scheduling`, so it shares the template of a like pod, if there is
    /// one.
    pub fn stored_template(&mut self, template: &Arc<Template>) -> Arc<Template> {
        let known = self
            .templates
            .get(&key(template))
            .into_iter()
            .flatten()
            .rfind(|known| known.gpus() == template.gpus());
        known.cloned().unwrap_or_else(|| self.template(template))
    }

    pub fn sweep(&mut self) {
        self.templates.retain(|_, known| {
            known.retain(|template| Arc::strong_count(template) > 1);
            !known.is_empty()
        });
        self.scheduling.retain(|scheduling| Arc::strong_count(scheduling) > 1);
        self.constraints.retain(|constraints| Arc::strong_count(constraints) > 1);
        self.controllers.retain(|controller| Arc::strong_count(controller) > 1);
        self.keys.retain(|key| Arc::strong_count(key) > 1);
    }
}

fn key(template: &Template) -> u64 {
    let devices: Vec<_> = template.devices().iter().map(|device| Some(&**device)).collect();
    template.digest() ^ words::digest(&devices) ^ digest(template.role())
}

pub(super) fn intern<T: Eq + Hash + ?Sized>(known: &mut HashSet<Arc<T>>, value: Arc<T>) -> Arc<T> {
    known.get(&value).cloned().unwrap_or_else(|| {
        known.insert(value.clone());
        value
    })
}
