//! The folders through which a node gives the library to containers.
//!
//! ```text
//! KEPT/POD/{libtailgate-yield.so, grant, ld.so.preload}   on disk, since the kubelet mounts them again after a reboot
//! PAGES/jobs/RUN/                                         in memory, since a write to a disk may wait
//! PAGES/GPU/{RUN/, holds/}                                each server's pages, and the node's holds
//! ```
//!
//! A container can write only in its own folder of pages. A job can also read the folder of its GPU. So no pod can
//! speak for another, and nothing passes through the agent, which may be away.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tailgate_yield_library::settings::Grant;

use crate::{GpuUuid, LIBRARY, Pages, Part, Role, RunId, launch};

const IN_CONTAINER: &str = "/run/tailgate";
const LIBRARY_FILE: &str = "libtailgate-yield.so";
/// glibc loads what this file names after those of `LD_PRELOAD`, which so stays the container's own.
const PRELOAD_FILE: &str = "ld.so.preload";

#[derive(Debug, Clone)]
pub struct NodeFolders {
    kept: PathBuf,
    pages: PathBuf,
}

/// What a container gets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Handout {
    pub mounts: Vec<Mount>,
    pub environment: Vec<(String, String)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mount {
    pub on_host: PathBuf,
    pub in_container: PathBuf,
    pub is_read_only: bool,
}

impl NodeFolders {
    /// Makes the folders of pages again that a reboot has emptied.
    pub fn open(kept: PathBuf, pages: PathBuf) -> io::Result<Self> {
        for folder in [&kept, &pages] {
            // Only root passes through them. A container has its mounts, and needs no way there.
            fs::create_dir_all(folder)
                .and_then(|()| launch::check_owner(folder))
                .and_then(|()| set_mode(folder, 0o700))
                .map_err(|error| in_folder(folder, &error))?;
        }
        launch::check_loadable(&kept).map_err(|error| in_folder(&kept, &error))?;
        let folders = Self { kept, pages };
        folders.grants()?.iter().try_for_each(|(_, grant)| folders.make_pages(grant))?;
        Ok(folders)
    }

    /// By the pod's UID.
    pub fn grants(&self) -> io::Result<Vec<(String, Grant)>> {
        let pods = fs::read_dir(&self.kept)?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        Ok(pods.filter_map(|pod| self.grant_of(&pod).map(|grant| (pod, grant))).collect())
    }

    pub fn grant_of(&self, pod: &str) -> Option<Grant> {
        Grant::parse(&fs::read_to_string(self.kept.join(pod).join(Grant::FILE)).ok()?)
    }

    /// The containers of one pod share a grant, and so a limit on their memory. Each pod has a copy of the library,
    /// which no upgrade changes.
    pub fn hand_out(&self, pod: &str, part: Part, gpu: GpuUuid) -> io::Result<Handout> {
        let earlier = self.grant_of(pod);
        let run = earlier.map_or_else(RunId::new, |earlier| earlier.run);
        let grant = Grant { role: part.role(), gpu, run, gpu_memory: part.gpu_memory() };
        if earlier.is_some_and(|earlier| earlier != grant) {
            return Err(io::Error::other("another container of the pod has another GPU or role"));
        }
        let (kept, inside) = (self.kept.join(pod), Path::new(IN_CONTAINER));
        let library = format!("{IN_CONTAINER}/{LIBRARY_FILE}");
        if earlier.is_none() {
            [kept.clone(), kept.join(Grant::OWN_PAGES), kept.join(Grant::OTHERS_PAGES)]
                .iter()
                .try_for_each(|folder| make_folder(folder, 0o755))?;
            launch::save(&kept.join(LIBRARY_FILE), LIBRARY)?;
            launch::save(&kept.join(PRELOAD_FILE), format!("{library}\n").as_bytes())?;
            // It comes last, so that a folder with a grant is whole.
            launch::save(&kept.join(Grant::FILE), grant.to_string().as_bytes())?;
        }
        self.make_pages(&grant)?;

        let mount = |on_host, in_container, is_read_only| Mount { on_host, in_container, is_read_only };
        let mut mounts = vec![
            mount(kept.clone(), inside.into(), true),
            mount(kept.join(PRELOAD_FILE), Path::new("/etc").join(PRELOAD_FILE), true),
            mount(self.own_pages(&grant), inside.join(Grant::OWN_PAGES), false),
        ];
        if grant.role == Role::Job {
            mounts.push(mount(self.of_gpu(&grant), inside.join(Grant::OTHERS_PAGES), true));
        }
        Ok(Handout { mounts, environment: vec![(launch::INJECTION.into(), library)] })
    }

    /// For a pod that is gone.
    pub fn remove(&self, pod: &str, grant: &Grant) -> io::Result<()> {
        // The grant goes last, so that what is left of the pages is tried again.
        self.make_pages(grant)?;
        fs::remove_dir_all(self.own_pages(grant)).and_then(|()| fs::remove_dir_all(self.kept.join(pod)))
    }

    /// The pod's own pages. Whatever else it has put among them is removed, since that takes the node's memory.
    pub fn pages_of(&self, grant: &Grant) -> Pages {
        const MOST_FILES: usize = 256;
        const MOST_BYTES: u64 = 4096;
        let folder = self.own_pages(grant);
        for (count, entry) in fs::read_dir(&folder).into_iter().flatten().flatten().enumerate() {
            // What cannot be removed now is tried again at the next look.
            let _ = match entry.metadata() {
                Ok(found) if found.is_dir() => fs::remove_dir_all(entry.path()),
                Ok(found) if found.len() > MOST_BYTES || count >= MOST_FILES => fs::remove_file(entry.path()),
                _ => Ok(()),
            };
        }
        Pages::at(folder.to_string_lossy())
    }

    /// Where a [`Hold`](crate::Hold) on that job goes.
    pub fn holds_for(&self, grant: &Grant) -> Pages {
        Pages::at(self.of_gpu(grant).join("holds").to_string_lossy())
    }

    fn of_gpu(&self, grant: &Grant) -> PathBuf {
        self.pages.join(grant.gpu.to_string())
    }

    fn own_pages(&self, grant: &Grant) -> PathBuf {
        let parent = if grant.role == Role::Job { self.pages.join("jobs") } else { self.of_gpu(grant) };
        parent.join(grant.run.to_string())
    }

    fn make_pages(&self, grant: &Grant) -> io::Result<()> {
        make_folder(&self.pages.join("jobs"), 0o755)?;
        make_folder(&self.of_gpu(grant), 0o755)?;
        make_folder(Path::new(self.holds_for(grant).folder()), 0o755)?;
        // The pod's containers may run as any users.
        make_folder(&self.own_pages(grant), 0o777)
    }
}

/// A new folder arrives by a rename, which is what wakes the jobs that watch its parent.
fn make_folder(folder: &Path, mode: u32) -> io::Result<()> {
    if folder.exists() {
        return set_mode(folder, mode);
    }
    let draft = folder.with_extension("draft");
    fs::create_dir_all(&draft).and_then(|()| set_mode(&draft, mode)).and_then(|()| fs::rename(draft, folder))
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

fn in_folder(folder: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot use {}: {error}", folder.display()))
}
