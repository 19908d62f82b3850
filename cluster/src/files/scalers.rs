//! Objects that set the replicas of another: autoscalers, and Rollouts that borrow a Deployment's template.

use std::collections::HashMap;

use tailgate_api::pod::Pod;

use super::{ReadError, document::Document, field::Field};

/// The replicas at which a workload that has an autoscaler is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scale {
    AsWritten,
    Peak,
}

/// The kind in lower case, the namespace and the name of a workload.
type WorkloadKey = (String, String, String);

pub(super) struct Scalers {
    scale: Scale,
    /// By target: the autoscaler in words, and its least and most replicas.
    autoscalers: HashMap<WorkloadKey, (String, usize, usize)>,
    /// By Deployment: the Rollout that runs its template, and at how many replicas.
    rollouts: HashMap<WorkloadKey, (WorkloadKey, usize)>,
}

impl Scalers {
    pub fn among(documents: &[Document], scale: Scale) -> Result<Self, ReadError> {
        let mut scalers = Self { scale, autoscalers: HashMap::new(), rollouts: HashMap::new() };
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
                scalers.autoscalers.insert(key, (document.to_string(), least, count));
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
        match (self.autoscalers.get(scaled), self.scale) {
            (None, _) => written,
            (Some((.., most)), Scale::Peak) => *most,
            (Some((autoscaler, least, most)), Scale::AsWritten) => {
                // An autoscaler leaves a workload at 0 alone.
                let count = if written == 0 { 0 } else { written.max(*least) };
                warnings.push(grows(format!("{workload}: {autoscaler}"), count, *most));
                count
            }
        }
    }

    /// The number of pods of a kind that scales them itself, from `count` up to `peak`.
    pub fn within(&self, pod: &Pod, count: usize, peak: usize, warnings: &mut Vec<String>) -> usize {
        if self.scale == Scale::Peak {
            return peak;
        }
        warnings.extend((peak > count).then(|| grows(format!("{pod}: its autoscaler"), count, peak)));
        count
    }
}

fn identity(document: &Document) -> WorkloadKey {
    let (kind, namespace, name) = document.identity();
    (kind.to_ascii_lowercase(), namespace, name)
}

fn grows(who: String, count: usize, most: usize) -> String {
    format!("{who} may take it to {most} replicas, and it counts as {count}; `check --at-peak` checks {most}")
}
