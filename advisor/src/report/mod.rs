//! The teams, the map, the frontiers and the plan as one page.

mod chart;
mod heat;

use std::cmp::Reverse;

use itertools::Itertools;
use jiff::Timestamp;
use maud::{Markup, PreEscaped, html};
use tailgate_api::{list, units::rounded};
use tailgate_model::Limit;
use tailgate_plan::Placement;
use tailgate_render::{
    html::{page, table},
    without_empty_columns,
};
use tailgate_verdict::words::{ASK_EXPLAIN, Ruling};

use crate::{
    Advisor, Hardware, allowance, counted,
    frontier::{Advice, Question},
    pack::{Alternative, Nodes, Plan, Relief, Sizing, Strategy, Supply},
    shape,
    top::{NamespaceUsage, Top, WAITING_HEADER, waiting_rows},
};

/// Frontiers are drawn for this many of the commonest shapes under a budget.
const FRONTIERS: usize = 6;
/// Longer lists are folded.
const UNFOLDED: usize = 12;

impl Advisor {
    pub fn report(&self, sizing: &Sizing, now: Timestamp) -> String {
        let (top, plan, placements) = (self.top(), self.pack(sizing), self.placements());
        let teams = NamespaceUsage::rows(&self.namespaces(), &top, &placements);
        // The frontiers are for the GPU that the plan has most of.
        let hardware = match &sizing.supply {
            Supply::Alike(alike) => Some(alike.hardware.clone()),
            Supply::Offered(_) => {
                plan.gpu.clone().map(|setup| Hardware { setup: setup.clone(), ..self.hardware(&setup.model) })
            }
        };
        let body = html! {
            h1 { "GPU sharing report" }
            p.muted { (now.strftime("%Y-%m-%d %H:%M UTC")) ". DF is a pod's latency on its shared GPU, divided by its latency alone, and speed is the same for a job's throughput. All are predictions; budgets are held against their upper bounds." }
            (figures(&top, &plan))
            @if !top.nodes.is_empty() {
                h2 { "Teams" }
                (folded(teams.len(), "namespace", filled(&NamespaceUsage::HEADER, teams)))
                (waiting(&placements))
                (heat::section(&top, &self.sharing_modes()))
            }
            (frontiers(&hardware.map(|hardware| self.frontiers(&hardware)).unwrap_or_default()))
            (packing(&plan))
            (moves(&self.relief()))
        };
        page("GPU sharing report", include_str!("style.css"), &body)
    }

    fn frontiers(&self, hardware: &Hardware) -> Vec<(String, Advice)> {
        let rules = &self.world.rules;
        let shapes = shape::group(rules, self.shown_pods());
        let frontiers = shapes.iter().sorted_by_key(|pods| Reverse(pods.len())).filter_map(|pods| {
            let policy = rules.policy(&pods[0].template);
            let budget = policy.budgets.first()?;
            let profile = rules.catalog().workload(policy.declared.class.as_ref()?, &hardware.setup)?;
            rules.catalog().gpu(&hardware.setup).filter(|_| profile.has(budget.measure().metric))?;
            let (mix, measure, limit) = (vec![policy.declared.clone()], budget.measure(), Limit::of(budget));
            Some((
                budget.to_string(),
                self.replicas(&Question {
                    hardware: hardware.clone(),
                    mix,
                    yielding: Vec::new(),
                    measure,
                    limit,
                }),
            ))
        });
        frontiers.take(FRONTIERS).collect()
    }
}

fn figures(top: &Top, plan: &Plan) -> Markup {
    let figures = [
        (top.totals.gpus, "GPUs now"),
        (top.totals.over_budget, "pods over budget"),
        (top.totals.waiting, "pods waiting"),
        (top.totals.unusable_slots, "free slots unusable"),
        (plan.gpus.len(), "GPUs would keep every budget"),
    ];
    html! { div.figures { @for (figure, name) in figures { div { b { (figure) } (name) } } } }
}

fn frontiers(frontiers: &[(String, Advice)]) -> Markup {
    html! {
        h2 { "How far to share" }
        @if frontiers.is_empty() { p { "No pod has both a budget and a profile, so there is no frontier to draw." } }
        @else { p.muted { "Copies of one pod on one GPU. A dot marks each count whose upper bound keeps the budget." } }
        div.cards {
            @for (budget, advice) in frontiers {
                div.card {
                    h3 { (advice.mix.join(" + ")) ": " (advice.replicas) " to a GPU" }
                    p.muted { "Budget " (budget) " allows " (allowance(advice.limit)) "." }
                    (PreEscaped(chart::frontier(advice).unwrap_or_default()))
                    p { (advice.reason) }
                    @for text in advice.alternatives.iter().chain(&advice.notes) { p.muted { (text) } }
                    details {
                        summary { "Figures" }
                        (table(&crate::frontier::Rung::HEADER, advice.frontier.iter().map(|rung| rung.cells())))
                    }
                }
            }
        }
    }
}

fn waiting(placements: &[Placement]) -> Markup {
    let held = placements.iter().filter(|pod| pod.verdict != Ruling::Admitted);
    let held = held.map(|pod| (&pod.explanation, format!("{}/{}", pod.namespace, pod.name))).into_group_map();
    let rows = waiting_rows(placements);
    html! {
        @if !rows.is_empty() {
            h2 { "Pods that wait" }
            (folded(rows.len(), "group", table(&WAITING_HEADER, rows)))
        }
        @if !held.is_empty() {
            (folded(held.len(), "reason", html! {
                @for (why, pods) in held.iter().sorted_by_key(|(_, pods)| *pods) { b { (list(pods)) } pre { (why.replace(ASK_EXPLAIN, "")) } }
            }))
        }
    }
}

fn packing(plan: &Plan) -> Markup {
    let most = plan.comparison.iter().map(|strategy| strategy.gpus).max().unwrap_or(0).max(1);
    let (header, rows) =
        without_empty_columns(&Strategy::HEADER, plan.comparison.iter().map(Strategy::cells).collect());
    let layouts = plan.layouts();
    html! {
        h2 { "Plan" }
        p { (plan) }
        div.scroll { table {
            tr { @for title in header { th.wide[title == "GPUS"] { (title) } } }
            @for (strategy, cells) in plan.comparison.iter().zip(rows) {
                tr.bad[strategy.pods_over_budget + strategy.pods_out_of_memory > 0] {
                    td { (strategy.name) }
                    td { span.bar style={ "width:" (rounded(80.0 * strategy.gpus as f64 / most as f64)) "%" } {} (strategy.gpus) }
                    @for cell in &cells[2..] { td { (cell) } }
                }
            }
        } }
        @for need in &plan.needs { p { (need) } }
        @for text in &plan.unmet { p.bad { (text) } }
        (filled(&Nodes::HEADER, plan.nodes.iter().map(Nodes::cells).collect()))
        (filled(&Alternative::HEADER, plan.alternatives.iter().map(Alternative::cells).collect()))
        (folded(layouts.len(), "layout", table(&["GPUS", "EACH HOLDS"], layouts)))
        @for note in &plan.notes { p.muted { (note) } }
    }
}

/// A table of the columns that have something to say.
fn filled(header: &[&str], rows: Vec<Vec<String>>) -> Markup {
    let (header, rows) = without_empty_columns(header, rows);
    table(&header, rows)
}

fn moves(Relief { moves, stuck }: &Relief) -> Markup {
    html! {
        @if !moves.is_empty() || !stuck.is_empty() { h2 { "Moves that end the breaches" } }
        @if !moves.is_empty() {
            (folded(moves.len(), "move", table(&crate::pack::ManualMove::HEADER, moves.iter().map(|step| step.cells()))))
        }
        @if !stuck.is_empty() {
            (folded(stuck.len(), "unmovable pod", html! { @for stuck in stuck { p { (stuck) } } }))
        }
    }
}

fn folded(count: usize, noun: &str, content: Markup) -> Markup {
    html! { details open[count <= UNFOLDED] { summary { (counted(count, noun)) } (content) } }
}
