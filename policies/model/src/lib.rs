//! The latency model.
//!
//! Pairwise DFs do not compose, but the GPU's scheduler is plain round-robin. So a mix is simulated from what
//! each tenant does alone, and N classes need N profiles. The simulation is seeded, and its work is counted in
//! steps, so an answer depends on nothing but the question.

mod baseline;
pub mod calibration;
mod catalog;
mod clearance;
mod digest;
mod doubt;
mod gpu;
mod prediction;
mod predictor;
mod search;
mod simulation;
mod speed;
mod tenant;
mod workload;
pub mod yielding;

pub use catalog::Catalog;
pub use gpu::Gpu;
pub use prediction::{Latency, Limit, Prediction};
pub use predictor::Predictor;
pub use search::{Crowd, Effort, Worst};
pub use simulation::steps_simulated;
pub use speed::speed;
pub use tenant::Tenant;
pub use workload::Workload;

#[cfg(test)]
mod tests;
