//! Pods and Nodes, with only the fields that tailgate reads.
//!
//! A cluster has many times more pods than GPU pods, and the first list carries them all. These types skip
//! what they do not name, and they take what people type: `null` for a list, `1` for `"1"`.

mod access;
mod claims;
mod cloud;
mod count;
mod engines;
mod gang;
mod job;
mod launch;
mod meta;
mod node;
mod offers;
mod pod;
mod pools;
mod requests;
mod scheduling;
mod steering;
mod validator;
mod volume;

pub use access::Access;
pub(crate) use claims::ClaimUse;
pub(crate) use gang::{KUEUE_LABEL, KUEUE_SIZE};
pub(crate) use job::JobObject;
pub use meta::{Controller, Meta, Version};
pub(crate) use meta::{Text, last_edit, nullable};
pub use node::{Hardware, NodeObject, owned_by};
pub use pod::{PodObject, PodSpec};
pub(crate) use pools::Described;
pub(crate) use requests::ContainerSpec;
pub use requests::{Uncovered, is_gpu_resource};
pub use steering::{Token, steering_key, steering_term};
pub(crate) use volume::{VolumeClaimObject, VolumeObject};

#[cfg(test)]
mod tests;
