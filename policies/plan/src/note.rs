//! A note is the verdict and the explanation that are written on a waiting pod.

use std::collections::HashMap;

use jiff::Timestamp;
use tailgate_api::Name;
use tailgate_verdict::words::{self, Ruling};

/// What the pods of one queue have been told.
#[derive(Default)]
pub(crate) struct Notes {
    /// A node has changed since.
    pub is_stale: bool,
    pub renewed: Option<Timestamp>,
    /// By the digest of what differs among the pods.
    pub by_variant: HashMap<u64, Note>,
}

#[derive(Clone)]
pub(crate) struct Note {
    pub ruling: Ruling,
    pub explanation: Name,
    pub digest: u64,
    pub cause: Cause,
}

/// A pod gets the event `Held` once, and once more if the first told only of a passing cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// Room is kept for another pod, and the true reason shows only when that one has it.
    Passing,
    Lasting,
}

impl Note {
    pub fn new(ruling: Ruling, explanation: String) -> Self {
        let digest = note_digest(ruling, &explanation);
        Self { ruling, digest, explanation: explanation.into(), cause: Cause::Lasting }
    }
}

pub(crate) fn note_digest(ruling: Ruling, explanation: &str) -> u64 {
    words::digest(&[Some(ruling.as_str()), None, Some(explanation), None])
}
