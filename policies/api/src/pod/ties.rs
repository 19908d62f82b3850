//! The nodes that other objects tie a pod to: its volumes, and the pods that it must be near to or apart from.

use std::{collections::BTreeSet, sync::Arc};

use serde::Deserialize;

use super::{NodeTerm, Obstacle};
use crate::{Name, budget::Selector, node::Node};

/// What a pod's spec says of other objects. The index looks them up, and gives the pod its [`Tie`]s.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Dependencies {
    /// Its PersistentVolumeClaims, each as `namespace/name`.
    pub volume_claims: Vec<Name>,
    pub affinity: Vec<PodTerm>,
    /// The required terms, less tailgate's own and the usual one against the pod's replicas.
    pub anti_affinity: Vec<PodTerm>,
}

/// A required term of a pod affinity or anti-affinity.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodTerm {
    pub label_selector: Option<Selector>,
    /// With neither these nor a selector, the term is about the pod's own namespace.
    pub namespaces: Option<Vec<Name>>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Name,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Tie {
    /// The node affinity of a bound volume: one of the terms must match.
    Volume(Arc<[NodeTerm]>),
    /// One of its PersistentVolumeClaims is not known. That rules out no node here, but the scheduler may rule out all.
    UnknownVolume,
    Within(Domains),
    Outside(Domains),
}

/// The nodes that have one of these values for a label.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Domains {
    pub key: Name,
    pub values: Arc<BTreeSet<Name>>,
}

impl Tie {
    pub(super) fn obstacle(&self, node: &Node) -> Option<Obstacle> {
        match self {
            Self::Volume(terms) => (!terms.iter().any(|term| term.matches(node))).then_some(Obstacle::Volume),
            Self::UnknownVolume => None,
            Self::Within(domains) => (!domains.contain(node)).then_some(Obstacle::PodAffinity),
            Self::Outside(domains) => domains.contain(node).then_some(Obstacle::PodAffinity),
        }
    }
}

impl Domains {
    fn contain(&self, node: &Node) -> bool {
        node.domain(&self.key).is_some_and(|value| self.values.contains(value))
    }
}
