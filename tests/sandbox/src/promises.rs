//! The lists in `tests/released`: what the last release offered, one fact on a line. Every later version must have all.

use std::{collections::BTreeSet, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};

use crate::repository;

/// A list that is missing is recorded from the binary that `TAILGATE_RELEASED` names.
pub struct Promises(PathBuf);

impl Promises {
    pub fn of(name: &str) -> Self {
        Self(repository().join("tests/released").join(name).with_extension("txt"))
    }

    /// The binary to get the facts from.
    pub fn binary(&self, current: &str) -> Result<String> {
        if self.0.exists() {
            return Ok(current.into());
        }
        std::env::var("TAILGATE_RELEASED").with_context(|| format!("{} is missing", self.0.display()))
    }

    pub fn are_among(&self, facts: &BTreeSet<String>) -> Result<()> {
        if !self.0.exists() {
            fs::write(&self.0, facts.iter().flat_map(|fact| [fact, "\n"]).collect::<String>())?;
        }
        let promised = fs::read_to_string(&self.0)?;
        let broken: Vec<_> = promised.lines().filter(|line| !facts.contains(*line)).collect();
        ensure!(broken.is_empty(), "{} promises what is gone:\n{}", self.0.display(), broken.join("\n"));
        Ok(())
    }
}

/// The paths at which `later` lacks what `earlier` has, or has something else. It may have more.
pub fn lost(earlier: &serde_json::Value, later: &serde_json::Value, path: &str) -> Vec<String> {
    use serde_json::Value::{Array, Number, Object};
    match (earlier, later) {
        (Object(fields), Object(_)) => fields
            .iter()
            .flat_map(|(key, value)| lost(value, &later[key], &format!("{path}.{key}")))
            .collect(),
        (Array(a), Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).flat_map(|(a, b)| lost(a, b, &format!("{path}[]"))).collect()
        }
        (Array(a), serde_json::Value::Null) if a.is_empty() => Vec::new(),
        (Number(a), Number(b)) if a.as_f64() == b.as_f64() => Vec::new(),
        _ if earlier == later => Vec::new(),
        _ => vec![format!("{path} was {earlier}, and is {later}")],
    }
}
