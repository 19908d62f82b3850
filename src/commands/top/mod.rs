//! `tailgate top`: the GPUs and their tenants, as a heat map and a table.

mod profiling;

use std::io::IsTerminal;

use itertools::Itertools;
use tailgate_advisor::top::{
    Exposure, Modes, NamespaceUsage, PodRow, PoolRow, Slot, StaleWorkload, Top, Unprofiled, WAITING_HEADER,
    waiting_rows,
};
use tailgate_plan::Placement;
use tailgate_render::without_empty_columns;

use super::own_namespace;
use crate::{
    args::SourceArgs,
    output::{self, Format, Outcome},
};

/// Shows each GPU's tenants, their DF against budget, memory, the room that is left, and what to profile.
///
/// It only reads, and needs no tailgate in the cluster. With -f and a changed budget, it shows the cluster as it
/// would be under that budget.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// How to print it.
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(serde::Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    top: &'a Top,
    sharing: &'a Modes,
    waiting: &'a [Placement],
    namespaces: &'a [NamespaceUsage],
    unprofiled: &'a [Unprofiled],
    stale: &'a [StaleWorkload],
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let advisor = match args.source.read_with_nodes() {
        Ok(reading) => args.source.advisor(reading),
        Err(error) => return own_namespace::top(&args.source, args.output, error),
    };
    let (top, waiting, namespaces) = (advisor.top(), advisor.placements(), advisor.namespaces());
    let (unprofiled, stale) = (&advisor.unprofiled(), &advisor.stale());
    let to_profile = profiling::stale(stale).into_iter().chain(profiling::unprofiled(unprofiled));
    let sharing = &advisor.sharing_modes();
    match args.output {
        Format::Json => output::json(&Shown {
            top: &top,
            sharing,
            waiting: &waiting,
            namespaces: &namespaces,
            unprofiled,
            stale,
        })?,
        Format::Table if top.nodes.is_empty() && args.source.namespace.is_some() => {
            let parts =
                ["No GPU pod runs in that namespace.".into()].into_iter().chain(waiting_table(&waiting));
            output::line(parts.chain(to_profile).join("\n\n"))?;
        }
        Format::Table if top.nodes.is_empty() => output::line("No node offers an NVIDIA GPU.")?,
        Format::Table => output::coloured(
            &[describe(&top, sharing, &waiting, &namespaces)].into_iter().chain(to_profile).join("\n\n"),
        )?,
    }
    Ok(Outcome::Fine)
}

fn describe(top: &Top, sharing: &Modes, waiting: &[Placement], namespaces: &[NamespaceUsage]) -> String {
    let is_coloured = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let paint = |slot: Slot| match glyph(slot) {
        (glyph, colour) if is_coloured => format!("\x1b[{colour}m{glyph}\x1b[0m"),
        (glyph, _) => glyph.to_string(),
    };
    let slots = |row: &PoolRow| row.slots().into_iter().map(|(slot, _)| slot).collect_vec().into_iter();
    let plain = |row: &PoolRow| format!("[{}]", slots(row).map(|slot| glyph(slot).0).join(""));
    let cells = |row: &PoolRow| {
        let hardware = row.hardware_and_mode(sharing);
        vec![row.name.to_string(), hardware, plain(row), row.memory_in_words(), row.room_in_words()]
    };
    // The table measures plain text, so the colours go in afterwards.
    let table = output::table(&["NODE", "GPUS", "SLOTS", "MEMORY", "ROOM FOR"], top.nodes.iter().map(cells));
    let mut lines = table.lines();
    let header = lines.next().map(str::to_owned);
    let painted = lines
        .zip(&top.nodes)
        .map(|(line, row)| line.replacen(&plain(row), &format!("[{}]", slots(row).map(paint).join("")), 1));
    let used = top.nodes.iter().flat_map(slots).sorted().dedup();
    let legend = used.map(|slot| format!("{} {}", paint(slot), slot.meaning())).join("   ");
    let mut parts = vec![header.into_iter().chain(painted).join("\n"), legend];

    let tenants = top
        .nodes
        .iter()
        .flat_map(|row| row.tenants.iter().filter(|t| t.shown).map(|tenant| tenant.cells(row)));
    parts.extend((top.totals.pods > 0).then(|| output::table(&PodRow::HEADER, tenants)));
    if top.nodes.iter().any(|row| !row.gpus_are_known) {
        parts.push("Where a node has several GPUs and no agent, each figure is for the worst group that the pod can be in.".into());
    }
    parts.extend(waiting_table(waiting));
    let (header, rows) =
        without_empty_columns(&NamespaceUsage::HEADER, NamespaceUsage::rows(namespaces, top, waiting));
    parts.extend((!rows.is_empty()).then(|| output::table(&header, rows)));
    parts.push(top.totals.to_string());
    parts.extend(top.gain_by_lending.iter().map(ToString::to_string));
    if !top.exposed.is_empty() {
        let advice = match top.exposed.iter().all(|server| server.budgeted) {
            true => "Their budgets evict nothing; `tailgate advise rebalance` says which pods to move.",
            false => "A DegradationBudget on the server keeps them apart.",
        };
        parts.push(format!(
            "Servers that share a GPU with batch jobs:\n  {}\n\
             A batch job takes every turn on the GPU in full, and each request waits for it, so a server's tail \
             latency can multiply while both pods look healthy. {advice}",
            tailgate_api::printable(&Exposure::summary(&top.exposed).join("\n  "))
        ));
    }
    parts.join("\n\n")
}

/// The table of the pods that wait, if any do.
fn waiting_table(waiting: &[Placement]) -> Option<String> {
    (!waiting.is_empty()).then(|| output::table(&WAITING_HEADER, waiting_rows(waiting)))
}

/// The character for a slot, and its ANSI colour.
fn glyph(slot: Slot) -> (char, u8) {
    match slot {
        Slot::OverBudget => ('!', 91),
        Slot::Tight => ('+', 33),
        Slot::WithinBudget => ('#', 32),
        Slot::NoBudget => ('o', 39),
        Slot::Yields => ('y', 36),
        Slot::Free => ('.', 39),
        Slot::Unusable => ('x', 90),
        Slot::Stranded => ('~', 35),
    }
}
