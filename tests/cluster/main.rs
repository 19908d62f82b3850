//! Tailgate on a real control plane, installed by its chart and running under the chart's RBAC.

mod admission;
mod advisor;
mod agent;
mod everyday;
mod field;
mod harness;
mod lending;
mod manual;
mod moves;
mod observed;
mod packing;
mod placement;
mod preemption;
mod profile;
mod safety;
mod stacks;
mod status;
mod ties;
