//! Whether a node agent's report is fresh, for a command that looks only once.
//!
//! It cannot see a report being renewed, so it takes the report's age from two of the API server's own times.

use jiff::Timestamp;
use kube::Client;
use tailgate_api::report::GpuReport;

/// Whether the report was written within its lifetime. `now` is the API server's, and `None` where it is unknown.
pub(crate) fn is_fresh(report: &GpuReport, now: Option<Timestamp>) -> bool {
    let writes =
        report.metadata.managed_fields.iter().flatten().filter_map(|fields| Some(fields.time.as_ref()?.0));
    now.zip(writes.max())
        .is_some_and(|(now, written)| now.duration_since(written).unsigned_abs() < report.spec.lifetime())
}

pub(crate) async fn api_server_time(client: &Client) -> Option<Timestamp> {
    let request = kube::core::Request::new("/apis").get("tailgate.dev", &Default::default()).ok()?;
    let response = client.send(request.map(Into::into)).await.ok()?;
    let date = response.headers().get("date")?.to_str().ok()?;
    Some(jiff::fmt::rfc2822::parse(date).ok()?.timestamp())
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
        assert!(is_fresh(&report, at(99)));
        assert!(!is_fresh(&report, at(100)));
        assert!(!is_fresh(&report, None));
        assert!(!is_fresh(&GpuReport::new("a", report.spec), at(0)));
        Ok(())
    }
}
