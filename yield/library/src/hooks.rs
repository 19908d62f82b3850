//! The driver's functions that the library stands in for, and what each one does instead.
//!
//! A line gives a symbol, the suffix of its twin for per-thread default streams, the CUDA version that brought it, and
//! its arguments. In its body, `pass` calls the driver with the same arguments, `real` is the driver's function, and
//! `default` is the stream that null stands for. An argument that no hook looks at has no type here: every argument of
//! these functions is passed in one machine word.

use core::{
    ffi::{c_char, c_void},
    ptr,
    sync::atomic::AtomicPtr,
};

use crate::{
    contexts::Ending,
    driver::{
        Context, Device, Error, Executable, Function, Graph, LaunchConfig, Node, Placement, Pool, Status,
        Stream,
    },
    job::graph,
    loader::{self, Hook, Symbol},
    memory::{self, Block},
    role::{self, Work, submit, transfer},
    server,
};

macro_rules! word_or {
    () => {
        usize
    };
    ($type:ty) => {
        $type
    };
}

macro_rules! hook {
    (
        [$real:ident $pass:ident $default:ident] $symbol:expr, $stream:expr, $since:literal,
        ($($argument:ident $(: $type:ty)?),*) $body:expr
    ) => {{
        type Real = extern "C" fn($(word_or!($($type)?)),*) -> Status;

        #[allow(unused_variables, clippy::too_many_arguments, reason = "not every body uses all that it is given")]
        fn run(address: Option<*mut c_void>, $($argument: word_or!($($type)?)),*) -> Status {
            // SAFETY: The signature is that of `cuda.h`.
            let $real = unsafe { core::mem::transmute::<*mut c_void, Real>(address.ok_or(Error::NOT_FOUND)?) };
            let ($pass, $default) = (|| $real($($argument),*), $stream);
            $body
        }

        #[cfg_attr(shared_object, unsafe(export_name = $symbol))]
        extern "C" fn exported($($argument: word_or!($($type)?)),*) -> Status {
            run(HOOK.next(), $($argument),*)
        }

        extern "C" fn direct($($argument: word_or!($($type)?)),*) -> Status {
            run(HOOK.symbol.in_driver(), $($argument),*)
        }

        static HOOK: Hook = Hook {
            symbol: Symbol::new(concat!($symbol, "\0")),
            since: $since,
            default_stream: $stream,
            exported: exported as *mut c_void,
            direct: direct as *mut c_void,
            next: AtomicPtr::new(ptr::null_mut()),
        };
        &HOOK
    }};
}

macro_rules! hooks {
    ($names:tt $($symbol:ident $(/ $twin:ident)? $since:literal $arguments:tt => $body:expr;)*) => {
        pub static HOOKS: &[&[&Hook]] = &[$(&[
            hook!($names stringify!($symbol), Stream::LEGACY, $since, $arguments $body),
            $(hook!($names concat!(stringify!($symbol), stringify!($twin)), Stream::PER_THREAD, $since, $arguments $body),)?
        ]),*];
    };
}

hooks! {
    [real pass default]

    cuInit 2000 (flags) => role::init(pass);
    cuGetProcAddress 11030 (name: *const c_char, found: *mut *mut c_void, version: u32, flags) =>
        look_up(name, found, version, pass);
    cuGetProcAddress_v2 12000 (name: *const c_char, found: *mut *mut c_void, version: u32, flags, why_not) =>
        look_up(name, found, version, pass);

    // Launches.
    cuLaunchKernel/_ptsz 4000 (f: Function, x: u32, y: u32, z: u32, bx, by, bz, shared, on: Stream, arguments, extra) =>
        submit(Work::Kernel(f, [x, y, z]), on.or(default), pass);
    cuLaunchCooperativeKernel/_ptsz 9000 (f: Function, x: u32, y: u32, z: u32, bx, by, bz, shared, on: Stream, arguments) =>
        submit(Work::Kernel(f, [x, y, z]), on.or(default), pass);
    cuLaunchKernelEx/_ptsz 11060 (config: Option<&LaunchConfig>, f: Function, arguments, extra) =>
        config.map_or_else(pass, |config| submit(Work::Kernel(f, config.grid), config.stream.or(default), pass));
    cuGraphLaunch/_ptsz 10000 (executable: Executable, on: Stream) => submit(Work::Graph(executable), on.or(default), pass);
    cuLaunch 2000 (f: Function) => submit(Work::Kernel(f, [1; 3]), default, pass);
    cuLaunchGrid 2000 (f: Function, x: u32, y: u32) => submit(Work::Kernel(f, [x, y, 1]), default, pass);
    cuLaunchGridAsync 2000 (f: Function, x: u32, y: u32, on: Stream) => submit(Work::Kernel(f, [x, y, 1]), on.or(default), pass);
    cuLaunchCooperativeKernelMultiDevice 9000 (launches, count, flags) => role::launch_across_gpus(pass);

    // Copies.
    cuMemcpyHtoD_v2/_ptds 3020 (to: u64, from: u64, bytes: u64) =>
        transfer(bytes, default, |at, length| real(to + at, from + at, length));
    cuMemcpyDtoH_v2/_ptds 3020 (to: u64, from: u64, bytes: u64) =>
        transfer(bytes, default, |at, length| real(to + at, from + at, length));
    cuMemcpyHtoDAsync_v2/_ptsz 3020 (to: u64, from: u64, bytes: u64, on: Stream) =>
        transfer(bytes, on.or(default), |at, length| real(to + at, from + at, length, on));
    cuMemcpyDtoHAsync_v2/_ptsz 3020 (to: u64, from: u64, bytes: u64, on: Stream) =>
        transfer(bytes, on.or(default), |at, length| real(to + at, from + at, length, on));
    cuMemcpy/_ptds 4000 (to, from, bytes: u64) => submit(Work::Bytes(bytes), default, pass);
    cuMemcpyAsync/_ptsz 4000 (to, from, bytes: u64, on: Stream) => submit(Work::Bytes(bytes), on.or(default), pass);
    cuMemcpyDtoD_v2/_ptds 3020 (to, from, bytes: u64) => submit(Work::Bytes(bytes), default, pass);
    cuMemcpyDtoDAsync_v2/_ptsz 3020 (to, from, bytes: u64, on: Stream) => submit(Work::Bytes(bytes), on.or(default), pass);
    cuMemcpyPeer/_ptds 4000 (to, a, from, b, bytes: u64) => submit(Work::Bytes(bytes), default, pass);
    cuMemcpyPeerAsync/_ptsz 4000 (to, a, from, b, bytes: u64, on: Stream) => submit(Work::Bytes(bytes), on.or(default), pass);
    cuMemcpyDtoA_v2/_ptds 3020 (to, at, from, bytes: u64) => submit(Work::Bytes(bytes), default, pass);
    cuMemcpyAtoD_v2/_ptds 3020 (to, from, at, bytes: u64) => submit(Work::Bytes(bytes), default, pass);
    cuMemcpyHtoA_v2/_ptds 3020 (to, at, from, bytes: u64) => submit(Work::Bytes(bytes), default, pass);
    cuMemcpyAtoH_v2/_ptds 3020 (to, from, at, bytes: u64) => submit(Work::Bytes(bytes), default, pass);
    cuMemcpyAtoA_v2/_ptds 3020 (to, a, from, b, bytes: u64) => submit(Work::Bytes(bytes), default, pass);
    cuMemcpyHtoAAsync_v2/_ptsz 3020 (to, at, from, bytes: u64, on: Stream) => submit(Work::Bytes(bytes), on.or(default), pass);
    cuMemcpyAtoHAsync_v2/_ptsz 3020 (to, from, at, bytes: u64, on: Stream) => submit(Work::Bytes(bytes), on.or(default), pass);
    cuMemcpy2D_v2/_ptds 3020 (copy) => submit(Work::Other, default, pass);
    cuMemcpy2DUnaligned_v2/_ptds 3020 (copy) => submit(Work::Other, default, pass);
    cuMemcpy3D_v2/_ptds 3020 (copy) => submit(Work::Other, default, pass);
    cuMemcpy3DPeer/_ptds 4000 (copy) => submit(Work::Other, default, pass);
    cuMemcpy2DAsync_v2/_ptsz 3020 (copy, on: Stream) => submit(Work::Other, on.or(default), pass);
    cuMemcpy3DAsync_v2/_ptsz 3020 (copy, on: Stream) => submit(Work::Other, on.or(default), pass);
    cuMemcpy3DPeerAsync/_ptsz 4000 (copy, on: Stream) => submit(Work::Other, on.or(default), pass);
    cuMemcpyBatchAsync/_ptsz 12080 (to, from, sizes, count, a, b, c, failed, on: Stream) =>
        submit(Work::Other, on.or(default), pass);
    cuMemcpyBatchAsync_v2/_ptsz 13000 (to, from, sizes, count, a, b, c, on: Stream) =>
        submit(Work::Other, on.or(default), pass);
    cuMemcpy3DBatchAsync/_ptsz 12080 (count, copies, failed, flags, on: Stream) => submit(Work::Other, on.or(default), pass);
    cuMemcpy3DBatchAsync_v2/_ptsz 13000 (count, copies, flags, on: Stream) => submit(Work::Other, on.or(default), pass);

    // Fills.
    cuMemsetD8_v2/_ptds 3020 (to, value, count: u64) => submit(Work::Bytes(count), default, pass);
    cuMemsetD16_v2/_ptds 3020 (to, value, count: u64) => submit(Work::Bytes(count), default, pass);
    cuMemsetD32_v2/_ptds 3020 (to, value, count: u64) => submit(Work::Bytes(count), default, pass);
    cuMemsetD8Async/_ptsz 3020 (to, value, count: u64, on: Stream) => submit(Work::Bytes(count), on.or(default), pass);
    cuMemsetD16Async/_ptsz 3020 (to, value, count: u64, on: Stream) => submit(Work::Bytes(count), on.or(default), pass);
    cuMemsetD32Async/_ptsz 3020 (to, value, count: u64, on: Stream) => submit(Work::Bytes(count), on.or(default), pass);
    cuMemsetD2D8_v2/_ptds 3020 (to, pitch, value, x, y) => submit(Work::Other, default, pass);
    cuMemsetD2D16_v2/_ptds 3020 (to, pitch, value, x, y) => submit(Work::Other, default, pass);
    cuMemsetD2D32_v2/_ptds 3020 (to, pitch, value, x, y) => submit(Work::Other, default, pass);
    cuMemsetD2D8Async/_ptsz 3020 (to, pitch, value, x, y, on: Stream) => submit(Work::Other, on.or(default), pass);
    cuMemsetD2D16Async/_ptsz 3020 (to, pitch, value, x, y, on: Stream) => submit(Work::Other, on.or(default), pass);
    cuMemsetD2D32Async/_ptsz 3020 (to, pitch, value, x, y, on: Stream) => submit(Work::Other, on.or(default), pass);

    // Streams and contexts.
    cuStreamBeginCapture/_ptsz 10000 (stream) => server::begin_capture(pass);
    cuStreamBeginCapture_v2/_ptsz 10010 (stream, mode) => server::begin_capture(pass);
    cuStreamBeginCaptureToGraph/_ptsz 12030 (stream, graph, after, edges, count, mode) => server::begin_capture(pass);
    cuStreamEndCapture/_ptsz 10000 (stream: Stream, graph) => server::end_capture(stream.or(default), pass);
    cuStreamDestroy 2000 (stream: Stream) => server::destroy_stream(stream, pass);
    cuStreamDestroy_v2 4000 (stream: Stream) => server::destroy_stream(stream, pass);
    cuCtxCreate_v2 3020 (made: *mut Context, flags, device: Device) => role::create_own_context(device, || out(pass, made));
    cuCtxCreate_v3 11040 (made: *mut Context, affinity, count, flags, device: Device) =>
        role::create_own_context(device, || out(pass, made));
    cuCtxCreate_v4 12050 (made: *mut Context, parameters, flags, device: Device) =>
        role::create_own_context(device, || out(pass, made));
    cuDevicePrimaryCtxRetain 7000 (made: *mut Context, device: Device) => role::retain_primary_context(device, || out(pass, made));
    cuCtxDestroy 2000 (context: Context) => role::end_context(Ending::Context(context), pass);
    cuCtxDestroy_v2 4000 (context: Context) => role::end_context(Ending::Context(context), pass);
    cuDevicePrimaryCtxRelease 7000 (device: Device) => role::end_context(Ending::PrimaryOf(device), pass);
    cuDevicePrimaryCtxRelease_v2 11000 (device: Device) => role::end_context(Ending::PrimaryOf(device), pass);
    cuDevicePrimaryCtxReset 7000 (device: Device) => role::end_context(Ending::PrimaryOf(device), pass);
    cuDevicePrimaryCtxReset_v2 11000 (device: Device) => role::end_context(Ending::PrimaryOf(device), pass);

    // Graphs.
    cuGraphInstantiate 10000 (made: *mut Executable, from: Graph, node, log, size) => graph::instantiate(from, || out(pass, made));
    cuGraphInstantiate_v2 11000 (made: *mut Executable, from: Graph, node, log, size) =>
        graph::instantiate(from, || out(pass, made));
    cuGraphInstantiateWithFlags 11040 (made: *mut Executable, from: Graph, flags) => graph::instantiate(from, || out(pass, made));
    cuGraphInstantiateWithParams/_ptsz 12000 (made: *mut Executable, from: Graph, parameters) =>
        graph::instantiate(from, || out(pass, made));
    cuGraphExecUpdate 10020 (executable: Executable, from: Graph, node, result) => graph::update(executable, None, from, pass);
    cuGraphExecUpdate_v2 12000 (executable: Executable, from: Graph, result) => graph::update(executable, None, from, pass);
    cuGraphExecChildGraphNodeSetParams 11010 (executable: Executable, node: Node, from: Graph) =>
        graph::update(executable, Some(node), from, pass);
    cuGraphExecNodeSetParams 12020 (executable: Executable, node: Node, parameters: Option<&NodeParameters>) =>
        match parameters {
            Some(&NodeParameters { kind: Node::CHILD, child, .. }) => graph::update(executable, Some(node), child, pass),
            _ => pass(),
        };
    cuGraphExecDestroy 10000 (executable: Executable) => graph::destroy(executable, pass);

    // Memory.
    cuMemAlloc_v2 3020 (made: *mut u64, bytes: u64) => memory::allocate(bytes, || out(pass, made).map(Block::Address));
    cuMemAllocPitch_v2 3020 (made: *mut u64, pitch, width: u64, height: u64, element) =>
        memory::allocate(rows(width, height), || out(pass, made).map(Block::Address));
    cuMemFree_v2 3020 (address: u64) => memory::release(Block::Address(address), pass);
    cuMemFreeAsync/_ptsz 11020 (address: u64, on) => memory::release(Block::Address(address), pass);
    cuArrayCreate_v2 3020 (made: *mut u64, array: Option<&Array<2>>) =>
        memory::allocate(array.map_or(0, Array::bytes), || out(pass, made).map(Block::Array));
    cuArray3DCreate_v2 3020 (made: *mut u64, array: Option<&Array<3>>) =>
        memory::allocate(array.map_or(0, Array::bytes), || out(pass, made).map(Block::Array));
    cuMipmappedArrayCreate 5000 (made: *mut u64, array: Option<&Array<3>>, levels) =>
        memory::allocate(array.map_or(0, Array::bytes).saturating_mul(2), || out(pass, made).map(Block::Array));
    cuArrayDestroy 2000 (array: u64) => memory::release(Block::Array(array), pass);
    cuMipmappedArrayDestroy 5000 (array: u64) => memory::release(Block::Array(array), pass);
    cuMemCreate 10020 (made: *mut u64, bytes: u64, placement: Option<&Placement>, flags) =>
        memory::create(bytes, placement, || out(pass, made).map(Block::Handle));
    cuMemRelease 10020 (handle: u64) => memory::release(Block::Handle(handle), pass);
    cuMemRetainAllocationHandle 11000 (made: *mut u64, address) => memory::retain(None, || out(pass, made).map(Block::Handle));
    cuMemMap 10020 (at: u64, bytes, offset, handle: u64, flags) =>
        memory::retain(Some(at), || pass().map(|()| Block::Handle(handle)));
    cuMemUnmap 10020 (at: u64, bytes: u64) => memory::unmap(at, bytes, pass);
    cuMemAllocAsync/_ptsz 11020 (made: *mut u64, bytes: u64, on: Stream) =>
        memory::allocate_in_order(bytes, None, on.or(default), || out(pass, made));
    cuMemAllocFromPoolAsync/_ptsz 11020 (made: *mut u64, bytes: u64, pool: Pool, on: Stream) =>
        memory::allocate_in_order(bytes, Some(pool), on.or(default), || out(pass, made));
    cuMemPoolCreate 11020 (made: *mut Pool, placement: Option<&Placement>) => memory::create_pool(placement, || out(pass, made));
    cuMemPoolDestroy 11020 (pool: Pool) => memory::destroy_pool(pool, pass);
    cuMemAllocManaged 6000 (made, bytes, flags) => memory::refuse_managed(Placement::MANAGED).and_then(|()| pass());
    cuMemGetDefaultMemPool 13000 (pool, location, kind: u32) => memory::refuse_managed(kind).and_then(|()| pass());
    cuMemGetMemPool 13000 (pool, location, kind: u32) => memory::refuse_managed(kind).and_then(|()| pass());
    cuDeviceTotalMem_v2 3020 (total: *mut u64, device) => pass().map(|()| memory::limit_total(written(total)));
    cuMemGetInfo_v2 3020 (free: *mut u64, total: *mut u64) =>
        pass().map(|()| memory::limit_total(written(total))).and_then(|()| memory::limit_free(written(free)));
}

/// What the driver has written through a pointer, in a call that succeeded.
fn written<'a, T>(result: *mut T) -> Option<&'a mut T> {
    // SAFETY: The driver has just used the pointer, unless it is null.
    unsafe { result.as_mut() }
}

fn out<T: Copy + Default>(call: impl FnOnce() -> Status, result: *mut T) -> Result<T, Error> {
    call().map(|()| written(result).copied().unwrap_or_default())
}

fn look_up(
    name: *const c_char,
    found: *mut *mut c_void,
    version: u32,
    call: impl FnOnce() -> Status,
) -> Status {
    // SAFETY: The driver has just read the name.
    call().map(|()| loader::replace(unsafe { core::ffi::CStr::from_ptr(name) }, written(found), version))
}

/// The driver pads each row.
fn rows(width: u64, height: u64) -> u64 {
    width.saturating_add(511).saturating_mul(height.max(1))
}

/// The start of a `CUgraphNodeParams`. Only a child graph's has a `child`.
#[repr(C)]
struct NodeParameters {
    kind: u32,
    reserved: [u32; 3],
    child: Graph,
}

/// `CUDA_ARRAY_DESCRIPTOR`, and the start of a `CUDA_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
struct Array<const DIMENSIONS: usize> {
    sides: [u64; DIMENSIONS],
    format: u32,
    channels: u32,
}

impl<const DIMENSIONS: usize> Array<DIMENSIONS> {
    fn bytes(&self) -> u64 {
        let channel = match self.format {
            0x01 | 0x08 => 1,
            0x02 | 0x09 | 0x10 => 2,
            _ => 4,
        };
        self.sides
            .iter()
            .fold(channel * u64::from(self.channels), |bytes, &side| bytes.saturating_mul(side.max(1)))
    }
}
