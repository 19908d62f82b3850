//! What a tenant runs: a built-in workload, the user's server, or the user's batch command.

mod builtin;
mod catalogue;
mod file;
mod openai;

use std::{path::PathBuf, time::Duration};

pub use builtin::{Builtin, Precision};
pub use catalogue::Catalogue;
pub use file::{CommandLine, Description};
use k8s_openapi::api::core::v1::PodTemplateSpec;
pub use openai::Prompts;
pub(crate) use openai::{Endpoint, Recipe};
use serde::{Deserialize, Serialize};
use tailgate_api::{
    profile::{CommandDigest, command_outline},
    units::{Class, ParseError},
};

use crate::capture::Neighbour;

/// In a command or a URL, stands for a free port, so that several copies of a server can run side by side.
pub const PORT: &str = "{port}";

#[derive(Debug, thiserror::Error)]
pub enum WorkloadError {
    #[error(transparent)]
    Unit(#[from] ParseError),
    #[error("{text}: {problem}")]
    Invalid { text: String, problem: String },
    #[error("cannot read {}", path.display())]
    Open { path: PathBuf, source: std::io::Error },
}

impl WorkloadError {
    fn invalid(text: impl ToString, problem: impl ToString) -> Self {
        Self::Invalid { text: text.to_string(), problem: problem.to_string() }
    }
}

/// A class, and how to run it.
#[derive(Debug, Clone, PartialEq)]
pub struct Definition {
    pub class: Class,
    pub workload: Workload,
    pub image: Option<String>,
    /// The pod that it runs in, in a cluster.
    pub template: Option<Box<PodTemplateSpec>>,
}

impl Definition {
    /// The digest of its container's command. `None` if another command is run, since no pod would match that.
    pub fn command_digest(&self) -> Option<CommandDigest> {
        let container = self.template.as_ref()?.spec.as_ref()?.containers.first()?;
        let own = container.command.iter().chain(&container.args).flatten();
        let runs_own = self.workload.program().is_none_or(|program| program.command.iter().eq(own.clone()));
        (runs_own && !own.clone().any(|word| word.contains(PORT))).then(|| CommandDigest::of(own))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Workload {
    Probe,
    Neighbour(Neighbour),
    Builtin(Builtin),
    Server(Server),
    Batch(Program),
}

impl Workload {
    /// What a capture records as having run. Values, headers and bodies stay out of it: they may hold secrets.
    pub fn command(&self) -> Option<String> {
        match self {
            Self::Builtin(builtin) => Some(format!("built-in {builtin}")),
            _ => Some(command_outline(&self.program()?.command.join(" "))),
        }
    }

    fn program(&self) -> Option<&Program> {
        match self {
            Self::Probe | Self::Neighbour(_) | Self::Builtin(_) => None,
            Self::Server(server) => server.program.as_ref(),
            Self::Batch(program) => Some(program),
        }
    }

    pub fn program_mut(&mut self) -> Option<&mut Program> {
        match self {
            Self::Probe | Self::Neighbour(_) | Self::Builtin(_) => None,
            Self::Server(server) => server.program.as_mut(),
            Self::Batch(program) => Some(program),
        }
    }

    /// It runs in the worker itself, and holds nothing of the user's.
    pub fn is_tailgates(&self) -> bool {
        matches!(self, Self::Probe | Self::Neighbour(_) | Self::Builtin(_))
    }

    /// A server that somebody else has started.
    pub fn is_already_running(&self) -> bool {
        matches!(self, Self::Server(Server { program: None, .. }))
    }
}

/// A command of the user's, run unmodified.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Program {
    /// A worker that is given none waits for another container of its pod.
    pub command: Vec<String>,
    pub folder: Option<PathBuf>,
    pub ready_timeout: Duration,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Server {
    pub program: Option<Program>,
    pub url: String,
    pub method: String,
    pub headers: Vec<(String, String)>,
    /// Sent in turn. There is at least one, which may be empty.
    pub bodies: Vec<String>,
    /// Answers a GET once the server is ready.
    pub ready: Option<String>,
    /// After this long, a request counts as failed.
    pub timeout: Duration,
}

#[cfg(test)]
mod tests;
