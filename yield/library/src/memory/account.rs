//! What this process holds on each GPU, and whether its job has room for more.
//!
//! No process writes another's page, so there is no common counter. A process first shows what it is about to hold,
//! and then reads the others. Of two that race, at least one sees the other, so together they never pass the limit.

use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;

use super::nvml;
use crate::{
    driver::{self, Context, Device, Error, Executable, Pool, Status},
    folder,
    job::Gate,
    os::{self, MICROSECOND, MILLISECOND, Mutex},
    page::{Name, Role},
    settings::Settings,
};

/// Asking NVML takes much longer than an allocation.
const MEASURE_EVERY: u64 = 100 * MILLISECOND;
/// Two processes that race may both give up, so each tries again after a pause of its own.
const ATTEMPTS: u32 = 3;
/// Each thread that a GPU can run at once has a stack of this size, unless a kernel needs more.
const DEFAULT_STACK: u64 = 1024;
/// What a context takes beyond its stacks, where NVML does not say. On an H100 it is 260 MiB, before any kernel's code.
const CONTEXT_ALLOWANCE: u64 = 384 << 20;

pub static ACCOUNTS: Mutex<Accounts> =
    Mutex::new(Accounts { accounts: BTreeMap::new(), mappings: BTreeMap::new(), pools: BTreeMap::new() });

/// What a program frees memory by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Block {
    Address(u64),
    Array(u64),
    Handle(u64),
    Graph(Executable),
}

struct Held {
    bytes: u64,
    /// The context with which it ends.
    context: Option<Context>,
    references: u32,
}

pub struct Accounts {
    accounts: BTreeMap<Device, Account>,
    mappings: BTreeMap<u64, Block>,
    /// The GPU of each pool that the program made. `None` for one in the host's memory.
    pub pools: BTreeMap<Pool, Option<&'static Gate>>,
}

impl Accounts {
    pub fn of(&mut self, gate: &'static Gate) -> &mut Account {
        self.accounts.entry(gate.device).or_insert_with(|| Account {
            gate,
            blocks: BTreeMap::new(),
            in_blocks: 0,
            pools: BTreeMap::new(),
            contexts: Vec::new(),
            overhead: 0,
            measured: None,
        })
    }

    pub fn retain(&mut self, block: Block, mapped_at: Option<u64>) {
        if let Some(held) = self.accounts.values_mut().find_map(|account| account.blocks.get_mut(&block)) {
            held.references += 1;
            self.mappings.extend(mapped_at.map(|address| (address, block)));
        }
    }

    pub fn release(&mut self, block: Block) {
        for account in self.accounts.values_mut() {
            let Some(held) = account.blocks.get_mut(&block) else { continue };
            held.references -= 1;
            if held.references == 0 {
                account.in_blocks -= held.bytes;
                account.blocks.remove(&block);
                account.recount();
            }
        }
    }

    pub fn unmap(&mut self, addresses: Range<u64>) {
        let unmapped: Vec<_> = self.mappings.extract_if(addresses, |_, _| true).collect();
        unmapped.into_iter().for_each(|(_, block)| self.release(block));
    }

    pub fn remove_pool(&mut self, pool: Pool) {
        self.pools.remove(&pool);
        for account in self.accounts.values_mut() {
            if account.pools.remove(&pool).is_some() {
                account.measure_again();
            }
        }
    }
}

pub struct Account {
    gate: &'static Gate,
    blocks: BTreeMap<Block, Held>,
    in_blocks: u64,
    pools: BTreeMap<Pool, u64>,
    contexts: Vec<Context>,
    /// What the driver took without being asked: contexts, kernels' code and their stacks.
    overhead: u64,
    measured: Option<u64>,
}

impl Account {
    pub fn allocate(
        &mut self,
        bytes: u64,
        context: Option<Context>,
        call: impl FnOnce() -> Result<Block, Error>,
    ) -> Status {
        self.make_room(bytes)?;
        let block = call().inspect_err(|_| self.recount())?;
        self.blocks.insert(block, Held { bytes, context, references: 1 });
        self.in_blocks += bytes;
        Ok(())
    }

    /// Shows these bytes as held, if the job has room for them.
    pub fn make_room(&mut self, bytes: u64) -> Status {
        let limit = Settings::get().gpu_memory.unwrap_or(u64::MAX);
        for attempt in 0..ATTEMPTS {
            os::sleep(u64::from(attempt) * (os::unique() % (500 * MICROSECOND)));
            let wanted = self.count().saturating_add(bytes);
            if wanted <= limit {
                self.show(wanted);
                if wanted.saturating_add(self.held_by_others()) <= limit {
                    return Ok(());
                }
            }
            self.measure_again();
        }
        Err(Error::OUT_OF_MEMORY)
    }

    pub fn recount(&mut self) {
        let held = self.count();
        self.show(held);
    }

    pub fn measure_again(&mut self) {
        self.measured = None;
        self.recount();
    }

    pub fn whole_job(&mut self) -> u64 {
        self.count().saturating_add(self.held_by_others())
    }

    pub fn add_context(&mut self, context: Context) -> Status {
        self.contexts.push(context);
        self.measured = None;
        self.make_room(0).inspect_err(|_| self.remove_context(context))
    }

    pub fn remove_context(&mut self, context: Context) {
        self.contexts.retain(|&other| other != context);
        self.blocks.retain(|_, held| held.context != Some(context));
        self.in_blocks = self.blocks.values().map(|held| held.bytes).sum();
        self.measure_again();
    }

    /// What a pool holds, which counts from now on, and how much of that is in use.
    pub fn read_pool(&mut self, pool: Pool) -> (u64, u64) {
        const USED: i32 = 7;
        let reserved = reserved_by(pool);
        self.pools.insert(pool, reserved);
        (reserved, driver::get(|bytes| driver::cuMemPoolGetAttribute(pool, USED, bytes)).unwrap_or(reserved))
    }

    fn count(&mut self) -> u64 {
        self.pools.iter_mut().for_each(|(&pool, reserved)| *reserved = reserved_by(pool));
        let asked_for = self.in_blocks + self.pools.values().sum::<u64>();
        if self.measured.is_none_or(|measured| os::now() - measured >= MEASURE_EVERY) {
            let stacks: u64 = self.contexts.iter().map(|&context| stacks(self.gate.device, context)).sum();
            // A graph's memory counts before the driver takes it, which must not make the contexts look smaller.
            let has_graph = matches!(self.blocks.last_key_value(), Some((Block::Graph(_), _)));
            let least = if has_graph { self.overhead } else { stacks };
            self.overhead = match nvml::used_by_this_process(self.gate.gpu) {
                Some(used) => used.saturating_sub(asked_for).max(least),
                None => stacks + CONTEXT_ALLOWANCE * self.contexts.len() as u64,
            };
            self.measured = Some(os::now());
        }
        asked_for + self.overhead
    }

    fn show(&self, bytes: u64) {
        self.gate.publish(|page| page.memory = bytes);
    }

    fn held_by_others(&self) -> u64 {
        let Settings { pages, run, .. } = Settings::get();
        let is_ours = |name: &Name| name.role == Role::Job && name.run == *run && name.gpu == self.gate.gpu;
        let Ok(others) = folder::list(pages, is_ours) else { return u64::MAX };
        others.iter().filter_map(|page| page.read()).fold(0, |sum, page| sum.saturating_add(page.memory))
    }
}

fn reserved_by(pool: Pool) -> u64 {
    const RESERVED: i32 = 5;
    driver::get(|bytes| driver::cuMemPoolGetAttribute(pool, RESERVED, bytes)).unwrap_or(0)
}

fn threads(device: Device) -> u64 {
    let attribute = |attribute| u64::from(device.attribute(attribute).unwrap_or(0));
    attribute(Device::MULTIPROCESSORS) * attribute(Device::THREADS_PER_MULTIPROCESSOR)
}

pub fn least_context(device: Device) -> u64 {
    threads(device) * DEFAULT_STACK
}

fn stacks(device: Device, context: Context) -> u64 {
    const STACK_SIZE: i32 = 0;
    let stack = context.enter(|| driver::get(|bytes| driver::cuCtxGetLimit(bytes, STACK_SIZE)));
    threads(device) * stack.flatten().unwrap_or(DEFAULT_STACK)
}
