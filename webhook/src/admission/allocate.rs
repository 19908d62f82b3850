//! The first allocation of a ResourceClaim, mutating: puts the GPU that tailgate chose in place of the scheduler's pick.
//!
//! Nothing checks a rewritten allocation, and the scheduler learns of it only afterwards. So every allocation on a
//! shared GPU goes through the node's ledger, the scheduler's own picks too.

use std::sync::Arc;

use json_patch::{Patch, PatchOperation, ReplaceOperation, jsonptr::PointerBuf};
use kube::Api;
use tailgate_api::{Name, picker::Steering, pod::Pod, settings::Mode};
use tailgate_cluster::{
    object::PodObject,
    stacks::{
        self,
        dra::{ClaimObject, DeviceResult},
    },
};

use super::{
    Admission,
    bind::is_by_claims,
    reserve::Occasion,
    review::{Answer, Request},
};
use crate::{is_object_name, ledger::LedgerEdit};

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
        let steered = object.steering_key().is_some() || is_by_claims(&pod);
        let occasion = Occasion::Allocation { steered, claim: Arc::new(claim.clone()) };
        self.reserve(node, &Pod { node: None, ..pod }, occasion, request.is_dry_run()).await
    }

    /// The pod on the GPUs that its claim is to get.
    pub(super) async fn choose_devices(
        &self,
        edit: &LedgerEdit,
        pod: Pod,
        claim: &ClaimObject,
    ) -> Result<Pod, Answer> {
        let site = edit.site.clone();
        let full = self.server.watched.read().stacks().dra().full_gpus(&site, claim);
        let mut devices = pod.template.devices().to_vec();
        if site.node.steers(&pod) && !edit.rules.policy(&pod.template).unguarded {
            let mut gpu_request = pod.template.gpu_request.clone();
            gpu_request.never.clone_from(&full);
            let template =
                Arc::new(pod.template.on(None).given(&[]).edited(|spec| spec.gpu_request = gpu_request));
            let (there, unplaced) = (site.clone(), Pod { template, ..pod.clone() });
            let chosen =
                self.server.ask(edit.rules.clone(), move |judge| judge.locate(&there, &unplaced)).await;
            let gpus = chosen.and_then(|chosen| chosen.template.gpus()).zip(site.node.gpus());
            let (gpus, listed) = gpus.ok_or_else(|| Answer::refuse("held: no GPU of the node has room."))?;
            devices = gpus.indexes().iter().map(|&gpu| listed[usize::from(gpu)].uuid.clone()).collect();
        }
        refuse_full(&devices, &full)?;
        Ok(stacks::located(&site, &Pod { template: Arc::new(pod.template.on(None).given(&devices)), ..pod }))
    }
}

fn picks(claim: &ClaimObject) -> Vec<Name> {
    claim.results().iter().filter(|result| result.is_nvidias()).map(DeviceResult::name).collect()
}

fn refuse_full(devices: &[Name], full: &[Name]) -> Result<(), Answer> {
    let found = devices.iter().find(|device| full.contains(device));
    found.map_or(Ok(()), |device| Err(Answer::refuse(format!("held: {device} has no room."))))
}

/// The patch that gives the claim the pod's GPUs. A pod that may not be steered has the scheduler's picks.
pub(super) fn rewrite(claim: &ClaimObject, pod: &Pod) -> Patch {
    let results = claim.results().iter().enumerate().filter(|(_, result)| result.is_nvidias());
    let devices = if pod.template.gpu_request.is_fixed { &[] } else { pod.template.devices() };
    let moved = results.zip(devices.iter().cycle()).filter(|((_, result), device)| result.name() != **device);
    let replace = |((position, _), device): ((usize, _), &Name)| {
        let position = position.to_string();
        let path =
            PointerBuf::from_tokens(["status", "allocation", "devices", "results", &position, "device"]);
        PatchOperation::Replace(ReplaceOperation { path, value: device.rsplit('/').next().into() })
    };
    Patch(moved.map(replace).collect())
}
