//! Asks Prometheus for the real latency of each budget's pods, and writes the answer to the budget's status.
//!
//! Verdicts read the status and never Prometheus, so no review waits for it.

mod credentials;
mod prometheus;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use itertools::Itertools;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tailgate_api::{
    budget::{Budget, DegradationBudget, Observe, Observed},
    pod::Pod,
    units::{Millis, Span},
};
use tailgate_model::Limit;
use tailgate_verdict::{judge::Judge, site::Site};

use self::prometheus::Prometheus;
use super::WRITERS;
use crate::{
    Server, blocking,
    events::{Reason, reference},
};

const TICK: Duration = Duration::from_secs(1);
/// A budget is looked at ten times in its window, and at least this often.
const LONGEST_PERIOD: Duration = Duration::from_secs(30);

pub async fn run(server: &Arc<Server>) {
    let mut asked = HashMap::<String, (Arc<Budget>, Instant)>::new();
    let mut prometheus = Prometheus::new("");
    loop {
        tokio::time::sleep(TICK).await;
        let rules = server.watched.read().rules().clone();
        if prometheus.url != rules.settings().prometheus.url {
            prometheus = Prometheus::new(&rules.settings().prometheus.url);
            asked.clear();
        }
        let period =
            |budget: &Budget| budget.spec.observe.as_ref().map(|o| LONGEST_PERIOD.min(o.window.0 / 10));
        asked.retain(|_, (budget, when)| period(budget).is_some_and(|period| when.elapsed() < period));
        let observing = rules.budgets().filter(|budget| budget.spec.observe.is_some());
        let due = observing
            .filter(|budget| asked.get(&budget.to_string()).is_none_or(|(was, _)| was.spec != budget.spec))
            .cloned()
            .collect_vec();
        asked.extend(due.iter().map(|budget| (budget.to_string(), (budget.clone(), Instant::now()))));
        stream::iter(due).for_each_concurrent(WRITERS, |budget| refresh(server, &prometheus, budget)).await;

        for budget in no_longer_observed(server) {
            write(server, &budget, Value::Null).await;
        }
    }
}

async fn refresh(server: &Arc<Server>, prometheus: &Prometheus, budget: Arc<Budget>) {
    let Some(observe) = &budget.spec.observe else { return };
    let answer = prometheus.buckets(observe, &budget.namespace).await;
    let pods = limits(server, budget.clone()).await;
    let before = written(server, &budget).unwrap_or_default();
    let sighting = |(pod, limit): &(Arc<Pod>, Option<Duration>)| {
        Some(answer.as_ref().ok()?.get(&*pod.name)?.sighting(budget.spec.percentile, *limit))
    };
    let sightings = pods.iter().map(|limited| (&*limited.0.name, sighting(limited))).collect_vec();
    let mut observed = Observed::of(&sightings, &before.over_budget, budget.measure());
    if let Err(why) = &answer {
        // An administrator who takes the URL away ends the watch, and with it what it found.
        let still_over = if prometheus.url.is_empty() { Vec::new() } else { observed.over_budget };
        observed = Observed::unavailable(why, still_over);
    }
    let Observed { latency, over_budget, reason, message } = &observed;
    let patch =
        json!({ "latency": latency, "overBudget": over_budget, "reason": reason, "message": message });
    if observed == before || !write(server, &budget, patch).await {
        return;
    }
    for ((pod, limit), (name, sighting)) in pods.iter().zip(&sightings) {
        let [was_over, is_over] = [&before, &observed].map(|o| o.over_budget.iter().any(|over| over == name));
        let Some((sighting, limit)) = sighting.zip(*limit).filter(|_| was_over != is_over) else { continue };
        let (reason, outcome) = match is_over {
            true => (Reason::ObservedOverBudget, "Its GPU takes no new neighbours meanwhile."),
            false => (Reason::WithinBudget, "Its GPU may take new neighbours again."),
        };
        let figure = sighting.figure(budget.measure());
        let message = format!("Observed at {figure}; budget {budget} allows {}. {outcome}", Millis(limit));
        server.announce(reference(pod), reason, &message).await;
    }
}

/// Whether the requests of the last `window` show that a pod is no longer over its budget. No answer is no proof.
pub(super) async fn has_recovered(
    server: &Arc<Server>,
    budget: &Arc<Budget>,
    pod: &Pod,
    window: Duration,
) -> bool {
    let Some(observe) = budget.spec.observe.clone() else { return false };
    let prometheus = Prometheus::new(&server.watched.read().rules().settings().prometheus.url);
    let answer = prometheus.buckets(&Observe { window: Span(window), ..observe }, &budget.namespace).await;
    let limit = limits(server, budget.clone()).await.into_iter().find(|(other, _)| other.uid == pod.uid);
    let sighting = answer.ok().zip(limit).and_then(|(answer, (_, limit))| {
        Some(answer.get(&*pod.name)?.sighting(budget.spec.percentile, Some(limit?)))
    });
    Observed::of(&[(&pod.name, sighting)], &[pod.name.to_string()], budget.measure()).over_budget.is_empty()
}

/// The selected pods that have a node, each with the highest latency that the budget allows it.
async fn limits(server: &Arc<Server>, budget: Arc<Budget>) -> Vec<(Arc<Pod>, Option<Duration>)> {
    let (rules, pods) = {
        let index = server.watched.read();
        let bound =
            index.records().iter().flat_map(|record| record.bound().iter().map(move |pod| (record, pod)));
        let selected = bound.filter(|(_, pod)| !pod.terminating && budget.selects(&pod.template));
        let pods = selected.filter_map(|(record, pod)| Some((record.site()?.clone(), pod.clone())));
        (index.rules().clone(), pods.collect_vec())
    };
    let server = server.clone();
    blocking(move || {
        let judge = Judge::thorough(&rules, &server.predictor);
        let by_df = |site: &Site, pod: &Pod| {
            let df = budget.spec.max_df?;
            let alone = judge.standing_by(&site.vacated().with(pod), pod, budget.measure());
            Duration::try_from_secs_f64(alone.forecast?.prediction.solo?.as_secs_f64() * df.get()).ok()
        };
        let limit =
            |site: &Site, pod: &Pod| by_df(site, pod).into_iter().chain(Limit::of(&budget).latency).min();
        pods.into_iter().map(|(site, pod)| (pod.clone(), limit(&site, &pod))).collect()
    })
    .await
}

/// The budgets that have lost their `observe`, and still have its status.
fn no_longer_observed(server: &Server) -> Vec<Arc<Budget>> {
    let index = server.watched.read();
    let has_status = |budget: &&Arc<Budget>| {
        let record = index.rulebook().budget(&budget.namespace, &budget.name);
        record.is_some_and(|record| record.status.observed.is_some())
    };
    index
        .rules()
        .budgets()
        .filter(|budget| budget.spec.observe.is_none())
        .filter(has_status)
        .cloned()
        .collect()
}

fn written(server: &Server, budget: &Budget) -> Option<Observed> {
    server.watched.read().rulebook().budget(&budget.namespace, &budget.name)?.status.observed.clone()
}

async fn write(server: &Server, budget: &Budget, observed: Value) -> bool {
    let budgets = Api::<DegradationBudget>::namespaced(server.client.clone(), &budget.namespace);
    let patch = Patch::Merge(json!({ "status": { "observed": observed } }));
    let params = PatchParams::default();
    let written = budgets.patch_status(&budget.name, &params, &patch);
    server.attempt("budget", (&budget.namespace, &budget.name), written).await.is_some()
}
