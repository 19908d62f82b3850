//! Whole experiments, with real worker processes, servers and commands. Only the GPU is pretend.

mod cluster;
mod endings;
mod mps;
mod runs;
mod servers;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use tailgate_profiler::{
    capture::{Capture, Kind, Run},
    experiment::{self, Event, ExperimentError, Local, Plan, Site, Timing},
    summary::run_title,
    workload::{Catalogue, Description},
};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

const WORKER: &str = env!("CARGO_BIN_EXE_stand-in-worker");

/// A pretend GPU, and a place for the capture.
struct Bench {
    folder: TempDir,
    timing: Timing,
    interrupt: CancellationToken,
}

impl Bench {
    fn new() -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        fs::create_dir(folder.path().join("GPU-a")).expect("a folder for the GPU");
        let (warm_up, longest) = (Duration::from_millis(50), Duration::from_millis(300));
        Self {
            folder,
            timing: Timing { warm_up, longest, tolerance: 0.0 },
            interrupt: CancellationToken::new(),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `tenants` run alone, and if there are several, together. `yaml` describes those that are not built in.
    fn plan(&self, yaml: &str, tenants: &str) -> Plan {
        let mut catalogue = Catalogue::default();
        if !yaml.is_empty() {
            fs::write(self.path("workloads.yaml"), yaml).expect("a written file");
            for definition in Description::read(&self.path("workloads.yaml")).expect("valid workloads") {
                catalogue.define(definition).expect("a new class");
            }
        }
        let members: Vec<_> =
            tenants.split(' ').map(|name| catalogue.member(name).expect("a tenant")).collect();
        let mixes = if members.len() > 1 { vec![members.clone()] } else { Vec::new() };
        Plan::new(&members, &mixes, self.timing).expect("a valid plan")
    }

    fn local(&self) -> Local {
        let arguments = vec![self.path("GPU-a").display().to_string()];
        Local { program: WORKER.into(), arguments, dcgm_exporter: None }
    }

    async fn run_at(
        &self,
        site: &mut impl Site,
        plan: Plan,
        tell: impl FnMut(Event),
    ) -> Result<(), ExperimentError> {
        experiment::run(site, plan, &self.path("capture"), tell, self.interrupt.cancelled()).await.result
    }

    async fn run(&self, yaml: &str, tenants: &str) -> Result<Capture, String> {
        let result = self.run_at(&mut self.local(), self.plan(yaml, tenants), drop).await;
        result.map(|()| self.capture()).map_err(|error| error.to_string())
    }

    fn capture(&self) -> Capture {
        Capture::read(&self.path("capture")).expect("a readable capture")
    }

    /// The processes that have a context on the pretend GPU, the newest last.
    fn on_the_gpu(&self) -> Vec<i32> {
        let mut files: Vec<_> = fs::read_dir(self.path("GPU-a")).into_iter().flatten().flatten().collect();
        files.sort_by_key(|file| file.metadata().and_then(|metadata| metadata.modified()).ok());
        files
            .iter()
            .filter_map(|file| file.file_name().to_str()?.parse().ok())
            .filter(|&pid| is_alive(pid))
            .collect()
    }
}

/// A zombie has ended: only its parent has not asked yet.
fn is_alive(pid: i32) -> bool {
    fs::read_to_string(Path::new("/proc").join(pid.to_string()).join("stat"))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

fn find<'a>(capture: &'a Capture, kind: Kind, title: &str) -> &'a Run {
    capture
        .runs_of(kind)
        .find(|run| run_title(run) == title)
        .unwrap_or_else(|| panic!("no {kind:?} run {title}"))
}
