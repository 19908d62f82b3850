//! The kinds of node that a plan may use: those on offer, or else those that the cluster has or that its pods ask for.

use std::{cmp::Reverse, sync::Arc};

use itertools::Itertools;
use tailgate_api::{
    Labels, Name, keys,
    node::{Node, NodeLabels, Pool, Taint},
    picker::Picker,
    pod::{Gpus, Pod},
    units::{GpuModel, GpuSetup},
};
use tailgate_cluster::Cluster;
use tailgate_verdict::{judge::obstacle, site::Site, world::NodeState};

use super::{Price, unbound::HOSTNAME};
use crate::{Advisor, Hardware, shape::width, single_gpu::SingleGpu, top::ASSUMED_REPLICAS};

/// The labels by which a pod can ask for a GPU model.
const MODEL_LABELS: [&str; 2] = [keys::NODE_MODEL, "nvidia.com/gpu.product"];
const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
/// Each takes a plan of its own.
const MOST_OFFERED: usize = 32;

/// Where the nodes of a plan come from.
#[derive(Clone)]
pub enum Supply {
    Offered(Vec<NodeShape>),
    Alike(Alike),
}

/// Nodes like the cluster's own. For pods that none of those can take, they are made up.
#[derive(Clone)]
pub struct Alike {
    /// The GPU of the nodes that are made up, and the sharing mode of all.
    pub hardware: Hardware,
    /// The cluster's nodes with other GPU models serve too.
    pub has_any_model: bool,
    /// These take the place of the nodes' own.
    pub replicas: Option<u32>,
    pub gpus_per_node: Option<u32>,
}

/// An empty node, of which a plan may have any number.
#[derive(Clone)]
pub struct NodeShape {
    pub name: Name,
    pub(super) state: NodeState,
    /// For the whole node.
    pub(super) price: Option<Price>,
}

impl NodeShape {
    /// One for each GPU node of the manifests.
    pub fn offered(manifests: &Cluster) -> Result<Vec<Self>, String> {
        let shape = |state: &Arc<NodeState>| {
            let shape = Self::like(state)?;
            let price = state.site.node.labels.get(keys::NODE_PRICE).map(str::parse::<Price>).transpose();
            let name = state.name().clone();
            let price = price.map_err(|cause| format!("node {name}: {}: {cause}", keys::NODE_PRICE));
            Some(price.map(|price| Self { name, price, ..shape }))
        };
        let shapes: Vec<_> = manifests.world().nodes.iter().filter_map(shape).try_collect()?;
        let unpriced = shapes.iter().find(|shape| shape.price.is_none());
        match (shapes.len(), unpriced.filter(|_| shapes.iter().any(|shape| shape.price.is_some()))) {
            (0, _) => Err("there is no Node with whole GPUs in its status.allocatable".into()),
            (count, _) if count > MOST_OFFERED => {
                Err(format!("there are {count} shapes; the limit is {MOST_OFFERED}"))
            }
            (_, Some(shape)) => {
                Err(format!("node {} has no label {}, and others have", shape.name, keys::NODE_PRICE))
            }
            (_, None) => Ok(shapes),
        }
    }

    /// The node as it would be when new and healthy. `None` if all its GPUs are split by MIG.
    fn like(state: &NodeState) -> Option<Self> {
        let node = &state.site.node;
        let whole = node.pools.iter().filter(|pool| pool.resource.starts_with(SingleGpu::RESOURCE));
        let pools = whole.map(|pool| Pool { slots: pool.replicas_in_all(), ..pool.clone() }).collect_vec();
        let lasting = |taint: &&Taint| !taint.key.starts_with("node.kubernetes.io/") && !taint.is_drain();
        let new = Node {
            labels: node.labels.without(HOSTNAME),
            taints: node.taints.iter().filter(lasting).cloned().collect(),
            pools,
            ..Node::clone(node)
        };
        let shape = Self {
            name: node
                .labels
                .get(INSTANCE_TYPE)
                .map_or_else(|| format!("like {}", node.name).into(), Name::from),
            state: NodeState {
                capacity: state.capacity.clone(),
                other_requests: state.other_requests.clone(),
                ..NodeState::new(Arc::new(Site::empty(new)))
            },
            price: node.labels.get(keys::NODE_PRICE).and_then(|price| price.parse().ok()),
        };
        (!shape.node().pools.is_empty()).then(|| shape.edited(|_| {}))
    }

    /// A node with the labels that the pod selects, and enough GPUs for it.
    fn made_up_for(advisor: &Advisor, pod: &Pod, alike: &Alike) -> Self {
        let mut labels: Labels = pod.constraints.node_selector.clone();
        let term = pod.constraints.node_affinity.iter().flatten().next();
        for needed in term.iter().flat_map(|term| term.match_expressions.iter().flatten()) {
            let value = needed.values.iter().flatten().next().cloned().unwrap_or_default();
            let step = |by: i64| value.parse::<i64>().ok().map(|bound| bound.saturating_add(by).to_string());
            let value = match &*needed.operator {
                "In" | "Exists" => Some(value.clone()),
                "Gt" => step(1),
                "Lt" => step(-1),
                _ => None,
            };
            if let Some(value) = value {
                labels.entry(needed.key.clone()).or_insert(value);
            }
        }
        let selected = MODEL_LABELS.iter().find_map(|key| labels.get(*key)?.parse::<GpuModel>().ok());
        let hardware = match selected.filter(|model| *model != alike.hardware.setup.model) {
            Some(model) => {
                Hardware { setup: model.under(alike.hardware.setup.sharing), ..advisor.hardware(&model) }
            }
            None => alike.hardware.clone(),
        };
        let gpus = alike.gpus_per_node.unwrap_or(1).max(width(pod).min(Gpus::MOST as u32));
        let pool = hardware.pool(gpus, alike.replicas.unwrap_or(ASSUMED_REPLICAS));
        let name = labels.iter().map(|(key, value)| format!(", {key}={value}")).join("");
        let node = Node { labels: NodeLabels::from(&labels), pools: vec![pool], ..Node::default() };
        Self {
            name: format!("{gpus} × {}{name}", hardware.setup).into(),
            state: NodeState::new(Arc::new(Site::empty(node))),
            price: None,
        }
    }

    /// One node of this shape.
    pub(super) fn node_named(&self, name: String) -> Arc<NodeState> {
        let site = Site::empty(Node { name: name.into(), ..self.node().clone() });
        Arc::new(NodeState { site: Arc::new(site), ..self.state.clone() })
    }

    pub(super) fn node(&self) -> &Node {
        &self.state.site.node
    }

    /// The first pool stands for the node in a summary.
    pub(super) fn pool(&self) -> &Pool {
        &self.node().pools[0]
    }

    pub(super) fn setup(&self) -> Option<GpuSetup> {
        self.pool().setups().next()
    }

    pub(super) fn gpus(&self) -> usize {
        self.node().pools.iter().map(|pool| pool.gpus as usize).sum()
    }

    /// Whether the scheduler would let the pod onto such a node while it is empty.
    pub(super) fn admits(&self, pod: &Pod) -> bool {
        obstacle(&self.state.site, pod).is_none() && self.state.lacks(pod).is_none()
    }

    /// The same with tailgate's agent choosing the GPU, or without it. A stack always picks by itself.
    pub(super) fn with_picker(&self, chooses: bool, lends: bool) -> Self {
        self.edited(|node| match node.picker {
            Picker::Stack { .. } => {}
            _ if chooses => node.picker = Picker::by_index(&node.pools, lends),
            _ => node.picker = Picker::Kubelet,
        })
    }

    fn edited(&self, edit: impl FnOnce(&mut Node)) -> Self {
        let mut node = self.node().clone();
        edit(&mut node);
        if let Picker::Agent { lends, .. } = node.picker {
            node.picker = Picker::by_index(&node.pools, lends);
        }
        Self { state: NodeState { site: Arc::new(Site::empty(node)), ..self.state.clone() }, ..self.clone() }
    }
}

impl Alike {
    /// The shapes of the cluster's nodes. Those with the model of `hardware` come first, and then those with the most GPUs.
    pub(super) fn of_nodes(&self, advisor: &Advisor, pods: &[&Pod]) -> Vec<NodeShape> {
        let model = &self.hardware.setup.model;
        let has_model = |shape: &NodeShape| shape.pool().models.contains(model);
        let shapes = advisor.world.nodes.iter().filter_map(|state| NodeShape::like(state));
        let shapes = shapes.filter(|shape| self.has_any_model || has_model(shape));
        let shapes = shapes.map(|shape| shape.edited(|node| self.share(node)));
        // Nodes differ in many labels, and only those matter that some pod minds.
        let constraints = pods.iter().map(|pod| &pod.constraints).unique().collect_vec();
        let alike = shapes.into_group_map_by(|shape| {
            let node = shape.node();
            let open =
                constraints.iter().map(|constraints| constraints.obstacle(node).is_none()).collect_vec();
            let picker = (node.gpus().is_some(), node.lends(), node.stack().cloned());
            (node.pools.clone(), picker, shape.state.capacity.allocatable.clone(), open)
        });
        let ranked = alike.into_values().sorted_by_key(|nodes| {
            (!has_model(&nodes[0]), Reverse(nodes.len() * nodes[0].gpus()), nodes[0].node().name.clone())
        });
        // The node with the fewest other pods comes nearest to a new one, which has only those of DaemonSets.
        let barest = ranked
            .filter_map(|nodes| nodes.into_iter().min_by_key(|shape| shape.state.other_requests.pods()));
        let mut shapes = barest.collect_vec();
        let repeated = shapes.iter().map(|shape| shape.name.clone()).duplicates().collect_vec();
        for shape in shapes.iter_mut().filter(|shape| repeated.contains(&shape.name)) {
            shape.name = format!("like {}", shape.node().name).into();
        }
        shapes
    }

    /// The shapes for pods that none of the cluster's nodes can take. The plainest comes first.
    pub(super) fn made_up(&self, advisor: &Advisor, pods: &[&Pod]) -> Vec<NodeShape> {
        let pods = pods.iter().unique_by(|pod| (&pod.constraints, width(pod)));
        let shapes =
            pods.map(|pod| NodeShape::made_up_for(advisor, pod, self)).unique_by(|shape| shape.name.clone());
        shapes.sorted_by_key(|shape| (shape.gpus(), shape.name.len())).collect()
    }

    /// Shares the node's GPUs as was asked. GPUs that are not shared yet get [`ASSUMED_REPLICAS`].
    fn share(&self, node: &mut Node) {
        if node.stack().is_some() {
            return;
        }
        let (sharing, is_only) = (self.hardware.setup.sharing, node.pools.len() == 1);
        for pool in node.pools.iter_mut().filter(|pool| is_only || pool.replicas > 1) {
            let own = Some(pool.replicas).filter(|&replicas| replicas > 1 && !pool.mps);
            pool.replicas = sharing.mps_replicas().or(self.replicas).or(own).unwrap_or(ASSUMED_REPLICAS);
            pool.mps = !sharing.is_time_slicing();
            pool.gpus = self.gpus_per_node.unwrap_or(pool.gpus);
            pool.slots = pool.replicas_in_all();
            if !self.has_any_model {
                pool.memory = self.hardware.memory;
            }
        }
    }
}
