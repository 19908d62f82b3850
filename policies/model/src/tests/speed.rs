//! The speed of batch work, against arithmetic and against the simulation.

use super::*;

fn speed_of(subject: &Tenant, neighbours: &[Tenant]) -> f64 {
    speed(Some(gpu()), subject, neighbours).unwrap()
}

fn job() -> Tenant {
    Tenant::busy().yielding(None)
}

#[test]
fn a_server_has_no_speed_and_a_job_alone_has_all_of_it() {
    assert_eq!(speed(Some(gpu()), &measured("fft@200"), &busy(1)), None);
    for subject in [Tenant::busy(), job(), measured("train@max")] {
        assert_eq!(speed_of(&subject, &[]), 1.0);
    }
}

#[test]
fn busy_tenants_split_the_gpu_less_its_switches() {
    let useful = gpu().spec.quantum_ms / (gpu().spec.quantum_ms + gpu().spec.switch_ms);
    for count in [2, 3, 10] {
        assert_near(speed_of(&Tenant::busy(), &busy(count - 1)), useful / count as f64, 0.001);
        assert_near(speed_of(&job(), &vec![job(); count - 1]), useful / count as f64, 0.001);
        assert_near(speed(None, &Tenant::busy(), &busy(count - 1)).unwrap(), useful / count as f64, 0.01);
    }
}

#[test]
fn it_agrees_with_the_simulated_throughput() {
    let subjects = mix("fft@max encoder@max gemm8k@max decode@max resnet-eager@max train@max");
    let mixes =
        ["fft@200", "encoder@100 decode@25", "gemm8k@max", "train@max fft@200", "gemm4k@max gemm8k@max"];
    let errors = itertools::iproduct!(&subjects, mixes).map(|(subject, names)| {
        let simulated = p99(subject, &mix(names)).throughput / p99(subject, &[]).throughput;
        (speed_of(subject, &mix(names)) / simulated - 1.0).abs()
    });
    let mut errors: Vec<f64> = errors.collect();
    errors.sort_by(f64::total_cmp);
    assert!(errors[errors.len() / 2] < 0.05 && errors[errors.len() - 1] < 0.35, "{errors:.2?}");
}

#[test]
fn a_job_that_yields_gets_the_time_in_which_no_server_is_busy() {
    let server = |rate| at(&invented("50", json!({})), rate).signalling();
    assert_near(speed_of(&job(), &[server(6)]), 0.7, 0.01);
    assert!(speed_of(&job(), &[server(6), server(6)]) < 0.41);
    assert_eq!(speed_of(&job(), &[server(30)]), 0.0);
    assert_eq!(speed_of(&job(), &[Tenant::busy().signalling()]), 0.0, "an unknown server may never be idle");
}

#[test]
fn a_tenant_that_does_not_signal_shares_the_gpu_with_the_job() {
    let shared = speed_of(&Tenant::busy(), &busy(1));
    assert_near(speed_of(&job(), &busy(1)), shared, 0.001);
    assert_near(speed_of(&Tenant::busy(), &[job()]), shared, 0.001);
    assert_near(speed_of(&Tenant::busy().signalling(), &[job()]), 1.0, 0.001);
}

#[test]
fn a_busier_neighbour_never_raises_a_speed() {
    for subject in [Tenant::busy(), job(), measured("train@max"), measured("decode@max")] {
        let speeds = ["1", "10", "100", "300", "1000", "max"]
            .map(|rate| speed_of(&subject, &[measured(&format!("encoder@{rate}")).signalling()]));
        assert!(speeds.is_sorted_by(|calm, busier| calm + 1e-4 >= *busier), "{speeds:?}");
        assert!(speeds[0] <= 1.0 && speeds[0] > 0.99, "{speeds:?}");
    }
}
