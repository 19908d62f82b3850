//! A node's GPUs as a stack lists them, and how they become a pool.

use itertools::Itertools;
use tailgate_api::{
    Name, keys,
    node::{Allocation, Node, NodeWarning, Pool},
    picker::{ListedGpu, Picker, Stack},
    settings::Settings,
    units::{GpuModel, Memory},
};

use super::GPU;
use crate::{object::Described, products};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Listing {
    pub stack: Stack,
    /// Empty if they cannot be read. The node's labels then tell what there is.
    pub devices: Vec<Device>,
    /// The stack hands out its GPUs through the node's capacity, as the stock plugin does.
    pub has_capacity: bool,
    pub warnings: Vec<NodeWarning>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Device {
    pub name: Name,
    pub model: Option<GpuModel>,
    /// In capitals, where pods can choose by it.
    pub product: Option<Name>,
    /// What pods may request of it, which may be more than the GPU has.
    pub memory: Option<Memory>,
    /// How many pods it takes.
    pub shares: u32,
    /// It is healthy, and takes new pods.
    pub is_offered: bool,
}

impl Listing {
    /// Puts the GPUs in place of those that the node's labels and capacity have told.
    pub fn apply(&self, node: &mut Node, settings: &Settings) {
        let labelled = node.pools.iter().position(|pool| pool.serves(GPU));
        let name = self.stack.name;
        if !self.has_capacity && labelled.is_some_and(|position| node.pools[position].slots > 0) {
            return node.warnings.push(NodeWarning::Stack(format!(
                "both {name} and a device plugin offer GPUs, so a pod of {name} counts on each GPU"
            )));
        }
        if self.devices.is_empty() {
            node.warnings.extend(self.warnings.iter().cloned());
            let pool = labelled.map(|position| &mut node.pools[position]);
            let picker = pool.map(|pool| {
                pool.allocation = Allocation::Packed;
                anonymous(self.stack.clone(), pool)
            });
            node.picker = picker.unwrap_or_default();
            return;
        }
        let labelled = labelled.map(|position| node.pools.remove(position));
        node.warnings.clone_from(&self.warnings);
        let mut pool = self.pool(node, labelled.as_ref(), settings);
        pool.slots = labelled.filter(|_| self.has_capacity).map_or(pool.slots, |l| l.slots.min(pool.slots));
        let gpu = |device: &Device| ListedGpu {
            uuid: device.name.clone(),
            resource: device.is_offered.then(|| pool.resource.clone()),
            memory: device.memory.or(pool.memory),
            product: device.product.clone(),
        };
        node.picker =
            Picker::Stack { gpus: self.devices.iter().map(gpu).collect(), stack: self.stack.clone() };
        node.pools.insert(0, pool);
    }

    /// The same GPUs while their driver is away. They take no pod, and those that run still have them.
    pub fn withdrawn(&self) -> Self {
        let mut listing = self.clone();
        listing.devices.iter_mut().for_each(|device| device.is_offered = false);
        listing
    }

    fn pool(&self, node: &mut Node, labelled: Option<&Pool>, settings: &Settings) -> Pool {
        let (name, devices) = (self.stack.name, &self.devices);
        let described = Described::read(&node.labels, settings, &mut node.warnings);
        let listed: Option<Vec<_>> = devices.iter().map(|device| device.model.clone()).collect();
        let models = described.model.map(|model| vec![model]).or(listed).unwrap_or_default();
        let models = models.into_iter().sorted().dedup().collect_vec();
        match &models[..] {
            [] if self.warnings.is_empty() => {
                node.warnings.push(NodeWarning::Stack(format!(
                    "{name} does not tell the GPU model (set {})",
                    keys::NODE_MODEL
                )));
            }
            [first, second, ..] => {
                node.warnings.push(NodeWarning::Stack(format!(
                    "{name} lists both {first} and {second}, and the worse decides"
                )));
            }
            _ => {}
        }
        let withheld = devices.iter().filter(|device| !device.is_offered).count();
        node.warnings.extend((withheld > 0).then(|| {
            NodeWarning::Health(format!(
                "{withheld} of {} GPUs are unhealthy, cordoned or tainted",
                devices.len()
            ))
        }));

        // A stack can be told to offer more memory than there is. Sources that agree still differ by a little.
        let known = labelled.filter(|_| models.len() < 2).and_then(|pool| pool.memory);
        let known = known.or(self.deciding(models.iter().map(products::memory_of)));
        let is_real = |listed: &Memory| known.is_none_or(|known| listed.times(20) <= known.times(21));
        let offered = devices.iter().filter(|device| device.is_offered);
        Pool {
            resource: GPU.into(),
            gpus: devices.len() as u32,
            replicas: devices.iter().map(|device| device.shares).fold(1, u32::max),
            slots: offered.map(|device| device.shares).fold(0, u32::saturating_add),
            memory: described
                .memory
                .or(self.deciding(devices.iter().map(|device| device.memory)).filter(is_real))
                .or(known),
            models,
            mps: false,
            allocation: Allocation::Packed,
        }
    }

    /// The size that counts where the GPUs differ. It is the least, unless the stack itself finds each pod a GPU with
    /// enough memory.
    fn deciding(&self, sizes: impl Iterator<Item = Option<Memory>>) -> Option<Memory> {
        let sizes = sizes.collect::<Option<Vec<_>>>()?.into_iter();
        if self.stack.gives_all_memory { sizes.max() } else { sizes.min() }
    }
}

/// The pool's GPUs, for a stack that does not list them.
pub(super) fn anonymous(stack: Stack, pool: &Pool) -> Picker {
    let gpu = |index: u8| ListedGpu {
        uuid: index.to_string().into(),
        resource: Some(pool.resource.clone()),
        memory: pool.memory,
        product: None,
    };
    let gpus = (0..=u8::MAX).take(pool.gpus as usize).map(gpu).collect();
    Picker::Stack { gpus, stack: Stack { is_anonymous: true, ..stack } }
}
