//! Whether tailgate can choose the GPU on a node, and which device plugins depend on the agent for it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, Pod};
use kube::{Api, Client, ResourceExt, core::DeserializeGuard};
use tailgate_api::{
    keys,
    report::{Choosing, ChoosingState, GpuReport},
};

use crate::{each, report_age};

/// One node where the agent was told to choose, or where a plugin expects it to.
#[derive(Debug, Clone, Default)]
pub struct ChoosingNode {
    /// `None` without a fresh report of an agent that was told to choose.
    pub believed: Option<Choosing>,
    /// The `namespace/name` of the device plugin's pod, if its spec points at the agent.
    pub plugin: Option<String>,
}

impl ChoosingNode {
    /// Without the agent, the node would have no GPUs to give.
    pub fn needs_agent(&self) -> bool {
        // A plugin may be no pod, or have the setting from a ConfigMap. Then only the agent knows of it.
        let is_registered = |choosing: &Choosing| {
            choosing.state != ChoosingState::Unavailable
                || choosing.gpus.iter().any(|gpu| gpu.resource.is_some())
        };
        self.plugin.is_some() || self.believed.as_ref().is_some_and(is_registered)
    }
}

/// Reads the cluster once. The keys are the nodes' names.
pub async fn nodes(client: &Client) -> kube::Result<BTreeMap<String, ChoosingNode>> {
    let mut nodes = BTreeMap::<String, ChoosingNode>::new();
    let mut choosing = Vec::new();
    let keep = |report: DeserializeGuard<GpuReport>| {
        choosing.extend(report.0.ok().filter(|report| report.spec.choosing.is_some()));
    };
    match each(Api::all(client.clone()), keep).await {
        // Tailgate is not installed.
        Err(kube::Error::Api(status)) if status.code == 404 => {}
        other => other?,
    }
    let now = if choosing.is_empty() { None } else { report_age::api_server_time(client).await? };
    for report in choosing {
        let is_fresh = report_age::time_left(&report, now).is_some();
        nodes.entry(report.name_any()).or_default().believed =
            report.spec.choosing.clone().filter(|_| is_fresh);
    }
    let note_plugin = |pod: Pod| {
        let Some(spec) = pod.spec.as_ref().filter(|spec| spec.containers.iter().any(points_at_agent)) else {
            return;
        };
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        if let Some(node) = spec.node_name.clone().filter(|_| !matches!(phase, Some("Succeeded" | "Failed")))
        {
            let name = format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
            nodes.entry(node).or_default().plugin = Some(name);
        }
    };
    each(Api::all(client.clone()), note_plugin).await?;
    Ok(nodes)
}

fn points_at_agent(container: &Container) -> bool {
    let socket = format!("/{}/kubelet.sock", keys::PLUGIN_FOLDER);
    let variables = container.env.iter().flatten().filter(|variable| variable.name == "KUBELET_SOCKET");
    let arguments = [&container.command, &container.args].into_iter().flatten().flatten();
    variables
        .filter_map(|variable| variable.value.as_ref())
        .chain(arguments)
        .any(|text| text.ends_with(&socket))
}

#[cfg(test)]
mod tests {

    use serde_json::{Result, from_value, json};

    use super::*;

    #[test]
    fn a_plugin_points_at_the_agent_by_its_variable_or_its_flag() -> Result<()> {
        let (ours, kubelets) = ("/p/device-plugins/tailgate/kubelet.sock", "/p/device-plugins/kubelet.sock");
        for (container, expected) in [
            (json!({"name": "a", "env": [{"name": "KUBELET_SOCKET", "value": ours}]}), true),
            (json!({"name": "a", "args": ["--kubelet-socket", ours]}), true),
            (json!({"name": "a", "command": ["plugin", format!("--kubelet-socket={ours}")]}), true),
            (json!({"name": "a", "env": [{"name": "KUBELET_SOCKET", "value": kubelets}]}), false),
            (json!({"name": "a"}), false),
        ] {
            assert_eq!(points_at_agent(&from_value(container.clone())?), expected, "{container}");
        }
        Ok(())
    }
}
