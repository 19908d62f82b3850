//! What the server has written in one namespace. Reading it takes no right outside that namespace.

use itertools::Itertools;
use kube::{Api, Client, ResourceExt, core::DeserializeGuard};
use serde::Serialize;
use tailgate_api::{Name, budget::DegradationBudget, keys, pod::Pod};

use crate::{LiveError, each, object::PodObject};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WrittenPod {
    pub namespace: Name,
    pub name: Name,
    pub node: Option<Name>,
    pub slots: u32,
    /// `None` if the server has not seen the pod.
    pub verdict: Option<String>,
    pub predicted_df: Option<String>,
    pub explanation: Option<String>,
    #[serde(skip)]
    pub pod: Pod,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WrittenBudget {
    pub name: String,
    pub pods: u32,
    pub over_budget: u32,
    pub worst_df: Option<String>,
    /// The reason of its condition `Met`.
    pub state: Option<String>,
}

/// The GPU pods that have not finished.
pub async fn pods(client: &Client, namespace: &str) -> Result<Vec<WrittenPod>, LiveError> {
    let mut pods = Vec::new();
    let visit = |object: PodObject| {
        let Some((pod, _)) = object.gpu_pod().filter(|_| !object.is_finished()) else { return };
        let written = |key: &str| object.metadata.annotations().get(key).cloned();
        pods.push(WrittenPod {
            namespace: pod.template.namespace.clone(),
            name: pod.name.clone(),
            node: pod.node.clone(),
            slots: pod.template.slots.iter().fold(0, |sum, (_, slots)| slots.saturating_add(sum)),
            verdict: written(keys::VERDICT),
            predicted_df: written(keys::PREDICTED_DF),
            explanation: written(keys::EXPLANATION).map(|text| without_other_namespaces(&text, namespace)),
            pod,
        });
    };
    each(Api::namespaced(client.clone(), namespace), visit)
        .await
        .map_err(|error| LiveError::new("pods", error))?;
    Ok(pods)
}

pub async fn budgets(client: &Client, namespace: &str) -> Result<Vec<WrittenBudget>, LiveError> {
    let mut budgets = Vec::new();
    let visit = |object: DeserializeGuard<DegradationBudget>| {
        let (name, status) =
            (object.name_any(), object.0.ok().and_then(|budget| budget.status).unwrap_or_default());
        let state = status.conditions.into_iter().next().map(|met| met.reason);
        budgets.push(WrittenBudget {
            name,
            pods: status.pods,
            over_budget: status.over_budget,
            worst_df: status.worst_df,
            state,
        });
    };
    let listed = each(Api::namespaced(client.clone(), namespace), visit).await;
    listed.map_err(|error| LiveError::new("degradationbudgets", error))?;
    Ok(budgets)
}

/// An explanation without the names of other namespaces' pods and budgets.
pub fn without_other_namespaces(explanation: &str, own: &str) -> String {
    // The prefix of a label or a resource has a dot, and the scheduler's `0/3` has no letter.
    let is_namespace = |text: &str| {
        text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
            && text.chars().any(|c| c.is_ascii_lowercase())
    };
    let hide = |word: &str| {
        let name = word.trim_matches(|c: char| !c.is_ascii_alphanumeric());
        match name.split_once('/') {
            Some((namespace, _)) if namespace != own && is_namespace(namespace) => {
                word.replace(name, "<another namespace's>")
            }
            _ => word.to_owned(),
        }
    };
    // The scheduler's message names no pod, and has words such as `affinity/selector`.
    let line = |line: &str| {
        if line.starts_with("The scheduler says") { line.into() } else { line.split(' ').map(hide).join(" ") }
    };
    explanation.split('\n').map(line).join("\n")
}
