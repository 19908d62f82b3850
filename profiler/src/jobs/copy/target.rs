//! A workload of the cluster, as the user names it.

use std::{fmt, str::FromStr};

use tailgate_policies::units::Rate;

use super::CopyError;

/// Each kind with its API group and its short name.
const KINDS: [(&str, &str, &str); 5] = [
    ("Deployment", "apps", "deploy"),
    ("StatefulSet", "apps", "sts"),
    ("Job", "batch", "job"),
    ("CronJob", "batch", "cj"),
    ("Pod", "", "po"),
];

/// `KIND/NAME[@RATE]`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Target {
    pub(super) kind: &'static str,
    pub(super) group: &'static str,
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
        // Kubectl takes a kind in any case, in the plural, and with its group.
        let word = kind.split('.').next().unwrap_or_default().to_lowercase();
        let is_meant = |(kind, _, short): &&(&str, _, &str)| {
            word == *short || word.trim_end_matches('s') == kind.to_lowercase()
        };
        let &(kind, group, _) = KINDS.iter().find(is_meant).filter(|_| is_name(name)).ok_or_else(unread)?;
        Ok(Self { kind, group, name: name.into(), rate: rate.parse()? })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.to_lowercase(), self.name)
    }
}

/// Whether it may be the name of an object, and so is safe in the path of a request.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
}
