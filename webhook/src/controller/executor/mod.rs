//! Runs the planner, carries out its actions, and tells it what came of each. It has no rules of its own.
//!
//! Every action is a task by itself, so a slow or failing call delays only the pod that it is for.

mod markers;
mod rollout;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tailgate_api::{ledger::Claim, settings::Rebalancing};
use tailgate_plan::{Action, Goal, MoveEvent, Outcome, Planner, rebalance};
use tailgate_verdict::{judge::Judge, site::Site};
use tokio::{task::JoinSet, time::sleep};

use super::status::notes;
use crate::{
    Server, blocking,
    events::{self, Reason, reference},
    evictions,
    ledger::Commit,
    steering::{lift_gate, set_avoidance, set_nomination},
};

/// A call that has not ended by then has failed.
const TIMEOUT: Duration = Duration::from_secs(40);
/// The least pause between two steps. The events of that time share a step.
const LEAST_REST: Duration = Duration::from_millis(3);
/// After a step that only follows events, the planner rests this many times as long, up to the longest.
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_millis(100);

pub async fn run(server: &Arc<Server>) {
    let (mut changes, mut planner) = (server.watched.changes(), Planner::default());
    let (mut running, mut was_at_rest) = (JoinSet::<(Action, Outcome)>::new(), false);
    loop {
        let world = {
            let index = server.watched.read();
            changes.mark_unchanged();
            let is_at_rest = index.is_at_rest() && index.rules().settings().rebalance == Rebalancing::Never;
            let was_at_rest = std::mem::replace(&mut was_at_rest, is_at_rest);
            (!(was_at_rest && is_at_rest)).then(|| index.world())
        };
        let mut wake_after = Duration::from_secs(60);
        if let Some(world) = world {
            let (started, shared) = (Instant::now(), server.clone());
            let plan = move || (planner.step(&world, &shared.predictor, Timestamp::now()), world, planner);
            let (step, world);
            (step, world, planner) = blocking(plan).await;
            for action in step.actions {
                running.spawn(attempt(server.clone(), action));
            }
            super::gauges::held::show(&server.metrics, &world.rules, &step.held);
            server.metrics.moves_wanted.set(step.moves_wanted as i64);
            server.metrics.moves.inc_by(step.moves_made as u64);
            wake_after = step.wake_after;
            sleep((started.elapsed() * REST).min(LONGEST_REST).min(wake_after).max(LEAST_REST)).await;
            wake_after = wake_after.saturating_sub(started.elapsed());
        }
        let first = tokio::select! {
            Some(ended) = running.join_next() => Some(ended),
            _ = changes.changed() => None,
            () = sleep(wake_after) => None,
        };
        for ended in first.into_iter().chain(std::iter::from_fn(|| running.try_join_next())) {
            match ended.map_err(tokio::task::JoinError::try_into_panic) {
                Ok((action, outcome)) => planner.report(&action, &outcome, Timestamp::now()),
                Err(Ok(panic)) => std::panic::resume_unwind(panic),
                // The runtime is shutting down.
                Err(Err(_)) => return,
            }
        }
    }
}

async fn attempt(server: Arc<Server>, action: Action) -> (Action, Outcome) {
    let outcome = match tokio::time::timeout(TIMEOUT, carry_out(&server, &action)).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(error)) => Outcome::Failed(tailgate_cluster::describe_error(&error)),
        Err(_) => Outcome::Failed("the API server did not answer in time".into()),
    };
    let what = match action {
        Action::Claim { .. } => "ledger",
        Action::Nominate { .. } | Action::Withdraw { .. } => "nomination",
        Action::Mark { .. } => "marker",
        Action::Ungate { .. } => "gate",
        Action::Announce { .. } => "event",
        Action::Eviction { .. } => "eviction",
        Action::FindMoves { .. } => "moves",
        Action::Avoid { .. }
        | Action::Note { .. }
        | Action::ReadRollout { .. }
        | Action::AnnounceMove { .. } => "pod",
    };
    if let Outcome::Failed(cause) = &outcome {
        server.count_failure(what, cause);
    }
    (action, outcome)
}

async fn carry_out(server: &Arc<Server>, action: &Action) -> kube::Result<Outcome> {
    let client = &server.direct;
    match action {
        Action::Claim { site, claims } => return set_claims(server, site, claims).await,
        Action::Mark { node, keys } => return markers::set(server, node, keys).await,
        Action::ReadRollout { pod, replaced, .. } => return rollout::read(server, pod, replaced).await,
        Action::Eviction { call, purpose } => return evictions::carry_out(server, call, purpose).await,
        Action::FindMoves { goal } => return Ok(find_moves(server.clone(), goal.clone()).await),

        Action::AnnounceMove { pod, event: MoveEvent::Failed, text } => {
            tracing::warn!(%pod, text, "a move failed");
            server.metrics.move_failures.inc();
            server.announce(reference(pod), Reason::MoveFailed, text).await
        }
        Action::AnnounceMove { pod, event: MoveEvent::Proposed, text } => {
            server.announce(reference(pod), Reason::WouldMove, text).await
        }
        Action::Nominate { pod, node } => set_nomination(client, pod.into(), Some(node)).await?,
        Action::Withdraw { pod, .. } => set_nomination(client, pod.into(), None).await?,
        Action::Avoid { pod, gpus } => set_avoidance(client, pod.into(), gpus).await?,
        Action::Ungate { pod } => {
            super::scope::list(server, pod).await;
            lift_gate(client, pod.into()).await?
        }
        Action::Note { pod, ruling, explanation } => {
            notes::annotate(server, pod, [Some(ruling.as_str()), None, Some(explanation), None]).await?
        }
        Action::Announce { pod, explanation, .. } => {
            events::send(&server.client, reference(pod), Reason::Held, explanation).await?
        }
    }
    Ok(Outcome::Done)
}

async fn find_moves(server: Arc<Server>, goal: Goal) -> Outcome {
    let world = server.watched.read().world();
    let find = move || rebalance(&Judge::thorough(&world.rules, &server.predictor), &world, &goal).moves;
    Outcome::Moves(blocking(find).await)
}

/// The claims were judged on `site`, so they are written only while the node is still that.
async fn set_claims(server: &Server, site: &Site, claims: &[Claim]) -> kube::Result<Outcome> {
    let _lock = server.ledger_locks.lock(&site.node.name).await;
    let Some(mut edit) = server.edit_ledger(&site.node.name).filter(|edit| *edit.site == *site) else {
        return Ok(Outcome::Stale);
    };
    edit.spec.claims = claims.to_vec();
    Ok(if server.commit(edit).await? == Commit::Done { Outcome::Done } else { Outcome::Stale })
}
