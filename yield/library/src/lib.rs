//! The library that `tailgate run` preloads into a program, so that jobs wait while a server has work in flight.
//!
//! A server says in its [page](page) that it is busy. A thread of each job on that GPU copies this into a word that the
//! GPU can read, and the job has a `cuStreamWaitValue32` on that word between its kernels. So the GPU itself stops at
//! the next wait, however deep the job's queue is, and a context that waits gives up its turn.
//!
//! | Layer | Modules |
//! |---|---|
//! | Getting between a program and the driver | `loader`, `hooks`, `role` |
//! | What each role does | `server`; `job` and `memory` |
//! | What processes tell each other | [`page`], [`folder`], [`settings`] |
//! | What it stands on | `driver`, `contexts`, [`os`] |
//!
//! It does without `std`, whose symbols would tie it to the glibc of the machine that built it. As a plain crate it
//! exports no symbol, and lends its pages to the programs that read them.

#![no_std]

extern crate alloc;

mod contexts;
mod driver;
pub mod folder;
mod hooks;
mod job;
pub mod loader;
mod memory;
pub mod os;
pub mod page;
mod role;
#[cfg(shared_object)]
mod runtime;
mod server;
pub mod settings;
