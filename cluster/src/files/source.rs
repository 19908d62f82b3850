//! Finds the files behind `-f`, and decodes them.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::{ReadError, unrendered};

const MOST_BYTES: u64 = 256 << 20;
/// Deeper than any repository, and an end to a loop of symbolic links.
const MOST_DEPTH: usize = 16;

pub(super) struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn all(paths: &[PathBuf]) -> Result<Vec<Self>, ReadError> {
        let mut sources = Vec::new();
        for path in paths {
            unrendered::refuse_kustomization(path)?;
            let files = find(path, 0)?;
            if files.is_empty() {
                return Err(failed(path, "the folder has no .yaml, .yml or .json file"));
            }
            for file in files {
                sources.push(Self::read(&file)?);
            }
        }
        Ok(sources)
    }

    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let too_large = || failed(path, format!("larger than the limit of {} MiB", MOST_BYTES >> 20));
        let (name, reader): (_, Box<dyn Read>) = if path == Path::new("-") {
            ("standard input".into(), Box::new(io::stdin()))
        } else if fs::metadata(path).is_ok_and(|metadata| metadata.len() > MOST_BYTES) {
            return Err(too_large());
        } else {
            (path.display().to_string(), Box::new(fs::File::open(path).map_err(|error| failed(path, error))?))
        };
        let mut bytes = Vec::new();
        if reader.take(MOST_BYTES + 1).read_to_end(&mut bytes).map_err(|error| failed(path, error))? as u64
            > MOST_BYTES
        {
            return Err(too_large());
        }
        match decode(&bytes) {
            Ok(text) => Ok(Self { name, text }),
            Err(line) => Err(ReadError {
                place: format!("{name}:{line}"),
                cause: "not UTF-8 or UTF-16 text; save it as UTF-8".into(),
            }),
        }
    }
}

fn failed(path: &Path, cause: impl ToString) -> ReadError {
    ReadError { place: path.display().to_string(), cause: cause.to_string() }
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

/// The text, or the line of the first byte that is none.
fn decode(bytes: &[u8]) -> Result<String, usize> {
    let encoding = match (Encoding::for_bom(bytes), bytes) {
        (Some((encoding, _)), _) => encoding,
        (None, [0, _, ..]) => UTF_16BE,
        (None, [_, 0, ..]) => UTF_16LE,
        (None, _) => UTF_8,
    };
    let (text, _, malformed) = encoding.decode(bytes);
    if malformed {
        return Err(text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1);
    }
    // Files that were joined with `cat` keep their byte order marks.
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n"))
}
