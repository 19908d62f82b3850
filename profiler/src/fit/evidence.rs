//! What a profile keeps of the runs that it can be held against.

use itertools::Itertools;
use tailgate_api::{
    profile::{MAX_EVIDENCE, MeasuredMix, Solo},
    units::{Class, Measure, Metric, Rate, rounded},
};

use super::{Profiles, base::cut, checks::widening};
use crate::{
    capture::{Capture, Kind},
    stats::round,
    verify::{Check, Measured, Standing, check, repeats},
};

/// The solo runs that a class kept up with, the highest paced rate first.
pub fn solos(capture: &Capture, class: &Class, notes: &mut Vec<String>) -> Vec<Solo> {
    let mut solos = Vec::new();
    for runs in repeats(capture, Kind::Solo).into_iter().filter(|runs| runs[0].tenants[0].class == *class) {
        let tenant = &runs[0].tenants[0];
        let Some(measured) = Measured::of(&runs, 0, Measure::default()) else { continue };
        if measured.fell_behind {
            notes.push(format!("{tenant} fell behind even alone, so that rate is not its default"));
            continue;
        }
        let (p50_ms, p99_ms) = (round(measured.median_ms, 3), round(measured.ms, 3));
        solos.push(Solo { rate: tenant.rate(), requests: measured.samples as u32, p50_ms, p99_ms });
    }
    let order = |rate: Rate| -rate.per_second().unwrap_or(0.0);
    solos.into_iter().sorted_by(|a, b| order(a.rate).total_cmp(&order(b.rate))).take(MAX_EVIDENCE).collect()
}

/// Records each class's measured DFs, and widens its bound until it covers those that exceeded it.
pub fn add_mixes(capture: &Capture, profiles: &mut Profiles) {
    let checks = check(capture, &profiles.catalog(), &profiles.gpu.spec.setup, Default::default());
    for profile in &mut profiles.workloads {
        let spec = &mut profile.spec;
        let own = checks.iter().filter(|check| check.class == spec.class).collect_vec();
        let mixes = own.iter().filter(|own| own.metric == Metric::Response).filter_map(|own| {
            let df = round(own.measured_df.filter(|_| !own.measured.overloaded)?, 2);
            Some(MeasuredMix { rate: own.rate, beside: cut(&own.beside.join(" "), 1024), df })
        });
        spec.mixes = mixes.sorted_by(|a, b| b.df.total_cmp(&a.df)).collect();
        let ends = [spec.mixes.last(), spec.mixes.first()].into_iter().flatten();
        spec.measured_df =
            Some(ends.map(|mix| rounded(mix.df)).dedup().join(" to ")).filter(|text| !text.is_empty());
        spec.mixes.truncate(MAX_EVIDENCE);

        let exceeded = own.iter().filter(|own| own.standing == Standing::Unsafe);
        if let Some(worst) =
            exceeded.max_by(|a, b| a.excess().total_cmp(&b.excess())).filter(|own| own.excess() > 1.0)
        {
            let widening = widening(worst.excess() * spec.widening.unwrap_or(1.0));
            spec.widening = Some(widening);
            profiles.notes.push(widened(worst, widening));
        }
    }
}

fn widened(worst: &Check, widening: f64) -> String {
    let measure = Measure { metric: worst.metric, ..Measure::default() };
    let (what, figure, unit) = match worst.measured_df.filter(|_| worst.excess() > worst.latency_excess()) {
        Some(df) => (format!("DF for the {measure}"), df, ""),
        None => (measure.to_string(), worst.measured.ms, " ms"),
    };
    format!(
        "the bound of {} is widened {widening} times: at rate {} beside {}, its {what} was {}{unit}, and the bound {}{unit}",
        worst.class,
        worst.rate,
        worst.beside.join(" "),
        rounded(figure),
        rounded(figure / worst.excess()),
    )
}
