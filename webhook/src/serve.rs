//! One replica's life: start, serve, drain.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use kube::Config;
use tailgate_certs::Serving;
use tailgate_cluster::{
    ConnectError, connect, eviction::EvictionClient, ledgers::LedgerClient, watch::Watched,
};
use tailgate_model::Predictor;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::Semaphore,
};
use tokio_util::sync::CancellationToken;

use crate::{
    Server, admission, controller, events, metrics::Metrics, probes::Probes, reach, startup, switch, tls,
};

pub struct Options {
    pub namespace: String,
    pub listen: SocketAddr,
    pub probe_listen: SocketAddr,
    /// How long it keeps answering after it was told to stop, while the Service forgets it.
    pub drain: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("cannot handle signals: {0}")]
    Signals(io::Error),
    #[error(
        "cannot read the ConfigMap {namespace}/tailgate: {cause}; is the chart installed in that namespace?"
    )]
    Settings { namespace: String, cause: String },
    #[error("cannot get a serving certificate: {0}")]
    Certificate(String),
    #[error("cannot set up TLS: {0}")]
    Tls(String),
}

/// Serves until SIGTERM or SIGINT.
pub async fn serve(config: Config, options: Options) -> Result<(), ServeError> {
    let mut terminate = signal(SignalKind::terminate()).map_err(ServeError::Signals)?;
    let told_to_stop = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    };
    tokio::pin!(told_to_stop);
    let listen =
        async |address| TcpListener::bind(address).await.map_err(|error| ServeError::Listen(address, error));
    let probes = Arc::new(Probes::default());
    tokio::spawn(probes.clone().serve(listen(options.probe_listen).await?));

    let (server, serving, tls_config) = tokio::select! {
        started = start(config, &options.namespace, &probes) => started?,
        () = &mut told_to_stop => return Ok(()),
    };
    // Only now, so that no review is ever answered from half an index.
    let listener = listen(options.listen).await?;
    let (stop_serving, draining) = (CancellationToken::new(), CancellationToken::new());
    let listening = tokio::spawn(tls::serve(
        listener,
        tls_config,
        admission::router(&server, draining.clone()).merge(reach::router()),
        stop_serving.clone(),
    ));
    let leader = tokio::spawn(controller::run(server.clone(), draining.clone()));
    tokio::spawn(events::resend(server.clone()));
    tokio::spawn(switch::log_pauses(server.watched.clone()));
    let ready = async {
        serving.registered().await;
        probes.ready.store(true, Ordering::Relaxed);
        tracing::info!(address = %options.listen, "ready");
        tokio::spawn(draining.clone().run_until_cancelled_owned(reach::run(server.clone())));
        loop {
            let expiry = serving.not_after().duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
            server.metrics.certificate_expiry_timestamp_seconds.set(expiry.as_secs().cast_signed());
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        () = ready => {}
        () = &mut told_to_stop => {}
    }

    tracing::info!("stopping");
    probes.ready.store(false, Ordering::Relaxed);
    draining.cancel();
    let _ = tokio::join!(leader, tokio::time::sleep(options.drain));
    stop_serving.cancel();
    let _ = listening.await;
    Ok(())
}

async fn start(
    mut config: Config,
    namespace: &str,
    probes: &Probes,
) -> Result<(Arc<Server>, Serving, rustls::ServerConfig), ServeError> {
    let client = connect(config.clone())?;
    config.default_retry = false;
    let direct = connect(config)?;
    let tls_settings = startup::tls_settings(&client, namespace).await?;
    startup::apply_crds(&client).await;
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "tailgate".into());
    let server = Arc::new(Server {
        namespace: namespace.into(),
        identity: format!("{host}-{:x}", jiff::Timestamp::now().as_nanosecond()),
        watched: Watched::start(&client, namespace),
        predictor: Predictor::default(),
        metrics: Metrics::default(),
        backoff: Default::default(),
        unsent: Default::default(),
        ledger_locks: Default::default(),
        scope: Default::default(),
        simulators: Arc::new(Semaphore::new(
            std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2)),
        )),
        ledgers: LedgerClient::new(client.clone()),
        evictions: EvictionClient::new(direct.clone()),
        client,
        direct,
    });
    probes.report_on(&server);
    let serving = Serving::start(server.client.clone(), tls_settings.source(namespace)).await;
    let serving = serving.map_err(|error| ServeError::Certificate(error.to_string()))?;
    let tls_config = tls::config(serving.resolver(), &tls_settings.client_ca).map_err(ServeError::Tls)?;
    server.watched.complete().await;
    Ok((server, serving, tls_config))
}
