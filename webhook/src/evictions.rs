//! Makes the planner's calls to the Eviction API, and tells those concerned why a pod was evicted.

use tailgate_api::pod::Pod;
use tailgate_cluster::eviction::{Eviction, EvictionClient};
use tailgate_plan::{EvictionCall, Outcome, Purpose};

use crate::{
    Server,
    events::{Reason, reference},
};

pub async fn carry_out(server: &Server, call: &EvictionCall, purpose: &Purpose) -> kube::Result<Outcome> {
    let outcome = send(&server.evictions, call, purpose).await?;
    if let (EvictionCall::Evict(victim), Outcome::Done) = (call, &outcome) {
        match purpose {
            Purpose::Preemption(pod) => {
                announce_preemption(
                    server,
                    pod,
                    victim,
                    "has a higher priority and could not share its GPU with it",
                )
                .await
            }
            Purpose::Reclaim(pod) => {
                announce_preemption(
                    server,
                    pod,
                    victim,
                    "is a server and needs the place that it had borrowed",
                )
                .await
            }
            Purpose::Move(step) => {
                tracing::info!(pod = %victim, from = %step.from, to = %step.to, reason = step.reason, "moved");
                server.announce(reference(victim), Reason::Moved, &step.announcement()).await;
            }
        }
    }
    Ok(outcome)
}

pub async fn send(client: &EvictionClient, call: &EvictionCall, purpose: &Purpose) -> kube::Result<Outcome> {
    let eviction = match call {
        EvictionCall::DryRun(victims) if matches!(purpose, Purpose::Move(_)) => {
            client.check_move(victims).await?
        }
        EvictionCall::DryRun(victims) => client.check(victims).await?,
        EvictionCall::Evict(victim) => client.evict(victim).await?,
    };
    Ok(match eviction {
        Eviction::Allowed => Outcome::Done,
        Eviction::Refused(uid) => Outcome::Protected(uid),
    })
}

async fn announce_preemption(server: &Server, pod: &Pod, victim: &Pod, why: &str) {
    let node = victim.node.as_deref().unwrap_or_default();
    server.metrics.evictions.inc();
    tracing::info!(%victim, %pod, node, "evicted");
    let hides = server.watched.read().rules().settings().hide_other_namespaces;
    let named = |other: &Pod| match hides && pod.namespace() != victim.namespace() {
        true => "a pod of another namespace".to_owned(),
        false => other.to_string(),
    };
    let to_victim = format!("Evicted from {node} for {}, which {why}.", named(pod));
    let to_pod = format!("Evicted {} from {node}, and kept the place.", named(victim));
    tokio::join!(
        server.announce(reference(victim), Reason::Preempted, &to_victim),
        server.announce(reference(pod), Reason::Preempting, &to_pod),
    );
}
