use std::fs;

use tempfile::TempDir;

use super::*;

fn device() -> Device {
    Device { product: "NVIDIA H200".into(), driver: Some("580".into()), memory: Some(Memory::from_mib(1024)) }
}

fn request() -> Request {
    Request { arrival_ms: 1.0, start_ms: 1.5, end_ms: 3.25, gpu_ms: None, tokens_ms: Vec::new() }
}

/// Reads a capture of one solo run, with these bytes as its CSV file.
fn read_with(csv: &[u8]) -> Result<Vec<Request>, String> {
    let folder = TempDir::new().unwrap();
    let run = Run::new(Kind::Solo, 1.0, vec![Tenant::new("fft".parse().unwrap(), Rate::MAX)]);
    Writer::create(folder.path(), device()).unwrap().add(run).unwrap();
    fs::write(folder.path().join("00-0.csv"), csv).unwrap();
    let capture = Capture::read(folder.path()).map_err(|error| error.to_string())?;
    Ok(capture.runs[0].tenants[0].requests.clone())
}

#[test]
fn what_is_written_reads_back_and_is_never_overwritten() {
    let mut server = Tenant::new("llm".parse().unwrap(), "0.5".parse().unwrap());
    server.requests = vec![Request { tokens_ms: vec![2.0, 3.125], gpu_ms: Some(0.5), ..request() }];
    (server.failed, server.command) = (3, Some("serve \"a, b\"".into()));
    let mut probe = Tenant::new(PROBE.parse().unwrap(), Rate::MAX);
    probe.pauses = vec![Pause { paused_ms: 1.0, resumed_ms: 3.395 }];
    let mut run = Run::new(Kind::Turns, 1.5, vec![server, probe]);
    run.samples =
        vec![Sample { power_watts: Some(90.5), throttling: "power, heat".into(), ..Sample::default() }];

    let folder = TempDir::new().unwrap();
    let mut writer = Writer::create(folder.path(), device()).unwrap();
    writer.add(run).unwrap();
    assert_eq!(&Capture::read(folder.path()).unwrap(), writer.capture());
    assert!(matches!(Writer::create(folder.path(), device()), Err(WriteError::Exists(_))));

    fs::remove_file(folder.path().join("00-gpu.csv")).unwrap();
    let without_samples = Capture::read(folder.path()).unwrap().runs.remove(0);
    assert_eq!(
        (without_samples.tenants, without_samples.samples),
        (writer.capture().runs[0].tenants.clone(), vec![])
    );
}

#[test]
fn only_a_tenant_that_yields_raises_the_format() {
    let mut server = Tenant::new("a".parse().unwrap(), "10".parse().unwrap());
    server.burst = Some("3".parse().unwrap());
    server.activity = Some(Activity { launches_per_second: 30.0, busy_share: 0.1, time_to_yield_ms: None });
    let mut job = Tenant::new("b".parse().unwrap(), Rate::MAX);
    (job.batch, job.yields) = (true, true);
    job.activity =
        Some(Activity { launches_per_second: 900.0, busy_share: 0.1, time_to_yield_ms: Some(0.5) });

    let folder = TempDir::new().unwrap();
    let mut writer = Writer::create(folder.path(), device()).unwrap();
    for (run, format) in [
        (Run::new(Kind::Solo, 1.0, vec![server.clone()]), 1),
        (Run::new(Kind::Mix, 1.0, vec![server, job]), 3),
    ] {
        writer.add(run).unwrap();
        let read = Capture::read(folder.path()).unwrap();
        assert_eq!((read.format, &read), (format, writer.capture()));
    }
    let manifest = fs::read_to_string(folder.path().join(MANIFEST)).unwrap();
    assert!(
        manifest.contains(r#""yield": true"#) && manifest.contains(r#""timeToYieldMs": 0.5"#),
        "{manifest}"
    );
}

#[test]
fn compressed_rows_read_the_same_unless_they_are_cut_short() {
    let mut tenant = Tenant::new("fft".parse().unwrap(), Rate::MAX);
    tenant.requests = vec![request()];
    let folder = TempDir::new().unwrap();
    let mut writer = Writer::create(folder.path(), device()).unwrap();
    writer.add(Run::new(Kind::Solo, 1.0, vec![tenant])).unwrap();
    let [plain, compressed] = ["00-0.csv", "00-0.csv.zst"].map(|name| folder.path().join(name));
    let bytes = zstd::encode_all(&*fs::read(&plain).unwrap(), 0).unwrap();
    fs::remove_file(plain).unwrap();

    fs::write(&compressed, &bytes).unwrap();
    assert_eq!(&Capture::read(folder.path()).unwrap(), writer.capture());
    fs::write(&compressed, &bytes[..bytes.len() - 4]).unwrap();
    assert!(Capture::read(folder.path()).unwrap_err().to_string().ends_with("00-0.csv.zst"));
}

#[test]
fn rows_read_as_people_save_them() {
    let clean = "arrival_ms,start_ms,end_ms,gpu_ms\n1,1.5,3.25,\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [&[u8]; 7] = [
        clean.as_bytes(),
        &utf16,
        b"\xef\xbb\xbfarrival_ms,start_ms,end_ms\r\n1,1.5,3.25\r\n,,\r\n",
        b"sep=;\narrival_ms;start_ms;end_ms\n1;1,5;3,25",
        b"A title; or two\n# a note\n\nArrival_ms, start_ms, end_ms\n 1 ,\"1.5\", 3.25\n\n",
        b"end_ms\tnote\tstart_ms\tarrival_ms\n3.25\tslow\t1.5\t1\n",
        b"arrival_ms,start_ms,end_ms\r1,1.5,3.25\r",
    ];
    for file in files {
        assert_eq!(read_with(file), Ok(vec![request()]), "{}", String::from_utf8_lossy(file));
    }
}

#[test]
fn a_bad_row_is_named_by_file_line_and_column() {
    let header = "arrival_ms,start_ms,end_ms\n";
    for (csv, expected) in [
        (String::new(), "line 1: there is no header, such as arrival_ms,start_ms,end_ms"),
        (format!("{header}#N/A,2,3\n"), "line 2: arrival_ms: \"#N/A\" is not a number"),
        ("arrival_ms,end_ms\n".into(), "line 1: the header has no column start_ms"),
        (format!("{header}1,2,3\n1,2,soon\n"), "line 3: end_ms: \"soon\" is not a number"),
        (format!("{header}1,2,NaN\n"), "line 2: end_ms: \"NaN\" is not a number"),
        (format!("{header}5,5,4\n"), "line 2: end_ms is before arrival_ms"),
        (format!("{header}1,1,5,3,25\n"), "line 2: has 5 cells, and the header 3"),
    ] {
        let error = read_with(csv.as_bytes()).unwrap_err();
        assert!(error.contains(&format!("00-0.csv: {expected}")), "{error}");
    }
}

#[test]
fn a_bad_manifest_is_named_by_field() {
    let with_run = |run: &str| format!(r#"{{"format": 1, "gpu": {{"product": "T4"}}, "runs": [{run}]}}"#);
    let solo =
        |tenant: &str| with_run(&format!(r#"{{"kind": "solo", "seconds": 1, "tenants": [{tenant}]}}"#));
    for (json, expected) in [
        (r#"{"format": 4}"#.into(), "format: this version reads formats 1 to 3, not 4"),
        (
            solo(r#"{"class": "a", "file": "a", "activity": {"launchesPerSecond": 1, "busyShare": 2}}"#),
            "runs[0].tenants: an activity has no negative figure, and a busyShare of at most 1",
        ),
        (solo(""), "runs[0].tenants: a solo run has one workload"),
        (solo(r#"{"class": "a", "file": "../a.csv"}"#), "runs[0].tenants: each file must be a name inside"),
        (solo(r#"{"class": "a", "file": "a", "rate": -1}"#), "runs[0].tenants[0].rate: \"-1\" is not a rate"),
    ] {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join(MANIFEST), json).unwrap();
        let error = Capture::read(folder.path()).unwrap_err().to_string();
        assert!(error.contains(&format!("capture.json: {expected}")), "{error}");
    }
}
