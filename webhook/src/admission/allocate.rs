//! The first allocation of a ResourceClaim, mutating: puts the GPU that tailgate chose in place of the scheduler's pick.
//!
//! Nothing checks a rewritten allocation, and the scheduler learns of it only afterwards. So every allocation on a
//! shared GPU goes through the node's ledger, the scheduler's own picks too.

use std::sync::Arc;

use kube::Api;
use tailgate_api::{picker::Steering, pod::Pod, settings::Mode};
use tailgate_cluster::{object::PodObject, stacks::dra::ClaimObject};

use super::{
    Admission,
    devices::{picks, refuse_full, uses_resource_claims},
    reserve::Occasion,
    review::{Answer, Request},
};
use crate::is_object_name;

impl Admission {
    pub async fn allocate(self: Arc<Self>, request: Request<ClaimObject>) -> Answer {
        let is_first = request.old_object.as_ref().is_none_or(|old| old.results().is_empty());
        let Some(claim) = request.object.as_ref().filter(|_| is_first) else { return Answer::allow() };
        let Some((node, (name, uid))) = claim.node().zip(claim.consumers().next()) else {
            return Answer::allow();
        };
        let known = {
            let index = self.server.watched.read();
            let steering = index.site(node).and_then(|site| site.node.stack()).map(|stack| stack.steering);
            if steering != Some(Steering::ByRewriting) || index.rules().settings().mode == Mode::Audit {
                return Answer::allow();
            }
            let has_claim = |pod: &&PodObject| pod.claim_names().any(|name| name == claim.metadata.name());
            index.claimant(uid).filter(has_claim).filter(|_| self.remarks.get(uid).is_none()).cloned()
        };
        let pods = Api::<PodObject>::namespaced(self.server.client.clone(), &request.namespace);
        let mut object = match known {
            Some(object) => object,
            None if !is_object_name(name) || !is_object_name(&request.namespace) => return Answer::allow(),
            None => match pods.get_opt(name).await {
                Ok(Some(object)) if object.metadata.uid() == *uid => object,
                Ok(_) => return Answer::refuse(format!("the pod {name} does not exist")),
                Err(error) => return Answer::failed(format_args!("the pod cannot be read ({error})")),
            },
        };
        object.spec.node_name = Some(node.into());
        self.server.watched.resolve(&mut object, std::slice::from_ref(claim));
        let Some((mut pod, _)) = object.gpu_pod() else { return Answer::allow() };
        // A claim for its limits is written on the pod only after this.
        if object.claim_names().all(|name| name != claim.metadata.name()) {
            pod.template = Arc::new(pod.template.on(None).given(&picks(claim)));
        }
        // Its other claims have no GPUs yet. Until the binding, only room can be checked.
        if pod.template.devices().is_empty() {
            let index = self.server.watched.read();
            let full = index.site(node).map(|site| index.stacks().dra().full_gpus(site, claim));
            return refuse_full(&picks(claim), &full.unwrap_or_default()).err().unwrap_or_default();
        }
        let steered = object.steering_key().is_some() || uses_resource_claims(&pod);
        let occasion = Occasion::Allocation { steered, claim: Arc::new(claim.clone()) };
        self.reserve(node, &Pod { node: None, ..pod }, occasion, request.is_dry_run()).await
    }
}
