//! The HTTPS listener: limits on slow callers, and a shutdown that drops no request.

use std::{sync::Arc, time::Duration};

use axum::Router;
use hyper::service::{Service, service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, pem::PemObject},
    server::{ResolvesServerCert, WebPkiClientVerifier},
};
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How long a caller has for the handshake, and then again for the head of its first request.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the 90 s for which the API server keeps an idle connection, so that it is the one to close it.
const IDLE: Duration = Duration::from_secs(120);
/// How long the requests in flight have at shutdown.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(15);

/// `client_ca` is PEM. Unless it is empty, callers need a certificate that it has signed.
pub fn config(certificate: Arc<dyn ResolvesServerCert>, client_ca: &str) -> Result<ServerConfig, String> {
    let provider = tailgate_certs::crypto_provider();
    let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let builder = if client_ca.trim().is_empty() {
        builder.with_no_client_auth()
    } else {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(client_ca.as_bytes()).flatten());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build();
        builder.with_client_cert_verifier(verifier.map_err(|error| format!("webhook.clientCA: {error}"))?)
    };
    let mut config = builder.with_cert_resolver(certificate);
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// Serves until `stop`, and then until the requests in flight are answered.
pub async fn serve(listener: TcpListener, config: ServerConfig, router: Router, stop: CancellationToken) {
    let (acceptor, connections) = (TlsAcceptor::from(Arc::new(config)), TaskTracker::new());
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => {
                drop(connections.spawn(connection(stream, acceptor.clone(), router.clone(), stop.clone())))
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    connections.close();
    let _ = timeout(SHUTDOWN_TIMEOUT, connections.wait()).await;
}

async fn connection(stream: TcpStream, acceptor: TlsAcceptor, router: Router, stop: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let Ok(Ok(stream)) = timeout(FIRST_REQUEST_TIMEOUT, acceptor.accept(stream)).await else { return };
    let (routes, has_request) = (TowerToHyperService::new(router), CancellationToken::new());
    let service = service_fn(|request| {
        has_request.cancel();
        routes.call(request)
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(IDLE);
    let served = builder.serve_connection(TokioIo::new(stream), service);
    tokio::pin!(served);
    tokio::select! {
        _ = &mut served => {}
        Some(()) = has_request.run_until_cancelled(sleep(FIRST_REQUEST_TIMEOUT)) => {}
        () = stop.cancelled() => {
            served.as_mut().graceful_shutdown();
            let _ = served.await;
        }
    }
}
