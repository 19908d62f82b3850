//! How a program comes to call a hook in place of the driver. There are three ways to a function of the driver:
//!
//! - A program that is linked to it, as Triton's launchers are, binds to the symbols that this library exports.
//! - One that opens it, by any path, asks `dlsym`, which this library exports too.
//! - The CUDA runtime, and so most programs, ask `cuGetProcAddress`, which is itself a hook.
//!
//! A program that evades all three is noticed when the driver starts: see [`InitializeInjection`].

use alloc::string::String;
use core::{
    arch::naked_asm,
    ffi::{CStr, c_char, c_int, c_void},
    ptr,
    sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed},
};

use crate::{
    driver::{self, Stream},
    hooks::HOOKS,
    role,
};

const RTLD_NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);
const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;
/// The oldest version of `dlsym`, which every glibc has.
const DLSYM_VERSION: &CStr = if cfg!(target_arch = "aarch64") { c"GLIBC_2.17" } else { c"GLIBC_2.2.5" };

/// `Dl_info`.
#[derive(Default)]
#[repr(C)]
struct Object {
    path: *const c_char,
    base: usize,
    symbol: [usize; 2],
}

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
    safe fn dladdr(address: *const c_void, object: &mut Object) -> c_int;
}

/// Whether the program has looked up or called any hook.
static IS_REACHED: AtomicBool = AtomicBool::new(false);

/// Keeps what `find` finds. What it does not find may be loaded later.
fn remember(place: &AtomicPtr<c_void>, find: impl FnOnce() -> *mut c_void) -> Option<*mut c_void> {
    if place.load(Relaxed).is_null() {
        place.store(find(), Relaxed);
    }
    Some(place.load(Relaxed)).filter(|address| !address.is_null())
}

fn libc_dlsym() -> *mut c_void {
    static DLSYM: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    // SAFETY: Both are strings.
    remember(&DLSYM, || unsafe { dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), DLSYM_VERSION.as_ptr()) })
        .unwrap_or_default()
}

/// The real `dlsym`, called from this library.
pub(crate) fn find(handle: *mut c_void, name: &CStr) -> *mut c_void {
    type Dlsym = extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
    // SAFETY: That is its signature.
    let dlsym = unsafe { core::mem::transmute::<*mut c_void, Option<Dlsym>>(libc_dlsym()) };
    // As a tail call, it would take our caller for the one whose next object is meant.
    core::hint::black_box(dlsym.map(|dlsym| dlsym(handle, name.as_ptr())).unwrap_or_default())
}

/// Opens a library for good.
pub(crate) fn open(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: The name is a string.
    Some(unsafe { dlopen(name.as_ptr(), RTLD_LAZY) }).filter(|handle| !handle.is_null())
}

/// The driver, if the program has loaded it. It is found by its soname, whatever path it was opened by.
fn driver_handle() -> Option<*mut c_void> {
    static DRIVER: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    // SAFETY: The name is a string.
    remember(&DRIVER, || unsafe { dlopen(c"libcuda.so.1".as_ptr(), RTLD_LAZY | RTLD_NOLOAD) })
}

fn object_at(address: *const c_void) -> Option<Object> {
    let mut object = Object::default();
    (dladdr(address, &mut object) != 0).then_some(object)
}

/// The path by which this library was loaded.
pub(crate) fn own_path() -> Option<String> {
    let path = object_at(own_path as *const c_void)?.path;
    // SAFETY: dladdr gave this string.
    (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }.to_string_lossy().into())
}

/// A function of the driver.
pub(crate) struct Symbol {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Symbol {
    pub const fn new(name_and_nul: &'static str) -> Self {
        let name = match CStr::from_bytes_with_nul(name_and_nul.as_bytes()) {
            Ok(name) => name,
            Err(_) => c"",
        };
        Self { name, address: AtomicPtr::new(ptr::null_mut()) }
    }

    pub fn in_driver(&self) -> Option<*mut c_void> {
        remember(&self.address, || driver_handle().map(|driver| find(driver, self.name)).unwrap_or_default())
    }
}

/// A function of the driver, and the two functions that stand in for it.
pub(crate) struct Hook {
    pub symbol: Symbol,
    /// The CUDA version from which `cuGetProcAddress` gives this symbol for its name.
    pub since: u32,
    pub default_stream: Stream,
    /// For those who are linked to the symbol. It calls [`Self::next`].
    pub exported: *mut c_void,
    /// For those who ask the driver for it. It calls the driver.
    pub direct: *mut c_void,
    pub next: AtomicPtr<c_void>,
}

// SAFETY: Its pointers are to functions.
unsafe impl Sync for Hook {}

impl Hook {
    fn all() -> impl Iterator<Item = &'static Self> {
        HOOKS.iter().copied().flatten().copied()
    }

    fn named(name: &CStr) -> Option<&'static Self> {
        name.to_bytes().starts_with(b"cu").then(|| Self::all().find(|hook| hook.symbol.name == name))?
    }

    /// What a linked program would call without this library: a later preload's function, or the driver's.
    pub fn next(&self) -> Option<*mut c_void> {
        remember(&self.next, || {
            IS_REACHED.store(true, Relaxed);
            let next = Some(find(RTLD_NEXT, self.symbol.name)).filter(|next| !next.is_null());
            next.or_else(|| self.symbol.in_driver()).unwrap_or_default()
        })
    }

    /// The name without `_v2` or `_ptsz`, by which `cuGetProcAddress` knows it.
    fn is_variant_of(&self, name: &CStr) -> bool {
        self.symbol.name.to_bytes().split(|&byte| byte == b'_').next() == Some(name.to_bytes())
    }
}

/// Jumps to libc's `dlsym` or to [`look_up`]. It must not call them: what `RTLD_NEXT` and `RTLD_DEFAULT` mean
/// depends on the return address.
///
/// # Safety
///
/// As for libc's.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[cfg_attr(shared_object, unsafe(no_mangle))]
#[unsafe(naked)]
pub unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "push rdi", "push rsi", "push rax",
        "call {route}",
        "pop rdx", "pop rsi", "pop rdi",
        "mov rdx, [rsp]",
        "jmp rax",
        route = sym route,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "stp x0, x1, [sp, #-32]!", "str x30, [sp, #16]",
        "bl {route}",
        "mov x16, x0",
        "ldr x30, [sp, #16]", "ldp x0, x1, [sp], #32",
        "mov x2, x30",
        "br x16",
        route = sym route,
    );
}

/// It may run inside another preload's `malloc`, so it must not allocate.
unsafe extern "C" fn route(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: dlsym takes a string.
    let is_hooked = handle != RTLD_NEXT && Hook::named(unsafe { CStr::from_ptr(name) }).is_some();
    if is_hooked { look_up as *mut c_void } else { libc_dlsym() }
}

unsafe extern "C" fn look_up(handle: *mut c_void, name: *const c_char, caller: *const c_void) -> *mut c_void {
    // SAFETY: dlsym takes a string.
    let name = unsafe { CStr::from_ptr(name) };
    let Some(hook) = Hook::named(name) else { return find(handle, name) };
    let (in_driver, caller) = (hook.symbol.in_driver(), object_at(caller).unwrap_or_default());
    // A later preload that asks for the driver's function is being called by the hook, and must not call it back.
    let is_next = in_driver
        .and(hook.next())
        .and_then(|next| object_at(next))
        .is_some_and(|next| next.base == caller.base);
    // The lookup that the program asked for comes last, so that `dlerror` is about that one.
    let found = find(handle, name);
    match in_driver {
        None if found == hook.exported => find(RTLD_NEXT, name),
        Some(real) if found == real && !is_next => {
            if !caller.path.is_null() {
                // SAFETY: dladdr gave this string.
                role::driver_opened_by(unsafe { CStr::from_ptr(caller.path) });
            }
            hook.direct
        }
        _ => found,
    }
}

/// Replaces what `cuGetProcAddress` has found with its hook.
///
/// One name has variants with other signatures. So the driver is asked for each variant that has a hook, and a hook is
/// used only where the driver gives the same function for it.
pub(crate) fn replace(name: &CStr, function: Option<&mut *mut c_void>, version: u32) {
    let Some(function) = function.filter(|function| !function.is_null()) else { return };
    let variants = || Hook::all().filter(|hook| hook.is_variant_of(name));
    let is_found = |hook: &&Hook| {
        // There are per-thread default streams since CUDA 7.
        let (since, flags) = if hook.default_stream == Stream::PER_THREAD {
            (hook.since.max(7000), 2)
        } else {
            (hook.since, 1)
        };
        driver::get(|found| driver::cuGetProcAddress(name.as_ptr(), found, since, flags)) == Ok(*function)
    };
    match variants().find(is_found) {
        Some(hook) => *function = hook.direct,
        None if variants().any(|hook| hook.since < version) => {
            role::fail(format_args!(
                "the driver has a newer {} than this tailgate knows",
                name.to_string_lossy()
            ));
        }
        None => {}
    }
}

/// The driver calls this as it starts, since `CUDA_INJECTION64_PATH` names this library. If no hook has been reached by
/// then, the program has dropped `LD_PRELOAD`, or has bound itself to the driver with `RTLD_DEEPBIND`.
#[cfg_attr(shared_object, unsafe(no_mangle))]
#[allow(non_snake_case, reason = "the driver's name")]
pub extern "C" fn InitializeInjection() -> c_int {
    if !IS_REACHED.load(Relaxed) {
        role::bypassed();
    }
    1
}
