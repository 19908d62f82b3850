//! Says whether a pod may join the pods on a node, and why not.
//!
//! A [`judge::Judge`] reads the [`rules::Rules`] and the nodes of a [`world::World`], and answers with data.
//! [`words`] puts that data into sentences, and nothing else here reads them. The crate does no I/O and has no clock.

pub mod caution;
mod difference;
pub mod excess;
pub mod judge;
mod key;
pub mod lending;
mod memo;
mod occupancy;
mod policy;
pub mod rules;
pub mod site;
pub mod stale;
pub mod subsets;
pub mod tenancy;
mod vacancy;
pub mod words;
pub mod world;
