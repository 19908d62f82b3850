//! What a pod, or a budget on its behalf, says about its use of the GPU. It is taken on trust.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Labels, keys, nearest,
    units::{Burst, Class, MemoryNeed, ParseError, Rate},
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Declared {
    /// The workload class, whose profile describes the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?$')",
        "message": "a class is letters, digits, '-', '_' and '.', with a letter or digit at each end",
    }]))]
    pub class: Option<Class>,
    /// Requests a second to each pod at the peak, or max for back to back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
    /// The mean number of requests that arrive together; 1 is Poisson traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub burst: Option<Burst>,
    /// Each pod's GPU memory, context included: a quantity (20Gi) or a share (90%).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^(100|[1-9]?[0-9]([.][0-9]{1,2})?)%$') ? double(self.replace('%', '')) > 0.0 \
                 : isQuantity(self) && !quantity(self).isLessThan(quantity('1Mi'))",
        "message": "gpuMemory is a quantity such as 20Gi, or a share such as 90%",
    }]))]
    pub gpu_memory: Option<MemoryNeed>,
    /// How many processes of each container use the GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contexts: Option<Contexts>,
}

/// An annotation that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {cause}")]
pub struct DeclaredError {
    pub key: &'static str,
    pub cause: ParseError,
}

impl Declared {
    /// Reads a pod's metadata. What cannot be read comes back as an error, and counts as its worst.
    pub fn read(labels: &Labels, annotations: &Labels) -> (Self, Vec<DeclaredError>) {
        fn field<T: FromStr<Err = ParseError>>(
            key: &'static str,
            text: Option<&String>,
            worst: Option<T>,
            errors: &mut Vec<DeclaredError>,
        ) -> Option<T> {
            text?.parse().map_err(|cause| errors.push(DeclaredError { key, cause })).ok().or(worst)
        }
        let mut errors = Vec::new();
        let class = annotations.get(keys::CLASS).or(labels.get(keys::CLASS)).filter(|name| !name.is_empty());
        let declared = Self {
            class: field(keys::CLASS, class, None, &mut errors),
            rate: field(keys::RATE, annotations.get(keys::RATE), Some(Rate::MAX), &mut errors),
            burst: field(keys::BURST, annotations.get(keys::BURST), None, &mut errors),
            gpu_memory: field(keys::GPU_MEMORY, annotations.get(keys::GPU_MEMORY), None, &mut errors),
            contexts: field(keys::CONTEXTS, annotations.get(keys::CONTEXTS), None, &mut errors),
        };
        (declared, errors)
    }

    /// Keys that were probably meant for us and are not read, in words.
    pub fn misplaced(labels: &Labels, annotations: &Labels) -> Vec<String> {
        let as_label = keys::DECLARED[1..]
            .iter()
            .filter(|key| labels.contains_key(**key) && !annotations.contains_key(**key));
        let as_label = as_label.map(|key| format!("the label {key} is ignored; make it an annotation"));
        let unread = labels
            .keys()
            .chain(annotations.keys())
            .filter(|key| key.starts_with("tail") && !keys::DECLARED.contains(&key.as_str()));
        let misspelt = unread.filter_map(|key| {
            let name = |key: &'_ str| key.rsplit('/').next().unwrap_or_default().to_owned();
            let typed = name(key);
            let is_meant = |known: &&str| {
                nearest(&typed, [name(known).as_str()]).is_some()
                    || (typed.len() > 3 && name(known).contains(&typed))
            };
            Some(format!("{key} is ignored; did you mean {}?", keys::DECLARED.into_iter().find(is_meant)?))
        });
        let yields = labels.get(keys::YIELD).map(String::as_str);
        let near_yield =
            yields.map_or(annotations.contains_key(keys::YIELD), |value| !matches!(value, "true" | "false"));
        let near_yield =
            near_yield.then(|| format!("{} counts only as a label with the value \"true\"", keys::YIELD));
        as_label.chain(misspelt).chain(near_yield).collect()
    }

    /// Each field from `self`, or from `other` where `self` is silent.
    pub fn or(&self, other: &Self) -> Self {
        Self {
            class: self.class.clone().or_else(|| other.class.clone()),
            rate: self.rate.or(other.rate),
            burst: self.burst.or(other.burst),
            gpu_memory: self.gpu_memory.or(other.gpu_memory),
            contexts: self.contexts.or(other.contexts),
        }
    }
}

/// How many processes of a container use the GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "u32")]
#[schemars(inline, extend("minimum" = 1, "maximum" = 64))]
pub struct Contexts(u32);

impl Contexts {
    pub const MOST: Self = Self(64);

    pub fn get(self) -> u32 {
        self.0
    }
}

impl TryFrom<u32> for Contexts {
    type Error = ParseError;

    fn try_from(count: u32) -> Result<Self, ParseError> {
        count.to_string().parse()
    }
}

impl FromStr for Contexts {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let count = text.trim().parse().ok().filter(|count| (1..=Self::MOST.0).contains(count));
        count
            .map(Self)
            .ok_or_else(|| ParseError::new(text, "a number of contexts", "a whole number from 1 to 64"))
    }
}
