//! What a node gives to containers. Copies and links stand in for the mounts.

use std::{fs, os::unix::fs::symlink, process::Command};

use tailgate_yield::{GpuUuid, Hold, NodeFolders, Part};

use crate::machine::{Machine, OUT_OF_MEMORY, Program, built, eventually};

const JOB: Part = Part::Job { gpu_memory: Some(2 << 30) };

struct Node {
    machine: Machine,
    folders: NodeFolders,
}

impl Node {
    fn new() -> Self {
        let machine = Machine::new();
        Self { folders: Self::open(&machine), machine }
    }

    fn open(machine: &Machine) -> NodeFolders {
        let [kept, pages] = ["kept", "pages"].map(|name| machine.folder.path().join(name));
        NodeFolders::open(kept, pages).unwrap()
    }

    fn container(&self, pod: &str, part: Part, gpu: u128) -> Command {
        let handout = self.folders.hand_out(pod, part, GpuUuid(gpu)).unwrap();
        let inside = tempfile::tempdir_in(&self.machine.folder).unwrap().keep();
        for file in fs::read_dir(&handout.mounts[0].on_host).unwrap().map(Result::unwrap) {
            if file.path().is_file() {
                fs::copy(file.path(), inside.join(file.file_name())).unwrap();
            }
        }
        for mount in &handout.mounts[2..] {
            symlink(&mount.on_host, inside.join(mount.in_container.file_name().unwrap())).unwrap();
        }
        let mut command = Command::new(built("program"));
        command.arg("proc-address").arg(built("libcuda.so.1"));
        command.env("LD_PRELOAD", inside.join("libtailgate-yield.so"));
        command
    }

    fn start(&self, pod: &str, part: Part, gpu: u128) -> Program {
        Program::start(&mut self.container(pod, part, gpu)).ready()
    }
}

#[test]
fn a_job_yields_to_the_servers_of_its_gpu_whenever_they_came_and_to_holds() {
    let node = Node::new();
    let (mut job, mut elsewhere) = (node.start("job", JOB, 1), node.start("elsewhere", JOB, 2));
    let mut server = node.start("server", Part::Server, 1);
    server.ok("launch 1 0");
    job.comes_to_wait();
    elsewhere.goes_on();
    server.ok("finish");
    job.goes_on();

    let grant = node.folders.grant_of("job").unwrap();
    let hold = Hold::start(&node.folders.holds_for(&grant), grant.run).unwrap();
    job.comes_to_wait();
    drop(hold);
    job.goes_on();
}

#[test]
fn a_containers_environment_changes_neither_its_role_nor_its_limit() {
    let node = Node::new();
    let mut command = node.container("job", JOB, 1);
    let forged =
        [("TAILGATE_ROLE", "server"), ("TAILGATE_GPU_MEMORY", "99999999999"), ("TAILGATE_PAGES", "/tmp")];
    let (mut first, mut second) = (Program::start(command.envs(forged)).ready(), node.start("job", JOB, 1));
    first.ok("allocate 800");
    assert_eq!(second.ask("allocate 800"), OUT_OF_MEMORY, "the pod's containers share its limit");
    assert!(node.folders.hand_out("job", Part::Server, GpuUuid(1)).is_err());
    assert!(node.folders.hand_out("job", JOB, GpuUuid(2)).is_err());
}

#[test]
fn grants_outlast_a_reboot_and_nothing_outlasts_its_pod() {
    let node = Node::new();
    let handout = node.folders.hand_out("job", JOB, GpuUuid(1)).unwrap();
    fs::remove_dir_all(node.machine.folder.path().join("pages")).unwrap();
    let folders = Node::open(&node.machine);
    assert!(handout.mounts.iter().all(|mount| mount.on_host.exists()));

    let (job, [(pod, grant)]) = (node.start("job", JOB, 1), folders.grants().unwrap().try_into().unwrap());
    let own = &handout.mounts[2].on_host;
    fs::create_dir_all(own.join("a/b")).and_then(|()| fs::write(own.join("large"), [0; 5000])).unwrap();
    eventually("it is listed", || folders.pages_of(&grant).processes().unwrap().len() == 1);
    assert_eq!(fs::read_dir(own).unwrap().count(), 1, "only its page is left");
    drop(job);
    folders.remove(&pod, &grant).unwrap();
    assert!(folders.grants().unwrap().is_empty() && !own.exists());
}
