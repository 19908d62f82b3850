use std::{fmt::Display, str::FromStr};

use super::*;

/// Each text reads as the value that prints as its partner; `None` is a refusal.
fn reads<T: FromStr + Display>(cases: &[(&str, Option<&str>)]) {
    for (text, expected) in cases {
        let read = text.parse::<T>().ok().map(|value| value.to_string());
        assert_eq!(read.as_deref(), *expected, "reading {text:?}");
    }
}

#[test]
fn rates() {
    reads::<Rate>(&[("200", Some("200")), (" 0.5 ", Some("0.5")), ("MAX", Some("max"))]);
    reads::<Rate>(&["200/s", "fast", "0", "-1", "inf", "NaN", "1,5", ""].map(|text| (text, None)));
}

#[test]
fn degradation_factors() {
    reads::<Df>(&[("1", Some("1")), ("1.5", Some("1.5")), ("0.9", None), ("1,5", None), ("2x", None)]);
}

#[test]
fn memory() {
    reads::<MemoryNeed>(&[
        ("20Gi", Some("20Gi")),
        ("1.5Gi", Some("1536Mi")),
        ("1G", Some("954Mi")),
        ("2e9", Some("1908Mi")),
        ("90%", Some("90%")),
        ("12.5 %", Some("12.5%")),
    ]);
    reads::<MemoryNeed>(
        &["20", "500m", "20GB", "0%", "101%", "-1Gi", "1.2.3Gi", "1e99", "18446744073709551615"]
            .map(|text| (text, None)),
    );
}

#[test]
fn a_bound_is_rounded_up() {
    assert_eq!([1.0, 1.5001, 19.61, 108.2].map(rounded_up), ["1", "1.51", "19.7", "109"]);
}

#[test]
fn quantities_are_exact() {
    assert_eq!(parse_quantity("9007199254740993"), Some(9_007_199_254_740_993_000));
    assert_eq!(parse_quantity("100m"), Some(100));
    assert_eq!(parse_quantity("1n"), Some(1));
}

#[test]
fn lengths_of_time() {
    reads::<Span>(&[
        ("10ms", Some("10ms")),
        ("0.5ms", Some("0.5ms")),
        ("1h30m", Some("90m")),
        ("1.5s", Some("1500ms")),
        ("555555555555wk5555us", Some("335999999999664000s5555000ns")),
        ("335999999999664000s5555000ns", Some("335999999999664000s5555000ns")),
    ]);
    reads::<Span>(&[("10", None), ("5M", None), ("-1s", None)]);
    reads::<Wait>(&[("Forever", Some("Forever")), ("5m", Some("5m")), ("never", None)]);
}

#[test]
fn every_spelling_of_a_gpu_model_is_one_model() {
    reads::<GpuModel>(
        &["NVIDIA H200", "NVIDIA-H200-SHARED", "nvidia-h200"].map(|text| (text, Some("NVIDIA-H200"))),
    );
    reads::<GpuModel>(&[("", None), ("<b>", None)]);
}
