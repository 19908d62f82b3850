//! What the proxy knows of its connections, and what the report therefore says of choosing.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use tailgate_api::{
    Name,
    report::{Choosing, ChoosingState, ReportedGpu},
};
use tokio::sync::watch;

/// For how long a missing plugin counts as restarting. The kubelet updates its node every 10 s, and from then on
/// the scheduler itself sees that no GPU is left.
const RESTART_TIME: Duration = Duration::from_secs(15);

pub(crate) struct ProxyStatus {
    /// By the number of their [`Connection`].
    offers: BTreeMap<u64, PluginOffer>,
    /// When the agent started, or a connection last ended.
    disconnected: Instant,
    pub is_stopping: bool,
    lends: bool,
}

struct PluginOffer {
    resource: Name,
    /// The UUIDs of the healthy GPUs.
    healthy: BTreeSet<Name>,
}

impl ProxyStatus {
    pub fn new(now: Instant, lends: bool) -> Self {
        Self { offers: BTreeMap::new(), disconnected: now, is_stopping: false, lends }
    }

    pub fn is_connected(&self) -> bool {
        !self.offers.is_empty()
    }

    pub(super) fn serves(&self, resource: &str) -> bool {
        self.offers.values().any(|offer| *offer.resource == *resource)
    }

    /// `uuids` are by NVML's index. `obstacle` is why the agent could not tell which pod a call is for.
    pub fn choosing(&self, uuids: &[Name], obstacle: Option<&str>, now: Instant) -> Choosing {
        let reported = |uuid: &Name| {
            let offer = self.offers.values().find(|offer| offer.healthy.contains(uuid));
            ReportedGpu { uuid: uuid.clone(), resource: offer.map(|offer| offer.resource.clone()) }
        };
        let gpus: Vec<_> = uuids.iter().map(reported).collect();
        let may_be_restarting = now < self.disconnected + RESTART_TIME;
        let (state, reason) = if self.is_stopping {
            (ChoosingState::Restarting, "the agent is stopping")
        } else if may_be_restarting && (!self.is_connected() || obstacle.is_some()) {
            (ChoosingState::Restarting, "the agent waits for the device plugin and the kubelet")
        } else if !self.is_connected() {
            (ChoosingState::Unavailable, "no device plugin reaches the kubelet through the agent")
        } else if let Some(obstacle) = obstacle {
            (ChoosingState::Unavailable, obstacle)
        } else if gpus.is_empty() {
            (ChoosingState::Unavailable, "NVML lists no GPUs")
        } else if gpus.iter().all(|gpu| gpu.resource.is_none()) {
            (ChoosingState::Unavailable, "the device plugin offers no whole GPU that is healthy")
        } else {
            (ChoosingState::Working, "")
        };
        Choosing { state, reason: reason.into(), gpus, lends: self.lends }
    }
}

/// One stream of devices from a plugin to the kubelet. It counts from its first list until it is dropped.
pub(super) struct Connection {
    number: u64,
    resource: Name,
    status: watch::Sender<ProxyStatus>,
}

impl Connection {
    pub fn new(status: watch::Sender<ProxyStatus>, resource: &str) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { number: NEXT.fetch_add(1, Ordering::Relaxed), resource: resource.into(), status }
    }

    pub fn offers(&self, healthy: BTreeSet<Name>) {
        self.status.send_modify(|status| {
            status.offers.insert(self.number, PluginOffer { resource: self.resource.clone(), healthy });
        });
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.status.send_modify(|status| {
            if status.offers.remove(&self.number).is_some() {
                status.disconnected = Instant::now();
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use ChoosingState::{Restarting, Unavailable, Working};

    use super::*;

    #[test]
    fn choosing_works_only_with_a_plugin_a_healthy_gpu_and_the_kubelets_list() {
        let status = watch::Sender::new(ProxyStatus::new(Instant::now(), false));
        let uuids = ["GPU-a".into(), "GPU-b".into()];
        let state = |uuids: &[Name], obstacle, after| {
            status.borrow().choosing(uuids, obstacle, Instant::now() + after).state
        };
        let now = Duration::ZERO;
        assert_eq!((state(&uuids, None, now), state(&uuids, None, RESTART_TIME)), (Restarting, Unavailable));

        let connection = Connection::new(status.clone(), "nvidia.com/gpu");
        connection.offers(["MIG-c".into()].into());
        assert_eq!(state(&uuids, None, now), Unavailable);
        connection.offers(["GPU-b".into()].into());
        let gpus = status.borrow().choosing(&uuids, None, Instant::now()).gpus;
        assert_eq!(
            Vec::from_iter(gpus.iter().map(|gpu| gpu.resource.as_deref())),
            [None, Some("nvidia.com/gpu")]
        );
        assert_eq!(state(&uuids, None, now), Working);
        assert_eq!(state(&[], None, now), Unavailable);
        assert_eq!(state(&uuids, Some("no list"), now), Restarting);
        assert_eq!(state(&uuids, Some("no list"), RESTART_TIME), Unavailable);

        drop(connection);
        assert_eq!(state(&uuids, None, now), Restarting);
    }
}
