//! The driver's documented calls that the library makes, and their types, as `cuda.h` has them.
//!
//! They count as safe to call: a handle is one that the program or the driver has just given us, and an array is as
//! long as the count beside it.

#![expect(non_snake_case, reason = "the driver's names")]

use alloc::{vec, vec::Vec};
use core::{
    ffi::{c_char, c_int, c_void},
    fmt,
    num::NonZeroU32,
    ptr,
};

use crate::{loader::Symbol, page::GpuUuid};

/// A `CUresult`. Rust guarantees that `Ok` is passed as zero.
pub type Status = Result<(), Error>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Error(NonZeroU32);

impl Error {
    pub const OUT_OF_MEMORY: Self = Self::code(2);
    pub const INVALID_CONTEXT: Self = Self::code(201);
    pub const NOT_FOUND: Self = Self::code(500);
    pub const NOT_READY: Self = Self::code(600);
    pub const NOT_SUPPORTED: Self = Self::code(801);

    const fn code(code: u32) -> Self {
        Self(NonZeroU32::MIN.saturating_add(code - 1))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CUDA error {}", self.0)
    }
}

macro_rules! handles {
    ($($name:ident($raw:ty)),*) => {$(
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(transparent)]
        pub struct $name(pub $raw);
    )*};
}

handles!(Device(c_int), Context(usize), Stream(usize), Event(usize), Function(usize), Pool(usize));
handles!(Graph(usize), Node(usize), Executable(usize));

impl Stream {
    pub const LEGACY: Self = Self(1);
    pub const PER_THREAD: Self = Self(2);

    /// Which stream null stands for depends on the entry point.
    pub fn or(self, default: Self) -> Self {
        if self.0 == 0 { default } else { self }
    }

    pub fn context(self) -> Result<Context, Error> {
        get(|context| cuStreamGetCtx(self, context))
    }

    pub fn is_capturing(self) -> bool {
        get(|status| cuStreamIsCapturing(self, status)) != Ok(0)
    }
}

impl Device {
    pub const MULTIPROCESSORS: c_int = 16;
    pub const THREADS_PER_MULTIPROCESSOR: c_int = 39;
    pub const MPS_ENABLED: c_int = 133;

    pub fn attribute(self, attribute: c_int) -> Result<u32, Error> {
        get(|value| cuDeviceGetAttribute(value, attribute, self))
    }

    pub fn uuid(self) -> Result<GpuUuid, Error> {
        get(|uuid| cuDeviceGetUuid_v2(uuid, self)).map(|bytes| GpuUuid(u128::from_be_bytes(bytes)))
    }

    pub fn has_primary_context(self) -> bool {
        get(|active| cuDevicePrimaryCtxGetState(self, &mut 0, active)) == Ok(1)
    }
}

impl Context {
    pub fn current() -> Result<Self, Error> {
        get(cuCtxGetCurrent)
            .and_then(|context| if context.0 == 0 { Err(Error::INVALID_CONTEXT) } else { Ok(context) })
    }

    /// Does `work` with this context current, in a way that cannot spoil a graph that the program is capturing.
    pub fn enter<T>(self, work: impl FnOnce() -> T) -> Result<T, Error> {
        cuCtxPushCurrent_v2(self)?;
        let result = despite_capture(work);
        cuCtxPopCurrent_v2(&mut Self::default()).map(|()| result)
    }
}

impl Graph {
    /// In the order in which they were added.
    pub fn nodes(self) -> Result<Vec<Node>, Error> {
        get_all(|nodes, count| cuGraphGetNodes(self, nodes, count))
    }
}

impl Node {
    pub const KERNEL: u32 = 0;
    pub const COPY: u32 = 1;
    pub const FILL: u32 = 2;
    pub const CHILD: u32 = 4;
    pub const ALLOCATION: u32 = 10;
    pub const FREE: u32 = 11;
    pub const CONDITIONAL: u32 = 13;

    pub fn kind(self) -> Result<u32, Error> {
        get(|kind| cuGraphNodeGetType(self, kind))
    }

    pub fn child(self) -> Result<Graph, Error> {
        get(|graph| cuGraphChildGraphNodeGetGraph(self, graph))
    }

    /// The nodes that it depends on, and whether those edges are all plain. A programmatic edge is not.
    pub fn dependencies(self) -> Result<(Vec<Self>, bool), Error> {
        if let Ok(plain) = get_all(|nodes, count| cuGraphNodeGetDependencies(self, nodes, count)) {
            return Ok((plain, true));
        }
        let special = get_all(|nodes: *mut Self, count| {
            let mut edges = vec![[0; 8]; *count];
            let edges = if nodes.is_null() { ptr::null_mut() } else { edges.as_mut_ptr() };
            cuGraphNodeGetDependencies_v2(self, nodes, edges, count)
        })?;
        Ok((special, false))
    }
}

/// While any thread captures a graph, many calls would invalidate it, unless the calling thread is in relaxed mode.
pub fn despite_capture<T>(work: impl FnOnce() -> T) -> T {
    const RELAXED: c_int = 2;
    let mut mode = RELAXED;
    let exchanged = cuThreadExchangeStreamCaptureMode(&mut mode);
    let result = work();
    let _ = exchanged.and_then(|()| cuThreadExchangeStreamCaptureMode(&mut mode));
    result
}

/// For a call that gives its result through a pointer.
pub fn get<T: Default>(call: impl FnOnce(&mut T) -> Status) -> Result<T, Error> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// For a call that gives a count when its array is null, and otherwise fills the array.
fn get_all<T: Default + Clone>(call: impl Fn(*mut T, &mut usize) -> Status) -> Result<Vec<T>, Error> {
    let mut count = get(|count| call(ptr::null_mut(), count))?;
    let mut items = vec![T::default(); count];
    if count > 0 {
        call(items.as_mut_ptr(), &mut count)?;
    }
    Ok(items)
}

/// The start of a `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    block_and_shared_memory: [u32; 4],
    pub stream: Stream,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[derive(Default)]
#[repr(C)]
pub struct KernelNode {
    pub function: Function,
    pub grid: [u32; 3],
    block_and_shared_memory: [u32; 4],
    arguments: [usize; 2],
    pub kernel: Function,
    context: Context,
}

/// `CUstreamBatchMemOpParams`, for a wait or a write of 32 bits.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct MemoryOperation {
    operation: u32,
    address: u64,
    value: u64,
    flags: u32,
    reserved: [u64; 2],
}

impl MemoryOperation {
    pub fn wait_for_zero(address: u64) -> Self {
        const EQUAL: u32 = 1;
        Self { operation: 1, address, flags: EQUAL, ..Self::default() }
    }

    pub fn write(address: u64, value: u32) -> Self {
        Self { operation: 2, address, value: value.into(), ..Self::default() }
    }
}

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS`.
#[repr(C)]
pub struct MemoryOperationsNode {
    pub context: Context,
    pub count: u32,
    pub operations: *const MemoryOperation,
    pub flags: u32,
}

/// The start of a `CUmemAllocationProp`, and of a `CUmemPoolProps`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Placement {
    pub allocation_type: u32,
    handle_types: u32,
    location_type: u32,
    location: Device,
}

impl Placement {
    pub const MANAGED: u32 = 2;

    /// `None` for the host's memory.
    pub fn device(self) -> Option<Device> {
        (self.location_type == 1).then_some(self.location)
    }
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[derive(Default)]
#[repr(C)]
pub struct AllocationNode {
    pub placement: Placement,
    pool_and_access: [u64; 11],
    pub bytes: u64,
    pub address: u64,
}

macro_rules! calls {
    ($(fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub fn $name($($argument: $type),*) -> Status {
            static SYMBOL: Symbol = Symbol::new(concat!(stringify!($name), "\0"));
            let address = SYMBOL.in_driver().ok_or(Error::NOT_FOUND)?;
            // SAFETY: The signature is that of `cuda.h`.
            unsafe { core::mem::transmute::<*mut c_void, extern "C" fn($($type),*) -> Status>(address)($($argument),*) }
        }
    )*};
}

calls! {
    fn cuDriverGetVersion(version: &mut u32);
    fn cuGetProcAddress(name: *const c_char, function: &mut *mut c_void, version: u32, flags: u64);
    fn cuDeviceGetAttribute(value: &mut u32, attribute: c_int, device: Device);
    fn cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: Device);
    fn cuDevicePrimaryCtxGetState(device: Device, flags: &mut u32, active: &mut c_int);
    fn cuDevicePrimaryCtxRetain(context: &mut Context, device: Device);
    fn cuDevicePrimaryCtxRelease_v2(device: Device);
    fn cuCtxDestroy_v2(context: Context);
    fn cuCtxGetCurrent(context: &mut Context);
    fn cuCtxGetDevice(device: &mut Device);
    fn cuCtxGetLimit(value: &mut u64, limit: c_int);
    fn cuCtxPushCurrent_v2(context: Context);
    fn cuCtxPopCurrent_v2(context: &mut Context);
    fn cuThreadExchangeStreamCaptureMode(mode: &mut c_int);

    fn cuStreamGetCtx(stream: Stream, context: &mut Context);
    fn cuStreamIsCapturing(stream: Stream, status: &mut c_int);
    fn cuStreamQuery(stream: Stream);
    fn cuStreamSynchronize(stream: Stream);
    fn cuStreamBatchMemOp_v2(stream: Stream, count: u32, operations: *const MemoryOperation, flags: u32);
    fn cuEventCreate(event: &mut Event, flags: u32);
    fn cuEventRecord(event: Event, stream: Stream);
    fn cuEventElapsedTime(milliseconds: &mut f32, start: Event, end: Event);
    fn cuFuncGetName(name: &mut *const c_char, function: Function);
    fn cuKernelGetName(name: &mut *const c_char, kernel: Function);

    fn cuGraphGetNodes(graph: Graph, nodes: *mut Node, count: &mut usize);
    fn cuGraphNodeGetType(node: Node, kind: &mut u32);
    fn cuGraphNodeGetDependencies(node: Node, dependencies: *mut Node, count: &mut usize);
    fn cuGraphNodeGetDependencies_v2(node: Node, dependencies: *mut Node, edges: *mut [u8; 8], count: &mut usize);
    fn cuGraphAddDependencies(graph: Graph, from: &Node, to: &Node, count: usize);
    fn cuGraphRemoveDependencies(graph: Graph, from: &Node, to: &Node, count: usize);
    fn cuGraphAddBatchMemOpNode(node: &mut Node, graph: Graph, after: *const Node, count: usize, what: &MemoryOperationsNode);
    fn cuGraphDestroyNode(node: Node);
    fn cuGraphKernelNodeGetParams_v2(node: Node, kernel: &mut KernelNode);
    fn cuGraphChildGraphNodeGetGraph(node: Node, graph: &mut Graph);
    fn cuGraphMemAllocNodeGetParams(node: Node, allocation: &mut AllocationNode);
    fn cuGraphMemFreeNodeGetParams(node: Node, address: &mut u64);

    fn cuMemHostRegister_v2(memory: *mut c_void, bytes: usize, flags: u32);
    fn cuMemHostGetDevicePointer_v2(address: &mut u64, memory: *mut c_void, flags: u32);
    fn cuMemFreeAsync(address: u64, stream: Stream);
    fn cuDeviceGetMemPool(pool: &mut Pool, device: Device);
    fn cuMemPoolGetAttribute(pool: Pool, attribute: c_int, value: &mut u64);
    fn cuMemPoolTrimTo(pool: Pool, bytes_to_keep: usize);
}
