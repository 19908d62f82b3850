//! Makes the world that a verdict reads, from manifests or from API watches.
//!
//! [`Cluster`] is a cluster read once, from files or from the API server. [`index::Index`] is a cluster
//! that [`watch`] keeps current. Both read objects through [`object`], so they see them alike.

pub mod choosing;
mod connect;
mod details;
mod doubts;
pub mod eviction;
mod files;
mod hostnames;
pub mod index;
mod install;
mod inventory;
pub mod ledgers;
mod live;
pub mod marker;
pub mod object;
pub mod products;
mod reports;
pub mod shipped;
pub mod stacks;
pub mod watch;
mod workload_kind;
pub mod written;

pub use connect::{ConnectError, configure, connect, describe_error};
pub use details::Cluster;
pub use doubts::IdleBudget;
pub use files::ReadError;
pub use install::Install;
pub use inventory::{Inventory, Workload};
pub use live::{LiveError, each};
pub use workload_kind::WorkloadKind;
