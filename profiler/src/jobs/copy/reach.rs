//! What a copy can reach, for the user to agree to.

use itertools::Itertools;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::{Value, from_value, json};
use tailgate_api::{Labels, budget::Selector};

use super::{Original, original::items};
use crate::jobs::manifest::PROFILING;

/// Volumes that hold nothing which outlasts the pod, or that are listed in another way.
const HARMLESS: [&str; 8] =
    ["name", "emptyDir", "ephemeral", "configMap", "downwardAPI", "image", "projected", "secret"];

impl Original {
    /// A line for each kind of thing.
    pub async fn reach(&self, client: &Client, writable: bool) -> Vec<String> {
        let policies = Api::<NetworkPolicy>::namespaced(client.clone(), self.pod.namespace());
        let lost = match policies.list(&ListParams::default()).await {
            Ok(policies) => names(self.lost_policies(&policies.items)),
            Err(_) => "unknown, because they cannot be listed".into(),
        };
        let network = format!("NetworkPolicies that select the workload and not the copy: {lost}");
        self.mounts(writable).into_iter().chain([network]).collect()
    }

    pub(super) fn mounts(&self, writable: bool) -> [String; 3] {
        let spec = &self.template["spec"];
        let volume = |volume: &Value| {
            let (kind, source) =
                volume.as_object()?.iter().find(|(kind, _)| !HARMLESS.contains(&kind.as_str()))?;
            let name = source.get("claimName").or(source.get("path")).unwrap_or(&volume["name"]).as_str()?;
            let is_claim = kind == "persistentVolumeClaim";
            let access =
                if source["readOnly"] == true || (is_claim && !writable) { "read-only" } else { "writable" };
            Some(format!("{} {name} ({access})", if is_claim { "claim" } else { kind }))
        };
        [
            format!("Service account: {}", spec["serviceAccountName"].as_str().unwrap_or("default")),
            format!("Secrets: {}", names(secrets(spec))),
            format!("Volumes: {}", names(items(&spec["volumes"]).filter_map(volume))),
        ]
    }

    pub(super) fn lost_policies(&self, policies: &[NetworkPolicy]) -> Vec<String> {
        let copy = Labels::from([(PROFILING.into(), self.class.to_string())]);
        let is_lost = |policy: &&NetworkPolicy| {
            let selector =
                from_value::<Selector>(json!(policy.spec)["podSelector"].take()).unwrap_or_default();
            selector.selects(&self.pod.template.labels) && !selector.selects(&copy)
        };
        policies.iter().filter(is_lost).map(ResourceExt::name_any).collect()
    }
}

/// Every Secret that a part of a pod's spec refers to.
fn secrets(value: &Value) -> Vec<String> {
    let of_field = |(field, value): (&String, &Value)| {
        let name = value.get("secretName").or(value.get("name")).and_then(Value::as_str);
        name.filter(|_| field.to_lowercase().contains("secret"))
            .map_or_else(|| secrets(value), |name| vec![name.into()])
    };
    let fields = value.as_object().into_iter().flatten().flat_map(of_field);
    fields.chain(items(value).flat_map(secrets)).collect()
}

fn names(names: impl IntoIterator<Item = String>) -> String {
    Some(names.into_iter().sorted().dedup().join(", ")).filter(|all| !all.is_empty()).unwrap_or("none".into())
}
