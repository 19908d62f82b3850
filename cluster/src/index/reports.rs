//! The node agents' reports, and when they go stale.
//!
//! A report is believed for its lifetime after it has been *seen* renewed, as a Lease is. One that is seen for the
//! first time has its age by the API server's clock. So no two machines' clocks are ever compared.

use std::{collections::HashMap, time::Instant};

use jiff::Timestamp;
use kube::core::DeserializeGuard;
use tailgate_api::{
    Name,
    picker::Picker,
    report::{Facts, GpuReport, ReportSpec},
};

use super::Index;
use crate::report_age::time_left;

#[derive(Default)]
pub(super) struct Renewals {
    by_node: HashMap<Name, Renewal>,
    /// What the API server's clock showed, and when.
    clock: Option<(Timestamp, Instant)>,
}

struct Renewal {
    stamp: Timestamp,
    /// `None` while the report is stale.
    fresh_until: Option<Instant>,
}

impl Renewals {
    fn lapsed(&self, now: Instant) -> impl Iterator<Item = &Name> {
        self.by_node
            .iter()
            .filter(move |(_, r)| r.fresh_until.is_some_and(|until| until <= now))
            .map(|(node, _)| node)
    }
}

impl Index {
    pub(crate) fn set_api_server_time(&mut self, time: Option<Timestamp>, now: Instant) {
        self.renewals.clock = time.map(|time| (time, now));
    }

    pub(crate) fn apply_report(&mut self, node: &Name, report: DeserializeGuard<GpuReport>, now: Instant) {
        let Ok(report) = report.0.inspect_err(|bad| {
            tracing::warn!(%node, problem = bad.error, "a node agent's report cannot be read");
        }) else {
            return self.remove_report(node);
        };
        let time = self.renewals.clock.and_then(|(time, then)| time.checked_add(now - then).ok());
        let (left, spec) = (time_left(&report, time), report.spec);
        let fresh_until = match self.renewals.by_node.get(node) {
            // A replica that has just started would otherwise find that no node lends, and evict jobs for that.
            None => left.map(|left| now + left),
            Some(known) if known.stamp == spec.renewed => known.fresh_until,
            Some(_) => Some(now + spec.lifetime()),
        };
        self.renewals.by_node.insert(node.clone(), Renewal { stamp: spec.renewed, fresh_until });
        self.set_report(node, spec, fresh_until.is_some());
    }

    pub(crate) fn set_report(&mut self, node: &str, report: ReportSpec, is_fresh: bool) {
        let (facts, choosing) = (Facts { pods: report.pods }, report.choosing.filter(|_| is_fresh));
        self.set_picker(node, choosing.as_ref().map(Picker::reported).unwrap_or_default());
        self.set_facts(node, Some(if is_fresh { facts } else { facts.stale() }));
    }

    pub(crate) fn remove_report(&mut self, node: &Name) {
        self.renewals.by_node.remove(node);
        self.set_picker(node, Picker::Kubelet);
        self.set_facts(node, None);
    }

    pub(crate) fn has_lapsed_reports(&self, now: Instant) -> bool {
        self.renewals.lapsed(now).next().is_some()
    }

    pub(crate) fn expire_reports(&mut self, now: Instant) {
        for node in self.renewals.lapsed(now).cloned().collect::<Vec<_>>() {
            tracing::warn!(%node, "a node agent's report is stale; assuming the worst case");
            self.renewals.by_node.entry(node.clone()).and_modify(|renewal| renewal.fresh_until = None);
            let facts = self.site(&node).and_then(|site| site.facts.as_deref()).cloned();
            self.set_picker(&node, Picker::Kubelet);
            self.set_facts(&node, facts.map(Facts::stale));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Result, from_value, json};

    use super::*;

    #[test]
    fn a_report_counts_from_a_renewal_that_was_seen_until_its_lifetime_is_over() -> Result<()> {
        let (mut index, node, start) = (Index::new("tailgate"), Name::from("a"), Instant::now());
        let capacity = json!({"nvidia.com/gpu": "4"});
        let status = json!({"capacity": capacity, "allocatable": capacity});
        index.apply_node(&from_value(json!({"metadata": {"name": "a"}, "status": status}))?);
        let report = |renewed: &str, valid_for: &str| {
            let pod = json!({"devices": {"main": ["GPU-0"]}, "usage": [{"gpu": "GPU-0", "memoryMiB": 900}]});
            let spec = json!({"renewed": renewed, "validFor": valid_for, "pods": {"uid": pod}});
            from_value(json!({"metadata": {"name": "a"}, "spec": spec}))
        };
        let known = |index: &Index| {
            let pod = index.site("a")?.facts.as_ref()?.pods.get("uid")?;
            Some((pod.devices.len(), pod.usage.len()))
        };
        let at = |seconds| start + Duration::from_secs(seconds);

        index.apply_report(&node, report("2999-01-01T00:00:00Z", "90s")?, at(0));
        assert_eq!(known(&index), Some((0, 1)), "of unknown age");
        index.apply_report(&node, report("1999-01-01T00:00:00Z", "90s")?, at(0));
        assert_eq!(known(&index), Some((1, 1)), "renewed, by whatever clock");

        let mut cursor = index.cursor();
        index.apply_report(&node, report("1999-01-01T00:00:30Z", "90s")?, at(30));
        index.expire_reports(at(119));
        assert!(index.take_changed(&mut cursor).is_empty(), "a heartbeat is no change");

        index.apply_report(&node, report("1999-01-01T00:00:30Z", "90s")?, at(119));
        index.expire_reports(at(120));
        assert_eq!(known(&index), Some((0, 1)), "listed again, but not renewed");

        index.apply_report(&node, report("1999-01-01T00:01:00Z", "1000h")?, at(200));
        index.expire_reports(at(800));
        assert_eq!(known(&index), Some((0, 1)), "no lifetime is over ten minutes");

        index.apply_report(&node, report("yesterday", "90s")?, at(900));
        assert_eq!(known(&index), None, "unreadable");

        // A replica starts 60 s after the report was written.
        let mut written: DeserializeGuard<GpuReport> = report("1999-01-01T00:02:00Z", "90s")?;
        let fields = from_value(json!([{"time": "1970-01-01T00:00:00Z"}]))?;
        written.0.iter_mut().for_each(|report| report.metadata.managed_fields.clone_from(&fields));
        index.set_api_server_time(Timestamp::from_second(50).ok(), at(990));
        index.apply_report(&node, written, at(1000));
        index.expire_reports(at(1029));
        assert_eq!(known(&index), Some((1, 1)), "fresh by the API server's clock");
        index.expire_reports(at(1030));
        assert_eq!(known(&index), Some((0, 1)), "for the rest of its lifetime");
        Ok(())
    }
}
