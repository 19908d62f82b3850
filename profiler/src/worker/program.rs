//! The user's command. It gets a process group of its own, so that its children are paused and ended with it.

use std::{
    io::{self, BufRead, BufReader, Read},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use parking_lot::Mutex;

use super::{Tail, WorkerError};
use crate::workload::{PORT, Program};

const GRACE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(20);
const MAX_LINE_BYTES: u64 = 4096;

pub struct Running {
    child: Child,
    output: Arc<Mutex<Tail>>,
}

impl Running {
    /// `gpu_index` is `None` on a machine with one GPU.
    pub fn start(program: &Program, port: &str, gpu_index: Option<u32>) -> Result<Self, WorkerError> {
        let mut words = program.command.iter().map(|word| expand(word).replace(PORT, port));
        let name = words.next().unwrap_or_default();
        let spawn = || {
            // Its output must not mix with the worker's reports.
            let (reader, writer) = io::pipe()?;
            let mut command = Command::new(&name);
            command.args(words).process_group(0);
            // vLLM reads this variable as integers, and crashes on a UUID. The order makes CUDA count as NVML does.
            match gpu_index {
                Some(index) => command
                    .env("CUDA_VISIBLE_DEVICES", index.to_string())
                    .env("CUDA_DEVICE_ORDER", "PCI_BUS_ID"),
                None => command.env_remove("CUDA_VISIBLE_DEVICES"),
            };
            if let Some(folder) = &program.folder {
                command.current_dir(folder);
            }
            Ok((command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?, reader))
        };
        let (child, reader) = spawn().map_err(|source| WorkerError::Spawn { name: name.clone(), source })?;
        let output = Arc::<Mutex<Tail>>::default();
        let (tail, mut reader, mut line) = (output.clone(), BufReader::new(reader), Vec::new());
        thread::spawn(move || {
            while reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|read| read > 0)
            {
                tail.lock().push(&String::from_utf8_lossy(&line));
                line.clear();
            }
        });
        Ok(Self { child, output })
    }

    pub fn group(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn output(&self) -> Tail {
        self.output.lock().clone()
    }

    pub fn check_alive(&mut self) -> Result<(), WorkerError> {
        let Ok(Some(status)) = self.child.try_wait() else { return Ok(()) };
        // Its last lines may still be in the pipe.
        thread::sleep(5 * POLL);
        Err(WorkerError::Exited { status, output: self.output() })
    }

    /// Returns whether any process of the group was left to receive it.
    pub fn signal(&self, signal: Signal) -> bool {
        killpg(Pid::from_raw(self.group()), signal).is_ok()
    }
}

/// Fills in `$(NAME)` from the environment, as the kubelet would have for a pod's command.
fn expand(word: &str) -> String {
    std::env::vars_os().fold(word.to_owned(), |word, (name, value)| {
        word.replace(&format!("$({})", name.display()), &value.to_string_lossy())
    })
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal(Signal::SIGTERM);
        let asked = Instant::now();
        // A paused process has to go on before it can end, and one that has ended counts until it is reaped.
        while self.child.try_wait().is_ok() && self.signal(Signal::SIGCONT) && asked.elapsed() < GRACE {
            thread::sleep(POLL);
        }
        self.signal(Signal::SIGKILL);
        let _ = self.child.wait();
    }
}
