//! Whether the server's ServiceAccount has the rights that the chart gives it. A test holds the lists here against the
//! chart. Only the rights to the Secret are left out: they depend on who issues the certificate, which has its own check.

use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::{Api, Client, CustomResourceExt, api::PostParams};
use tailgate_api::{keys, ledger::GpuLedger, settings::Rebalancing};
use tailgate_cluster::stacks::dra::DRIVER;

use super::{Finding, Findings, Installed};
use crate::Advisor;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Everywhere,
    OwnNamespace,
    /// The object named `tailgate`, in tailgate's namespace.
    OwnObject,
    /// The object named `tailgate`, of a kind that has no namespace.
    OwnClusterObject,
    /// One of tailgate's own CRDs, which stands for all of them.
    OwnDefinition,
}

/// A resource as `kubectl auth can-i` names it, the verbs, where, and what follows from their lack.
type Right = (&'static str, &'static str, Scope, &'static str);

const STALE: &str = "it judges by what it saw last, and a new replica never gets ready";

const NO_UPGRADE: &str = "a new replica cannot upgrade what tailgate stores";
const UNTOLD: &str = "a workload whose pods are refused is not told why";

const ALWAYS: &[Right] = &[
    ("nodes", "get list watch", Scope::Everywhere, STALE),
    ("pods", "get list watch", Scope::Everywhere, STALE),
    ("degradationbudgets.tailgate.dev", "list watch", Scope::Everywhere, STALE),
    ("gpuprofiles.tailgate.dev", "list watch", Scope::Everywhere, STALE),
    ("workloadprofiles.tailgate.dev", "list watch", Scope::Everywhere, STALE),
    ("gpuprofiles.tailgate.dev", "create patch", Scope::Everywhere, NO_UPGRADE),
    ("workloadprofiles.tailgate.dev", "create patch", Scope::Everywhere, NO_UPGRADE),
    ("customresourcedefinitions.apiextensions.k8s.io", "create patch", Scope::OwnDefinition, NO_UPGRADE),
    ("deployments.apps", "get patch", Scope::Everywhere, UNTOLD),
    ("replicasets.apps", "get patch", Scope::Everywhere, UNTOLD),
    ("statefulsets.apps", "get patch", Scope::Everywhere, UNTOLD),
    ("daemonsets.apps", "get patch", Scope::Everywhere, UNTOLD),
    ("jobs.batch", "get patch", Scope::Everywhere, UNTOLD),
    ("cronjobs.batch", "get patch", Scope::Everywhere, UNTOLD),
    (
        "mutatingwebhookconfigurations.admissionregistration.k8s.io",
        "get list watch patch",
        Scope::OwnClusterObject,
        "the API server may cease to trust its certificate",
    ),
    ("persistentvolumeclaims", "list watch", Scope::Everywhere, STALE),
    ("persistentvolumes", "list watch", Scope::Everywhere, STALE),
    ("poddisruptionbudgets.policy", "list watch", Scope::Everywhere, STALE),
    ("gpureports.tailgate.dev", "list watch", Scope::Everywhere, STALE),
    ("configmaps", "get list watch", Scope::OwnObject, STALE),
    (
        "validatingwebhookconfigurations.admissionregistration.k8s.io",
        "get list watch patch",
        Scope::OwnClusterObject,
        "a new replica never gets ready",
    ),
    (
        "gpuledgers.tailgate.dev",
        "get list watch create update delete",
        Scope::Everywhere,
        "GPU pods cannot be bound",
    ),
    ("pods", "patch", Scope::Everywhere, "no gate is lifted, and no verdict is written"),
    ("pods/status", "patch", Scope::Everywhere, "no pod is nominated, so none is packed"),
    ("pods", "create delete deletecollection", Scope::OwnNamespace, "nodes cannot be closed and opened"),
    ("leases.coordination.k8s.io", "create", Scope::OwnNamespace, "no replica can be the first to lead"),
    ("leases.coordination.k8s.io", "get update", Scope::OwnObject, "no replica leads"),
    ("events", "create", Scope::Everywhere, "`kubectl describe` does not show why a pod waits"),
    ("degradationbudgets.tailgate.dev/status", "patch", Scope::Everywhere, "the budgets' statuses go stale"),
    ("gpuledgers.tailgate.dev/status", "patch", Scope::Everywhere, "the ledgers' statuses go stale"),
];

const FOR_EVICTIONS: Right = (
    "pods/eviction",
    "create",
    Scope::Everywhere,
    "no pod is preempted or moved, and no job gives its GPU back",
);

const UNGUARDED: &str = "GPUs that DRA hands out are not guarded";

const FOR_DRA: [Right; 7] = [
    (
        "devicetaintrules.resource.k8s.io",
        "list watch",
        Scope::Everywhere,
        "pods are steered onto drained GPUs",
    ),
    ("deviceclasses.resource.k8s.io", "list watch", Scope::Everywhere, UNGUARDED),
    ("resourceslices.resource.k8s.io", "list watch", Scope::Everywhere, UNGUARDED),
    ("resourceclaimtemplates.resource.k8s.io", "list watch", Scope::Everywhere, UNGUARDED),
    ("resourceclaims.resource.k8s.io", "get list watch", Scope::Everywhere, UNGUARDED),
    ("resourceclaims.resource.k8s.io/status", "patch", Scope::Everywhere, "a refused pod keeps its GPU"),
    ("resourceclaims.resource.k8s.io/binding", "patch", Scope::Everywhere, "a refused pod keeps its GPU"),
];

pub(super) async fn check(advisor: &Advisor, client: &Client, installed: &Installed) -> Findings {
    let namespace = &installed.install.namespace;
    let settings = advisor.world.rules.settings();
    let evicts = settings.preemption || settings.lending || settings.rebalance != Rebalancing::Never;
    let rights = ALWAYS.iter().chain(evicts.then_some(&FOR_EVICTIONS));
    let has_dra = advisor.cluster.nodes().any(|node| node.stack().is_some_and(|s| s.resource == DRIVER));
    let rights = rights.chain(FOR_DRA.iter().filter(|_| has_dra));
    let mut findings = Vec::new();
    for &(resource, verbs, scope, harm) in rights {
        let asked = verbs.split(' ').map(|verb| is_allowed(client, namespace, (resource, verb, scope)));
        let allowed = try_join_all(asked).await?;
        let lacking =
            verbs.split(' ').zip(allowed).filter(|(_, allowed)| !allowed).map(|(verb, _)| verb).join(", ");
        findings.extend((!lacking.is_empty()).then(|| {
            Finding::new(
                format!("The ServiceAccount {namespace}/tailgate may not {lacking} {resource}, so {harm}."),
                "Restore the chart's ClusterRole, Role and their bindings, all named tailgate, with `helm upgrade`.",
            )
        }));
    }
    Ok(findings)
}

async fn is_allowed(
    client: &Client,
    namespace: &str,
    (resource, verb, scope): (&str, &str, Scope),
) -> kube::Result<bool> {
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let attributes = ResourceAttributes {
        group: Some(group.into()),
        resource: Some(resource.into()),
        subresource: Some(subresource.into()),
        verb: Some(verb.into()),
        namespace: matches!(scope, Scope::OwnNamespace | Scope::OwnObject).then(|| namespace.into()),
        name: match scope {
            Scope::OwnObject | Scope::OwnClusterObject => Some(keys::NAME.into()),
            Scope::OwnDefinition => Some(GpuLedger::crd_name().into()),
            Scope::Everywhere | Scope::OwnNamespace => None,
        },
        ..ResourceAttributes::default()
    };
    let groups = [
        "system:authenticated".into(),
        "system:serviceaccounts".into(),
        format!("system:serviceaccounts:{namespace}"),
    ];
    let spec = SubjectAccessReviewSpec {
        user: Some(format!("system:serviceaccount:{namespace}:{}", keys::NAME)),
        groups: Some(groups.into()),
        resource_attributes: Some(attributes),
        ..SubjectAccessReviewSpec::default()
    };
    let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let answer = Api::all(client.clone()).create(&PostParams::default(), &review).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use k8s_openapi::api::rbac::v1::Role;

    use super::*;

    #[test]
    fn the_rights_are_those_of_the_chart() {
        // Without its template lines, the file has the rules of every option. The server's two roles come first.
        let chart = include_str!("../../../deploy/chart/templates/rbac.yaml");
        let roles = chart.split("\n---\n").skip(1).take(2).map(|role| {
            let rules = role[role.find("rules:").unwrap()..].lines().filter(|line| !line.contains("{{"));
            serde_saphyr::from_str::<Role>(&{ rules }.join("\n")).unwrap()
        });
        let mut granted = BTreeSet::new();
        for rule in roles.flat_map(|role| role.rules.unwrap()) {
            let group = &rule.api_groups.unwrap()[0];
            for (resource, verb) in rule.resources.unwrap().iter().cartesian_product(&rule.verbs) {
                let (plural, part) = resource.split_at(resource.find('/').unwrap_or(resource.len()));
                let kind = format!("{plural}.{group}");
                granted.extend(
                    (plural != "secrets").then(|| format!("{verb} {}{part}", kind.trim_end_matches('.'))),
                );
            }
        }
        let rights = ALWAYS.iter().chain([&FOR_EVICTIONS]).chain(&FOR_DRA);
        let checked = rights
            .flat_map(|(resource, verbs, ..)| verbs.split(' ').map(move |verb| format!("{verb} {resource}")));
        assert_eq!(checked.collect::<BTreeSet<_>>(), granted);
    }
}
