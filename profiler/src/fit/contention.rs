//! What a class suffers and causes under MPS, from its runs beside antagonists.

use itertools::Itertools;
use tailgate_api::{
    profile::{Contention, Interference},
    units::{Class, Rate},
};

use super::ClassError;
use crate::{
    capture::{Antagonist, Capture, Kind, Request, Run, Tenant},
    stats::{mean, round},
};

/// Antagonists that took turns would be slowed by their number. Side by side they stay well under this share of it.
const TAKING_TURNS: f64 = 0.9;
/// If the last antagonist slows the others by less than this share, the effect is noise, and gives no scale.
const FAINT: f64 = 0.02;
/// A client within its cap cannot press this much harder than an antagonist.
const MOST_PRESSURE: f64 = 1.5;
/// A batch command may go through phases, so its heaviest stretch of this length counts.
const PHASE_MS: f64 = 2000.0;

/// The mean service time of one kind of antagonist alone, with one replica left free, and with none.
struct Scale {
    antagonist: Antagonist,
    alone_ms: f64,
    one_free_ms: f64,
    full_ms: f64,
}

pub struct Scales([Scale; 2]);

impl Scales {
    pub fn of(capture: &Capture, replicas: u32) -> Result<Self, ClassError> {
        let scale = |antagonist| {
            let among = |count: u32| {
                let runs = capture.runs_of(Kind::Probe).filter(|run| run.tenants.len() == count as usize);
                service_ms(runs.flat_map(|run| requests_of(run, antagonist))).ok_or(ClassError::NoAntagonists)
            };
            let scale = Scale {
                antagonist,
                alone_ms: among(1)?,
                one_free_ms: among(replicas - 1)?,
                full_ms: among(replicas)?,
            };
            let slowdown = scale.full_ms / scale.alone_ms;
            match slowdown < TAKING_TURNS * f64::from(replicas) {
                true => Ok(scale),
                false => Err(ClassError::NotSideBySide(replicas, slowdown)),
            }
        };
        Ok(Self([scale(Antagonist::Memory)?, scale(Antagonist::Arithmetic)?]))
    }

    pub fn fit(&self, capture: &Capture, class: &Class) -> Result<Contention, ClassError> {
        Ok(Contention { memory: self.0[0].fit(capture, class)?, arithmetic: self.0[1].fit(capture, class)? })
    }
}

impl Scale {
    fn fit(&self, capture: &Capture, class: &Class) -> Result<Interference, ClassError> {
        let is_own = |tenant: &&Tenant| tenant.class == *class && tenant.rate() == Rate::MAX;
        let own_ms = |runs: &[&Run]| {
            service_ms(runs.iter().flat_map(|run| &run.tenants).filter(is_own).flat_map(|own| &own.requests))
        };
        let beside =
            capture.runs_of(Kind::Turns).filter(|run| run.tenants.iter().any(|tenant| is_own(&tenant)));
        let beside = beside.filter(|run| requests_of(run, self.antagonist).next().is_some()).collect_vec();
        let theirs = beside.iter().flat_map(|run| requests_of(run, self.antagonist));

        let (slowdown, theirs_ms) = if beside.iter().flat_map(|run| &run.tenants).any(|tenant| tenant.batch) {
            let phases = theirs.into_group_map_by(|request| (request.start_ms / PHASE_MS) as u64);
            let launches = |runs: &mut dyn Iterator<Item = &Run>| {
                let own = runs.flat_map(|run| &run.tenants).filter(is_own);
                Some(mean(own.filter_map(|own| Some(own.activity?.launches_per_second))))
                    .filter(|&rate| rate > 0.0)
            };
            let counted =
                launches(&mut capture.runs_of(Kind::Solo)).zip(launches(&mut beside.iter().copied()));
            // Exactly 1 says that its launches were not counted.
            let slowdown = counted.map_or(1.0, |(alone, beside)| (alone / beside).max(1.001));
            (Some(slowdown), phases.into_values().filter_map(service_ms).reduce(f64::max))
        } else {
            let alone = capture.runs_of(Kind::Solo).collect_vec();
            (own_ms(&beside).zip(own_ms(&alone)).map(|(beside, alone)| beside / alone), service_ms(theirs))
        };
        let (slowdown, theirs_ms) = slowdown.zip(theirs_ms).ok_or(ClassError::NoAntagonists)?;
        match self.pressure(theirs_ms) {
            pressure @ ..MOST_PRESSURE => {
                Ok(Interference { slowdown: round(slowdown.max(1.0), 3), pressure: round(pressure, 2) })
            }
            pressure => Err(ClassError::Uncapped(pressure)),
        }
    }

    /// The pressure of a client beside which the antagonists take `service_ms`. It is 0 for an empty replica, and 1 for
    /// one more antagonist. Slowdown grows with the square of pressure.
    fn pressure(&self, service_ms: f64) -> f64 {
        let level = |ms: f64| (ms / self.alone_ms - 1.0).max(0.0).sqrt();
        if self.full_ms - self.one_free_ms < FAINT * self.alone_ms {
            // With no scale it counts as an antagonist, or as more where it slowed them more than one does.
            return (service_ms / self.full_ms).powi(2).max(1.0);
        }
        ((level(service_ms) - level(self.one_free_ms)) / (level(self.full_ms) - level(self.one_free_ms)))
            .max(0.0)
    }
}

fn requests_of(run: &Run, antagonist: Antagonist) -> impl Iterator<Item = &Request> {
    let tenants = run.tenants.iter().filter(move |tenant| tenant.class.as_str() == antagonist.class());
    tenants.flat_map(|tenant| &tenant.requests)
}

fn service_ms<'a>(requests: impl IntoIterator<Item = &'a Request>) -> Option<f64> {
    Some(mean(requests.into_iter().map(Request::response_ms))).filter(|&ms| ms > 0.0)
}
