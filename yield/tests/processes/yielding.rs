//! Who waits for whom, and what happens when one of them ends.

use std::{thread, time::Duration};

use nix::sys::signal::Signal;
use tailgate_yield::{Hold, Part};

use crate::machine::{JOB, Machine, Program, eventually};

#[test]
fn jobs_wait_for_every_server_of_their_gpu_and_for_no_other() {
    let machine = Machine::new();
    let mut jobs = [machine.start(JOB), machine.start(JOB)];
    let mut servers = [machine.busy_server(), machine.busy_server()];
    jobs.iter_mut().for_each(Program::comes_to_wait);

    let mut elsewhere = machine.command(&machine.launch(JOB), "dlsym");
    Program::start(elsewhere.env("STAND_IN_GPU", "2")).ready().goes_on();

    servers[0].ok("finish");
    servers[0].goes_on();
    thread::sleep(Duration::from_millis(100));
    jobs.iter_mut().for_each(Program::comes_to_wait);
    servers[1].ok("finish");
    jobs.iter_mut().for_each(Program::goes_on);
    assert_eq!(servers[0].ask("waits_passed"), 0);
}

#[test]
fn work_that_is_already_queued_stops_too() {
    let machine = Machine::new();
    let mut job = machine.start(JOB);
    job.ok("launch 1 0");
    job.ok("launch 2000 1000");
    let _server = machine.busy_server();
    job.ok("finish");
    eventually("the job waits", || job.ask("is_waiting") == 1);
    assert!(job.ask("kernels_done") < 2000);
}

#[test]
fn waits_are_spaced_by_the_time_that_kernels_take() {
    let machine = Machine::new();
    for (microseconds, waits) in [(10, 20), (50, 100), (400, 300)] {
        let mut job = machine.start(JOB);
        job.ok(&format!("launch 3 {microseconds}"));
        job.ok("sync");
        let before = job.ask("waits_passed");
        job.ok(&format!("launch 300 {microseconds}"));
        job.ok("sync");
        let passed = job.ask("waits_passed") - before;
        assert!((waits..=waits + 1).contains(&passed), "{passed} waits for kernels of {microseconds} µs");
    }
}

#[test]
fn a_graph_waits_within_and_is_left_as_it_was_built() {
    let machine = Machine::new();
    let mut job = machine.start(JOB);
    job.ok("instantiate 90 0");
    assert_eq!(job.ask("nodes"), 90);
    job.ok("replay");
    eventually("the graph has begun", || job.ask("waits_passed") == 1);
    let mut server = machine.busy_server();
    let before = machine.report_of(&job);
    eventually("the gate has closed", || machine.report_of(&job).busy_share(&before) > Some(0.0));
    job.ok("finish");
    eventually("the graph waits", || job.ask("is_waiting") == 1);
    server.ok("finish");
    job.ok("sync");

    assert_ne!(job.ask("update 80 1"), 0);
    job.ok("update 90 1");
    job.ok("replay");
    job.ok("sync");
    assert_eq!(["kernels_done", "waits_passed"].map(|counter| job.ask(counter)), [180, 60]);
}

#[test]
fn a_large_copy_goes_in_pieces_and_arrives_whole() {
    let machine = Machine::new();
    for (part, pieces) in [(JOB, 3), (Part::Server, 1)] {
        let mut program = machine.start(part);
        program.ok(&format!("copy {}", (20 << 20) + 1));
        program.ok("sync");
        assert_eq!(program.ask("kernels_done"), pieces);
    }
}

#[test]
fn a_server_is_not_asked_about_its_streams_while_it_captures() {
    let machine = Machine::new();
    let (mut server, mut job) = (machine.busy_server(), machine.start(JOB));
    server.ok("begin-capture");
    server.ok("launch 1 1");
    server.ok("finish");
    job.comes_to_wait();
    thread::sleep(Duration::from_millis(50));
    server.ok("end-capture");
    job.goes_on();
}

#[test]
fn a_job_goes_on_however_its_server_ends_or_stops() {
    for signal in [Signal::SIGKILL, Signal::SIGTERM, Signal::SIGABRT, Signal::SIGSTOP] {
        let machine = Machine::new();
        let (server, mut job) = (machine.busy_server(), machine.start(JOB));
        job.comes_to_wait();
        server.signal(signal);
        job.goes_on();
    }
}

#[test]
fn a_server_goes_on_however_a_job_ends_and_its_page_is_cleared_away() {
    let machine = Machine::new();
    let mut server = machine.busy_server();
    for signal in [Signal::SIGKILL, Signal::SIGTERM, Signal::SIGABRT] {
        let mut job = machine.start(JOB);
        job.comes_to_wait();
        job.signal(signal);
        job.child.wait().unwrap();
        assert_eq!(machine.pages().processes().unwrap().len(), 1);
    }
    server.ok("finish");
    server.goes_on();
    machine.start(JOB).end();
    assert_eq!(machine.files().len(), 1);
}

#[test]
fn a_forked_child_that_ends_takes_nothing_with_it() {
    let machine = Machine::new();
    let (mut server, mut job) = (machine.busy_server(), machine.start(JOB));
    server.ok("fork-and-exit");
    job.ok("fork-and-exit");
    assert_eq!(machine.files().len(), 2);
    job.comes_to_wait();
}

#[test]
fn a_hold_stops_one_job_until_it_is_dropped_or_lapses() {
    let machine = Machine::new();
    let (mut job, mut other) = (machine.start(JOB), machine.start(JOB));
    let run = machine.report_of(&job).run;
    let hold = Hold::start(&machine.pages(), run).unwrap();
    job.comes_to_wait();
    other.goes_on();
    drop(hold);
    job.goes_on();

    let _never_renewed = Hold::start(&machine.pages(), run).unwrap();
    job.comes_to_wait();
    job.goes_on();
}

#[test]
fn sigterm_reaches_a_held_jobs_handlers_and_lets_it_save() {
    let machine = Machine::new();
    let mut job = machine.start(JOB);
    for order in ["handle-sigterm", "chain-sigterm"] {
        job.ok(order);
        for _heartbeat in 0..3 {
            let before = machine.report_of(&job);
            eventually("a heartbeat", || machine.report_of(&job).busy_share(&before).is_some());
        }
    }
    let hold = Hold::start(&machine.pages(), machine.report_of(&job).run).unwrap();
    job.comes_to_wait();
    job.signal(Signal::SIGTERM);
    eventually("it goes on while it is held", || hold.renew().is_ok() && job.ask("is_waiting") == 0);
    assert_eq!(job.ask("terminations"), 2);

    let _server = machine.busy_server();
    job.comes_to_wait();
}
