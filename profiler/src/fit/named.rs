//! Tells the rates that the user named from the loads that the profiler chose.

use itertools::Itertools;
use tailgate_api::units::{Class, Rate};

use crate::capture::Capture;

/// A chosen load is rounded to two digits.
const ROUNDING: f64 = 0.06;

pub fn rates(capture: &Capture, class: &Class) -> Vec<Rate> {
    let solos = capture.solos(class).collect_vec();
    if solos.iter().any(|(solo, _)| solo.named) {
        return solos.iter().filter(|(solo, _)| solo.named).map(|(solo, _)| solo.rate()).collect();
    }
    // A capture need not say. The loads then follow the back-to-back run, from a quarter of its rate, and double.
    let (mut named, mut next_load) = (Vec::new(), None);
    for (solo, seconds) in solos {
        let is_next = |rate: f64| next_load.is_some_and(|load: f64| (rate / load - 1.0).abs() < ROUNDING);
        next_load = match solo.rate().per_second() {
            None => Some(solo.requests.len() as f64 / seconds / 4.0),
            Some(rate) if is_next(rate) => Some(2.0 * rate),
            Some(_) => {
                named.push(solo.rate());
                None
            }
        };
    }
    named
}
