//! The gauges of how many GPUs are in use, and how many would be after the moves that `advise rebalance` proposes.
//!
//! The second takes a search of seconds, which the other gauges should not wait for. So this has a loop of its own.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tailgate_plan::{Goal, rebalance};
use tailgate_verdict::{judge::Judge, world::World};

use crate::{Server, blocking};

const PERIOD: Duration = Duration::from_secs(10);
/// The search rests this many times as long as it works, to leave the CPU to reviews.
const REST: u32 = 50;

pub async fn run(server: &Arc<Server>) {
    let mut last: Option<Arc<World>> = None;
    loop {
        tokio::time::sleep(PERIOD).await;
        let world = Arc::new(server.watched.read().world());
        if last.replace(world.clone()).is_some_and(|last| has_same_nodes(&last, &world)) {
            continue;
        }
        let pools = world.nodes.iter().flat_map(|node| &node.site.node.pools);
        let gpus = pools.map(|pool| i64::from(pool.gpus)).sum();
        let (started, searcher) = (Instant::now(), server.clone());
        let (in_use, planned) = blocking(move || {
            // With no budget, nothing tells how far it is safe to pack.
            let goal = Goal { packs: world.rules.budgets().next().is_some(), ..Goal::default() };
            rebalance(&Judge::thorough(&world.rules, &searcher.predictor), &world, &goal).gpus_in_use
        })
        .await;
        server.metrics.gpus.set(gpus);
        server.metrics.gpus_in_use.set(in_use as i64);
        server.metrics.gpus_planned.set(planned as i64);
        tokio::time::sleep(started.elapsed() * REST).await;
    }
}

/// The index's log of changes would not do: it leaves out a pod's readiness, and packing moves only Ready pods.
fn has_same_nodes(a: &World, b: &World) -> bool {
    Arc::ptr_eq(&a.rules, &b.rules) && a.nodes.iter().map(Arc::as_ptr).eq(b.nodes.iter().map(Arc::as_ptr))
}
