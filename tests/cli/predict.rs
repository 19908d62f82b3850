//! `predict`, on the shipped profiles.

use std::path::Path;

use serde_json::Value;

use crate::harness::{save, small_capture, tailgate};

fn tenants(mix: &str, paths: &[&Path]) -> Vec<Value> {
    tailgate(&format!("predict --gpu NVIDIA-H200-SHARED -o json {mix}"), paths).json()["tenants"]
        .as_array()
        .unwrap()
        .clone()
}

fn df(tenant: &Value) -> f64 {
    tenant["df"].as_f64().unwrap()
}

#[test]
fn tenants_come_in_the_order_given_and_the_same_in_any_process() {
    let mut forward = tenants("fft@200 gemm8k@max decode@5", &[]);
    assert_eq!(forward[1]["class"], "gemm8k");
    forward.reverse();
    assert_eq!(forward, tenants("decode@5 gemm8k fft", &[]));
}

#[test]
fn one_two_and_three_batch_neighbours_are_a_cliff() {
    let agent =
        |neighbours: usize| tenants(&format!("fft@200 {}", "gemm8k ".repeat(neighbours)), &[]).remove(0);
    assert_eq!(df(&agent(0)), 1.0);
    assert!((8.0..16.0).contains(&df(&agent(1))));
    assert!(agent(2)["df"].as_f64().is_none_or(|df| df > 100.0));
    let saturated = agent(3);
    assert_eq!(saturated["saturated"], true);
    assert!(["sharedMs", "upperMs", "df"].iter().all(|field| saturated[field].is_null()), "{saturated}");
    assert!((100.0..150.0).contains(&saturated["sustainableRate"].as_f64().unwrap()), "{saturated}");
}

#[test]
fn contexts_bursts_percentiles_and_unknown_tenants_all_count() {
    let shared_ms = |mix: &str| tenants(mix, &[])[0]["sharedMs"].as_f64().unwrap();
    assert_eq!(shared_ms("fft@100,contexts=3"), shared_ms("fft@100 fft@100 fft@100"));
    let plain = shared_ms("fft@100 unknown");
    assert!(plain > 4.0 * shared_ms("fft@100"));
    assert!(shared_ms("fft@100,burst=4 unknown") > 2.0 * plain);
    assert!(shared_ms("fft@100 unknown --percentile p50") < plain / 2.0);
    assert!(shared_ms("fft@100 unknown --percentile p99.9") > plain);
}

#[test]
fn batch_tenants_have_a_speed_and_servers_have_none() {
    let mix = tenants("fft@100 gemm8k@max unknown", &[]);
    assert!(mix[0]["speed"].is_null());
    assert!(mix[1..].iter().all(|batch| (0.4..0.5).contains(&batch["speed"].as_f64().unwrap())), "{mix:?}");
    let under_mps = tenants("--sharing mps:2 builtin-gemm8k@max unknown", &[]);
    assert!(under_mps.iter().all(|batch| (0.6..0.9).contains(&batch["speed"].as_f64().unwrap())));
}

#[test]
fn a_job_that_yields_costs_its_server_little_and_gets_the_idle_time() {
    let [sliced, yielding] =
        ["", ",yield"].map(|option| tenants(&format!("decode@25 train@max{option}"), &[]));
    assert!(df(&sliced[0]) > 4.0 && df(&yielding[0]) < 1.3, "{sliced:?} {yielding:?}");
    assert!((0.7..0.85).contains(&yielding[1]["speed"].as_f64().unwrap()), "{yielding:?}");
    assert_eq!(yielding[1]["timeToYieldMs"], 2.0);
    assert_eq!(tenants("decode@25 unknown,yield", &[])[0], yielding[0]);
}

#[test]
fn a_users_profile_replaces_the_shipped_one() {
    let capture = small_capture();
    let profiles = tailgate("fit", &[capture.path()]).ok();
    let renamed = profiles.replace("class: fft", "class: mine").replace("class: gemm8k", "class: fft");
    let solo_ms =
        tenants("fft -f", &[&save(&capture, "profiles.yaml", &renamed)])[0]["soloMs"].as_f64().unwrap();
    assert!((21.0..23.0).contains(&solo_ms), "{solo_ms}");
}

#[test]
fn the_table_says_who_cannot_keep_up_and_at_what_rate_it_could() {
    let table = tailgate("predict --gpu nvidia-h200 decode@500", &[]).ok();
    assert!(table.contains("decode@500 cannot keep up even alone; it could keep up here at 1"), "{table}");
}

#[test]
fn a_mistake_is_refused_with_what_to_write() {
    for (arguments, message) in [
        ("--gpu nvidia-h200 ftt", "class ftt has no profile for NVIDIA-H200; did you mean fft?"),
        ("--gpu nvidia-h200 fft@200/s", "\"200/s\" is not a rate"),
        ("--gpu nvidia-h200 fft@200,gemm8k", "put a space between tenants"),
        ("--gpu nvidia-h200 fft,yeild", "is not burst=N, contexts=N or yield"),
        ("--gpu nvidia-h200 --sharing mps:2 unknown,yield", "no tenant can yield under mps:2"),
        ("--gpu nvidia-h200 fft --metric ttft", "no tenant streams its answers"),
        ("--gpu nvidia-h200 fft,contexts=64 fft,contexts=64 fft", "the limit is 128"),
        ("--gpu h200 fft", "there is no GpuProfile for H200; did you mean NVIDIA-H200?"),
        ("--gpu T4 fft", "there is no GpuProfile for T4, only for NVIDIA-H100"),
    ] {
        tailgate(&format!("predict {arguments}"), &[]).assert_refused(message);
    }
}
