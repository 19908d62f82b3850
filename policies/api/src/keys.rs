//! The labels, annotations and object names that tailgate reads and writes.

/// The name of the chart's objects: webhook configurations, Service, settings ConfigMap and Lease.
pub const NAME: &str = "tailgate";

// Declared on a pod.
pub const CLASS: &str = "tailgate.dev/class";
pub const RATE: &str = "tailgate.dev/rate";
pub const BURST: &str = "tailgate.dev/burst";
pub const GPU_MEMORY: &str = "tailgate.dev/gpu-memory";
pub const CONTEXTS: &str = "tailgate.dev/contexts";
pub const DECLARED: [&str; 5] = [CLASS, RATE, BURST, GPU_MEMORY, CONTEXTS];
/// With the value `true`, the pod is never moved.
pub const DO_NOT_DISRUPT: &str = "tailgate.dev/do-not-disrupt";
/// With the value `true`, this label makes a pod yield. On a node in a file, it says that pods can yield there.
pub const YIELD: &str = "tailgate.dev/yield";

// Written on a pod, for people. No decision reads them.
pub const VERDICT: &str = "tailgate.dev/verdict";
pub const PREDICTED_DF: &str = "tailgate.dev/predicted-df";
pub const PREDICTED_SPEED: &str = "tailgate.dev/predicted-speed";
pub const EXPLANATION: &str = "tailgate.dev/explanation";
pub const WRITTEN: [&str; 4] = [VERDICT, PREDICTED_DF, EXPLANATION, PREDICTED_SPEED];

// Declared on a node that has no feature discovery, or whose labels do not tell.
pub const NODE_MODEL: &str = "tailgate.dev/gpu-model";
pub const NODE_GPUS: &str = "tailgate.dev/gpu-count";
pub const NODE_MEMORY: &str = "tailgate.dev/gpu-memory";
pub const NODE_ALLOCATION: &str = "tailgate.dev/allocation";
/// What the node costs for an hour. Only `advise pack` reads it.
pub const NODE_PRICE: &str = "tailgate.dev/price";

/// A marker with the label `closed.tailgate.dev/<key>` closes its node to the pods of that key.
pub const CLOSED: &str = "closed.tailgate.dev/";
/// A marker with the label `spared.tailgate.dev/<token>` does not match the term of the pod with that token.
pub const SPARED: &str = "spared.tailgate.dev/";
/// The label that every marker carries, as a selector.
pub const MARKERS: &str = "app.kubernetes.io/name=tailgate,app.kubernetes.io/component=marker";
/// The scheduling gate that keeps a pod from the scheduler until its markers are in place.
pub const GATE: &str = "tailgate.dev/markers";

/// The pod annotation that names the chosen GPUs, such as `3` or `0,1`.
///
/// It has one index for each replica that the pod's sidecars and containers hold, in the order of the spec. The
/// last index also stands for all further replicas. A plain init container borrows those of what follows it.
pub const CHOSEN_GPUS: &str = "tailgate.dev/gpu";
/// The folder in the kubelet's `device-plugins` where the agent takes a plugin's registration.
pub const PLUGIN_FOLDER: &str = "tailgate";
