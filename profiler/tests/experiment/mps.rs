//! Experiments under MPS. NVIDIA's control program is a script here, which writes down what it is told.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, time::Duration};

use tailgate_api::units::{Memory, SharingMode};
use tailgate_profiler::{
    capture::{Device, Kind},
    experiment::{MpsDaemon, MpsError},
    gpu::Identity,
    summary::run_title,
};

use crate::Bench;

const CONTROL: &str = r#"#!/bin/sh
if [ "$1" = -d ]; then echo "$CUDA_MPS_PIPE_DIRECTORY $CUDA_VISIBLE_DEVICES"; else cat; fi >> "$0.log"
"#;

async fn start(bench: &Bench, script: &str) -> Result<MpsDaemon, MpsError> {
    let control = bench.path("control");
    // Another thread's child could inherit a file that is open for writing here, and keep it from being run.
    let written = std::process::Command::new("sh")
        .args(["-c", r#"printf %s "$1" > "$0""#])
        .arg(&control)
        .arg(script)
        .status();
    assert!(written.expect("a shell").success());
    fs::set_permissions(&control, fs::Permissions::from_mode(0o755)).expect("a script");
    let device =
        Device { product: "Pretend GPU".into(), driver: None, memory: Some(Memory::from_mib(16384)) };
    MpsDaemon::start_with(&control, &Identity { device, uuid: "GPU-a".into() }, 3).await
}

/// The daemon's folder, and the rest of what it was told.
fn told(bench: &Bench) -> (String, String) {
    let log = fs::read_to_string(bench.path("control.log")).expect("a log");
    log.split_once(' ').map(|(folder, rest)| (folder.into(), rest.into())).expect("a folder")
}

#[tokio::test]
async fn workers_and_their_commands_are_clients_of_a_daemon_with_the_plugins_caps() {
    let bench = Bench::new();
    let daemon = start(&bench, CONTROL).await.unwrap();
    let job = "{class: job, command: 'echo $CUDA_MPS_PIPE_DIRECTORY > pipe; exec sleep 600'}";
    let plan = bench.plan(job, "job").under(SharingMode::Mps(3)).unwrap();
    bench.run_at(&mut daemon.serve(bench.local()), plan, drop).await.unwrap();
    daemon.end().await;

    let (folder, commands) = told(&bench);
    let caps = "set_default_active_thread_percentage 33\nset_default_device_pinned_mem_limit 0 5461M";
    assert_eq!(commands, format!("GPU-a\n{caps}\nquit -t 10\n"));
    assert_eq!(fs::read_to_string(bench.path("pipe")).unwrap().trim(), folder);
    assert!(!Path::new(&folder).exists());

    let capture = bench.capture();
    assert_eq!(capture.sharing(), SharingMode::Mps(3));
    assert!(capture.runs.iter().all(|run| run.warnings.is_empty()));
    assert_eq!(
        capture.runs_of(Kind::Probe).map(|run| run.tenants.len()).collect::<Vec<_>>(),
        [1, 2, 3, 1, 2, 3]
    );
    let beside: Vec<_> = capture.runs_of(Kind::Turns).map(run_title).collect();
    assert_eq!(beside, ["job + 2 × memory-antagonist@max", "job + 2 × arithmetic-antagonist@max"]);
}

/// All that a crash leaves of the command is a closed pipe.
#[tokio::test]
async fn the_daemon_ends_when_nobody_ends_it() {
    let bench = Bench::new();
    drop(start(&bench, CONTROL).await.unwrap());
    let folder = told(&bench).0;
    for _ in 0..500 {
        if Path::new(&folder).exists() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
    assert!(!Path::new(&folder).exists() && told(&bench).1.ends_with("quit -t 10\n"));
}

#[tokio::test]
async fn a_daemon_that_does_not_start_gives_its_own_words() {
    let error =
        start(&Bench::new(), "#!/bin/sh\necho unsupported GPU >&2; exit 1").await.unwrap_err().to_string();
    assert!(error.starts_with("MPS cannot be had") && error.contains("| unsupported GPU"), "{error}");
}
