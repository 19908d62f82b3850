//! The arguments that several commands share.

mod cluster;
mod fleet;
mod named;
mod source;
mod tenant;

pub use cluster::{ClusterArgs, block_on};
pub use fleet::{GpuArgs, PriceArgs, SizingArgs};
pub use named::Named;
pub use source::{Reading, SourceArgs};
pub use tenant::gpu_profile;
