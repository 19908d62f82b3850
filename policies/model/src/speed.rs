//! The speed of batch work: its throughput in a mix ÷ its throughput alone.
//!
//! A throughput is a mean, so it needs no simulation. Under time-slicing the round grows until the tenants' shares of
//! the GPU add up to all of it, and that one number gives each tenant's pace.

use itertools::Itertools;
use tailgate_api::profile::Pass;

use super::{
    Gpu, Tenant,
    simulation::contention,
    tenant::Role,
    yielding::{LINGER_MS, WAKE_UP_MS},
};

/// The quantum and the switch of a GPU model with no profile. They are those of the H100 and the H200.
const USUAL_TIMING: Timing = Timing { quantum_ms: 2.09, switch_ms: 0.15 };

/// The subject's throughput beside these neighbours ÷ its throughput alone. `None` unless it is always busy.
///
/// With no `gpu`, the GPU is time-sliced. It takes microseconds, so it may run on an async runtime.
pub fn speed<'a>(
    gpu: Option<&Gpu>,
    subject: &Tenant,
    neighbours: impl IntoIterator<Item = &'a Tenant>,
) -> Option<f64> {
    if !subject.is_always_busy() {
        return None;
    }
    // Sorted, so that the caller's order does not change the last digits.
    let neighbours = neighbours.into_iter().sorted_by_key(|tenant| tenant.digest).collect_vec();
    if neighbours.is_empty() {
        return Some(1.0);
    }
    if let Some(replicas) = gpu.and_then(|gpu| gpu.spec.setup.sharing.mps_replicas()) {
        return Some(1.0 / contention::mean_slowdown(replicas, subject, &neighbours));
    }
    let timing = gpu.map_or(USUAL_TIMING, |gpu| Timing {
        quantum_ms: gpu.spec.quantum_ms,
        switch_ms: gpu.spec.switch_ms,
    });
    let everybody =
        [subject].into_iter().chain(neighbours).map(|tenant| Usage::of(tenant, timing)).collect_vec();
    let without =
        |left_out: fn(Role) -> bool| everybody.iter().filter(|usage| !left_out(usage.role)).collect_vec();
    let (with_servers, with_jobs) =
        (without(|role| matches!(role, Role::Yields(_))), without(|role| role == Role::Signals));
    let speed_among = |mix: &[&Usage]| mix[0].service_ms / timing.request_times_ms(mix)[0];
    if with_servers.len() == everybody.len() || subject.role == Role::Signals {
        return Some(speed_among(&with_servers));
    }
    let lent = timing.lent_share(&with_servers);
    Some(match subject.role {
        Role::Yields(_) => lent * speed_among(&with_jobs),
        // While the jobs are stopped it shares the GPU with the servers, and those are then busy all the time.
        Role::Plain | Role::Signals => {
            let beside_servers = speed_among(&with_servers);
            let beside_neither = speed_among(&without(|role| role != Role::Plain));
            (beside_servers - lent * (beside_neither - speed_among(&with_jobs)))
                .max(beside_servers * speed_among(&with_jobs))
        }
    })
}

#[derive(Clone, Copy)]
struct Timing {
    quantum_ms: f64,
    switch_ms: f64,
}

/// A tenant's mean request.
struct Usage {
    role: Role,
    /// Its length alone.
    service_ms: f64,
    work_ms: f64,
    /// The host time in which it has nothing queued.
    gaps_ms: f64,
    segments: f64,
    /// The turns that it takes while others wait.
    turns: f64,
    /// `None` for a tenant that is always busy.
    traffic: Option<Traffic>,
}

#[derive(Clone, Copy)]
struct Traffic {
    requests_per_ms: f64,
    bursts_per_ms: f64,
    /// What a second request adds to the time of the first. It is 1 for a server that does not batch.
    growth: f64,
}

impl Usage {
    fn of(tenant: &Tenant, Timing { quantum_ms, .. }: Timing) -> Self {
        let role = tenant.role;
        let Some(workload) = &tenant.workload else {
            let (service_ms, work_ms) = (quantum_ms, quantum_ms);
            return Self {
                role,
                service_ms,
                work_ms,
                gaps_ms: 0.0,
                segments: 0.0,
                turns: 1.0,
                traffic: None,
            };
        };
        let spec = &workload.spec;
        let mean = |of: &dyn Fn(&Pass, f64) -> f64| {
            workload.per_request(|pass| {
                let back_to_back = pass.back_to_back_ms.as_ref().filter(|_| tenant.is_always_busy());
                back_to_back.unwrap_or(&pass.service_ms).mean_of(|ms| of(pass, ms))
            })
        };
        let (pass_ms, work_ms) = (mean(&|_, ms| ms), mean(&Pass::work_in));
        let service_ms = spec.busy_share.map_or(pass_ms, |share| pass_ms.max(work_ms / share));
        let timer_ms = spec.batch_timer_ms.unwrap_or(0.0);
        let launching_ms = mean(&|pass, ms| pass.launch_share * (ms - pass.work_in(ms) - timer_ms).max(0.0));
        let turns = mean(&|pass, ms| {
            let (work_ms, segments) = (pass.work_in(ms), pass.segments_in(ms));
            let longest_ms = work_ms * pass.longest_share.max(1.0 / segments);
            (longest_ms / quantum_ms).ceil().max(1.0)
                + (segments - 1.0).max((work_ms - longest_ms) / quantum_ms)
        });
        let growth = spec.batching.map_or(1.0, |own| own.growth + (1.0 - own.growth) / f64::from(own.width));
        let traffic = tenant.rate.per_second().map(|rate| Traffic {
            requests_per_ms: rate / 1e3,
            bursts_per_ms: rate / 1e3 / tenant.burst.get(),
            growth,
        });
        let (gaps_ms, segments) = (service_ms - work_ms - launching_ms, mean(&Pass::segments_in));
        Self { role, service_ms, work_ms, gaps_ms, segments, turns, traffic }
    }

    /// The share of the time in which it has a request under way, if one by itself takes this long.
    fn busy_share(&self, request_ms: f64) -> f64 {
        let Some(Traffic { requests_per_ms, growth, .. }) = self.traffic else { return 1.0 };
        // The idle time of a queue in which n requests together take 1 + growth × (n − 1) times as long as one.
        let idle = (1.0 - requests_per_ms * request_ms * growth).max(0.0);
        1.0 - if growth < 1.0 { idle.powf(1.0 / growth) } else { idle }
    }
}

impl Timing {
    /// How long each tenant's request takes in the mix, without its time in the queue.
    fn request_times_ms(self, mix: &[&Usage]) -> Vec<f64> {
        // Waits and shares depend on each other only weakly.
        const PASSES: usize = 3;
        const HALVINGS: usize = 24;
        let mut times_ms = mix.iter().map(|usage| usage.service_ms).collect_vec();
        for _ in 0..PASSES {
            let least_ms = self.with_waits_ms(mix, &times_ms);
            let in_round = |round_ms: f64| {
                mix.iter().zip(&least_ms).map(move |(usage, ms)| ms.max(usage.turns * round_ms))
            };
            // No round is longer than a whole turn for everybody.
            let (mut short, mut long) = (0.0, mix.len() as f64 * (self.quantum_ms + self.switch_ms));
            for _ in 0..HALVINGS {
                let round_ms = f64::midpoint(short, long);
                *(if self.gpu_share(mix, in_round(round_ms)) > 1.0 { &mut short } else { &mut long }) =
                    round_ms;
            }
            times_ms = in_round(long).collect();
        }
        times_ms
    }

    /// Each request's length, if after each sync it waits for the rest of the turn that another tenant is in.
    fn with_waits_ms(self, mix: &[&Usage], times_ms: &[f64]) -> Vec<f64> {
        let wait_ms = |(usage, &ms): (&&Usage, &f64)| {
            let turn_ms = usage.work_ms / usage.turns;
            usage.busy_share(ms) / ms * usage.work_ms * (turn_ms / 2.0 + self.switch_ms)
        };
        let waits_ms = mix.iter().zip(times_ms).map(wait_ms).collect_vec();
        let all_ms: f64 = waits_ms.iter().sum();
        mix.iter()
            .zip(waits_ms)
            .map(|(usage, own_ms)| usage.service_ms + usage.segments * (all_ms - own_ms))
            .collect()
    }

    /// The share of the GPU's time that the tenants ask for, switches included, when their requests take this long.
    fn gpu_share(self, mix: &[&Usage], times_ms: impl Iterator<Item = f64>) -> f64 {
        let (mut work, mut turns, mut most_turns) = (0.0, 0.0, 0.0_f64);
        for (usage, ms) in mix.iter().zip(times_ms) {
            let requests_per_ms = usage.busy_share(ms) / ms;
            work += requests_per_ms * usage.work_ms;
            turns += requests_per_ms * usage.turns;
            most_turns = most_turns.max(requests_per_ms * usage.turns);
        }
        // A tenant's turn that follows its own needs no switch.
        work + self.switch_ms * f64::min(turns, 2.0 * (turns - most_turns))
    }

    /// The share of the time in which none of these holds a lease, less the switches to the jobs and back.
    fn lent_share(self, mix: &[&Usage]) -> f64 {
        let lost_ms = LINGER_MS + WAKE_UP_MS + 2.0 * self.switch_ms;
        let servers =
            mix.iter().zip(self.request_times_ms(mix)).filter(|(usage, _)| usage.role == Role::Signals);
        let (mut lent, mut work) = (1.0, 0.0);
        for (usage, ms) in servers {
            let busy = usage.busy_share(ms);
            let between =
                usage.traffic.map_or(0.0, |own| (1.0 - busy) * (-own.bursts_per_ms * lost_ms).exp());
            lent *= between + busy * (usage.gaps_ms - usage.segments * lost_ms).max(0.0) / ms;
            work += busy * usage.work_ms / ms;
        }
        // Servers' leases overlap by chance, but their work cannot.
        lent.min(1.0 - work).max(0.0)
    }
}
