//! One object in a file, and errors that point into it.
//!
//! Objects are read without their positions, which is fast. Only after a mistake is the file read again, to
//! find the line.

use std::fmt;

use itertools::Itertools;
use serde::de;
use serde_json::Value;
use serde_path_to_error::Segment;
use serde_saphyr::DuplicateKeyPolicy;
use tailgate_api::{nearest, printable};

use super::{
    ReadError,
    field::Field,
    source::SourceFile,
    yaml::{line_of, options},
};

pub(super) struct Document<'s> {
    source: &'s SourceFile,
    /// The path from the file to the object: the position of its document, and then its place in any list.
    path: Vec<String>,
    pub value: Value,
}

impl<'s> Document<'s> {
    pub fn all(source: &'s SourceFile, warnings: &mut Vec<String>) -> Result<Vec<Self>, ReadError> {
        let place = |error: &serde_saphyr::Error| {
            let line = error.location().map(|location| format!(":{}", location.line()));
            format!("{}{}", source.name, line.unwrap_or_default())
        };
        let read = |duplicates| serde_saphyr::from_multiple_with_options(&source.text, options(duplicates));
        let json = serde_json::Deserializer::from_str(&source.text).into_iter().try_collect();
        let values: Vec<Value> = json.or_else(|_| {
            let yaml = read(DuplicateKeyPolicy::Error).or_else(|error| {
                let serde_saphyr::Error::DuplicateMappingKey { key, .. } = &error else { return Err(error) };
                let key = key.as_deref().unwrap_or_default();
                let hint = if matches!(key, "apiVersion" | "kind") { "; is a `---` missing?" } else { "" };
                warnings.push(format!(
                    "{}: the key {key:?} is repeated, and the last counts, as in kubectl{hint}",
                    place(&error)
                ));
                read(DuplicateKeyPolicy::LastWins)
            });
            yaml.map_err(|error| {
                let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                let hint = match source.text.contains("{{") {
                    true => ". If it is a chart's template, pipe `helm template` into `-f -`",
                    false => "",
                };
                ReadError { place: place(&error), cause: format!("not valid YAML or JSON: {cause}{hint}") }
            })
        })?;
        let mut documents = Vec::new();
        for (position, mut value) in values.into_iter().enumerate() {
            escape_names(&mut value);
            Self { source, path: vec![position.to_string()], value }.unpack(&mut documents)?;
        }
        Ok(documents)
    }

    fn unpack(mut self, documents: &mut Vec<Self>) -> Result<(), ReadError> {
        let item_kind = self.kind().strip_suffix("List").map(str::to_owned);
        let (step, items) = match &mut self.value {
            Value::Null => return Ok(()),
            Value::Array(items) => (None, std::mem::take(items)),
            Value::Object(fields)
                if item_kind.is_some() && fields.get("items").is_some_and(Value::is_array) =>
            {
                (
                    Some("items".to_owned()),
                    fields["items"].as_array_mut().map(std::mem::take).unwrap_or_default(),
                )
            }
            Value::Object(fields) => {
                // A Helm values file, say, is skipped. Only what looks like a manifest has to have a kind.
                let is_manifest =
                    ["apiVersion", "kind", "metadata", "spec"].iter().any(|key| fields.contains_key(*key));
                if is_manifest && self.kind().is_empty() {
                    return Err(self.error(&[], "the object has no kind"));
                }
                documents.extend(is_manifest.then_some(self));
                return Ok(());
            }
            _ => return Err(self.error(&[], "this is no Kubernetes object")),
        };
        for (position, mut value) in items.into_iter().enumerate() {
            // The API server leaves the kind out of the items of a typed list.
            if let (Some(fields), Some(kind)) = (value.as_object_mut(), &item_kind) {
                fields.entry("kind").or_insert(kind.as_str().into());
                fields.entry("apiVersion").or_insert(self.api_version().into());
            }
            let path = self.path.iter().cloned().chain(step.clone()).chain([position.to_string()]).collect();
            Self { source: self.source, path, value }.unpack(documents)?;
        }
        Ok(())
    }

    pub fn api_version(&self) -> &str {
        self.value["apiVersion"].as_str().unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub fn kind(&self) -> &str {
        self.value["kind"].as_str().unwrap_or_default()
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    pub fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// The kind, namespace and name, by which `kubectl apply` tells objects apart. Objects with a generated name all
    /// differ.
    pub fn identity(&self) -> (String, String, String) {
        let namespace = self.value["metadata"]["namespace"].as_str().unwrap_or("default");
        let unnamed = || format!("{}:{}", self.source.name, self.path.join("."));
        let name = Some(self.name()).filter(|name| !name.is_empty()).map_or_else(unnamed, str::to_owned);
        (self.kind().into(), namespace.into(), name)
    }

    pub fn read<T: de::DeserializeOwned>(&self) -> Result<T, ReadError> {
        if ["name", "generateName"].iter().all(|field| self.value["metadata"][field].is_null()) {
            return Err(self.error(&["metadata", "name"], "the object has no name"));
        }
        self.read_part(&self.value, <[String]>::to_vec)
    }

    /// Reads a value that was made from the object. `source` leads from a field of it back to the object's.
    pub fn read_part<T: de::DeserializeOwned>(
        &self,
        value: &Value,
        source: impl Fn(&[String]) -> Vec<String>,
    ) -> Result<T, ReadError> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let path = error.path().iter().map(|segment| match segment {
                Segment::Seq { index } => index.to_string(),
                other => other.to_string(),
            });
            let path = source(&path.collect_vec());
            self.error(
                &path.iter().map(String::as_str).collect_vec(),
                with_suggestion(error.inner().to_string()),
            )
        })
    }

    /// The value at the end of a path; null where there is none.
    pub fn at(&self, path: &[&str]) -> &Value {
        path.iter().fold(&self.value, |value, step| step.parse().map_or(&value[step], |at: usize| &value[at]))
    }

    /// Reads a number of pods, which an annotation has as text.
    pub fn count(&self, field: &Field) -> Result<usize, ReadError> {
        let count = field.value.to_string().trim_matches('"').trim().parse();
        count
            .map_err(|_| self.error(&field.steps(), format!("{} is not a whole number of pods", field.value)))
    }

    pub fn only_fields(&self, known: &[&str]) -> Result<(), ReadError> {
        let mut fields = self.value.as_object().into_iter().flatten();
        let Some((unknown, _)) = fields.find(|(field, _)| !known.contains(&field.as_str())) else {
            return Ok(());
        };
        let message = format!("unknown field `{unknown}`, expected one of `{}`", known.join("`, `"));
        Err(self.error(&[unknown], with_suggestion(message)))
    }

    /// An error at a field that is written as `spec.items[0]`.
    pub fn error_at(&self, field: &str, cause: impl fmt::Display) -> ReadError {
        self.error(&field.split(['.', '[', ']']).filter(|step| !step.is_empty()).collect_vec(), cause)
    }

    pub fn error(&self, field: &[&str], cause: impl fmt::Display) -> ReadError {
        let line =
            line_of(&self.source.text, self.path.iter().map(String::as_str).chain(field.iter().copied()));
        let place = self.source.name.clone() + &line.map(|line| format!(":{line}")).unwrap_or_default();
        let parts = [self.to_string().trim().to_owned(), dotted(field), cause.to_string()];
        ReadError { place, cause: parts.iter().filter(|part| !part.is_empty()).join(": ") }
    }
}

impl fmt::Display for Document<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())
    }
}

/// A path as people write it: `spec.containers[0].name`.
pub(super) fn dotted(path: &[&str]) -> String {
    let step =
        |step: &&str| if step.parse::<usize>().is_ok() { format!("[{step}]") } else { format!(".{step}") };
    path.iter().map(step).collect::<String>().trim_start_matches('.').into()
}

/// Names and keys are printed in the middle of sentences, where a line break could forge a verdict. Kubernetes
/// allows no control character in them, so nothing valid changes.
fn escape_names(value: &mut Value) {
    const NAMES: [&str; 7] = ["generateName", "groupName", "key", "kind", "name", "namespace", "nodeName"];
    let escape = |text: &str| printable(text).replace('\n', "\\n").replace('\t', "\\t");
    match value {
        Value::Array(items) => items.iter_mut().for_each(escape_names),
        Value::Object(fields) => {
            if fields.keys().any(|key| key.contains(char::is_control)) {
                *fields =
                    std::mem::take(fields).into_iter().map(|(key, value)| (escape(&key), value)).collect();
            }
            for (key, inner) in fields {
                match inner {
                    Value::String(text)
                        if NAMES.contains(&key.as_str()) && text.contains(char::is_control) =>
                    {
                        *text = escape(text);
                    }
                    _ => escape_names(inner),
                }
            }
        }
        _ => {}
    }
}

/// Turns serde's list of what it expected into the one name that was probably meant.
fn with_suggestion(message: String) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let Some(typed) = quoted.next().filter(|_| message.starts_with("unknown ")) else { return message };
    if typed.parse::<u64>().is_ok() {
        return format!(
            "unknown field `{typed}`; if it is the end of a number such as maxDF: 1,{typed}, write 1.{typed}"
        );
    }
    match nearest(typed, quoted) {
        Some(meant) => {
            format!("{}; did you mean `{meant}`?", message.split(", expected").next().unwrap_or(&message))
        }
        None => message,
    }
}
