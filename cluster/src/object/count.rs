//! Works out how many physical GPUs are behind a resource.
//!
//! Labels can be late or wrong, and the capacity is what the scheduler acts on. So the capacity decides how many
//! replicas there are, and they are put on as few GPUs as the evidence allows.

use tailgate_api::{keys, node::NodeWarning};

/// More GPUs than any one machine has.
const MOST_GPUS: u32 = 16;

/// What the labels say of a resource.
#[derive(Clone, Copy)]
pub(super) struct Labelled {
    pub count: Option<u32>,
    pub replicas: Option<u32>,
}

impl Labelled {
    pub fn gpus(self, capacity: u32, warnings: &mut Vec<NodeWarning>) -> u32 {
        match (self.count, self.replicas) {
            // Sharing is configured, and not applied yet.
            (Some(count), _) if capacity == count => count,
            (Some(count), Some(replicas)) if capacity <= count.saturating_mul(replicas) => {
                (capacity / replicas).max(1)
            }
            // A cloud's labels tell the count, and never the replicas.
            (Some(count), None) if capacity.is_multiple_of(count) => count,
            (Some(count), replicas) => {
                let gpus = count.min(capacity);
                let doubt = match self.may_miss_gpus(capacity) {
                    true => format!(
                        ". The node may also have other GPU models, so the memory label is not believed (set {} and {})",
                        keys::NODE_GPUS,
                        keys::NODE_MEMORY
                    ),
                    false => String::new(),
                };
                warnings.extend((capacity > gpus).then(|| {
                    NodeWarning::Labels(format!(
                        "the labels say {count} GPU × {} replicas but the capacity is {capacity}, so each GPU counts as \
                         shared {} ways{doubt}",
                        replicas.unwrap_or(1),
                        capacity.div_ceil(gpus)
                    ))
                }));
                gpus
            }
            (None, Some(replicas)) => (capacity / replicas.max(1)).max(1),
            (None, None) => {
                warnings.extend((capacity > 1).then(|| {
                    NodeWarning::Labels(format!(
                        "no label tells the number of GPUs (set {}), so it counts as one, shared {capacity} ways",
                        keys::NODE_GPUS
                    ))
                }));
                1
            }
        }
    }

    /// The capacity is that of more GPUs than the labels count. On a node with several models, feature discovery
    /// describes one of them, and the device plugin offers all.
    pub fn may_miss_gpus(self, capacity: u32) -> bool {
        self.count.zip(self.replicas).is_some_and(|(count, replicas)| {
            capacity.is_multiple_of(replicas)
                && (count.saturating_add(1)..=MOST_GPUS).contains(&(capacity / replicas))
        })
    }

    /// On a node that offers `whole` GPUs beside a capacity of `shared` replicas: how many GPUs are shared, if the
    /// numbers show that they are other GPUs than the whole ones.
    pub fn shared_beside(self, whole: u32, shared: u32) -> Option<u32> {
        let rest = self.count?.checked_sub(whole)?;
        let gpus = self.replicas.filter(|&replicas| replicas > 1).map_or(rest, |replicas| shared / replicas);
        ((1..=rest).contains(&gpus) && shared.is_multiple_of(gpus)).then_some(gpus)
    }
}
