//! Pods that get past tailgate, and quotas that keep steered pods out.

use k8s_openapi::api::core::v1::ResourceQuota;
use kube::{Api, Client, ResourceExt};
use tailgate_api::{list, units::parse_quantity};
use tailgate_cluster::{
    each,
    object::{Access, PodObject},
};

use super::{Finding, Findings, Installed, Skipped};
use crate::Advisor;

/// What one pass over every pod found.
#[derive(Clone, Default)]
pub(super) struct Scan {
    unsteered: Vec<String>,
    /// The pods that get a GPU unseen, each with the way in which it does.
    stowaways: Vec<(Access, String)>,
}

impl Scan {
    pub async fn run(
        advisor: &Advisor,
        client: &Client,
        installed: Option<&Installed>,
    ) -> Result<Self, Skipped> {
        let mut scan = Self::default();
        let visit = |object: PodObject| {
            let (namespace, name) = (object.metadata.namespace(), object.metadata.name());
            if object.is_finished() || !advisor.examines(installed, namespace) {
                return;
            }
            let is_guarded = |(pod, _): (tailgate_api::pod::Pod, _)| {
                !pod.terminating && !advisor.world.rules.policy(&pod.template).unguarded
            };
            match object.node() {
                None if object.steering_key().is_none() && object.gpu_pod().is_some_and(is_guarded) => {
                    scan.unsteered.push(format!("{namespace}/{name}"));
                }
                Some(node) if advisor.world.site(node).is_some() => {
                    scan.stowaways
                        .extend(object.unrequested_access().map(|way| (way, format!("{namespace}/{name}"))));
                }
                _ => {}
            }
        };
        each(Api::all(client.clone()), visit).await?;
        scan.stowaways.sort();
        Ok(scan)
    }

    /// Fails if a pending GPU pod was created while tailgate was not asked.
    pub fn unsteered(&self) -> Vec<Finding> {
        let problem = format!(
            "Pending, and created while tailgate was not asked, so free to land anywhere: {}.",
            list(&self.unsteered)
        );
        let fix = "Delete them while they are pending: their replacements are steered.";
        Vec::from_iter((!self.unsteered.is_empty()).then(|| Finding::new(problem, fix)))
    }

    /// Fails if a pod can reach a GPU without asking for one. Only specs are read, so this misses a variable that is
    /// set in an image, where `nvidia` is the default runtime.
    pub fn stowaways(&self) -> Vec<Finding> {
        let finding = |pods: &[(Access, String)]| {
            let names: Vec<_> = pods.iter().map(|(_, name)| name).collect();
            Finding::new(
                format!(
                    "Able to use a GPU without asking for one, through {}, and so counted by no budget: {}.",
                    pods[0].0,
                    list(&names)
                ),
                "Have them ask for nvidia.com/gpu, or take that access away. To close the variable for every pod, \
                 set accept-nvidia-visible-devices-envvar-when-unprivileged = false in the container toolkit, with \
                 the device plugin's deviceListStrategy at volume-mounts. Tailgate's node agent then needs \
                 agent.privileged=true.",
            )
        };
        self.stowaways.chunk_by(|(a, _), (b, _)| a == b).map(finding).collect()
    }
}

/// Fails if a quota with the scope `CrossNamespacePodAffinity` is full. Our anti-affinity names tailgate's namespace,
/// which puts every steered pod in that scope.
pub(super) async fn quotas(advisor: &Advisor, client: &Client, installed: Option<&Installed>) -> Findings {
    const SCOPE: &str = "CrossNamespacePodAffinity";
    let mut findings = Vec::new();
    let visit = |quota: ResourceQuota| {
        let (namespace, name) = (quota.namespace().unwrap_or_default(), quota.name_any());
        let (spec, used) = (quota.spec.unwrap_or_default(), quota.status.and_then(|status| status.used));
        let selected =
            spec.scope_selector.iter().flat_map(|selector| selector.match_expressions.iter().flatten());
        let is_scoped =
            selected.map(|term| &term.scope_name).chain(spec.scopes.iter().flatten()).any(|s| s == SCOPE);
        let full = spec.hard.iter().flatten().find(|(resource, hard)| {
            let used = used.as_ref().and_then(|used| parse_quantity(&used.get(*resource)?.0));
            parse_quantity(&hard.0).is_some_and(|hard| used.unwrap_or(0) >= hard)
        });
        if let Some((resource, hard)) = full.filter(|_| is_scoped && advisor.examines(installed, &namespace))
        {
            findings.push(Finding::new(
                format!(
                    "ResourceQuota {namespace}/{name} has the scope {SCOPE} and no {resource} left of {}, so it \
                     refuses every GPU pod that tailgate steers.",
                    hard.0
                ),
                format!("Raise the quota to cover the namespace's GPU pods, or add {namespace} to exempt.namespaces."),
            ));
        }
    };
    each(Api::all(client.clone()), visit).await?;
    Ok(findings)
}
