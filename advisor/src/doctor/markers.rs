//! Whether the cluster accepts a marker. Without markers, only the binding check keeps a pod off a closed node.

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, api::PostParams};
use tailgate_cluster::marker;

use super::{Finding, Findings, Installed, Skipped};
use crate::Advisor;

pub(super) async fn check(advisor: &Advisor, client: &Client, installed: &Installed) -> Findings {
    let node = advisor.cluster.nodes().next().ok_or(Skipped("there is no GPU node".into()))?;
    let manifest = marker::manifest(node, std::iter::empty(), &advisor.world.rules.settings().markers);
    let pod: Pod = serde_json::from_value(manifest).map_err(|error| Skipped(error.to_string()))?;
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    match Api::namespaced(client.clone(), &installed.install.namespace).create(&dry_run, &pod).await {
        Ok(_) => Ok(Vec::new()),
        // A name is found to be taken only after admission.
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(Vec::new()),
        Err(kube::Error::Api(status)) if !status.message.contains("cannot create resource") => {
            Ok(vec![Finding::new(
                format!(
                    "A marker, sent as a dry run, was refused, so no node can be closed: {}",
                    status.message
                ),
                "Correct the chart's `markers` values, or the policy that refuses it. On GKE, set criticalPodsQuota.",
            )])
        }
        Err(other) => Err(other.into()),
    }
}
