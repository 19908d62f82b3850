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

    /// So many of these GPUs. Under MPS, the mode sets the replicas.
    pub(crate) fn pool(&self, gpus: u32, replicas: u32) -> Pool {
        let sliced =
            Pool::time_sliced(self.setup.model.clone(), gpus, self.mps_replicas().unwrap_or(replicas));
        Pool { memory: self.memory, mps: self.mps_replicas().is_some(), ..sliced }
    }
}

impl SingleGpu {
    pub const RESOURCE: &str = "nvidia.com/gpu";

    /// Unknown memory counts as one replica's share. This GPU has unlimited replicas, so that sets no limit.
    pub fn new(hardware: &Hardware) -> Self {
        Self::like(&hardware.pool(1, u32::MAX))
    }

    /// One of the pool's GPUs, under the stock device plugin.
    pub fn like(pool: &Pool) -> Self {
        let pool = Pool { resource: Self::RESOURCE.into(), gpus: 1, slots: pool.replicas, ..pool.clone() };
        Self(Site::empty(Node { name: "one GPU".into(), pools: vec![pool], ..Node::default() }))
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
