//! A tenant cannot get past a budget, and the administrator's switches do what they say.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::json;
use tailgate_sandbox::{Identity, TestPod, assert_says, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::Cluster;

async fn guarded(values: serde_json::Value) -> Result<Cluster> {
    let cluster = Cluster::start(1, values).await?;
    cluster.set_budget("agent", json!({ "maxDF": 3 })).await?;
    cluster.place(&TestPod::agent("agent")).await?;
    Ok(cluster)
}

/// Binds a pod by hand, through one of the two resources that can.
async fn bind(cluster: &Cluster, pod: &str, path: &str) -> Result<String> {
    let binding = json!({ "apiVersion": "v1", "kind": "Binding", "metadata": { "name": pod }, "target": { "name": "gpu-1" } });
    let path = format!("/api/v1/namespaces/default/{path}");
    cluster.kubectl_with_input(&["create", "--raw", &path, "-f", "-"], &binding.to_string()).await
}

/// A client that trusts the server's CA, and is not the API server.
async fn caller(cluster: &Cluster, identity: Option<&Identity>) -> Result<reqwest::Client> {
    let configuration =
        kube::Api::<ValidatingWebhookConfiguration>::all(cluster.client()).get("tailgate").await?;
    let bundle = configuration
        .webhooks
        .unwrap_or_default()
        .remove(0)
        .client_config
        .ca_bundle
        .context("no caBundle")?;
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&bundle.0).flatten());
    let tls = rustls::ClientConfig::builder_with_provider(tailgate_certs::crypto_provider())
        .with_safe_default_protocol_versions()?;
    let tls = tls.with_root_certificates(roots);
    let tls = match identity {
        None => tls.with_no_client_auth(),
        Some(identity) => tls.with_client_auth_cert(
            vec![CertificateDer::from_pem_slice(identity.certificate_pem().as_bytes())?],
            PrivateKeyDer::from_pem_slice(identity.key_pem().as_bytes())?,
        )?,
    };
    Ok(reqwest::Client::builder().tls_backend_preconfigured(tls).build()?)
}

fn refusal(result: Result<String>) -> Result<String> {
    Ok(format!("{:#}", result.err().context("it was allowed")?))
}

#[tokio::test]
async fn a_tenant_cannot_get_past_a_budget() -> Result<()> {
    let cluster = guarded(json!({})).await?;
    let threat = ["would take default/agent"];

    let forged = TestPod::batch("forged")
        .annotate("tailgate.dev/verdict", "admitted")
        .annotate("tailgate.dev/predicted-df", "1");
    let created = cluster.create(&forged).await?;
    assert!(!created.metadata.annotations.unwrap_or_default().contains_key("tailgate.dev/predicted-df"));
    cluster.held("forged").await?;
    let marker = cluster.markers().await?.remove(0);
    cluster.pods("tailgate").delete(&marker.metadata.name.unwrap_or_default(), &Default::default()).await?;
    cluster.kubectl(&["annotate", "--overwrite", "pod", "forged", "tailgate.dev/verdict=admitted"]).await?;
    cluster.held("forged").await?;

    cluster.create(&TestPod::batch("own").spec("schedulerName", "mine")).await?;
    assert_says(&refusal(bind(&cluster, "own", "pods/own/binding").await)?, &threat);
    assert_says(&refusal(bind(&cluster, "own", "bindings").await)?, &threat);

    // Light when it is created, heavy when it is bound.
    let light = |name: &str| TestPod::gpu(name).class("fft", "max");
    cluster.create(&light("turncoat").spec("schedulerName", "mine")).await?;
    cluster.kubectl(&["label", "--overwrite", "pod", "turncoat", "tailgate.dev/class=gemm8k"]).await?;
    assert_says(&refusal(bind(&cluster, "turncoat", "bindings").await)?, &threat);

    // A pod with a marker's labels closes nothing, because it is not in our namespace.
    let mut impostor = TestPod::cpu("impostor").spec("nodeName", "gpu-1");
    impostor.0["metadata"]["labels"] = json!(marker.metadata.labels);
    cluster.create(&impostor).await?;
    cluster.place(&light("light").label("app", "light")).await?;
    for edit in [
        ["label", "tailgate.dev/class=gemm8k"],
        ["label", "tailgate.dev/class-"],
        ["annotate", "tailgate.dev/contexts=16"],
    ] {
        assert_says(
            &refusal(cluster.kubectl(&[edit[0], "--overwrite", "pod", "light", edit[1]]).await)?,
            &threat,
        );
    }
    let through_status = r#"{"metadata": {"labels": {"tailgate.dev/class": "gemm8k"}}}"#;
    let patched = cluster
        .kubectl(&["patch", "pod", "light", "--subresource=status", "--type=merge", "-p", through_status])
        .await;
    assert_says(&refusal(patched)?, &threat);
    cluster.kubectl(&["annotate", "--overwrite", "pod", "light", "tailgate.dev/rate=20"]).await?;
    cluster.delete("agent").await?;
    cluster.bound("forged").await?;
    Ok(())
}

#[tokio::test]
async fn the_server_has_little_power_and_refuses_bad_requests_quickly() -> Result<()> {
    let cluster = guarded(json!({ "reservationTimeout": "2s" })).await?;
    let as_server = "--as=system:serviceaccount:tailgate:tailgate";
    for denied in [
        ["get", "secrets", "-n=default"],
        ["list", "secrets", "-n=tailgate"],
        ["delete", "pods", "-n=default"],
        ["create", "pods/eviction", "-n=default"],
    ] {
        let (verb, resource) = (denied[0], denied[1].replace("/", " --subresource="));
        let arguments: Vec<_> = ["auth", "can-i", verb]
            .into_iter()
            .chain(resource.split(' '))
            .chain([denied[2], as_server])
            .collect();
        assert!(cluster.kubectl(&arguments).await.is_err(), "the server may {denied:?}");
    }
    let image = r#"{"spec": {"containers": [{"name": "main", "image": "other"}]}}"#;
    assert_says(
        &refusal(cluster.kubectl(&["patch", "pod", "agent", "-p", image, as_server]).await)?,
        &["changes nothing of a spec"],
    );

    cluster
        .kubectl(&["label", "namespace", "tailgate", "pod-security.kubernetes.io/enforce=restricted"])
        .await?;
    cluster.create(&TestPod::batch("batch")).await?;
    cluster.held("batch").await?;
    assert_eq!(cluster.markers().await?.len(), 1, "a marker passes the restricted level");

    let address = cluster.server.as_ref().context("no server")?.address;
    let client = caller(&cluster, None).await?;
    let post = async |body: String| {
        Ok::<_, anyhow::Error>(client.post(format!("https://{address}/validate")).body(body).send().await?)
    };
    assert_eq!(post("{".into()).await?.status(), 400);
    let nested = format!(
        r#"{{"request": {{"object": {{"spec": {{"affinity": {{"podAntiAffinity": {{"requiredDuringSchedulingIgnoredDuringExecution": {}"#,
        "[".repeat(100_000)
    );
    assert_eq!(post(nested).await?.status(), 400);
    // The refusal may come while the body is still being sent.
    assert!(post(" ".repeat(8 << 20)).await.map_or(true, |response| response.status() == 413));
    let mut silent = tokio::net::TcpStream::connect(address).await?;
    silent.write_all(&[0x16]).await?;
    assert_eq!(silent.read(&mut [0]).await.unwrap_or(0), 0, "a caller that falls silent is hung up on");

    let mut ghost = TestPod::agent("ghost").spec("nodeName", "gpu-1");
    ghost.0["metadata"]["uid"] = "forged".into();
    let review = json!({ "request": { "uid": "1", "operation": "CREATE", "namespace": "default", "object": ghost.0 } });
    assert_eq!(
        post(review.to_string()).await?.json::<serde_json::Value>().await?["response"]["allowed"],
        true
    );
    eventually("the forged reservation has ended", || async {
        ensure!(!cluster.ledgers().get("gpu-1").await?.data.to_string().contains("ghost"));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn huge_reviews_take_little_memory_however_many_come() -> Result<()> {
    let cluster = Cluster::start(1, json!({})).await?;
    let (server, client) = (cluster.server.as_ref().context("no server")?, caller(&cluster, None).await?);
    let review = |terms: usize| {
        let terms = vec![r#"{"topologyKey":"a"}"#; terms].join(",");
        let affinity =
            json!({ "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": ["TERMS"] } });
        let pod = TestPod::gpu("huge").spec("affinity", affinity).0;
        let review = json!({ "request": { "uid": "1", "operation": "CREATE", "namespace": "default", "object": pod } });
        review.to_string().replace(r#""TERMS""#, &terms)
    };
    let post = async |body: &String| {
        let sent =
            client.post(format!("https://{}/mutate", server.address)).body(body.clone()).send().await?;
        Ok::<_, anyhow::Error>(sent.json::<serde_json::Value>().await?["response"].take())
    };
    let peak_mib = || -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.id()))?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(kib.context("no peak")?.trim().parse::<u64>()? >> 10)
    };
    post(&review(1)).await?;
    let (before, large, too_large) = (peak_mib()?, review(70_000), review(300_000));
    let answer = post(&large).await?;
    assert!(answer["allowed"] == true && answer.to_string().len() < 4096, "{answer}");
    assert_says(post(&too_large).await?, &["at most 100000 objects"]);
    // Those that wait too long get an error.
    futures::future::join_all([&large, &too_large].repeat(8).into_iter().map(post)).await;
    let grown = peak_mib()? - before;
    assert!(grown < 128, "the server grew by {grown} MiB");
    Ok(())
}

#[tokio::test]
async fn pods_that_never_exist_hold_one_place_for_seconds() -> Result<()> {
    let cluster = Cluster::start(1, json!({})).await?;
    cluster.add_namespace("other").await?;
    cluster.kubectl(&["create", "quota", "none", "--hard=pods=0"]).await?;
    let used = json!({ "status": { "hard": { "pods": "0" }, "used": { "pods": "0" } } }).to_string();
    cluster.kubectl(&["patch", "quota", "none", "--subresource=status", "--type=merge", "-p", &used]).await?;
    let pinned = TestPod::gpu("pinned").label("app", "pinned").spec("nodeName", "gpu-1");
    let places = async || -> Result<usize> {
        let ledger = cluster.ledgers().get("gpu-1").await?;
        Ok(ledger.data["spec"]["tenants"].as_array().map_or(0, Vec::len))
    };
    for _ in 0..3 {
        assert_says(cluster.refusal(&pinned).await?, &["exceeded quota"]);
    }
    assert_eq!(places().await?, 1);
    eventually("the place is given up", async || {
        ensure!(places().await? == 0);
        Ok(())
    })
    .await?;

    cluster.workload("Deployment", &pinned, json!({ "replicas": 4 })).await?;
    let events = ["get", "events", "--field-selector=reason=FailedCreate"];
    eventually("a retry is turned away", async || {
        ensure!(cluster.kubectl(&events).await?.contains("does not exist yet"));
        Ok(())
    })
    .await?;
    assert!(places().await? <= 1);
    cluster
        .place(&TestPod::gpu("whole").namespace("other").annotate("tailgate.dev/gpu-memory", "100%"))
        .await
        .map(drop)
}

#[tokio::test]
async fn the_administrator_can_audit_exempt_bound_and_hide() -> Result<()> {
    let cluster = guarded(json!({ "exempt": { "namespaces": ["free"] } })).await?;
    for namespace in ["other", "free"] {
        cluster.add_namespace(namespace).await?;
    }
    let held = cluster
        .create(&TestPod::batch("batch").namespace("other"))
        .await?
        .metadata
        .annotations
        .unwrap_or_default();
    let explanation = &held["tailgate.dev/explanation"];
    assert_says(explanation, &["would take a pod of another namespace over its budget."]);
    assert!(
        ["agent", "p99", "DF", "allows"].iter().all(|secret| !explanation.contains(secret)),
        "{explanation}"
    );
    cluster.pods("other").delete("batch", &Default::default()).await?;

    cluster.place(&TestPod::batch("batch").namespace("free")).await?;
    cluster.marked("agent", "over-budget").await?;
    cluster.install(json!({ "strictestBudget": { "*": { "maxDF": 40 } } })).await?;
    assert_says(&cluster.marked("agent", "admitted").await?, &["allows 40"]);
    let status = cluster.budget_status("agent", "WithinBudget").await?;
    assert_says(status.to_string(), &["that bound applies"]);

    cluster.install(json!({ "mode": "Audit" })).await?;
    cluster.set_budget("agent", json!({ "maxDF": 3, "action": "Reject" })).await?;
    cluster.explained("agent", "audit mode").await?;
    cluster.place(&TestPod::batch("audited")).await?;
    assert_says(&cluster.marked("audited", "over-budget").await?, &["audit mode"]);
    Ok(())
}

#[tokio::test]
async fn with_a_client_ca_only_its_certificates_are_answered() -> Result<()> {
    let (trusted, stranger) = (Identity::generate()?, Identity::generate()?);
    let cluster = Cluster::start(0, json!({ "webhook": { "clientCA": trusted.certificate_pem() } })).await?;
    let url = format!("https://{}/validate", cluster.server.as_ref().context("no server")?.address);
    for (identity, is_answered) in [(Some(&trusted), true), (Some(&stranger), false), (None, false)] {
        let sent = caller(&cluster, identity).await?.post(&url).body("{}").send().await;
        assert_eq!(sent.is_ok(), is_answered, "{sent:?}");
    }
    Ok(())
}
