//! Engines such as vLLM and JAX, which take a share of the GPU's memory when they start.

use serde::{Deserialize, Serialize};

use crate::units::{Memory, MemoryNeed};

/// What the engines of one pod take.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Engines {
    /// Their memory, in hundredths of a percent of one GPU. The sum of several containers may be more than a whole GPU.
    pub share: u32,
    /// Where the share comes from, in words.
    pub sources: Vec<String>,
    /// One of the engines fails when it cannot have its share. The others make do with what they can get.
    pub insists: bool,
    /// The pod's GPU containers that run no such engine.
    pub other_containers: u32,
    /// The pod declares its memory, and that wins.
    pub overruled: bool,
}

impl Engines {
    /// A whole GPU, as a share.
    pub const WHOLE: u32 = 10_000;

    /// The declaration that stands for them.
    pub fn need(&self) -> MemoryNeed {
        MemoryNeed::Share(self.share.clamp(1, Self::WHOLE) as u16)
    }

    /// The amount on a GPU with `total` memory.
    pub fn of(&self, total: Memory) -> Memory {
        Memory::from_mib(total.times(self.share.into()).mib() / u64::from(Self::WHOLE))
    }
}
