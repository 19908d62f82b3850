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
}

impl Note {
    pub fn new(ruling: Ruling, explanation: String) -> Self {
        Self { ruling, digest: note_digest(ruling, &explanation), explanation: explanation.into() }
    }
}

pub(crate) fn note_digest(ruling: Ruling, explanation: &str) -> u64 {
    words::digest(&[Some(ruling.as_str()), None, Some(explanation), None])
}
