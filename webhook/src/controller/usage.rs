//! Tells a pod that it takes more of its GPU than it declares. Verdicts count it so without this loop.

use std::{
    collections::{HashMap, HashSet},
    mem::{Discriminant, discriminant},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use tailgate_api::{Name, pod::Pod};
use tailgate_cluster::index::Cursor;
use tailgate_verdict::{
    excess::{self, Excess},
    rules::Rules,
    site::Site,
};

use super::pace;
use crate::{
    Server,
    events::{Reason, reference},
};

const PERIOD: Duration = Duration::from_secs(1);

pub async fn run(server: &Server) {
    let (mut changes, mut cursor) = (server.watched.changes(), Cursor::default());
    // Each kind of excess is announced once in a pod's life, however its figure wavers.
    let mut told = HashMap::<Name, HashSet<Discriminant<Excess>>>::new();
    loop {
        pace(&mut changes, PERIOD, PERIOD * 60).await;
        let (rules, sites) = {
            let index = server.watched.read();
            told.retain(|uid, _| index.pod(uid).is_some());
            let sites =
                index.take_changed(&mut cursor).into_iter().filter_map(|id| index.records()[id].site());
            (index.rules().clone(), sites.filter(|site| site.facts.is_some()).cloned().collect_vec())
        };
        let found =
            sites.iter().flat_map(|site| site.residents.iter().map(|pod| (pod, excesses(&rules, site, pod))));
        let found: Vec<(Arc<Pod>, Vec<Excess>)> =
            found.filter(|(_, found)| !found.is_empty()).map(|(pod, found)| (pod.clone(), found)).collect();
        for (pod, mut excesses) in found {
            let told = told.entry(pod.uid.clone()).or_default();
            excesses.retain(|excess| told.insert(discriminant(excess)));
            if !excesses.is_empty() {
                let message =
                    format!("This pod takes more of the GPU than it declares. {}", excesses.iter().join(" "));
                server.announce(reference(&pod), Reason::ExceedsDeclaration, &message).await;
            }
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
