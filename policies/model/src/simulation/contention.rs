//! MPS, where clients run side by side, each on its own part of the GPU.
//!
//! Nobody waits for a turn there. Neighbours only lengthen a tenant's passes, so it is simulated alone, and slower.
//! The slowdown grows with the square of their pressure, up to what it measured among antagonists. Of memory and
//! arithmetic, the worse one counts.

use tailgate_api::profile::Interference;

use super::Case;
use crate::{Tenant, Workload};

/// At its power limit the GPU's clock dips, for this share of the passes.
pub(super) const DIP_SHARE: f64 = 0.03;
/// The neighbours' arithmetic, as a share of what antagonists would do, from which the GPU is at that limit.
const AT_POWER_LIMIT: f64 = 0.6;

/// What each kind of antagonist does to a tenant that was not measured beside it: the median of the shipped profiles.
const UNKNOWN_SLOWDOWN: [f64; 2] = [1.6, 1.25];

/// What a tenant's passes are multiplied by.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slowdown {
    pub usual: f64,
    /// A further factor, for the few passes during which the clock dips.
    pub dip: f64,
}

impl Slowdown {
    pub const NONE: Self = Self { usual: 1.0, dip: 1.0 };
}

/// What the two cases assume.
struct Assumptions {
    /// A tail request meets neighbours that are this many standard deviations busier than on average.
    deviations: f64,
    /// Added to each neighbour's pressure.
    pressure: f64,
    /// Multiplies what the neighbours add.
    factor: f64,
    /// How much longer a pass takes in a dip.
    dip: f64,
}

const LIKELY: Assumptions = Assumptions { deviations: 1.0, pressure: 0.0, factor: 1.0, dip: 0.15 };
const WORST: Assumptions = Assumptions { deviations: 1.5, pressure: 0.05, factor: 1.1, dip: 0.25 };

/// Pressure over the length of one pass of the subject.
#[derive(Clone, Copy, Default)]
struct Pressure {
    mean: f64,
    variance: f64,
    peak: f64,
}

/// `None` when the caps add up to more than the GPU: a client may then wait for whole kernels of another, and nothing
/// in a profile bounds those.
pub(super) fn slowdown(
    replicas: u32,
    subject: &Tenant,
    seats: &[Vec<&Tenant>],
    case: Case,
) -> Option<Slowdown> {
    let others = f64::from(replicas - 1);
    if seats.len() as f64 > others {
        return None;
    }
    let Some(workload) = &subject.workload else { return Some(Slowdown::NONE) };
    let assumed = if case == Case::Worst { WORST } else { LIKELY };
    let [memory, arithmetic] = [0, 1].map(|resource| {
        // A seat that stands for several tenants presses as hard as any of them.
        let of_seat = |seat: &Vec<&Tenant>| {
            let each = seat.iter().map(|tenant| Pressure::of(tenant, resource, pass_ms(workload), &assumed));
            each.fold(Pressure::default(), |a, b| a.join(b, f64::max))
        };
        let all = seats.iter().map(of_seat).fold(Pressure::default(), |a, b| a.join(b, |a, b| a + b));
        (all.mean + assumed.deviations * all.variance.sqrt()).min(all.peak) / others
    });
    let own = workload.spec.contention?;
    let added = |own: Interference, load: f64| (own.slowdown - 1.0) * load * load;
    Some(Slowdown {
        usual: 1.0 + assumed.factor * added(own.memory, memory).max(added(own.arithmetic, arithmetic)),
        dip: 1.0 + assumed.dip * (arithmetic / AT_POWER_LIMIT).min(1.0).powi(2),
    })
}

/// What the neighbours multiply the time of batch work by, on average. Past the replicas, the caps no longer hold, and
/// the clients share what the replicas would have had.
pub(crate) fn mean_slowdown(replicas: u32, subject: &Tenant, neighbours: &[&Tenant]) -> f64 {
    let (others, own) =
        (f64::from(replicas - 1), subject.workload.as_ref().and_then(|own| own.spec.contention));
    // A command whose launches were not counted has a slowdown of 1 in its profile.
    let is_command = subject.workload.as_ref().is_some_and(|own| own.spec.batch);
    let added = |resource: usize| {
        let pressure: f64 =
            neighbours.iter().map(|tenant| Pressure::of(tenant, resource, 0.0, &LIKELY).mean).sum();
        let load = pressure / others.max(neighbours.len() as f64);
        let measured =
            own.map(|own| own.both()[resource].slowdown).filter(|&slowdown| !is_command || slowdown > 1.0);
        (measured.unwrap_or(UNKNOWN_SLOWDOWN[resource]) - 1.0) * load * load
    };
    (1.0 + added(0).max(added(1))) * ((neighbours.len() + 1) as f64 / f64::from(replicas)).max(1.0)
}

impl Pressure {
    fn of(tenant: &Tenant, resource: usize, window_ms: f64, assumed: &Assumptions) -> Self {
        let known = tenant.workload.as_ref().and_then(|workload| Some((workload, workload.spec.contention?)));
        // An unknown neighbour is an antagonist of both kinds.
        let peak =
            known.map_or(1.0, |(_, contention)| contention.both()[resource].pressure) + assumed.pressure;
        let Some(((workload, _), rate)) = known.zip(tenant.rate.per_second()) else {
            return Self { mean: peak, variance: 0.0, peak };
        };
        let busy = rate * workload.service_ms() / 1e3;
        // A server that serves several requests at once may press harder than it did with one at a time.
        let most = if workload.spec.batching.is_some() { (1.0 + assumed.pressure).max(peak) } else { peak };
        // The longer the window, the more of the neighbour's busy spells it averages over.
        let spell_ms = workload.service_ms() * tenant.burst.get();
        let variance = peak * peak * busy.min(1.0) * spell_ms / (spell_ms + window_ms);
        let mean = (peak * busy).min(most);
        Self { mean, variance, peak: mean.max(peak) }
    }

    fn join(self, other: Self, by: fn(f64, f64) -> f64) -> Self {
        Self {
            mean: by(self.mean, other.mean),
            variance: by(self.variance, other.variance),
            peak: by(self.peak, other.peak),
        }
    }
}

/// The shortest latency that a budget may be about.
fn pass_ms(workload: &Workload) -> f64 {
    workload.spec.stream.as_ref().map_or(&workload.spec.request, |stream| &stream.token).service_ms.mean()
}
