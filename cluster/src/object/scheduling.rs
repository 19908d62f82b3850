//! What a pod's spec asks of the scheduler, beyond its GPUs and the nodes that it rules out.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use tailgate_api::{
    budget::Selector,
    keys,
    node::HOSTNAME,
    pod::{Dependencies, NodeTerm, PodTerm, Scheduling, Strength, YIELDING_GRACE},
    resources::Resources,
};

use super::{
    PodObject,
    meta::{FEW, Few, Text},
    requests::{ContainerSpec, is_gpu_resource},
    steering_key,
};
use crate::stacks::hami;

/// Each annotation with the value that forbids a move.
const NOT_TO_DISRUPT: [(&str, &str); 3] = [
    (keys::DO_NOT_DISRUPT, "true"),
    ("karpenter.sh/do-not-disrupt", "true"),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
];

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Volume {
    name: Option<Text>,
    host_path: Option<HostPath>,
    ephemeral: Option<IgnoredAny>,
    empty_dir: Option<EmptyDir>,
    persistent_volume_claim: Option<ClaimName>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimName {
    claim_name: Option<Text>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Port {
    container_port: Option<Text>,
    host_port: Option<Text>,
    #[serde(rename = "hostIP")]
    host_ip: Option<Text>,
    protocol: Option<Text>,
}

impl Port {
    fn on_host(&self, has_host_network: bool) -> Option<Resources> {
        let number = self.host_port.as_ref().or(self.container_port.as_ref().filter(|_| has_host_network));
        let Text(number) = number.filter(|number| number.0 != "0")?;
        let address = self.host_ip.as_ref().filter(|address| !matches!(&*address.0, "" | "0.0.0.0"));
        let address = address.map(|address| format!("{}:", address.0)).unwrap_or_default();
        let protocol = self.protocol.as_ref().map_or("TCP", |protocol| &protocol.0);
        Some(Resources::host_port(&format!("{address}{number}/{protocol}")))
    }
}

/// What a running container has. While it is being shrunk in place, that is more than its spec asks for.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Resized {
    name: String,
    allocated_resources: Option<BTreeMap<String, Text>>,
    resources: Option<super::requests::Resources>,
}

#[derive(Debug, Clone, Deserialize)]
struct HostPath {
    path: Option<Text>,
}

#[derive(Debug, Clone, Deserialize)]
struct EmptyDir {
    medium: Option<String>,
}

impl Volume {
    /// Its name, if it is a hostPath that starts so.
    pub fn name_if_under(&self, start: &str) -> Option<&str> {
        self.host_path.as_ref()?.path.as_ref().filter(|path| path.0.starts_with(start))?;
        Some(&self.name.as_ref()?.0)
    }

    /// Shared memory, which most GPU pods have, is no storage.
    fn is_local(&self) -> bool {
        let is_on_disk = |folder: &EmptyDir| folder.medium.as_deref().is_none_or(str::is_empty);
        self.host_path.is_some()
            || self.ephemeral.is_some()
            || self.empty_dir.as_ref().is_some_and(is_on_disk)
    }
}

/// One kind of affinity.
#[derive(Debug, Clone, Default, Deserialize)]
pub(super) struct Terms<R, P> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<R>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Option<Vec<P>>,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct PreferredNodes {
    weight: Option<u32>,
    preference: Option<NodeTerm>,
}

pub(super) type PodAffinity = Terms<Few<PodTerm>, IgnoredAny>;

/// The amounts that are no GPUs. Of two with one name, the later counts.
pub(super) fn other_resources<'a>(amounts: impl Iterator<Item = (&'a String, &'a Text)>) -> Resources {
    let amounts = amounts.map(|(name, text)| (&**name, &*text.0));
    Resources::parse(amounts.filter(|(name, _)| !is_gpu_resource(name) && !hami::RESOURCES.contains(name)))
}

impl PodObject {
    pub(super) fn scheduling(&self) -> Scheduling {
        let (spec, mut scheduling) = (&self.spec, Scheduling::default());
        scheduling.requests = self.other_requests();
        scheduling.other_scheduler = self.has_other_scheduler();
        scheduling.never_preempts = spec.preemption_policy.as_deref() == Some("Never");
        scheduling.do_not_disrupt = NOT_TO_DISRUPT.iter().any(|(key, forbids)| {
            // Karpenter also takes a duration, such as `4h`. Tailgate then never moves the pod.
            let is_duration = |value: &str| {
                value.starts_with(|c: char| c.is_ascii_digit()) && value.ends_with(['h', 'm', 's'])
            };
            self.metadata
                .annotations()
                .get(*key)
                .is_some_and(|value| value.eq_ignore_ascii_case(forbids) || is_duration(value))
        });
        scheduling.is_pinned = self.metadata.has_node_from_template();
        scheduling.has_long_grace =
            spec.termination_grace_period_seconds > Some(YIELDING_GRACE.as_secs().cast_signed());
        scheduling.has_local_storage = spec.volumes.iter().flatten().any(Volume::is_local);
        scheduling.unresolved_priority_class =
            spec.priority.is_none().then(|| spec.priority_class_name.as_deref().unwrap_or_default().into());
        scheduling.depends_on_other_pods = spec.topology_spread_constraints.iter().flatten().next().is_some();
        let Some(affinity) = &spec.affinity else { return scheduling };

        let preferred = affinity.node_affinity.iter().flat_map(|terms| terms.preferred.iter().flatten());
        scheduling.preferred_nodes =
            preferred.filter_map(|term| term.weight.zip(term.preference.clone())).collect();
        // Where the first replica goes decides where the others may, and the scheduler scores no node for a nominee.
        scheduling.depends_on_other_pods |= affinity.pod_affinity.as_ref().is_some_and(|terms| {
            terms.required.iter().flat_map(|terms| &terms.0).any(|term| self.is_selected_by(term))
                || terms.preferred.as_ref().is_some_and(|terms| !terms.is_empty())
        });
        let required = self.anti_affinity().iter().filter(|term| steering_key(term).is_none());
        let preferred = affinity.preferred_anti_affinity.iter().map(|weighted| &weighted["podAffinityTerm"]);
        let required = required.map(|term| (term, Strength::Required));
        for (term, strength) in required.chain(preferred.map(|term| (term, Strength::Preferred))) {
            if self.keeps_replicas_apart(term) {
                scheduling.apart = scheduling.apart.max(Some(strength));
            } else {
                scheduling.depends_on_other_pods = true;
            }
        }
        scheduling
    }

    pub(crate) fn dependencies(&self) -> Option<Dependencies> {
        let namespace = self.metadata.namespace();
        let claims = self
            .spec
            .volumes
            .iter()
            .flatten()
            .filter_map(|volume| volume.persistent_volume_claim.as_ref()?.claim_name.as_ref());
        let affinity = self
            .spec
            .affinity
            .as_ref()
            .and_then(|affinity| affinity.pod_affinity.as_ref()?.required.as_ref());
        let anti_affinity = self.anti_affinity().iter().filter(|term| steering_key(term).is_none()).take(FEW);
        let anti_affinity = anti_affinity.filter_map(|term| PodTerm::deserialize(term).ok());
        let dependencies = Dependencies {
            volume_claims: claims.take(FEW).map(|claim| format!("{namespace}/{}", claim.0).into()).collect(),
            affinity: affinity.map(|terms| terms.0.clone()).unwrap_or_default(),
            anti_affinity: anti_affinity.filter(|term| !self.is_selected_by(term)).collect(),
        };
        (dependencies != Dependencies::default()).then_some(dependencies)
    }

    fn is_selected_by(&self, term: &PodTerm) -> bool {
        term.label_selector.as_ref().is_some_and(|selector| selector.selects(self.metadata.labels()))
    }

    /// The anti-affinity term is the usual one: against the nodes of pods that are labelled like this one.
    fn keeps_replicas_apart(&self, term: &Value) -> bool {
        let selects_itself =
            |selector: Selector| selector != Selector::default() && selector.selects(self.metadata.labels());
        term["topologyKey"] == HOSTNAME
            && ["namespaces", "namespaceSelector", "mismatchLabelKeys"]
                .iter()
                .all(|field| term[field].is_null())
            && Selector::deserialize(&term["labelSelector"]).is_ok_and(selects_itself)
    }

    /// What the scheduler counts for the pod: the most that it needs at once, and its overhead.
    pub(crate) fn other_requests(&self) -> Resources {
        // The API server copies a limit to a request that is missing.
        let of = |container: &ContainerSpec| {
            let mut resources = other_resources(container.asks());
            let statuses = self.status.container_statuses.iter().flatten();
            for status in statuses.filter(|status| status.name == container.name()) {
                let in_force = status.resources.as_ref().and_then(|resources| resources.requests.as_ref());
                for amounts in status.allocated_resources.iter().chain(in_force) {
                    resources.raise_to(&other_resources(amounts.iter()));
                }
            }
            let ports = container.ports.iter().flat_map(|ports| &ports.0);
            let ports = ports.filter_map(|port| port.on_host(self.spec.host_network == Some(true)));
            ports.for_each(|port| resources.raise_to(&port));
            resources
        };
        let (mut running, mut most) = (Resources::default(), Resources::default());
        for init in self.spec.init_containers.iter().flatten() {
            let mut at_once = of(init);
            at_once.add(&running);
            most.raise_to(&at_once);
            if init.is_sidecar() {
                running = at_once;
            }
        }
        self.spec.containers.iter().flatten().for_each(|container| running.add(&of(container)));
        most.raise_to(&running);
        let amounts = |amounts: &Option<BTreeMap<String, Text>>| other_resources(amounts.iter().flatten());
        self.spec.resources.iter().for_each(|of_the_pod| most.raise_to(&amounts(&of_the_pod.requests)));
        most.add(&amounts(&self.spec.overhead));
        most.add(&Resources::one_pod());
        most
    }
}
