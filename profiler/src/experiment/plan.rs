//! Which runs an experiment needs, in their order:
//!
//! 1. Two probes together, and three.
//! 2. Each class alone: back to back, and at each rate that is named. A server also runs at loads that double until
//!    it falls behind, and then just under its limit. They show how it batches.
//! 3. The same class beside one probe, and beside three. A server also runs at its named rate beside one.
//! 4. A server at its named rate beside a busy neighbour and a light one, which check its profile.
//! 5. The mixes.
//!
//! A server's run that was not steady is measured again. The first one, back to back, is thus also its warm-up.

use std::{collections::VecDeque, time::Duration};

use itertools::Itertools;
use tailgate_api::units::{Class, ParseError, Rate, SharingMode};
use tailgate_yield::Role;

use super::member::{Member, WorkerKey};
use crate::{
    capture::{Kind, Neighbour, PROBE},
    workload::{Definition, Workload},
};

const PROBE_LENGTH: Duration = Duration::from_secs(1);
const TURNS_LENGTH: Duration = Duration::from_secs(3);
/// Of a server's run at a load that nobody named, which only has to show how it batches.
const LOAD_LENGTH: Duration = Duration::from_secs(4);
/// Of a server's run beside a probe at its named rate.
const PACED_TURNS_LENGTH: Duration = Duration::from_secs(8);
/// Of each run that checks a server's profile.
const CHECK_LENGTH: Duration = Duration::from_secs(8);
/// The light neighbour's requests a second. They take a tenth of the GPU.
const LIGHT_RATE: &str = "200";
/// The last load on a server is this share of the most that it served, if that is this many times the one before.
const NEAR_LIMIT: f64 = 0.8;
const WORTH_TRYING: f64 = 1.15;
/// How often a server's first run is repeated while it is still warming up.
const WARM_UP_REPEATS: u32 = 4;

/// How long runs last. After its warm-up, a run takes at least 3 s, and ends once it is stable or at `longest`.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    pub warm_up: Duration,
    pub longest: Duration,
    /// A run ends early when every p99's 95% interval is within this fraction of it.
    pub tolerance: f64,
}

impl Timing {
    /// Enough for clocks to rise, and for queues to fill to their usual length.
    pub const WARM_UP: Duration = Duration::from_millis(500);

    /// A first second can look stable by luck.
    pub(super) fn shortest(&self) -> Duration {
        self.longest.min(Duration::from_secs(3))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Step {
    pub kind: Kind,
    pub members: Vec<Member>,
    pub length: Duration,
    /// Set on a server's solo run that leads to one at a higher load: how many more may follow.
    pub loads_left: Option<u32>,
    /// How often it may be measured again, if it is not steady.
    pub repeats_left: u32,
    pub purpose: Purpose,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Run,
    /// It is saved among the capture's checks.
    Check,
    /// It is not saved.
    WarmUp,
}

impl Step {
    pub fn new(kind: Kind, members: Vec<Member>, length: Duration) -> Self {
        Self { kind, members, length, loads_left: None, repeats_left: 0, purpose: Purpose::Run }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error("a mix needs two tenants or more, and `{0}` has fewer")]
    Lonely(String),
    #[error(
        "{0} cannot run twice in a mix: give it a command, and {{port}} in its url, so that copies can start"
    )]
    NoCopies(Class),
    #[error("this experiment needs {needed} replicas of one GPU, and the node offers {slots}")]
    TooWide { needed: usize, slots: usize },
    #[error("`{0}` has no server to yield to: leave `,yield` off one of its tenants")]
    NoServer(String),
    #[error("`,yield` cannot be measured {0}")]
    CannotYield(&'static str),
    #[error(transparent)]
    Name(#[from] ParseError),
}

#[derive(Debug)]
pub struct Plan {
    pub(super) steps: VecDeque<Step>,
    pub(super) timing: Timing,
    pub(super) sharing: SharingMode,
    /// Quicker than loading one worker after another, but their memory cannot be told apart.
    pub(super) loads_at_once: bool,
}

impl Plan {
    /// At most this many loads are tried on a server, each twice the last.
    const LOADS: u32 = 6;
    /// The same for a server whose rate was named. Higher loads matter only because sharing fills its batches.
    const LOADS_ABOVE_NAMED: u32 = 3;

    /// Every tenant of a mix is also run alone at its rate, because that is what its DF divides by.
    pub fn new(alone: &[Member], mixes: &[Vec<Member>], timing: Timing) -> Result<Self, PlanError> {
        let probe = Member::own(PROBE, Workload::Probe, Rate::MAX)?;
        let step = |kind, members, length: Duration| Step::new(kind, members, length.min(timing.longest));
        let mut steps: VecDeque<_> = [2, 3]
            .into_iter()
            .map(|count| step(Kind::Probe, vec![probe.clone(); count], PROBE_LENGTH))
            .collect();

        let has_job = alone.iter().chain(mixes.iter().flatten()).any(Member::yields);
        let with_roles =
            |members: &[Member]| members.iter().map(|member| with_role(member, has_job)).collect_vec();
        let (alone, mixes) = (with_roles(alone), mixes.iter().map(|mix| with_roles(mix)).collect_vec());
        let everyone = || alone.iter().chain(mixes.iter().flatten());
        for member in everyone().unique_by(|member| member.class()) {
            let back_to_back = member.at(Rate::MAX);
            let alike = everyone().filter(|other| other.class() == member.class());
            let named = alike
                .clone()
                .filter_map(|other| other.rate.per_second())
                .reduce(f64::max)
                .and_then(Rate::paced);
            let is_batch = member.is_batch_command();
            let is_server = matches!(member.workload(), Workload::Server(_));
            for one in [back_to_back.clone()].into_iter().chain(alike.cloned()).unique_by(Member::to_string) {
                // A batch command's speed in a mix divides by its speed here, and it may go through phases.
                let brief = one.rate == Rate::MAX && !mixes.iter().flatten().contains(&one);
                let solo = step(
                    Kind::Solo,
                    vec![one.clone()],
                    if brief { timing.shortest() } else { timing.longest },
                );
                let loads = if named.is_some() { Self::LOADS_ABOVE_NAMED } else { Self::LOADS };
                let is_first = is_server && one == back_to_back;
                steps.push_back(Step {
                    loads_left: is_first.then_some(loads),
                    repeats_left: if is_first && brief { WARM_UP_REPEATS } else { is_server.into() },
                    ..solo
                });
            }
            let beside = |rate, probes| [vec![member.at(rate)], vec![probe.clone(); probes]].concat();
            // How its delay grows from one probe to three tells host syncs from launch-bound code. A batch command
            // is watched for longer, since it may go through phases.
            let watched = if is_batch { timing.longest } else { TURNS_LENGTH };
            for (probes, length) in [(1, watched), (3, TURNS_LENGTH)] {
                let turns = step(Kind::Turns, beside(Rate::MAX, probes), length);
                steps.push_back(Step { repeats_left: is_server.into(), ..turns });
            }
            // Only requests that overlap show whether they wait for their turns together.
            if let Some(rate) = named.filter(|_| is_server) {
                steps.push_back(step(
                    Kind::Turns,
                    beside(rate, 1),
                    PACED_TURNS_LENGTH.max(timing.longest / 3),
                ));
                for (neighbour, own_rate) in
                    [(Neighbour::Busy, Rate::MAX), (Neighbour::Light, LIGHT_RATE.parse()?)]
                {
                    let members = vec![
                        member.at(rate),
                        Member::own(neighbour.class(), Workload::Neighbour(neighbour), own_rate)?,
                    ];
                    steps.push_back(Step {
                        purpose: Purpose::Check,
                        ..step(Kind::Mix, members, CHECK_LENGTH)
                    });
                }
            }
        }
        for mix in mixes {
            check_mix(&mix)?;
            steps.push_back(step(Kind::Mix, mix, timing.longest));
        }
        Ok(Self { steps, timing, sharing: SharingMode::TimeSlicing, loads_at_once: false })
    }

    /// Exactly these runs, after warm-ups that are not saved. It is for a benchmark: no profile can be fitted to it.
    pub fn exactly(warm_ups: Vec<(Vec<Member>, Duration)>, runs: Vec<(Vec<Member>, Duration)>) -> Self {
        let step = |(members, length): (Vec<Member>, Duration)| {
            Step::new(if members.len() == 1 { Kind::Solo } else { Kind::Mix }, members, length)
        };
        let warm_ups = warm_ups.into_iter().map(|run| Step { purpose: Purpose::WarmUp, ..step(run) });
        Self {
            steps: warm_ups.chain(runs.into_iter().map(step)).collect(),
            timing: Timing { warm_up: Timing::WARM_UP, longest: Duration::MAX, tolerance: 0.0 },
            sharing: SharingMode::TimeSlicing,
            loads_at_once: true,
        }
    }

    pub(super) fn members(&self) -> impl Iterator<Item = &Member> {
        self.steps.iter().flat_map(|step| &step.members)
    }

    /// `place` completes the sentence of the error.
    pub fn refuse_yielding(&self, place: &'static str) -> Result<(), PlanError> {
        if self.members().any(Member::yields) { Err(PlanError::CannotYield(place)) } else { Ok(()) }
    }

    /// Gives more time to the runs that a profile rests on most: a server alone at a named rate, whose p99 every DF
    /// divides by, and a batch command beside the probe.
    #[must_use]
    pub fn with_main_runs_of(mut self, length: Duration) -> Self {
        for step in &mut self.steps {
            let is_main = match (step.kind, step.members[0].workload()) {
                (Kind::Solo, Workload::Server(_)) => step.members[0].rate != Rate::MAX,
                (Kind::Turns, Workload::Batch(_)) => step.members.len() == 2,
                _ => false,
            };
            step.length = if is_main { length } else { step.length };
        }
        self
    }

    /// The mixes of 2 to `height` copies of one tenant. Its solo run stands for one copy.
    pub fn ladder(member: &Member, height: usize) -> impl Iterator<Item = Vec<Member>> {
        (2..=height).map(|copies| vec![member.clone(); copies])
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.members().unique_by(|member| member.class()).map(|member| &*member.definition)
    }

    /// Fits the plan to a GPU that takes only `slots` tenants. Runs with too many probes are optional, and are dropped.
    pub fn narrow(&mut self, slots: usize) -> Result<(), PlanError> {
        let mixes = self.steps.iter().filter(|step| step.kind == Kind::Mix);
        let needed = mixes.map(|step| step.members.len()).fold(2, usize::max);
        if needed > slots {
            return Err(PlanError::TooWide { needed, slots });
        }
        self.steps.retain(|step| step.members.len() <= slots);
        Ok(())
    }

    /// The most copies of a worker that a run still to come needs.
    pub(super) fn copies_needed(&self, key: &WorkerKey) -> usize {
        let copies = |step: &Step| step.members.iter().filter(|member| member.worker_key() == *key).count();
        self.steps.iter().map(copies).max().unwrap_or(0)
    }

    /// Follows a server's solo run with one at a higher load. A server that batches or overlaps requests keeps
    /// up with more than it serves back to back, and only trying shows how much more.
    pub(super) fn raise_load(&mut self, after: &Step, served_per_second: f64) {
        let (server, Some(left @ 1..)) = (&after.members[0], after.loads_left) else { return };
        let solos = self.steps.iter().filter(|step| step.kind == Kind::Solo).map(|step| &step.members[0]);
        let named =
            solos.filter(|solo| solo.class() == server.class()).filter_map(|solo| solo.rate.per_second());
        let (first, length) = match named.reduce(f64::max) {
            Some(named) => {
                ((2.0 * named).max(served_per_second / 2.0), LOAD_LENGTH.max(self.timing.longest / 6))
            }
            None => (served_per_second / 4.0, self.timing.shortest().max(self.timing.longest / 2)),
        };
        self.add_load(server, server.rate.per_second().map_or(first, |rate| rate * 2.0), length, left - 1);
    }

    /// Follows a run in which a server fell behind with one just under what it served there, unless it has kept up with
    /// nearly as much. Sharing takes a server towards its limit, so that is where its profile has to be right.
    pub(super) fn lower_load(&mut self, after: &Step, served_per_second: f64) {
        let (server, next) = (&after.members[0], NEAR_LIMIT * served_per_second);
        let is_untried = server.rate.per_second().is_some_and(|rate| next > WORTH_TRYING * rate / 2.0);
        if is_untried && after.loads_left > Some(0) {
            self.add_load(server, next, after.length, 0);
        }
    }

    fn add_load(&mut self, server: &Member, per_second: f64, length: Duration, loads_left: u32) {
        if let Some(rate) = format!("{per_second:.1e}").parse().ok().and_then(Rate::paced) {
            let solo = Step::new(Kind::Solo, vec![server.at(rate)], length.min(self.timing.longest));
            self.steps.push_front(Step { loads_left: Some(loads_left), repeats_left: 1, ..solo });
        }
    }
}

/// Where any tenant yields, all the others signal. A batch command always does, since the library counts its launches.
fn with_role(member: &Member, has_job: bool) -> Member {
    let signals = has_job || member.is_batch_command();
    Member { role: member.role.or(signals.then_some(Role::Server)), ..member.clone() }
}

fn check_mix(mix: &[Member]) -> Result<(), PlanError> {
    if mix.len() < 2 {
        return Err(PlanError::Lonely(mix.iter().join(" ")));
    }
    if mix.iter().all(Member::yields) {
        return Err(PlanError::NoServer(mix.iter().join(" ")));
    }
    for member in mix.iter().duplicates_by(|member| member.class()) {
        // In a cluster, each copy has a pod, and with it a network, of its own.
        if let (Workload::Server(server), None) = (member.workload(), &member.definition.template)
            && !server.url.contains(crate::workload::PORT)
        {
            return Err(PlanError::NoCopies(member.class().clone()));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_fell_behind_runs_once_more_just_under_its_limit() {
        let next_rate = |served_per_second, loads_left| {
            let member = Member::own("a", Workload::Probe, Rate::paced(100.0).unwrap()).unwrap();
            let step = Step::new(Kind::Solo, vec![member], LOAD_LENGTH);
            let mut plan = Plan::exactly(Vec::new(), Vec::new());
            plan.lower_load(&Step { loads_left: Some(loads_left), ..step }, served_per_second);
            plan.steps.front().map(|next| (next.members[0].rate.to_string(), next.loads_left))
        };
        assert_eq!(next_rate(90.0, 2), Some(("72".into(), Some(0))));
        assert_eq!(next_rate(60.0, 2), None, "it has kept up with 50");
        assert_eq!(next_rate(90.0, 0), None);
    }
}
