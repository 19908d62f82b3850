//! Workloads that no capture has, played by hand on a GPU with round numbers.

mod batching;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use tailgate_api::{
    profile::WorkloadProfileSpec,
    units::{Burst, Measure, Memory, Rate},
};
use tailgate_model::Predictor;

use super::*;
use crate::capture::{Device, Neighbour, PROBE, Pause, Request, Run, Sample, Tenant};

const QUANTUM_MS: f64 = 2.0;
const SWITCH_MS: f64 = 0.1;

fn workload(rate: Rate, requests: Vec<Request>) -> Tenant {
    let mut tenant = Tenant::new("mine".parse().unwrap(), rate);
    tenant.requests = requests;
    tenant
}

fn request(arrival_ms: f64, start_ms: f64, end_ms: f64) -> Request {
    Request { arrival_ms, start_ms, end_ms, ..Request::default() }
}

/// A probe that ran for a quantum before each of these turns of another context.
fn probe(turns_ms: impl IntoIterator<Item = f64>, mut now_ms: f64) -> Tenant {
    let mut probe = Tenant::new(PROBE.parse().unwrap(), Rate::MAX);
    for turn_ms in turns_ms {
        let paused_ms = now_ms + QUANTUM_MS;
        now_ms = paused_ms + turn_ms + 2.0 * SWITCH_MS;
        probe.pauses.push(Pause { paused_ms, resumed_ms: now_ms });
    }
    probe
}

/// Requests back to back beside a probe, each given as its turns. The probe's clock is 7 ms ahead.
fn turns(requests: impl IntoIterator<Item = Vec<f64>>) -> Run {
    let (requests, mut now_ms) = (requests.into_iter().collect_vec(), 0.0);
    let rows = requests.iter().map(|turns_ms| {
        let start_ms = now_ms;
        now_ms += turns_ms.iter().map(|turn_ms| QUANTUM_MS + turn_ms + 2.0 * SWITCH_MS).sum::<f64>();
        request(start_ms, start_ms, now_ms)
    });
    Run::new(Kind::Turns, 3.0, vec![workload(Rate::MAX, rows.collect()), probe(requests.concat(), 7.0)])
}

fn back_to_back(services_ms: impl IntoIterator<Item = f64>) -> Run {
    let rows = services_ms.into_iter().scan(0.0, |now_ms, service_ms| {
        *now_ms += service_ms;
        Some(request(*now_ms - service_ms, *now_ms - service_ms, *now_ms))
    });
    Run::new(Kind::Solo, 3.0, vec![workload(Rate::MAX, rows.collect())])
}

fn arrivals_ms(rate: f64) -> Vec<f64> {
    let (mut random, mut now_ms) = (Xoshiro256PlusPlus::seed_from_u64(1), 0.0);
    let arrive = |_| {
        now_ms += random.sample::<f64, _>(rand_distr::Exp1) * 1e3 / rate;
        now_ms
    };
    (0..600).map(arrive).collect()
}

/// A server that answers up to `width` waiting requests together, in 5 ms and `each_ms` for each after the first.
fn server(rate: f64, width: usize, each_ms: f64) -> Run {
    timed_server(rate, width, each_ms, 0.0)
}

/// The same, with each batch held open for `timer_ms` first.
fn timed_server(rate: f64, width: usize, each_ms: f64, timer_ms: f64) -> Run {
    let (arrivals_ms, mut rows, mut free_ms) = (arrivals_ms(rate), Vec::new(), 0.0);
    while let waiting @ [first_ms, ..] = &arrivals_ms[rows.len()..] {
        let start_ms = first_ms.max(free_ms) + timer_ms;
        let batch = waiting.iter().take(width).take_while(|&&ms| ms <= start_ms).collect_vec();
        free_ms = start_ms + 5.0 + each_ms * (batch.len() - 1) as f64;
        rows.extend(batch.into_iter().map(|&ms| request(ms, ms, free_ms)));
    }
    Run::new(Kind::Solo, 600.0 / rate, vec![workload(Rate::paced(rate).unwrap(), rows)])
}

fn captured(runs: impl IntoIterator<Item = Run>) -> Capture {
    let mut capture =
        Capture::new(Device { product: "T4".into(), driver: Some("580".into()), memory: None }, None);
    capture.runs.push(Run::new(Kind::Probe, 1.0, vec![probe([QUANTUM_MS; 20], 0.0); 2]));
    capture.runs.extend(runs);
    capture
}

fn fitted(runs: impl IntoIterator<Item = Run>) -> Profiles {
    fit(&captured(runs)).unwrap()
}

fn spec(runs: impl IntoIterator<Item = Run>) -> WorkloadProfileSpec {
    fitted(runs).workloads.remove(0).spec
}

#[test]
fn probes_give_the_quantum_and_the_switch() {
    let gpu = fitted([]).gpu.spec;
    assert_eq!((gpu.quantum_ms, gpu.switch_ms), (QUANTUM_MS, SWITCH_MS));
}

#[test]
fn unequal_cost_is_gpu_work_and_an_unsteady_host_is_not() {
    let costly = |index: u32, one_in: u32| index.is_multiple_of(one_in);
    let solo = || back_to_back((0..1000).map(|index| if costly(index, 20) { 9.1 } else { 0.6 }));
    let unequal =
        (0..400).map(|index| if costly(index, 27) { vec![2.0, 2.0, 2.0, 2.0, 1.0] } else { vec![0.5] });
    let pass = spec([solo(), turns(unequal)]).request;
    assert!((pass.work_in(9.1) - 9.0).abs() < 0.1 && (pass.work_in(0.6) - 0.5).abs() < 0.05, "{pass:?}");
    assert_eq!(pass.segments_in(9.1), 1.0);

    let pass = spec([solo(), turns(vec![vec![0.5]; 400])]).request;
    assert_eq!(pass.work_in(9.1), 0.5);
}

#[test]
fn longer_answers_have_more_syncs() {
    let tokens = || (0..300).map(|index| [2, 16, 5, 2, 9, 5, 2][index % 7]);
    let solo = back_to_back(tokens().map(|tokens| 0.52 * tokens as f64));
    let pass = spec([solo, turns(tokens().map(|tokens| vec![0.5; tokens]))]).request;
    assert_eq!([2.0, 16.0].map(|tokens| pass.segments_in(0.52 * tokens).round()), [2.0, 16.0], "{pass:?}");
}

#[test]
fn regular_syncs_are_not_taken_for_launching_however_much_host_time_lies_between() {
    let pass = spec([back_to_back([20.0; 100]), turns(vec![vec![0.3; 10]; 100])]).request;
    assert_eq!((pass.segments_in(20.0), pass.launch_share), (10.0, 0.0));
}

#[test]
fn a_batch_command_is_seen_through_the_probe_and_keeps_its_record() {
    let mut job = workload(Rate::MAX, Vec::new());
    (job.batch, job.memory, job.image) = (true, Some(Memory::from_mib(900)), Some("train:1".into()));
    let spec = spec([Run::new(Kind::Turns, 3.0, vec![job, probe([2.0, 2.0, 0.5].repeat(100), 0.0)])]);
    assert!(spec.batch && (spec.request.service_ms.mean() - 4.5).abs() < 0.05, "{spec:?}");
    assert_eq!(spec.memory, Some(Memory::from_mib(900)));
    assert_eq!((spec.source.image.as_deref(), spec.source.driver.as_deref()), (Some("train:1"), Some("580")));
}

#[test]
fn the_default_rate_is_the_named_one_whether_or_not_the_capture_marks_it() {
    for marked in [true, false] {
        // Back to back it serves 200 a second, so the profiler's own loads are 50 and 100.
        let mut runs = [50.0, 100.0, 30.0].map(|rate| server(rate, 1, 0.0));
        runs[2].tenants[0].named = marked;
        let beside = turns(vec![vec![QUANTUM_MS, QUANTUM_MS, 1.0]; 50]);
        let profiles = fitted([back_to_back([5.0; 600])].into_iter().chain(runs).chain([beside]));
        let (profile, named) = (&profiles.workloads[0], Rate::paced(30.0));
        assert_eq!((profile.spec.default_rate, Some(profile.spec.solo[0].rate)), (named, named));
    }
}

fn batch_command() -> Tenant {
    let mut job = workload(Rate::MAX, Vec::new());
    job.batch = true;
    job
}

#[test]
fn a_batch_command_is_taken_at_its_heaviest_phase() {
    let phases = [vec![0.1; 2000], [2.0, 2.0, 0.5].repeat(100), vec![0.1; 2000]].concat();
    let pass = spec([Run::new(Kind::Turns, 10.0, vec![batch_command(), probe(phases, 0.0)])]).request;
    assert!((pass.service_ms.mean() - 4.5).abs() < 1.0, "{pass:?}");
}

#[test]
fn a_heavier_phase_that_one_probe_missed_makes_a_batch_command_always_busy() {
    let light = || Run::new(Kind::Turns, 3.0, vec![batch_command(), probe([0.1; 1000], 0.0)]);
    let three_ms = 2.0 * (QUANTUM_MS + SWITCH_MS);
    let crowded = |turn_ms: f64| {
        let probes = vec![probe([three_ms + turn_ms; 300], 0.0); 3];
        Run::new(Kind::Turns, 3.0, [vec![batch_command()], probes].concat())
    };
    let alone = |percent| {
        let mut run = Run::new(Kind::Solo, 3.0, vec![batch_command()]);
        run.samples = vec![Sample { utilisation_percent: Some(percent), ..Sample::default() }; 30];
        run
    };
    let always_busy = |runs| {
        let pass = spec(runs).request;
        pass.service_ms.mean_of(|ms| pass.work_in(ms)) > 100.0
    };
    assert!(!always_busy([light(), crowded(0.3), alone(5.0)]));
    assert!(always_busy([light(), crowded(QUANTUM_MS), alone(5.0)]));
    assert!(always_busy([light(), crowded(0.3), alone(100.0)]));
}

/// A serial server of 5 ms at a named rate, after `edit` has had its requests.
fn named_server(rate: f64, edit: impl FnOnce(&mut [Request])) -> Capture {
    let mut solo = server(rate, 1, 0.0);
    solo.tenants[0].named = true;
    edit(&mut solo.tenants[0].requests);
    captured([back_to_back([5.0; 600]), solo, turns(vec![vec![QUANTUM_MS, QUANTUM_MS, 1.0]; 50])])
}

#[test]
fn a_stall_never_becomes_the_baseline() {
    let stalled = named_server(20.0, |requests| {
        for first in [100, 300, 450] {
            let until_ms = requests[first].arrival_ms + 700.0;
            for (waiting, request) in requests[first..].iter_mut().enumerate() {
                request.end_ms = request.end_ms.max(until_ms + 5.0 * waiting as f64);
            }
        }
    });
    let profiles = fit(&stalled).unwrap();
    let spec = &profiles.workloads[0].spec;
    assert!(spec.solo[0].p99_ms < 12.0 && spec.request.service_ms.mean() < 5.1, "{spec:?}");
    assert!(
        profiles.notes[0].starts_with("a part of a run of mine@20 is left out: it stalled for"),
        "{:?}",
        profiles.notes
    );
}

#[test]
fn a_starved_host_gives_no_profile_and_a_rate_that_was_not_kept_up_a_doubtful_one() {
    let late =
        named_server(10.0, |requests| requests.iter_mut().for_each(|request| request.arrival_ms -= 60.0));
    let error = fit(&late).unwrap_err().to_string();
    assert!(
        error.contains("mine is left out: the host is starved") && error.ends_with("profile it again"),
        "{error}"
    );
    assert_eq!(fit(&named_server(400.0, |_| ())).unwrap().doubts[0].1, "mine@400 fell behind even alone");
    assert_eq!(fit(&named_server(20.0, |_| ())).unwrap().doubts, []);
}

#[test]
fn a_clock_that_is_held_down_goes_into_the_profile() {
    let sample = |mhz, throttling: &str| Sample {
        sm_clock_mhz: Some(mhz),
        throttling: throttling.into(),
        ..Sample::default()
    };
    let throttling = |reason| {
        let mut capture = named_server(20.0, |_| ());
        (capture.runs[1].samples, capture.runs[2].samples) =
            (vec![sample(1650.0, reason)], vec![sample(1980.0, "")]);
        fit(&capture).unwrap().workloads[0].spec.throttling
    };
    assert_eq!([throttling("power"), throttling("")], [Some(1.2), None]);
}

#[test]
fn a_check_says_how_well_a_class_is_predicted_and_widens_it_where_it_was_too_fast() {
    let checked = |service_ms: f64| {
        let mut capture = named_server(20.0, |_| ());
        let (mut server, mut free_ms) = (capture.runs[2].tenants[0].clone(), 0.0);
        for request in &mut server.requests {
            free_ms = request.arrival_ms.max(free_ms) + service_ms;
            request.end_ms = free_ms;
        }
        let busy = Tenant::new(Neighbour::Busy.class().parse().unwrap(), Rate::MAX);
        capture.checks.push(Run::new(Kind::Mix, 30.0, vec![server, busy]));
        let mut profiles = fit(&capture).unwrap();
        (profiles.workloads[0].spec.widening, profiles.notes.remove(0))
    };
    // Three turns, with half a round before them and a whole one between each two.
    let (widening, note) = checked(5.0 + 2.5 * (QUANTUM_MS + 2.0 * SWITCH_MS));
    assert!(widening.is_none() && note.starts_with("mine's p95 was predicted "), "{note}");
    let (widening, note) = checked(16.0);
    assert!(widening.is_some_and(|widening| (1.3..2.0).contains(&widening)), "{note}");
    assert!(
        note.contains("too low beside a busy neighbour") && note.contains("its bound is widened"),
        "{note}"
    );
}
