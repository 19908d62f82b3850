//! The folder in which the pages of a machine lie.
//!
//! Pages are read and written with system calls, and never mapped: touching a mapped file that somebody has cut short
//! is fatal. A write also wakes the jobs that watch the file. A writer holds a lock on its page for as long as it
//! lives, which readers only ask about, so nobody waits for anybody.

use alloc::{ffi::CString, format, string::String, vec::Vec};

use crate::{
    os::{self, Errno, File, Once},
    page::{self, GpuUuid, Name, Page, Role, RunId},
};

/// Each takes a file descriptor of the program's, so a folder full of pages must not take them all.
const MOST_PAGES: usize = 256;

fn this_writer() -> u64 {
    static WRITER: Once<u64> = Once::new();
    *WRITER.get_or_init(os::unique)
}

pub(crate) fn path(folder: &str, name: impl core::fmt::Display) -> CString {
    // Neither a variable nor a file's name can hold a NUL.
    CString::new(format!("{folder}/{name}")).unwrap_or_default()
}

/// A page of this process. Dropping it removes it.
pub struct OwnPage {
    file: File,
    path: CString,
    draft: CString,
}

impl OwnPage {
    pub fn create(folder: &str, role: Role, gpu: GpuUuid, run: RunId) -> Result<Self, Errno> {
        remove_abandoned(folder);
        let name = Name { role, gpu, run, writer: this_writer() };
        let draft = path(folder, format_args!(".{name}"));
        let page = Self { file: File::create(&draft)?, path: path(folder, name), draft };
        page.show(&Page::default())?;
        Ok(page)
    }

    /// Gives the draft its name only once it is locked and whole.
    fn show(&self, page: &Page) -> Result<(), Errno> {
        self.file.lock()?;
        self.file.write(page.to_bytes().as_flattened())?;
        self.file.let_all_read()?;
        os::rename(&self.draft, &self.path)
    }

    /// Writes it whole, which mends whatever was done to it, and makes it again if it was removed.
    pub fn write(&self, page: &Page) -> Result<(), Errno> {
        if os::exists(&self.path) {
            // The lock is lost if the program itself opens and closes the file.
            return self.file.write(page.to_bytes().as_flattened()).map(|()| _ = self.file.lock());
        }
        self.file.replace_with(File::create(&self.draft)?)?;
        self.show(page).inspect_err(|_| os::remove(&self.draft))
    }

    /// One system call, since a server makes it at the start of a request.
    pub(crate) fn write_lease(&self, lease_ends: u64) -> Result<(), Errno> {
        let bytes = Page { lease_ends, ..Page::default() }.to_bytes();
        self.file.write(bytes.as_flattened().get(..Page::LEASE_BYTES).unwrap_or_default())
    }

    pub(crate) fn remove(&self) {
        os::remove(&self.path);
    }
}

impl Drop for OwnPage {
    fn drop(&mut self) {
        os::remove(&self.draft);
        self.remove();
    }
}

/// The page of another process, which was alive when it was listed.
pub struct OthersPage {
    pub name: Name,
    /// As this process sees it: zero if the writer is in another container.
    pub pid: u32,
    pub(crate) path: CString,
    file: File,
}

impl OthersPage {
    /// `None` for garbage.
    pub fn read(&self) -> Option<Page> {
        let mut bytes = Page::default().to_bytes();
        (self.file.read(bytes.as_flattened_mut()) == Ok(page::BYTES)).then(|| Page::from_bytes(bytes))?
    }
}

/// The pages of living processes whose names are `wanted`.
pub fn list(folder: &str, wanted: impl Fn(&Name) -> bool) -> Result<Vec<OthersPage>, Errno> {
    let open = |(name, path): (Name, CString)| match File::open(&path) {
        Ok(file) => Some(Ok(OthersPage { name, pid: file.locker()?, path, file })),
        Err(error) => error.is_shortage().then_some(Err(error)),
    };
    others(folder)?.filter(|(name, _)| wanted(name)).filter_map(open).take(MOST_PAGES).collect()
}

/// The paths of what a folder holds.
pub(crate) fn within(folder: &str) -> Result<Vec<String>, Errno> {
    os::read_folder(&path(folder, ""), |name| (!name.contains('.')).then(|| format!("{folder}/{name}")))
}

/// Leaves out this process's own pages: closing any descriptor of one would give up its lock.
fn others(folder: &str) -> Result<impl Iterator<Item = (Name, CString)>, Errno> {
    let names = os::read_folder(&path(folder, ""), Name::parse)?.into_iter();
    Ok(names.filter(|name| name.writer != this_writer()).map(move |name| (name, path(folder, name))))
}

/// A process that is killed leaves its page behind.
fn remove_abandoned(folder: &str) {
    for (_, path) in others(folder).into_iter().flatten() {
        if File::open(&path).is_ok_and(|file| file.locker().is_none()) {
            os::remove(&path);
        }
    }
}
