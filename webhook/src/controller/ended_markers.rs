//! Deletes markers that have ended. The index has no finished pods, so the planner finds such a marker only if its
//! node needs a new one.

use std::time::Duration;

use kube::{
    Api,
    api::{DeleteParams, ListParams},
};
use tailgate_api::keys;
use tailgate_cluster::object::PodObject;

use crate::Server;

const PERIOD: Duration = Duration::from_secs(30);

pub async fn run(server: &Server) {
    let pods = Api::<PodObject>::namespaced(server.client.clone(), &server.namespace);
    let ended = ListParams::default()
        .labels(keys::MARKERS)
        .fields("status.phase!=Pending,status.phase!=Running,status.phase!=Unknown");
    // At rest this is a read from the API server's cache, and no write.
    let sweep = async || {
        if !pods.list(&ended.clone().match_any()).await?.items.is_empty() {
            pods.delete_collection(&DeleteParams::default().grace_period(0), &ended).await?;
        }
        Ok(())
    };
    loop {
        server.attempt("marker", (&server.namespace, ""), sweep()).await;
        tokio::time::sleep(PERIOD).await;
    }
}
