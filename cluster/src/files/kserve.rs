//! Gives the model of an InferenceService what KServe would take from its ServingRuntime.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{document::Document, requests};

const GROUP: &str = "serving.kserve.io";
/// The program of the runtime that KServe ships for a format, where it takes a share of the GPU's memory.
const SHIPPED: [(&str, &str); 3] = [
    ("huggingface", "huggingfaceserver"),
    ("vllm", "huggingfaceserver"),
    ("tensorflow", "tensorflow_model_server"),
];

struct Runtime {
    /// `None` for a ClusterServingRuntime.
    namespace: Option<String>,
    name: String,
    spec: Value,
}

/// Returns a warning for each service whose GPU may be in a runtime that is missing.
pub(super) fn apply_runtimes(documents: &mut [Document]) -> Vec<String> {
    let mut warnings = Vec::new();
    let runtime = |document: &Document| {
        let is_local = document.is(GROUP, "ServingRuntime");
        (is_local || document.is(GROUP, "ClusterServingRuntime")).then(|| Runtime {
            namespace: is_local.then(|| document.identity().1),
            name: document.name().into(),
            spec: document.value["spec"].clone(),
        })
    };
    let runtimes =
        documents.iter().filter_map(runtime).filter(|it| it.spec["disabled"] != true).collect_vec();
    for service in documents.iter_mut().filter(|document| document.is(GROUP, "InferenceService")) {
        let (namespace, title) = (service.identity().1, service.to_string());
        let asks_for_gpu = !requests::within(service).is_empty();
        let Some(predictor) = service.value.pointer_mut("/spec/predictor") else { continue };
        // The older way to write a model names its format in the key.
        let keys = ["model", "huggingface", "tensorflow"];
        let Some(key) = keys.into_iter().find(|key| predictor[key].is_object()) else { continue };
        let format = predictor[key]["modelFormat"]["name"].as_str().unwrap_or(key).to_ascii_lowercase();
        let in_reach = runtimes.iter().filter(|it| it.namespace.as_ref().is_none_or(|own| *own == namespace));
        let chosen = match predictor[key]["runtime"].as_str() {
            Some(name) => in_reach.filter(|it| it.name == name).max_by_key(|it| it.namespace.is_some()),
            None => in_reach
                .filter_map(|it| Some((it, it.priority_for(&format)?)))
                .max_by_key(|(it, priority)| (it.namespace.is_some(), *priority))
                .map(|(it, _)| it),
        };
        // The runtimes that KServe ships ask for no GPU.
        let named = predictor[key]["runtime"].as_str().filter(|name| !name.starts_with("kserve-"));
        warnings.extend(named.filter(|_| chosen.is_none() && !asks_for_gpu).map(|name| {
            format!(
                "{title} is skipped: it asks for no GPU itself, and its runtime {name} is not among the files"
            )
        }));
        if let Some(Runtime { spec, .. }) = chosen {
            let mut containers = spec["containers"].as_array().into_iter().flatten();
            let container = containers.find(|container| container["name"] == "kserve-container");
            fill(
                &mut predictor[key],
                container.unwrap_or(&Value::Null),
                &["image", "command", "args", "env", "resources"],
            );
            fill(predictor, spec, &["nodeSelector", "tolerations", "affinity"]);
        } else if let Some((_, program)) = SHIPPED.iter().find(|(known, _)| *known == format) {
            fill(&mut predictor[key], &json!({ "args": [program] }), &["args"]);
        }
    }
    warnings
}

impl Runtime {
    /// `None` unless KServe may pick the runtime for the format by itself.
    fn priority_for(&self, format: &str) -> Option<i64> {
        let is_it = |known: &&Value| {
            known["autoSelect"] == true
                && known["name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(format))
        };
        Some(
            self.spec["supportedModelFormats"].as_array()?.iter().find(is_it)?["priority"]
                .as_i64()
                .unwrap_or(0),
        )
    }
}

/// The service's own values win. In a list they come last, except in a command, which they replace.
fn fill(own: &mut Value, runtime: &Value, fields: &[&str]) {
    for field in fields.iter().filter(|field| !runtime[field].is_null()) {
        match (&mut own[field], &runtime[field]) {
            (Value::Array(items), Value::Array(first)) if *field != "command" => {
                drop(items.splice(..0, first.clone()))
            }
            (inner @ Value::Object(_), whole @ Value::Object(entries)) => {
                fill(inner, whole, &entries.keys().map(String::as_str).collect_vec());
            }
            (inner @ Value::Null, value) => *inner = value.clone(),
            _ => {}
        }
    }
}
