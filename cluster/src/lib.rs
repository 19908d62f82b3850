//! Turns a cluster's objects into the world that verdicts and plans read.
//!
//! [`object`] parses pods and nodes, and [`index::Index`] puts them together with the ledgers, reports and rules. The
//! server's index is kept current by [`watch`]. A command fills one once, as a [`Cluster`].

pub mod choosing;
mod cluster;
mod connect;
mod doubts;
pub mod eviction;
mod files;
mod hostnames;
pub mod index;
mod install;
pub mod ledgers;
mod live;
pub mod marker;
pub mod object;
pub mod products;
mod report_age;
pub mod shipped;
pub mod stacks;
pub mod watch;
mod workload_kind;
pub mod written;

pub use cluster::Cluster;
pub use connect::{ConnectError, configure, connect, describe_error};
pub use doubts::IdleBudget;
pub use files::{Demand, ManifestWorkload, ReadError};
pub use install::Install;
pub use live::{LiveError, each};
pub use workload_kind::WorkloadKind;
