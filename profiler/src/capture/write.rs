//! Writes a capture run by run, so that whatever interrupts an experiment, its finished runs can be read.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use tailgate_api::units::SharingMode;

use super::{Capture, Device, MANIFEST, Run, YIELD_FORMAT, rows::Row};

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("{} already holds a capture; choose another folder", .0.display())]
    Exists(PathBuf),
    #[error("cannot write {}", path.display())]
    Write { path: PathBuf, source: io::Error },
}

#[derive(Debug)]
pub struct Writer {
    folder: PathBuf,
    capture: Capture,
}

impl Writer {
    /// Starts a capture, dated now. It never overwrites one.
    pub fn create(folder: &Path, gpu: Device) -> Result<Self, WriteError> {
        if folder.join(MANIFEST).exists() {
            return Err(WriteError::Exists(folder.to_owned()));
        }
        fs::create_dir_all(folder).map_err(failed_at(folder))?;
        let now = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).ok();
        Ok(Self { folder: folder.to_owned(), capture: Capture::new(gpu, now) })
    }

    #[must_use]
    pub fn under(self, sharing: SharingMode) -> Self {
        Self { capture: self.capture.under(sharing), ..self }
    }

    /// Saves a finished run.
    pub fn add(&mut self, run: Run) -> Result<(), WriteError> {
        if run.has_yielding() {
            self.capture.format = YIELD_FORMAT;
        }
        let run = self.write_files(run, &format!("{:02}", self.capture.runs.len()))?;
        self.capture.runs.push(run);
        self.write_manifest()
    }

    pub fn add_check(&mut self, run: Run) -> Result<(), WriteError> {
        let run = self.write_files(run, &format!("check-{:02}", self.capture.checks.len()))?;
        self.capture.checks.push(run);
        self.write_manifest()
    }

    fn write_files(&self, mut run: Run, prefix: &str) -> Result<Run, WriteError> {
        for (index, tenant) in run.tenants.iter_mut().enumerate() {
            tenant.file = format!("{prefix}-{index}.csv");
            let path = self.folder.join(&tenant.file);
            if tenant.is_probe() {
                write_rows(&path, &tenant.pauses)?;
            } else {
                write_rows(&path, &tenant.requests)?;
            }
        }
        run.samples_file = (!run.samples.is_empty()).then(|| format!("{prefix}-gpu.csv"));
        if let Some(file) = &run.samples_file {
            write_rows(&self.folder.join(file), &run.samples)?;
        }
        Ok(run)
    }

    /// Everything saved so far.
    pub fn capture(&self) -> &Capture {
        &self.capture
    }

    fn write_manifest(&self) -> Result<(), WriteError> {
        let (path, draft) = (self.folder.join(MANIFEST), self.folder.join(".capture.json.new"));
        let write = || {
            fs::write(&draft, serde_json::to_string_pretty(&self.capture)? + "\n")?;
            fs::rename(&draft, &path)
        };
        write().map_err(failed_at(&path))
    }
}

fn write_rows<R: Row>(path: &Path, rows: &[R]) -> Result<(), WriteError> {
    let write = || {
        let mut writer = csv::Writer::from_path(path)?;
        writer.write_record(R::COLUMNS)?;
        for row in rows {
            writer.write_record(row.cells())?;
        }
        writer.flush()
    };
    write().map_err(failed_at(path))
}

fn failed_at(path: &Path) -> impl FnOnce(io::Error) -> WriteError {
    move |source| WriteError::Write { path: path.to_owned(), source }
}
