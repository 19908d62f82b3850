//! What every command's output has in common. Control characters are escaped here, whatever input they came from.

use std::{
    collections::HashSet,
    hash::Hash,
    io::{self, Write},
};

use itertools::Itertools;
use tailgate_api::{list, printable};

/// Up to this many like findings keep a line each.
const UNFOLDED: usize = 4;

/// How a command that could run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Fine,
    /// A verdict or a check failed.
    Failed,
}

impl Outcome {
    pub fn fine_if(condition: bool) -> Self {
        if condition { Self::Fine } else { Self::Failed }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    #[value(alias = "text")]
    Table,
    Json,
}

/// Prints a line to stdout.
pub fn line(text: impl std::fmt::Display) -> io::Result<()> {
    coloured(&printable(&text.to_string()))
}

/// The same for text with colours of our own, in which the caller has made all input [`printable`].
/// A reader that has gone, as `head` does, is no error.
pub fn coloured(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Prints a line to stderr. `eprintln!` would panic where its reader has gone, and leave the work half done.
pub fn aside(text: impl std::fmt::Display) {
    writeln!(io::stderr(), "{}", printable(&text.to_string())).ok();
}

pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(line(serde_json::to_string_pretty(value)?)?)
}

/// Columns without borders, as kubectl prints them.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let escaped = |row: Vec<String>| row.iter().map(|cell| printable(cell).into_owned()).collect::<Vec<_>>();
    tailgate_render::text::table(header, rows.into_iter().map(escaped))
}

/// The findings with their subjects, in the same order. Where many subjects have one finding, it stands once, and they
/// are listed in its first place.
pub fn alike<F: Clone + Eq + Hash>(findings: impl IntoIterator<Item = (String, F)>) -> Vec<(String, F)> {
    let findings = findings.into_iter().collect_vec();
    let subjects = findings.iter().map(|(subject, finding)| (finding, subject)).into_group_map();
    let mut shown = HashSet::new();
    let lines = findings.iter().filter_map(|(subject, finding)| match &subjects[finding] {
        few if few.len() <= UNFOLDED => Some((subject.clone(), finding.clone())),
        many => shown.insert(finding).then(|| (list(many), finding.clone())),
    });
    lines.collect()
}

/// The same for lines of the form `subject: finding`.
pub fn folded(lines: &[String]) -> Vec<String> {
    let parts = lines.iter().map(|line| line.split_once(": ").unwrap_or(("", line)));
    let joined = |(subjects, finding): (String, &str)| match &*subjects {
        "" => finding.into(),
        _ => format!("{subjects}: {finding}"),
    };
    alike(parts.unique().map(|(subject, finding)| (subject.into(), finding)))
        .into_iter()
        .map(joined)
        .collect()
}
