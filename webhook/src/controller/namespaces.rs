//! The metrics of what each namespace takes. Only nodes that have changed are counted again.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use tailgate_api::Name;
use tailgate_cluster::index::{Cursor, NodeId};
use tailgate_verdict::tenancy::Usage;

use super::count_nodes;
use crate::{Server, is_object_name};

const PERIOD: Duration = Duration::from_secs(2);
/// Counting rests this many times as long as it works, to leave the CPU to reviews.
const REST: u32 = 9;

type ByNamespace = BTreeMap<Name, Usage>;

pub async fn run(server: &Arc<Server>) {
    let (mut cursor, mut by_node, mut shown) =
        (Cursor::default(), HashMap::<NodeId, ByNamespace>::new(), ByNamespace::new());
    loop {
        tokio::time::sleep(PERIOD).await;
        let changed = server.watched.read().take_changed(&mut cursor);
        by_node.extend(count_nodes(server, &changed, REST, |judge, site| judge.usage(site)).await);
        let mut totals = ByNamespace::new();
        // A reservation's namespace comes from a review, and anyone may have sent that.
        for (namespace, usage) in
            by_node.values().flatten().filter(|(namespace, _)| is_object_name(namespace))
        {
            *totals.entry(namespace.clone()).or_default() += *usage;
        }
        let metrics = &server.metrics;
        let families = [&metrics.tenant_slots, &metrics.tenant_closed_slots, &metrics.tenant_gpus];
        let label = |namespace: &Name| [("tenant", namespace.to_string())];
        for gone in shown.keys().filter(|namespace| !totals.contains_key(*namespace)) {
            families.iter().for_each(|family| _ = family.remove(&label(gone)));
        }
        for (namespace, usage) in &totals {
            for (family, value) in families.iter().zip([usage.slots, usage.closed_slots, usage.gpus]) {
                family.get_or_create(&label(namespace)).set(value);
            }
        }
        shown = totals;
    }
}
