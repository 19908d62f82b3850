//! DeviceTaintRules, by which an administrator drains GPUs. The scheduler applies them, and no ResourceSlice shows them.

use std::borrow::Cow;

use k8s_openapi::ClusterResourceScope;
use kube::api::ObjectMeta;
use serde::Deserialize;
use tailgate_api::Name;

use super::{DRIVER, Dra, GROUP};
use crate::object::{Meta, nullable};

/// The kind is stable from Kubernetes 1.37, in beta from 1.36, and in alpha before. Its fields are the same in each.
const VERSIONS: [&str; 3] = ["v1", "v1beta2", "v1alpha3"];

/// `VERSION` is a position in [`VERSIONS`].
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct TaintRule<const VERSION: usize> {
    pub metadata: Meta,
    #[serde(default, deserialize_with = "nullable")]
    pub spec: RuleSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct RuleSpec {
    /// Without one, the rule matches no device.
    device_selector: Option<DeviceSelector>,
    taint: Taint,
}

#[derive(Debug, Clone, Deserialize)]
struct DeviceSelector {
    driver: Option<String>,
    pool: Option<String>,
    device: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Taint {
    effect: String,
}

impl Dra {
    pub(crate) fn set_taint_rule(&mut self, name: &Name, rule: Option<RuleSpec>) {
        self.taint_rules.remove(name);
        self.taint_rules.extend(rule.map(|rule| (name.clone(), rule)));
    }

    /// `gpu` is a pool and a device, with a `/` between them.
    pub(super) fn is_drained(&self, gpu: &str) -> bool {
        let (pool, device) = gpu.rsplit_once('/').unwrap_or_default();
        let selects = |selector: &DeviceSelector| {
            let fields = [(&selector.driver, DRIVER), (&selector.pool, pool), (&selector.device, device)];
            fields.iter().all(|(wanted, own)| wanted.as_deref().is_none_or(|wanted| wanted == *own))
        };
        let mut rules = self.taint_rules.values().filter(|rule| rule.taint.effect != "None");
        rules.any(|rule| rule.device_selector.as_ref().is_some_and(selects))
    }
}

impl<const VERSION: usize> kube::Resource for TaintRule<VERSION> {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "DeviceTaintRule".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        GROUP.into()
    }

    fn version((): &()) -> Cow<'_, str> {
        VERSIONS[VERSION].into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "devicetaintrules".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata.0
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata.0
    }
}
