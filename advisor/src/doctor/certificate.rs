//! Whether the certificate in the Secret is in date, has the webhook's name, and is trusted by every webhook.

use std::net::IpAddr;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::{
    admissionregistration::v1::WebhookClientConfig,
    core::v1::{ConfigMap, Secret},
};
use kube::{Api, Client};
use serde_json::Value;
use tailgate_api::keys;
use x509_parser::{certificate::X509Certificate, extensions::GeneralName, pem::Pem};

use super::{Finding, Findings, Installed};

/// Tailgate and cert-manager both renew when a third of the lifetime is left. At a tenth, renewal has failed.
const OVERDUE: i64 = 10;

pub(super) async fn check(client: &Client, installed: &Installed) -> Findings {
    let namespace = &installed.install.namespace;
    let settings = Api::<ConfigMap>::namespaced(client.clone(), namespace).get(keys::NAME).await?;
    let tls = settings.data.and_then(|data| serde_json::from_str::<Value>(data.get("tls.json")?).ok());
    let name = tls.as_ref().and_then(|tls| tls["secret"].as_str()).unwrap_or("tailgate-tls");
    let secret = Api::<Secret>::namespaced(client.clone(), namespace).get_opt(name).await?;
    let chain = secret.and_then(|secret| secret.data?.remove("tls.crt")).unwrap_or_default();
    let hooks =
        installed.configuration.webhooks.iter().flatten().map(|hook| &hook.client_config).collect_vec();
    let fix = format!(
        "A running server renews its own certificate and writes the caBundle; `kubectl -n {namespace} logs \
         deploy/tailgate` tells why it has not. If the Secret is yours or cert-manager's, issue it again."
    );
    let problems = problems(&chain.0, &hooks, Timestamp::now()).into_iter();
    Ok(problems.map(|problem| Finding::new(format!("Secret {namespace}/{name}: {problem}."), &fix)).collect())
}

fn problems(chain: &[u8], hooks: &[&WebhookClientConfig], now: Timestamp) -> Vec<String> {
    let chain = blocks(chain);
    let chain = parsed(&chain);
    let Some(leaf) = chain.first() else { return vec!["it is missing, or holds no certificate".into()] };
    let (from, until) = (leaf.validity().not_before.timestamp(), leaf.validity().not_after.timestamp());
    let date = |second| Timestamp::from_second(second).unwrap_or_default();
    let mut problems = Vec::from_iter(match now.as_second() {
        now if now > until => Some(format!("the certificate expired at {}", date(until))),
        now if now < from => Some(format!("the certificate is not valid until {}", date(from))),
        now if (until - now) * OVERDUE < until - from => {
            Some(format!("the certificate expires at {}", date(until)))
        }
        _ => None,
    });
    for hook in hooks {
        let host = host(hook).filter(|host| !is_for(leaf, host));
        problems.extend(
            host.map(|host| format!("the certificate is not for {host}, which the API server calls")),
        );
        let bundle = blocks(hook.ca_bundle.as_ref().map_or(&[], |bundle| &bundle.0));
        let has_issued = |authority: &X509Certificate| {
            let is_issuer =
                |link: &X509Certificate| link.issuer() == authority.subject() || link == authority;
            authority.validity().not_after.timestamp() >= now.as_second() && chain.iter().any(is_issuer)
        };
        if !parsed(&bundle).iter().any(has_issued) {
            problems.push("a webhook's caBundle has no current authority that issued the certificate".into());
        }
    }
    problems.into_iter().unique().collect()
}

fn blocks(pem: &[u8]) -> Vec<Pem> {
    Pem::iter_from_buffer(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem))
        .map_while(Result::ok)
        .collect()
}

fn parsed(blocks: &[Pem]) -> Vec<X509Certificate<'_>> {
    blocks.iter().filter_map(|block| block.parse_x509().ok()).collect()
}

fn host(hook: &WebhookClientConfig) -> Option<String> {
    if let Some(service) = &hook.service {
        return Some(format!("{}.{}.svc", service.name, service.namespace));
    }
    Some(hook.url.as_ref()?.parse::<http::Uri>().ok()?.host()?.trim_matches(['[', ']']).into())
}

fn is_for(certificate: &X509Certificate, host: &str) -> bool {
    let names = certificate.subject_alternative_name().ok().flatten();
    names.iter().flat_map(|names| &names.value.general_names).any(|name| match (name, host.parse()) {
        (GeneralName::IPAddress(bytes), Ok(IpAddr::V4(address))) => *bytes == address.octets(),
        (GeneralName::IPAddress(bytes), Ok(IpAddr::V6(address))) => *bytes == address.octets(),
        (GeneralName::DNSName(name), Err(_)) => {
            let parent = host.split_once('.').map(|(_, parent)| parent);
            name.eq_ignore_ascii_case(host)
                || name.strip_prefix("*.").is_some_and(|name| Some(name) == parent)
        }
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use rcgen::{CertificateParams, DnType, KeyPair, date_time_ymd};

    use super::*;

    /// Self-signed, for the year 2030.
    fn certificate(host: &str) -> Vec<u8> {
        let mut params = CertificateParams::new([host.to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, host);
        (params.not_before, params.not_after) = (date_time_ymd(2030, 1, 1), date_time_ymd(2031, 1, 1));
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().pem().into_bytes()
    }

    #[test]
    fn each_fault_is_named() {
        let (ours, other) = (certificate("127.0.0.1"), certificate("*.example.test"));
        let cases: [(&[u8], &[u8], _, _, _); 9] = [
            (&ours, &ours, "127.0.0.1", "2030-06-01", ""),
            (&other, &other, "a.example.test", "2030-06-01", ""),
            (b"", &ours, "127.0.0.1", "2030-06-01", "holds no certificate"),
            (&ours, &ours, "127.0.0.1", "2029-06-01", "not valid until 2030-01-01"),
            (&ours, &ours, "127.0.0.1", "2030-12-20", "expires at 2031-01-01"),
            (&ours, &ours, "127.0.0.1", "2031-06-01", "expired at 2031-01-01"),
            (&ours, &ours, "[::1]", "2030-06-01", "not for ::1"),
            (&ours, &other, "127.0.0.1", "2030-06-01", "caBundle"),
            (&ours, b"", "127.0.0.1", "2030-06-01", "caBundle"),
        ];
        for (chain, bundle, host, day, expected) in cases {
            let (url, ca_bundle) =
                (Some(format!("https://{host}:8443/bind")), Some(ByteString(bundle.into())));
            let hook = WebhookClientConfig { url, ca_bundle, service: None };
            let found = problems(chain, &[&hook], format!("{day}T00:00:00Z").parse().unwrap()).join("; ");
            assert!(
                found.contains(expected) && found.is_empty() == expected.is_empty(),
                "{expected:?}: {found:?}"
            );
        }
    }
}
