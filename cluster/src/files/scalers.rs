//! Objects that set the replicas of another: autoscalers, and Rollouts that borrow a Deployment's template.

use std::collections::HashMap;

use tailgate_api::pod::Pod;
use tailgate_verdict::rules::Rules;

use super::{ReadError, document::Document, field::Field, targets};

/// Kueue keeps a workload with this label suspended until its turn comes.
const QUEUE: &str = "kueue.x-k8s.io/queue-name";

/// Which pods count, beyond those that the workloads would have now.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Demand {
    /// Each workload that has an autoscaler is at its most replicas.
    pub at_peak: bool,
    /// Every suspended Job runs. Those in a queue always count.
    pub suspended: bool,
}

struct Autoscaler {
    /// Its kind and name.
    title: String,
    least: usize,
    most: usize,
    /// The requests a second to each pod at which it adds another.
    target: Option<f64>,
}

/// The kind in lower case, the namespace and the name of a workload.
type WorkloadKey = (String, String, String);

pub(super) struct Scalers {
    demand: Demand,
    /// By the workload that each scales.
    autoscalers: HashMap<WorkloadKey, Autoscaler>,
    /// By Deployment: the Rollout that runs its template, and at how many replicas.
    rollouts: HashMap<WorkloadKey, (WorkloadKey, usize)>,
}

impl Scalers {
    pub fn among(documents: &[Document], demand: Demand) -> Result<Self, ReadError> {
        let mut scalers = Self { demand, autoscalers: HashMap::new(), rollouts: HashMap::new() };
        for document in documents {
            let (target, replicas, default) = match (document.group(), document.kind()) {
                ("autoscaling", "HorizontalPodAutoscaler") => ("scaleTargetRef", "maxReplicas", None),
                ("keda.sh", "ScaledObject") => ("scaleTargetRef", "maxReplicaCount", Some(100)),
                ("argoproj.io", "Rollout") if !document.value["spec"]["workloadRef"].is_null() => {
                    ("workloadRef", "replicas", Some(1))
                }
                ("autoscaling", _) => {
                    return Err(document.error(&["kind"], "did you mean HorizontalPodAutoscaler?"));
                }
                _ => continue,
            };
            let missing = |path: &[&str]| document.error(path, "the field is missing");
            let reference = &document.value["spec"][target];
            let name = reference["name"].as_str().ok_or_else(|| missing(&["spec", target, "name"]))?;
            let kind = reference["kind"].as_str().unwrap_or("Deployment");
            let number = |name: &str| {
                let found = Field::root(&document.value).find(&format!("spec.{name}")).pop();
                found.map(|field| document.count(&field)).transpose()
            };
            let count = number(replicas)?.or(default).ok_or_else(|| missing(&["spec", replicas]))?;
            let key = (kind.to_ascii_lowercase(), document.identity().1, name.into());
            if target == "workloadRef" {
                scalers.rollouts.insert(key, (identity(document), count));
            } else {
                let least = number(&replicas.replace("max", "min"))?.unwrap_or(0);
                let (title, target) = (document.to_string(), targets::rate(&document.value));
                scalers.autoscalers.insert(key, Autoscaler { title, least, most: count, target });
            }
        }
        Ok(scalers)
    }

    /// How many replicas to read of a workload that has `own` by itself.
    pub fn replicas(&self, workload: &Document, own: usize, warnings: &mut Vec<String>) -> usize {
        let identity = identity(workload);
        let (scaled, written) = match self.rollouts.get(&identity) {
            Some((rollout, replicas)) => (rollout, own.max(*replicas)),
            None => (&identity, own),
        };
        match self.autoscalers.get(scaled) {
            None => written,
            Some(autoscaler) if self.demand.at_peak => autoscaler.most,
            Some(Autoscaler { title, least, most, .. }) => {
                // An autoscaler leaves a workload at 0 alone.
                let count = if written == 0 { 0 } else { written.max(*least) };
                warnings.push(grows(format!("{workload}: {title}"), count, *most));
                count
            }
        }
    }

    /// The number of pods of a kind that scales them itself, from `count` up to `peak`.
    pub fn within(&self, pod: &Pod, count: usize, peak: usize, warnings: &mut Vec<String>) -> usize {
        if self.demand.at_peak {
            return peak;
        }
        warnings.extend((peak > count).then(|| grows(format!("{pod}: its autoscaler"), count, peak)));
        count
    }

    /// Whether the pods of a suspended workload count. A schedule that is suspended is switched off, and never does.
    pub fn counts_suspended(&self, workload: &Document, warnings: &mut Vec<String>) -> bool {
        if workload.kind().starts_with("Cron") {
            return false;
        }
        let counts = self.demand.suspended || !workload.value["metadata"]["labels"][QUEUE].is_null();
        let left_out = || format!("{workload}: it is suspended, so only `advise pack` counts its pods");
        warnings.extend((!counts).then(left_out));
        counts
    }

    /// A warning, if an autoscaler lets a pod get more requests than its verdicts allow for.
    pub fn underrated(&self, workload: &Document, pod: &Pod, rules: &Rules) -> Option<String> {
        let identity = identity(workload);
        let scaled = self.rollouts.get(&identity).map_or(&identity, |(rollout, _)| rollout);
        let target = self.autoscalers.get(scaled).and_then(|autoscaler| autoscaler.target);
        let target = target.or_else(|| targets::rate(&workload.value))?;
        let declared = &rules.policy(&pod.template).declared;
        let profiles = rules.catalog().profiles(declared.class.as_ref()?);
        let rates = profiles.map(|(_, profile)| declared.rate.unwrap_or_else(|| profile.default_rate()));
        let counted = rates.filter_map(|rate| rate.per_second()).reduce(f64::min)?;
        (target > counted).then(|| {
            format!(
                "{workload}: its autoscaler aims at {target} requests a second for each pod, and each counts at \
                 {counted}; raise its rate, or lower the target"
            )
        })
    }
}

fn identity(document: &Document) -> WorkloadKey {
    let (kind, namespace, name) = document.identity();
    (kind.to_ascii_lowercase(), namespace, name)
}

fn grows(who: String, count: usize, most: usize) -> String {
    format!("{who} may take it to {most} replicas, and it counts as {count}; --at-peak counts {most}")
}
