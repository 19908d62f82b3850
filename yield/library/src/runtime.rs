//! What `std` would provide: an allocator, the end of a panic, and a start.

use core::{
    alloc::{GlobalAlloc, Layout},
    arch::global_asm,
    ffi::c_int,
    panic::PanicInfo,
    ptr,
};

use crate::{os, settings::Settings};

unsafe extern "C" {
    fn posix_memalign(block: *mut *mut u8, alignment: usize, size: usize) -> c_int;
    fn free(block: *mut u8);
    safe fn abort() -> !;
}

struct Malloc;

// SAFETY: These are libc's allocator, with the alignment that is asked for.
unsafe impl GlobalAlloc for Malloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut block = ptr::null_mut();
        unsafe { posix_memalign(&mut block, layout.align().max(size_of::<usize>()), layout.size()) };
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        unsafe { free(block) }
    }
}

#[global_allocator]
static ALLOCATOR: Malloc = Malloc;

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    os::say(format_args!("{info}"));
    abort()
}

// `alloc` comes compiled for unwinding, and names these two. Nothing unwinds, so they are never called.
global_asm!(
    ".globl rust_eh_personality, _Unwind_Resume",
    ".hidden rust_eh_personality, _Unwind_Resume",
    ".set rust_eh_personality, {never}",
    ".set _Unwind_Resume, {never}",
    never = sym never,
);

extern "C" fn never() -> ! {
    abort()
}

/// Reads the settings before the program can change its environment.
#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = {
    extern "C" fn start() {
        Settings::get();
    }
    start
};
