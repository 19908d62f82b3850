//! A page is a small file in which one process says how it stands on one GPU. Only that process writes it.
//!
//! Its name says whose it is, so no content can make it another's. Whatever makes a job wait is a lease, which ends
//! by itself when its writer is killed or stopped. Times are nanoseconds of `CLOCK_MONOTONIC`.

use core::{fmt, num::ParseIntError, str::FromStr};

use crate::os::{self, MILLISECOND, SECOND};

/// How often a process writes its page when nothing happens.
pub const HEARTBEAT: u64 = 100 * MILLISECOND;

const PREFIX: &str = "tailgate";
/// Its last byte is the version of the layout.
const MAGIC: u64 = u64::from_le_bytes(*b"tailgat1");
const WORDS: usize = 10;
pub(crate) const BYTES: usize = 8 * WORDS;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Server,
    Job,
    /// Stops one job altogether, on every GPU.
    Hold,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Job => "job",
            Self::Hold => "hold",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Server, Self::Job, Self::Hold].into_iter().find(|role| role.name() == name)
    }

    /// How far ahead a page of this role may put the end of its lease. One that ends later is garbage.
    pub const fn longest_lease(self) -> u64 {
        match self {
            Self::Server => 60 * MILLISECOND,
            Self::Job => 0,
            Self::Hold => 2 * SECOND,
        }
    }
}

/// The same for a command and all the processes that it starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunId(u64);

impl RunId {
    #[expect(clippy::new_without_default, reason = "each is different")]
    pub fn new() -> Self {
        Self(os::unique())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for RunId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

/// A GPU or a MIG instance. It prints as `nvidia-smi -L` has it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuUuid(pub u128);

impl GpuUuid {
    /// `None` for a MIG instance.
    pub fn parse(text: &str) -> Option<Self> {
        u128::from_str_radix(&text.strip_prefix("GPU-")?.replace('-', ""), 16).ok().map(Self)
    }
}

impl fmt::Display for GpuUuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = |from: u32, count: u32| (self.0 << from) >> (128 - count);
        let [a, b, c, d, e] = [bits(0, 32), bits(32, 16), bits(48, 16), bits(64, 16), bits(80, 48)];
        write!(f, "GPU-{a:08x}-{b:04x}-{c:04x}-{d:04x}-{e:012x}")
    }
}

/// `tailgate.ROLE.GPU.RUN.WRITER`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub role: Role,
    pub gpu: GpuUuid,
    /// In a hold, the job that is held.
    pub run: RunId,
    /// Tells processes apart. Their ids would not, in different containers.
    pub(crate) writer: u64,
}

impl Name {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.strip_prefix(PREFIX)?.strip_prefix('.')?.splitn(4, '.');
        Some(Self {
            role: Role::named(parts.next()?)?,
            gpu: GpuUuid(u128::from_str_radix(parts.next()?, 16).ok()?),
            run: parts.next()?.parse().ok()?,
            writer: u64::from_str_radix(parts.next()?, 16).ok()?,
        })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}.{}.{:032x}.{}.{:016x}", self.role.name(), self.gpu.0, self.run, self.writer)
    }
}

/// A page's content. Counters only grow, so two readings give a rate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Page {
    /// Jobs wait until then.
    pub lease_ends: u64,
    pub started: u64,
    pub written: u64,
    /// For how long in all a server had work in flight, or a job was made to wait.
    pub busy: u64,
    /// Kernels, graphs and copies.
    pub launches: u64,
    /// The longest that a job has lately run from one wait to the next. Zero until it is measured.
    pub time_to_yield: u64,
    /// The bytes that count against a job's limit in this process, and that limit. Zero if it has none.
    pub memory: u64,
    pub memory_limit: u64,
    /// A server does not signal all its work, or a job is refused.
    pub failed: bool,
}

impl Page {
    /// The first bytes of a page, which are enough to start or end a lease.
    pub(crate) const LEASE_BYTES: usize = 16;

    pub(crate) fn to_bytes(self) -> [[u8; 8]; WORDS] {
        let Self {
            lease_ends,
            started,
            written,
            busy,
            launches,
            time_to_yield,
            memory,
            memory_limit,
            failed,
        } = self;
        [
            MAGIC,
            lease_ends,
            started,
            written,
            busy,
            launches,
            time_to_yield,
            memory,
            memory_limit,
            failed.into(),
        ]
        .map(u64::to_le_bytes)
    }

    pub(crate) fn from_bytes(bytes: [[u8; 8]; WORDS]) -> Option<Self> {
        let [
            magic,
            lease_ends,
            started,
            written,
            busy,
            launches,
            time_to_yield,
            memory,
            memory_limit,
            failed,
        ] = bytes.map(u64::from_le_bytes);
        let (is_sound, failed) = (magic == MAGIC && failed <= 1, failed == 1);
        let page = Self {
            lease_ends,
            started,
            written,
            busy,
            launches,
            time_to_yield,
            memory,
            memory_limit,
            failed,
        };
        is_sound.then_some(page)
    }

    /// When its lease ends, if it is running. `now` must be read after the page.
    pub(crate) fn lease(&self, role: Role, now: u64) -> Option<u64> {
        (now + 1..=now + role.longest_lease()).contains(&self.lease_ends).then_some(self.lease_ends)
    }
}
