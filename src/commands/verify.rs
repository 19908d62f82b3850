//! `tailgate verify`: the model against a capture's mixes.

use std::{fs, path::PathBuf};

use anyhow::{Context, ensure};
use itertools::Itertools;
use tailgate_api::units::{Metric, Percentile, rounded, rounded_up};
use tailgate_cluster::{Cluster, shipped};
use tailgate_profiler::{
    capture::{Capture, Kind, Run},
    fit::{fit_to_leases, fit_without_mixes},
    verify::{
        Budgets, Check, Errors, Finding, Review, SpeedCheck, Standing, Verdict, check, check_speeds, svg,
        text_plot,
    },
};

use crate::{
    args::gpu_profile,
    output::{self, Format, Outcome},
};

const REMARKS: &str = "\
What a row may say, with its name in JSON:
  OVER, DF OVER (standing: unsafe)
    The bound on a latency or a DF lies below the measurement's 95% interval.
  too loose (standing: too-loose)
    The upper DF is over 1.5 times the measured DF, or a tenant that kept up was predicted not to.
  too short to tell (standing: too-short)
    Fewer than three samples lie beyond the percentile: under 300 for a p99.
  Baseline: ... (baseline, summary.baselinesOff)
    The latency alone is predicted more than 5% outside its measured interval.

REPLAYED, or replayedMs, is the error when the model is given the arrivals that the run really had. That is the \
model's own error; the rest is the luck of a short run.

The last line, or summary.verdict, is the conclusion. The bounds do not hold if an overload is missed, more than \
one latency in ten is unsafe, or any is over by half.";

/// Hold the model against the mixes that a capture measured; exit 1 if its bounds do not hold
#[derive(clap::Args)]
#[command(after_long_help = REMARKS)]
pub struct Args {
    /// The folder that `tailgate profile` wrote
    capture: PathBuf,
    /// Check these profiles and the shipped ones. The default is to fit the capture without its mixes
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// p50, p95, p99 or p99.9
    #[arg(long, default_value = "p99")]
    percentile: Percentile,
    /// Also draw predicted against measured into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let (mut capture, name) = (Capture::read(&args.capture)?, args.capture.display());
    ensure!(
        capture.runs_of(Kind::Mix).count() > 0,
        "{name} has no mix; profile two or more workloads together"
    );
    let model = capture.setup().with_context(|| format!("{name}: gpu.product"))?;
    let catalog = if args.files.is_empty() {
        let profiles =
            if capture.runs_of(Kind::Probe).count() == 0 && capture.runs.iter().any(Run::has_yielding) {
                output::aside(format_args!(
                    "note: {name} has no probe, so only its mixes with `,yield` are checked"
                ));
                capture.runs.retain(|run| run.kind != Kind::Mix || run.has_yielding());
                fit_to_leases(&capture, gpu_profile(&shipped::profiles().catalog, &model)?)
            } else {
                fit_without_mixes(&capture)
            };
        let profiles = profiles.with_context(|| format!("cannot fit {name}"))?;
        profiles.notes.iter().for_each(|note| output::aside(format_args!("note: {note}")));
        profiles.catalog()
    } else {
        Cluster::read(&args.files)?.with_test_workloads().rules().catalog().clone()
    };
    gpu_profile(&catalog, &model)?;
    let classes = capture.runs_of(Kind::Mix).flat_map(|run| &run.tenants).map(|tenant| &tenant.class);
    for class in classes.unique() {
        if catalog.workload(class, &model).is_none() {
            output::aside(format_args!("note: {class} has no profile, so it counts as always busy"));
        } else if catalog.is_shipped(class, &model) {
            output::aside(format_args!(
                "note: the files have no profile of {class} for {model}, so the shipped one is checked"
            ));
        }
    }

    let checks = check(&capture, &catalog, &model, args.percentile);
    let speeds = check_speeds(&capture, &catalog, &model);
    ensure!(
        !checks.is_empty() || !speeds.is_empty(),
        "no tenant of a mix in {name} has both a profile and answered requests"
    );
    let review = Review::of(&checks, &speeds);
    if let Some(path) = &args.svg {
        let drawing = svg(&checks, &format!("{} on {model}", args.percentile))?;
        fs::write(path, drawing).with_context(|| format!("cannot write {}", path.display()))?;
    }
    match args.output {
        Format::Json => output::json(
            &serde_json::json!({ "gpu": model, "tenants": checks, "speeds": speeds, "summary": review }),
        )?,
        Format::Table => {
            let tables = [
                (!checks.is_empty()).then(|| table(&checks)),
                (!speeds.is_empty()).then(|| speed_table(&speeds)),
            ];
            output::line(
                tables
                    .into_iter()
                    .flatten()
                    .chain([conclusion(&checks, &review, args.percentile)])
                    .join("\n\n"),
            )?
        }
    }
    Ok(Outcome::fine_if(review.bounds_hold))
}

fn tenant(check: &Check) -> String {
    let metric = match check.metric {
        Metric::Response => "",
        Metric::TimeToFirstToken => " first token",
        Metric::TimeBetweenTokens => " between tokens",
    };
    format!("{}@{}{metric}", check.class, check.rate)
}

fn remark(check: &Check) -> String {
    let samples = check.measured.samples;
    match (check.finding(), check.standing) {
        (Finding::Over, _) => "OVER".into(),
        (Finding::Overloaded, _) => "overloaded".into(),
        (Finding::MissedOverload, _) => "MISSED OVERLOAD".into(),
        (_, Standing::Unsafe) => "DF OVER".into(),
        (Finding::WithinNoise, _) => format!("over, within the noise of {samples} samples"),
        (_, Standing::TooShort) => format!("too short to tell: {samples} samples"),
        (_, Standing::TooLoose) => "too loose".into(),
        _ => String::new(),
    }
}

fn table(checks: &[Check]) -> String {
    let rows = checks.iter().map(|check| {
        vec![
            check.mix.to_string(),
            tenant(check),
            rounded(check.measured.ms),
            format!("{} to {}", rounded(check.measured.at_least_ms), rounded(check.measured.at_most_ms)),
            check.shared_ms.map_or("saturated".into(), rounded),
            check.upper_ms.map_or("-".into(), rounded),
            check.error().map_or("-".into(), signed_percent),
            check.replayed_error().map_or("-".into(), signed_percent),
            check.measured_df.map_or("-".into(), rounded),
            check.upper_df.map_or("-".into(), rounded_up),
            text_plot(check),
            remark(check),
        ]
    });
    let plot = "*MEASURED  |PREDICTED  ]UPPER";
    let header = [
        "MIX",
        "TENANT",
        "MEASURED-MS",
        "95%-INTERVAL",
        "PREDICTED-MS",
        "UPPER-MS",
        "ERROR",
        "REPLAYED",
        "MEASURED-DF",
        "UPPER-DF",
        plot,
        "",
    ];
    output::table(&header, rows)
}

fn speed_table(speeds: &[SpeedCheck]) -> String {
    let rows = speeds.iter().map(|check| {
        let tenant = format!("{}{}", check.class, if check.yields { ",yield" } else { "" });
        let [measured, predicted] = [check.measured_speed, check.speed].map(|speed| format!("{speed:.2}"));
        vec![check.mix.to_string(), tenant, measured, predicted, signed_percent(check.error())]
    });
    output::table(&["MIX", "BATCH-TENANT", "MEASURED-SPEED", "PREDICTED-SPEED", "ERROR"], rows)
}

fn signed_percent(error: f64) -> String {
    format!("{:+.0}%", error * 100.0)
}

fn errors(of: &str, errors: Errors) -> Option<String> {
    let [low, high] = errors.median_error_interval.map(|error| error * 100.0);
    let (median, p90) = (errors.median_error * 100.0, errors.p90_error * 100.0);
    (errors.compared > 0).then(|| {
        format!("Error of the {of}: median {median:.1}% ({low:.1} to {high:.1}%), 90th percentile {p90:.1}%.")
    })
}

fn conclusion(checks: &[Check], review: &Review, percentile: Percentile) -> String {
    let Review {
        errors: Errors { compared, .. }, under_upper, over_upper, overloads, overloads_missed, ..
    } = *review;
    let mut lines = Vec::new();
    lines.extend(errors(&percentile.to_string(), review.errors));
    lines.extend(errors(&format!("{percentile} with the real arrivals"), review.replayed));
    lines.extend(errors("speeds", review.speeds));
    lines.push(format!(
        "Latencies: {under_upper} of {compared} under the upper bound, and {over_upper} over it by more than noise. \
         Overloads missed: {overloads_missed} of {overloads}."
    ));
    lines.push(format!(
        "DFs: {} of {} under the upper bound, and {} over it by more than noise.",
        review.under_upper_df, review.dfs, review.over_upper_df
    ));
    let Budgets { breaches, breaches_admitted, fits, fits_refused, .. } = review.budgets;
    lines.push(format!(
        "At a maxDF of each of {}, it would admit {breaches_admitted} of {breaches} breaches, and refuse \
         {fits_refused} of {fits} fits.",
        Budgets::MAX_DFS.iter().join(", ")
    ));
    lines.extend(Review::wrong_baselines(checks).filter_map(wrong_baseline));
    if review.too_loose > 0 {
        lines.push(format!(
            "{} of {compared} too loose: the bound is over 1.5 times the measured DF.",
            review.too_loose
        ));
    }
    if review.too_short > 0 {
        let needed = Check::samples_needed(percentile);
        lines.push(format!(
            "{} of {compared} too short to tell: a {percentile} takes {needed} samples.",
            review.too_short
        ));
    }
    let widen = "`tailgate fit` on this capture widens those that were exceeded.";
    lines.push(match review.verdict {
        Verdict::Holds => "The bounds hold.".into(),
        Verdict::MostlyHolds => format!("Most bounds hold, but not all. {widen}"),
        Verdict::TooLoose => "No bound was exceeded, but most are too loose to be useful.".into(),
        Verdict::TooShort => {
            "Most runs were too short to tell. Profile again with a longer --max-time.".into()
        }
        Verdict::Unsafe => format!("The bounds do not hold: they are unsafe. {widen}"),
    });
    lines.join("\n")
}

fn wrong_baseline(check: &Check) -> Option<String> {
    let baseline = check.baseline?;
    let predicted =
        baseline.predicted_ms.map_or("to be saturated".into(), |ms| format!("at {} ms", rounded(ms)));
    let too_high = baseline.predicted_ms.is_some_and(|ms| ms > baseline.high_ms);
    Some(format!(
        "Baseline: {} alone is predicted {predicted}, and measured {} to {} ms.{}",
        tenant(check),
        rounded(baseline.low_ms),
        rounded(baseline.high_ms),
        if too_high { " That makes its DFs too low." } else { "" },
    ))
}
