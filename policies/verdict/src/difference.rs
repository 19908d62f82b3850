//! The ways in which a container can differ from what its profile was measured with.

use serde::Serialize;
use tailgate_api::{
    pod::{Container, Template},
    profile::Image,
    settings::Aspect,
};
use tailgate_model::Workload;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Difference {
    pub aspect: Aspect,
    /// `None` where the profile does not record something that must match.
    pub profiled: Option<String>,
    pub found: String,
}

/// A value that the node or the manifest lacks is no difference. One that the profile lacks is a difference.
pub(crate) fn difference(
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
