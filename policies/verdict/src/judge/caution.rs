//! What a pod's author should hear about it, whichever node it gets.

use std::fmt;

use itertools::Itertools;
use tailgate_api::{
    Name, keys, nearest,
    node::Node,
    pod::Pod,
    profile::Image,
    units::{Class, Rate},
};

use super::Judge;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Caution {
    UnknownClass { class: Class, nearest: Option<String> },
    SeveralReplicas { container: Name, replicas: u32 },
    BudgetedAtMaxRate,
    OtherImage { class: Class, image: Name, profiled: String },
}

impl Judge<'_> {
    pub fn cautions<'n>(&self, pod: &Pod, nodes: impl Iterator<Item = &'n Node> + Clone) -> Vec<Caution> {
        let is_shared = |resource: &str| {
            nodes.clone().any(|node| node.pool(resource).is_some_and(|pool| pool.replicas > 1))
        };
        let (policy, catalog) = (self.rules.policy(&pod.template), self.rules.catalog());
        let containers = &pod.template.containers;
        // A stack gives a container as many GPUs as it asks for.
        let gpu_request = &pod.template.gpu_request;
        let is_shared =
            |resource: &str| gpu_request.needs.is_none() && !gpu_request.is_shared() && is_shared(resource);
        let with_several =
            containers.iter().filter(|container| container.replicas > 1 && is_shared(&container.resource));
        let mut cautions = with_several
            .map(|c| Caution::SeveralReplicas { container: c.name.clone(), replicas: c.replicas })
            .collect_vec();
        let Some(class) = &policy.declared.class else { return cautions };

        let profiles = catalog.profiles(class).map(|(_, profile)| profile).collect_vec();
        if profiles.is_empty() {
            let nearest = nearest(class.as_str(), catalog.classes().map(Class::as_str)).map(str::to_owned);
            cautions.push(Caution::UnknownClass { class: class.clone(), nearest });
        }
        let rates =
            profiles.iter().map(|profile| policy.declared.rate.unwrap_or_else(|| profile.default_rate()));
        if !policy.budgets.is_empty() && rates.chain(policy.declared.rate).contains(&Rate::MAX) {
            cautions.push(Caution::BudgetedAtMaxRate);
        }
        let images = profiles.iter().filter_map(|profile| profile.image()).collect_vec();
        if let (Some(profiled), Some(container)) = (images.first(), containers.first())
            && !containers
                .iter()
                .any(|c| images.iter().any(|image| Image::new(image).is(Image::new(&c.image))))
        {
            let (image, profiled) = (container.image.clone(), (*profiled).to_owned());
            cautions.push(Caution::OtherImage { class: class.clone(), image, profiled });
        }
        cautions
    }
}

impl fmt::Display for Caution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownClass { class, nearest } => {
                write!(f, "class \"{class}\" has no profile, so the pod counts as always busy")?;
                nearest.iter().try_for_each(|nearest| write!(f, "; did you mean \"{nearest}\"?"))
            }
            Self::SeveralReplicas { container, replicas } => write!(
                f,
                "container {container} asks for {replicas} replicas of a shared GPU: that takes {replicas} \
                 slots and may load several GPUs, but buys no larger share of the time"
            ),
            Self::BudgetedAtMaxRate => write!(
                f,
                "the pod has a budget and the rate max; back-to-back timing hides stalls, because no request \
                 arrives during one, so set {} to its peak requests a second",
                keys::RATE
            ),
            Self::OtherImage { class, image, profiled } => write!(
                f,
                "class {class} was profiled with the image {profiled}, and this pod runs {image}; \
                 profile it again if its work has changed"
            ),
        }
    }
}
