//! Runs workloads on a GPU, and fits profiles to what it captured.

pub mod capture;
pub mod experiment;
pub mod fit;
pub mod gpu;
pub mod jobs;
pub mod report;
pub mod stats;
pub mod steady;
pub mod summary;
pub mod verify;
pub mod worker;
pub mod workload;
