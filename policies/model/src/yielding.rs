//! How the preload library behaves, as far as latency and speed depend on it.

/// A server's lease ends this long after its last work, give or take `LINGER_SPREAD_MS`: the library looks at its
/// streams every 0.2 ms, and wants three quiet looks in a row.
pub const LINGER_MS: f64 = 0.5;
pub(super) const LINGER_SPREAD_MS: f64 = 0.1;
/// From a server's first launch until a job's thread has woken and closed its gate.
pub(super) const WAKE_UP_MS: f64 = 0.1;
/// A job's work has a wait about this often, or after each kernel that is longer.
pub(super) const SHORTEST_STRETCH_MS: f64 = 0.15;
