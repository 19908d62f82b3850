//! Corrections to the latency alone, and the two bounds.

use super::*;

/// Measured at 10 and 40 a second, and corrected at 10.
fn corrected(factor: f64, short: bool, rate: f64, neighbours: usize) -> Prediction {
    let solo = |rate| json!({"rate": rate, "requests": 1, "p50Ms": 1, "p99Ms": 1});
    let workload = invented("1", json!({"solo": [solo(40), solo(10)]}));
    let correction =
        json!({"rate": 10, "metric": "Response", "percentile": "p99", "factor": factor, "short": short});
    p99(&at(&detailed(&workload, json!({"corrections": [correction]})), rate), &busy(neighbours))
}

#[test]
fn a_correction_holds_at_its_rate_and_fades_towards_the_next() {
    for (rate, expected) in [(4.0, 1.0), (10.0, 2.0), (20.0, 1.5), (40.0, 1.0)] {
        let [with, without] = [2.0, 1.0].map(|factor| estimate_ms(corrected(factor, false, rate, 0)));
        assert_near(with / without, expected, 0.001);
    }
}

#[test]
fn a_correction_moves_the_estimate_but_never_lowers_the_upper_df() {
    let plain = corrected(1.0, false, 10.0, 1);
    for factor in [0.5, 3.0] {
        let prediction = corrected(factor, false, 10.0, 1);
        let moved_ms = (factor - 1.0) * plain.solo.unwrap().as_secs_f64() * 1e3;
        assert_near(estimate_ms(prediction), estimate_ms(plain) + moved_ms, 0.001);
        assert!(prediction.upper_df().unwrap() > 0.999 * plain.upper_df().unwrap(), "{prediction:?}");
    }
}

#[test]
fn a_short_run_lowers_the_baseline_and_not_the_bound() {
    let (plain, short) = (corrected(1.0, false, 10.0, 1), corrected(0.5, true, 10.0, 1));
    assert_near(upper_ms(short), upper_ms(plain), 0.001);
    assert_near(short.upper_df().unwrap(), 2.0 * plain.upper_df().unwrap(), 0.001);
    assert!(upper_ms(corrected(0.5, false, 10.0, 1)) < upper_ms(plain) - 0.4);
}

#[test]
fn drift_counts_against_a_latency_and_not_against_a_df() {
    let prediction = p99(&measured("gemm8k@max"), &mix("fft@1"));
    let (solo, upper_df) = (prediction.solo.unwrap(), prediction.upper_df().unwrap());
    assert!(upper_df < 1.1, "{upper_df}");
    let by_df = |df: f64| Limit { df: Some(df.to_string().parse().unwrap()), latency: None };
    assert!(by_df(upper_df + 0.01).allows(&prediction) && !by_df(upper_df - 0.01).allows(&prediction));
    assert!(!Limit { df: None, latency: Some(solo.mul_f64(1.1)) }.allows(&prediction));
}
