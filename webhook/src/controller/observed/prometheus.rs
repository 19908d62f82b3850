//! One instant query against Prometheus's HTTP API. Its errors end up in a status that tenants read, so they
//! leave out the URL, which may hold a password.

use std::{collections::HashMap, error::Error, time::Duration};

use itertools::Itertools;
use reqwest::{Client, ClientBuilder, Url, redirect::Policy};
use serde::Deserialize;
use tailgate_api::budget::{Buckets, Observe};

use super::credentials::Credentials;

const TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_ANSWER: usize = 16 << 20;

pub struct Prometheus {
    /// As the settings have it.
    pub url: String,
    endpoint: Result<(Client, Url), String>,
    credentials: Credentials,
}

#[derive(Deserialize)]
struct Answer {
    data: Option<Data>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: HashMap<String, String>,
    /// The time, and the value as text.
    value: (f64, String),
}

impl Prometheus {
    pub fn new(url: &str) -> Self {
        Self { url: url.into(), endpoint: endpoint(url.trim()), credentials: Credentials::mounted() }
    }

    /// By pod name.
    pub async fn buckets(
        &self,
        observe: &Observe,
        namespace: &str,
    ) -> Result<HashMap<String, Buckets>, String> {
        let series = self.query(&observe.query(namespace)?).await?;
        let bucket = |Series { mut metric, value: (_, count) }| {
            Some((metric.remove("pod")?, (metric.get("le")?.parse().ok()?, count.parse().ok()?)))
        };
        let pods = series.into_iter().filter_map(bucket).into_group_map().into_iter();
        Ok(pods.filter_map(|(pod, buckets)| Some((pod, Buckets::new(observe.unit, buckets)?))).collect())
    }

    async fn query(&self, query: &str) -> Result<Vec<Series>, String> {
        let (mut client, mut url) = self.endpoint.clone()?;
        if let Some(authorities) = self.credentials.authorities()? {
            client = builder().tls_certs_only(authorities).build().map_err(describe)?;
        }
        let timeout = format!("{}s", TIMEOUT.as_secs());
        url.query_pairs_mut().append_pair("query", query).append_pair("timeout", &timeout);
        let mut response =
            client.get(url).headers(self.credentials.headers()?).send().await.map_err(describe)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(describe)? {
            body.extend(chunk);
            if body.len() > LARGEST_ANSWER {
                return Err(format!("Prometheus's answer is over {} MiB", LARGEST_ANSWER >> 20));
            }
        }
        match serde_json::from_slice(&body) {
            Ok(Answer { data: Some(data), error: None }) => Ok(data.result),
            Ok(Answer { error: Some(error), .. }) => {
                Err(format!("Prometheus refuses the query: {}", error.chars().take(300).collect::<String>()))
            }
            _ => Err(format!("prometheus.url answers {}, and not with a query's result", response.status())),
        }
    }
}

fn endpoint(url: &str) -> Result<(Client, Url), String> {
    if url.is_empty() {
        return Err("No Prometheus is configured: the chart value prometheus.url is empty".into());
    }
    let malformed = || "prometheus.url is not a URL such as http://prometheus.monitoring:9090".to_owned();
    let mut url =
        Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(malformed)?;
    url.path_segments_mut().map_err(|()| malformed())?.pop_if_empty().extend(["api", "v1", "query"]);
    // An error only says that a provider is installed already.
    let _ = rustls::crypto::CryptoProvider::clone(&tailgate_certs::crypto_provider()).install_default();
    // Plain HTTP must also work where there are no CA certificates.
    let builder = if url.scheme() == "http" { builder().tls_certs_only([]) } else { builder() };
    Ok((builder.build().map_err(describe)?, url))
}

/// A redirect could carry the credentials elsewhere.
fn builder() -> ClientBuilder {
    Client::builder().timeout(TIMEOUT).redirect(Policy::none())
}

fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return format!("Prometheus did not answer within {} s", TIMEOUT.as_secs());
    }
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    format!("Prometheus cannot be reached: {}", causes.last().unwrap_or(&error))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use axum::{Json, Router, routing::get};
    use http::HeaderMap;
    use serde_json::json;
    use tailgate_sandbox::{HttpsServer, Identity};

    use super::*;

    #[tokio::test]
    async fn each_query_has_the_token_headers_and_authority_of_the_moment() {
        let echo = async |headers: HeaderMap| {
            let [token, tenant] =
                ["authorization", "x-scope-orgid"].map(|name| headers.get(name)?.to_str().ok());
            Json(json!({ "error": format!("{token:?} {tenant:?}") }))
        };
        let (identity, folder) = (Identity::generate().unwrap(), tempfile::tempdir().unwrap());
        let router = Router::new().route("/api/v1/query", get(echo));
        let server = HttpsServer::start(identity.server_config().unwrap(), router).await.unwrap();
        let credentials = Credentials { folder: Some(folder.path().into()) };
        let prometheus =
            Prometheus { credentials, ..Prometheus::new(&format!("https://{}", server.address)) };
        for (file, text, expected) in [
            ("headers", "\u{feff}# Mimir\r\n\r\nX-Scope-OrgID: team\r\n", "cannot be reached"),
            ("ca.crt", "none", "ca.crt of prometheus.credentials cannot be used"),
            ("ca.crt", &identity.certificate_pem(), r#"None Some("team")"#),
            ("token", "first\n", r#"Some("Bearer first") Some("team")"#),
            ("token", "second", "Bearer second"),
            ("headers", "\nsecret", "line 2 is not `Name: value`"),
        ] {
            fs::write(folder.path().join(file), text).unwrap();
            let answer = prometheus.query("up").await.err().unwrap();
            assert!(answer.contains(expected), "{answer}");
        }
    }
}
