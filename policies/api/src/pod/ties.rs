//! The nodes that other objects tie a pod to: its volumes, and the pods that it must be near to or apart from.

use std::{collections::BTreeSet, sync::Arc};

use serde::Deserialize;

use super::{NodeTerm, Obstacle, Pod};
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
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodTerm {
    pub label_selector: Option<Selector>,
    /// With neither these nor a selector, the term is about the pod's own namespace.
    pub namespaces: Option<Vec<Name>>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Name,
}

impl PodTerm {
    /// Whether this term, of a pod in the namespace `own`, selects a pod of that namespace with these labels.
    pub fn selects<'l>(&self, own: &str, namespace: &str, label: impl Fn(&str) -> Option<&'l str>) -> bool {
        let is_in_scope = match self.namespaces.as_deref().unwrap_or_default() {
            _ if self.namespace_selector.is_some() => true,
            [] => namespace == own,
            listed => listed.iter().any(|name| **name == *namespace),
        };
        is_in_scope && self.label_selector.as_ref().is_some_and(|selector| selector.selects_by(label))
    }

    /// Whether that depends on the labels of namespaces, which tailgate does not read.
    pub fn needs_namespace_labels(&self) -> bool {
        self.namespace_selector.as_ref().is_some_and(|selector| *selector != Selector::default())
    }

    pub fn selects_pod(&self, own: &str, other: &Pod) -> bool {
        self.selects(own, other.namespace(), |key| other.template.labels.get(key).map(String::as_str))
    }
}

impl Pod {
    /// Whether it has a required affinity, and the other pod meets all its terms.
    pub fn must_be_near(&self, other: &Self) -> bool {
        self.dependencies.as_deref().is_some_and(|Dependencies { affinity, .. }| {
            !affinity.is_empty() && affinity.iter().all(|term| term.selects_pod(self.namespace(), other))
        })
    }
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
