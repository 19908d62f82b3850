//! Frees the GPUs of ResourceClaims whose pods were not bound after all.
//!
//! A binding can fail where tailgate does not see it. The scheduler then takes the pod off the claim, and leaves the
//! allocation, which holds a share and ties the pod to its node.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use itertools::Itertools;

use super::{WRITERS, pace::Pace};
use crate::Server;

pub async fn run(server: &Arc<Server>) {
    let mut pace = Pace::new(&server.watched, Duration::from_millis(250), Duration::from_secs(5));
    loop {
        let unused = {
            let index = server.watched.read();
            let pods = index
                .waiting()
                .filter(|tracked| index.is_guarding() && tracked.pod.template.gpu_request.needs.is_some());
            let pods = pods.filter(|tracked| !index.rules().policy(&tracked.pod.template).unguarded);
            let pods =
                pods.filter_map(|tracked| index.claimant(&tracked.pod.uid)).filter(|pod| pod.was_tried());
            let claims = pods.flat_map(|pod| {
                pod.claim_names()
                    .filter_map(|name| index.stacks().dra().claim(pod.metadata.namespace(), name))
            });
            let unused = claims.filter(|claim| claim.node().is_some() && claim.consumers().next().is_none());
            unused.unique_by(|claim| claim.metadata.uid()).cloned().collect_vec()
        };
        stream::iter(&unused)
            .for_each_concurrent(WRITERS, |claim| server.free_resource_claim(claim, None))
            .await;
        pace.wait().await;
    }
}
