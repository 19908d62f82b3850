//! Draws tables, HTML pages and SVG charts. It knows nothing of GPUs or pods.

mod axis;
pub mod chart;
pub mod html;
pub mod text;

/// Drops the columns in which every row has `-`.
pub fn without_empty_columns<'h>(
    header: &[&'h str],
    rows: Vec<Vec<String>>,
) -> (Vec<&'h str>, Vec<Vec<String>>) {
    let kept: Vec<_> =
        (0..header.len()).filter(|&column| rows.iter().any(|row| row[column] != "-")).collect();
    let rows = rows.iter().map(|row| kept.iter().map(|&column| row[column].clone()).collect());
    (kept.iter().map(|&column| header[column]).collect(), rows.collect())
}
