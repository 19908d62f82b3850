//! What the runs show, and whether that meets the targets.

use itertools::Itertools;
use tailgate_api::units::Metric;
use tailgate_profiler::{
    capture::{Capture, Request, Run, Tenant},
    stats::Estimate,
    summary::run_title,
};

use crate::mixes::MPS;

/// Jobs with kernels longer than this are reported apart.
const LONG_KERNEL_MS: f64 = 2.0;

/// One server of one mix. Times are p99s in ms: between tokens for a stream.
pub struct Mix {
    pub title: String,
    /// The mean of the two runs alone, and how far they differ.
    pub alone: f64,
    pub noise: f64,
    pub yielding: f64,
    pub under_mps: Option<f64>,
    /// The share of the time with a request in flight, alone.
    pub load: f64,
    /// The sum over the mix's jobs.
    pub speed: f64,
    pub speed_under_mps: Option<f64>,
    pub time_to_yield: f64,
}

impl Mix {
    fn added(&self) -> f64 {
        self.yielding - self.alone
    }

    pub fn has_long_kernels(&self) -> bool {
        self.time_to_yield > LONG_KERNEL_MS
    }
}

fn percentile(tenant: &Tenant, fraction: f64) -> f64 {
    let of = |metric| Estimate::of(&Request::latencies(&tenant.requests, metric), fraction);
    of(Metric::TimeBetweenTokens).or_else(|| of(Metric::Response)).map_or(f64::NAN, |estimate| estimate.value)
}

fn in_flight_share(run: &Run) -> f64 {
    let requests = run.tenants.iter().flat_map(|tenant| &tenant.requests);
    let (mut covered, mut until) = (0.0, 0.0_f64);
    for request in requests.sorted_by(|a, b| a.arrival_ms.total_cmp(&b.arrival_ms)) {
        covered += (request.end_ms - request.arrival_ms.max(until)).max(0.0);
        until = until.max(request.end_ms);
    }
    covered / (1e3 * run.seconds)
}

fn is_job(tenant: &Tenant) -> bool {
    tenant.rate().per_second().is_none()
}

/// The last run of a class alone in which it does, or does not, yield.
fn last_alone<'a>(runs: &[&'a Run], class: &str, yields: bool) -> Option<&'a Run> {
    let is_it = |run: &&Run| matches!(&run.tenants[..], [only] if only.class.as_str() == class && only.yields == yields);
    runs.iter().copied().rfind(is_it)
}

fn speed(baselines: &[&Run], run: &Run) -> f64 {
    let of = |job: &Tenant| {
        let alone = last_alone(baselines, job.class.as_str().trim_end_matches(MPS), false)?;
        Some(job.throughput(run.seconds)? / alone.tenants[0].throughput(alone.seconds)?)
    };
    run.tenants.iter().filter(|tenant| is_job(tenant)).map(|job| of(job).unwrap_or(f64::NAN)).sum()
}

fn mixes(capture: &Capture, all: &[Capture]) -> Vec<Mix> {
    // A capture that was cut short lacks its jobs' runs alone, and then has those of another.
    let baselines = all.iter().chain([capture]).flat_map(|capture| &capture.runs).collect_vec();
    let mut mixes = Vec::new();
    for (at, [before, shared, after]) in capture.runs.array_windows().enumerate() {
        if !shared.has_yielding() || shared.tenants.len() == 1 {
            continue;
        }
        let mps = capture.runs.get(at + 3).filter(|run| run.tenants[0].class.as_str().ends_with(MPS));
        // Beside another job, a time to yield includes that job's turns.
        let times = shared.tenants.iter().filter_map(|job| {
            last_alone(&baselines, job.class.as_str(), true)?.tenants[0].activity?.time_to_yield_ms
        });
        for (place, server) in before.tenants.iter().enumerate() {
            let p99 = |run: &Run| percentile(&run.tenants[place], 0.99);
            let which = if before.tenants.len() > 1 { format!(": {}", server.class) } else { String::new() };
            mixes.push(Mix {
                title: run_title(shared).replace(",yield", "") + &which,
                alone: p99(before).midpoint(p99(after)),
                noise: (p99(before) - p99(after)).abs(),
                yielding: p99(shared),
                under_mps: mps.map(p99),
                load: in_flight_share(before).midpoint(in_flight_share(after)),
                speed: speed(&baselines, shared),
                speed_under_mps: mps.map(|run| speed(&baselines, run)),
                time_to_yield: times.clone().fold(0.0, f64::max),
            });
        }
    }
    mixes
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let sorted = values.sorted_by(f64::total_cmp).collect_vec();
    sorted.get(sorted.len() / 2).map_or(f64::NAN, |upper| upper.midpoint(sorted[(sorted.len() - 1) / 2]))
}

pub fn print(captures: &[Capture]) -> Vec<Mix> {
    let all = captures.iter().flat_map(|capture| mixes(capture, captures)).collect_vec();
    println!(
        "| Mix | Load | Alone | Repeat | Yielding | MPS | Speed | Under MPS | To yield |\n{}|",
        "|---".repeat(9)
    );
    for mix in &all {
        let Mix { title, alone, noise, yielding, time_to_yield, .. } = mix;
        let percent = |share: f64| format!("{:.0}%", 100.0 * share);
        let (load, speed) = (percent(mix.load), percent(mix.speed));
        let mps = mix.under_mps.map_or("-".into(), |p99| format!("{p99:.1}"));
        let mps_speed = mix.speed_under_mps.map_or("-".into(), percent);
        println!(
            "| {title} | {load} | {alone:.1} | ±{:.1} | {yielding:.1} | {mps} | {speed} | {mps_speed} | {time_to_yield:.2} |",
            noise / 2.0
        );
    }
    print_targets(&all.iter().filter(|mix| !mix.has_long_kernels()).collect_vec());
    captures.iter().for_each(print_costs);
    all
}

fn print_targets(mixes: &[&Mix]) {
    let row = |what: &str, value: f64, target: &str, is_met: bool| {
        println!("{what}: {value:.2} (target: {target}){}", if is_met { "" } else { "  MISSED" });
    };
    let each = |figure: fn(&Mix) -> f64| mixes.iter().map(move |mix| figure(mix));
    println!(
        "\nAt the median, yielding adds {:.2} ms or {:.1}%, and a repeat differs by {:.2} ms.",
        median(each(Mix::added)),
        median(each(|mix| 100.0 * mix.added() / mix.alone)),
        median(each(|mix| mix.noise)),
    );
    let usual = median(each(|mix| mix.added() / (0.05 * mix.alone).max(0.5)));
    row("Added p99 ÷ (5% or 0.5 ms), at the median", usual, "1", usual <= 1.0);
    let worst = each(|mix| (mix.added() - mix.noise) / (0.15 * mix.alone).max(1.2)).fold(f64::MIN, f64::max);
    row("Added p99 beyond the noise ÷ (15% or 1.2 ms), at worst", worst, "1", worst <= 1.0);
    // Where MPS adds nothing, yielding cannot be said to add less.
    let against =
        median(mixes.iter().filter_map(|mix| Some(mix.added() / (mix.under_mps? - mix.alone).max(0.01))));
    row("Added p99 ÷ that under MPS, at the median", against, "0.5", against <= 0.5);
    let light = mixes.iter().filter(|mix| mix.load < 0.25);
    let faster = light.filter_map(|mix| Some(mix.speed / mix.speed_under_mps?)).fold(f64::MAX, f64::min);
    row("The job's speed ÷ that under MPS, at light loads, at worst", faster, "over 1", faster > 1.0);
    let used = median(each(|mix| mix.speed / (1.0 - mix.load)));
    row("The job's speed ÷ the idle share, at the median", used, "0.9", used >= 0.9);
}

/// A job's loss of throughput alone, and the rise of a server's median.
fn print_costs(capture: &Capture) {
    for [first, second] in capture.runs.array_windows() {
        let ([plain], [signalling]) = (&first.tenants[..], &second.tenants[..]) else { continue };
        if plain.class != signalling.class || signalling.activity.is_none() || signalling.yields {
            continue;
        }
        let cost = match plain.throughput(first.seconds).zip(signalling.throughput(second.seconds)) {
            Some((yielding, not)) if is_job(plain) => 1.0 - yielding / not,
            _ => percentile(signalling, 0.5) / percentile(plain, 0.5) - 1.0,
        };
        println!(
            "Cost to {plain} alone: {:.1}% (target: 3%){}",
            100.0 * cost,
            if cost > 0.03 { "  MISSED" } else { "" }
        );
    }
}
