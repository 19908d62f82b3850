//! What a pod's containers ask of the GPUs.

use std::{collections::BTreeMap, fmt};

use itertools::Itertools;
use serde::Deserialize;
use tailgate_api::{
    Name,
    pod::{Container, Engines, TemplateSpec},
    profile::CommandDigest,
    units::parse_quantity,
};

use super::{
    PodObject, engines,
    launch::{Launch, Variable},
    meta::{Few, Text, nullable},
    scheduling::Port,
};
use crate::stacks::hami;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ContainerSpec {
    name: Text,
    image: Text,
    restart_policy: Option<String>,
    command: Option<Vec<Text>>,
    args: Option<Vec<Text>>,
    env: Option<Vec<Variable>>,
    env_from: Option<Vec<serde::de::IgnoredAny>>,
    security_context: Option<SecurityContext>,
    volume_mounts: Option<Vec<Mount>>,
    pub(super) ports: Option<Few<Port>>,
    #[serde(deserialize_with = "nullable")]
    resources: Resources,
}

#[derive(Debug, Clone, Deserialize)]
struct SecurityContext {
    privileged: Option<bool>,
}

#[derive(Debug, Clone, Deserialize)]
struct Mount {
    name: Option<Text>,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub(super) struct Resources {
    limits: Option<BTreeMap<String, Text>>,
    pub requests: Option<BTreeMap<String, Text>>,
    claims: Option<Vec<UsedClaim>>,
}

#[derive(Debug, Clone, Deserialize)]
struct UsedClaim {
    name: String,
    /// The request, if the container uses only one of the ResourceClaim's requests.
    request: Option<String>,
}

/// The stack of a request that tailgate cannot follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Uncovered {
    Dra,
    Hami,
    Kai,
}

impl fmt::Display for Uncovered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dra => "DRA",
            Self::Hami => "HAMi",
            Self::Kai => "KAI",
        })
    }
}

/// The chart's match condition has the same test in CEL.
pub fn is_gpu_resource(name: &str) -> bool {
    matches!(name, "nvidia.com/gpu" | "nvidia.com/gpu.shared") || name.starts_with("nvidia.com/mig-")
}

/// A count of devices, which Kubernetes allows only whole.
pub(super) fn count(quantity: &str) -> Option<u32> {
    parse_quantity(quantity)
        .filter(|milli| milli % 1000 == 0)
        .map(|milli| (milli / 1000).try_into().unwrap_or(u32::MAX))
}

impl ContainerSpec {
    pub fn asks(&self) -> impl Iterator<Item = (&String, &Text)> {
        [&self.resources.limits, &self.resources.requests].into_iter().flatten().flatten()
    }

    pub fn name(&self) -> &str {
        &self.name.0
    }

    pub(super) fn image(&self) -> &str {
        &self.image.0
    }

    pub(super) fn variable(&self, name: &str) -> Option<&Variable> {
        self.env.iter().flatten().rfind(|variable| variable.name.0 == name)
    }

    pub(super) fn mounts(&self, volume: &str) -> bool {
        self.volume_mounts
            .iter()
            .flatten()
            .any(|mount| mount.name.as_ref().is_some_and(|name| name.0 == volume))
    }

    pub(super) fn is_privileged(&self) -> bool {
        self.security_context.as_ref().is_some_and(|context| context.privileged == Some(true))
    }

    pub(super) fn asks_for_gpu(&self) -> bool {
        self.gpus().next().is_some()
    }

    /// How much it asks for, if any.
    pub fn count(&self, resource: &str) -> Option<u32> {
        count(&self.asks().find(|(name, _)| *name == resource)?.1.0).filter(|&count| count > 0)
    }

    pub fn uses(&self, claim: &str, request: &str) -> bool {
        let is_meant =
            |used: &UsedClaim| used.request.as_deref().is_none_or(|r| r.is_empty() || r == request);
        self.resources.claims.iter().flatten().any(|used| used.name == claim && is_meant(used))
    }

    /// The container as a tenant.
    pub fn using(&self, resource: &str, replicas: u32) -> Container {
        Container {
            name: self.name().into(),
            image: (*self.image.0).into(),
            resource: resource.into(),
            replicas,
        }
    }

    fn gpus(&self) -> impl Iterator<Item = Container> {
        let named = || self.asks().map(|(name, _)| name).filter(|name| is_gpu_resource(name));
        let implied = (named().next().is_none() && hami::books_anything(self))
            .then(|| self.using("nvidia.com/gpu", self.count(hami::RENAMED).unwrap_or(1)));
        named()
            .unique()
            .filter_map(|resource| Some(self.using(resource, self.count(resource)?)))
            .chain(implied)
    }

    pub fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

impl PodObject {
    pub(crate) fn asks_for_gpu(&self) -> bool {
        self.containers().any(ContainerSpec::asks_for_gpu) || self.stack_request().is_some()
    }

    /// Gives the name `nvidia.com/gpu` to the limits that DRA meets with a GPU.
    pub(crate) fn rename_class_limits(&mut self, is_gpu: impl Fn(&str) -> bool) {
        let containers = self.spec.init_containers.iter_mut().chain(&mut self.spec.containers).flatten();
        for amounts in containers.flat_map(|c| [&mut c.resources.limits, &mut c.resources.requests]).flatten()
        {
            let renamed = amounts.extract_if(.., |name, _| is_gpu(name)).last();
            self.has_class_limit |= renamed.is_some();
            amounts.extend(renamed.map(|(_, amount)| ("nvidia.com/gpu".into(), amount)));
        }
    }

    /// The init containers, and then the others.
    pub(crate) fn containers(&self) -> impl Iterator<Item = &ContainerSpec> {
        self.spec.init_containers.iter().chain(&self.spec.containers).flatten()
    }

    /// The apps and sidecars.
    pub(crate) fn lasting_containers(&self) -> impl Iterator<Item = &ContainerSpec> {
        let sidecars = self.spec.init_containers.iter().flatten().filter(|spec| spec.is_sidecar());
        sidecars.chain(self.spec.containers.iter().flatten())
    }

    /// The way in which the pod may get a GPU that tailgate does not see: by ResourceClaims that are not known to be
    /// for a GPU, or by KAI's annotations without its scheduler.
    pub fn uncovered(&self) -> Option<Uncovered> {
        let has = |key: &str| self.metadata.annotations().contains_key(key);
        let via = match self.has_claims() {
            true => Some(Uncovered::Dra).filter(|_| self.has_claim_for_limit() || self.requests().is_none()),
            false => (has("gpu-fraction") || has("gpu-memory")).then_some(Uncovered::Kai),
        };
        via.filter(|_| self.stack_request().is_none())
    }

    /// The path and the text of a GPU request that is no whole number. The API server lets none through.
    pub(crate) fn unreadable_request(&self) -> Option<(Vec<String>, &str)> {
        let lists = [("containers", &self.spec.containers), ("initContainers", &self.spec.init_containers)];
        lists.into_iter().find_map(|(list, containers)| {
            containers.iter().flatten().enumerate().find_map(|(position, container)| {
                let (_, text) = container
                    .asks()
                    .filter(|(name, _)| is_gpu_resource(name) || hami::RESOURCES.contains(&name.as_str()))
                    .find(|(_, text)| count(&text.0).is_none())?;
                Some((vec!["spec".into(), list.into(), position.to_string(), "resources".into()], &*text.0))
            })
        })
    }

    /// The apps and sidecars that ask for a GPU.
    pub(super) fn lasting_gpu_containers(&self) -> impl Iterator<Item = &ContainerSpec> {
        self.lasting_containers().filter(|spec| spec.asks_for_gpu())
    }

    /// A resource that seems to be a GPU, and that tailgate does not judge.
    pub(crate) fn foreign_gpu_resource(&self) -> Option<&str> {
        let asked =
            self.containers().flat_map(|spec| spec.asks().filter(|(name, _)| spec.count(name).is_some()));
        let is_foreign =
            |name: &&str| ["gpu", "cuda"].iter().any(|word| name.contains(word)) && !is_gpu_resource(name);
        asked.map(|(name, _)| name.as_str()).find(is_foreign)
    }

    pub(crate) fn sets_variable(&self, name: &str) -> bool {
        self.containers().any(|spec| spec.variable(name).is_some())
    }

    /// The digest of the command of each GPU container that has a command or arguments, by name.
    pub(super) fn commands(&self, tenants: &TemplateSpec) -> Vec<(Name, CommandDigest)> {
        let of = |tenant: &Container| {
            let spec = self.containers().find(|spec| *spec.name() == *tenant.name)?;
            let mut line = spec.command.iter().chain(&spec.args).flatten().map(|word| &word.0).peekable();
            line.peek()?;
            Some((tenant.name.clone(), CommandDigest::of(line)))
        };
        tenants.containers.iter().filter_map(of).collect()
    }

    /// What its engines take. Init containers count only where nothing else uses the GPU, and run one at a time.
    pub(super) fn engines(&self, tenants: &TemplateSpec) -> Option<Engines> {
        let of = |specs: &[&ContainerSpec]| {
            let mut found = Engines::default();
            for ContainerSpec { image, command, args, env, env_from, .. } in specs {
                let line = command.iter().chain(args).flatten();
                let has_more = env_from.as_ref().is_some_and(|sources| !sources.is_empty());
                let launch = Launch::new(line, env.as_deref().unwrap_or_default(), has_more);
                engines::add(&mut found, &image.0, &launch);
            }
            Some(found).filter(|found| found.share > 0)
        };
        let is_tenant = |spec: &&ContainerSpec| tenants.containers.iter().any(|c| *c.name == *spec.name());
        let lasting = match self.lasting_gpu_containers().collect_vec() {
            without_limits if without_limits.is_empty() => {
                self.lasting_containers().filter(is_tenant).collect()
            }
            with_limits => with_limits,
        };
        if !lasting.is_empty() {
            return of(&lasting);
        }
        let inits = self.spec.init_containers.iter().flatten().filter(|spec| spec.asks_for_gpu());
        inits.filter_map(|spec| of(&[spec])).max_by_key(|found| found.share)
    }

    /// The containers that are tenants, and the slots that the scheduler counts: the most that the pod needs
    /// at once, which is either its apps and sidecars, or an init container and the sidecars before it.
    pub(crate) fn requests(&self) -> Option<TemplateSpec> {
        let (mut template, mut slots) = (TemplateSpec::default(), BTreeMap::<Name, u32>::new());
        let running = |containers: &[Container], resource: &Name| {
            containers
                .iter()
                .filter(|c| c.resource == *resource)
                .fold(0u32, |sum, c| sum.saturating_add(c.replicas))
        };
        let mut unfinished: Vec<Container> = Vec::new();
        let mut used_by_init = Vec::new();
        let inits = self.spec.init_containers.iter().flatten().map(|spec| (spec, !spec.is_sidecar()));
        for (spec, is_plain_init) in
            inits.chain(self.spec.containers.iter().flatten().map(|spec| (spec, false)))
        {
            for container in spec.gpus() {
                let at_once =
                    running(&template.containers, &container.resource).saturating_add(container.replicas);
                let most = slots.entry(container.resource.clone()).or_default();
                *most = at_once.max(*most);
                if is_plain_init {
                    used_by_init.push(container.resource.clone());
                    unfinished.extend((!self.has_finished(&spec.name.0)).then_some(container));
                } else {
                    // This container runs after the init containers so far have ended, so it stands for them too.
                    template.reuses_device |= used_by_init.contains(&container.resource);
                    unfinished.retain(|init| init.resource != container.resource);
                    template.containers.push(container);
                }
            }
        }
        // Init containers run one at a time.
        template.containers.extend(unfinished.into_iter().unique_by(|init| init.resource.clone()));
        template.slots = slots.into_iter().collect();
        (!template.slots.is_empty()).then_some(template)
    }
}
