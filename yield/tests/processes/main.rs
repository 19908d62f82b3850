//! The library in real processes, on a stand-in driver. What only a GPU can show is in `yield/gpu`.

#![expect(clippy::unwrap_used, reason = "helpers of tests")]

mod loader;
mod machine;
mod memory;
mod pages;
mod pods;
mod yielding;
