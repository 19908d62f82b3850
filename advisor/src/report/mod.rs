//! The heat map, the frontiers and the plan as one page.

mod chart;
mod heat;

use std::cmp::Reverse;

use itertools::Itertools;
use maud::{Markup, PreEscaped, html};
use tailgate_api::units::rounded;
use tailgate_model::Limit;
use tailgate_render::html::{page, table};

use crate::{
    Advisor, Hardware, allowance, counted,
    frontier::{Advice, Question},
    pack::{Plan, Price, Relief},
    shape,
    top::Top,
};

/// Frontiers are drawn for this many of the commonest shapes under a budget.
const FRONTIERS: usize = 6;
/// Longer lists are folded.
const UNFOLDED: usize = 12;

impl Advisor {
    /// The frontiers and the plan are for `hardware`.
    pub fn report(&self, hardware: &Hardware, replicas: u32, price: Option<Price>) -> String {
        let (top, plan) = (self.top(), self.pack(hardware, replicas, price));
        let body = html! {
            h1 { "GPU sharing report" }
            p.muted { "DF is a pod's latency on its shared GPU, divided by its latency alone. All are predictions; budgets are held against their upper bounds." }
            (figures(&top, &plan))
            @if !top.nodes.is_empty() { (heat::section(&top, &self.sharing_modes())) }
            (frontiers(&self.frontiers(hardware)))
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
                self.replicas(&Question { hardware: hardware.clone(), mix, measure, limit }),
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
        @else { p.muted { "Copies of one pod on one GPU. The thick line is the estimate, the thin one its upper bound, the red one the budget." } }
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

fn packing(plan: &Plan) -> Markup {
    let most = plan.comparison.iter().map(|strategy| strategy.gpus).max().unwrap_or(0).max(1);
    let layouts = plan.layouts();
    let rows = layouts.iter().map(|(gpus, contents)| vec![gpus.to_string(), (*contents).into()]);
    html! {
        h2 { "Plan" }
        p { (plan) }
        table {
            tr {
                th { "Strategy" } th.wide { "GPUs" } th { "Pods over budget" } th { "Pods out of memory" }
                @if plan.comparison[0].cost_per_month.is_some() { th { "Cost a month" } }
            }
            @for strategy in &plan.comparison {
                tr {
                    td { (strategy.name) }
                    td { span.bar style={ "width:" (rounded(80.0 * strategy.gpus as f64 / most as f64)) "%" } {} (strategy.gpus) }
                    @for count in [strategy.pods_over_budget, strategy.pods_out_of_memory] { td.bad[count > 0] { (count) } }
                    @if let Some(cost) = strategy.cost_per_month { td { (format!("{cost:.0}")) } }
                }
            }
        }
        @for text in &plan.unmet { p.bad { (text) } }
        (folded(layouts.len(), "layout", table(&["GPUs", "Each holds"], rows)))
        @for note in &plan.notes { p.muted { (note) } }
    }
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
