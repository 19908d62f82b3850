//! The search for the worst group, against trying every group.

use std::time::Duration;

use itertools::Itertools;

use super::*;

fn crowd(fixed: &str, candidates: &str, seats: usize) -> Crowd {
    // A `+` joins the contexts of one container.
    let candidates = candidates.split_whitespace().map(|contexts| mix(&contexts.replace('+', " "))).collect();
    Crowd { fixed: mix(fixed), candidates, seats }
}

fn within(ms: f64) -> Limit {
    Limit { df: None, latency: Some(Duration::from_secs_f64(ms / 1e3)) }
}

fn group(crowd: &Crowd, chosen: &[usize]) -> Vec<Tenant> {
    crowd.fixed.iter().chain(chosen.iter().flat_map(|&index| &crowd.candidates[index])).cloned().collect()
}

#[test]
fn it_agrees_with_trying_every_group() {
    let cases = [
        ("fft@100", crowd("", "fft@200 fft@200 encoder@50 gemm4k@10 decode@5 gemm8k@1", 2)),
        ("decode@5", crowd("fft@60", "fft@max fft@400 fft@400 bf16-8k@30 resnet-eager@20", 3)),
        ("encoder@50", crowd("", "gemm8k@max fft@60+fft@60 decode@10 gemm4k@20+encoder@50 fft@20", 2)),
        ("resnet-eager@10", crowd("", "train@1 gemm4k@30 gemm4k@30 encoder@200 fft@max", 2)),
    ];
    let (mut admissible, mut refused) = (0, 0);
    for (subject, crowd) in cases {
        let subject = measured(subject);
        let groups = (0..crowd.candidates.len()).combinations(crowd.seats);
        let worst_ms =
            groups.map(|chosen| upper_ms(p99(&subject, &group(&crowd, &chosen)))).fold(0.0, f64::max);
        for factor in [0.7, 0.9, 0.99, 1.01, 1.05, 1.2, 2.0] {
            let limit = within(worst_ms * factor);
            let [quick, thorough] = [Effort::Quick, Effort::Thorough].map(|effort| {
                PREDICTOR.worst(gpu(), &subject, &crowd, Measure::default(), limit, effort).unwrap()
            });
            assert!(thorough.settled && thorough.chosen.len() == crowd.seats);
            if factor < 1.0 {
                assert!(
                    !limit.allows(&quick.prediction) && !limit.allows(&thorough.prediction),
                    "{thorough:?}"
                );
                assert_eq!(thorough.prediction, p99(&subject, &group(&crowd, &thorough.chosen)));
            } else {
                admissible += 1;
                refused += usize::from(!limit.allows(&thorough.prediction));
            }
        }
    }
    assert!(refused * 20 <= admissible, "refused {refused} of {admissible}");
}

#[test]
fn a_quick_bound_is_refined_and_then_remembered_in_any_order() {
    let (predictor, subject) = (Predictor::default(), measured("fft@100"));
    let mut crowd = crowd("", "fft@200 fft@100 encoder@50 encoder@80 bf16-8k@20 decode@5 gemm4k@10", 3);
    let limit = within(3.6);
    let worst =
        |crowd: &Crowd, effort| predictor.worst(gpu(), &subject, crowd, Measure::default(), limit, effort);
    assert_eq!(worst(&crowd, Effort::Cached), None);

    let quick = worst(&crowd, Effort::Quick).unwrap();
    assert!(!quick.settled && !limit.allows(&quick.prediction), "{quick:?}");
    assert_eq!(worst(&crowd, Effort::Cached), Some(quick));

    let thorough = worst(&crowd, Effort::Thorough).unwrap();
    assert!(thorough.settled && limit.allows(&thorough.prediction), "{thorough:?}");
    assert_eq!(worst(&crowd, Effort::Quick).as_ref(), Some(&thorough));

    crowd.candidates.reverse();
    let reversed = worst(&crowd, Effort::Cached).unwrap();
    assert_eq!(reversed.prediction, thorough.prediction);
    assert_eq!(reversed.chosen, thorough.chosen.iter().rev().map(|index| 6 - index).collect_vec());
}

#[test]
fn with_a_seat_for_everybody_or_nobody_it_is_a_prediction() {
    let subject = measured("fft@200");
    for (seats, chosen) in [(0, vec![]), (2, vec![0, 1]), (9, vec![0, 1])] {
        let crowd = crowd("fft@60", "encoder@50 fft@20+fft@20", seats);
        let expected = Worst { prediction: p99(&subject, &group(&crowd, &chosen)), chosen, settled: true };
        let worst =
            PREDICTOR.worst(gpu(), &subject, &crowd, Measure::default(), Limit::default(), Effort::Cached);
        assert_eq!(worst, Some(expected));
    }
}
