//! A profile is stale for a pod that is not what it was measured with. It still counts, unless the pod's image is of
//! another repository, or the administrator says that it must match.

use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{
    node::Node,
    pod::{Pod, Template},
    settings::Aspect,
    units::{Class, GpuSetup},
};
use tailgate_model::Workload;

pub use crate::difference::Difference;
use crate::{difference::difference, rules::Rules};

/// How a pod differs from its profile. It displays as what the pod's owner is told.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Staleness {
    pub class: Class,
    #[serde(rename = "model")]
    pub setup: GpuSetup,
    pub differences: Vec<Difference>,
    /// The pod counts as having no profile.
    pub counts_as_unknown: bool,
}

impl Staleness {
    pub(crate) fn has_other_image(&self) -> bool {
        let is_of_image = |found: &&Difference| matches!(found.aspect, Aspect::Repository | Aspect::Image);
        self.differences.iter().filter(is_of_image).any(|found| found.profiled.is_some())
    }
}

impl Rules {
    /// The profile that counts for a pod on a GPU model, under a driver if that is known.
    pub fn profile(
        &self,
        template: &Template,
        setup: &GpuSetup,
        driver: Option<&str>,
    ) -> Option<&Arc<Workload>> {
        let profile = self.catalog().workload(self.policy(template).declared.class.as_ref()?, setup)?;
        self.matches(profile, template, driver).then_some(profile)
    }

    /// How the pod differs from its profile on a node. With no node, it has to differ from that of every GPU model.
    pub fn staleness(&self, pod: &Pod, node: Option<&Node>) -> Option<Staleness> {
        let (template, policy) = (&pod.template, self.policy(&pod.template));
        let class = policy.declared.class.as_ref()?;
        let Some(node) = node else {
            let all = self.catalog().profiles(class);
            let all = all.map(|(setup, profile)| self.compare(profile, template, setup, None));
            return all.collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|stale| stale.counts_as_unknown);
        };
        let pools = node.pools.iter().filter(|pool| template.replicas_in(pool) > 0);
        pools.flat_map(|pool| pool.setups()).find_map(|setup| {
            self.compare(self.catalog().workload(class, &setup)?, template, &setup, node.driver.as_deref())
        })
    }

    fn compare(
        &self,
        profile: &Workload,
        template: &Template,
        setup: &GpuSetup,
        driver: Option<&str>,
    ) -> Option<Staleness> {
        let is_required = |found: &Difference| self.must_match(profile).contains(&found.aspect);
        let of_container = |container| {
            let aspects = [Aspect::Repository, Aspect::Image, Aspect::Command, Aspect::Driver].into_iter();
            let found = aspects.filter_map(|aspect| difference(aspect, profile, template, container, driver));
            let mut found =
                found.filter(|found| found.profiled.is_some() || is_required(found)).collect_vec();
            let counts_as_unknown = found.iter().any(is_required);
            if found.iter().any(|found| found.aspect == Aspect::Repository) {
                found.retain(|found| found.aspect != Aspect::Image);
            }
            (counts_as_unknown, found)
        };
        // A profile is of one container, so the closest is told, unless another keeps the profile from counting.
        let containers = template.containers.iter().map(of_container);
        let (counts_as_unknown, differences) =
            containers.min_by_key(|(unknown, found)| (!unknown, found.len()))?;
        let (class, setup) = (profile.class().clone(), setup.clone());
        (!differences.is_empty()).then_some(Staleness { class, setup, differences, counts_as_unknown })
    }
}
