//! Looks up what a pod's [`Dependencies`], and the anti-affinity of other pods, tie it to, by the scheduler's rules.
//!
//! Where something is not known, such as a namespace's labels, no node is ruled out for it. The scheduler then has the
//! last word, as it has for a spread constraint.

use std::{
    collections::{BTreeSet, HashMap},
    slice,
    sync::Arc,
};

use itertools::Itertools;
use tailgate_api::{
    Labels, Name,
    node::{HOSTNAME, NodeLabels},
    pod::{Constraints, Dependencies, Domains, NodeTerm, Pod, PodTerm, Tie},
};

use super::{Index, pods::intern};
use crate::object::{VolumeClaimObject, VolumeObject};

/// Each ban is held against every pod. A namespace's further ones are left to the scheduler.
const MOST_BANS: usize = 16;

#[derive(Default)]
pub(super) struct Anchors {
    /// By `namespace/name`, the volume of each claim that is bound.
    claims: HashMap<Name, Option<Name>>,
    /// By name, the volumes that only some nodes can reach.
    volumes: HashMap<Name, Arc<[NodeTerm]>>,
    /// By name, the zone, the region and the like of the nodes that have no GPU.
    topology: HashMap<Name, NodeLabels>,
    /// As of the last renewal.
    bans: Vec<Ban>,
}

/// An anti-affinity term of bound pods of one namespace, and where it keeps out the pods that it selects.
#[derive(PartialEq)]
struct Ban {
    namespace: Name,
    term: PodTerm,
    tie: Tie,
}

/// What has changed since the ties were last looked up.
pub(crate) struct NewTies {
    bans: Vec<Ban>,
    /// By UID.
    ties: Vec<(Name, Vec<Tie>)>,
}

/// The ties of the affinities that have been looked up, since replicas have the same.
type Found<'p> = HashMap<(&'p str, &'p [PodTerm], &'p [PodTerm], bool), Vec<Tie>>;

fn is_topology(key: &str) -> bool {
    key.contains("topology")
}

impl Anchors {
    pub fn set_node(&mut self, name: &str, labels: Option<&Labels>) {
        let Some(labels) = labels else { return drop(self.topology.remove(name)) };
        let labels: Labels =
            labels.iter().filter(|(key, _)| is_topology(key)).map(|(k, v)| (k.clone(), v.clone())).collect();
        self.topology.insert(name.into(), (&labels).into());
    }
}

impl Index {
    pub(crate) fn set_volume_claim(&mut self, key: &Name, claim: Option<VolumeClaimObject>) {
        match claim {
            Some(claim) => self.anchors.claims.insert(key.clone(), claim.volume()),
            None => self.anchors.claims.remove(key),
        };
    }

    pub(crate) fn set_volume(&mut self, name: &Name, volume: Option<VolumeObject>) {
        match volume.and_then(VolumeObject::node_affinity) {
            Some(terms) => self.anchors.volumes.insert(name.clone(), terms.into()),
            None => self.anchors.volumes.remove(name),
        };
    }

    /// The constraints of a pod that the watch has shown. A waiting pod is looked up at once, since it is planned within
    /// a moment. Any other keeps its ties until they are [renewed](Self::outdated_ties).
    pub(super) fn tied(&self, pod: &Pod) -> Arc<Constraints> {
        let ties = match self.pods.get(&pod.uid) {
            Some(known) => known.pod.constraints.ties.clone(),
            None if pod.node.is_none() => self.ties(pod, &self.anchors.bans, &mut Found::new()),
            None => Vec::new(),
        };
        match ties == pod.constraints.ties {
            true => pod.constraints.clone(),
            false => Arc::new(Constraints { ties, ..Constraints::clone(&pod.constraints) }),
        }
    }

    /// `None` if nothing has changed.
    pub(crate) fn outdated_ties(&self) -> Option<NewTies> {
        let (bans, mut found) = (self.bans(), Found::new());
        let changed = self.pods.values().map(|tracked| &tracked.pod).filter_map(|pod| {
            let ties = self.ties(pod, &bans, &mut found);
            (ties != pod.constraints.ties).then(|| (pod.uid.clone(), ties))
        });
        let ties = changed.collect_vec();
        (!ties.is_empty() || bans != self.anchors.bans).then_some(NewTies { bans, ties })
    }

    pub(crate) fn renew_ties(&mut self) {
        self.outdated_ties().into_iter().for_each(|ties| self.set_ties(ties));
    }

    pub(crate) fn set_ties(&mut self, NewTies { bans, ties }: NewTies) {
        self.anchors.bans = bans;
        for (uid, ties) in ties {
            let Some(tracked) = self.pods.get_mut(&uid) else { continue };
            let constraints = Arc::new(Constraints { ties, ..Constraints::clone(&tracked.pod.constraints) });
            Arc::make_mut(&mut tracked.pod).constraints = intern(&mut self.interner.constraints, constraints);
            let pod = tracked.pod.clone();
            if let Some(id) = pod.node.as_deref().and_then(|node| self.id(node)) {
                self.records[id]
                    .bound
                    .iter_mut()
                    .filter(|other| other.uid == uid)
                    .for_each(|other| *other = pod.clone());
                self.rebuild(id);
            }
        }
    }

    fn bans(&self) -> Vec<Ban> {
        let with_gpu = self.pods.values().map(|tracked| &tracked.pod).flat_map(|pod| {
            let terms = pod.dependencies.iter().flat_map(|own| &own.anti_affinity);
            terms.filter_map(|term| Some((pod.namespace(), term, pod.node.as_ref()?)))
        });
        let all = with_gpu.chain(self.others.anti_affinities());
        let nodes = all.map(|(namespace, term, node)| ((namespace, term), node)).into_group_map();
        let bans = nodes.into_iter().sorted().filter_map(|((namespace, term), nodes)| {
            Some(Ban { tie: self.apart(term, &nodes)?, namespace: namespace.into(), term: term.clone() })
        });
        bans.chunk_by(|ban| ban.namespace.clone())
            .into_iter()
            .flat_map(|(_, own)| own.take(MOST_BANS))
            .collect()
    }

    fn ties<'p>(&self, pod: &'p Pod, bans: &[Ban], found: &mut Found<'p>) -> Vec<Tie> {
        let banning = bans.iter().filter(|ban| ban.term.selects_pod(&ban.namespace, pod));
        let of_others = banning.map(|ban| ban.tie.clone());
        let Some(Dependencies { volume_claims, affinity, anti_affinity }) = pod.dependencies.as_deref()
        else {
            return of_others.collect();
        };
        let of_volumes = volume_claims.iter().filter_map(|claim| match self.anchors.claims.get(claim) {
            Some(volume) => Some(Tie::Volume(self.anchors.volumes.get(volume.as_ref()?)?.clone())),
            None => Some(Tie::UnknownVolume),
        });
        let key = (pod.namespace(), &affinity[..], &anti_affinity[..], pod.created.is_some());
        let of_pods = found.entry(key).or_insert_with(|| {
            let apart = anti_affinity
                .iter()
                .filter_map(|term| self.apart(term, &self.nodes_of_pods(pod, slice::from_ref(term))));
            self.near(pod, affinity).into_iter().chain(apart).collect()
        });
        of_volumes.chain(of_pods.iter().cloned()).chain(of_others).collect()
    }

    /// The scheduler counts the pods that match all the terms.
    fn near(&self, pod: &Pod, terms: &[PodTerm]) -> Vec<Tie> {
        if terms.is_empty() {
            return Vec::new();
        }
        let nodes = self.nodes_of_pods(pod, terms);
        let waiting = || self.waiting().any(|other| pod.must_be_near(&other.pod));
        // A manifest's pod may be near one that the files leave out, and any pod near one that has no node yet.
        if (nodes.is_empty() && pod.created.is_none()) || (pod.node.is_none() && waiting()) {
            return Vec::new();
        }
        let domains = |term: &PodTerm| {
            let values =
                nodes.iter().map(|node| self.domain(node, &term.topology_key)).collect::<Option<Vec<_>>>()?;
            let values = Arc::new(values.into_iter().flatten().map(Name::from).collect());
            Some(Tie::Within(Domains { key: term.topology_key.clone(), values }))
        };
        terms.iter().filter_map(domains).collect()
    }

    /// Keeps a pod out of the term's domains that have one of these nodes.
    fn apart(&self, term: &PodTerm, nodes: &[&Name]) -> Option<Tie> {
        let values: BTreeSet<Name> =
            nodes.iter().filter_map(|node| Some(self.domain(node, &term.topology_key)??.into())).collect();
        (!values.is_empty() && !term.needs_namespace_labels())
            .then(|| Tie::Outside(Domains { key: term.topology_key.clone(), values: values.into() }))
    }

    /// The nodes of the pods, with a GPU or without, that all of `pod`'s terms select.
    fn nodes_of_pods(&self, pod: &Pod, terms: &[PodTerm]) -> Vec<&Name> {
        let with_gpu = self.pods.values().map(|tracked| &tracked.pod);
        let with_gpu =
            with_gpu.filter(|other| terms.iter().all(|term| term.selects_pod(pod.namespace(), other)));
        let without = self.others.nodes_of(|namespace, labels| {
            terms.iter().all(|term| term.selects(pod.namespace(), namespace, |key| labels.get(key)))
        });
        with_gpu.filter_map(|other| other.node.as_ref()).chain(without).unique().collect()
    }

    /// The node's value for a topology key, or the inner `None` if it has none. The outer means that this is not known.
    fn domain(&self, node: &str, key: &str) -> Option<Option<&str>> {
        match self.site(node) {
            Some(site) => Some(site.node.domain(key)),
            None if key == HOSTNAME => Some(None),
            None => {
                self.anchors.topology.get(node).filter(|_| is_topology(key)).map(|labels| labels.get(key))
            }
        }
    }
}
