//! Makes batch work yield the GPU to servers, from the outside: it starts programs with the
//! [library](tailgate_yield_library) in them, reads what they report, and holds jobs.

mod hold;
mod launch;
mod node;
mod processes;

pub use hold::Hold;
pub use launch::{LIBRARY, Launch, LaunchError, Part};
pub use node::{Handout, Mount, NodeFolders};
pub use processes::{Pages, PagesError, Process};
pub use tailgate_yield_library::{
    page::{GpuUuid, Role, RunId},
    settings::Grant,
};
