//! Each mix's p99 against that alone, and its job's speed, with yielding and under MPS.

use std::fmt::Write;

use crate::figures::Mix;

const ROW: usize = 24;
const TOP: usize = 78;
const YIELDING: &str = "#0b6e4f";
const MPS: &str = "#d1751b";

/// One of the two charts, side by side.
struct Panel {
    title: &'static str,
    left: f64,
    ticks: &'static [(f64, &'static str)],
    values: fn(&Mix) -> [Option<f64>; 2],
}

const WIDTH: f64 = 270.0;
const PANELS: [Panel; 2] = [
    Panel {
        title: "The server's p99 ÷ its p99 alone",
        left: 330.0,
        ticks: &[(0.5, "0.5"), (1.0, "1"), (1.5, "1.5"), (2.0, "2"), (2.5, "2.5"), (3.0, "3 or more")],
        values: |mix| [Some(mix.yielding), mix.under_mps].map(|p99| Some(p99? / mix.alone)),
    },
    Panel {
        title: "The job's speed",
        left: 660.0,
        ticks: &[(0.0, "0"), (0.25, "25%"), (0.5, "50%"), (0.75, "75%"), (1.0, "100%")],
        values: |mix| [Some(mix.speed), mix.speed_under_mps],
    },
];

pub fn draw(mixes: &[Mix]) -> String {
    let (bottom, mut shapes) = (TOP + ROW * mixes.len(), String::new());
    let mut add = |shape: String| writeln!(shapes, "{shape}").unwrap_or_default();
    add(format!(r#"<text x="330" y="22" fill="{YIELDING}">● The job yields</text>"#));
    add(format!(
        r#"<text x="460" y="22" fill="{MPS}">○ MPS, with the job capped at half and at low priority</text>"#
    ));
    for Panel { title, left, ticks, values } in PANELS {
        let (least, most) = (ticks[0].0, ticks[ticks.len() - 1].0);
        let x = |value: f64| left + WIDTH * (value.clamp(least, most) - least) / (most - least);
        add(format!(r#"<text x="{left}" y="52" font-weight="bold">{title}</text>"#));
        for &(value, label) in ticks {
            add(format!(r##"<path d="M{:.0} 62V{bottom}" stroke="#ddd"/>"##, x(value)));
            add(format!(
                r#"<text x="{:.0}" y="{}" text-anchor="middle">{label}</text>"#,
                x(value),
                bottom + 16
            ));
        }
        for (row, mix) in mixes.iter().enumerate() {
            let styles =
                [format!(r#"fill="{YIELDING}""#), format!(r#"fill="none" stroke="{MPS}" stroke-width="2""#)];
            for (value, style) in
                values(mix).into_iter().zip(styles).filter_map(|(value, style)| Some((value?, style)))
            {
                add(format!(r#"<circle cx="{:.1}" cy="{}" r="5" {style}/>"#, x(value), TOP + ROW * row));
            }
        }
    }
    for (row, mix) in mixes.iter().enumerate() {
        let remark = if mix.has_long_kernels() { " (long kernels)" } else { "" };
        add(format!(
            r#"<text x="315" y="{}" text-anchor="end">{}{remark}</text>"#,
            TOP + ROW * row + 4,
            mix.title
        ));
    }
    let size = format!(r#"width="960" height="{}""#, bottom + 30);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" {size} font-family=\"sans-serif\" font-size=\"12\">\n\
         <rect {size} fill=\"white\"/>\n{shapes}</svg>\n"
    )
}
