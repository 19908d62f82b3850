//! The one call that evicts a pod. It goes to the Eviction API, which honours disruption budgets.

use k8s_openapi::api::core::v1;
use kube::{
    Api, Client,
    api::{DeleteParams, EvictParams, Preconditions},
};
use tailgate_api::pod::Pod;

/// Returns false if the pod is protected. `client` must not retry, or that takes minutes.
pub async fn send(client: &Client, pod: &Pod, dry_run: bool) -> kube::Result<bool> {
    let preconditions = Some(Preconditions { uid: Some(pod.uid.to_string()), resource_version: None });
    let mut params = EvictParams {
        delete_options: Some(DeleteParams { preconditions, dry_run, ..DeleteParams::default() }),
        ..EvictParams::default()
    };
    params.post_options.dry_run = dry_run;
    match Api::<v1::Pod>::namespaced(client.clone(), pod.namespace()).evict(&pod.name, &params).await {
        // The pod is gone, or another has its name.
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(true),
        // A disruption budget answers 429, and a webhook whatever it likes. Only RBAC's answer is a fault of ours.
        Err(kube::Error::Api(status))
            if status.code != 401 && !status.message.contains("cannot create resource") =>
        {
            Ok(false)
        }
        result => result.map(|_| true),
    }
}
