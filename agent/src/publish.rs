//! Writes the node's `GpuReport`: at once when it has changed, and otherwise as a heartbeat.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Client, Resource,
    api::{GetParams, Patch, PatchParams},
};
use tailgate_api::{
    Name,
    report::{Choosing, GpuReport, PodFacts, ReportSpec},
    units::Span,
};

/// A report is renewed after this many intervals.
const HEARTBEAT: u32 = 6;
/// A report is valid for this many intervals, so two heartbeats may be lost.
const LIFETIME: u32 = 20;
const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Publisher {
    client: Client,
    node: String,
    interval: Duration,
    last: Option<(ReportSpec, Instant)>,
}

impl Publisher {
    pub fn new(client: Client, node: String, interval: Duration) -> Self {
        Self { client, node, interval, last: None }
    }

    /// A write that fails is tried again at the next call.
    pub async fn publish(
        &mut self,
        pods: BTreeMap<Name, PodFacts>,
        problems: Vec<String>,
        choosing: Option<Choosing>,
    ) {
        let is_known = |(last, when): &(ReportSpec, Instant)| {
            last.pods == pods
                && last.problems == problems
                && last.choosing == choosing
                && when.elapsed() < self.interval * HEARTBEAT
        };
        if self.last.as_ref().is_some_and(is_known) {
            return;
        }
        let spec = ReportSpec {
            choosing,
            renewed: Timestamp::now(),
            valid_for: Span(self.interval * LIFETIME),
            pods,
            problems,
        };
        match tokio::time::timeout(TIMEOUT, self.write(spec.clone())).await {
            Ok(Ok(())) => {
                let before = self.last.as_ref().map_or(&[][..], |(last, _)| &last.problems);
                for problem in spec.problems.iter().filter(|problem| !before.contains(problem)) {
                    tracing::warn!(problem, "the report is incomplete");
                }
                self.last = Some((spec, Instant::now()));
            }
            Ok(Err(error)) => tracing::warn!(%error, "cannot write the report"),
            Err(_) => tracing::warn!("cannot write the report: the API server does not answer"),
        }
    }

    async fn write(&self, spec: ReportSpec) -> kube::Result<()> {
        // The report goes with its node. A node that registers again has a new UID.
        let nodes = Api::<Node>::all(self.client.clone());
        let node = nodes.get_metadata_with(&self.node, &GetParams::any()).await?;
        let mut report = GpuReport::new(&self.node, spec);
        report.metadata.owner_references = node.owner_ref(&()).map(|owner| vec![owner]);
        let apply = PatchParams::apply("tailgate-agent").force();
        Api::<GpuReport>::all(self.client.clone())
            .patch(&self.node, &apply, &Patch::Apply(report))
            .await
            .map(drop)
    }
}
