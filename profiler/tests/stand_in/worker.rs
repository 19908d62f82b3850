//! The real worker on a pretend GPU: `stand-in-worker FOLDER [ORDERS]`.
//!
//! The folder is the GPU, and its name the UUID. A file in it, named by a process id, is that process's
//! context, and holds its memory in MiB. A request sleeps for as many microseconds as its `size`. With a file named
//! `full`, no neighbour loads.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::{self, ExitCode},
    thread,
    time::Duration,
};

use tailgate_api::units::Memory;
use tailgate_profiler::{
    capture::{Device, Pause, Sample},
    gpu::{Gpu, GpuError, Identity, Probe, Process, Work},
    worker::{self, orders},
    workload::Builtin,
};

struct Pretend {
    folder: PathBuf,
    identity: Identity,
}

impl Pretend {
    fn contexts(&self) -> impl Iterator<Item = (u32, f64)> {
        fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(|file| {
            let pid = file.file_name().to_str()?.parse().ok()?;
            let mib = fs::read_to_string(file.path()).ok()?.trim().parse().ok()?;
            Path::new(&format!("/proc/{pid}")).exists().then_some((pid, mib))
        })
    }

    fn take_memory(&self, mib: u32) -> Result<(), GpuError> {
        fs::write(self.folder.join(process::id().to_string()), mib.to_string())
            .map_err(|_| GpuError::NoDevice(self.identity.uuid.clone()))
    }
}

impl Gpu for Pretend {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn sample(&self) -> Sample {
        Sample {
            utilisation_percent: Some(40.0),
            memory_mib: Some(self.contexts().map(|(_, mib)| mib).sum()),
            throttling: fs::read_to_string(self.folder.join("throttling")).unwrap_or_default(),
            ..Sample::default()
        }
    }

    fn processes(&self) -> Vec<Process> {
        self.contexts().map(|(pid, _)| Process { pid, name: "pretend".into() }).collect()
    }

    fn load(&self, builtin: Builtin) -> Result<Box<dyn Work>, GpuError> {
        let (Builtin::Fft { size, .. } | Builtin::Gemm { size, .. }) = builtin else {
            return Err(GpuError::NoLibrary("NVRTC (libnvrtc.so)"));
        };
        self.take_memory(700)?;
        Ok(Box::new(Sleeper(Duration::from_micros(size.into()))))
    }

    fn probe(&self) -> Result<Box<dyn Probe>, GpuError> {
        self.take_memory(500)?;
        Ok(Box::new(Sleeper(Duration::from_millis(2))))
    }

    fn neighbour(&self, length: Duration) -> Result<Box<dyn Work>, GpuError> {
        if self.folder.join("full").exists() {
            return Err(GpuError::NoDevice(self.identity.uuid.clone()));
        }
        self.take_memory(650)?;
        Ok(Box::new(Sleeper(length)))
    }
}

struct Sleeper(Duration);

impl Work for Sleeper {
    fn serve(&mut self) -> Result<(), GpuError> {
        thread::sleep(self.0);
        Ok(())
    }

    fn gpu_ms(&self) -> Result<Option<f64>, GpuError> {
        Ok(Some(self.0.as_secs_f64() * 1e3))
    }
}

impl Probe for Sleeper {
    fn spin(&mut self, length: Duration) -> Result<Vec<Pause>, GpuError> {
        thread::sleep(length);
        let turn_ms = self.0.as_secs_f64() * 1e3;
        let pause = |at| Pause { paused_ms: at as f64, resumed_ms: at as f64 + turn_ms };
        Ok((0..length.as_millis()).step_by(2 * turn_ms as usize).map(pause).collect())
    }
}

fn main() -> ExitCode {
    let mut arguments = env::args_os().skip(1).map(PathBuf::from);
    let folder = arguments.next().unwrap_or_default();
    let device =
        Device { product: "Pretend GPU".into(), driver: None, memory: Some(Memory::from_mib(16384)) };
    let uuid = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let gpu = Ok(Pretend { folder, identity: Identity { device, uuid } });
    let fine = match arguments.next() {
        Some(folder) => worker::serve(gpu, orders::from_folder(&folder), io::stdout()),
        None => worker::serve(gpu, orders::from_stdin(), io::stdout()),
    };
    ExitCode::from(u8::from(!fine))
}
