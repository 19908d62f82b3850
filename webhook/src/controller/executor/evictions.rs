//! Evicts pods: for a pod of higher priority, or to move them.

use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::{
    Api,
    api::ListParams,
    core::{Selector, SelectorExt},
};
use tailgate_api::pod::Pod;
use tailgate_plan::{Move, Outcome};

use crate::{
    Server,
    events::{Reason, reference},
    eviction::send,
};

/// Finds out, without evicting anyone, whether all the victims can go.
pub async fn check(server: &Server, victims: &[Arc<Pod>]) -> kube::Result<Outcome> {
    for victim in victims {
        if !send(&server.direct, victim, true).await? {
            return Ok(Outcome::Protected(victim.uid.clone()));
        }
    }
    // Each dry run sees the whole disruption budget, which the real evictions have to share.
    let mut by_namespace = victims.iter().into_group_map_by(|victim| victim.namespace());
    by_namespace.retain(|_, victims| victims.len() > 1);
    for (namespace, victims) in by_namespace {
        let budgets = Api::<PodDisruptionBudget>::namespaced(server.direct.clone(), namespace);
        for budget in budgets.list(&ListParams::default()).await? {
            let Some(Ok(selector)) = budget.spec.and_then(|spec| spec.selector).map(Selector::try_from)
            else {
                continue;
            };
            let allowed = budget.status.and_then(|status| usize::try_from(status.disruptions_allowed).ok());
            let mut covered =
                victims.iter().filter(|pod| pod.started && selector.matches(&pod.template.labels));
            if let Some(excess) = covered.nth(allowed.unwrap_or(0)) {
                return Ok(Outcome::Protected(excess.uid.clone()));
            }
        }
    }
    Ok(Outcome::Done)
}

pub async fn evict(server: &Server, pod: &Pod, victim: &Pod) -> kube::Result<Outcome> {
    if !send(&server.direct, victim, false).await? {
        return Ok(Outcome::Protected(victim.uid.clone()));
    }
    let node = victim.node.as_deref().unwrap_or_default();
    server.metrics.evictions.inc();
    tracing::info!(%victim, %pod, node, "evicted");
    let hides = server.watched.read().rules().settings().hide_other_namespaces;
    let named = |other: &Pod| match hides && pod.namespace() != victim.namespace() {
        true => "a pod of another namespace".to_owned(),
        false => other.to_string(),
    };
    let to_victim = format!(
        "Evicted from {node} for {}, which has a higher priority and could not share its GPU with it.",
        named(pod)
    );
    let to_pod = format!("Evicted {} from {node}, and kept the place.", named(victim));
    tokio::join!(
        server.announce(reference(victim), Reason::Preempted, &to_victim),
        server.announce(reference(pod), Reason::Preempting, &to_pod),
    );
    Ok(Outcome::Done)
}

pub async fn move_pod(server: &Server, step: &Move) -> kube::Result<Outcome> {
    if !send(&server.direct, &step.pod, false).await? {
        return Ok(Outcome::Protected(step.pod.uid.clone()));
    }
    tracing::info!(pod = %step.pod, from = %step.from, to = %step.to, reason = step.reason, "moved");
    server.announce(reference(&step.pod), Reason::Moved, &step.announcement()).await;
    Ok(Outcome::Done)
}
