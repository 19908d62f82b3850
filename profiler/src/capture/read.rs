//! Reads a capture, also one that has been through an editor or a spreadsheet.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use tailgate_api::units::SharingMode;

use super::{
    Activity, Capture, FORMAT, Kind, MANIFEST, MPS_FORMAT, Run, Tenant, YIELD_FORMAT,
    rows::{Cells, Row},
};

/// An hour of the fastest built-in workload is about this long.
const MAX_FILE_BYTES: u64 = 1 << 30;
const COMPRESSED: &str = "zst";

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}", path.display())]
    Open { path: PathBuf, source: io::Error },
    #[error("{}: {field}: {problem}", path.display())]
    Manifest { path: PathBuf, field: String, problem: String },
    #[error("{}: line {line}: {problem}", path.display())]
    Row { path: PathBuf, line: u64, problem: String },
}

impl Capture {
    /// Reads the capture in a folder. The path of its `capture.json` does as well.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let (folder, path) = match path.parent().filter(|_| path.is_file()) {
            Some(folder) => (folder, path.to_owned()),
            None => (path, path.join(MANIFEST)),
        };
        let invalid = |field, problem| ReadError::Manifest { path: path.clone(), field, problem };
        let mut capture = parse(&read_text(&path)?).map_err(|(field, problem)| invalid(field, problem))?;
        let runs = capture.runs.iter_mut().enumerate().map(|(index, run)| (format!("runs[{index}]"), run));
        let checks =
            capture.checks.iter_mut().enumerate().map(|(index, run)| (format!("checks[{index}]"), run));
        for (field, run) in runs.chain(checks) {
            check(run, capture.sharing)
                .map_err(|(name, problem)| invalid(format!("{field}.{name}"), problem.into()))?;
            for tenant in &mut run.tenants {
                let path = rows_file(folder, &tenant.file);
                if tenant.is_probe() {
                    tenant.pauses = read_rows(&path)?;
                } else {
                    tenant.requests = read_rows(&path)?;
                }
            }
            // Samples are only drawn, and a program that copies a capture may know only of the tenants' files.
            if let Some(path) =
                run.samples_file.as_ref().map(|file| rows_file(folder, file)).filter(|path| path.exists())
            {
                run.samples = read_rows(&path)?;
            }
        }
        Ok(capture)
    }
}

fn parse(text: &str) -> Result<Capture, (String, String)> {
    let mut json: serde_json::Value =
        serde_json::from_str(text).map_err(|error| ("not JSON".to_owned(), error.to_string()))?;
    // Checked first, because another format would fail on some other field, and mislead.
    let is_stated = |format: &u32| json["format"].as_f64() == Some((*format).into());
    let Some(format) = [FORMAT, MPS_FORMAT, YIELD_FORMAT].into_iter().find(is_stated) else {
        let problem =
            format!("this version reads formats {FORMAT} to {YIELD_FORMAT}, not {}", json["format"]);
        return Err(("format".into(), problem));
    };
    json["format"] = format.into();
    let capture: Capture = serde_path_to_error::deserialize(json)
        .map_err(|error| (error.path().to_string(), error.inner().to_string()))?;
    if capture.sharing.is_time_slicing() == (format == MPS_FORMAT) {
        let problem = format!("format {FORMAT} is for time-slicing, and format {MPS_FORMAT} for mps:N");
        return Err(("sharing".into(), problem));
    }
    Ok(capture)
}

fn check(run: &Run, sharing: SharingMode) -> Result<(), (&'static str, &'static str)> {
    let is_workload = |tenant: &&Tenant| match sharing.is_time_slicing() {
        true => !tenant.is_probe(),
        false => tenant.is_workload(),
    };
    let workloads = run.tenants.iter().filter(is_workload).count();
    let probes = run.tenants.len() - workloads;
    let (fits, expected) = match run.kind {
        Kind::Probe if !sharing.is_time_slicing() => {
            (probes >= 1 && workloads == 0, "under MPS, a probe run has antagonists, and nothing else")
        }
        Kind::Probe => {
            (probes >= 2 && workloads == 0, "a probe run has two or more probes, and nothing else")
        }
        Kind::Solo => (probes == 0 && workloads == 1, "a solo run has one workload, and nothing else"),
        Kind::Turns => (probes >= 1 && workloads == 1, "a turns run has one workload, and probes"),
        Kind::Mix => (probes == 0 && workloads >= 1, "a mix has workloads, and no probe"),
    };
    let inside = |file: &String| {
        !file.is_empty()
            && Path::new(file)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    };
    let is_possible = |seen: Activity| {
        let least = seen.launches_per_second.min(seen.time_to_yield_ms.unwrap_or(0.0));
        least >= 0.0 && (0.0..=1.0).contains(&seen.busy_share)
    };
    if !fits {
        Err(("tenants", expected))
    } else if !run.tenants.iter().filter_map(|tenant| tenant.activity).all(is_possible) {
        Err(("tenants", "an activity has no negative figure, and a busyShare of at most 1"))
    } else if run.seconds <= 0.0 {
        Err(("seconds", "must be more than 0"))
    } else if !run.tenants.iter().map(|tenant| &tenant.file).all(inside) {
        Err(("tenants", "each file must be a name inside the capture's folder"))
    } else if !run.samples_file.iter().all(inside) {
        Err(("samplesFile", "must be a name inside the capture's folder"))
    } else {
        Ok(())
    }
}

/// The file that the manifest names, or what `zstd --rm` has made of it.
fn rows_file(folder: &Path, name: &str) -> PathBuf {
    let plain = folder.join(name);
    let compressed = plain.with_added_extension(COMPRESSED);
    if !plain.exists() && compressed.exists() { compressed } else { plain }
}

fn read_text(path: &Path) -> Result<String, ReadError> {
    let too_large = || io::Error::other("it is larger than 1 GiB");
    let read = || match fs::metadata(path)? {
        metadata if !metadata.is_file() => Err(io::Error::other("it is not a plain file")),
        metadata if metadata.len() > MAX_FILE_BYTES => Err(too_large()),
        _ if path.extension() == Some(COMPRESSED.as_ref()) => {
            let mut bytes = Vec::new();
            let length =
                zstd::Decoder::new(File::open(path)?)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
            if length as u64 > MAX_FILE_BYTES { Err(too_large()) } else { Ok(bytes) }
        }
        _ => fs::read(path),
    };
    let bytes = read().map_err(|source| ReadError::Open { path: path.to_owned(), source })?;
    // A byte order mark overrides the encoding, and is dropped.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn read_rows<R: Row>(path: &Path) -> Result<Vec<R>, ReadError> {
    let text = read_text(path)?;
    let invalid = |line, problem| ReadError::Row { path: path.to_owned(), line, problem };
    // `#N/A` is a spreadsheet's error, and no comment.
    let is_comment =
        |line: &str| line.strip_prefix('#').is_some_and(|rest| !rest.starts_with(char::is_uppercase));
    let mut lines = text.lines().filter(|line| !line.trim().is_empty() && !is_comment(line));
    let heading = lines.find(|line| line.to_ascii_lowercase().contains(R::COLUMNS[0])).unwrap_or("");
    let delimiter =
        [b';', b'\t', b'|'].into_iter().find(|&d| heading.contains(char::from(d))).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let is_header =
        |record: &csv::StringRecord| record.iter().any(|cell| cell.eq_ignore_ascii_case(R::COLUMNS[0]));

    let mut header: Option<(usize, Vec<Option<usize>>)> = None;
    let mut rows = Vec::new();
    for record in reader.from_reader(text.as_bytes()).records() {
        let record = record.map_err(|error| invalid(line_of(error.position()), error.to_string()))?;
        let invalid = |problem| invalid(line_of(record.position()), problem);
        if record.iter().all(str::is_empty) || is_comment(&record[0]) {
            continue;
        }
        match &header {
            // A title, or a spreadsheet's `sep=` line.
            None if !is_header(&record) => {}
            None => header = Some((record.len(), find_columns::<R>(&record).map_err(invalid)?)),
            // An unquoted decimal comma would otherwise shift every cell after it.
            Some((width, _)) if record.iter().skip(*width).any(|cell| !cell.is_empty()) => {
                return Err(invalid(format!("has {} cells, and the header {width}", record.len())));
            }
            Some((_, columns)) => {
                rows.push(R::parse(&Cells { columns, names: R::COLUMNS, record: &record }).map_err(invalid)?);
            }
        }
    }
    header.ok_or_else(|| {
        invalid(1, format!("there is no header, such as {}", R::COLUMNS[..R::REQUIRED].join(",")))
    })?;
    rows.sort_by(|a: &R, b| a.time_ms().total_cmp(&b.time_ms()));
    Ok(rows)
}

fn find_columns<R: Row>(header: &csv::StringRecord) -> Result<Vec<Option<usize>>, String> {
    let find = |name: &&str| header.iter().position(|cell| cell.eq_ignore_ascii_case(name));
    let columns: Vec<_> = R::COLUMNS.iter().map(find).collect();
    match columns[..R::REQUIRED].iter().position(Option::is_none) {
        Some(missing) => Err(format!("the header has no column {}", R::COLUMNS[missing])),
        None => Ok(columns),
    }
}

fn line_of(position: Option<&csv::Position>) -> u64 {
    position.map_or(1, csv::Position::line)
}
