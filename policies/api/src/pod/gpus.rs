//! The GPUs that tailgate has chosen for a pod.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A GPU's index on its node for each of the pod's replicas, in the order of its containers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Gpus {
    indexes: [u8; Self::MOST],
    count: u8,
}

impl Gpus {
    /// No GPUs are chosen for a pod with more replicas.
    pub const MOST: usize = 16;

    /// `None` for no index at all, or for too many.
    pub fn new(indexes: impl IntoIterator<Item = u8>) -> Option<Self> {
        let mut gpus = Self { indexes: [0; Self::MOST], count: 0 };
        for index in indexes {
            *gpus.indexes.get_mut(usize::from(gpus.count))? = index;
            gpus.count += 1;
        }
        (gpus.count > 0).then_some(gpus)
    }

    pub fn indexes(&self) -> &[u8] {
        &self.indexes[..self.count.into()]
    }

    /// Without end: the last index also stands for all further replicas.
    pub fn for_each_replica(&self) -> impl Iterator<Item = u8> {
        self.indexes().iter().chain(self.indexes().last().into_iter().cycle()).copied()
    }
}

/// As in the pod's annotation: `3`, or `0,1`.
impl fmt::Display for Gpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.indexes().iter().format(",").fmt(f)
    }
}

impl FromStr for Gpus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let indexes: Option<Vec<u8>> = text.split(',').map(|index| index.trim().parse().ok()).collect();
        indexes.and_then(Self::new).ok_or("GPUs are given by their indexes, such as 3 or 0,1")
    }
}

impl TryFrom<String> for Gpus {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Gpus> for String {
    fn from(gpus: Gpus) -> Self {
        gpus.to_string()
    }
}
