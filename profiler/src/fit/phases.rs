//! Finds the heaviest phase of a batch command.
//!
//! A job may train, validate and write a checkpoint in turn. Its neighbours' slowest requests all come in the heaviest
//! of these, and an average of them would hide it.

use itertools::Itertools;

use super::turns::Turn;
use crate::stats::Sorted;

/// Longer than most steps of training, and shorter than a phase.
const WINDOW_MS: f64 = 200.0;
/// The quantile of the windows that counts as the heaviest. A phase that is rarer than that hardly moves a p99.
const HEAVIEST: f64 = 0.98;
/// Windows with this share of the heaviest one's work are of the same phase.
const ALIKE: f64 = 0.75;

/// The turns of the heaviest phase, with the lighter phases cut out.
pub fn heaviest(turns: &[Turn]) -> Vec<Turn> {
    let window = |turn: &Turn| (turn.end_ms / WINDOW_MS).floor() as i64;
    let work_ms = turns.iter().map(|turn| (window(turn), turn.work_ms)).into_grouping_map().sum();
    let Some((&first, &last)) = work_ms.keys().minmax().into_option() else { return Vec::new() };
    let work_in = |window| work_ms.get(&window).copied().unwrap_or(0.0);
    let windows: Sorted = (first..=last).take(1 << 20).map(work_in).collect();
    let is_heavy = |window| work_in(window) >= ALIKE * windows.quantile(HEAVIEST);
    let kept = turns.iter().filter(|turn| is_heavy(window(turn))).map(|turn| {
        // Idle time that reaches back into a lighter window belongs to that window.
        let most_ms =
            if is_heavy(window(turn) - 1) { f64::INFINITY } else { turn.end_ms.rem_euclid(WINDOW_MS) };
        Turn { idle_ms: turn.idle_ms.min(most_ms), ..*turn }
    });
    kept.collect()
}
