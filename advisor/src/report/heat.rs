//! The map: a tile for each node, and in it a row for each GPU, with a cell for each slot and a bar for its time.

use std::iter::repeat_n;

use itertools::Itertools;
use maud::{Markup, html};
use tailgate_render::html::table;

use super::folded;
use crate::top::{Exposure, GpuRow, Modes, PodRow, PoolRow, Slot, Top};

/// With more GPUs than this, the names of the pods show only under the pointer, so that all fit on a screen or two.
const ROOMY: usize = 48;
const MOST_CELLS: usize = 64;

pub fn section(top: &Top, modes: &Modes) -> Markup {
    let worst = |row: &&PoolRow| row.tenants.iter().map(|tenant| tenant.state).min().unwrap_or(Slot::Free);
    let is_dense = top.totals.gpus > ROOMY;
    let tenants = top.nodes.iter().flat_map(|row| row.tenants.iter().map(move |tenant| (row, tenant)));
    let tenants = tenants.filter(|(_, tenant)| tenant.shown).sorted_by_key(|(_, tenant)| tenant.state);
    let exposed = Exposure::summary(&top.exposed);
    html! {
        h2 { "Heat map" }
        p { (top.totals) }
        @if let Some(gain) = &top.gain_by_lending { p { (gain) } }
        p.legend { "Slots: " @for slot in Slot::ALL { span { i class=(class(slot)) {} (slot.meaning()) } } }
        p.legend { "Time: " @for (class, meaning) in [("busy", "busy"), ("yields", "lent"), ("free", "idle"), ("unusable", "not known")] { span { i class=(class) {} (meaning) } } }
        div.map.dense[is_dense] {
            @for row in top.nodes.iter().sorted_by_key(worst) {
                div.node title={ (row.name) ": " (row.hardware_and_mode(modes)) "; room for " (row.room_in_words()) } {
                    b { (row.name) @if !row.gpus_are_known { " *" } }
                    @if !is_dense { small { (row.hardware_and_mode(modes)) } }
                    @for gpu in &row.by_gpu { (gpu_row(row, gpu, is_dense)) }
                    @if !is_dense { small { "Room: " (row.room_in_words()) } }
                }
            }
        }
        p.muted {
            "Each row is a GPU, and the worst nodes come first. Point at a cell for its pod."
            @if top.nodes.iter().any(|row| !row.gpus_are_known) { " * The kubelet picks the GPUs here, so the pods may be spread in another way." }
        }
        (folded(top.totals.pods, "pod", table(&PodRow::HEADER, tenants.map(|(row, tenant)| tenant.cells(row)))))
        @if !exposed.is_empty() {
            h3 { "Servers that share a GPU with batch jobs" }
            (folded(exposed.len(), "workload", html! { ul { @for line in &exposed { li { (line) } } } }))
        }
    }
}

fn gpu_row(row: &PoolRow, gpu: &GpuRow, is_dense: bool) -> Markup {
    let tenants = row
        .tenants
        .iter()
        .filter(|tenant| gpu.pods.contains(&tenant.pod))
        .sorted_by_key(|tenant| tenant.slot())
        .collect_vec();
    let free = match (gpu.pods.is_empty() && row.stranded_gpus > 0, row.unusable_slots == row.free_slots) {
        (true, _) => Slot::Stranded,
        (false, true) => Slot::Unusable,
        (false, false) => Slot::Free,
    };
    let free = repeat_n(free, (row.replicas as usize).min(MOST_CELLS).saturating_sub(tenants.len()));
    let percent = |share: f64| format!("{:.0}%", 100.0 * share);
    let time = match gpu.idle {
        _ if gpu.lent > 0.0 => format!("{} lent", percent(gpu.lent)),
        Some(idle) => format!("{} idle", percent(idle)),
        None => "idle time not known".into(),
    };
    html! {
        div.gpu {
            div.slots {
                @for tenant in &tenants { i class=(class(tenant.slot())) title={ (tenant.pod) ": " (tenant.predicted()) } {} }
                @for slot in free { i class=(class(slot)) {} }
            }
            div.time.unusable[gpu.idle.is_none()] title=(time) {
                @if let Some(idle) = gpu.idle {
                    span.busy style={ "width:" (percent(1.0 - idle - gpu.lent)) } {}
                    span.yields style={ "width:" (percent(gpu.lent)) } {}
                }
            }
        }
        @if !is_dense && !gpu.pods.is_empty() { small.who { (time) ": " (gpu.pods.join(", ")) } }
    }
}

fn class(slot: Slot) -> &'static str {
    match slot {
        Slot::OverBudget => "over",
        Slot::Tight => "tight",
        Slot::WithinBudget => "within",
        Slot::NoBudget => "plain",
        Slot::Yields => "yields",
        Slot::Free => "free",
        Slot::Unusable => "unusable",
        Slot::Stranded => "stranded",
    }
}
