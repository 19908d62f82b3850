//! Reads a pod's ResourceClaims, and takes an allocation back.

use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tailgate_api::Name;
use tailgate_cluster::{object::PodObject, stacks::dra::ClaimObject};

use crate::{Server, is_object_name, status_of, steering::unless_overtaken};

impl Server {
    /// The pod's ResourceClaims as they are now. Those that tailgate may not read are left out, or the pod would be
    /// refused for ever.
    pub(crate) async fn read_resource_claims(&self, pod: &PodObject) -> kube::Result<Vec<ClaimObject>> {
        let (api, mut claims) = (Api::namespaced(self.client.clone(), pod.metadata.namespace()), Vec::new());
        let names: Vec<_> = pod.claim_names().filter(|name| is_object_name(name)).collect();
        for name in names {
            match api.get(name).await {
                Err(error) if matches!(status_of(&error), Some(403 | 404)) => {}
                claim => claims.push(claim?),
            }
        }
        Ok(claims)
    }

    /// Frees the claim's GPUs, unless a pod other than `refused` uses them. The scheduler would otherwise bring the
    /// pod back to the same GPU for ever. The write fails if the claim has changed since it was read.
    pub(crate) async fn free_resource_claim(&self, claim: &ClaimObject, refused: Option<&Name>) {
        if claim.node().is_none() || claim.consumers().any(|(_, uid)| Some(uid) != refused) {
            return;
        }
        let (namespace, name) = (claim.metadata.namespace(), claim.metadata.name());
        let patch = Patch::Merge(json!({
            "metadata": { "resourceVersion": claim.metadata.0.resource_version },
            "status": { "allocation": null, "reservedFor": null, "devices": null },
        }));
        let api = Api::<ClaimObject>::namespaced(self.client.clone(), namespace);
        let write = async { unless_overtaken(api.patch_status(name, &PatchParams::default(), &patch).await) };
        self.attempt("claim", (namespace, name), write).await;
    }
}
