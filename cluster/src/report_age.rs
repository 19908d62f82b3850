//! Whether a node agent's report is fresh, for a command or a replica that sees it for the first time.
//!
//! It has not seen the report being renewed, so it takes the report's age from two of the API server's own times.

use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use tailgate_api::report::GpuReport;

/// What is left of the report's lifetime, if anything is. `now` is the API server's, and `None` where it is unknown.
pub(crate) fn time_left(report: &GpuReport, now: Option<Timestamp>) -> Option<Duration> {
    let writes =
        report.metadata.managed_fields.iter().flatten().filter_map(|fields| Some(fields.time.as_ref()?.0));
    let age = now?.duration_since(writes.max()?).unsigned_abs();
    report.spec.lifetime().checked_sub(age).filter(|left| !left.is_zero())
}

/// `None` where its answer has no date, as behind some proxies.
pub(crate) async fn api_server_time(client: &Client) -> kube::Result<Option<Timestamp>> {
    let request = kube::core::Request::new("/apis").get("tailgate.dev", &Default::default());
    let response = client.send(request.map_err(kube::Error::BuildRequest)?.map(Into::into)).await?;
    let date = response.headers().get("date").and_then(|date| date.to_str().ok());
    Ok(date.and_then(|date| Some(jiff::fmt::rfc2822::parse(date).ok()?.timestamp())))
}

#[cfg(test)]
mod tests {
    use serde_json::{Result, from_value, json};

    use super::*;

    #[test]
    fn only_a_report_of_known_age_within_its_lifetime_is_believed() -> Result<()> {
        let report: GpuReport = from_value(json!({
            "metadata": {"managedFields": [{"time": "1970-01-01T00:00:00Z"}]},
            "spec": {"renewed": "2026-01-01T00:00:00Z", "validFor": "100s"},
        }))?;
        let at = |second| Timestamp::from_second(second).ok();
        assert_eq!(time_left(&report, at(99)), Some(Duration::from_secs(1)));
        assert_eq!(time_left(&report, at(100)), None);
        assert_eq!(time_left(&report, None), None);
        assert_eq!(time_left(&GpuReport::new("a", report.spec), at(0)), None);
        Ok(())
    }
}
