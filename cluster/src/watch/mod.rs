//! The watches that feed the index.

mod dra;

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Debug,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use k8s_openapi::api::{
    admissionregistration::v1::ValidatingWebhookConfiguration, core::v1::ConfigMap,
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject},
    core::DeserializeGuard,
    runtime::watcher::{self, Config, Event},
};
use parking_lot::{RwLock, RwLockReadGuard};
use serde::de::DeserializeOwned;
use tailgate_api::{
    Name,
    budget::DegradationBudget,
    keys,
    ledger::GpuLedger,
    profile::{GpuProfile, WorkloadProfile},
};
use tokio::sync::watch;

use crate::{
    index::{Index, Rulebook, key_of},
    object::{NodeObject, PodObject},
    report_age::api_server_time,
    stacks::dra::ClaimObject,
};

const SETTINGS: &str = "configmaps";
const RETRY: Duration = Duration::from_secs(1);
/// A refusal is likely to last, and may hit every kind at once.
const RETRY_IF_REFUSED: Duration = Duration::from_secs(3);

/// The index, shared between its watches and its readers.
pub struct Watched {
    index: RwLock<Index>,
    changed: watch::Sender<()>,
    health: watch::Sender<BTreeMap<&'static str, Health>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    /// The first list is not complete.
    Listing,
    Current,
    /// The watch is failing. What it delivered stays in use.
    Stale,
}

impl Watched {
    /// Starts watching. The watches end with the runtime.
    pub fn start(client: &Client, namespace: &str) -> Arc<Self> {
        let watched = Arc::new(Self {
            index: RwLock::new(Index::new(namespace)),
            changed: watch::Sender::new(()),
            health: watch::Sender::new(BTreeMap::new()),
        });
        for watch in watched.watches(client, namespace) {
            tokio::spawn(exit_after(watch));
        }
        watched
    }

    /// Hold the guard briefly: the watches wait for it.
    pub fn read(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read()
    }

    pub fn write<T>(&self, change: impl FnOnce(&mut Index) -> T) -> T {
        let result = change(&mut self.index.write());
        self.changed.send_replace(());
        result
    }

    /// Looks up the pod's claims, of which `fresh` ones have just been read, and notices its stack.
    pub fn resolve(&self, object: &mut PodObject, fresh: &[ClaimObject]) {
        if self.read().stacks().is_new_stack(object) {
            self.write(|index| index.notice_stack(object));
        }
        self.read().complete(object, fresh);
    }

    /// Wakes after each write.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// By the plural of the watched kind.
    pub fn health(&self) -> BTreeMap<&'static str, Health> {
        self.health.borrow().clone()
    }

    /// Waits until every first list is complete.
    pub async fn complete(&self) {
        let mut health = self.health.subscribe();
        let _ = health.wait_for(|health| !health.values().any(|&health| health == Health::Listing)).await;
    }

    fn watches(self: &Arc<Self>, client: &Client, namespace: &str) -> Vec<BoxFuture<'static, ()>> {
        let ours = Config::default().fields(&format!("metadata.name={}", keys::NAME));
        let unfinished = Config::default().fields("status.phase!=Succeeded,status.phase!=Failed");
        let pods = Feed::<PodObject> {
            key: |pod| pod.metadata.uid(),
            apply: |index, _, mut pod| {
                pod.hami = index.rules().settings().hami;
                index.apply_pod(&pod)
            },
            remove: |index, uid| index.remove_pod(uid),
            see: Index::count_other_pods,
        };
        let nodes = Feed::named(
            |index, _, node: NodeObject| {
                index.apply_node(&node);
                true
            },
            |index, name| index.remove_node(name),
        );
        let ledgers = Feed::named(
            |index, _, ledger: DeserializeGuard<GpuLedger>| {
                index.apply_ledger(ledger);
                true
            },
            |index, name| index.remove_ledger(name),
        );
        let webhooks = Feed::named(
            |index, _, webhooks: ValidatingWebhookConfiguration| {
                index.set_webhooks(Some(webhooks));
                true
            },
            |index, _| index.set_webhooks(None),
        );
        let settings = Feed::named(
            |index, _, map: ConfigMap| {
                index.rulebook_mut().set_settings(&map);
                true
            },
            |_, _| {},
        );
        let reports = Feed::named(
            |index, node, report| {
                index.apply_report(node, report, Instant::now());
                true
            },
            Index::remove_report,
        );
        let volume_claims = Feed::named(
            |index, key, claim| {
                index.set_volume_claim(key, Some(claim));
                true
            },
            |index, key| index.set_volume_claim(key, None),
        );
        let volumes = Feed::named(
            |index, name, volume| {
                index.set_volume(name, Some(volume));
                true
            },
            |index, name| index.set_volume(name, None),
        );
        let watched = self.clone();
        let sweep = async move {
            for second in (1..=30).cycle() {
                tokio::time::sleep(Duration::from_secs(1)).await;
                if watched.read().has_lapsed_reports(Instant::now()) {
                    watched.write(|index| index.expire_reports(Instant::now()));
                }
                if watched.read().has_overdue_markers(Instant::now()) {
                    watched.write(|index| index.forget_overdue_markers(Instant::now()));
                }
                if watched.read().has_outdated_bounds() {
                    watched.write(Index::renew_rules);
                }
                let ties = watched.read().outdated_ties();
                if let Some(ties) = ties {
                    watched.write(|index| index.set_ties(ties));
                }
                if second == 30 {
                    watched.write(Index::sweep);
                }
            }
        };
        macro_rules! rules {
            ($plural:literal, $kind:ty, $set:path) => {{
                let api = Api::all_with(client.clone(), &ApiResource::erase::<$kind>(&()));
                let feed = Feed::named(
                    |index, key, object: DynamicObject| {
                        $set(index.rulebook_mut(), key.clone(), Some(object));
                        true
                    },
                    |index, key| $set(index.rulebook_mut(), key.clone(), None),
                );
                self.follow($plural, api, Config::default(), feed)
            }};
        }
        let mut watches = self.dra_watches(client);
        watches.extend([
            self.after_definitions(self.follow("pods", Api::all(client.clone()), unfinished, pods)),
            self.after_definitions(self.follow(
                "nodes",
                Api::all(client.clone()),
                Config::default().page_size(200),
                nodes,
            )),
            self.follow("gpuledgers", Api::all(client.clone()), Config::default().page_size(100), ledgers),
            self.follow("validatingwebhookconfigurations", Api::all(client.clone()), ours.clone(), webhooks),
            self.follow(SETTINGS, Api::namespaced(client.clone(), namespace), ours, settings),
            rules!("degradationbudgets", DegradationBudget, Rulebook::set_budget),
            rules!("gpuprofiles", GpuProfile, Rulebook::set_gpu),
            rules!("workloadprofiles", WorkloadProfile, Rulebook::set_workload),
            rules!("poddisruptionbudgets", PodDisruptionBudget, Rulebook::set_disruption_budget),
            self.with_clock(
                client,
                self.follow(
                    "gpureports",
                    Api::all(client.clone()),
                    Config::default().page_size(100),
                    reports,
                ),
            ),
            self.follow("persistentvolumeclaims", Api::all(client.clone()), Config::default(), volume_claims),
            self.follow("persistentvolumes", Api::all(client.clone()), Config::default(), volumes),
            sweep.boxed(),
        ]);
        watches
    }

    /// Starts a watch once the settings and DRA's objects have been listed, because they say what a node or a pod means.
    fn after_definitions(&self, watch: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        let mut health = self.health.subscribe();
        let start = async move {
            let kinds = dra::PLURALS.iter().chain([&SETTINGS]);
            let _ = health
                .wait_for(|health| kinds.clone().all(|kind| health.get(kind) != Some(&Health::Listing)))
                .await;
            watch.await
        };
        start.boxed()
    }

    /// Starts a watch once the API server has told the time.
    fn with_clock(
        self: &Arc<Self>,
        client: &Client,
        watch: BoxFuture<'static, ()>,
    ) -> BoxFuture<'static, ()> {
        let (watched, client) = (self.clone(), client.clone());
        let start = async move {
            let time = loop {
                match api_server_time(&client).await {
                    Ok(time) => break time,
                    Err(error) => tracing::warn!(%error, "cannot ask the API server for the time; retrying"),
                }
                tokio::time::sleep(RETRY).await;
            };
            watched.write(|index| index.set_api_server_time(time, Instant::now()));
            watch.await
        };
        start.boxed()
    }

    /// Feeds one kind to the index, page by page, so that no list is ever held whole.
    fn follow<K>(
        self: &Arc<Self>,
        plural: &'static str,
        api: Api<K>,
        config: Config,
        feed: Feed<K>,
    ) -> BoxFuture<'static, ()>
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        self.set_health(plural, Health::Listing);
        let watched = self.clone();
        let follow = async move {
            // The keys that the index holds, and during a list those that the list has not confirmed yet.
            let (mut held, mut unconfirmed) = (HashSet::<Name>::new(), HashSet::new());
            let mut events = watcher::watcher(api.clone(), config.timeout(60)).boxed();
            let (mut listed, mut failing) = (false, false);
            loop {
                // A watch that has recovered sends nothing until an object changes, so silence counts as recovery.
                let Ok(event) =
                    tokio::time::timeout(if failing { RETRY * 15 } else { Duration::MAX }, events.next())
                        .await
                else {
                    failing = false;
                    watched.set_health(plural, if listed { Health::Current } else { Health::Listing });
                    continue;
                };
                let event = match event {
                    Some(Ok(event)) => event,
                    Some(Err(error)) => {
                        if !std::mem::replace(&mut failing, true) {
                            tracing::warn!(kind = plural, %error, "a watch is failing; retrying");
                        }
                        watched.set_health(plural, if listed { Health::Stale } else { Health::Listing });
                        tokio::time::sleep(if is_refusal(&error) { RETRY_IF_REFUSED } else { RETRY }).await;
                        continue;
                    }
                    None => return,
                };
                let is_live = !matches!(event, Event::Init | Event::InitApply(_));
                watched.write(|index| {
                    (feed.see)(index, &event);
                    match event {
                        Event::Init => unconfirmed.extend(held.drain()),
                        Event::InitApply(object) | Event::Apply(object) => {
                            let key = (feed.key)(&object);
                            unconfirmed.remove(&key);
                            if (feed.apply)(index, &key, object) {
                                held.insert(key)
                            } else {
                                held.remove(&key)
                            };
                        }
                        Event::Delete(object) => {
                            if let Some(key) = held.take(&(feed.key)(&object)) {
                                (feed.remove)(index, &key);
                            }
                        }
                        Event::InitDone => {
                            std::mem::take(&mut unconfirmed).iter().for_each(|key| (feed.remove)(index, key))
                        }
                    }
                    if is_live {
                        index.publish_rules();
                    }
                });
                if is_live && (!listed || failing) {
                    (listed, failing) = (true, false);
                    watched.set_health(plural, Health::Current);
                }
            }
        };
        follow.boxed()
    }

    fn set_health(&self, plural: &'static str, health: Health) {
        self.health.send_if_modified(|known| known.insert(plural, health) != Some(health));
    }
}

/// An index that no longer follows one kind would give wrong verdicts, and look healthy.
async fn exit_after(watch: BoxFuture<'static, ()>) {
    let has_panicked = AssertUnwindSafe(watch).catch_unwind().await.is_err();
    tracing::error!(has_panicked, "a watch has ended; exiting, so that the server is started anew");
    std::process::exit(1);
}

fn is_refusal(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchError, WatchStartFailed};
    let (InitialListFailed(kube::Error::Api(status))
    | WatchStartFailed(kube::Error::Api(status))
    | WatchError(status)) = error
    else {
        return false;
    };
    matches!(status.code, 401 | 403)
}

/// How the objects of one kind enter and leave the index.
struct Feed<K> {
    key: fn(&K) -> Name,
    /// Returns whether the index keeps anything of the object.
    apply: fn(&mut Index, &Name, K) -> bool,
    remove: fn(&mut Index, &Name),
    /// Gets every event, also those of the objects that are not kept.
    see: fn(&mut Index, &Event<K>),
}

impl<K: Resource> Feed<K> {
    /// For objects that are known by their name, after their namespace if they have one.
    fn named(apply: fn(&mut Index, &Name, K) -> bool, remove: fn(&mut Index, &Name)) -> Self {
        Self { key: key_of, apply, remove, see: |_, _| {} }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test runs itself a second time, as the process that has to exit.
    #[tokio::test]
    async fn a_watch_that_panics_ends_the_process() {
        const IS_CHILD: &str = "TAILGATE_TEST_PANICS";
        if std::env::var_os(IS_CHILD).is_some() {
            return exit_after(async { panic!("a fault in a watch") }.boxed()).await;
        }
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let ended = child.arg("a_watch_that_panics_ends_the_process").env(IS_CHILD, "1").output().unwrap();
        assert_eq!(ended.status.code(), Some(1));
    }
}
