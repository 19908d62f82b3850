//! The candidates in a row, the most harmful first, and the branches that cover every choice from them.

use itertools::Itertools;
use tailgate_api::units::milliseconds;

use super::digest_of;
use crate::{Gpu, Tenant};

pub(super) struct Lineup<'a> {
    /// Equal candidates stand together.
    candidates: Vec<&'a [Tenant]>,
    seats: usize,
}

/// Every group made of those taken, and of enough more from `next` on.
#[derive(Debug, Clone, Default)]
pub(super) struct Branch {
    pub taken: Vec<usize>,
    next: usize,
}

impl<'a> Lineup<'a> {
    /// There must be more candidates than seats.
    pub fn new(gpu: &Gpu, candidates: &'a [Vec<Tenant>], seats: usize) -> Self {
        let harm =
            |contexts: &[Tenant]| contexts.iter().map(|tenant| delay_ms(gpu, tenant, seats)).sum::<f64>();
        let ranked =
            candidates.iter().map(|contexts| (harm(contexts), digest_of(contexts), contexts.as_slice()));
        let ranked = ranked.sorted_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        Self { candidates: ranked.map(|(.., contexts)| contexts).collect(), seats }
    }

    pub fn contexts(&self, position: usize) -> &'a [Tenant] {
        self.candidates[position]
    }

    /// One group for each kind of candidate: those taken so far, and as many more of that kind as fit.
    pub fn additions(&self, taken: &[usize]) -> Vec<Vec<usize>> {
        let free = (0..self.candidates.len()).filter(|position| !taken.contains(position));
        let kinds = free.chunk_by(|&position| digest_of(self.candidates[position]));
        let added =
            kinds.into_iter().map(|(_, kind)| taken.iter().copied().chain(kind).take(self.seats).collect());
        added.filter(|added: &Vec<_>| added.len() > taken.len()).collect()
    }

    /// The candidates taken so far, with the first of the others in the seats that are left.
    pub fn fill(&self, taken: &[usize]) -> Vec<usize> {
        let others = (0..).filter(|position| !taken.contains(position));
        taken.iter().copied().chain(others).take(self.seats).collect()
    }

    /// The groups that take the next candidate, and those that take no more of its kind.
    pub fn split(&self, branch: &Branch) -> impl Iterator<Item = Branch> {
        let with = Branch { taken: [&branch.taken[..], &[branch.next]].concat(), next: branch.next + 1 };
        let kind = digest_of(self.candidates[branch.next]);
        let others =
            (branch.next..self.candidates.len()).find(|&next| digest_of(self.candidates[next]) != kind);
        let enough = |next: &usize| branch.taken.len() + self.candidates.len() - next >= self.seats;
        [with]
            .into_iter()
            .chain(others.filter(enough).map(|next| Branch { taken: branch.taken.clone(), next }))
    }

    /// Each context of the branch's groups, as the tenants that may be in it.
    ///
    /// A group is taken in the order of the row. So the second open seat cannot hold the first candidate, nor the
    /// first seat the last one.
    pub fn envelope(&self, branch: &Branch) -> Vec<Vec<Tenant>> {
        let open = self.seats - branch.taken.len();
        let taken = branch.taken.iter().map(|&position| &self.candidates[position..=position]);
        let choices =
            (0..open).map(|seat| &self.candidates[branch.next + seat..=self.candidates.len() - open + seat]);
        let contexts = |choice: &'_ [&'a [Tenant]]| {
            let widest = choice.iter().map(|contexts| contexts.len()).max().unwrap_or(0);
            let sorted =
                choice.iter().map(|all| all.iter().sorted_by_key(|t| t.digest).collect_vec()).collect_vec();
            (0..widest).map(move |context| busiest(sorted.iter().filter_map(|all| all.get(context).copied())))
        };
        taken.chain(choices).flat_map(contexts).collect()
    }

    /// The branch's group, if it has only one.
    pub fn single(&self, branch: &Branch) -> Option<Vec<usize>> {
        let (open, rest) = (self.seats - branch.taken.len(), &self.candidates[branch.next..]);
        let single =
            open == 0 || open == rest.len() || rest.iter().map(|contexts| digest_of(contexts)).all_equal();
        single.then(|| branch.taken.iter().copied().chain(branch.next..).take(self.seats).collect())
    }
}

/// Leaves out each tenant that another one covers, being the same at a higher rate.
fn busiest<'a>(tenants: impl Iterator<Item = &'a Tenant>) -> Vec<Tenant> {
    let kind = |tenant: &Tenant| {
        (tenant.workload.as_ref().map(|w| w.digest), tenant.burst, tenant.is_always_busy(), tenant.role)
    };
    let by_kind = tenants.into_grouping_map_by(|tenant| kind(tenant));
    let busiest = by_kind.reduce(|a, _, b| if b.rate > a.rate { b } else { a });
    busiest.into_values().sorted_by_key(|tenant| tenant.digest).cloned().collect()
}

/// Roughly what a tenant adds to a round. It only orders the search, so an error here costs time and not safety.
fn delay_ms(gpu: &Gpu, tenant: &Tenant, seats: usize) -> f64 {
    let (quantum_ms, switch_ms) = (gpu.spec.quantum_ms, gpu.spec.switch_ms);
    if let Some(time) = tenant.time_to_yield() {
        return milliseconds(time).min(quantum_ms) / 2.0 + switch_ms;
    }
    let Some(workload) = &tenant.workload else { return 2.0 * (quantum_ms + switch_ms) };

    let turns = workload.per_request(|pass| pass.turns(quantum_ms));
    let presence =
        tenant.rate.per_second().map_or(1.0, |rate| rate / 1e3 * turns * gpu.round_ms(seats) / 2.0);
    (workload.work_ms() / turns + switch_ms) * presence.min(1.0)
}
