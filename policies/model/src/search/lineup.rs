//! The candidates in a row, the most harmful kind first, and the branches that cover every choice from them.
//!
//! A neighbour at a higher rate does no less harm. So a group takes the busiest candidates of each kind, and the search is
//! among kinds, however many rates they run at.

use std::hash::Hash;

use itertools::Itertools;
use tailgate_api::units::milliseconds;

use super::{Crowd, digest_of};
use crate::{Gpu, Tenant};

pub(super) struct Lineup<'a> {
    /// Those of a kind stand together, the busiest first.
    candidates: Vec<&'a [Tenant]>,
    /// For each candidate, the position after the last of its kind.
    kind_ends: Vec<usize>,
    /// The busiest tenant of each kind, among the fixed ones too.
    busiest: Vec<Tenant>,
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
    pub fn new(gpu: &Gpu, Crowd { fixed, candidates, seats }: &'a Crowd) -> Self {
        let by_kind = candidates
            .iter()
            .map(Vec::as_slice)
            .into_group_map_by(|contexts| contexts.iter().map(kind_of).collect_vec());
        let rate =
            |contexts: &[Tenant]| contexts.iter().filter_map(|tenant| tenant.rate.per_second()).sum::<f64>();
        let ranked = by_kind.into_values().map(|mut kind| {
            kind.sort_by(|a, b| rate(b).total_cmp(&rate(a)).then_with(|| digest_of(a).cmp(&digest_of(b))));
            let harm: f64 = kind[0].iter().map(|tenant| delay_ms(gpu, tenant, *seats)).sum();
            (harm, digest_of(kind[0]), kind)
        });
        let busiest = busiest(candidates.iter().flatten().chain(fixed));
        let mut lineup = Self { candidates: Vec::new(), kind_ends: Vec::new(), busiest, seats: *seats };
        for (.., kind) in ranked.sorted_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1))) {
            lineup.candidates.extend(kind);
            lineup.kind_ends.resize(lineup.candidates.len(), lineup.candidates.len());
        }
        lineup
    }

    /// The tenants as if each ran at the highest rate of its kind. A question about those is the same whichever pod joins
    /// the node, so its many searches share their simulations.
    pub fn at_busiest(&self, tenants: &[Tenant]) -> Vec<Tenant> {
        let of_kind =
            |own| self.busiest.iter().find(|busiest| kind_of(busiest) == kind_of(own)).unwrap_or(own);
        tenants.iter().map(of_kind).cloned().collect()
    }

    pub fn contexts(&self, position: usize) -> &'a [Tenant] {
        self.candidates[position]
    }

    /// One group for each kind of candidate: those taken so far, and as many more of that kind as fit.
    pub fn additions(&self, taken: &[usize]) -> Vec<Vec<usize>> {
        let free = (0..self.candidates.len()).filter(|position| !taken.contains(position));
        let kinds = free.chunk_by(|&position| self.kind_ends[position]);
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
        let others = Some(self.kind_ends[branch.next]);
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
        let single = open == 0 || open == rest.len() || self.kind_ends[branch.next] == self.candidates.len();
        single.then(|| branch.taken.iter().copied().chain(branch.next..).take(self.seats).collect())
    }
}

/// Equal for tenants that differ only in their rate.
fn kind_of(tenant: &Tenant) -> impl Eq + Hash + use<> {
    (tenant.workload.as_ref().map(|w| w.digest), tenant.burst, tenant.is_always_busy(), tenant.role)
}

/// Leaves out each tenant that another one covers, being the same at a higher rate.
fn busiest<'a>(tenants: impl Iterator<Item = &'a Tenant>) -> Vec<Tenant> {
    let by_kind = tenants.into_grouping_map_by(|tenant| kind_of(tenant));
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
