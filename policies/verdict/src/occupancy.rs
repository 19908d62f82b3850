//! Who is on each GPU of a node, for accounts and pictures. No verdict reads this, since a part of it is a guess.

use std::sync::Arc;

use itertools::Itertools;
use tailgate_api::{Name, node::Pool, pod::Pod};

use crate::site::Site;

/// More GPUs than any node has, whatever capacity it claims.
const MOST_GPUS: usize = 256;

impl Site {
    /// The names of the GPUs that a resident is known to be on.
    pub fn devices_of(&self, resident: &Pod) -> Vec<Name> {
        let facts = self.facts.iter().filter_map(|facts| facts.pods.get(&resident.uid));
        let reported = facts.flat_map(|facts| facts.devices.values().flatten());
        let (given, chosen) = (resident.template.devices(), self.gpus_of(resident));
        let chosen = chosen.iter().filter(|_| given.is_empty()).flat_map(|gpus| gpus.indexes());
        let chosen = chosen.filter_map(|&index| Some(&self.node.gpus()?.get(usize::from(index))?.uuid));
        reported.chain(given).chain(chosen).unique().cloned().collect()
    }

    /// The pods on each of the pool's GPUs. A pod whose GPUs are not known is put on the least loaded, as the device
    /// plugin would put it.
    pub fn occupancy(&self, pool: &Pool) -> Vec<Vec<&Arc<Pod>>> {
        let listed = self.node.gpus().into_iter().flatten();
        let listed = listed.filter(|gpu| gpu.resource.as_ref() == Some(&pool.resource));
        let mut names = listed.map(|gpu| gpu.uuid.clone()).collect_vec();
        let mut gpus = vec![Vec::new(); (pool.gpus as usize).clamp(1, MOST_GPUS)];
        let mut unlocated = Vec::new();
        for pod in self.residents.iter().filter(|pod| self.is_tenant(pod, pool)) {
            let devices = self.devices_of(pod);
            unlocated.extend(devices.is_empty().then_some(pod));
            for device in devices {
                let index = names.iter().position(|name| *name == device).unwrap_or(names.len());
                names.extend((index == names.len()).then_some(device));
                let count = gpus.len();
                gpus[index % count].push(pod);
            }
        }
        for pod in unlocated {
            let least_loaded = gpus.iter_mut().sorted_by_key(|pods| pods.len());
            least_loaded.take(pod.template.replicas_in(pool) as usize).for_each(|pods| pods.push(pod));
        }
        gpus
    }
}
