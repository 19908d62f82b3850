//! The optional node agent. It publishes which GPU each container of its node got, and what each pod takes. It can
//! also make the device plugin hand out the GPU that the server chose, and with it the library that makes jobs yield.
//!
//! It knows no profile or budget. Either source may fail while the other works; what the agent cannot see it leaves
//! out and names as a problem, and verdicts then assume what they do without an agent.

mod cgroup;
mod checkpoint;
mod failures;
mod grpc;
mod kubelet;
mod lending;
mod meter;
mod nvml;
mod pods;
mod proxy;
mod publish;
mod reporter;

use std::{
    io,
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

pub use cgroup::Owner;
use kube::Client;
pub use lending::Lending;
pub use meter::Meter;
pub use nvml::{Nvml, Reading, Sensor};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    lending::Lender,
    pods::Pods,
    proxy::{Chooser, Proxy, ProxyStatus},
    reporter::{ProxyLink, Reporter},
};

/// How long the servers may take to see a report, and the bindings that they have allowed to arrive.
const BINDINGS_ARRIVE: Duration = Duration::from_secs(2);
/// Within the 30 s that the kubelet gives a container to stop.
const LONGEST_STOP: Duration = Duration::from_secs(20);

pub struct Options {
    pub node: String,
    /// The kubelet's pod-resources socket.
    pub socket: PathBuf,
    /// Between two looks. The window, the heartbeat and the report's lifetime are multiples of it.
    pub interval: Duration,
}

/// Reports until it is dropped.
pub async fn run(client: Client, options: Options, sensor: impl Sensor) {
    let pods = Pods::watch(client.clone(), &options.node);
    Reporter::new(client, options, pods, None).run(sensor).await;
}

/// Reports, and chooses GPUs for the device plugins that register with it in the kubelet's `device_plugins` folder.
///
/// After `stop` it tells the server to send no more GPU pods, and serves those on their way before it returns.
pub async fn run_choosing(
    client: Client,
    options: Options,
    sensor: impl Sensor,
    device_plugins: &Path,
    lending: Option<Lending<impl Sensor>>,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let mut stop = pin!(stop);
    let proxy = tokio::select! {
        proxy = Proxy::lock(device_plugins) => proxy?,
        () = &mut stop => return Ok(()),
    };
    let pods = Pods::watch(client.clone(), &options.node);
    // A node that cannot lend must still hand out its GPUs.
    let lending = lending.map(|lending| Lender::start(client.clone(), &options.node, pods.clone(), lending));
    let problem = lending.as_ref().and_then(|started| started.as_ref().err());
    let problem = problem.map(|error| format!("no pod can yield here: {error}"));
    let (lender, libraries) = lending.and_then(Result::ok).unzip();
    let status = watch::Sender::new(ProxyStatus::new(Instant::now(), lender.is_some()));
    let uuids = watch::Sender::default();
    let chooser = Arc::new(Chooser::new(
        pods.clone(),
        options.socket.clone(),
        device_plugins.into(),
        uuids.subscribe(),
        lender,
    ));
    let link =
        ProxyLink { folder: device_plugins.into(), status: status.subscribe(), uuids, libraries, problem };
    let mut reporter = Reporter::new(client, options, pods.clone(), Some(link));

    let report = async {
        tokio::select! {
            () = reporter.run(sensor) => return Err(io::Error::other("reading NVML ended in a panic")),
            () = stop => {}
        }
        if status.borrow().is_connected() {
            status.send_modify(|status| status.is_stopping = true);
            let finish = async {
                reporter.report(Vec::new()).await;
                sleep(BINDINGS_ARRIVE).await;
                pods.until_all(|pod| !pod.awaits_admission()).await;
            };
            timeout(LONGEST_STOP, finish).await.ok();
        }
        Ok(())
    };
    tokio::select! {
        error = proxy.run(chooser, &status) => Err(error),
        ended = report => ended,
    }
}
