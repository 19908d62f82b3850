//! What processes report, and what may be done to their pages.

use std::{fs, os::unix::fs::symlink, time::Duration};

use nix::{sys::stat::Mode, unistd::mkfifo};
use tailgate_yield::{Part, Process, Role};

use crate::machine::{JOB, Machine, Program, eventually};

#[test]
fn a_server_reports_its_busy_share_and_a_job_its_share_held() {
    let machine = Machine::new();
    let (mut server, job) = (machine.busy_server(), machine.start(JOB));
    let comes_to = |program: &Program, share: f64| {
        eventually("the share is reported", || {
            let before = machine.report_of(program);
            std::thread::sleep(Duration::from_millis(250));
            machine.report_of(program).busy_share(&before).is_some_and(|seen| (seen - share).abs() < 0.05)
        });
    };
    assert_eq!([&server, &job].map(|program| machine.report_of(program).role), [Role::Server, Role::Job]);
    assert_eq!(machine.report_of(&job).gpu.to_string(), "GPU-01000000-0000-0000-0000-000000000000");
    comes_to(&server, 1.0);
    comes_to(&job, 1.0);
    server.ok("finish");
    comes_to(&server, 0.0);
    comes_to(&job, 0.0);
}

#[test]
fn a_jobs_time_to_yield_is_its_longest_kernel_also_in_a_graph() {
    let machine = Machine::new();
    let (mut eager, mut graphed) = (machine.start(JOB), machine.start(JOB));
    assert_eq!(machine.report_of(&eager).time_to_yield(), None);
    let after = |job: &mut Program, order: &str| {
        job.ok(order);
        job.ok("sync");
        machine.report_of(job).time_to_yield()
    };
    after(&mut eager, "launch 50 10");
    eventually("it is measured", || after(&mut eager, "launch 50 5000") == Some(Duration::from_micros(5150)));
    graphed.ok("instantiate 9 5000");
    eventually("it is measured", || after(&mut graphed, "replay") > Some(Duration::from_millis(10)));
}

#[test]
fn garbage_truncation_and_removal_harm_nobody_and_are_mended() {
    let machine = Machine::new();
    let (mut server, mut job) = (machine.busy_server(), machine.start(JOB));
    let far_lease = [*b"tailgat1", [0x7f; 8]].concat().into_iter().chain([0; 64]).collect::<Vec<_>>();
    let harms: [&dyn Fn(&_); 4] = [
        &|page| fs::write(page, []).unwrap(),
        &|page| fs::write(page, [0xa5; 5000]).unwrap(),
        &|page| fs::write(page, &far_lease).unwrap(),
        &|page| drop(fs::remove_file(page)),
    ];
    for harm in harms {
        machine.files().iter().for_each(harm);
        eventually("both pages are back", || machine.pages().processes().unwrap().len() == 2);
        job.comes_to_wait();
    }
    server.ok("finish");
    job.goes_on();

    // A stopped server cannot mend its page, so the job has to see through it.
    server.signal(nix::sys::signal::Signal::SIGSTOP);
    eventually("it is seen to be stopped", || {
        machine.pages().processes().unwrap().iter().any(Process::is_stopped)
    });
    machine.files().iter().for_each(harms[2]);
    job.goes_on();
}

#[test]
fn locks_and_files_that_only_look_like_pages_stop_nobody() {
    let machine = Machine::new();
    let mut server = machine.start(Part::Server);
    let page = machine.files().remove(0);
    let lookalike = |writer| page.with_extension(format!("{writer:016x}"));
    mkfifo(&lookalike(1), Mode::S_IRWXU).unwrap();
    symlink("/dev/zero", lookalike(2)).unwrap();
    fs::create_dir(lookalike(3)).unwrap();
    fs::copy(&page, lookalike(4)).unwrap();
    let locked = fs::File::open(&page).unwrap();
    locked.lock().unwrap();

    let mut job = machine.start(JOB);
    job.goes_on();
    server.ok("launch 1 0");
    job.comes_to_wait();
    eventually("only the real ones are listed", || machine.pages().processes().unwrap().len() == 2);
}
