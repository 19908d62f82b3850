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
    Taint(Name),
    Cordoned,
    NoFreeReplica,
    /// The node's agent or device plugin is restarting. The scheduler cannot see that.
    Restarting,
    /// The node's ledger could not be read, so a pod may be on its way there that nobody knows of.
    LostLedger,
}

impl Obstacle {
    /// Whether the obstacle passes by itself, so that the pod could get this node one day.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Cordoned | Self::NoFreeReplica | Self::Restarting | Self::LostLedger => true,
            Self::Taint(key) => key.starts_with("node.kubernetes.io/"),
            Self::NoResource(_)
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
