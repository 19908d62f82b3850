//! `tailgate verify`: the model against a capture's mixes.

use std::{fs, path::PathBuf};

use anyhow::{Context, ensure};
use itertools::Itertools;
use tailgate_api::units::{Metric, Percentile, rounded, rounded_up};
use tailgate_cluster::Cluster;
use tailgate_profiler::{
    capture::{Capture, Kind},
    fit::fit_without_mixes,
    verify::{
        Budgets, Check, Comparison, Finding, Review, Standing, Summary, Verdict, check, svg, text_plot,
    },
};

use crate::{
    args::gpu_profile,
    output::{self, Format, Outcome},
};

const REMARKS: &str = "\
What a row may say, with its name in JSON:
  OVER, DF OVER       standing: unsafe. A latency or a DF is over its bound by more than noise: two standard
                      errors of the percentile's rank, and for a DF the solo run's interval too.
  too loose           standing: too-loose. The upper DF is over 1.5 times the measured DF, or a tenant that
                      kept up was predicted not to.
  too short to tell   standing: too-short. Fewer than three samples lie beyond the percentile: under 300
                      for a p99.
  Baseline: ...       baseline, summary.baselinesOff. The latency alone is predicted more than 5% outside
                      its measured interval.

The last line, or summary.verdict, is the conclusion. The bounds do not hold if an overload is missed, more
than one latency in ten is unsafe, or any is over by half.";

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
    let (capture, name) = (Capture::read(&args.capture)?, args.capture.display());
    ensure!(
        capture.runs_of(Kind::Mix).any(|run| !run.has_yielding()),
        "{name} has no mix; profile two or more workloads together, none of them with `,yield`"
    );
    let model = capture.setup().with_context(|| format!("{name}: gpu.product"))?;
    let catalog = if args.files.is_empty() {
        let profiles = fit_without_mixes(&capture).with_context(|| format!("cannot fit {name}"))?;
        profiles.notes.iter().for_each(|note| output::aside(format_args!("note: {note}")));
        profiles.catalog()
    } else {
        Cluster::read(&args.files)?.with_test_workloads().rules().catalog().clone()
    };
    gpu_profile(&catalog, &model)?;
    let classes = capture.runs_of(Kind::Mix).flat_map(|run| &run.tenants).map(|tenant| &tenant.class);
    for class in classes.unique() {
        if catalog.workload(class, &model).is_none() {
            output::aside(format_args!(
                "note: {class} has no profile, so it is not checked, and counts as always busy"
            ));
        } else if catalog.is_shipped(class, &model) {
            output::aside(format_args!(
                "note: the files have no profile of {class} for {model}, so the shipped one is checked"
            ));
        }
    }

    let checks = check(&capture, &catalog, &model, args.percentile);
    ensure!(!checks.is_empty(), "no tenant of a mix in {name} has both a profile and answered requests");
    let review = Review::of(&checks);
    if let Some(path) = &args.svg {
        let comparisons = checks.iter().map(|check| check.comparison.clone()).collect_vec();
        let drawing = svg(&comparisons, &format!("{} on {model}", args.percentile))?;
        fs::write(path, drawing).with_context(|| format!("cannot write {}", path.display()))?;
    }
    match args.output {
        Format::Json => {
            output::json(&serde_json::json!({ "gpu": model, "tenants": checks, "summary": review }))?
        }
        Format::Table => {
            output::line(format!("{}\n\n{}", table(&checks), conclusion(&checks, &review, args.percentile)))?
        }
    }
    Ok(Outcome::fine_if(review.summary.bounds_hold))
}

fn tenant(comparison: &Comparison) -> String {
    let metric = match comparison.metric {
        Metric::Response => "",
        Metric::TimeToFirstToken => " first token",
        Metric::TimeBetweenTokens => " between tokens",
    };
    format!("{}@{}{metric}", comparison.class, comparison.rate)
}

fn remark(check: &Check) -> String {
    let samples = check.comparison.measured.samples;
    match (check.comparison.finding(), check.standing) {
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
        let comparison = &check.comparison;
        vec![
            comparison.mix.to_string(),
            tenant(comparison),
            rounded(comparison.measured.ms),
            comparison.shared_ms.map_or("saturated".into(), rounded),
            comparison.upper_ms.map_or("-".into(), rounded),
            comparison.error().map_or("-".into(), |error| format!("{:+.0}%", error * 100.0)),
            comparison.measured_df.map_or("-".into(), rounded),
            check.upper_df.map_or("-".into(), rounded_up),
            text_plot(comparison),
            remark(check),
        ]
    });
    let plot = "*MEASURED  |PREDICTED  ]UPPER";
    let header = [
        "MIX",
        "TENANT",
        "MEASURED-MS",
        "PREDICTED-MS",
        "UPPER-MS",
        "ERROR",
        "MEASURED-DF",
        "UPPER-DF",
        plot,
        "",
    ];
    output::table(&header, rows)
}

fn conclusion(checks: &[Check], review: &Review, percentile: Percentile) -> String {
    let Summary { compared, under_upper, over_upper, overloads, overloads_missed, .. } = review.summary;
    let mut lines = vec![
        format!(
            "Error of the {percentile}: median {:.1}%, 90th percentile {:.1}%.",
            review.summary.median_error * 100.0,
            review.summary.p90_error * 100.0,
        ),
        format!(
            "{under_upper} of {compared} under the upper bound, and {over_upper} over it by more than noise. \
             DFs over their bound by more than noise: {}. Overloads missed: {overloads_missed} of {overloads}.",
            review.over_upper_df
        ),
    ];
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
        _ => format!("The bounds do not hold: they are unsafe. {widen}"),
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
        tenant(&check.comparison),
        rounded(baseline.low_ms),
        rounded(baseline.high_ms),
        if too_high { " That makes its DFs too low." } else { "" },
    ))
}
