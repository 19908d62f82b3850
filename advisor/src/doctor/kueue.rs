//! Kueue admits a Job by counting replicas, and knows nothing of budgets. So it can admit a Job whose pods are
//! then held, and that Job keeps its quota while it runs nothing.
//!
//! The check fails if a ClusterQueue hands out GPUs, and Kueue has `waitForPodsReady` off (the default before 0.19) or
//! has `blockAdmission`. It is tested against Kueue's objects, without Kueue itself.

use itertools::Itertools;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Container},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use serde_json::Value;
use tailgate_api::{list, pod::Pod};
use tailgate_cluster::{each, object::is_gpu_resource};
use tailgate_verdict::judge::Decision;

use super::{Finding, Findings, Skipped};
use crate::{Advisor, shape};

pub(super) async fn check(advisor: &Advisor, client: &Client) -> Findings {
    let queues = gpu_queues(client).await?;
    if queues.is_empty() {
        return Ok(Vec::new());
    }
    let named = ListParams::default().fields("metadata.name=kueue-manager-config");
    let maps = Api::<ConfigMap>::all(client.clone()).list(&named).await?;
    let text = maps.iter().find_map(|map| map.data.as_ref()?.get("controller_manager_config.yaml"));
    let configuration = text.and_then(|text| serde_saphyr::from_str(text).ok());
    let configuration =
        configuration.ok_or(Skipped("Kueue's ConfigMap kueue-manager-config cannot be read".into()))?;
    let named = ListParams::default().fields("metadata.name=kueue-controller-manager");
    // If the user may not see Kueue's Deployment, Kueue counts as an old version.
    let deployments = Api::<Deployment>::all(client.clone()).list(&named).await;
    let manager =
        deployments.into_iter().flatten().find_map(|d| d.spec?.template.spec?.containers.into_iter().next());
    let Some(stall) = stall(&configuration, &manager.unwrap_or_default()) else { return Ok(Vec::new()) };

    let is_queued = |pod: &&Pod| pod.template.labels.keys().any(|label| label.starts_with("kueue.x-k8s.io/"));
    let waiting = advisor.cluster.waiting().filter(is_queued).unique_by(|pod| shape::workload(pod));
    let held =
        waiting.filter(|pod| advisor.judge().decide(&advisor.world, pod).once_created() == Decision::Held);
    let held = held.map(shape::workload).collect_vec();
    let now = if held.is_empty() { String::new() } else { format!(" Held now: {}.", list(&held)) };
    Ok(vec![Finding::new(
        format!("A Job that tailgate holds would stall ClusterQueue {}: {stall}.{now}", list(&queues)),
        "In Kueue's configuration, set waitForPodsReady with a timeout and blockAdmission: false, and leave the gate \
         DisableWaitForPodsReady off. A held Job then gives its quota back and is queued again.",
    )])
}

/// The ClusterQueues that hand out GPUs; none where Kueue is not installed.
async fn gpu_queues(client: &Client) -> Result<Vec<String>, Skipped> {
    let mut queues = Vec::new();
    for version in ["v1beta2", "v1beta1"] {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("kueue.x-k8s.io", version, "ClusterQueue"));
        let visit = |queue: DynamicObject| {
            let groups = queue.data["spec"]["resourceGroups"].as_array().into_iter().flatten();
            let mut covered =
                groups.flat_map(|group| group["coveredResources"].as_array().into_iter().flatten());
            queues.extend(
                covered.any(|name| name.as_str().is_some_and(is_gpu_resource)).then(|| queue.name_any()),
            );
        };
        match each(Api::all_with(client.clone(), &kind), visit).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            listed => return Ok(listed.map(|()| queues)?),
        }
    }
    Ok(queues)
}

/// `manager` is Kueue's container, which tells its version and may set its feature gates.
fn stall(configuration: &Value, manager: &Container) -> Option<&'static str> {
    let wait = &configuration["waitForPodsReady"];
    // The older version has a switch, and blocks by default once that is on.
    let is_old = configuration["apiVersion"] == "config.kueue.x-k8s.io/v1beta1";
    let tag = manager.image.as_deref().and_then(|image| image.split('@').next()?.rsplit_once(':'));
    let numbers = tag.into_iter().flat_map(|(_, tag)| tag.trim_start_matches('v').split('.').take(2));
    let version = numbers.map_while(|number| number.parse::<u32>().ok()).collect_tuple();
    let is_on = if is_old { wait["enable"] == true } else { wait.is_object() || version >= Some((0, 19)) };
    let mut arguments = manager.args.iter().flatten();
    let is_gated_off = configuration["featureGates"]["DisableWaitForPodsReady"] == true
        || arguments.any(|argument| argument.contains("DisableWaitForPodsReady=true"));
    if !is_on || is_gated_off {
        Some("without waitForPodsReady, it keeps its quota for as long as it is held")
    } else if wait["blockAdmission"].as_bool().unwrap_or(is_old) {
        Some("with waitForPodsReady.blockAdmission, no other Job is admitted until it runs or times out")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_timeout_without_blocking_is_safe() {
        let cases = [
            ("v1beta1", json!(null), Some("keeps its quota")),
            ("v1beta1", json!({"enable": false, "blockAdmission": true}), Some("keeps its quota")),
            ("v1beta1", json!({"enable": true}), Some("no other Job")),
            ("v1beta1", json!({"enable": true, "blockAdmission": false}), None),
            ("v1beta2", json!({"timeout": "5m", "blockAdmission": true}), Some("no other Job")),
            ("v1beta2", json!({"timeout": "5m"}), None),
        ];
        for (version, wait, expected) in cases {
            let configuration =
                json!({"apiVersion": format!("config.kueue.x-k8s.io/{version}"), "waitForPodsReady": wait});
            let found = stall(&configuration, &Container::default());
            assert_eq!(
                found.map(|text| expected.is_some_and(|part| text.contains(part))),
                expected.map(|_| true),
                "{configuration}"
            );
        }
    }

    #[test]
    fn from_0_19_the_timeout_is_on_unless_a_gate_turns_it_off() {
        for (image, argument, gates, stalls) in [
            ("kueue:v0.18.3", "", json!(null), true),
            ("kueue:main", "", json!(null), true),
            ("example.com:5000/kueue:v0.19.0@sha256:ab", "", json!(null), false),
            ("kueue:v1.0.0", "--feature-gates=A=false,DisableWaitForPodsReady=true", json!(null), true),
            ("kueue:v0.19.1", "", json!({"DisableWaitForPodsReady": true}), true),
        ] {
            let configuration = json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "featureGates": gates});
            let manager = Container {
                image: Some(image.into()),
                args: Some(vec![argument.into()]),
                ..Container::default()
            };
            assert_eq!(stall(&configuration, &manager).is_some(), stalls, "{image}");
        }
    }
}
