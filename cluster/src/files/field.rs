//! Finds the fields of an object by paths such as `spec.workers.*.template` or `metadata.labels[example.com/a]`.

use serde_json::Value;

/// A value, and the way to it from its object.
#[derive(Clone)]
pub(super) struct Field<'v> {
    pub path: Vec<String>,
    pub value: &'v Value,
}

impl<'v> Field<'v> {
    pub fn root(value: &'v Value) -> Self {
        Self { path: Vec::new(), value }
    }

    /// The values that the path leads to, without nulls. `*` stands for every item of a list or a map.
    pub fn find(&self, path: &str) -> Vec<Self> {
        let steps = path.trim().split_inclusive(']').flat_map(|part| {
            let (dotted, bracketed) = part.split_once('[').unwrap_or((part, ""));
            dotted.split('.').chain([bracketed.trim_end_matches(']')])
        });
        let follow = |fields: Vec<Self>, step: &str| {
            let is_meant = |field: &Self| step == "*" || field.key() == step;
            fields.iter().flat_map(Self::children).filter(is_meant).collect()
        };
        let found = steps.filter(|step| !step.is_empty()).fold(vec![self.clone()], follow);
        found.into_iter().filter(|field| !field.value.is_null()).collect()
    }

    pub fn children(&self) -> Vec<Self> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        let entries = self.value.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value));
        let child = |(key, value)| Self { path: [&self.path[..], &[key]].concat(), value };
        items.map(|(position, value)| (position.to_string(), value)).chain(entries).map(child).collect()
    }

    /// The last step of its path.
    pub fn key(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    pub fn steps(&self) -> Vec<&str> {
        self.path.iter().map(String::as_str).collect()
    }
}
