use itertools::Itertools;

use super::*;

#[test]
fn a_histogram_keeps_the_mean_and_the_rare_slow_sample() {
    let samples = (1..=10_000).map(|index| f64::from(index) / 100.0).chain([9000.0]).collect_vec();
    let histogram = Histogram::of(samples.iter().copied()).unwrap();
    assert!((histogram.mean() - samples.iter().sum::<f64>() / 10_001.0).abs() < 1e-3);
    assert_eq!(histogram.bins().last(), Some(&(9000.0, 1)));
    assert_eq!(histogram.to_string().parse(), Ok(histogram));
}

#[test]
fn object_names_are_valid_and_differ_where_classes_or_models_do() {
    let classes =
        ["fft", "FFT", "f_t", "f-t", "f.t", "f..t", "f"].map(|class| class.parse::<Class>().unwrap());
    let setups = ["NVIDIA H200", "T.NVIDIA-H200", "A100-MIG-1g.5gb+me", "+"]
        .map(|setup| setup.parse::<GpuSetup>().unwrap());
    let names = classes
        .iter()
        .cartesian_product(&setups)
        .map(|(class, setup)| object_name(Some(class), setup))
        .collect_vec();
    assert_eq!(names[0], "fft.nvidia-h200");
    assert!(names.iter().all_unique());
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    for label in names.iter().flat_map(|name| name.split('.')) {
        assert!(
            label.starts_with(plain) && label.ends_with(plain) && label.chars().all(|c| plain(c) || c == '-'),
            "{label}"
        );
    }
}
