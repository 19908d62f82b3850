//! `tailgate serve`: the admission webhook and its controller.

use std::net::SocketAddr;

use tailgate_api::units::Span;
use tailgate_webhook::Options;

use crate::{
    args::{ClusterArgs, block_on},
    logging,
    output::Outcome,
};

/// Runs the admission webhook and its controller. The chart's values reach it through a ConfigMap.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// The namespace that the chart is installed in.
    #[arg(short, long, default_value = "tailgate")]
    namespace: String,
    /// Where to answer admission reviews, over TLS.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443", value_parser = address)]
    listen: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics, over HTTP.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    probe_listen: SocketAddr,
    /// How long to keep answering after SIGTERM, while the Service forgets this replica.
    #[arg(long, value_name = "TIME", default_value = "3s")]
    drain: Span,
}

/// `host:port`, or `:port` for every interface.
fn address(text: &str) -> Result<SocketAddr, String> {
    let text = if text.starts_with(':') {
        format!("0.0.0.0{text}")
    } else {
        text.replace("localhost:", "127.0.0.1:")
    };
    text.parse().map_err(|_| "expected an IP address and a port, such as 0.0.0.0:8443".into())
}

pub fn run(Args { cluster, namespace, listen, probe_listen, drain }: Args) -> anyhow::Result<Outcome> {
    logging::init();
    block_on(async {
        tailgate_webhook::serve(
            cluster.config().await?,
            Options { namespace, listen, probe_listen, drain: drain.0 },
        )
        .await?;
        Ok(Outcome::Fine)
    })
}
