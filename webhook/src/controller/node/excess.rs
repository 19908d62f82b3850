//! Tells a pod that it takes more of its GPU than it declares. Verdicts count it so whether or not it is told.

use std::{
    collections::{HashMap, HashSet},
    mem::{Discriminant, discriminant},
};

use itertools::Itertools;
use tailgate_api::{Name, pod::Pod};
use tailgate_verdict::{
    excess::{self, Excess},
    rules::Rules,
    site::Site,
};

use crate::{
    Server,
    events::{Reason, reference},
};

/// By UID, the kinds of excess that a pod has been told of. Each is told once, however its figure wavers.
pub type Announced = HashMap<Name, HashSet<Discriminant<Excess>>>;

pub fn announce(server: &Server, node: &str, announced: &mut Announced) {
    let (rules, site) = {
        let index = server.watched.read();
        announced.retain(|uid, _| index.pod(uid).is_some());
        (index.rules().clone(), index.site(node).cloned())
    };
    let Some(site) = site else { return };
    for pod in &site.residents {
        let mut excesses = excesses(&rules, &site, pod);
        excesses.retain(|excess| announced.entry(pod.uid.clone()).or_default().insert(discriminant(excess)));
        if !excesses.is_empty() {
            let message =
                format!("This pod takes more of the GPU than it declares. {}", excesses.iter().join(" "));
            server.announce_soon(reference(pod), Reason::ExceedsDeclaration, message);
        }
    }
}

fn excesses(rules: &Rules, site: &Site, pod: &Pod) -> Vec<Excess> {
    let Some(facts) = site.facts.as_ref().and_then(|facts| facts.pods.get(&pod.uid)) else {
        return Vec::new();
    };
    let declared = &rules.policy(&pod.template).declared;
    // A pod that has its GPU to itself may take all of it.
    let shared =
        site.node.pools.iter().filter(|pool| pool.may_share(pod) && pod.template.replicas_in(pool) > 0);
    let on_pool = shared.map(|pool| {
        let driver = site.node.driver.as_deref();
        let profile = pool.setups().next().and_then(|model| rules.profile(&pod.template, &model, driver));
        excess::excesses(facts, declared, profile.map(|profile| &**profile), pool)
    });
    on_pool.flatten().collect()
}
