//! How far a workload may be from its profile.
//!
//! The upper bound is a second simulation, in which every tenant is as heavy as its evidence allows. Doubt goes
//! in at the inputs, and not as a margin on the result, because the queue decides what it costs: 3% more work is
//! 3% more latency at a light load, and twice the latency close to saturation.
//!
//! Drift from one run to the next is kept out of that simulation. It slows a tenant alone as it does in a mix, so it
//! counts against `maxLatency`, and against `maxDF` only close to saturation.
//!
//! Two allowances lie elsewhere. The simulation shifts up to half of the subject's host time at random, so that a
//! lucky phase cannot hide it in the wait for a turn (`Worker::lose_phase`). And where measured mixes were over
//! either bound by more than noise, `fit` gives the class a `widening` that covers them.
//!
//! A tenant that is alone gets no allowance: its bound is the estimate, and its DF is exactly 1.

use tailgate_api::{profile::Pass, units::Rate};

use super::Workload;

/// Clocks, temperature and the node's other work make a tenant up to this many times slower than its profile.
pub(super) const DRIFT: f64 = 1.12;
/// The neighbours use the host too, so a tenant's host time is longer among them than alone.
const SHARED_HOST: f64 = 0.05;
/// For each doubling of the rate beyond those measured, up to `MAX_DOUBLINGS`.
const PER_DOUBLING: f64 = 0.03;
const MAX_DOUBLINGS: f64 = 4.0;
/// Assumed for a workload that was only measured back to back. It is the most that a built-in one needs.
const UNMEASURED_WAKE_UP_MS: f64 = 0.35;
/// A pass of this many times the mean length is no mere jitter.
const OUTLIER: f64 = 3.0;
/// Standard errors that a bound lies above its estimate.
const STANDARD_ERRORS: f64 = 1.0;
/// For what the model leaves out, such as the time to stop a kernel, and caches that a neighbour left cold.
const MODEL_ERROR: f64 = 0.05;
/// Those costs do not shrink with the request, so they matter most to the shortest.
const MODEL_ERROR_MS: f64 = 0.05;

/// People read a percentile over a window, and one of about this many requests should still be under the bound.
const WINDOW_REQUESTS: f64 = 8000.0;

/// The percentile that the upper bound reads: one standard error of such a window further out. That widens it where
/// the tail is steep, as in a queue, and costs nothing where it is flat. For p99 it is p99.1.
pub(super) fn upper_fraction(fraction: f64) -> f64 {
    let tail = 1.0 - fraction;
    fraction + (fraction * tail / WINDOW_REQUESTS).sqrt().min(tail / 4.0)
}

/// What 3% less capacity multiplies a tenant's queue by, beyond what it does at 75% of its capacity in the mix. This
/// is the one place where drift moves a DF. `None` when it would saturate the tenant.
pub(super) fn near_saturation(load: f64) -> Option<f64> {
    const GPU_DRIFT: f64 = 1.03;
    const MODERATE_LOAD: f64 = 0.75;
    let growth = |load: f64| (1.0 - load) / (1.0 - GPU_DRIFT * load);
    (GPU_DRIFT * load < 1.0).then(|| (growth(load) / growth(MODERATE_LOAD)).max(1.0))
}

/// The upper bound before drift, from the simulation of the worst case. Its sampling error and the model's own
/// errors are independent, so they add in squares.
pub(super) fn upper_ms(worst_ms: f64, standard_error_ms: f64) -> f64 {
    worst_ms + (STANDARD_ERRORS * standard_error_ms).hypot(MODEL_ERROR * worst_ms).hypot(MODEL_ERROR_MS)
}

/// Factors on what a profile says.
#[derive(Debug, Clone, Copy)]
pub(super) struct Doubt {
    pub work: f64,
    pub host: f64,
    /// Launch-bound code gets as many syncs as a faster host could have hidden.
    pub segments: f64,
    /// Host time added after any pause.
    pub wake_up_ms: f64,
    /// Passes longer than the first number have at least the second as their share of GPU work.
    /// The probe may have seen none of them, so they may be dear requests, and not a stalled host.
    pub outliers: Option<(f64, f64)>,
}

impl Doubt {
    pub const NONE: Self = Self { work: 1.0, host: 1.0, segments: 1.0, wake_up_ms: 0.0, outliers: None };

    pub fn about(workload: &Workload, pass: &Pass, rate: Rate) -> Self {
        let mean_ms = pass.service_ms.mean();
        // Independent errors add in squares.
        let common = (STANDARD_ERRORS * error_of_mean(pass)).hypot(PER_DOUBLING * doublings(workload, rate));
        Self {
            work: 1.0 + common,
            host: 1.0 + common.hypot(SHARED_HOST),
            segments: pass.segments_doubt.unwrap_or(1.0),
            wake_up_ms: if workload.spec.wake_up.is_some() { 0.0 } else { UNMEASURED_WAKE_UP_MS },
            outliers: Some((OUTLIER * mean_ms, pass.work_in(mean_ms) / mean_ms)),
        }
    }
}

/// The relative standard error of the mean service time.
fn error_of_mean(pass: &Pass) -> f64 {
    let (mean, count) = (pass.service_ms.mean(), pass.service_ms.count());
    let variance = pass.service_ms.mean_of(|service| (service / mean - 1.0).powi(2));
    // A few samples that agree may still have missed a slower kind of request.
    ((variance + 1.0 / count) / count).sqrt()
}

/// How far a rate lies above every load that was measured.
fn doublings(workload: &Workload, rate: Rate) -> f64 {
    let serial_limit = 1e3 / workload.service_ms();
    let back_to_back = workload.spec.batch || workload.spec.solo.iter().any(|solo| solo.rate == Rate::MAX);
    let measured = workload.paced_rates().chain(back_to_back.then_some(serial_limit)).fold(0.0, f64::max);
    (rate.per_second().unwrap_or(serial_limit) / measured).log2().clamp(0.0, MAX_DOUBLINGS)
}
