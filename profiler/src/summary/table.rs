//! A summary in words and rounded numbers, the same in the terminal and in the report.

use tailgate_api::units::{Metric, rounded};

use super::{BatchCommand, Row, Speed};

impl Row {
    pub const HEADER: [&str; 11] = [
        "MIX",
        "TENANT",
        "P50 MS",
        "P95 MS",
        "P99 MS",
        "P99 95% CI",
        "JITTER",
        "REQ/S",
        "CHANGE",
        "DF",
        "EVENT DF",
    ];

    /// The tenant, and the metric where that is not the response time.
    pub fn label(&self) -> String {
        match self.metric {
            Metric::Response => self.tenant(),
            Metric::TimeToFirstToken => format!("{} first token", self.tenant()),
            Metric::TimeBetweenTokens => format!("{} between tokens", self.tenant()),
        }
    }

    pub fn cells(&self) -> Vec<String> {
        let number = |value: Option<f64>| value.map_or("-".into(), rounded);
        let interval = match (self.p99_low_ms, self.p99_high_ms) {
            (Some(low), Some(high)) => format!("{} to {}", rounded(low), rounded(high)),
            _ => "too few".into(),
        };
        let of_requests = |cell: String| if self.metric == Metric::Response { cell } else { "-".into() };
        let failed = if self.failed > 0 { format!(" ({} failed)", self.failed) } else { String::new() };
        vec![
            self.mix.clone(),
            self.label(),
            number(self.p50_ms),
            number(self.p95_ms),
            number(self.p99_ms),
            interval,
            number(self.jitter),
            of_requests(rounded(self.throughput) + &failed),
            of_requests(
                self.throughput_change.map_or("-".into(), |change| format!("{:+.1}%", 100.0 * change)),
            ),
            if self.saturated { "saturated".into() } else { number(self.df) },
            number(self.event_df),
        ]
    }
}

impl Speed {
    pub fn cells(&self) -> Vec<String> {
        let percent = |share: Option<f64>| share.map_or("-".into(), |share| format!("{:.0}%", 100.0 * share));
        let time = self.time_to_yield_ms.map_or("-".into(), |time| format!("{} ms", rounded(time)));
        vec![self.mix.clone(), self.tenant.clone(), percent(self.speed), percent(self.held_share), time]
    }
}

impl BatchCommand {
    pub fn sentence(&self) -> String {
        let duty = self
            .duty_cycle
            .map(|share| format!(" Alone, it keeps the GPU busy {:.0}% of the time.", 100.0 * share));
        format!(
            "{} takes {} turns a second beside the probe, and pauses it {:.0}% of the time.{}",
            self.class,
            rounded(self.turns_per_second),
            100.0 * self.probe_paused,
            duty.unwrap_or_default(),
        )
    }
}
