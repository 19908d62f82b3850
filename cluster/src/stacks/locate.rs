//! From the names under which a stack has given GPUs to their indexes on the node.

use std::sync::Arc;

use tailgate_api::{
    Name,
    node::Node,
    pod::{Gpus, Pod},
    report::Facts,
};
use tailgate_verdict::site::Site;

use super::GPU;

/// Gives each resident of a stack's node the indexes of its devices.
pub(crate) fn locate_residents(site: &mut Site) {
    if site.node.stack().is_none() {
        return;
    }
    // An agent has other names for the GPUs, or does not see who has which.
    site.facts = site.facts.as_deref().cloned().map(Facts::stale).map(Arc::new);
    let mut names = names(&site.node);
    for resident in &mut site.residents {
        let gpus = indexes(&site.node, &mut names, resident);
        if gpus != resident.template.gpus() {
            Arc::make_mut(resident).template = Arc::new(resident.template.on(gpus));
        }
    }
    for edit in &mut site.edits {
        if let Some(resident) = site.residents.iter().find(|resident| resident.uid == edit.uid) {
            Arc::make_mut(edit).template = Arc::new(edit.template.placed_as(&resident.template));
        }
    }
}

/// The pod on a stack's node, with the GPUs that it has been given. If those are not known, it counts on each.
pub fn located(site: &Site, pod: &Pod) -> Pod {
    let mut names = names(&site.node);
    if site.node.stack().is_some_and(|stack| stack.is_anonymous) {
        for resident in site.residents.iter().filter(|resident| resident.uid != pod.uid) {
            let (gpus, devices) = (resident.template.gpus(), resident.template.devices());
            for (replica, &index) in gpus.iter().flat_map(Gpus::indexes).enumerate() {
                names[usize::from(index)] = Some(devices.get(replica).unwrap_or(&resident.uid).clone());
            }
        }
    }
    let template = Arc::new(pod.template.on(indexes(&site.node, &mut names, pod)));
    Pod { node: Some(site.node.name.clone()), template, ..pod.clone() }
}

/// The name of each GPU, by index. An anonymous GPU has none until a pod has it.
fn names(node: &Node) -> Vec<Option<Name>> {
    let is_listed = node.stack().is_some_and(|stack| !stack.is_anonymous);
    let gpus = node.gpus().into_iter().flatten();
    gpus.map(|gpu| is_listed.then(|| gpu.uuid.clone())).collect()
}

fn indexes(node: &Node, names: &mut [Option<Name>], pod: &Pod) -> Option<Gpus> {
    let (pool, devices) = (node.pools.iter().find(|pool| pool.serves(GPU))?, pod.template.devices());
    let mut index = |device: Option<&Name>| {
        let known = device.and_then(|device| names.iter().position(|name| name.as_ref() == Some(device)));
        let index = known.or_else(|| names.iter().position(Option::is_none))?;
        names[index] = Some(device.unwrap_or(&pod.uid).clone());
        u8::try_from(index).ok()
    };
    let found: Option<Vec<_>> = match devices {
        [] if pool.may_share(pod) => None,
        // Whichever GPUs it has, nobody else has them.
        [] => (0..pod.template.replicas_in(pool)).map(|_| index(None)).collect(),
        _ => devices.iter().map(|device| index(Some(device))).collect(),
    };
    Gpus::new(found?)
}
