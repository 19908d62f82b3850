//! The nodes that a pod's own spec rules out, by the scheduler's rules.

use serde::Deserialize;

use super::Tie;
use crate::{
    Labels, Name,
    node::{Node, Taint},
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Constraints {
    pub tolerations: Vec<Toleration>,
    pub node_selector: Labels,
    /// Required node affinity: one of the terms must match.
    pub node_affinity: Option<Vec<NodeTerm>>,
    pub ties: Vec<Tie>,
}

impl Constraints {
    /// Rules out the nodes that match none of the terms, too.
    pub fn confine_to(&mut self, terms: Vec<NodeTerm>) {
        let both = |own: &Vec<NodeTerm>| own.iter().flat_map(|a| terms.iter().map(|b| a.and(b))).collect();
        self.node_affinity = self.node_affinity.as_ref().map(both).or(Some(terms));
    }

    /// What keeps the pod off this node, whoever runs there.
    pub fn obstacle(&self, node: &Node) -> Option<Obstacle> {
        if self.node_selector.iter().any(|(key, value)| node.labels.get(key) != Some(value.as_str())) {
            return Some(Obstacle::NodeSelector);
        }
        if self.node_affinity.as_ref().is_some_and(|terms| !terms.iter().any(|term| term.matches(node))) {
            return Some(Obstacle::NodeAffinity);
        }
        if let Some(obstacle) = self.ties.iter().find_map(|tie| tie.obstacle(node)) {
            return Some(obstacle);
        }
        let taint = node.taints.iter().find(|taint| !self.tolerations.iter().any(|t| t.tolerates(taint)))?;
        Some(if taint.is_cordon() { Obstacle::Cordoned } else { Obstacle::Taint(taint.key.as_str().into()) })
    }
}

/// What keeps a pod off a node with or without tailgate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Obstacle {
    /// The node does not offer this resource, or never as much of it.
    NoResource(Name),
    NodeSelector,
    NodeAffinity,
    Volume,
    /// A required affinity or anti-affinity for other pods.
    PodAffinity,
    /// The node has one of the pod's own replicas, and their anti-affinity keeps them apart.
    OwnReplica,
    Taint(Name),
    Cordoned,
    NoFreeReplica,
    /// The node's stack has no GPU with room for what the pod books.
    Booked {
        /// The pod names no amount of memory, and so books all of a GPU's.
        books_all: bool,
    },
    /// The node's device plugin fails a container that asks for more than one replica. The scheduler cannot see that.
    OneReplicaOnly,
    /// The node's agent or device plugin is restarting. The scheduler cannot see that.
    Restarting,
    /// The node's ledger could not be read, so a pod may be on its way there that nobody knows of.
    LostLedger,
}

impl Obstacle {
    /// Other pods have taken the node's GPUs.
    pub fn is_full(&self) -> bool {
        matches!(self, Self::NoFreeReplica | Self::Booked { .. })
    }

    /// Whether the obstacle passes by itself, so that the pod could get this node one day.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::OwnReplica
            | Self::Cordoned
            | Self::NoFreeReplica
            | Self::Booked { .. }
            | Self::Restarting
            | Self::LostLedger => true,
            Self::Taint(key) => key.starts_with("node.kubernetes.io/"),
            Self::NoResource(_)
            | Self::OneReplicaOnly
            | Self::NodeSelector
            | Self::NodeAffinity
            | Self::Volume
            | Self::PodAffinity => false,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
pub struct Toleration {
    pub key: Option<String>,
    pub operator: Option<String>,
    pub value: Option<String>,
    pub effect: Option<String>,
}

impl Toleration {
    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        let covers =
            |ours: &Option<String>, theirs: &str| ours.as_ref().is_none_or(|s| s.is_empty() || s == theirs);
        let value = self.value.as_deref().unwrap_or_default();
        covers(&self.effect, &taint.effect)
            && covers(&self.key, &taint.key)
            && match self.operator.as_deref() {
                Some("Exists") => true,
                Some(operator @ ("Gt" | "Lt")) => compares(&taint.value, operator, value),
                _ => value == taint.value,
            }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeTerm {
    pub match_expressions: Option<Vec<NodeRequirement>>,
    /// The only field that Kubernetes allows here is `metadata.name`.
    pub match_fields: Option<Vec<NodeRequirement>>,
}

impl NodeTerm {
    pub fn of_labels(requirements: Vec<NodeRequirement>) -> Self {
        Self { match_expressions: Some(requirements), match_fields: None }
    }

    /// The term that matches the nodes that both do.
    fn and(&self, other: &Self) -> Self {
        let all = |a: &Option<Vec<_>>, b| Some(a.iter().chain(b).flatten().cloned().collect());
        Self {
            match_expressions: all(&self.match_expressions, &other.match_expressions),
            match_fields: all(&self.match_fields, &other.match_fields),
        }
    }

    pub fn matches(&self, node: &Node) -> bool {
        let labels = self.match_expressions.iter().flatten().map(|r| r.holds(node.labels.get(&r.key)));
        let fields = self.match_fields.iter().flatten().map(|r| r.holds(Some(&node.name)));
        // An empty term matches no node.
        labels.chain(fields).reduce(|a, b| a && b).unwrap_or(false)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct NodeRequirement {
    pub key: String,
    pub operator: String,
    pub values: Option<Vec<String>>,
}

impl NodeRequirement {
    pub fn equal(key: &str, value: &str) -> Self {
        Self { key: key.into(), operator: "In".into(), values: Some(vec![value.into()]) }
    }

    pub fn exists(key: &str) -> Self {
        Self { key: key.into(), operator: "Exists".into(), values: None }
    }

    fn holds(&self, value: Option<&str>) -> bool {
        let mut values = self.values.iter().flatten();
        match self.operator.as_str() {
            "In" => values.any(|listed| Some(listed.as_str()) == value),
            "NotIn" => values.all(|listed| Some(listed.as_str()) != value),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            operator => {
                value.zip(values.next()).is_some_and(|(value, bound)| compares(value, operator, bound))
            }
        }
    }
}

fn compares(value: &str, operator: &str, bound: &str) -> bool {
    match (value.parse::<i64>(), operator, bound.parse::<i64>()) {
        (Ok(value), "Gt", Ok(bound)) => value > bound,
        (Ok(value), "Lt", Ok(bound)) => value < bound,
        _ => false,
    }
}
