//! The pod with which NVIDIA's GPU Operator tests a node. Its init container uses the GPU for a moment, so it is let
//! through, and is nobody's neighbour.

use tailgate_api::settings::Settings;

use super::PodObject;

/// Where the operator is installed by Helm, and on OpenShift.
const USUAL_NAMESPACES: [&str; 2] = ["gpu-operator", "nvidia-gpu-operator"];
const OWNER: &str = "ClusterPolicy";

impl PodObject {
    /// It is known by its ServiceAccount, label, owner and node name, and by asking for a GPU in no lasting container.
    /// Anyone can copy all that. So it counts only in the operator's namespace, where whoever can create a pod can
    /// already run a privileged one.
    pub(crate) fn is_operators_validator(&self, settings: &Settings) -> bool {
        self.spec.service_account_name.as_deref() == Some("nvidia-operator-validator")
            && self.metadata.labels().get("app").is_some_and(|app| app == "nvidia-device-plugin-validator")
            && self.metadata.0.owner_references.iter().flatten().any(|owner| owner.kind == OWNER)
            && self.node().is_some()
            && self.lasting_gpu_containers().next().is_none()
            && is_operators(self.metadata.namespace(), settings)
    }
}

/// `NAMESPACE/ClusterPolicy/NAME` in `exempt.workloads` tells the operator's namespace. The usual ones are then not
/// trusted, since a tenant may be able to create them.
fn is_operators(namespace: &str, settings: &Settings) -> bool {
    let named = settings.exempt.workloads.iter().filter_map(|workload| {
        let (namespace, rest) = workload.split_once('/')?;
        (rest.split_once('/')?.0 == OWNER).then_some(namespace)
    });
    let named: Vec<_> = named.collect();
    if named.is_empty() { USUAL_NAMESPACES.contains(&namespace) } else { named.contains(&namespace) }
}
