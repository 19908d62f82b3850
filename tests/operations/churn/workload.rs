//! The nodes and the kinds of pod that churn.

use tailgate_sandbox::{GpuNode, TestPod};

pub const SECOND_SCHEDULER: &str = "second";
/// The test itself binds these pods, several at once and with no regard for markers.
pub const RECKLESS_SCHEDULER: &str = "reckless";
const YIELDING: &str = "yielding";
const LENDING: &str = "lending";

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub app: &'static str,
    pub class: &'static str,
    pub rate: &'static str,
    pub memory_gib: u64,
    /// The values that its budget is edited between; none if it has no budget.
    pub max_dfs: &'static [u32],
}

pub static KINDS: [Kind; 7] = [
    Kind { app: "agent", class: "fft", rate: "200", memory_gib: 10, max_dfs: &[3] },
    Kind { app: "edited", class: "fft", rate: "200", memory_gib: 10, max_dfs: &[3, 30] },
    Kind { app: "loner", class: "fft", rate: "200", memory_gib: 10, max_dfs: &[1] },
    Kind { app: "lender", class: "fft", rate: "200", memory_gib: 50, max_dfs: &[8] },
    Kind { app: YIELDING, class: "gemm8k", rate: "max", memory_gib: 50, max_dfs: &[] },
    Kind { app: "batch", class: "gemm8k", rate: "max", memory_gib: 20, max_dfs: &[] },
    Kind { app: "large", class: "gemm8k", rate: "max", memory_gib: 80, max_dfs: &[] },
];

impl Kind {
    pub fn yields(&self) -> bool {
        self.app == YIELDING
    }

    pub fn wants_role(&self) -> bool {
        self.yields() || self.max_dfs.iter().any(|&max_df| max_df > 1)
    }

    pub fn pod(&self, name: &str) -> TestPod {
        let pod = TestPod::gpu(name).label("app", self.app).class(self.class, self.rate);
        let pod = if self.yields() { pod.label("tailgate.dev/yield", "true") } else { pod };
        pod.annotate("tailgate.dev/gpu-memory", &format!("{}Gi", self.memory_gib))
    }
}

pub fn lends(node: &GpuNode) -> bool {
    node.name.starts_with(LENDING)
}

/// Nodes of one GPU, of which some lend it, and nodes of two.
pub fn nodes() -> Vec<GpuNode> {
    let single = (0..30)
        .map(|number| GpuNode::new(format!("{}-{number}", if number < 8 { LENDING } else { "single" })));
    let double =
        (0..10).map(|number| GpuNode { gpus: 2, replicas: 8, ..GpuNode::new(format!("double-{number}")) });
    single.chain(double).collect()
}
