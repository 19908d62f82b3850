//! What a role keeps for each of the program's CUDA contexts.
//!
//! A context is noticed when it is made, or else at its first use. Finding it again takes no lock.

use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::{
    driver::{self, Context, Device, Error},
    os::{List, Mutex},
};

/// Contexts that a program is about to end, or has ended.
#[derive(Clone, Copy)]
pub enum Ending {
    Context(Context),
    PrimaryOf(Device),
}

pub struct Known<T> {
    pub context: Context,
    pub device: Device,
    pub state: T,
    is_primary: bool,
    is_alive: AtomicBool,
}

impl<T> Known<T> {
    pub fn is(&self, ending: Ending) -> bool {
        match ending {
            Ending::Context(context) => self.context == context,
            Ending::PrimaryOf(device) => self.is_primary && self.device == device,
        }
    }

    /// The driver may give its handle to another context.
    pub fn forget(&self) {
        self.is_alive.store(false, SeqCst);
    }
}

pub struct Contexts<T: 'static> {
    all: List<Known<T>>,
    adding: Mutex<()>,
}

impl<T: Sync> Contexts<T> {
    pub const fn new() -> Self {
        Self { all: List::new(), adding: Mutex::new(()) }
    }

    pub fn alive(&self) -> impl Iterator<Item = &'static Known<T>> + use<T> {
        self.all.iter().filter(|known| known.is_alive.load(SeqCst))
    }

    /// For a new context, `start` makes its state. It runs in that context.
    pub fn find_or_add(
        &self,
        context: Context,
        start: impl FnOnce(Device) -> Result<T, Error>,
    ) -> Result<&'static Known<T>, Error> {
        let find = || self.alive().find(|known| known.context == context);
        let add = || {
            let device = driver::get(driver::cuCtxGetDevice)?;
            let (is_primary, state) = (primary_context(device) == Some(context), start(device)?);
            Ok(self.all.push(Known { context, device, state, is_primary, is_alive: true.into() }))
        };
        if let Some(known) = find() {
            return Ok(known);
        }
        let _alone = self.adding.lock();
        find().map_or_else(|| context.enter(add)?, Ok)
    }
}

fn primary_context(device: Device) -> Option<Context> {
    // Retaining one that is not active would make it.
    if !device.has_primary_context() {
        return None;
    }
    let context = driver::get(|context| driver::cuDevicePrimaryCtxRetain(context, device)).ok()?;
    driver::cuDevicePrimaryCtxRelease_v2(device).ok().map(|()| context)
}
