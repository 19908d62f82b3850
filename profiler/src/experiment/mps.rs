//! An MPS daemon of our own, set up as the device plugin sets up a node's. It changes no setting of the GPU.

use std::{io, path::Path, process::Stdio, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::Local;
use crate::{gpu::Identity, worker::Tail};

const CONTROL: &str = "nvidia-cuda-mps-control";
const START_LIMIT: Duration = Duration::from_secs(30);

/// The daemon detaches itself, so a shell stays behind to end it. That waits for its input to close, which happens
/// however this process ends.
const KEEPER: &str = r#"
trap '' INT HUP PIPE
control=$0 folder=$1 started=
if "$control" -d </dev/null >"$folder/start.log" 2>&1; then
  started=yes
  printf '%s\n' "$2" "$3" | "$control" 2>&1 && echo ready
else
  cat "$folder/start.log"
fi
exec >/dev/null 2>&1
read -r _
[ -z "$started" ] || echo 'quit -t 10' | "$control"
rm -r "$folder"
"#;

#[derive(Debug, thiserror::Error)]
pub enum MpsError {
    #[error(
        "MPS cannot be had on this machine: {CONTROL} did not start{0}\nIt comes with NVIDIA's driver for Linux. In a \
         cluster, profile on a node whose device plugin uses MPS"
    )]
    Refused(Tail),
    #[error("cannot start an MPS daemon")]
    Io(#[from] io::Error),
}

#[derive(Debug)]
pub struct MpsDaemon {
    keeper: Child,
    environment: Vec<String>,
}

impl MpsDaemon {
    /// Starts a daemon that caps each client at one of `replicas` parts of this GPU.
    pub async fn start(gpu: &Identity, replicas: u32) -> Result<Self, MpsError> {
        Self::start_with(Path::new(CONTROL), gpu, replicas).await
    }

    /// The same with another control program than NVIDIA's.
    pub async fn start_with(control: &Path, gpu: &Identity, replicas: u32) -> Result<Self, MpsError> {
        let folder = tempfile::Builder::new().prefix("tailgate-mps-").tempdir()?;
        let environment =
            ["CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_LOG_DIRECTORY"].map(|name| (name, folder.path()));
        let threads = format!("set_default_active_thread_percentage {}", 100 / replicas);
        let mib = gpu.device.memory.map(|memory| memory.mib() / u64::from(replicas));
        let memory = mib.map(|mib| format!("set_default_device_pinned_mem_limit 0 {mib}M"));
        let mut keeper = Command::new("sh");
        keeper
            .args(["-c", KEEPER])
            .arg(control)
            .arg(folder.path())
            .args([threads, memory.unwrap_or_default()]);
        keeper.envs(environment).env("CUDA_VISIBLE_DEVICES", &gpu.uuid).process_group(0);
        let mut daemon = Self {
            keeper: keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?,
            environment: environment.map(|(name, path)| format!("{name}={}", path.display())).into(),
        };
        // From here on, the keeper removes it.
        let _ = folder.keep();
        let mut said = Tail::default();
        if tokio::time::timeout(START_LIMIT, daemon.becomes_ready(&mut said)).await == Ok(true) {
            return Ok(daemon);
        }
        daemon.end().await;
        Err(MpsError::Refused(said))
    }

    async fn becomes_ready(&mut self, said: &mut Tail) -> bool {
        let Some(output) = self.keeper.stdout.take() else { return false };
        let mut lines = BufReader::new(output).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            if line == "ready" {
                return true;
            }
            said.push(&line);
        }
        false
    }

    /// The `NAME=VALUE` settings that make a process its client.
    pub fn environment(&self) -> &[String] {
        &self.environment
    }

    /// The same site, with every worker and its command a client of this daemon.
    pub fn serve(&self, site: Local) -> Local {
        // These would lower the caps.
        let unset = ["-u", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "-u", "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"];
        let mut arguments = [unset.map(String::from).into(), self.environment.clone()].concat();
        arguments.push(site.program.display().to_string());
        arguments.extend(site.arguments);
        Local { program: "env".into(), arguments, ..site }
    }

    /// Waits until the daemon and its folder are gone. Dropping it ends them too, without waiting.
    pub async fn end(mut self) {
        // Waiting closes its input.
        let _ = tokio::time::timeout(START_LIMIT, self.keeper.wait()).await;
    }
}
