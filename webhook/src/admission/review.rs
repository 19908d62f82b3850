//! AdmissionReview on the wire, with only the fields that we read.
//!
//! kube's own types would write a patch as an array of numbers, which is well over twice as long as its base64.
//! Every GPU pod gets a patch, and that may hold an explanation of kilobytes.

use base64::{Engine, engine::general_purpose::STANDARD};
use json_patch::Patch;
use serde::{Deserialize, Serialize};
use tailgate_cluster::{object::PodObject, watch::Watched};

#[derive(Deserialize)]
pub struct Review<T> {
    pub request: Request<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<T> {
    pub uid: String,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub name: String,
    pub operation: String,
    #[serde(default)]
    pub sub_resource: String,
    pub dry_run: Option<bool>,
    #[serde(default)]
    pub user_info: UserInfo,
    pub object: Option<T>,
    pub old_object: Option<T>,
    /// About the most bytes that the objects take.
    #[serde(skip)]
    pub memory: usize,
}

#[derive(Default, Deserialize)]
pub struct UserInfo {
    #[serde(default)]
    pub username: String,
}

impl<T> Request<T> {
    pub fn is_dry_run(&self) -> bool {
        self.dry_run == Some(true)
    }
}

impl Request<PodObject> {
    /// Fills in what the objects leave out: the namespace, and what their claims ask for.
    pub fn resolve(&mut self, watched: &Watched) {
        for object in [&mut self.object, &mut self.old_object].into_iter().flatten() {
            object.metadata.0.namespace = Some(self.namespace.clone())
                .filter(|name| !name.is_empty())
                .or(object.metadata.0.namespace.take());
            watched.resolve(object, &[]);
        }
    }

    pub fn creates_pod(&self) -> bool {
        self.operation == "CREATE" && self.sub_resource.is_empty()
    }
}

#[derive(Debug, Default)]
pub struct Answer {
    outcome: Outcome,
    patch: Option<Patch>,
    warnings: Vec<String>,
}

#[derive(Debug, Default)]
enum Outcome {
    #[default]
    Allowed,
    /// Allowed although it could not be judged in time. A warning says so.
    Unjudged,
    Refused(String),
    /// Refused because it could not be judged.
    Failed(String),
}

impl Answer {
    pub fn allow() -> Self {
        Self::default()
    }

    pub fn unjudged() -> Self {
        Self { outcome: Outcome::Unjudged, ..Self::default() }
    }

    pub fn refuse(message: impl Into<String>) -> Self {
        Self { outcome: Outcome::Refused(message.into()), ..Self::default() }
    }

    pub fn failed(cause: impl std::fmt::Display) -> Self {
        let message =
            format!("tailgate could not check this against the GPU budgets, because {cause}; try again");
        Self { outcome: Outcome::Failed(message), ..Self::default() }
    }

    pub fn patched(self, patch: Patch) -> Self {
        Self { patch: Some(patch).filter(|patch| !patch.is_empty()), ..self }
    }

    /// A warning travels in an HTTP header, so it becomes one line.
    pub fn warning(mut self, warnings: impl IntoIterator<Item = String>) -> Self {
        let one_line = |text: String| itertools::join(text.split_whitespace(), " ");
        self.warnings.extend(warnings.into_iter().map(|text| format!("tailgate: {}", one_line(text))));
        self
    }

    pub fn refusal(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Refused(message) | Outcome::Failed(message) => Some(message),
            Outcome::Allowed | Outcome::Unjudged => None,
        }
    }

    pub fn outcome(&self) -> &'static str {
        match self.outcome {
            Outcome::Allowed => "allowed",
            Outcome::Unjudged => "unjudged",
            Outcome::Refused(_) => "refused",
            Outcome::Failed(_) => "failed",
        }
    }

    pub fn log(&self) {
        match &self.outcome {
            Outcome::Allowed => tracing::debug!("allowed"),
            Outcome::Unjudged => tracing::info!("allowed, to be judged when it is bound"),
            Outcome::Refused(reason) => tracing::info!(reason, "refused"),
            Outcome::Failed(reason) => tracing::warn!(reason, "failed"),
        }
    }

    pub fn encode(&self, uid: &str) -> Vec<u8> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Reply<'a> {
            api_version: &'a str,
            kind: &'a str,
            response: Response<'a>,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Response<'a> {
            uid: &'a str,
            allowed: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            status: Option<serde_json::Value>,
            #[serde(skip_serializing_if = "Option::is_none")]
            patch_type: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            patch: Option<String>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            warnings: &'a [String],
        }
        let (code, reason) = if matches!(self.outcome, Outcome::Failed(_)) {
            (503, "ServiceUnavailable")
        } else {
            (403, "Forbidden")
        };
        let response = Response {
            uid,
            allowed: self.refusal().is_none(),
            status: self
                .refusal()
                .map(|message| serde_json::json!({ "code": code, "reason": reason, "message": message })),
            patch_type: self.patch.as_ref().map(|_| "JSONPatch"),
            patch: self.patch.as_ref().map(|patch| STANDARD.encode(to_json(patch))),
            warnings: &self.warnings,
        };
        to_json(&Reply { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response })
    }
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("every key is a string")
}
