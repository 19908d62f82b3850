//! The heat map: a tile for each node, and in it a cell for each slot.

use itertools::Itertools;
use maud::{Markup, html};
use tailgate_render::html::table;

use super::folded;
use crate::top::{Modes, PodRow, PoolRow, Slot, Top};

/// With more nodes than this, tiles lose their text so that all fit on a screen or two.
const ROOMY: usize = 48;

pub fn section(top: &Top, modes: &Modes) -> Markup {
    let worst = |row: &&PoolRow| row.slots().iter().map(|(slot, _)| *slot).min();
    let is_dense = top.nodes.len() > ROOMY;
    let tenants = top.nodes.iter().flat_map(|row| row.tenants.iter().map(move |tenant| (row, tenant)));
    let tenants = tenants.filter(|(_, tenant)| tenant.shown).sorted_by_key(|(_, tenant)| tenant.state);
    html! {
        h2 { "Heat map" }
        p { (top.totals) }
        p.legend { @for slot in Slot::ALL { span { i class=(class(slot)) {} (slot.meaning()) } } }
        div.map.dense[is_dense] {
            @for row in top.nodes.iter().sorted_by_key(worst) {
                div.node title={ (row.name) ": " (row.hardware_and_mode(modes)) "; room for " (row.room_in_words()) } {
                    @if !is_dense { b { (row.name) } small { (row.hardware_and_mode(modes)) } }
                    div.slots {
                        @for (slot, tenant) in row.slots() {
                            i class=(class(slot)) title=[tenant.map(|tenant| format!("{}: {}, {}", row.name, tenant.pod, tenant.predicted()))] {}
                        }
                    }
                    @if !is_dense { small { "Room: " (row.room_in_words()) } }
                }
            }
        }
        p.muted { "Worst first. Point at a cell for its node and pod." }
        (folded(top.totals.pods, "pod", table(&PodRow::HEADER, tenants.map(|(row, tenant)| tenant.cells(row)))))
        @if !top.exposed.is_empty() {
            h3 { "Servers that share a GPU with batch jobs" }
            (folded(top.exposed.len(), "server", html! { ul { @for exposure in &top.exposed { li { (exposure) } } } }))
        }
    }
}

fn class(slot: Slot) -> &'static str {
    match slot {
        Slot::OverBudget => "over",
        Slot::Tight => "tight",
        Slot::WithinBudget => "within",
        Slot::NoBudget => "plain",
        Slot::Free => "free",
        Slot::Unusable => "unusable",
        Slot::Stranded => "stranded",
    }
}
