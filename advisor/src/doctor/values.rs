//! Chart values that were the defaults of an earlier release, and are unsafe. `helm upgrade --reuse-values` keeps them.

use kube::Client;
use tailgate_api::settings::Mode;
use tailgate_cluster::Install;

use super::{Finding, Findings, Installed, Skipped};

pub(super) async fn check(client: &Client, installed: &Installed) -> Findings {
    let settings = installed.install.settings(client).await.map_err(|error| Skipped(error.to_string()))?;
    let has = |name: &str| installed.configuration.webhooks.iter().flatten().any(|hook| hook.name == name);
    let values = [
        (
            settings.mode == Mode::Enforce && !has(Install::WAITING),
            "failurePolicy.binding is Ignore, so held pods can be bound unchecked while tailgate is down.",
            "failurePolicy.binding=FailGpuPods",
        ),
        (
            !settings.hide_other_namespaces,
            "hideOtherNamespaces is false, so a pod's explanation shows other teams' names, latencies and budgets.",
            "hideOtherNamespaces=true",
        ),
    ];
    let finding = |(_, problem, value)| {
        let upgrade = "helm upgrade tailgate deploy/chart --reset-then-reuse-values";
        Finding::new(
            problem,
            format!("Unless you chose that: {upgrade} -n {} --set {value}", installed.install.namespace),
        )
    };
    Ok(values.into_iter().filter(|(is_set, ..)| *is_set).map(finding).collect())
}
