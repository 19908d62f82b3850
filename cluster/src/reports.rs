//! The node agents' reports, for a command that looks only once.
//!
//! It cannot see a report being renewed, so it takes the report's age from two of the API server's own times.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::{Client, ResourceExt, api::ObjectMeta};
use tailgate_api::{
    picker::Picker,
    report::{Choosing, Facts, GpuReport, ReportSpec},
};

use crate::Inventory;

/// What a node's agent says of choosing, if that can be believed.
///
/// `age` is the time since the report was renewed, by the reader's own clock, and `None` where that is unknown.
pub(crate) fn believed(report: &ReportSpec, age: Option<Duration>) -> Option<&Choosing> {
    report.choosing.as_ref().filter(|_| age.is_some_and(|age| age < report.lifetime()))
}

impl Inventory {
    /// Call it once the nodes are read.
    pub(crate) async fn read_reports(&mut self, client: &Client) {
        let reports = self.custom::<GpuReport>(client).await.unwrap_or_else(|error| {
            self.warnings.push(format!("{error}; what node agents have seen is left out"));
            Vec::new()
        });
        let now = if reports.is_empty() { None } else { api_server_time(client).await };
        for report in reports {
            let (node, age) = (report.name_any(), age(&report.metadata, now));
            if let Some(known) =
                self.nodes.iter_mut().find(|known| *known.name == node && known.stack().is_none())
            {
                known.picker = believed(&report.spec, age).map(Picker::reported).unwrap_or_default();
            }
            let is_fresh = age.is_some_and(|age| age <= report.spec.lifetime());
            let facts = Facts { pods: report.spec.pods };
            self.warnings.extend(
                report.spec.problems.iter().map(|text| format!("node {node}: its agent says: {text}")),
            );
            self.warnings.extend((!is_fresh).then(|| format!("node {node}: its agent's report is stale")));
            self.facts.insert(node.into(), Arc::new(if is_fresh { facts } else { facts.stale() }));
        }
    }
}

/// The time since a report was written. `now` is the API server's.
pub(crate) fn age(report: &ObjectMeta, now: Option<Timestamp>) -> Option<Duration> {
    let written =
        report.managed_fields.iter().flatten().filter_map(|fields| Some(fields.time.as_ref()?.0)).max();
    Some(now?.duration_since(written?).unsigned_abs())
}

pub(crate) async fn api_server_time(client: &Client) -> Option<Timestamp> {
    let request = kube::core::Request::new("/apis").get("tailgate.dev", &Default::default()).ok()?;
    let response = client.send(request.map(Into::into)).await.ok()?;
    let date = response.headers().get("date")?.to_str().ok()?;
    Some(jiff::fmt::rfc2822::parse(date).ok()?.timestamp())
}
