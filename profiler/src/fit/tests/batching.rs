//! How a server takes several requests at once.

use super::*;

fn fitted_server(rates: &[f64], width: usize, each_ms: f64) -> Profiles {
    let solos = rates.iter().map(|&rate| server(rate, width, each_ms));
    fitted(solos.chain([turns(vec![vec![QUANTUM_MS, QUANTUM_MS, 1.0]; 50])]))
}

#[test]
fn a_server_that_batches_is_found_out_and_keeps_up_where_it_did() {
    let profiles = fitted_server(&[20.0, 200.0, 800.0], 8, 0.5);
    let batching = profiles.workloads[0].spec.batching.unwrap();
    assert_eq!((batching.width, batching.growth), (8, 0.1));

    let (catalog, model) = (profiles.catalog(), &profiles.gpu.spec.setup);
    let workload = catalog.workload(&"mine".parse().unwrap(), model).unwrap();
    let tenant = tailgate_model::Tenant::profiled(workload.clone(), workload.default_rate(), Burst::POISSON);
    assert_eq!(workload.default_rate().per_second(), Some(800.0));
    assert!(
        Predictor::default()
            .predict(catalog.gpu(model).unwrap(), &tenant, &[], Measure::default())
            .solo
            .is_some()
    );
}

#[test]
fn a_serial_server_is_not_and_a_load_that_it_fell_behind_at_is_no_default() {
    let profiles = fitted_server(&[20.0, 120.0, 400.0], 1, 0.0);
    let spec = &profiles.workloads[0].spec;
    assert_eq!((spec.batching, spec.solo[0].rate.per_second()), (None, Some(120.0)));
    assert_eq!(profiles.notes, ["mine@400 fell behind even alone, so that rate is not its default"]);
}

#[test]
fn a_batch_that_closes_on_a_timer_is_found_out() {
    let solos = [10.0, 60.0, 200.0].map(|rate| timed_server(rate, 64, 0.0, 10.0));
    let profiles = fitted(solos.into_iter().chain([turns(vec![vec![QUANTUM_MS, QUANTUM_MS, 1.0]; 50])]));
    let timer_ms = profiles.workloads[0].spec.batch_timer_ms;
    assert!(timer_ms.is_some_and(|ms| (8.0..=10.0).contains(&ms)), "{timer_ms:?}");
}

/// A launch-bound server, whose request is 1 ms of GPU work in 5 ms.
fn launching(solos: impl IntoIterator<Item = Run>) -> WorkloadProfileSpec {
    spec(
        solos
            .into_iter()
            .chain([at_utilisation(back_to_back([5.0; 600]), 20.0), turns(vec![vec![1.0]; 300])]),
    )
}

fn at_utilisation(mut run: Run, percent: f64) -> Run {
    let sample =
        |at| Sample { at_ms: 100.0 * f64::from(at), utilisation_percent: Some(percent), ..Sample::default() };
    run.samples = (0..(10.0 * run.seconds) as u32).map(sample).collect();
    run
}

#[test]
fn the_utilisation_shows_the_gpu_work_that_a_batch_hides_in_its_launching() {
    let work_growth = |percent: fn(f64) -> f64| {
        let solos = [60.0, 200.0, 400.0].map(|rate| at_utilisation(server(rate, 8, 0.25), percent(rate)));
        launching(solos).batching.unwrap().work_growth
    };
    assert!(
        work_growth(|rate| rate / 10.0).is_some_and(|growth| growth > 0.8),
        "each request has its own work"
    );
    assert!(
        work_growth(|rate| 20.0 * rate / (rate + 100.0)).is_none_or(|growth| growth < 0.2),
        "they share it"
    );
}

/// Threads that take turns at one core. A request of 5 ms takes `slowdown` times as much of it among others.
fn pool(rate: f64, slowdown: f64) -> Run {
    const TICK_MS: f64 = 0.05;
    let mut rows = arrivals_ms(rate).into_iter().map(|ms| request(ms, ms, 0.0)).collect_vec();
    let (mut now_ms, mut started, mut threads) = (0.0, 0, Vec::<(usize, f64)>::new());
    while started < rows.len() || !threads.is_empty() {
        if threads.len() < 4 && rows.get(started).is_some_and(|next| next.arrival_ms <= now_ms) {
            threads.push((started, 5.0));
            started += 1;
        }
        let done_ms = if threads.len() > 1 { TICK_MS / threads.len() as f64 / slowdown } else { TICK_MS };
        now_ms += TICK_MS;
        threads.retain_mut(|(row, left_ms)| {
            (rows[*row].end_ms, *left_ms) = (now_ms, *left_ms - done_ms);
            *left_ms > 0.0
        });
    }
    Run::new(Kind::Solo, 600.0 / rate, vec![workload(Rate::paced(rate).unwrap(), rows)])
}

#[test]
fn a_pool_of_threads_is_no_serial_server_although_it_is_no_quicker() {
    let batching = |slowdown| launching([40.0, 90.0].map(|rate| pool(rate, slowdown))).batching.unwrap();
    let (free, locked) = (batching(1.0), batching(1.5));
    assert!(free.growth >= 0.7, "{free:?}");
    assert!(locked.thread_slowdown > free.thread_slowdown, "{locked:?} against {free:?}");
    assert!(locked.thread_slowdown > Some(1.25), "{locked:?}");
}

#[test]
fn a_first_request_that_queued_behind_the_warm_up_is_no_kind_of_request() {
    let mut solo = server(60.0, 1, 0.0);
    solo.tenants[0].requests[0].arrival_ms -= 20.0;
    assert!(launching([solo]).request.service_ms.bins().iter().all(|&(ms, _)| ms < 6.0));
}
