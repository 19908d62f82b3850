//! Draws each GPU as a column with its pods stacked in it, for a terminal or for the README.

use std::fmt;

use itertools::Itertools;

use super::{Outcome, Tenant};

/// The side of one slot, in pixels.
const SLOT: usize = 13;
/// It can be read on white and on black, as can the pods' colours.
const GREY: &str = "#747e88";

impl Tenant {
    const ALL: [Self; 4] = [Self::WithinBudget, Self::OverBudget, Self::Batch, Self::Yielding];

    pub fn legend() -> String {
        Self::ALL.map(|tenant| format!("{} {}", tenant.letter(), tenant.meaning())).join("   ")
    }

    fn meaning(self) -> &'static str {
        match self {
            Self::Batch => "job",
            Self::Yielding => "job that yields",
            Self::WithinBudget => "server within its budget",
            Self::OverBudget => "server over its budget",
        }
    }

    fn letter(self) -> char {
        match self {
            Self::Batch => '#',
            Self::Yielding => 'y',
            Self::WithinBudget => 'o',
            Self::OverBudget => 'X',
        }
    }

    /// The shapes differ too, for those who cannot tell the colours apart.
    fn shape(self, x: usize, y: usize) -> String {
        match self {
            Self::Batch => format!(r##"<path d="M{x} {y}m1 1h9v9h-9z" fill="#b5851b"/>"##),
            Self::Yielding => format!(r##"<path d="M{x} {y}m.5 10h10l-5-9.5z" fill="#2da44e"/>"##),
            Self::WithinBudget => format!(
                r##"<circle cx="{x}" cy="{y}" r="4.5" transform="translate(5.5 5.5)" fill="#2f81f7"/>"##
            ),
            Self::OverBudget => {
                format!(r##"<path d="M{x} {y}m1.5 1.5l8 8m0-8l-8 8" stroke="#f0443e" stroke-width="2.6"/>"##)
            }
        }
    }
}

impl Outcome {
    pub fn figures(&self) -> [String; 3] {
        let over = self.count(Tenant::OverBudget);
        [
            format!("{} GPUs", self.gpus_used()),
            format!("{over} of {} servers over budget", over + self.count(Tenant::WithinBudget)),
            format!("the batch work of {:.1} GPUs", self.batch_work),
        ]
    }

    fn fullest_first(&self) -> impl Iterator<Item = &Vec<Tenant>> {
        self.gpus.iter().filter(|gpu| !gpu.is_empty()).sorted_by(|a, b| (b.len(), b).cmp(&(a.len(), a)))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for level in (0..self.gpus.iter().map(Vec::len).max().unwrap_or(0)).rev() {
            let mut letters = self.fullest_first().filter_map(|gpu| Some(gpu.get(level)?.letter()));
            writeln!(f, "  {}", letters.join(" "))?;
        }
        writeln!(f, "  {}", vec!["-"; self.gpus_used()].join(" "))?;
        write!(f, "  {}", self.figures().join(", "))?;
        if self.held > 0 { write!(f, ", {} pods waiting", self.held) } else { Ok(()) }
    }
}

/// The outcomes side by side, each under its title.
pub fn svg(outcomes: &[(&str, Outcome)]) -> String {
    let text = |x: usize, y: usize, text: &str| format!(r#"<text x="{x}" y="{y}">{text}</text>"#);
    let fullest = outcomes.iter().flat_map(|(_, outcome)| &outcome.gpus).map(Vec::len).max().unwrap_or(0);
    let (top, column) = (28, fullest * SLOT);
    let (floor, mut left, mut parts) = (top + column, 4, Vec::new());
    for (title, outcome) in outcomes {
        parts.push(format!(r#"<g font-weight="bold">{}</g>"#, text(left, 17, title)));
        for (x, gpu) in (left..).step_by(SLOT).zip(outcome.fullest_first()) {
            parts.push(format!(r#"<rect x="{x}" y="{top}" width="11" height="{column}" opacity=".14"/>"#));
            parts.extend((1..).zip(gpu).map(|(level, tenant)| tenant.shape(x, floor - level * SLOT + 1)));
        }
        parts.extend(
            (1..).zip(outcome.figures()).map(|(line, figure)| text(left, floor + line * 20, &figure)),
        );
        left += outcome.gpus_used().max(17) * SLOT + 26;
    }
    let legend = floor + 94;
    parts.push(text(4, legend, "Each column is a GPU."));
    for (x, tenant) in [170, 370, 560, 630].into_iter().zip(Tenant::ALL) {
        parts.extend([tenant.shape(x, legend - 10), text(x + 17, legend, tenant.meaning())]);
    }
    let (width, height, parts) = (left - 10, legend + 8, parts.join("\n"));
    let style = format!(r#"font-family="sans-serif" font-size="14" fill="{GREY}""#);
    let size = format!(r#"width="{width}" height="{height}" viewBox="0 0 {width} {height}""#);
    format!("<svg xmlns=\"http://www.w3.org/2000/svg\" {size} {style}>\n{parts}\n</svg>\n")
}
