//! Looks at the GPUs and the kubelet, and joins what they say into the node's report.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    time::{Duration, Instant},
};

use kube::Client;
use tailgate_api::{Name, report::PodFacts};
use tokio::{
    sync::watch,
    time::{MissedTickBehavior, timeout},
};

use crate::{
    Meter, Options, Reading, Sensor,
    checkpoint::Checkpoint,
    kubelet::{self, Devices},
    lending::Libraries,
    pods::{NodePod, Pods},
    proxy::ProxyStatus,
    publish::Publisher,
};

pub(crate) struct Reporter {
    pods: Pods,
    socket: PathBuf,
    interval: Duration,
    publisher: Publisher,
    meter: Meter,
    /// By pod UID and container. A pod keeps its devices, so they stay known while the kubelet restarts.
    devices: BTreeMap<Name, BTreeMap<Name, Vec<Name>>>,
    proxy: Option<ProxyLink>,
}

/// What the reporter shares with the proxy.
pub(crate) struct ProxyLink {
    /// The kubelet's `device-plugins`.
    pub folder: PathBuf,
    pub status: watch::Receiver<ProxyStatus>,
    /// The GPUs by NVML's index.
    pub uuids: watch::Sender<Vec<Name>>,
    /// `None` unless the node lends.
    pub libraries: Option<Libraries>,
    /// Why it does not, although it was told to.
    pub problem: Option<String>,
}

impl ProxyLink {
    /// Waits for what the server has to know at once.
    async fn changed(&mut self) -> Option<()> {
        let Self { status, libraries, .. } = self;
        tokio::select! {
            Ok(()) = status.changed() => Some(()),
            Some(()) = async { libraries.as_mut()?.changed().await.ok() } => Some(()),
            else => None,
        }
    }
}

impl Reporter {
    pub fn new(client: Client, options: Options, pods: Pods, proxy: Option<ProxyLink>) -> Self {
        let Options { node, socket, interval } = options;
        let publisher = Publisher::new(client, node, interval);
        Self { pods, socket, interval, publisher, meter: Meter::default(), devices: BTreeMap::new(), proxy }
    }

    /// Ends only if the sensor panics.
    pub async fn run(&mut self, mut sensor: impl Sensor) {
        let mut ticks = tokio::time::interval(self.interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks.tick().await;
        loop {
            let chooses = self.proxy.is_some();
            let read = move || (sensor.read(), chooses.then(|| sensor.uuids()), sensor);
            // A driver that hangs stops the heartbeat too, and the report goes stale, as it should.
            let Ok((readings, uuids, returned)) = tokio::task::spawn_blocking(read).await else { return };
            sensor = returned;
            if let Some((proxy, uuids)) = self.proxy.as_ref().zip(uuids) {
                proxy.uuids.send_modify(|known| update_uuids(known, uuids));
            }
            let problems = match readings {
                Ok(readings) => {
                    self.meter.add(&readings);
                    sensor.failures().iter().cloned().chain(untraced(&readings)).collect()
                }
                Err(problem) => vec![problem],
            };
            // The list of pods is awaited here, so that the first report need not wait for the second look.
            timeout(self.interval, self.pods.until_all(|_| true)).await.ok();
            loop {
                self.report(problems.clone()).await;
                tokio::select! {
                    _ = ticks.tick() => break,
                    Some(()) = async { self.proxy.as_mut()?.changed().await } => {}
                }
            }
        }
    }

    /// `problems` are NVML's.
    pub async fn report(&mut self, problems: Vec<String>) {
        // Pods first: the kubelet's answer is then no older than the names that it is matched with.
        let Some(mut pods) = self.pods.all() else { return };
        pods.retain(NodePod::is_running);
        let listed = kubelet::devices(&self.socket).await.map_err(|error| error.to_string());
        let unlisted = listed.as_ref().err().cloned();
        self.update_devices(&pods, listed.unwrap_or_default());
        let choosing = self.proxy.as_mut().map(|ProxyLink { status, uuids, .. }| {
            let uuids = uuids.borrow();
            let obstacle =
                unlisted.as_deref().or(problems.first().map(String::as_str).filter(|_| uuids.is_empty()));
            status.borrow_and_update().choosing(&uuids, obstacle, Instant::now())
        });
        let of_lending = self.proxy.as_ref().and_then(|proxy| proxy.problem.clone());
        let problems = unlisted.into_iter().chain(problems).chain(of_lending).collect();
        self.publisher.publish(self.facts(pods), problems, choosing).await;
    }

    fn update_devices(&mut self, pods: &[NodePod], mut listed: Devices) {
        let mut before = std::mem::take(&mut self.devices);
        let checkpoint = std::cell::LazyCell::new(|| Checkpoint::read(&self.proxy.as_ref()?.folder));
        for pod in pods {
            let mut devices = before.remove(&pod.uid).unwrap_or_default();
            devices.extend(listed.remove(&pod.name).unwrap_or_default());
            // No later container takes over their replicas, so nothing else shows where they are.
            for init in pod.requests.iter().rev().take_while(|request| request.is_plain_init) {
                if !devices.contains_key(&init.container) {
                    let gpus = checkpoint.as_ref().and_then(|file| file.gpus(&pod.uid, &init.container));
                    devices.extend(gpus.map(|gpus| (init.container.clone(), gpus)));
                }
            }
            self.devices.insert(pod.uid.clone(), devices);
        }
    }

    /// Joins the sources, for the pods that one of them knows anything of.
    fn facts(&self, pods: Vec<NodePod>) -> BTreeMap<Name, PodFacts> {
        let mut usage = self.meter.usage();
        let libraries = self.proxy.as_ref().and_then(|proxy| proxy.libraries.as_ref());
        let facts = pods.into_iter().map(|NodePod { uid, name, .. }| {
            let devices = self.devices.get(&uid).cloned().unwrap_or_default();
            let usage = usage.remove(&uid).unwrap_or_default();
            let library = libraries.and_then(|libraries| libraries.borrow().get(&uid).cloned());
            (uid, PodFacts { name, devices, usage, library })
        });
        facts
            .filter(|(_, pod)| !pod.devices.is_empty() || !pod.usage.is_empty() || pod.library.is_some())
            .collect()
    }
}

/// A GPU that NVML no longer names keeps its index, since pods have been given the indices after it.
fn update_uuids(known: &mut Vec<Name>, read: Vec<Option<Name>>) {
    known.resize(known.len().max(read.len()), Name::default());
    let is_complete = read.len() == known.len();
    for (index, uuid) in read.into_iter().enumerate() {
        if let Some(uuid) = uuid.filter(|uuid| is_complete || !known.contains(uuid)) {
            known[index] = uuid;
        }
    }
}

fn untraced(readings: &[Reading]) -> Option<String> {
    let count = readings.iter().filter(|reading| reading.owner.is_none()).count();
    (count > 0).then(|| format!("GPU processes that are in no pod, and do not count: {count}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_that_is_lost_moves_no_other() {
        let mut known = Vec::new();
        let mut after = |read: &[&str]| {
            update_uuids(&mut known, read.iter().map(|&uuid| (uuid != "?").then(|| uuid.into())).collect());
            known.join(",")
        };
        assert_eq!(after(&["a", "?", "c"]), "a,,c");
        assert_eq!(after(&["a", "b", "c"]), "a,b,c");
        for read in [&["?", "b", "c"][..], &["b", "c"], &[]] {
            assert_eq!(after(read), "a,b,c", "{read:?}");
        }
    }
}
