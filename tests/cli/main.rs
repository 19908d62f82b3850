//! The binary from outside, with no cluster and no GPU.

#![allow(clippy::unwrap_used, reason = "the helpers serve only tests")]

mod accuracy;
mod advise;
mod agreement;
mod check;
mod connect;
mod drain;
mod ecosystem;
mod explain;
mod field;
mod fit;
mod fuzz;
mod harness;
mod ladders;
mod manual;
mod mps;
mod pack;
mod predict;
mod profile;
mod readme;
mod rebalance;
mod released;
mod run;
mod stacks;
mod stale;
mod tenancy;
mod ties;
mod top;
mod unprofiled;

use crate::harness::tailgate;

#[test]
fn the_charts_crds_are_those_of_the_types() {
    let committed = std::fs::read_to_string("deploy/chart/crds/tailgate.yaml").unwrap();
    let is_current = tailgate("crds", &[]).ok() == committed;
    assert!(is_current, "run: cargo run -- crds > deploy/chart/crds/tailgate.yaml");
}

#[test]
fn what_cannot_run_exits_2_and_says_why() {
    tailgate("check -f missing.yaml", &[]).assert_refused("missing.yaml: No such file");
    tailgate("pause", &[]).assert_refused("no cluster is configured");
    tailgate("serve --kubeconfig missing.yaml", &[]).assert_refused("missing.yaml");
}
