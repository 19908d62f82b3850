//! Identity by content, so that a cached answer lives exactly as long as the profiles it came from.

use sha2::{Digest as _, Sha256};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Digest(u128);

impl Digest {
    pub fn of(content: &impl serde::Serialize) -> Self {
        // Profiles are structs of numbers and strings, which always serialise.
        let hash = Sha256::digest(serde_json::to_vec(content).unwrap_or_default());
        Self(hash[..16].iter().fold(0, |digest, &byte| digest << 8 | u128::from(byte)))
    }

    /// The digest of this followed by a value. It takes nanoseconds, because every lookup needs it.
    pub fn and(self, value: impl Into<u128>) -> Self {
        const ODD: u128 = 0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645;
        let scramble = |x: u128| (x ^ x >> 64).wrapping_mul(ODD).wrapping_add(ODD);
        Self(scramble(scramble(scramble(self.0) ^ value.into())))
    }

    /// The digest of several, in any order.
    pub fn of_all(digests: impl IntoIterator<Item = Self>) -> Self {
        Self(digests.into_iter().fold(0, |sum: u128, digest| sum.wrapping_add(digest.0))).and(0u8)
    }
}

impl From<Digest> for u128 {
    fn from(digest: Digest) -> Self {
        digest.0
    }
}
