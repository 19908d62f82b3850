//! Workers as child processes of this one.

use std::{path::PathBuf, process::Stdio, time::Duration};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tailgate_yield::{Launch, Pages, Part, Role};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::unix::pipe::Receiver,
    process::{Child, Command},
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
};

use super::{Conditions, Link, Member, Site, SiteError};
use crate::worker::{Line, Report};

/// Enough for a probe to finish, or for a worker to end its command.
const GRACE: Duration = Duration::from_secs(6);

#[derive(Debug)]
pub struct Local {
    /// The command that starts a worker.
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub dcgm_exporter: Option<String>,
}

impl Site for Local {
    fn conditions(&self) -> Conditions {
        Conditions {
            slots: usize::MAX,
            slots_elsewhere: 0,
            lead: Duration::from_millis(30),
            refuse_busy: false,
            dcgm_exporter: self.dcgm_exporter.clone(),
        }
    }

    async fn launch(&mut self, member: &Member) -> Result<Link, SiteError> {
        let (reader, writer) = std::io::pipe()?;
        let mut command = Command::new(&self.program);
        // The worker is told its GPU, and has to see it. Its own process group keeps Ctrl-C from it, so that
        // the experiment can end its workers in order.
        command.args(&self.arguments).env_remove("CUDA_VISIBLE_DEVICES").process_group(0);
        // Its command inherits the library. A server that cannot have it is measured without, and a job cannot be.
        let with_part = |part| Launch::new(part, Pages::of_this_machine());
        let launch = match member.role {
            Some(Role::Job) => Some(with_part(Part::Job { gpu_memory: None })?),
            Some(Role::Server) => with_part(Part::Server).ok(),
            Some(Role::Hold) | None => None,
        };
        launch.iter().for_each(|launch| launch.apply_to(command.as_std_mut()));
        let child = command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        let ((orders, to_send), (received, lines)) = (unbounded_channel(), unbounded_channel());
        orders.send(serde_json::to_string(member.workload())?)?;
        let output = Receiver::from_owned_fd(reader.into())?;
        let ended = tokio::spawn(relay(child, output, to_send, received));
        Ok(Link { orders, lines, ended, run: launch.map(|launch| launch.run) })
    }
}

/// Passes orders to a worker and its lines back, until it ends. One that does not end when told to is killed.
async fn relay(
    mut child: Child,
    output: Receiver,
    mut orders: UnboundedReceiver<String>,
    lines: UnboundedSender<String>,
) {
    let (mut group, stdin) = (None, child.stdin.take());
    let read = async {
        let mut output = BufReader::new(output).split(b'\n');
        while let Ok(Some(line)) = output.next_segment().await {
            let line = String::from_utf8_lossy(&line).into_owned();
            if line.contains("spawned")
                && let Ok(Line { report: Report::Spawned(id), .. }) = serde_json::from_str(&line)
            {
                group = Some(Pid::from_raw(id));
            }
            let _ = lines.send(line);
        }
    };
    let write = async {
        if let Some(mut stdin) = stdin {
            while let Some(order) = orders.recv().await {
                let _ = stdin.write_all((order + "\n").as_bytes()).await;
            }
        }
        tokio::time::sleep(GRACE).await;
    };
    let hung = tokio::select! { () = read => false, () = write => true };
    if hung {
        let _ = child.start_kill();
    }
    let Ok(status) = child.wait().await else { return };
    // A worker that exits has ended its command. One that was killed has not.
    if let (None, Some(group)) = (status.code(), group) {
        let _ = killpg(group, Signal::SIGKILL);
    }
    let _ = lines.send(status.to_string());
}
