//! The two names that a profile is looked up by.

use std::{fmt, str::FromStr, sync::Arc};

use super::{GpuSetup, ParseError, deserialize_from_str, schema, serialize_as_text};
use crate::short_sha256;

/// The name of a workload class. It is a valid label value, so that pods can carry it as a label.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Class(Arc<str>);

impl Class {
    /// The class of a workload of the cluster: `agents.router` for a Deployment, and else as `agents.train_job`.
    ///
    /// No namespace has a dot and no name an underscore, so no two workloads get the same.
    pub fn of_workload(namespace: &str, kind: &str, name: &str) -> Result<Self, ParseError> {
        let kind = if kind == "Deployment" { String::new() } else { format!("_{}", kind.to_lowercase()) };
        let whole = format!("{namespace}.{name}{kind}");
        let digest = short_sha256(&whole, 6);
        if whole.len() <= 63 { whole.parse() } else { format!("{whole:.50}_{digest}").parse() }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Class {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let name = text.trim();
        let plain = |c: char| c.is_ascii_alphanumeric();
        let valid = name.len() <= 63
            && name.starts_with(plain)
            && name.ends_with(plain)
            && name.chars().all(|c| plain(c) || "-_.".contains(c));
        let forms = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
        valid.then(|| Self(name.into())).ok_or_else(|| ParseError::new(text, "a class", forms))
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A GPU model, spelt as NVIDIA's node label spells it: `NVIDIA-H200`.
///
/// The driver's `NVIDIA H200`, the label's `NVIDIA-H200-SHARED` and GKE's `nvidia-h200` are one model.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GpuModel(pub(super) Arc<str>);

impl GpuModel {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn spelling(text: &str) -> Result<String, ParseError> {
        let upper = text.to_ascii_uppercase().replace(['(', ')'], "");
        let mut words: Vec<_> = upper.split([' ', '\t', '-']).filter(|word| !word.is_empty()).collect();
        words.pop_if(|word| *word == "SHARED");
        let name = words.join("-");
        let valid = (1..=128).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c));
        let forms = "the product name, such as \"NVIDIA H200\" or NVIDIA-H200";
        valid.then_some(name).ok_or_else(|| ParseError::new(text, "a GPU model", forms))
    }
}

/// A sharing mode in the text is dropped, since only a node tells how its GPUs are shared.
impl FromStr for GpuModel {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Ok(text.parse::<GpuSetup>()?.model)
    }
}

impl fmt::Display for GpuModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

deserialize_from_str!(Class, GpuModel);
serialize_as_text!(Class, GpuModel);
schema!(Class, { "type": "string", "maxLength": 63 });
