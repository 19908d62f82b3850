//! The watches of DRA's kinds. A cluster may lack them, and tailgate may lack the right to read them.

use std::{fmt::Debug, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use kube::{Api, Client, Resource, api::ListParams, runtime::watcher::Config};
use serde::de::DeserializeOwned;

use super::{Feed, Health, RETRY, Watched};
use crate::{index::Index, object::NodeObject, stacks::dra::DRIVER};

const SLICES: &str = "resourceslices";
pub(super) const PLURALS: [&str; 4] = ["deviceclasses", SLICES, "resourceclaimtemplates", "resourceclaims"];
/// How often a kind that is absent or forbidden is tried again.
const PROBE: Duration = Duration::from_secs(30);

impl Watched {
    /// ResourceSlices are followed, and none of this node has come.
    pub fn awaits_slices(&self, node: &str) -> bool {
        self.health.borrow().contains_key(SLICES) && !self.read().stacks().dra().has_slices(node)
    }

    pub(super) fn dra_watches(self: &Arc<Self>, client: &Client) -> Vec<BoxFuture<'static, ()>> {
        let [classes, slices, templates, claims] = PLURALS;
        let (all, of_driver) = (Config::default, Config::default().fields(&format!("spec.driver={DRIVER}")));
        vec![
            self.follow_if_allowed(
                classes,
                client,
                all(),
                Feed::named(Index::apply_class, Index::remove_class),
            ),
            self.follow_if_allowed(
                slices,
                client,
                of_driver,
                Feed::named(Index::apply_slice, Index::remove_slice),
            ),
            self.follow_if_allowed(
                templates,
                client,
                all(),
                Feed::named(Index::apply_template, Index::remove_template),
            ),
            self.follow_if_allowed(
                claims,
                client,
                all(),
                Feed::named(Index::apply_claim, Index::remove_claim),
            ),
            self.follow_taint_rules::<0>("devicetaintrules", client),
            self.follow_taint_rules::<1>("devicetaintrules.v1beta2", client),
            self.follow_taint_rules::<2>("devicetaintrules.v1alpha3", client),
            self.clone().fetch_listed_nodes(client.clone()).boxed(),
        ]
    }

    fn follow_taint_rules<const VERSION: usize>(
        self: &Arc<Self>,
        name: &'static str,
        client: &Client,
    ) -> BoxFuture<'static, ()> {
        let feed = Feed::named(Index::apply_taint_rule::<VERSION>, Index::remove_taint_rule);
        self.follow_if_allowed(name, client, Config::default(), feed)
    }

    fn follow_if_allowed<K>(
        self: &Arc<Self>,
        plural: &'static str,
        client: &Client,
        config: Config,
        feed: Feed<K>,
    ) -> BoxFuture<'static, ()>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
    {
        self.set_health(plural, Health::Listing);
        let (watched, api) = (self.clone(), Api::<K>::all(client.clone()));
        let follow = async move {
            while let Err(error) = api.list_metadata(&ListParams::default().limit(1)).await {
                let is_absent =
                    matches!(&error, kube::Error::Api(status) if matches!(status.code, 403 | 404));
                tracing::debug!(kind = plural, %error, "a kind of DRA cannot be listed");
                watched.health.send_if_modified(|known| is_absent && known.remove(plural).is_some());
                tokio::time::sleep(if is_absent { PROBE } else { RETRY }).await;
            }
            watched.follow(plural, api, config, feed).await
        };
        follow.boxed()
    }

    /// The index keeps only the name of a node without GPUs. So one that gets its first slice is read again.
    async fn fetch_listed_nodes(self: Arc<Self>, client: Client) {
        loop {
            tokio::time::sleep(RETRY / 4).await;
            let nodes = self.read().unread_nodes();
            for name in nodes {
                match Api::<NodeObject>::all(client.clone()).get_opt(&name).await {
                    Ok(node) => self.write(|index| index.apply_unread_node(&name, node.as_ref())),
                    Err(_) => tokio::time::sleep(RETRY).await,
                }
            }
        }
    }
}
