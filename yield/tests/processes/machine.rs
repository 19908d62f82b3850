//! Real processes on a stand-in driver, with a folder of pages for each test.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tailgate_yield::{Launch, Pages, Part, Process};
use tempfile::TempDir;

pub const JOB: Part = Part::Job { gpu_memory: None };
pub const OUT_OF_MEMORY: i64 = 2;
pub const NOT_SUPPORTED: i64 = 801;

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stand-in-driver");
    fs::create_dir_all(&folder).unwrap();
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/processes/stand_in");
    let builds = [
        ("driver.c", "-shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1 -o libcuda.so.1"),
        ("other_preload.c", "-shared -fPIC -o other.so"),
        ("program.c", "-o program"),
        ("program.c", "-DLINKED -o linked -L. -l:libcuda.so.1 -Wl,-rpath,$ORIGIN"),
        ("no_cuda.c", "-o no-cuda"),
    ];
    for (source, flags) in builds {
        let mut cc = Command::new("cc");
        cc.args(["-std=gnu17", "-Wall", "-Wno-unused-value", "-Werror"])
            .arg(sources.join(source))
            .args(flags.split(' '));
        assert!(cc.args(["-ldl", "-pthread"]).current_dir(&folder).status().unwrap().success());
    }
    folder
});

pub fn built(name: &str) -> PathBuf {
    BUILT.join(name)
}

#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(30), "never: {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub struct Machine {
    pub folder: TempDir,
}

impl Machine {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap() }
    }

    pub fn pages(&self) -> Pages {
        Pages::at(self.folder.path().to_str().unwrap())
    }

    pub fn launch(&self, part: Part) -> Launch {
        Launch::new(part, self.pages()).unwrap()
    }

    /// `way` is `linked`, `dlsym`, `proc-address`, `per-thread` or `newer`.
    pub fn command(&self, launch: &Launch, way: &str) -> Command {
        let mut command = Command::new(built(if way == "linked" { "linked" } else { "program" }));
        launch.apply_to(command.arg(way).arg(built("libcuda.so.1")));
        command
    }

    /// A program with a context.
    pub fn start(&self, part: Part) -> Program {
        Program::start(&mut self.command(&self.launch(part), "proc-address")).ready()
    }

    /// A server that stays busy until it is told to `finish`.
    pub fn busy_server(&self) -> Program {
        let mut server = self.start(Part::Server);
        server.ok("launch 1 0");
        server
    }

    pub fn files(&self) -> Vec<PathBuf> {
        fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    pub fn report_of(&self, program: &Program) -> Process {
        let find =
            || self.pages().processes().unwrap().into_iter().find(|found| found.pid == program.child.id());
        let mut found = None;
        eventually("it is listed", || find().map(|process| found = Some(process)).is_some());
        found.unwrap()
    }
}

pub struct Program {
    pub child: Child,
    answers: BufReader<ChildStdout>,
}

impl Program {
    pub fn start(command: &mut Command) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }

    #[track_caller]
    pub fn ready(mut self) -> Self {
        self.ok("init");
        self
    }

    pub fn tell(&mut self, order: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{order}").unwrap();
    }

    #[track_caller]
    pub fn answer(&mut self) -> i64 {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        line.trim().parse().unwrap_or_else(|_| panic!("it has ended: {:?}", self.child.wait()))
    }

    #[track_caller]
    pub fn ask(&mut self, order: &str) -> i64 {
        self.tell(order);
        self.answer()
    }

    #[track_caller]
    pub fn ok(&mut self, order: &str) {
        assert_eq!(self.ask(order), 0, "{order}");
    }

    /// Keeps its GPU supplied with work until that stops at a wait.
    #[track_caller]
    pub fn comes_to_wait(&mut self) {
        eventually("the job waits", || self.ask("launch 1 200") == 0 && self.ask("is_waiting") == 1);
    }

    /// All that it has launched, and a little more, gets done.
    #[track_caller]
    pub fn goes_on(&mut self) {
        let done = self.ask("kernels_done");
        self.ok("launch 3 200");
        eventually("the job goes on", || self.ask("kernels_done") >= done + 3);
        self.ok("sync");
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Lets it end, and returns what it has written to stderr.
    pub fn end(mut self) -> String {
        assert!(self.child.wait().unwrap().success());
        let mut said = String::new();
        self.child.stderr.take().unwrap().read_to_string(&mut said).unwrap();
        said
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
