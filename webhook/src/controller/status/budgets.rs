//! The status of each budget: whom it covers, and whether it holds.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::ObjectReference,
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, ObjectMeta, Patch, PatchParams},
    core::DeserializeGuard,
};
use serde_json::json;
use tailgate_api::{
    Name,
    budget::{Budget, BudgetStatus, DegradationBudget},
    list,
    pod::Pod,
    units::{Millis, rounded_up},
};
use tailgate_cluster::index::{BudgetRecord, Index, NodeId};
use tailgate_verdict::{
    rules::Rules,
    words::{self, Ruling},
};

use super::{node::Covered, notes::is_marked};
use crate::{Server, events::Reason};

/// A budget's namespace and name.
type Key = (Name, Name);

/// The status, reason and message of the condition `Met`.
type Met = (&'static str, &'static str, String);

fn unguarded() -> Met {
    let message = "Tailgate is paused or uninstalled, so the budget is not enforced, and its counts may be out of date.";
    ("Unknown", "NotGuarded", message.into())
}

fn key(budget: &Budget) -> Key {
    (budget.namespace.clone(), budget.name.clone())
}

/// The pods under each budget. Only the statuses of budgets whose pods have changed are worked out again.
#[derive(Default)]
pub struct Budgets {
    bound: HashMap<Key, HashMap<NodeId, Vec<Covered>>>,
    by_node: HashMap<NodeId, Vec<Key>>,
    waiting: HashMap<Key, Vec<Arc<Pod>>>,
    due: BTreeSet<Key>,
    rules: Arc<Rules>,
    uncovered: usize,
    is_guarding: bool,
}

impl Budgets {
    pub fn set_node(&mut self, node: NodeId, covered: Vec<Covered>) {
        for key in self.by_node.remove(&node).into_iter().flatten() {
            if self.bound.get_mut(&key).is_some_and(|nodes| nodes.remove(&node).is_some() && nodes.is_empty())
            {
                self.bound.remove(&key);
            }
            self.due.insert(key);
        }
        for (key, mut covered) in covered.into_iter().into_group_map_by(|covered| key(&covered.budget)) {
            covered.shrink_to_fit();
            self.by_node.entry(node).or_default().push(key.clone());
            self.bound.entry(key.clone()).or_default().insert(node, covered);
            self.due.insert(key);
        }
    }

    pub async fn write(&mut self, server: &Server) {
        self.follow(&server.watched.read());
        for key in std::mem::take(&mut self.due) {
            let Some(status) = self.changed_status(&server.watched.read(), &key) else { continue };
            let news = news(&server.watched.read(), &key, &status);
            let written = write_status(&server.client, (&key.0, &key.1), status);
            if server.attempt("budget", (&key.0, &key.1), written).await.is_some()
                && let Some((about, reason, message)) = news
            {
                server.announce(about, reason, &message).await;
            }
            // It stays due until the watch shows the status that it should have.
            self.due.insert(key);
        }
    }

    /// Finds the budgets that are due for another reason than their bound pods.
    fn follow(&mut self, index: &Index) {
        let mut waiting = HashMap::<Key, Vec<Arc<Pod>>>::new();
        for pod in index.waiting().map(|tracked| &tracked.pod) {
            for budget in &index.rules().policy(&pod.template).budgets {
                waiting.entry(key(budget)).or_default().push(pod.clone());
            }
        }
        self.due.extend(self.waiting.keys().chain(waiting.keys()).cloned());
        self.waiting = waiting;

        let uncovered = index.uncovered().len();
        let all = !Arc::ptr_eq(&self.rules, index.rules())
            || (self.uncovered, self.is_guarding) != (uncovered, index.is_guarding());
        (self.rules, self.uncovered, self.is_guarding) =
            (index.rules().clone(), uncovered, index.is_guarding());
        let is_due = |record: &&BudgetRecord| {
            all || record
                .status
                .conditions
                .first()
                .is_none_or(|met| met.observed_generation != record.metadata.generation)
        };
        let named = |BudgetRecord { metadata, .. }: &BudgetRecord| {
            Some((metadata.namespace.as_deref()?.into(), metadata.name.as_deref()?.into()))
        };
        self.due.extend(index.rulebook().budgets().filter(is_due).filter_map(named));
    }

    fn changed_status(&self, index: &Index, key: &Key) -> Option<BudgetStatus> {
        let record = index.rulebook().budget(&key.0, &key.1)?;
        let budget = index.rules().budget(&key.0, &key.1).map(|budget| &**budget);
        let covered = self.bound.get(key).into_iter().flat_map(HashMap::values).flatten().collect_vec();
        // An assessment under earlier rules is about to be redone.
        if !Arc::ptr_eq(&self.rules, index.rules())
            || covered.iter().any(|covered| Some(&*covered.budget) != budget)
        {
            return None;
        }
        let waiting = self.waiting.get(key).map_or(&[][..], Vec::as_slice);
        Some(status(index, record, budget, &covered, waiting)).filter(|status| *status != record.status)
    }
}

/// Says on every budget that nobody enforces it. The server may be gone before it could say so itself.
pub async fn mark_unguarded(client: &Client) -> kube::Result<()> {
    let budgets = Api::<DeserializeGuard<DegradationBudget>>::all(client.clone());
    for budget in budgets.list(&ListParams::default()).await? {
        let before = budget.0.as_ref().ok().and_then(|budget| budget.status.clone()).unwrap_or_default();
        let conditions = vec![condition("Met", unguarded(), budget.meta(), &before)];
        let status = BudgetStatus { up_to: None, worst_df: None, predicted: None, conditions, ..before };
        let (namespace, name) = (budget.meta().namespace.as_deref().unwrap_or_default(), budget.name_any());
        crate::steering::unless_overtaken(write_status(client, (namespace, &name), status).await)?;
    }
    Ok(())
}

async fn write_status(
    client: &Client,
    (namespace, name): (&str, &str),
    status: BudgetStatus,
) -> kube::Result<()> {
    // What is observed has a writer of its own.
    let BudgetStatus { pods, held, up_to, over_budget, worst_df, predicted, conditions, observed: _ } =
        status;
    let patch = Patch::Merge(json!({ "status": {
        "pods": pods,
        "held": held,
        "upTo": up_to,
        "overBudget": over_budget,
        "worstDF": worst_df,
        "predicted": predicted,
        "conditions": conditions,
    } }));
    let budgets = Api::<DeserializeGuard<DegradationBudget>>::namespaced(client.clone(), namespace);
    budgets.patch_status(name, &PatchParams::default(), &patch).await.map(drop)
}

/// The event for a budget that has lost its last pod, or whose pods begin to wait.
fn news(index: &Index, key: &Key, status: &BudgetStatus) -> Option<(ObjectReference, Reason, String)> {
    let (record, met) = (index.rulebook().budget(&key.0, &key.1)?, status.conditions.first()?);
    let reason = match &record.status {
        before if before.pods > 0 && met.reason == "NoPods" => Reason::NoPods,
        before if before.held == 0 && status.held > 0 => Reason::Held,
        _ => return None,
    };
    let about = ObjectReference {
        api_version: Some(DegradationBudget::api_version(&()).into()),
        kind: Some(DegradationBudget::kind(&()).into()),
        namespace: record.metadata.namespace.clone(),
        name: record.metadata.name.clone(),
        uid: record.metadata.uid.clone(),
        ..ObjectReference::default()
    };
    Some((about, reason, met.message.clone()))
}

fn condition(
    kind: &str,
    (status, reason, message): Met,
    budget: &ObjectMeta,
    before: &BudgetStatus,
) -> Condition {
    let before = before.conditions.iter().find(|known| known.type_ == kind && known.status == status);
    Condition {
        type_: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message,
        observed_generation: budget.generation,
        last_transition_time: before
            .map_or_else(|| Time(Timestamp::now()), |before| before.last_transition_time.clone()),
    }
}

fn status(
    index: &Index,
    record: &BudgetRecord,
    budget: Option<&Budget>,
    covered: &[&Covered],
    waiting: &[Arc<Pod>],
) -> BudgetStatus {
    let is_held = |pod: &&Arc<Pod>| index.pod(&pod.uid).is_some_and(|pod| is_marked(pod, Ruling::Held));
    let counts = BudgetStatus {
        pods: (covered.len() + waiting.len()) as u32,
        held: waiting.iter().filter(is_held).count() as u32,
        over_budget: covered.iter().filter(|covered| covered.is_over).count() as u32,
        observed: record.status.observed.clone(),
        ..BudgetStatus::default()
    };
    let condition = |kind, met| condition(kind, met, &record.metadata, &record.status);
    if !index.is_guarding() {
        return BudgetStatus { conditions: vec![condition("Met", unguarded())], ..counts };
    }
    let (met, mut reason, mut message) = match (budget, &record.problem) {
        (Some(budget), None) => met_condition(index, budget, covered, waiting),
        (Some(_), Some(problem)) => {
            ("Unknown", "Invalid", format!("An earlier version stays in force: {problem}."))
        }
        (None, problem) => (
            "Unknown",
            "Invalid",
            format!("The budget is ignored: {}.", problem.as_deref().unwrap_or("not read yet")),
        ),
    };
    if counts.held > 0 {
        reason = if reason == "WithinBudget" { "PodsHeld" } else { reason };
        message = format!("Held, for want of room: {} of {} pods. {message}", counts.held, counts.pods);
    }
    if budget.is_some_and(|budget| budget.loosened) {
        message +=
            " The administrator bounds how strict this namespace's budgets may be, and that bound applies.";
    }
    let mut conditions = vec![condition("Met", (met, reason, message))];
    let stale = stale_profiles(index.rules(), covered, waiting);
    conditions.extend(stale.map(|(reason, message)| condition("ProfileStale", ("True", reason, message))));
    let forecasts = || covered.iter().filter_map(|covered| covered.forecast.as_ref());
    let slowest = forecasts()
        .filter_map(|forecast| Some((forecast.prediction.shared?.estimate, forecast.measure)))
        .max();
    BudgetStatus {
        up_to: budget.and_then(|budget| up_to(budget, covered)),
        worst_df: forecasts().map(|forecast| forecast.df()).reduce(f64::max).map(words::df),
        predicted: slowest.map(|(latency, measure)| format!("{measure} {}", Millis(latency))),
        conditions,
        ..counts
    }
}

/// The upper bounds that decide, such as `DF 3.4` or `171 ms`: one for each limit that the budget has.
fn up_to(budget: &Budget, covered: &[&Covered]) -> Option<String> {
    let predictions = covered.iter().filter_map(|covered| Some(covered.forecast.as_ref()?.prediction));
    let bounds: Option<Vec<_>> = predictions.map(|one| Some((one.upper_df()?, one.shared?.upper))).collect();
    let Some(bounds) = bounds else { return Some(words::df(f64::INFINITY)) };
    let (df, latency) = bounds.into_iter().reduce(|a, b| (a.0.max(b.0), a.1.max(b.1)))?;
    let df = budget.spec.max_df.map(|_| format!("DF {}", rounded_up(df)));
    Some(df.into_iter().chain(budget.spec.max_latency.map(|_| Millis(latency).to_string())).join(", "))
}

/// The reason and message of the condition `ProfileStale`, which is there only while it is true.
fn stale_profiles(
    rules: &Rules,
    covered: &[&Covered],
    waiting: &[Arc<Pod>],
) -> Option<(&'static str, String)> {
    let bound = covered.iter().filter_map(|covered| Some((&covered.pod.name, covered.staleness.clone()?)));
    let unbound = waiting.iter().filter_map(|pod| Some((&pod.name, Arc::new(rules.staleness(pod, None)?))));
    let pods =
        bound.chain(unbound).sorted_by_key(|(name, stale)| (!stale.counts_as_unknown, *name)).collect_vec();
    let ((first, stale), names) = (pods.first()?, pods.iter().map(|(name, _)| name).collect_vec());
    let reason = if stale.counts_as_unknown { "CountsAsUnknown" } else { "StillCounts" };
    let which = if names.len() > 1 { format!(". For {first},") } else { ":".into() };
    Some((reason, format!("The profile is stale for {}{which} {stale}.", list(&names))))
}

fn met_condition(index: &Index, budget: &Budget, covered: &[&Covered], waiting: &[Arc<Pod>]) -> Met {
    let names = |test: fn(&Covered) -> bool| {
        covered.iter().filter(|c| test(c)).map(|c| &c.pod.name).sorted().collect_vec()
    };
    let (over, mut unpredicted) =
        (names(|covered| covered.is_over), names(|covered| covered.forecast.is_none()));
    let rules = index.rules();
    let is_profiled =
        |pod: &Pod| rules.catalog().setups().any(|model| rules.profile(&pod.template, model, None).is_some());
    unpredicted.extend(waiting.iter().filter(|pod| !is_profiled(pod)).map(|pod| &pod.name).sorted());
    let foreign = index
        .uncovered()
        .filter(|pod| pod.namespace == budget.namespace && budget.spec.selector.selects(&pod.labels));
    let foreign = foreign.map(|pod| pod.via).sorted().dedup().collect_vec();

    if !over.is_empty() {
        ("False", "OverBudget", format!("Over the budget: {}. Each pod's explanation says why.", list(&over)))
    } else if !budget.observed_over.is_empty() {
        ("False", "ObservedOverBudget", format!("Observed over the budget: {}.", list(&budget.observed_over)))
    } else if !foreign.is_empty() {
        (
            "Unknown",
            "NotCovered",
            format!(
                "Some selected pods ask {} for a device that is not known to be a whole NVIDIA GPU, which is not covered.",
                list(&foreign)
            ),
        )
    } else if !unpredicted.is_empty() {
        let message = format!(
            "No profile predicts {}, so each fits only where it has a GPU to itself.",
            list(&unpredicted)
        );
        ("True", "ProfileMissing", message)
    } else if covered.is_empty() && waiting.is_empty() {
        ("Unknown", "NoPods", "The selector matches no GPU pod in this namespace.".into())
    } else {
        (
            "True",
            "WithinBudget",
            "Every selected pod that has a node is predicted to be within the budget.".into(),
        )
    }
}
