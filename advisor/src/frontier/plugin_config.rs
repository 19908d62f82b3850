//! A way to share a GPU, in the forms that the three usual installers take it.

use serde::Serialize;
use tailgate_api::units::{GpuModel, GpuSetup};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PluginConfig {
    /// YAML, for `kubectl apply`.
    pub device_plugin: String,
    /// YAML, for `kubectl apply`.
    pub gpu_operator: String,
    pub gke: String,
}

impl PluginConfig {
    /// Under MPS the replicas set the caps, so they are those of the model's profiles, whatever `tenants` is.
    pub(super) fn new(setup: &GpuSetup, tenants: usize) -> Self {
        let (name, key, strategy, replicas) = match setup.sharing.mps_replicas() {
            None => ("time-slicing", "timeSlicing", "time-sharing", tenants),
            Some(replicas) => ("mps", "mps", "mps", replicas as usize),
        };
        let config = format!(
            "sharing:
      {key}:
        failRequestsGreaterThanOne: true
        resources:
          - name: nvidia.com/gpu
            replicas: {replicas}"
        );
        let gke = format!("gpu-sharing-strategy={strategy},max-shared-clients-per-gpu={replicas}");
        Self::of(&setup.model, name, &config, &gke)
    }

    pub(super) fn mig(model: &GpuModel, profile: &str) -> Self {
        let sharing = Self::of(
            model,
            "mig",
            "flags:\n      migStrategy: single",
            &format!("gpu-partition-size={profile}"),
        );
        Self {
            device_plugin: format!(
                "# Split each GPU into {profile} instances first.\n{}",
                sharing.device_plugin
            ),
            gpu_operator: format!(
                "# Label each node nvidia.com/mig.config=all-{profile}.\n{}",
                sharing.gpu_operator
            ),
            ..sharing
        }
    }

    fn of(product: &GpuModel, name: &str, config: &str, gke: &str) -> Self {
        let config_map = |namespace: &str| {
            format!(
                "apiVersion: v1
kind: ConfigMap
metadata:
  name: {name}
  namespace: {namespace}
data:
  any: |
    version: v1
    {config}"
            )
        };
        let operator_setting = format!(
            r#"{{"spec": {{"devicePlugin": {{"config": {{"name": "{name}", "default": "any"}}}}}}}}"#
        );
        Self {
            device_plugin: format!(
                "# Apply this, and give the device plugin's chart --set config.name={name}\n{}",
                config_map("nvidia-device-plugin")
            ),
            gpu_operator: format!(
                "# Apply this, and then:\n\
                 #   kubectl patch clusterpolicy cluster-policy --type merge -p '{operator_setting}'\n{}",
                config_map("gpu-operator")
            ),
            gke: format!(
                "# For gcloud container node-pools create:\n--accelerator type={},count=1,{gke}",
                accelerator(product)
            ),
        }
    }
}

/// GKE's name for a model.
fn accelerator(model: &GpuModel) -> String {
    const NAMES: [(&[&str], &str); 7] = [
        (&["H200"], "h200-141gb"),
        (&["H100"], "h100-80gb"),
        (&["A100", "80GB"], "a100-80gb"),
        (&["A100"], "tesla-a100"),
        (&["T4"], "tesla-t4"),
        (&["V100"], "tesla-v100"),
        (&["P100"], "tesla-p100"),
    ];
    let has = |word: &&str| model.as_str().split('-').any(|part| part == *word);
    let named = NAMES.iter().find(|(words, _)| words.iter().all(has));
    named.map_or_else(|| model.as_str().to_lowercase(), |(_, name)| format!("nvidia-{name}"))
}
