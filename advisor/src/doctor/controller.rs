//! Whether a replica leads, and whether the kinds that it writes exist.

use kube::{Client, Resource};
use tailgate_api::ledger::GpuLedger;

use super::{Finding, Findings, Installed};

pub(super) async fn leader(client: &Client, installed: &Installed) -> Findings {
    let namespace = &installed.install.namespace;
    if installed.install.has_leader(client).await? {
        return Ok(Vec::new());
    }
    Ok(vec![Finding::new(
        format!(
            "No replica renews the Lease {namespace}/tailgate, so no gate is lifted and new GPU pods wait."
        ),
        "See the checks webhook and rights, and the replicas' logs. Meanwhile, `tailgate pause` lets every pod through.",
    )])
}

pub(super) async fn definitions(client: &Client) -> Findings {
    let served = match client.list_api_group_resources(&GpuLedger::api_version(&())).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
        listed => listed?.resources,
    };
    let plurals = tailgate_api::crds().into_iter().map(|definition| definition.spec.names.plural);
    let finding = |plural| {
        Finding::new(
            format!("The CRD {plural}.tailgate.dev is missing, and tailgate does not work without it."),
            "tailgate crds | kubectl apply --server-side -f -",
        )
    };
    Ok(plurals.filter(|plural| !served.iter().any(|kind| kind.name == *plural)).map(finding).collect())
}
