//! Finds the files behind `-f`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    ReadError,
    source::{SourceFile, failed},
    unrendered,
};

/// Deeper than any repository, and an end to a loop of symbolic links.
const MOST_DEPTH: usize = 16;

pub(super) fn sources(paths: &[PathBuf]) -> Result<Vec<SourceFile>, ReadError> {
    let mut sources = Vec::new();
    for path in paths {
        unrendered::refuse_kustomization(path)?;
        let files = find(path, 0)?;
        if files.is_empty() {
            return Err(failed(path, "the folder has no .yaml, .yml or .json file"));
        }
        for file in files {
            sources.push(SourceFile::read(&file)?);
        }
    }
    Ok(sources)
}

fn find(path: &Path, depth: usize) -> Result<Vec<PathBuf>, ReadError> {
    if depth == 0 || path.is_dir() {
        unrendered::refuse_chart(path)?;
    }
    if !path.is_dir() {
        let is_manifest =
            |extension: &str| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension));
        let is_wanted = depth == 0 || ["yaml", "yml", "json"].into_iter().any(is_manifest);
        return Ok(is_wanted.then(|| path.to_owned()).into_iter().collect());
    }
    if depth == MOST_DEPTH {
        return Err(failed(path, format!("more than {MOST_DEPTH} folders deep")));
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(|error| failed(path, error))?;
    entries.retain(|entry| entry.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    entries.sort();
    let mut files = Vec::new();
    for entry in entries {
        files.extend(find(&entry, depth + 1)?);
    }
    unrendered::remove_kustomization(path, &mut files)?;
    Ok(files)
}
