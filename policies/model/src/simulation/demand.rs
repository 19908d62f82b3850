//! A tenant's profile, made ready to draw from.

use tailgate_api::{
    profile::{Batching, Pass, WakeUp},
    units::Rate,
};

use super::{
    arrivals::Random,
    contention::{DIP_SHARE, Slowdown},
    table::Table,
};
use crate::{Gpu, Tenant, Workload, doubt::Doubt};

/// Whether tenants are as their profiles say, for the estimate, or as heavy as those allow, for the upper bound.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Case {
    Likely,
    Worst,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Scale {
    /// Each request is cut to one part in this many; see [`Demand::shrink_for`].
    pub shrink: f64,
    /// What a lower clock multiplies the GPU work of a paced tenant by.
    pub clock: f64,
    /// What other MPS clients do to its passes.
    pub slowdown: Slowdown,
}

impl Scale {
    pub const NONE: Self = Self { shrink: 1.0, clock: 1.0, slowdown: Slowdown::NONE };
}

/// One pass.
#[derive(Debug, Clone, Copy)]
pub(super) struct PassShape {
    pub work_ms: f64,
    pub host_ms: f64,
    pub segments: f64,
}

impl PassShape {
    #[inline]
    fn for_batch(self, requests: u32, batching: &Batching, launch_share: f64) -> Self {
        if requests == 1 {
            return self;
        }
        let grown = |growth: f64| 1.0 + growth * f64::from(requests - 1);
        let size = grown(batching.growth);
        let work_ms = self.work_ms * batching.work_growth.map_or(size, grown).max(size);
        let hidden_ms = work_ms - self.work_ms * size;
        let host_ms = self.host_ms * size * batching.thread_slowdown.unwrap_or(1.0) - hidden_ms;
        Self { work_ms, host_ms: host_ms.max(self.host_ms * (1.0 - launch_share)), ..self }
    }
}

#[derive(Debug)]
pub(super) struct Passes {
    pub shapes: Table<PassShape>,
    pub longest_share: f64,
    pub launch_share: f64,
}

#[derive(Debug)]
pub(super) struct Demand {
    pub request: Passes,
    /// The tokens in an answer, and the pass for each after the first.
    pub stream: Option<(Table<f64>, Passes)>,
    pub batching: Batching,
    /// How long a batch that is not full stays open.
    pub timer_ms: f64,
    pub prefill_with_decode: bool,
    pub overhead_ms: f64,
    pub wake_up: WakeUp,
    /// The mean length of a request alone.
    pub service_ms: f64,
}

const ALWAYS_AWAKE: WakeUp = WakeUp { extra_ms: 0.0, half_after_ms: 1.0, launch_share: 0.0 };

impl Demand {
    pub fn of(tenant: &Tenant, case: Case, scale: Scale) -> Self {
        let Some(workload) = &tenant.workload else { return Self::endless() };
        let Scale { shrink, slowdown, .. } = scale;
        let doubt = |pass| match case {
            Case::Likely => Doubt::NONE,
            Case::Worst => Doubt::about(workload, pass, tenant.rate),
        };
        let passes = |pass, timer_ms| Passes::of(pass, tenant.rate, doubt(pass), scale, timer_ms);
        let spec = &workload.spec;
        let batching = spec.batching.unwrap_or(Batching::SERIAL);
        let timer_ms = spec.batch_timer_ms.filter(|_| batching.width > 1).unwrap_or(0.0);
        let (wake_up, doubt) = (spec.wake_up.unwrap_or(ALWAYS_AWAKE), doubt(&spec.request));
        let busy_share = spec.busy_share.filter(|_| spec.batch && case == Case::Likely);
        Self {
            request: match busy_share {
                Some(share) => Passes::slowed(&spec.request, share),
                None => passes(&spec.request, timer_ms),
            },
            stream: spec
                .stream
                .as_ref()
                .map(|s| (Table::of(&s.tokens, |tokens| tokens), passes(&s.token, 0.0))),
            batching,
            timer_ms: timer_ms / shrink,
            prefill_with_decode: spec.prefill_with_decode,
            overhead_ms: spec.overhead_ms.unwrap_or(0.0) * doubt.host * slowdown.usual / shrink,
            wake_up: WakeUp {
                extra_ms: (wake_up.extra_ms * doubt.host + doubt.wake_up_ms) / shrink,
                ..wake_up
            },
            service_ms: workload.service_ms() / shrink,
        }
    }

    /// Whether it neither batches nor streams.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.batching.width == 1 && self.stream.is_none()
    }

    fn endless() -> Self {
        let shape = PassShape { work_ms: 1e15, host_ms: 0.0, segments: 1.0 };
        Self {
            request: Passes { shapes: Table::only(shape), longest_share: 0.0, launch_share: 0.0 },
            stream: None,
            batching: Batching::SERIAL,
            timer_ms: 0.0,
            prefill_with_decode: false,
            overhead_ms: 0.0,
            wake_up: ALWAYS_AWAKE,
            service_ms: shape.work_ms,
        }
    }

    /// How far to shrink a subject's requests, so that enough of them fit in a simulation.
    ///
    /// A request of many turns sees only the average of its neighbours. A shorter one at a higher rate has the same
    /// latency in proportion, but for more noise from the neighbours, which errs on the safe side.
    pub fn shrink_for(workload: &Workload, gpu: &Gpu) -> f64 {
        const ENOUGH_TURNS: f64 = 64.0;
        let turns = workload.spec.request.turns(gpu.spec.quantum_ms);
        if workload.spec.stream.is_some() { 1.0 } else { (turns / ENOUGH_TURNS).max(1.0) }
    }
}

impl Passes {
    /// The pass for this many requests at once.
    #[inline]
    pub fn draw(&self, requests: u32, batching: &Batching, random: &mut Random) -> PassShape {
        /// The mean of more draws than this hardly varies.
        const MOST_DRAWS: u32 = 8;
        let mut shape = self.shapes.draw(random);
        // A batch is padded to one size, but each thread's request has a cost of its own.
        if batching.thread_slowdown.is_some() {
            for count in 2..=requests.min(MOST_DRAWS) {
                let other = self.shapes.draw(random);
                shape.work_ms += (other.work_ms - shape.work_ms) / f64::from(count);
                shape.host_ms += (other.host_ms - shape.host_ms) / f64::from(count);
            }
        }
        shape.for_batch(requests, batching, self.launch_share)
    }

    /// The pass, with so much host time added that the GPU is busy for this share of the time.
    fn slowed(pass: &Pass, busy_share: f64) -> Self {
        let shape = |service_ms: f64| {
            let work_ms = pass.work_in(service_ms);
            PassShape { work_ms, host_ms: service_ms.max(work_ms / busy_share) - work_ms, segments: 1.0 }
        };
        Self { shapes: Table::of(&pass.service_ms, shape), longest_share: 1.0, launch_share: 0.0 }
    }

    fn of(pass: &Pass, rate: Rate, doubt: Doubt, scale: Scale, timer_ms: f64) -> Self {
        let Scale { shrink, clock, slowdown } = scale;
        let clock = if rate == Rate::MAX { 1.0 } else { clock };
        let back_to_back = pass.back_to_back_ms.as_ref().filter(|_| rate == Rate::MAX);
        let work_ms = |service_ms: f64| match doubt.outliers {
            Some((beyond_ms, share)) if service_ms > beyond_ms => {
                pass.work_in(service_ms).max(share * service_ms)
            }
            _ => pass.work_in(service_ms),
        };
        let shape = |service_ms| PassShape {
            work_ms: work_ms(service_ms) * doubt.work * clock * slowdown.usual / shrink,
            host_ms: (service_ms - work_ms(service_ms) - timer_ms).max(0.0) * doubt.host / shrink,
            segments: (pass.segments_in(service_ms) * doubt.segments / shrink).clamp(1.0, 1e9),
        };
        let service_ms = back_to_back.unwrap_or(&pass.service_ms);
        let mut shapes = Table::of(service_ms, shape);
        if slowdown.dip > 1.0 {
            shapes = shapes.with(shape(service_ms.mean() * slowdown.dip), DIP_SHARE);
        }
        Self { shapes, longest_share: pass.longest_share, launch_share: pass.launch_share }
    }
}
