//! Picks the GPUs of a pod's ResourceClaim, and writes them into its allocation.

use std::sync::Arc;

use json_patch::{Patch, PatchOperation, ReplaceOperation, jsonptr::PointerBuf};
use tailgate_api::{Name, pod::Pod};
use tailgate_cluster::stacks::{
    self,
    dra::{ClaimObject, DRIVER, DeviceResult},
};

use super::review::Answer;
use crate::{Server, ledger::LedgerEdit};

/// The pod gets its GPUs through ResourceClaims. The CREATE webhooks fail open for such a pod, so a binding that causes a
/// breach is refused even if the pod has no steering term.
pub(super) fn uses_resource_claims(pod: &Pod) -> bool {
    pod.template.gpu_request.needs.as_deref() == Some(DRIVER)
}

/// The pod on the GPUs that its claim is to get.
pub(super) async fn choose(
    server: &Arc<Server>,
    edit: &LedgerEdit,
    pod: Pod,
    claim: &ClaimObject,
) -> Result<Pod, Answer> {
    let site = edit.site.clone();
    let full = server.watched.read().stacks().dra().full_gpus(&site, claim);
    let mut devices = pod.template.devices().to_vec();
    if site.node.steers(&pod) && !edit.rules.policy(&pod.template).unguarded {
        let mut gpu_request = pod.template.gpu_request.clone();
        gpu_request.never.clone_from(&full);
        let template =
            Arc::new(pod.template.on(None).given(&[]).edited(|spec| spec.gpu_request = gpu_request));
        let (there, unplaced) = (site.clone(), Pod { template, ..pod.clone() });
        let chosen = server.ask(edit.rules.clone(), move |judge| judge.locate(&there, &unplaced)).await;
        let gpus = chosen.and_then(|chosen| chosen.template.gpus()).zip(site.node.gpus());
        let (gpus, listed) = gpus.ok_or_else(|| Answer::refuse("held: no GPU of the node has room."))?;
        devices = gpus.indexes().iter().map(|&gpu| listed[usize::from(gpu)].uuid.clone()).collect();
    }
    refuse_full(&devices, &full)?;
    Ok(stacks::located(&site, &Pod { template: Arc::new(pod.template.on(None).given(&devices)), ..pod }))
}

/// The GPUs that the scheduler has picked.
pub(super) fn picks(claim: &ClaimObject) -> Vec<Name> {
    claim.results().iter().filter(|result| result.is_nvidias()).map(DeviceResult::name).collect()
}

pub(super) fn refuse_full(devices: &[Name], full: &[Name]) -> Result<(), Answer> {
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
