//! Looks for the fewest pods that have to leave a node.

use itertools::Itertools;

/// How many sets are tried, smallest first, before a greedy search takes over.
const MOST_SETS: usize = 300;

/// Some subsets of `items`, the smaller first. Among those of one size, the ones made of earlier items come first.
pub fn smallest_first<T: Copy>(items: &[T]) -> impl Iterator<Item = Vec<T>> {
    let of_size = |size| {
        let sets = (0..items.len()).combinations(size).take(MOST_SETS);
        sets.sorted_by_key(|set| set.last().copied())
    };
    let sets = (0..=items.len()).flat_map(of_size).take(MOST_SETS);
    sets.map(|set| set.iter().map(|&position| items[position]).collect())
}

/// The items, less each that the others are enough without. The last is spared first.
pub fn without_needless<T: Copy>(items: &[T], mut is_enough: impl FnMut(&[T]) -> bool) -> Vec<T> {
    (0..items.len()).rev().fold(items.to_vec(), |needed, position| {
        let mut fewer = needed.clone();
        fewer.remove(position);
        if is_enough(&fewer) { fewer } else { needed }
    })
}
