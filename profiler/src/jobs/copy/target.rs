//! A workload of the cluster, as the user names it.

use std::{fmt, str::FromStr};

use tailgate_api::{is_object_name, units::Rate};
use tailgate_cluster::WorkloadKind;

use super::CopyError;

const PROFILED: [&str; 5] = ["Deployment", "StatefulSet", "Job", "CronJob", "Pod"];

/// `KIND/NAME[@RATE]`.
#[derive(Debug, Clone)]
pub struct Target {
    pub(super) kind: WorkloadKind,
    pub(super) name: String,
    pub rate: Rate,
}

impl Target {
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for Target {
    type Err = CopyError;

    fn from_str(text: &str) -> Result<Self, CopyError> {
        let unread = || CopyError::Target(text.into());
        let (workload, rate) = text.split_once('@').unwrap_or((text, "max"));
        let (kind, name) = workload.split_once('/').ok_or_else(unread)?;
        let kind =
            WorkloadKind::find(kind).filter(|kind| PROFILED.contains(&kind.name) && is_object_name(name));
        Ok(Self { kind: kind.ok_or_else(unread)?, name: name.into(), rate: rate.parse()? })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.name.to_lowercase(), self.name)
    }
}
