//! How the library gets into a program, and what it does where it cannot work.

use std::process::Command;

use object::{Object, ObjectSymbol, read::elf::ElfFile64};
use tailgate_yield::{LIBRARY, Launch, Pages, Part};

use crate::machine::{JOB, Machine, NOT_SUPPORTED, Program, built, eventually};

/// Each of these is in glibc 2.28's libc, libdl or libpthread, on x86-64 and on AArch64.
const IN_GLIBC_2_28: &str = "__cxa_atexit __errno_location __register_atfork abort access bcmp clock_gettime close \
    closedir dladdr dlopen dlvsym dup2 fchmod fcntl free getenv getpid inotify_add_watch inotify_init1 memcmp memcpy \
    memmove memset mmap nanosleep open opendir posix_memalign ppoll prctl pread pthread_create pthread_mutex_lock \
    pthread_mutex_unlock pthread_self pthread_sigmask pwrite read readdir rename setenv sigaction strerror strlen \
    syscall unlink write";

#[test]
fn it_needs_only_what_glibc_2_28_has_and_exports_only_its_hooks() {
    let library: ElfFile64<'_> = ElfFile64::parse(LIBRARY).unwrap();
    assert!(library.section_by_name(".gnu.version_r").is_none(), "it names a version of a symbol");
    let (needed, exported): (Vec<_>, Vec<_>) =
        library.dynamic_symbols().filter(ObjectSymbol::is_global).partition(ObjectSymbol::is_undefined);
    for name in needed.iter().filter(|symbol| !symbol.is_weak()).map(|symbol| symbol.name().unwrap()) {
        assert!(IN_GLIBC_2_28.split(' ').any(|known| known == name), "it needs {name}");
    }
    let mut others: Vec<_> = exported.iter().map(|symbol| symbol.name().unwrap()).collect();
    others.retain(|name| !name.starts_with("cu"));
    others.sort_unstable();
    assert_eq!(others, ["InitializeInjection", "dlsym"]);
}

#[test]
fn a_program_without_cuda_sees_no_difference() {
    let machine = Machine::new();
    let plain = Command::new(built("no-cuda")).output().unwrap();
    assert!(plain.stdout.starts_with(b"0 1 0 1 1 0\n1\n"));
    for part in [Part::Server, JOB] {
        let mut command = Command::new(built("no-cuda"));
        machine.launch(part).apply_to(&mut command);
        assert_eq!(command.output().unwrap(), plain);
    }
    assert!(machine.files().is_empty());
}

#[test]
fn every_way_to_the_driver_signals_and_yields() {
    for way in ["linked", "dlsym", "proc-address", "per-thread"] {
        let machine = Machine::new();
        let [mut server, mut job] = [Part::Server, JOB]
            .map(|part| Program::start(&mut machine.command(&machine.launch(part), way)).ready());
        server.ok("launch 1 0");
        job.comes_to_wait();
        server.ok("finish");
        job.goes_on();
        assert_eq!([server.end(), job.end()], ["", ""], "{way}");
        assert!(machine.files().is_empty());
    }
}

#[test]
fn another_preload_sees_each_launch_once_whichever_comes_first() {
    for (is_first, finds_driver) in
        [(true, "BY_NEXT"), (true, "BY_HANDLE"), (false, "BY_NEXT"), (false, "BY_HANDLE")]
    {
        let (machine, other) = (Machine::new(), built("other.so"));
        let mut command = Command::new(built("linked"));
        command.arg("linked").arg(built("libcuda.so.1")).env(finds_driver, "1").env("LD_PRELOAD", &other);
        machine.launch(JOB).apply_to(&mut command);
        if !is_first {
            let both = command.get_envs().find(|(name, _)| *name == "LD_PRELOAD").unwrap().1.unwrap();
            let reversed: Vec<_> = both.to_str().unwrap().rsplit(':').collect();
            command.env("LD_PRELOAD", reversed.join(":"));
        }
        let mut job = Program::start(&mut command).ready();
        job.ok("launch 3 1000");
        job.ok("sync");
        assert_eq!(["launches_seen", "kernels_done", "waits_passed"].map(|counter| job.ask(counter)), [3; 3]);
    }
}

#[test]
fn a_job_that_cannot_yield_is_refused_with_one_line() {
    let machine = Machine::new();
    let with = |name, value| {
        let mut command = machine.command(&machine.launch(JOB), "dlsym");
        command.env(name, value);
        command
    };
    let cases = [
        (
            with("TAILGATE_PAGES", "/no/such/folder"),
            "init",
            "cannot write its page in /no/such/folder: No such file",
        ),
        (with("STAND_IN_VERSION", "11080"), "init", "older than version 525"),
        (with("STAND_IN_MPS", "1"), "init", "a client of MPS"),
        (with("LD_PRELOAD", ""), "init", "reaches the driver past tailgate's library"),
        (machine.command(&machine.launch(JOB), "newer"), "init", "a newer cuLaunchKernel"),
        (with("STAND_IN_NO_WAITS", "1"), "launch 1 1", "cannot wait for a word"),
        (with("STAND_IN_GPU", "1"), "ncclDevKernel_Generic 1 1", "it launches collectives (NCCL)"),
    ];
    for (mut command, refused, why) in cases {
        let mut job = Program::start(&mut command);
        if refused != "init" {
            job.ok("init");
        }
        assert_ne!(job.ask(refused), 0, "{why}");
        assert_ne!(job.ask(refused), 0, "{why}");
        assert_eq!(job.ask("kernels_done"), 0);
        let said = job.end();
        assert!(
            said.starts_with("tailgate: this job cannot be made to yield") && said.contains(why),
            "{said}"
        );
        assert_eq!(said.lines().count(), 1);
    }
}

#[test]
fn a_job_that_has_been_refused_stays_so_and_reports_it() {
    let machine = Machine::new();
    let mut job = machine.start(JOB);
    assert_eq!([job.ask("ncclDevKernel_Generic 1 1"), job.ask("launch 1 1")], [NOT_SUPPORTED; 2]);
    eventually("it reports", || machine.report_of(&job).has_failed());
}

#[test]
fn a_server_that_cannot_signal_says_so_and_works() {
    let machine = Machine::new();
    let nowhere = Launch::new(Part::Server, Pages::at("/no/such/folder")).unwrap();
    let mut bypassing = machine.command(&machine.launch(Part::Server), "dlsym");
    bypassing.env_remove("LD_PRELOAD");
    for mut command in [machine.command(&nowhere, "dlsym"), bypassing] {
        let mut server = Program::start(&mut command).ready();
        server.goes_on();
        server.ok("ncclDevKernel_Generic 1 1");
        let said = server.end();
        assert!(
            said.starts_with("tailgate: this server does not signal") && said.lines().count() == 1,
            "{said}"
        );
    }
}
