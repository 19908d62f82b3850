use std::{fs, time::Duration};

use tailgate_profiler::{
    capture::{Kind, Tenant},
    summary::{Summary, run_title},
};

use crate::{Bench, find};

#[tokio::test]
async fn each_class_runs_alone_then_beside_probes_then_in_the_mix() {
    let bench = Bench::new();
    let capture = bench.run("", "quick=fft:size=500@200 gemm").await.unwrap();
    let titles: Vec<_> = capture.runs.iter().map(run_title).collect();
    let expected = [
        "2 × probe",
        "3 × probe",
        "quick@max",
        "quick@200",
        "quick@max + probe",
        "quick@max + 3 × probe",
        "gemm@max",
        "gemm@max + probe",
        "gemm@max + 3 × probe",
        "quick@200 + gemm@max",
    ];
    assert_eq!(titles, expected);
    assert_eq!(bench.on_the_gpu(), [0; 0]);

    let alone = &find(&capture, Kind::Solo, "quick@200").tenants[0];
    assert_eq!(alone.memory.unwrap().mib(), 700, "idle probes hold memory too, and it is not this class's");
    assert_eq!(alone.command.as_deref(), Some("built-in fft:size=500,precision=f32"));
    for run in &capture.runs {
        assert_eq!(run.warnings, [""; 0]);
        let mut requests = run.tenants.iter().flat_map(|tenant| &tenant.requests);
        assert!(requests.all(|request| request.arrival_ms >= 0.0 && request.end_ms <= run.seconds * 1e3));
    }
    assert!(capture.runs.iter().any(|run| run.samples.len() >= 2));
    let shared: Vec<_> = Summary::of(&capture).rows.into_iter().filter(|row| !row.is_alone()).collect();
    assert_eq!(shared.iter().map(|row| row.event_df).collect::<Vec<_>>(), [Some(1.0); 2]);
}

#[tokio::test]
async fn a_mix_replays_the_bursts_of_the_solo_run_and_a_second_copy_has_its_own() {
    let capture = Bench::new().run("", "a=fft:size=16@300,burst=3 a@300,burst=3").await.unwrap();
    let arrivals = |tenant: &Tenant| {
        tenant.requests.iter().take(12).map(|request| request.arrival_ms).collect::<Vec<_>>()
    };
    let alone = arrivals(&find(&capture, Kind::Solo, "a@300,burst=3").tenants[0]);
    let mix = &find(&capture, Kind::Mix, "2 × a@300,burst=3").tenants;
    assert_eq!(alone, arrivals(&mix[0]));
    assert_ne!(alone, arrivals(&mix[1]));
    let requests = &mix[0].requests;
    let together = requests.windows(2).filter(|pair| pair[0].arrival_ms == pair[1].arrival_ms).count();
    assert!(together > requests.len() / 3, "{together} of {}", requests.len());
}

#[tokio::test]
async fn where_one_command_yields_the_other_signals_and_neither_is_trusted_unseen() {
    let bench = Bench::new();
    let command = |class| {
        format!(
            "{{class: {class}, command: 'echo $TAILGATE_ROLE > {class}; echo 9 > GPU-a/$$; exec sleep 600'}}"
        )
    };
    let capture = bench
        .run(&format!("{}\n---\n{}", command("job"), command("other")), "other job,yield")
        .await
        .unwrap();
    let roles = ["job", "other"].map(|class| fs::read_to_string(bench.path(class)).unwrap());
    assert_eq!(roles, ["job\n", "server\n"]);
    // Neither has called CUDA, so the library has reported nothing.
    let warnings = &find(&capture, Kind::Mix, "other + job,yield").warnings;
    assert!(warnings[0].starts_with("other was not seen to signal"), "{warnings:?}");
    assert_eq!(warnings[1], "job was not seen to yield");
}

#[tokio::test]
async fn a_tenant_that_falls_behind_has_its_wait_counted() {
    let capture = Bench::new().run("", "slow=fft:size=10000@1000").await.unwrap();
    let requests = &find(&capture, Kind::Solo, "slow@1000").tenants[0].requests;
    assert!(requests.iter().all(|request| request.start_ms > request.arrival_ms + 10.0));
    assert!(Summary::of(&capture).rows.last().unwrap().saturated);
}

#[tokio::test]
async fn a_run_stops_once_its_estimate_is_stable() {
    let mut bench = Bench::new();
    (bench.timing.longest, bench.timing.tolerance) = (Duration::from_secs(60), 100.0);
    let (plan, interrupt) = (bench.plan("", "fft@100"), bench.interrupt.clone());
    let tell = |event| {
        if format!("{event:?}").starts_with("Saved { title: \"fft@100 alone") {
            interrupt.cancel();
        }
    };
    bench.run_at(&mut bench.local(), plan, tell).await.unwrap_err();
    let capture = bench.capture();
    let run = find(&capture, Kind::Solo, "fft@100");
    assert_eq!(run.stopped.as_deref(), Some("stable"));
    assert!(
        run.seconds < 60.0 && run.tenants[0].requests.len() > 360,
        "a p99 needs 368 requests for a bound"
    );
}

#[tokio::test]
async fn another_process_and_throttling_are_recorded_with_the_run() {
    let bench = Bench::new();
    fs::write(bench.path(&format!("GPU-a/{}", std::process::id())), "900").unwrap();
    fs::write(bench.path("GPU-a/throttling"), "heat").unwrap();
    let capture = bench.run("", "fft").await.unwrap();
    let run = find(&capture, Kind::Solo, "fft@max");
    let expected = [
        format!("another process is on the GPU (pretend pid {})", std::process::id()),
        "the GPU was throttled (heat) for 100% of the run".into(),
    ];
    assert_eq!(run.warnings, expected);
    assert_eq!(run.tenants[0].memory.unwrap().mib(), 700);
}

#[tokio::test]
async fn a_batch_command_is_seen_through_the_probe_and_paused_between_its_runs() {
    let bench = Bench::new();
    let yaml = "{class: train, command: 'A=hush; echo 4000 > GPU-a/$$; while : hush; do echo >> steps; sleep 0.01; done'}";
    let steps = || fs::read(bench.path("steps")).map_or(0, |steps| steps.len());
    let mut steps_by_run = Vec::new();
    let tell = |event| {
        if let tailgate_profiler::experiment::Event::Saved { title, .. } = event {
            steps_by_run.push((title, steps()));
        }
    };
    bench.run_at(&mut bench.local(), bench.plan(yaml, "train fft"), tell).await.unwrap();
    let at = |title: &str| steps_by_run.iter().find(|run| run.0 == title).unwrap().1;
    assert_eq!(at("fft@max alone"), at("fft@max + 3 × probe"), "it ran while it was no tenant");
    assert!(at("train + fft@max") > at("fft@max + 3 × probe"));

    assert!(!serde_json::to_string(&bench.capture()).unwrap().contains("hush"));
    let seen = &Summary::of(&bench.capture()).batch_commands[0];
    assert_eq!((seen.memory.unwrap().mib(), seen.duty_cycle, seen.probe_paused), (4000, Some(0.4), 0.5));
    assert_eq!(bench.on_the_gpu(), [0; 0]);
}
