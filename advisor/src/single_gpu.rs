//! A node that exists only on paper, with one GPU, on which any pods can be put together.

use std::sync::Arc;

use tailgate_api::{
    node::{Node, Pool},
    pod::Pod,
    units::Memory,
};
use tailgate_verdict::{judge::Judge, site::Site};

use crate::Hardware;

pub struct SingleGpu(Site);

impl Hardware {
    pub fn mps_replicas(&self) -> Option<u32> {
        self.setup.sharing.mps_replicas()
    }
}

impl SingleGpu {
    pub const RESOURCE: &str = "nvidia.com/gpu";

    /// Unknown memory counts as one replica's share. This GPU has unlimited replicas, so that sets no limit.
    pub fn new(hardware: &Hardware) -> Self {
        Self::shared(hardware, u32::MAX)
    }

    pub fn shared(hardware: &Hardware, replicas: u32) -> Self {
        let (product, mps) = (hardware.setup.model.clone(), hardware.mps_replicas());
        let sliced = Pool::time_sliced(product, 1, mps.unwrap_or(replicas));
        let pool = Pool { memory: hardware.memory, mps: mps.is_some(), ..sliced };
        Self(Site::empty(Node { name: "one GPU".into(), pools: vec![pool], ..Node::default() }))
    }

    /// One of many such nodes. Their names are in the order of their numbers.
    pub fn numbered(&self, number: usize) -> Site {
        Site::empty(Node { name: format!("{number:07}").into(), ..Node::clone(&self.0.node) })
    }

    /// The replicas of a whole GPU that the pod asks for. It is 0 for a pod on MIG.
    pub fn slots(&self, pod: &Pod) -> u32 {
        self.0.node.pools.iter().map(|pool| pod.template.replicas_in(pool)).sum()
    }

    /// The GPU memory that the pod takes here. `None` if it is neither declared nor profiled.
    pub fn footprint(&self, judge: &Judge, pod: &Pod) -> Option<Memory> {
        let site = self.with([pod]);
        judge.footprint(&site, &site.residents[0])
    }

    /// The GPU with these pods on it, in this order. One that is given twice is there twice.
    pub fn with<'p>(&self, pods: impl IntoIterator<Item = &'p Pod>) -> Site {
        let copy = |(position, pod): (usize, &Pod)| {
            Arc::new(Pod::new(position.to_string().into(), pod.name.clone(), pod.template.clone()))
        };
        Site { residents: pods.into_iter().enumerate().map(copy).collect(), ..self.0.clone() }
    }
}
