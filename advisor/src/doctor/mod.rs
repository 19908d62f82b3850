//! Finds what is wrong with a cluster or an install, and says how to fix it. It changes nothing.
//!
//! A check that could not run says so; it never counts as passed.

mod certificate;
mod choosing;
mod controller;
mod kueue;
mod lending;
mod markers;
mod offline;
mod pods;
mod rights;
mod values;
mod webhook;

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::{Api, Client};
use serde::Serialize;
use tailgate_api::keys;
use tailgate_cluster::Install;

use crate::Advisor;

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub findings: Vec<Finding>,
    /// Why it did not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// It has found something that the administrator may have chosen.
    Warning,
    Failed,
    Skipped,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub problem: String,
    pub fix: String,
}

/// Why a check did not run.
#[derive(Debug, Clone)]
struct Skipped(String);

type Findings = Result<Vec<Finding>, Skipped>;

impl From<kube::Error> for Skipped {
    fn from(error: kube::Error) -> Self {
        Self(tailgate_cluster::describe_error(&error))
    }
}

impl Finding {
    fn new(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { problem: problem.into(), fix: fix.into() }
    }
}

impl Check {
    fn only_warning(self) -> Self {
        Self { status: if self.status == Status::Failed { Status::Warning } else { self.status }, ..self }
    }

    fn new(name: &'static str, findings: Findings) -> Self {
        match findings {
            Ok(findings) if findings.is_empty() => Self { name, status: Status::Ok, findings, skipped: None },
            Ok(findings) => Self { name, status: Status::Failed, findings, skipped: None },
            Err(Skipped(why)) => {
                Self { name, status: Status::Skipped, findings: Vec::new(), skipped: Some(why) }
            }
        }
    }
}

/// Tailgate as its validating webhook configuration shows it.
struct Installed {
    install: Install,
    configuration: ValidatingWebhookConfiguration,
}

impl Advisor {
    /// Every check. Without a client, those that need more than manifests are skipped.
    pub async fn doctor(&self, client: Option<&Client>) -> Vec<Check> {
        let client = client.ok_or(Skipped("it needs a live cluster".into()));
        let found = async {
            let api = Api::<ValidatingWebhookConfiguration>::all(client.clone()?.clone());
            let configuration = api.get_opt(keys::NAME).await?;
            Ok(configuration
                .map(|configuration| Installed { install: Install::of(&configuration), configuration }))
        };
        let found: Result<_, Skipped> = found.await;
        let found = found.as_ref().map(Option::as_ref).map_err(Skipped::clone);
        let installed = || found.clone()?.ok_or(Skipped("tailgate is not installed".into()));
        let pods = async { pods::Scan::run(self, client.clone()?, found.clone()?).await }.await;

        vec![
            Check::new("install", found.clone().map(webhook::install)),
            Check::new("webhook", async { webhook::reach(self, client.clone()?, installed()?).await }.await),
            Check::new(
                "certificate",
                async { certificate::check(client.clone()?, installed()?).await }.await,
            ),
            Check::new("leader", async { controller::leader(client.clone()?, installed()?).await }.await),
            Check::new("rights", async { rights::check(self, client.clone()?, installed()?).await }.await),
            Check::new(
                "definitions",
                async { controller::definitions(installed().and(client.clone())?).await }.await,
            ),
            Check::new("markers", async { markers::check(self, client.clone()?, installed()?).await }.await),
            Check::new("values", async { values::check(client.clone()?, installed()?).await }.await)
                .only_warning(),
            Check::new("objects", Ok(offline::objects(self))),
            Check::new("profiles", Ok(offline::profiles(self))),
            Check::new("stale", Ok(offline::stale(self))),
            Check::new("drivers", Ok(offline::drivers(self))),
            Check::new("labels", Ok(offline::labels(self))),
            Check::new("budgets", Ok(offline::budgets(self))),
            Check::new("steering", installed().and(pods.clone()).map(|pods| pods.unsteered())),
            Check::new("stowaways", pods.map(|pods| pods.stowaways())),
            Check::new("quotas", async { pods::quotas(self, client.clone()?, found.clone()?).await }.await),
            Check::new("kueue", async { kueue::check(self, client.clone()?).await }.await),
            Check::new("choosing", async { choosing::check(self, client.clone()?).await }.await),
            Check::new("lending", Ok(lending::check(self))).only_warning(),
        ]
    }

    /// Tailgate steers the pods of this namespace, and it is not left out of this examination.
    fn examines(&self, installed: Option<&Installed>, namespace: &str) -> bool {
        self.shows_namespace(namespace) && !self.is_exempt(installed, namespace)
    }

    fn is_exempt(&self, installed: Option<&Installed>, namespace: &str) -> bool {
        installed.is_some_and(|installed| installed.install.namespace == namespace)
            || self.world.rules.settings().exempt.namespaces.iter().any(|exempt| exempt == namespace)
    }
}
