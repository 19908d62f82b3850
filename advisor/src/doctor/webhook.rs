//! Whether the API server can reach tailgate. Only the API server can tell, so it is sent a pod as a dry run.

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{Api, Client, ResourceExt, api::PostParams};
use serde_json::json;
use tailgate_api::keys;
use tailgate_cluster::Install;

use super::{Finding, Findings, Installed, Skipped};
use crate::Advisor;

/// A made-up verdict for the dry run's pod. Tailgate never lets a new pod keep the verdict that it came with, in any
/// mode, so if this one survives, tailgate was not asked.
const FORGED: &str = "doctor";

/// Fails if tailgate is not installed, or is paused.
pub(super) fn install(installed: Option<&Installed>) -> Vec<Finding> {
    match installed {
        None => vec![Finding::new(
            "Tailgate is not installed, so no budget is enforced.",
            "Build the image, and start in audit mode: helm install tailgate deploy/chart -n tailgate \
             --create-namespace --set image.repository=REGISTRY/tailgate,mode=Audit",
        )],
        Some(Installed { install, .. }) if install.paused => {
            vec![Finding::new("Tailgate is paused, so no budget is enforced.", "tailgate resume")]
        }
        Some(_) => Vec::new(),
    }
}

pub(super) async fn reach(advisor: &Advisor, client: &Client, installed: &Installed) -> Findings {
    if installed.install.paused {
        return Err(Skipped("tailgate is paused".into()));
    }
    let namespaces = advisor.namespace.as_deref().into_iter().chain([client.default_namespace(), "default"]);
    let namespace = { namespaces }.find(|namespace| !advisor.is_exempt(Some(installed), namespace));
    let namespace = namespace.ok_or(Skipped("give -n a namespace that is not exempt".into()))?;
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let problem = match Api::<Pod>::namespaced(client.clone(), namespace).create(&dry_run, &probe()?).await {
        Ok(pod) if pod.annotations().get(keys::VERDICT).is_some_and(|verdict| verdict == FORGED) => {
            let why = match Install::awaits_reach(&installed.configuration) {
                true => "The API server has never reached it, so it blocks nothing and guards nothing.",
                false => "It blocks nothing, since its failure policy is Ignore.",
            };
            format!(
                "A GPU pod, sent as a dry run, went through without tailgate's answer: the webhook is unreachable. {why}"
            )
        }
        Ok(_) => return Ok(Vec::new()),
        Err(kube::Error::Api(status)) if status.message.contains(".tailgate.dev\"") => {
            if !status.message.contains("failed calling webhook") {
                return Ok(Vec::new());
            }
            format!("The webhook is unreachable, so no GPU pod can be created: {}", status.message)
        }
        Err(other) => {
            let Skipped(why) = other.into();
            return Err(Skipped(format!(
                "a dry run in the namespace {namespace} was refused (try another with -n): {why}"
            )));
        }
    };
    let mut fix = fix_for(client, installed, &problem).await;
    if !Install::awaits_reach(&installed.configuration) {
        fix += " Meanwhile, `tailgate pause` lets every pod through.";
    }
    Ok(vec![Finding::new(problem, fix)])
}

async fn fix_for(client: &Client, installed: &Installed, problem: &str) -> String {
    let namespace = &installed.install.namespace;
    if problem.contains("x509") {
        return "The API server does not trust the certificate that is served; see the certificate check."
            .into();
    }
    let mut hooks = installed.configuration.webhooks.iter().flatten();
    if let Some(url) = hooks.find_map(|hook| hook.client_config.url.as_ref()) {
        return format!("Start `tailgate serve` where the API server reaches it as {url}.");
    }
    let deployment = Api::<Deployment>::namespaced(client.clone(), namespace).get_opt(keys::NAME).await;
    let is_ready =
        |deployment: &Deployment| deployment.status.as_ref().and_then(|s| s.ready_replicas) > Some(0);
    if deployment.as_ref().is_ok_and(|found| !found.as_ref().is_some_and(is_ready)) {
        return format!("No replica is ready; `kubectl -n {namespace} describe pods` tells why.");
    }
    let port = |deployment: Deployment| {
        let ports = deployment.spec?.template.spec?.containers.into_iter().flat_map(|c| c.ports).flatten();
        { ports }.find(|port| port.name.as_deref() == Some("webhook")).map(|port| port.container_port)
    };
    let port = deployment.ok().flatten().and_then(port).map(|port| format!(" {port}")).unwrap_or_default();
    format!(
        "If the replicas in {namespace} are ready, a firewall or a NetworkPolicy is in the way: let the control \
         plane reach their webhook port{port}. A private GKE cluster opens only 443 and 10250, so set webhook.port=10250 \
         there. On EKS with another CNI than the VPC's it reaches no pod's address, so set hostNetwork=true."
    )
}

/// A GPU pod that the restricted Pod Security Standard lets in.
fn probe() -> Result<Pod, Skipped> {
    let pod = json!({
        "metadata": { "generateName": "tailgate-doctor-", "annotations": { keys::VERDICT: FORGED } },
        "spec": {
            "securityContext": { "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" } },
            "containers": [{
                "name": "doctor",
                "image": "tailgate",
                "resources": { "limits": { "nvidia.com/gpu": "1", "cpu": "100m", "memory": "64Mi" } },
                "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
            }],
        },
    });
    serde_json::from_value(pod).map_err(|error| Skipped(error.to_string()))
}
