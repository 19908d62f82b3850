//! Whether the server's ServiceAccount has the rights that the chart gives it.

use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::{Api, Client, api::PostParams};
use tailgate_api::{keys, settings::Rebalancing};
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
}

/// A resource as `kubectl auth can-i` names it, the verbs, where, and what follows from their lack.
type Right = (&'static str, &'static str, Scope, &'static str);

const STALE: &str = "it judges by what it saw last, and a new replica never gets ready";

const ALWAYS: [Right; 17] = [
    ("nodes", "get list watch", Scope::Everywhere, STALE),
    ("pods", "get list watch", Scope::Everywhere, STALE),
    ("degradationbudgets.tailgate.dev", "list watch", Scope::Everywhere, STALE),
    ("gpuprofiles.tailgate.dev", "list watch", Scope::Everywhere, STALE),
    ("workloadprofiles.tailgate.dev", "list watch", Scope::Everywhere, STALE),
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
    ("pods", "create delete", Scope::OwnNamespace, "nodes cannot be closed and opened"),
    ("leases.coordination.k8s.io", "create", Scope::OwnNamespace, "no replica can be the first to lead"),
    ("leases.coordination.k8s.io", "get update", Scope::OwnObject, "no replica leads"),
    ("events", "create", Scope::Everywhere, "`kubectl describe` does not show why a pod waits"),
    ("degradationbudgets.tailgate.dev/status", "patch", Scope::Everywhere, "the budgets' statuses go stale"),
    ("gpuledgers.tailgate.dev/status", "patch", Scope::Everywhere, "the ledgers' statuses go stale"),
];

const FOR_PREEMPTION: [Right; 2] = [
    ("pods/eviction", "create", Scope::Everywhere, "no pod is preempted"),
    ("poddisruptionbudgets.policy", "list", Scope::Everywhere, "no two pods are preempted together"),
];

const FOR_MOVES: Right = ("pods/eviction", "create", Scope::Everywhere, "no pod is moved");

const UNGUARDED: &str = "GPUs that DRA hands out are not guarded";

const FOR_DRA: [Right; 5] = [
    ("deviceclasses.resource.k8s.io", "list watch", Scope::Everywhere, UNGUARDED),
    ("resourceslices.resource.k8s.io", "list watch", Scope::Everywhere, UNGUARDED),
    ("resourceclaimtemplates.resource.k8s.io", "list watch", Scope::Everywhere, UNGUARDED),
    ("resourceclaims.resource.k8s.io", "get list watch", Scope::Everywhere, UNGUARDED),
    ("resourceclaims.resource.k8s.io/status", "patch", Scope::Everywhere, "a refused pod keeps its GPU"),
];

pub(super) async fn check(advisor: &Advisor, client: &Client, installed: &Installed) -> Findings {
    let namespace = &installed.install.namespace;
    let rights = ALWAYS.iter().chain(FOR_PREEMPTION.iter().filter(|_| advisor.inventory.settings.preemption));
    let moves = advisor.world.rules.settings().rebalance != Rebalancing::Never;
    let rights = rights.chain(moves.then_some(&FOR_MOVES));
    let has_dra =
        advisor.inventory.nodes.iter().any(|node| node.stack().is_some_and(|s| s.resource == DRIVER));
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
        name: matches!(scope, Scope::OwnObject | Scope::OwnClusterObject).then(|| keys::NAME.into()),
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
