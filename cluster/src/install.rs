//! Whether tailgate is installed in a cluster, and in what state.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::{
    admissionregistration::v1::ValidatingWebhookConfiguration, coordination::v1::Lease, core::v1::ConfigMap,
};
use kube::{Api, Client, ResourceExt};
use tailgate_api::{keys, settings::Settings};

use crate::LiveError;

/// The key of the settings in their ConfigMap.
pub(crate) const SETTINGS: &str = "settings.yaml";

/// Where tailgate is installed, as its webhook configuration tells.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Install {
    pub namespace: String,
    pub paused: bool,
}

impl Install {
    /// The match condition, always false, that a pause adds to every webhook.
    pub const PAUSED: &str = "tailgate.dev/paused";
    /// The match condition, always false, that retires a stand-in.
    pub const REACHED: &str = "tailgate.dev/reached";
    /// Starts the name of a webhook that fails open, and stands in for another until the server has been reached.
    pub const STAND_IN: &str = "first.";
    /// The webhook for bindings that fails open.
    pub const BINDING: &str = "binding.tailgate.dev";
    /// The webhook for bindings to GPU nodes, which fails closed.
    pub const GPU_BINDING: &str = "gpu-binding.tailgate.dev";
    /// The webhook for the bindings of waiting GPU pods, which fails closed.
    pub const WAITING: &str = "waiting.tailgate.dev";
    const NAMESPACE: &str = "tailgate.dev/namespace";

    /// Whether some of the webhooks that fail closed are not in force yet.
    pub fn awaits_reach(configuration: &ValidatingWebhookConfiguration) -> bool {
        configuration.webhooks.iter().flatten().any(|hook| {
            let is_retired = hook.match_conditions.iter().flatten().any(|found| found.name == Self::REACHED);
            (hook.rules.is_none() && hook.name != Self::WAITING)
                || (hook.name.starts_with(Self::STAND_IN) && !is_retired)
        })
    }

    pub async fn find(client: &Client) -> Result<Option<Self>, LiveError> {
        let found = Api::<ValidatingWebhookConfiguration>::all(client.clone()).get_opt(keys::NAME).await;
        Ok(found.map_err(|error| LiveError::new("webhook configuration", error))?.as_ref().map(Self::of))
    }

    pub async fn settings(&self, client: &Client) -> Result<Settings, LiveError> {
        const WHAT: &str = "tailgate settings";
        let map = Api::<ConfigMap>::namespaced(client.clone(), &self.namespace).get(keys::NAME).await;
        read_settings(&map.map_err(|error| LiveError::new(WHAT, error))?)
            .map_err(|cause| LiveError::malformed(WHAT, cause))
    }

    /// Whether some replica of the server runs the controller. Finding that none does takes a few seconds.
    pub async fn has_leader(&self, client: &Client) -> kube::Result<bool> {
        /// A leader renews its Lease every second.
        const RENEWED_WITHIN: Duration = Duration::from_secs(3);
        let leases = Api::<Lease>::namespaced(client.clone(), &self.namespace);
        let renewed = async || -> kube::Result<Option<Timestamp>> {
            let spec = leases.get_opt(keys::NAME).await?.and_then(|lease| lease.spec);
            Ok(spec.filter(|spec| spec.holder_identity.is_some()).and_then(|spec| Some(spec.renew_time?.0)))
        };
        let first = renewed().await?;
        if first.is_some_and(|time| Timestamp::now().duration_since(time).unsigned_abs() < RENEWED_WITHIN) {
            return Ok(true);
        }
        // The leader's clock may differ from ours, so only a Lease that stands still proves anything.
        tokio::time::sleep(RENEWED_WITHIN).await;
        Ok(renewed().await?.is_some_and(|time| Some(time) != first))
    }

    pub fn of(configuration: &ValidatingWebhookConfiguration) -> Self {
        let mut conditions =
            configuration.webhooks.iter().flatten().flat_map(|hook| hook.match_conditions.iter().flatten());
        Self {
            namespace: configuration
                .annotations()
                .get(Self::NAMESPACE)
                .cloned()
                .unwrap_or_else(|| keys::NAME.into()),
            paused: conditions.any(|condition| condition.name == Self::PAUSED),
        }
    }
}

pub(crate) fn read_settings(map: &ConfigMap) -> Result<Settings, String> {
    parse_settings(map.data.as_ref().and_then(|data| data.get(SETTINGS)).map_or("{}", String::as_str))
}

pub(crate) fn parse_settings(text: &str) -> Result<Settings, String> {
    serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())
}
