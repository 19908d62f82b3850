//! The rows of a capture's CSV files.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tailgate_api::units::Metric;

/// One answered request, on the host's clock from the run's start. A server's requests may overlap.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub arrival_ms: f64,
    /// When a worker took it up, or when it was sent to a server.
    pub start_ms: f64,
    pub end_ms: f64,
    /// Its length by CUDA events.
    pub gpu_ms: Option<f64>,
    /// When each token of a streamed answer came.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tokens_ms: Vec<f64>,
}

impl Request {
    /// The latency that the caller saw.
    pub fn response_ms(&self) -> f64 {
        self.end_ms - self.arrival_ms
    }

    pub fn first_token_ms(&self) -> Option<f64> {
        self.tokens_ms.first().map(|first| first - self.arrival_ms)
    }

    /// What the requests show of a metric, in their order. Only a streamed answer has tokens.
    pub fn latencies<'a>(requests: impl IntoIterator<Item = &'a Self>, metric: Metric) -> Vec<f64> {
        let requests = requests.into_iter();
        let gaps = |request: &'a Self| request.tokens_ms.windows(2).map(|pair| pair[1] - pair[0]);
        match metric {
            Metric::Response => requests.map(Self::response_ms).collect(),
            Metric::TimeToFirstToken => requests.filter_map(Self::first_token_ms).collect(),
            Metric::TimeBetweenTokens => requests.flat_map(gaps).collect(),
        }
    }
}

/// One time that a probe was switched out, on the GPU's clock.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub paused_ms: f64,
    pub resumed_ms: f64,
}

impl Pause {
    pub fn length_ms(&self) -> f64 {
        self.resumed_ms - self.paused_ms
    }
}

/// The GPU's state at one moment of a run. What the GPU does not report is `None`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub at_ms: f64,
    pub utilisation_percent: Option<f64>,
    pub memory_mib: Option<f64>,
    pub sm_clock_mhz: Option<f64>,
    pub memory_clock_mhz: Option<f64>,
    pub power_watts: Option<f64>,
    pub sm_active_percent: Option<f64>,
    pub dram_active_percent: Option<f64>,
    /// Why the clocks were held down; empty when they were not.
    #[serde(default)]
    pub throttling: String,
}

/// One line of a CSV file, read by column name.
pub(super) struct Cells<'a> {
    pub columns: &'a [Option<usize>],
    pub names: &'static [&'static str],
    pub record: &'a csv::StringRecord,
}

impl Cells<'_> {
    fn text(&self, column: usize) -> &str {
        self.columns[column].and_then(|at| self.record.get(at)).unwrap_or("")
    }

    fn parse(&self, column: usize, text: &str) -> Result<f64, String> {
        // Spreadsheets in much of the world save a decimal comma.
        let number = text.parse().or_else(|_| text.replacen(',', ".", 1).parse()).ok();
        number
            .filter(|number: &f64| number.abs() < 1e13)
            .ok_or_else(|| format!("{}: {:?} is not a number", self.names[column], format!("{text:.32}")))
    }

    fn number(&self, column: usize) -> Result<f64, String> {
        self.parse(column, self.text(column))
    }

    fn optional(&self, column: usize) -> Result<Option<f64>, String> {
        (!self.text(column).is_empty()).then(|| self.number(column)).transpose()
    }

    fn in_order(&self, earlier: usize, later: usize) -> Result<(), String> {
        if self.number(earlier)? <= self.number(later)? {
            return Ok(());
        }
        Err(format!("{} is before {}", self.names[later], self.names[earlier]))
    }
}

pub(super) trait Row: Sized {
    const COLUMNS: &'static [&'static str];
    /// How many of the columns, from the first, a file must have.
    const REQUIRED: usize;

    fn parse(cells: &Cells<'_>) -> Result<Self, String>;

    fn cells(&self) -> Vec<String>;

    /// What a file's rows are sorted by, once read.
    fn time_ms(&self) -> f64;
}

impl Row for Request {
    const COLUMNS: &'static [&'static str] = &["arrival_ms", "start_ms", "end_ms", "gpu_ms", "tokens_ms"];
    const REQUIRED: usize = 3;

    fn parse(cells: &Cells<'_>) -> Result<Self, String> {
        cells.in_order(0, 2)?;
        cells.in_order(1, 2)?;
        let tokens = cells.text(4).split_whitespace().map(|token| cells.parse(4, token));
        let request = Self {
            arrival_ms: cells.number(0)?,
            start_ms: cells.number(1)?,
            end_ms: cells.number(2)?,
            gpu_ms: cells.optional(3)?,
            tokens_ms: tokens.collect::<Result<_, _>>()?,
        };
        let times = [&request.arrival_ms].into_iter().chain(&request.tokens_ms).chain([&request.end_ms]);
        if !times.is_sorted() {
            return Err("tokens_ms does not rise from arrival_ms to end_ms".into());
        }
        Ok(request)
    }

    fn cells(&self) -> Vec<String> {
        let times = [Some(self.arrival_ms), Some(self.start_ms), Some(self.end_ms), self.gpu_ms];
        let tokens = self.tokens_ms.iter().map(|&token| Cell(Some(token))).join(" ");
        times.into_iter().map(|time| Cell(time).to_string()).chain([tokens]).collect()
    }

    fn time_ms(&self) -> f64 {
        self.arrival_ms
    }
}

impl Row for Pause {
    const COLUMNS: &'static [&'static str] = &["paused_ms", "resumed_ms"];
    const REQUIRED: usize = 2;

    fn parse(cells: &Cells<'_>) -> Result<Self, String> {
        cells.in_order(0, 1)?;
        Ok(Self { paused_ms: cells.number(0)?, resumed_ms: cells.number(1)? })
    }

    fn cells(&self) -> Vec<String> {
        [self.paused_ms, self.resumed_ms].map(|time| Cell(Some(time)).to_string()).into()
    }

    fn time_ms(&self) -> f64 {
        self.paused_ms
    }
}

impl Row for Sample {
    const COLUMNS: &'static [&'static str] = &[
        "at_ms",
        "utilisation_percent",
        "memory_mib",
        "sm_clock_mhz",
        "memory_clock_mhz",
        "power_watts",
        "sm_active_percent",
        "dram_active_percent",
        "throttling",
    ];
    const REQUIRED: usize = 1;

    fn parse(cells: &Cells<'_>) -> Result<Self, String> {
        Ok(Self {
            at_ms: cells.number(0)?,
            utilisation_percent: cells.optional(1)?,
            memory_mib: cells.optional(2)?,
            sm_clock_mhz: cells.optional(3)?,
            memory_clock_mhz: cells.optional(4)?,
            power_watts: cells.optional(5)?,
            sm_active_percent: cells.optional(6)?,
            dram_active_percent: cells.optional(7)?,
            throttling: cells.text(8).to_owned(),
        })
    }

    fn cells(&self) -> Vec<String> {
        let numbers = [
            Some(self.at_ms),
            self.utilisation_percent,
            self.memory_mib,
            self.sm_clock_mhz,
            self.memory_clock_mhz,
            self.power_watts,
            self.sm_active_percent,
            self.dram_active_percent,
        ];
        numbers.into_iter().map(|number| Cell(number).to_string()).chain([self.throttling.clone()]).collect()
    }

    fn time_ms(&self) -> f64 {
        self.at_ms
    }
}

/// A number to three decimals, which for a time is a microsecond, or nothing.
struct Cell(Option<f64>);

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |number| ((number * 1e3).round() / 1e3).fmt(f))
    }
}
