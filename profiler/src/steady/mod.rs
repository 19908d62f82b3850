//! Finds the parts of a run in which a server was not its usual self.
//!
//! A compilation, a stall or a slow host in a solo run would become the baseline, and make every DF too low. So an
//! experiment measures such a run again, and fitting leaves out whatever is still unsteady. Mixes are never changed.

mod spells;

use itertools::Itertools;
pub use spells::Unsteady;
pub(crate) use spells::lone_tokens;
use spells::{Pace, Spell};
use tailgate_api::units::{Class, Rate};

use crate::{
    capture::{Capture, Kind, Request, Run, Tenant},
    stats::{Sorted, median},
};

/// A host that wakes the load generator this late, for a tenth of the requests, is starved of CPU.
const LATE_MS: f64 = 20.0;
/// Back to back, a server whose first third is this much slower than its last is still warming up.
const WARMING: f64 = 1.2;
/// What is left of a run is of use if it is this share of it.
const USEFUL_SHARE: f64 = 0.1;

impl Unsteady {
    /// Why a run that has just ended should be measured again. `earlier` has the runs before it.
    pub fn of(run: &Run, earlier: &Capture) -> Option<Self> {
        let usual = Usual::of(earlier.runs.iter().chain([run]), &run.tenants[0].class);
        let spell = usual.spells(run).first().map(|spell| spell.cause);
        spell
            .or_else(|| (run.kind == Kind::Solo && is_warming_up(&run.tenants[0])).then_some(Self::WarmingUp))
    }
}

/// A run that had a part cut out.
#[derive(Debug, Clone)]
pub struct Cut {
    pub class: Class,
    /// The tenant, as it is typed.
    pub tenant: String,
    /// `Some` for a solo run.
    pub solo_rate: Option<Rate>,
    pub cause: Unsteady,
}

impl Capture {
    /// The capture with each unsteady run alone or beside probes replaced by its steady pieces.
    pub fn steady(&self) -> (Self, Vec<Cut>) {
        let (mut steady, mut cuts) = (self.clone(), Vec::new());
        let usual = self.runs.iter().map(|run| &run.tenants[0].class).unique();
        let usual = usual.map(|class| (class, Usual::of(self.runs.iter(), class))).collect_vec();
        steady.runs.clear();
        for run in &self.runs {
            let tenant = &run.tenants[0];
            let own = usual
                .iter()
                .find(|(class, _)| **class == tenant.class && matches!(run.kind, Kind::Solo | Kind::Turns));
            let spells = own.map_or_else(Vec::new, |(_, usual)| usual.spells(run));
            let Some(&Spell { cause, .. }) = spells.first() else {
                steady.runs.push(run.clone());
                continue;
            };
            let solo_rate = (run.kind == Kind::Solo).then(|| tenant.rate());
            cuts.push(Cut { class: tenant.class.clone(), tenant: tenant.to_string(), solo_rate, cause });
            steady.runs.extend(pieces(run, spells));
        }
        (steady, cuts)
    }
}

/// What a class's solo runs say of how it usually behaves.
struct Usual {
    /// The quickest of its runs back to back and at named rates. At other loads, only cheap requests run undisturbed.
    pace: Option<Pace>,
    /// Stalls that keep coming through its longest run are part of what it does.
    stalls_recur: bool,
}

impl Usual {
    fn of<'a>(runs: impl Iterator<Item = &'a Run>, class: &Class) -> Self {
        let solos = runs.filter(|run| run.kind == Kind::Solo && run.tenants[0].class == *class).collect_vec();
        let unbiased =
            solos.iter().map(|run| &run.tenants[0]).filter(|solo| solo.named || solo.rate() == Rate::MAX);
        let longest = solos.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Self {
            pace: unbiased.filter_map(Pace::of).reduce(Pace::quicker),
            stalls_recur: longest.is_some_and(|run| spells::stalls_recur(run)),
        }
    }

    /// The worst kind comes first.
    fn spells(&self, run: &Run) -> Vec<Spell> {
        let tenant = &run.tenants[0];
        if let Some(late_ms) = lateness_ms(tenant) {
            return vec![Spell::whole(Unsteady::Starved { late_ms })];
        }
        let mut spells = if self.stalls_recur { Vec::new() } else { spells::stalls(run) };
        // Beside probes, a request's length moves in whole rounds.
        if run.kind == Kind::Solo {
            spells.extend(spells::slow(tenant, self.pace));
        }
        spells
    }
}

/// How late the latest tenth of the requests were sent, if that is a sign of a starved host.
fn lateness_ms(tenant: &Tenant) -> Option<f64> {
    const FEWEST: usize = 20;
    let ends_ms =
        tenant.requests.iter().map(|request| request.end_ms).sorted_by(f64::total_cmp).collect_vec();
    let late_ms = |request: &Request| {
        // A worker that takes one request at a time cannot start before the last has ended.
        let ended = ends_ms.partition_point(|&end_ms| end_ms <= request.start_ms);
        request.start_ms
            - ends_ms[..ended].last().map_or(request.arrival_ms, |end_ms| end_ms.max(request.arrival_ms))
    };
    let late_ms = tenant.requests.iter().map(late_ms).collect::<Sorted>().quantile(0.9);
    let usual_ms = median(tenant.requests.iter().map(|request| request.end_ms - request.start_ms));
    (tenant.requests.len() >= FEWEST && late_ms > LATE_MS.max(usual_ms)).then_some(late_ms)
}

fn is_warming_up(tenant: &Tenant) -> bool {
    const FEWEST: usize = 10;
    let (requests, third) = (&tenant.requests, tenant.requests.len() / 3);
    let usual_ms = |requests: &[Request]| median(requests.iter().map(Request::response_ms));
    tenant.rate() == Rate::MAX
        && third >= FEWEST
        && usual_ms(&requests[..third]) > WARMING * usual_ms(&requests[2 * third..])
}

/// The stretches between the spells, each as a run of its own. Their times stay those of the whole run.
fn pieces(run: &Run, mut spells: Vec<Spell>) -> Vec<Run> {
    spells.sort_by(|a, b| a.from_ms.total_cmp(&b.from_ms));
    let (mut pieces, mut from_ms, length_ms) = (Vec::new(), 0.0, run.seconds * 1e3);
    for (to_ms, next_ms) in
        spells.iter().map(|spell| (spell.from_ms, spell.to_ms)).chain([(length_ms, length_ms)])
    {
        if to_ms - from_ms >= USEFUL_SHARE * length_ms {
            let mut piece = run.clone();
            piece.seconds = (to_ms - from_ms) / 1e3;
            piece.tenants[0]
                .requests
                .retain(|request| request.arrival_ms >= from_ms && request.end_ms <= to_ms);
            pieces.push(piece);
        }
        from_ms = next_ms.max(from_ms);
    }
    pieces
}

#[cfg(test)]
mod tests;
