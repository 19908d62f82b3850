//! Draws by weight in constant time.

use rand::Rng;
use tailgate_api::profile::Histogram;

use super::arrivals::Random;

/// A draw is a number of this many bits.
const BITS: u32 = 53;
/// With slots this fine, few draws have to look past their first entry, and the CPU guesses that right.
const GUIDE_BITS: u32 = 11;

#[derive(Debug)]
pub(super) struct Table<T> {
    /// Each entry, with the lowest draw that is too high for it.
    entries: Vec<(T, u64)>,
    /// By the leading bits of a draw, the entry at which to start looking.
    guide: [u8; 1 << GUIDE_BITS],
}

impl<T: Copy> Table<T> {
    pub fn of(histogram: &Histogram, entry: impl Fn(f64) -> T) -> Self {
        let (total, mut seen) = (histogram.count(), 0.0);
        let cumulative = histogram.bins().iter().map(|&(value, count)| {
            seen += f64::from(count);
            (entry(value), (seen / total * (1u64 << BITS) as f64).ceil() as u64)
        });
        Self::new(cumulative.collect())
    }

    /// The table with one more entry, which takes this share of the draws.
    pub fn with(self, entry: T, share: f64) -> Self {
        let squeezed =
            self.entries.into_iter().map(|(own, beyond)| (own, (beyond as f64 * (1.0 - share)) as u64));
        Self::new(squeezed.chain([(entry, 1 << BITS)]).collect())
    }

    pub fn only(entry: T) -> Self {
        Self::new(vec![(entry, 1 << BITS)])
    }

    fn new(entries: Vec<(T, u64)>) -> Self {
        let (mut guide, mut filled) = ([0; _], 0);
        for (index, (_, beyond)) in entries.iter().enumerate() {
            let slots = beyond.div_ceil(1 << (BITS - GUIDE_BITS)) as usize;
            guide[std::mem::replace(&mut filled, slots)..slots].fill(index as u8);
        }
        Self { entries, guide }
    }

    #[inline]
    pub fn draw(&self, random: &mut Random) -> T {
        let draw = random.next_u64() >> (u64::BITS - BITS);
        let mut index = usize::from(self.guide[(draw >> (BITS - GUIDE_BITS)) as usize]);
        while self.entries[index].1 <= draw {
            index += 1;
        }
        self.entries[index].0
    }
}
