//! What every command's output has in common. Control characters are escaped here, whatever input they came from.

use std::io::{self, Write};

use tailgate_api::printable;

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
