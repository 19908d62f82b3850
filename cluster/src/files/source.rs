//! Reads one file, and decodes it.

use std::{
    fs,
    io::{self, Read},
    path::Path,
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::ReadError;

const MOST_BYTES: u64 = 256 << 20;

pub(super) struct SourceFile {
    pub name: String,
    pub text: String,
}

impl SourceFile {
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

pub(super) fn failed(path: &Path, cause: impl ToString) -> ReadError {
    ReadError { place: path.display().to_string(), cause: cause.to_string() }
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
