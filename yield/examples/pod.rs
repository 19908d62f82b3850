//! Runs a command as the node agent would have it run in a pod, on a machine with no kubelet. It takes root.
//!
//!     pod FOLDER GPU-UUID server|BYTES COMMAND...
//!
//! `yield/gpu/check.py` uses it to try what containers get on a real GPU. The mounts are made in a namespace of the
//! command's own.

use std::{env, error::Error, fs::File, os::unix::process::CommandExt, path::Path, process::Command};

use tailgate_yield::{GpuUuid, NodeFolders, Part};

/// Its arguments are a scratch folder, triples of a source, a target and a mode, `--`, and the command.
const MOUNT_AND_RUN: &str = r#"
set -e
cp -a /etc "$1" && touch "$1/ld.so.preload" && mount --bind "$1" /etc && shift
mount -t tmpfs none /run && mkdir /run/tailgate
while [ "$1" != -- ]; do mount --bind -o "$3" "$1" "$2" && shift 3; done
shift && exec "$@"
"#;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [folder, gpu, role, command @ ..] = &arguments[..] else {
        return Err("give FOLDER GPU-UUID server|BYTES COMMAND...".into());
    };
    let part = if role == "server" { Part::Server } else { Part::Job { gpu_memory: Some(role.parse()?) } };
    let (folder, pod) = (Path::new(folder), std::process::id().to_string());
    // A node has only one agent. The lock ends as the command starts.
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;
    let folders = NodeFolders::open(folder.join("kept"), folder.join("pages"))?;
    let handout = folders.hand_out(&pod, part, GpuUuid::parse(gpu).ok_or("that is no GPU's UUID")?)?;

    let mut unshare = Command::new("unshare");
    unshare.args(["--mount", "sh", "-c", MOUNT_AND_RUN, "sh"]).arg(folder.join(format!("etc-{pod}")));
    for mount in &handout.mounts {
        unshare.args([&mount.on_host, &mount.in_container]).arg(if mount.is_read_only { "ro" } else { "rw" });
    }
    Err(unshare.arg("--").args(command).envs(handout.environment).exec().into())
}
