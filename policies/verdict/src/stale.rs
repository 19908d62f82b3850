//! A profile is stale for a pod that is not what it was measured with. It still counts, unless the administrator says
//! that it must match.

use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{
    node::Node,
    pod::{Container, Pod, Template},
    profile::Image,
    settings::Aspect,
    units::{Class, GpuSetup},
};
use tailgate_model::Workload;

use crate::rules::Rules;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Difference {
    pub aspect: Aspect,
    /// `None` where the profile does not record something that must match.
    pub profiled: Option<String>,
    pub found: String,
}

/// It displays as what the pod's owner is told.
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

    /// See [`PodPolicy::unmatched`](crate::rules::PodPolicy::unmatched).
    pub fn unmatched(&self, class: Option<&Class>, template: &Template) -> Vec<GpuSetup> {
        let profiles = class.into_iter().flat_map(|class| self.catalog().profiles(class));
        profiles
            .filter(|(_, profile)| !self.matches(profile, template, None))
            .map(|(setup, _)| setup.clone())
            .collect()
    }

    /// Every container counts as the class, so every one has to match.
    pub fn matches(&self, profile: &Workload, template: &Template, driver: Option<&str>) -> bool {
        let differs = |&aspect: &Aspect| {
            template.containers.iter().any(|c| difference(aspect, profile, template, c, driver).is_some())
        };
        !self.settings().profiles_must_match.iter().any(differs)
    }

    fn compare(
        &self,
        profile: &Workload,
        template: &Template,
        setup: &GpuSetup,
        driver: Option<&str>,
    ) -> Option<Staleness> {
        let is_required = |found: &Difference| self.settings().profiles_must_match.contains(&found.aspect);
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

/// A value that the node or the manifest lacks is no difference. One that the profile lacks is a difference.
fn difference(
    aspect: Aspect,
    profile: &Workload,
    template: &Template,
    container: &Container,
    driver: Option<&str>,
) -> Option<Difference> {
    let image = Some(&*container.image).filter(|image| !image.is_empty());
    let (profiled, found) = match aspect {
        Aspect::Repository | Aspect::Image => {
            let (profiled, found) = (profile.image(), image?);
            let is_same = if aspect == Aspect::Image { Image::is } else { Image::has_repository_of };
            if profiled.is_some_and(|profiled| is_same(Image::new(profiled), Image::new(found))) {
                return None;
            }
            (profiled.map(String::from), found.into())
        }
        Aspect::Command => {
            let (profiled, found) = (profile.command(), image.map(|_| template.command(&container.name))?);
            (profiled != Some(found)).then(|| (profiled.map(String::from), found.into()))?
        }
        Aspect::Driver => {
            let (profiled, found) = (profile.driver(), driver?);
            (profiled != Some(found)).then(|| (profiled.map(String::from), found.into()))?
        }
    };
    Some(Difference { aspect, profiled, found })
}
