//! From a Pod object to the pod that a verdict reads.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use tailgate_api::{
    Name, keys,
    pod::{
        Constraints, Declared, DeclaredError, Engines, NodeTerm, Owner, Pod, Template, TemplateSpec,
        Toleration,
    },
    settings::HamiSettings,
};
use tailgate_verdict::world::Attempt;

use super::{
    claims::{LimitClaim, PodClaim},
    gang::{SchedulingGroup, WorkloadRef},
    meta::{Meta, Text, nullable, plain, stands_for},
    requests::{ContainerSpec, Resources},
    scheduling::{PodAffinity, PreferredNodes, Resized, Terms, Volume},
    steering_key,
};
use crate::stacks::{PodRequest, dra::Claimed, is_placement_label};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct PodObject {
    #[serde(deserialize_with = "nullable")]
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    pub spec: PodSpec,
    #[serde(deserialize_with = "nullable")]
    pub(super) status: PodStatus,
    #[serde(skip)]
    pub(crate) claimed: Claimed,
    /// The pod had a limit under a DeviceClass's own name, which has been renamed to `nvidia.com/gpu` here.
    #[serde(skip)]
    pub(crate) has_class_limit: bool,
    #[serde(skip)]
    pub(crate) hami: HamiSettings,
}

stands_for!(PodObject, k8s_openapi::api::core::v1::Pod);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    pub node_name: Option<String>,
    pub scheduler_name: Option<String>,
    pub scheduling_gates: Option<Vec<Gate>>,
    pub affinity: Option<Affinity>,
    pub preemption_policy: Option<String>,
    pub(crate) priority: Option<i32>,
    pub(crate) priority_class_name: Option<String>,
    pub(crate) runtime_class_name: Option<String>,
    pub(super) service_account_name: Option<String>,
    pub(crate) containers: Option<Vec<ContainerSpec>>,
    pub(crate) init_containers: Option<Vec<ContainerSpec>>,
    tolerations: Option<Vec<Toleration>>,
    node_selector: Option<BTreeMap<String, Text>>,
    pub(super) resource_claims: Option<Vec<PodClaim>>,
    pub(super) topology_spread_constraints: Option<Vec<IgnoredAny>>,
    pub(super) resources: Option<Resources>,
    pub(super) volumes: Option<Vec<Volume>>,
    pub(super) workload_ref: Option<WorkloadRef>,
    pub(super) scheduling_group: Option<SchedulingGroup>,
    pub(super) termination_grace_period_seconds: Option<i64>,
    pub(super) host_network: Option<bool>,
    pub(crate) overhead: Option<BTreeMap<String, Text>>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Gate {
    pub name: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "AffinityFields")]
pub struct Affinity {
    pub(super) node_affinity: Option<Terms<NodeTerms, PreferredNodes>>,
    pub(super) pod_affinity: Option<PodAffinity>,
    pub pod_anti_affinity: Option<Required<Vec<Value>>>,
    pub(super) preferred_anti_affinity: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AffinityFields {
    node_affinity: Option<Terms<NodeTerms, PreferredNodes>>,
    pod_affinity: Option<PodAffinity>,
    pod_anti_affinity: Option<Terms<Vec<Value>, Value>>,
}

impl From<AffinityFields> for Affinity {
    fn from(AffinityFields { node_affinity, pod_affinity, pod_anti_affinity }: AffinityFields) -> Self {
        let split = |terms: Terms<_, _>| (Required { required: terms.required }, terms.preferred);
        let (pod_anti_affinity, preferred) = pod_anti_affinity.map(split).unzip();
        let preferred_anti_affinity = preferred.flatten().unwrap_or_default();
        Self { node_affinity, pod_affinity, pod_anti_affinity, preferred_anti_affinity }
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct Required<T> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<T>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NodeTerms {
    pub node_selector_terms: Option<Vec<NodeTerm>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodStatus {
    phase: Option<String>,
    start_time: Option<IgnoredAny>,
    init_container_statuses: Option<Vec<ContainerStatus>>,
    pub container_statuses: Option<Vec<Resized>>,
    nominated_node_name: Option<String>,
    conditions: Option<Vec<Condition>>,
    pub resource_claim_statuses: Option<Vec<PodClaim>>,
    pub extended_resource_claim_status: Option<LimitClaim>,
}

#[derive(Debug, Clone, Deserialize)]
struct Condition {
    #[serde(rename = "type")]
    kind: Option<String>,
    status: Option<Text>,
    reason: Option<String>,
    message: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
struct ContainerStatus {
    name: String,
    state: Option<Value>,
}

impl PodObject {
    /// A Succeeded or Failed pod holds no GPU.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_deref(), Some("Succeeded" | "Failed"))
    }

    /// A manifest has no status, and counts as Ready.
    pub fn is_ready(&self) -> bool {
        let ready = self.status.conditions.iter().flatten().find(|c| c.kind.as_deref() == Some("Ready"));
        match ready.and_then(|ready| ready.status.as_ref()) {
            Some(status) => status.0.eq_ignore_ascii_case("True"),
            None => self.status.phase.as_deref() != Some("Pending"),
        }
    }

    pub fn node(&self) -> Option<&str> {
        self.spec.node_name.as_deref().filter(|name| !name.is_empty())
    }

    /// Its required anti-affinity terms.
    pub fn anti_affinity(&self) -> &[Value] {
        let anti = self.spec.affinity.as_ref().and_then(|affinity| affinity.pod_anti_affinity.as_ref());
        anti.and_then(|anti| anti.required.as_deref()).unwrap_or_default()
    }

    /// The key that it was steered with, if it was.
    pub fn steering_key(&self) -> Option<&str> {
        self.anti_affinity().iter().find_map(steering_key)
    }

    pub fn gates(&self) -> impl Iterator<Item = &str> {
        self.spec.scheduling_gates.iter().flatten().map(|gate| gate.name.as_str())
    }

    pub fn is_gated_by_us(&self) -> bool {
        self.gates().any(|gate| gate == keys::GATE)
    }

    pub(crate) fn has_other_scheduler(&self) -> bool {
        self.spec.scheduler_name.as_deref().is_some_and(|name| name != "default-scheduler")
    }

    /// The node that the scheduler tries first.
    pub fn nominated(&self) -> Option<&str> {
        self.status.nominated_node_name.as_deref().filter(|name| !name.is_empty())
    }

    /// The scheduler has tried to place it, and failed.
    pub fn was_tried(&self) -> bool {
        self.attempt().is_some()
    }

    /// How the scheduler's last try ended, for a pod that has no node.
    pub(crate) fn attempt(&self) -> Option<Attempt> {
        self.status.conditions.iter().flatten().find_map(|condition| match condition.reason.as_deref()? {
            "Unschedulable" => {
                Some(Attempt::Unschedulable(condition.message.as_deref().unwrap_or_default().into()))
            }
            // The second is KAI's.
            "SchedulerError" | "BindingError" => Some(Attempt::Failed),
            _ => None,
        })
    }

    /// `namespace` is tailgate's own.
    pub(crate) fn is_marker(&self, namespace: &str) -> bool {
        let has =
            |(key, value): (&str, &str)| self.metadata.labels().get(key).is_some_and(|found| found == value);
        self.metadata.namespace() == namespace
            && keys::MARKERS.split(',').filter_map(|label| label.split_once('=')).all(has)
    }

    /// The pod, if it asks for a GPU, with the annotations that could not be read.
    pub fn gpu_pod(&self) -> Option<(Pod, Vec<DeclaredError>)> {
        let plain_request = || Some(PodRequest { template: self.requests()?, ..PodRequest::default() });
        let mut request = self.stack_request().or_else(plain_request).or_else(|| self.stowaway())?;
        request.gpu_request.lowers_mps_cap = self.sets_variable("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
        let meta = &self.metadata;
        let (mut declared, errors) = Declared::read(meta.labels(), meta.annotations());
        // An engine takes its share of what the stack shows it.
        let engines = self.engines(&request.template).filter(|_| request.memory_cap.is_none());
        let engines = engines.map(|engines| Engines { overruled: declared.gpu_memory.is_some(), ..engines });
        declared.gpu_memory =
            declared.gpu_memory.or(request.memory_cap).or(engines.as_ref().map(Engines::need));
        let mut labels = meta.labels().clone();
        labels.retain(|key, _| !is_placement_label(key));
        let template = TemplateSpec {
            namespace: meta.namespace().into(),
            labels,
            declared,
            priority: self.spec.priority.unwrap_or(0),
            owner: self.owner(),
            engines,
            gpu_request: request.gpu_request,
            commands: self.commands(&request.template),
            ..request.template
        };
        let mut scheduling = self.scheduling();
        // A pod that takes no slot would not be placed by its GPU elsewhere either.
        scheduling.do_not_disrupt |= template.gpu_request.is_stowaway();
        scheduling.other_scheduler &= !request.is_steerable;
        let template = Template::from(template).with_scheduling(scheduling.into());
        let template = template.given(if self.node().is_some() { &request.devices } else { &[] });
        let node_affinity =
            self.spec.affinity.as_ref().and_then(|a| a.node_affinity.as_ref()?.required.as_ref());
        let mut constraints = Constraints {
            tolerations: self.spec.tolerations.clone().unwrap_or_default(),
            node_selector: self.spec.node_selector.clone().map(plain).unwrap_or_default(),
            node_affinity: node_affinity.and_then(|terms| terms.node_selector_terms.clone()),
            ties: Vec::new(),
        };
        if let Some(terms) = request.nodes {
            constraints.confine_to(terms);
        }
        let pod = Pod {
            constraints: Arc::new(constraints),
            dependencies: self.dependencies().map(Arc::new),
            gang: self.gang().map(Arc::new),
            node: self.node().map(Name::from),
            started: self.status.start_time.is_some() || self.status.phase.as_deref() == Some("Running"),
            terminating: meta.0.deletion_timestamp.is_some(),
            created: meta.0.creation_timestamp.as_ref().map(|time| time.0),
            ..Pod::new(meta.uid(), meta.name().into(), Arc::new(template))
        };
        Some((pod, errors))
    }

    pub(crate) fn has_finished(&self, init: &str) -> bool {
        let status = self.status.init_container_statuses.iter().flatten().find(|status| status.name == init);
        let succeeded =
            status.and_then(|s| s.state.as_ref()).is_some_and(|state| state["terminated"]["exitCode"] == 0);
        succeeded || self.status.phase.as_deref() == Some("Running")
    }

    fn owner(&self) -> Option<Owner> {
        let (controller, labels) = (self.metadata.controller()?, self.metadata.labels());
        // A Deployment names each ReplicaSet after itself and the template's hash. So does an Argo Rollout.
        let through_replica_set =
            [("Deployment", "pod-template-hash"), ("Rollout", "rollouts-pod-template-hash")];
        let top = through_replica_set.into_iter().filter(|_| controller.kind == "ReplicaSet").find_map(
            |(kind, label)| {
                let hash = labels.get(label)?;
                Some((kind, controller.name.strip_suffix(hash)?.strip_suffix('-')?, Some(hash)))
            },
        );
        let (kind, name, revision) =
            top.unwrap_or((&controller.kind, &controller.name, labels.get("controller-revision-hash")));
        Some(Owner {
            kind: kind.into(),
            name: name.into(),
            revision: revision.map(|hash| hash.as_str().into()),
        })
    }
}
