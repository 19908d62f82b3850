//! Waits inside graphs. A graph is one launch, however long it runs, so its waits have to be nodes.
//!
//! They are put into the program's own graph while the driver instantiates it, and then taken out. So it does not
//! matter how the graph was built, and the program's handles to its nodes still serve to update the executable.

use alloc::{collections::BTreeMap, vec::Vec};

use super::{
    State, check_not_collective,
    gate::{Mark, Words},
    stretches::Kernel,
};
use crate::{
    driver::{self, Context, Error, Executable, Graph, MemoryOperationsNode, Node, Status},
    memory,
    os::{MICROSECOND, Mutex},
    role,
};

/// Longer than a stream's, since a wait in a graph also writes its [`Mark`], and so costs more.
const STRETCH: u64 = 210 * MICROSECOND;
/// A kernel's time by events includes its launch, which a graph saves.
const SAVED: u64 = 5 * MICROSECOND;
const SHORTEST: u64 = 2 * MICROSECOND;
/// What a kernel counts as when its time is not known. Most of a graph's are, from the program's warm-up.
const UNKNOWN: u64 = STRETCH / 3;

static EXECUTABLES: Mutex<BTreeMap<Executable, Cut>> = Mutex::new(BTreeMap::new());

/// An executable that has waits.
#[derive(Clone)]
struct Cut {
    waits: Waits,
    words: &'static Words,
    mark: Mark,
}

/// Which nodes of a graph come after a wait, by their places in its list of nodes. An update of the executable needs
/// the same waits in another graph of the same shape.
#[derive(Clone, Default)]
struct Waits {
    before: Vec<usize>,
    children: Vec<(usize, Node, Self)>,
}

impl Waits {
    fn is_empty(&self) -> bool {
        self.before.is_empty() && self.children.is_empty()
    }

    fn in_child(&self, child: Node) -> Option<&Self> {
        self.children
            .iter()
            .find_map(|(_, node, waits)| if *node == child { Some(waits) } else { waits.in_child(child) })
    }
}

/// Spaces waits as a stream's are. `entered` is the length of the stretch in which the graph starts. Also returns that
/// of the stretch in which it ends.
fn plan(graph: Graph, entered: u64, state: &State) -> Result<(Waits, u64), Error> {
    let (mut waits, mut entered) = (Waits::default(), Some(entered));
    // The stretch that ends at each node. Only one branch of a fork goes on with it, and the others start with a wait.
    let mut ends = BTreeMap::new();
    for (place, node) in graph.nodes()?.into_iter().enumerate() {
        let inherited =
            node.dependencies()?.0.iter().map(|earlier| ends.remove(earlier).unwrap_or(STRETCH)).max();
        let mut stretch = inherited.or_else(|| entered.take()).unwrap_or(STRETCH);
        let kind = node.kind()?;
        let is_work =
            matches!(kind, Node::KERNEL | Node::COPY | Node::FILL | Node::CHILD | Node::CONDITIONAL);
        if is_work && stretch >= STRETCH {
            waits.before.push(place);
            stretch = 0;
        }
        stretch = match kind {
            Node::KERNEL => stretch + kernel_time(node, state)?,
            Node::COPY | Node::FILL => stretch + UNKNOWN / 4,
            // Its body may not have waits.
            Node::CONDITIONAL => STRETCH,
            Node::CHILD => {
                let (inner, stretch) = plan(node.child()?, stretch, state)?;
                waits.children.extend((!inner.is_empty()).then_some((place, node, inner)));
                stretch
            }
            _ => stretch,
        };
        ends.insert(node, stretch);
    }
    Ok((waits, ends.into_values().chain(entered).max().unwrap_or(0)))
}

fn kernel_time(node: Node, state: &State) -> Result<u64, Error> {
    let Ok(kernel) = driver::get(|kernel| driver::cuGraphKernelNodeGetParams_v2(node, kernel)) else {
        return Ok(UNKNOWN);
    };
    // A launch may have named it by either handle.
    let mut handles = [kernel.kernel, kernel.function].into_iter().filter(|handle| handle.0 != 0);
    match handles
        .clone()
        .find_map(|handle| state.stretches.lock().usual_time(Kernel::new(handle, kernel.grid)))
    {
        Some(time) => Ok(time.saturating_sub(SAVED).max(SHORTEST)),
        None => handles.next_back().map_or(Ok(()), check_not_collective).map(|()| UNKNOWN),
    }
}

/// A wait that is in a graph until it is dropped.
struct Inserted {
    graph: Graph,
    wait: Node,
    before: Node,
    /// The edges that it replaced, in their order.
    replaced: Vec<Node>,
}

impl Drop for Inserted {
    fn drop(&mut self) {
        // Nothing can be taken out of a graph that allocates memory, so there the wait stays.
        let _ = driver::cuGraphDestroyNode(self.wait);
        for earlier in &self.replaced {
            let _ = driver::cuGraphAddDependencies(self.graph, earlier, &self.before, 1);
        }
    }
}

impl Cut {
    /// Runs `call` while the graph has these waits.
    fn with<T>(&self, graph: Graph, waits: &Waits, call: impl FnOnce() -> T) -> Result<T, Error> {
        let mut inserted = Vec::new();
        self.insert(graph, waits, &mut inserted).map(|()| call())
    }

    fn insert(&self, graph: Graph, waits: &Waits, inserted: &mut Vec<Inserted>) -> Status {
        let nodes = graph.nodes()?;
        for &before in waits.before.iter().filter_map(|&place| nodes.get(place)) {
            let (earlier, is_plain) = before.dependencies()?;
            // The first stretch is number 1.
            let operations = [self.words.wait(), self.mark.write(inserted.len() as u32 + 2)];
            let node = MemoryOperationsNode {
                context: self.words.context,
                count: 2,
                operations: operations.as_ptr(),
                flags: 0,
            };
            let wait = driver::get(|wait| {
                driver::cuGraphAddBatchMemOpNode(wait, graph, earlier.as_ptr(), earlier.len(), &node)
            })?;
            // The driver runs a straight line of nodes faster than one with edges that say nothing new.
            let is_removed =
                |from: &Node| is_plain && driver::cuGraphRemoveDependencies(graph, from, &before, 1).is_ok();
            inserted.push(Inserted {
                graph,
                wait,
                before,
                replaced: earlier.into_iter().filter(is_removed).collect(),
            });
            driver::cuGraphAddDependencies(graph, &wait, &before, 1)?;
        }
        let mut children =
            waits.children.iter().filter_map(|(place, _, waits)| Some((*nodes.get(*place)?, waits)));
        children.try_for_each(|(node, waits)| self.insert(node.child()?, waits, inserted))
    }
}

pub(super) fn mark_of(executable: Executable) -> Option<Mark> {
    EXECUTABLES.lock().get(&executable).map(|cut| cut.mark)
}

pub fn instantiate(graph: Graph, call: impl Fn() -> Result<Executable, Error>) -> Status {
    let Some(context) = Context::current().ok().filter(|_| role::is_job()) else { return call().map(drop) };
    let state = &super::notice(context)?.state;
    driver::despite_capture(|| state.stretches.lock().read_timers(state.gate));
    let waits = plan(graph, 0, state).map(|(waits, _)| waits).unwrap_or_default();
    super::check_not_refused()?;
    memory::instantiate(state.gate, context, graph, || {
        let cut = Cut { waits, words: state.words, mark: state.words.new_mark() };
        match (!cut.waits.is_empty()).then(|| cut.with(graph, &cut.waits, &call).flatten()) {
            Some(Ok(executable)) => {
                EXECUTABLES.lock().insert(executable, cut);
                Ok(executable)
            }
            // A graph that is to be launched from the GPU may have no waits. It then counts as one long kernel.
            Some(Err(_)) | None => call().inspect(|executable| drop(EXECUTABLES.lock().remove(executable))),
        }
    })
}

/// `call` updates the executable, or its node `child`, from this graph.
pub fn update(
    executable: Executable,
    child: Option<Node>,
    graph: Graph,
    call: impl Fn() -> Status,
) -> Status {
    let Some(cut) = EXECUTABLES.lock().get(&executable).cloned() else { return call() };
    let Some(waits) = child.map_or(Some(&cut.waits), |child| cut.waits.in_child(child)) else {
        return call();
    };
    // Where they do not fit, the graph has another shape, and the driver says so in the way that programs expect.
    cut.with(graph, waits, &call).unwrap_or_else(|_| call())
}

pub fn destroy(executable: Executable, call: impl FnOnce() -> Status) -> Status {
    if role::is_job() {
        EXECUTABLES.lock().remove(&executable);
    }
    memory::release(memory::Block::Graph(executable), call)
}
