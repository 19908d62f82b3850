//! `run`, `ps` and `hold`, as far as they show without a driver. The `yield` crate tests the library.

use std::os::unix::process::ExitStatusExt;

use serde_json::json;
use tailgate_sandbox::{Ran, assert_says};
use tempfile::TempDir;

use crate::harness::{command, tailgate};

fn shell(role: &[&str], script: &str) -> std::process::Output {
    let home = TempDir::new().unwrap();
    let mut run = command();
    run.env("XDG_CACHE_HOME", home.path()).env("TAILGATE_PAGES", home.path());
    run.arg("run").args(role).args(["--", "sh", "-c", script, "sh", "a b"]).output().unwrap()
}

#[test]
fn the_commands_output_status_and_signals_are_its_own() {
    for role in [&["--server"][..], &["--yield"], &["--yield", "--gpu-memory", "20Gi"]] {
        let ran = Ran::from(shell(role, r#"echo "$1"; echo aside >&2; exit 7"#));
        assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (7, "a b\n", "aside\n"));
        assert_eq!(shell(role, "kill -TERM $$").status.signal(), Some(15));
        assert_says(Ran::from(shell(role, "cat /proc/self/maps")).ok(), &["libtailgate-yield"]);
    }
    assert_eq!(tailgate("run --yield -- /no/such/program", &[]).code, 127);
}

#[test]
fn what_makes_no_sense_is_refused() {
    tailgate("run -- true", &[]).assert_refused("--server");
    tailgate("run --server --yield -- true", &[]).assert_refused("cannot be used with");
    tailgate("run --server --gpu-memory 1Gi -- true", &[]).assert_refused("cannot be used with");
    tailgate("run --yield --gpu-memory 50% -- true", &[]).assert_refused("not a share");
    tailgate("hold 1", &[]).assert_refused("process 1 is not a job");
}

#[test]
fn ps_lists_nothing_where_nothing_runs() {
    let pages = TempDir::new().unwrap();
    let ran =
        Ran::from(command().env("TAILGATE_PAGES", pages.path()).args(["ps", "-o", "json"]).output().unwrap());
    assert_eq!(ran.json(), json!({"processes": []}));
}
