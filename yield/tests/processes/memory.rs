//! A job's limit of GPU memory. On the stand-in driver, a context counts as 512 MiB.

use tailgate_yield::{Launch, Part};

use crate::machine::{JOB, Machine, NOT_SUPPORTED, OUT_OF_MEMORY, Program, eventually};

const LIMITED: Part = Part::Job { gpu_memory: Some(2048 << 20) };

fn process_of(machine: &Machine, job: &Launch) -> Program {
    Program::start(&mut machine.command(job, "dlsym"))
}

#[test]
fn the_gpu_is_as_large_as_the_limit_and_the_context_counts() {
    let machine = Machine::new();
    let mut job = machine.start(LIMITED);
    assert_eq!([job.ask("total-mib"), job.ask("free-mib")], [2048, 1536]);
    assert_eq!(job.ask("allocate 1537"), OUT_OF_MEMORY);
    assert_eq!(job.ask(&format!("allocate {}", (1_u64 << 44) - 1)), OUT_OF_MEMORY);
    job.ok("allocate 1536");
    assert_eq!(machine.report_of(&job).memory(), Some((2048 << 20, 2048 << 20)));
    job.ok("free");
    job.ok("allocate 1000");
    job.goes_on();

    job.ok("release");
    job.ok("init");
    assert_eq!(job.ask("free-mib"), 1536);
    job.goes_on();
}

#[test]
fn without_a_limit_nothing_is_refused() {
    let machine = Machine::new();
    for mut program in [machine.start(JOB), machine.start(Part::Server)] {
        program.ok("allocate 70000");
        program.ok("allocate-managed 1");
        assert_eq!(program.ask("total-mib"), 80 << 10);
    }
}

#[test]
fn a_pool_counts_with_all_that_it_holds() {
    let machine = Machine::new();
    let mut job = machine.start(LIMITED);
    job.ok("allocate-async 1024");
    assert_eq!(job.ask("allocate-async 1024"), OUT_OF_MEMORY);
    job.ok("free-async");
    assert_eq!(job.ask("allocate 1024"), OUT_OF_MEMORY);
    job.ok("allocate-async 1536");
}

#[test]
fn virtual_memory_counts_until_it_is_both_released_and_unmapped() {
    let machine = Machine::new();
    let mut job = machine.start(LIMITED);
    job.ok("create 1024");
    job.ok("map-and-release");
    assert_eq!(job.ask("create 1024"), OUT_OF_MEMORY);
    job.ok("unmap");
    job.ok("create 1024");
}

#[test]
fn managed_memory_is_refused() {
    let machine = Machine::new();
    let mut job = machine.start(LIMITED);
    assert_eq!(job.ask("allocate-managed 1"), NOT_SUPPORTED);
    job.goes_on();
    assert!(job.end().contains("managed memory is refused"));
}

#[test]
fn a_jobs_processes_share_its_limit_while_they_live() {
    let machine = Machine::new();
    let job = machine.launch(LIMITED);
    let (mut first, mut second) = (process_of(&machine, &job).ready(), process_of(&machine, &job).ready());
    machine.start(LIMITED).ok("allocate 1536");
    first.ok("allocate 800");
    assert_eq!([second.ask("free-mib"), second.ask("allocate 300")], [224, OUT_OF_MEMORY]);
    let mut third = process_of(&machine, &job);
    assert_eq!(third.ask("init"), OUT_OF_MEMORY);
    second.ok("allocate 224");

    first.signal(nix::sys::signal::Signal::SIGSTOP);
    assert_eq!(second.ask("allocate 2"), OUT_OF_MEMORY);
    drop(first);
    eventually("its memory is free", || third.ask("init") == 0);
}

#[test]
fn processes_that_race_never_pass_the_limit_together() {
    let machine = Machine::new();
    let job = machine.launch(Part::Job { gpu_memory: Some((3 * 512 + 600) << 20) });
    let mut processes = [(); 3].map(|()| process_of(&machine, &job).ready());
    for _ in 0..200 {
        processes.iter_mut().for_each(|process| process.tell("allocate 2"));
    }
    let granted = |process: &mut Program| (0..200).filter(|_| process.answer() == 0).count();
    assert_eq!(processes.iter_mut().map(granted).sum::<usize>(), 300);
}
