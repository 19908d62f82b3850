//! Keeps a job to its limit of GPU memory. Without a limit, every call here passes through.
//!
//! Each function takes the driver's call as a closure, which returns what it has allocated.

mod account;
mod nvml;

use alloc::collections::BTreeMap;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use account::Block;
use account::{ACCOUNTS, Account, Accounts};

use crate::{
    driver::{self, Context, Device, Error, Executable, Graph, Node, Placement, Pool, Status, Stream},
    job::{self, Gate},
    os, role,
    settings::Settings,
};

/// The driver takes memory in pages of this size, and cuts smaller blocks out of them.
const PAGE: u64 = 2 << 20;
/// A pool grows in steps of this size.
const POOL_STEP: u64 = 32 << 20;

fn limit() -> Option<u64> {
    Settings::get().gpu_memory.filter(|_| role::is_job())
}

/// The lock is held while the driver allocates or frees, so that what NVML reports matches the account.
fn with_account<T>(gate: &'static Gate, work: impl FnOnce(&mut Account) -> T) -> T {
    work(ACCOUNTS.lock().of(gate))
}

/// For a call that needs no room.
fn record<T>(call: impl FnOnce() -> Result<T, Error>, note: impl FnOnce(&mut Accounts, T)) -> Status {
    if limit().is_none() {
        return call().map(drop);
    }
    let mut accounts = ACCOUNTS.lock();
    call().map(|result| note(&mut accounts, result))
}

fn rounded(bytes: u64) -> u64 {
    let rounded =
        if bytes < PAGE { bytes.checked_next_power_of_two() } else { bytes.checked_next_multiple_of(PAGE) };
    rounded.unwrap_or(u64::MAX)
}

/// Memory of the current context: a plain allocation, or an array.
pub fn allocate(bytes: u64, call: impl FnOnce() -> Result<Block, Error>) -> Status {
    let Some(context) = limit().and_then(|_| Context::current().ok()) else { return call().map(drop) };
    let gate = job::notice(context)?.state.gate;
    with_account(gate, |account| account.allocate(rounded(bytes), Some(context), call))
}

/// Memory for a virtual address range, which belongs to no context.
pub fn create(
    bytes: u64,
    placement: Option<&Placement>,
    call: impl FnOnce() -> Result<Block, Error>,
) -> Status {
    let Some(device) = limit().and(placement).and_then(|placement| placement.device()) else {
        return call().map(drop);
    };
    with_account(Gate::of(device)?, |account| account.allocate(bytes, None, call))
}

/// `call` gives up one reference to a block, which is freed with its last.
pub fn release(block: Block, call: impl FnOnce() -> Status) -> Status {
    record(call, |accounts, ()| accounts.release(block))
}

/// `call` takes one more reference to memory that [`create`] made. If it maps the memory, that is `at` this address.
pub fn retain(at: Option<u64>, call: impl FnOnce() -> Result<Block, Error>) -> Status {
    record(call, |accounts, block| accounts.retain(block, at))
}

pub fn unmap(address: u64, bytes: u64, call: impl FnOnce() -> Status) -> Status {
    record(call, |accounts, ()| accounts.unmap(address..address.saturating_add(bytes)))
}

/// From a pool, or from the device's own. What counts is the memory that the pool holds, in use or not.
pub fn allocate_in_order(
    bytes: u64,
    pool: Option<Pool>,
    stream: Stream,
    call: impl FnOnce() -> Result<u64, Error>,
) -> Status {
    // What is captured counts when its graph is instantiated.
    let context = limit().and_then(|_| stream.context().ok()).filter(|_| !stream.is_capturing());
    let Some(context) = context else { return call().map(drop) };
    let gate = job::notice(context)?.state.gate;
    let pool = pool.map_or_else(|| driver::get(|pool| driver::cuDeviceGetMemPool(pool, gate.device)), Ok)?;
    let mut accounts = ACCOUNTS.lock();
    let Some(gate) = accounts.pools.get(&pool).copied().unwrap_or(Some(gate)) else {
        return call().map(drop);
    };
    let account = accounts.of(gate);
    let (reserved, used) = account.read_pool(pool);
    let growth = bytes.saturating_sub(reserved.saturating_sub(used));
    let growth = growth.checked_next_multiple_of(POOL_STEP).unwrap_or(u64::MAX);
    if growth > 0 {
        account.make_room(growth)?;
    }
    let address = call();
    // A pool that cannot reuse what it holds grows by more than was foreseen.
    let has_grown = account.read_pool(pool).0.saturating_sub(reserved);
    if let (Ok(address), true) = (address, has_grown > growth && account.make_room(0).is_err()) {
        let _ = driver::cuMemFreeAsync(address, stream).and_then(|()| driver::cuStreamSynchronize(stream));
        let _ = driver::cuMemPoolTrimTo(pool, 0);
        account.recount();
        return Err(Error::OUT_OF_MEMORY);
    }
    if has_grown < growth {
        account.recount();
    }
    address.map(drop)
}

pub fn create_pool(placement: Option<&Placement>, call: impl FnOnce() -> Result<Pool, Error>) -> Status {
    let Some(placement) = limit().and(placement) else { return call().map(drop) };
    refuse_managed(placement.allocation_type)?;
    let gate = placement.device().map(Gate::of).transpose()?;
    record(call, |accounts, pool| _ = accounts.pools.insert(pool, gate))
}

pub fn destroy_pool(pool: Pool, call: impl FnOnce() -> Status) -> Status {
    record(call, |accounts, ()| accounts.remove_pool(pool))
}

/// Managed memory moves to the GPU when it is touched, where no call can refuse it.
pub fn refuse_managed(allocation_type: u32) -> Status {
    static TOLD: AtomicBool = AtomicBool::new(false);
    if limit().is_none() || allocation_type != Placement::MANAGED {
        return Ok(());
    }
    if !TOLD.swap(true, Relaxed) {
        os::say(format_args!("managed memory is refused, since it cannot be kept to --gpu-memory"));
    }
    Err(Error::NOT_SUPPORTED)
}

/// An executable counts with the most that its graph's own nodes hold at once.
pub fn instantiate(
    gate: &'static Gate,
    context: Context,
    graph: Graph,
    call: impl FnOnce() -> Result<Executable, Error>,
) -> Status {
    match limit().and_then(|_| peak(graph).ok()) {
        None | Some(0) => call().map(drop),
        Some(bytes) => {
            with_account(gate, |account| account.allocate(bytes, Some(context), || call().map(Block::Graph)))
        }
    }
}

fn peak(graph: Graph) -> Result<u64, Error> {
    let (mut live, mut held, mut most) = (BTreeMap::new(), 0_u64, 0);
    for node in graph.nodes()? {
        match node.kind()? {
            Node::ALLOCATION => {
                let allocation =
                    driver::get(|allocation| driver::cuGraphMemAllocNodeGetParams(node, allocation))?;
                live.insert(allocation.address, rounded(allocation.bytes));
                held = held.saturating_add(rounded(allocation.bytes));
            }
            Node::FREE => {
                let address = driver::get(|address| driver::cuGraphMemFreeNodeGetParams(node, address))?;
                held = held.saturating_sub(live.remove(&address).unwrap_or(0));
            }
            Node::CHILD => held = held.saturating_add(peak(node.child()?)?),
            _ => {}
        }
        most = most.max(held);
    }
    Ok(most)
}

pub fn check_room_for_context(device: Device) -> Status {
    if limit().is_none() {
        return Ok(());
    }
    with_account(Gate::of(device)?, |account| account.make_room(account::least_context(device)))
}

/// The context is current.
pub fn add_context(gate: &'static Gate, context: Context) -> Status {
    limit().map_or(Ok(()), |_| with_account(gate, |account| account.add_context(context)))
}

pub fn remove_context(gate: &'static Gate, context: Context) {
    if limit().is_some() {
        with_account(gate, |account| account.remove_context(context));
    }
}

/// After a context that was never counted has ended.
pub fn recount(device: Device) {
    if let Some(gate) = limit().and_then(|_| Gate::all().find(|gate| gate.device == device)) {
        with_account(gate, Account::measure_again);
    }
}

/// Makes the GPU look no larger than the limit.
pub fn limit_total(total: Option<&mut u64>) {
    if let (Some(total), Some(limit)) = (total, limit()) {
        *total = limit.min(*total);
    }
}

pub fn limit_free(free: Option<&mut u64>) -> Status {
    let (Some(free), Some(limit)) = (free, limit()) else { return Ok(()) };
    let gate = job::notice(Context::current()?)?.state.gate;
    *free = limit.saturating_sub(with_account(gate, Account::whole_job)).min(*free);
    Ok(())
}
