//! What a replica reads and applies before it serves.

use std::time::Duration;

use k8s_openapi::{
    api::core::v1::ConfigMap, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tailgate_api::{keys, profile::SHIPPED_LABEL, units::Span};
use tailgate_certs::{Lifetimes, Source};
use tailgate_cluster::{describe_error, shipped};

use crate::{ServeError, status_of};

/// The part of the chart's ConfigMap that is read once.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TlsSettings {
    secret: String,
    /// Empty when someone else issues the certificate.
    hosts: Vec<String>,
    validity: Span,
    ca_validity: Span,
    #[serde(rename = "clientCA")]
    pub client_ca: String,
}

impl TlsSettings {
    pub fn source(&self, namespace: &str) -> Source {
        let (namespace, secret) = (namespace.to_owned(), self.secret.clone());
        if self.hosts.is_empty() {
            return Source::Secret { namespace, secret };
        }
        let lifetimes = Lifetimes { certificate: self.validity.0, authority: self.ca_validity.0 };
        Source::SelfManaged { namespace, secret, hosts: self.hosts.clone(), lifetimes }
    }
}

pub async fn tls_settings(client: &Client, namespace: &str) -> Result<TlsSettings, ServeError> {
    let failed = |cause| ServeError::Settings { namespace: namespace.into(), cause };
    let maps = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    // A new RoleBinding takes a moment to apply, and so does an API server that is restarting.
    let mut attempts = 1..10;
    let map = loop {
        match maps.get(keys::NAME).await {
            Ok(map) => break map,
            Err(_) if attempts.next().is_some() => tokio::time::sleep(Duration::from_secs(1)).await,
            Err(error) => return Err(failed(describe_error(&error))),
        }
    };
    let text = map.data.as_ref().and_then(|data| data.get("tls.json")).map_or("", String::as_str);
    serde_json::from_str(text).map_err(|error| failed(format!("tls.json: {error}")))
}

/// Helm installs CRDs but never upgrades them, so the server does.
pub async fn apply_crds(client: &Client) {
    for crd in tailgate_api::crds() {
        apply_or_warn::<CustomResourceDefinition>(client, &crd).await;
    }
}

/// Shows the built-in profiles to `kubectl get`. Their names are apart, so that they never overwrite a user's.
pub async fn apply_shipped_profiles(client: &Client) {
    fn as_shipped<K: Resource + Clone>(profile: &K) -> K {
        let mut profile = profile.clone();
        let name = profile.name_any();
        profile.meta_mut().name =
            Some(if name.contains("shipped") { name } else { format!("shipped.{name}") });
        profile.labels_mut().insert(SHIPPED_LABEL.into(), "true".into());
        profile
    }
    for profile in &shipped::profiles().gpus {
        apply_or_warn(client, &as_shipped(profile)).await;
    }
    for profile in shipped::profiles().workloads.iter().filter(|profile| shipped::is_for_pods(profile)) {
        apply_or_warn(client, &as_shipped(profile)).await;
    }
}

pub async fn apply<K>(client: &Client, object: &K) -> kube::Result<()>
where
    K: Resource<DynamicType = ()> + Clone + Serialize + DeserializeOwned + std::fmt::Debug,
{
    let (name, params) = (object.name_any(), PatchParams::apply(keys::NAME).force());
    Api::<K>::all(client.clone()).patch_metadata(&name, &params, &Patch::Apply(object)).await.map(drop)
}

async fn apply_or_warn<K>(client: &Client, object: &K)
where
    K: Resource<DynamicType = ()> + Clone + Serialize + DeserializeOwned + std::fmt::Debug,
{
    if let Err(error) = apply(client, object).await {
        tracing::warn!(kind = %K::kind(&()), name = object.name_any(), status = status_of(&error), %error, "cannot apply");
    }
}
