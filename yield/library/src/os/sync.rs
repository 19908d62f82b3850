//! Sharing between threads.

use alloc::boxed::Box;
use core::{
    cell::UnsafeCell,
    ffi::{c_int, c_long},
    ops::{Deref, DerefMut},
    ptr,
    sync::atomic::{AtomicPtr, AtomicU32, Ordering::SeqCst},
};

use super::Timespec;

const SYS_FUTEX: c_long = if cfg!(target_arch = "aarch64") { 98 } else { 202 };
const FUTEX_WAIT_PRIVATE: c_int = 128;
const FUTEX_WAKE_PRIVATE: c_int = 129;

/// A `pthread_mutex_t`, for which zeros are a valid start.
type RawMutex = [u64; 8];

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn pthread_mutex_lock(mutex: *mut RawMutex) -> c_int;
    fn pthread_mutex_unlock(mutex: *mut RawMutex) -> c_int;
}

#[derive(Default)]
pub struct Mutex<T> {
    raw: UnsafeCell<RawMutex>,
    value: UnsafeCell<T>,
}

// SAFETY: The value is reached only through a guard.
unsafe impl<T: Send> Sync for Mutex<T> {}

pub struct Guard<'a, T>(&'a Mutex<T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self { raw: UnsafeCell::new([0; 8]), value: UnsafeCell::new(value) }
    }

    pub fn lock(&self) -> Guard<'_, T> {
        // SAFETY: The guard borrows the mutex, so it cannot move while it is locked.
        unsafe { pthread_mutex_lock(self.raw.get()) };
        Guard(self)
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: The mutex is locked.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: The mutex is locked.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: This guard locked it.
        unsafe { pthread_mutex_unlock(self.0.raw.get()) };
    }
}

/// A list that only grows, and is read without a lock. Its items last as long as the process.
pub struct List<T: 'static>(AtomicPtr<Link<T>>);

struct Link<T: 'static> {
    item: T,
    older: Option<&'static Self>,
}

impl<T: Sync> List<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn push(&self, item: T) -> &'static T {
        let link = Box::into_raw(Box::new(Link { item, older: None }));
        // SAFETY: Links are never freed, and no other thread sees this one until the update succeeds.
        unsafe {
            self.0.update(SeqCst, SeqCst, |newest| {
                (*link).older = newest.as_ref();
                link
            });
            &(*link).item
        }
    }

    /// The newest first.
    pub fn iter(&self) -> impl Iterator<Item = &'static T> + use<T> {
        // SAFETY: Links are never freed.
        let newest = unsafe { self.0.load(SeqCst).as_ref() };
        core::iter::successors(newest, |link| link.older).map(|link| &link.item)
    }
}

/// A value that is made at its first use. Threads that race each make one, and all get the same.
pub struct Once<T>(AtomicPtr<T>);

impl<T: Sync> Once<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        if self.0.load(SeqCst).is_null() {
            let _ = self.0.compare_exchange(ptr::null_mut(), Box::into_raw(Box::new(make())), SeqCst, SeqCst);
        }
        // SAFETY: It has been set, to a box that is never freed.
        unsafe { &*self.0.load(SeqCst) }
    }
}

/// A flag on which one thread can sleep until another raises it.
#[derive(Default)]
pub struct Wakeup(AtomicU32);

impl Wakeup {
    pub fn is_raised(&self) -> bool {
        self.0.load(SeqCst) == 1
    }

    /// Returns whether it was down. The sleeper wakes only at [`Self::wake`].
    pub fn raise(&self) -> bool {
        !self.is_raised() && self.0.swap(1, SeqCst) == 0
    }

    pub fn lower(&self) {
        self.0.store(0, SeqCst);
    }

    pub fn wake(&self) {
        // SAFETY: The word is valid.
        unsafe { syscall(SYS_FUTEX, self.0.as_ptr(), FUTEX_WAKE_PRIVATE, 1) };
    }

    /// Sleeps while it is down, for `timeout` at most.
    pub fn wait(&self, timeout: u64) {
        // SAFETY: The word and the timeout are valid.
        unsafe { syscall(SYS_FUTEX, self.0.as_ptr(), FUTEX_WAIT_PRIVATE, 0, &Timespec::of(timeout)) };
    }
}
