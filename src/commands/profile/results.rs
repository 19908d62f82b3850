//! What a capture becomes: a table or JSON on stdout, and files beside it.

use std::{fs, path::Path};

use anyhow::Context;
use tailgate_api::units::SharingMode;
use tailgate_profiler::{
    capture::Capture,
    fit::{Profiles, fit},
    report,
    summary::{Row, Speed, Summary, short_runs},
};

use crate::output::{self, Format};

/// A summary, with the mode that its figures are of.
#[derive(serde::Serialize)]
struct WithSharing<'a> {
    sharing: SharingMode,
    #[serde(flatten)]
    summary: &'a Summary,
}

pub fn print(summary: &Summary, sharing: SharingMode, format: Format) -> anyhow::Result<()> {
    if format == Format::Json {
        return output::json(&WithSharing { sharing, summary });
    }
    let driver = summary.gpu.driver.as_ref().map(|driver| format!(", driver {driver}"));
    let mode = if sharing.is_time_slicing() { String::new() } else { format!(", {sharing}") };
    output::line(format!("\n{}{}{mode}", summary.gpu.product, driver.unwrap_or_default()))?;
    if !summary.rows.is_empty() {
        output::line(output::table(&Row::HEADER, summary.rows.iter().map(Row::cells)))?;
    }
    if !summary.speeds.is_empty() {
        output::line(format!(
            "\n{}\n",
            output::table(&Speed::HEADER, summary.speeds.iter().map(Speed::cells))
        ))?;
    }
    Ok(summary.batch_commands.iter().try_for_each(|command| output::line(command.sentence()))?)
}

pub fn write_report(capture: &Capture, summary: &Summary, folder: &Path) -> anyhow::Result<()> {
    let mut csv = Vec::new();
    summary.write_csv(&mut csv)?;
    write(folder, "summary.csv", csv)?;
    let json = WithSharing { sharing: capture.sharing(), summary };
    write(folder, "summary.json", serde_json::to_string_pretty(&json)? + "\n")?;
    write(folder, "report.html", report::html(capture, summary).context("cannot draw the report")?)?;
    output::aside(format_args!(
        "\nReport:   {}, with summary.json and summary.csv",
        folder.join("report.html").display()
    ));
    Ok(())
}

pub fn write_profiles(capture: &Capture, folder: &Path) -> anyhow::Result<Profiles> {
    let profiles = fit(capture).context("cannot fit profiles to the capture")?;
    write(folder, "profiles.yaml", profiles.to_yaml()?)?;
    output::aside(format_args!("Profiles: {}", folder.join("profiles.yaml").display()));
    for note in profiles.notes.iter().chain(&short_runs(capture)) {
        output::aside(format_args!("note: {note}"));
    }
    crate::commands::fit::warn_of_replacements(&profiles);
    Ok(profiles)
}

pub fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let path = folder.join(name);
    let written = fs::create_dir_all(folder).and_then(|()| fs::write(&path, contents));
    written.with_context(|| format!("cannot write {}; choose another folder with --out", path.display()))
}
