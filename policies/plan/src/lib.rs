//! The planner decides where the pods that wait for a node go, and which running pods move.
//!
//! [`Planner::step`] reads a [`World`] and the time, and returns [`Action`]s. It does no I/O and reads no clock.
//! The server carries the actions out and reports each [`Outcome`]. The commands get the same plan from [`plan_once`].
//!
//! | Module | Job |
//! |---|---|
//! | `offers` | Gives each waiting pod a place, which is called an offer, and ends the offers that no longer hold |
//! | `pack` | Chooses the nodes for pods that wait together |
//! | `steer` | Compares the cluster with the offers, and asks for the difference |
//! | `moves` | Finds the running pods that should move, and follows each move |
//! | `disruption` | Carries out every eviction, whether for a move or for a pod of higher priority |
//! | `throttle` | Picks the actions that start now |
//!
//! An action is asked for at every step until the world shows it done. So a failed write, a restart or a new leader
//! needs no code of its own: a new leader reads the offers back from the claims and the nominations.
//!
//! A mistake here costs time or GPUs, and breaks no budget: each binding is still checked against the node's ledger.

mod action;
mod allowance;
mod context;
mod disruption;
mod dry_run;
mod followers;
mod moves;
mod nodes;
mod note;
mod offer;
mod offers;
mod once;
mod openings;
mod outcomes;
mod pack;
mod planner;
mod pods;
mod progress;
mod queue;
mod steer;
mod throttle;
mod timings;
mod trial;

pub use action::{Action, EvictionCall, MoveEvent, Outcome, Purpose};

pub use dry_run::{DryRun, Placement};
pub use moves::{
    Goal, Move, MoveEnd, MoveFailure, MoveNeed, MoveRate, MoveSigns, MoveUnderWay, Readiness, Rebalanced,
    Unmended, rebalance, settle,
};
pub use once::{Fate, Planned, plan_once};
pub use planner::{Planner, Step};
