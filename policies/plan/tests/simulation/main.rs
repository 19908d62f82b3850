//! The planner against a scheduler, kubelets and an API server on paper, in virtual time.
//!
//! Its 300 random histories have lagging watches, slow, failed and forbidden calls, refused bindings, pauses and
//! changes of leader. Their pods have volumes, devices, ports, affinities and gangs, and some yield. Each history must
//! come to rest with no breach, no admitted pod marked, no pod waiting that fits, no offer that the scheduler is known to
//! refuse, no vain eviction, no marker, claim, gate or nomination left over, and true words on every pod. Another test
//! plants eight mistakes, one at a time, and passes only if each is caught.
//!
//! A failure prints its seed. `SEED=17 cargo test -p tailgate-plan --test simulation random_histories` replays that
//! history, with its log. `HISTORIES=n` runs more.

mod cluster;
mod evictions;
mod fleets;
mod gangs;
mod history;
mod invariants;
mod lending;
mod moves;
mod packing;
mod scheduler;
mod server;
mod situations;
mod workload;

use std::{sync::LazyLock, time::Duration};

use jiff::Timestamp;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use tailgate_model::Predictor;
use tailgate_verdict::judge::Judge;

use self::{
    cluster::Cluster,
    server::{Faults, Server},
};

const TICK: Duration = Duration::from_millis(50);

/// Shared by all histories, whose pods are of a few shapes.
static PREDICTOR: LazyLock<Predictor> = LazyLock::new(Predictor::default);

pub struct Simulation {
    now: Timestamp,
    random: Xoshiro256PlusPlus,
    cluster: Cluster,
    server: Server,
    faults: Faults,
    /// The first rule that was broken on the way.
    violation: Option<String>,
    log: Vec<String>,
}

impl Simulation {
    fn new(seed: u64, cluster: Cluster) -> Self {
        Self {
            now: Timestamp::UNIX_EPOCH + Duration::from_secs(1_000),
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
            cluster,
            server: Server::default(),
            faults: Faults::default(),
            violation: None,
            log: Vec::new(),
        }
    }

    fn tick(&mut self) {
        self.now += TICK;
        self.run_controllers();
        self.run_kubelets();
        self.run_server();
        self.run_scheduler();
    }

    fn run_for(&mut self, seconds: u64) {
        self.run_until(seconds, |_| false);
    }

    /// Returns how long it took, unless that is more than `seconds`.
    fn run_until(&mut self, seconds: u64, mut is_done: impl FnMut(&Self) -> bool) -> Option<Duration> {
        let ticks = Duration::from_secs(seconds).div_duration_f64(TICK) as u32;
        (1..=ticks)
            .find(|_| {
                self.tick();
                is_done(self)
            })
            .map(|ticks| TICK * ticks)
    }

    fn judge(&self) -> Judge<'_> {
        Judge::thorough(&self.cluster.rules, &PREDICTOR)
    }

    fn note(&mut self, event: String) {
        self.log.push(format!("{:8.2} {event}", self.now.as_millisecond() as f64 / 1e3 - 1e3));
    }
}

/// A number from the environment.
fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("it is a number"))
}
