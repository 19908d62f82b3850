//! Lines, areas and dots on two axes, as SVG. Every text in it is escaped.

use plotters::prelude::*;
pub use plotters::style::RGBColor as Colour;

pub use crate::axis::Axis;

pub type DrawError = DrawingAreaErrorKind<std::io::Error>;

pub const GREY: Colour = Colour(130, 138, 148);
pub const RED: Colour = Colour(198, 40, 40);
/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [Colour; 6] = [
    Colour(0, 114, 178),
    Colour(213, 94, 0),
    Colour(0, 158, 115),
    Colour(204, 121, 167),
    Colour(230, 159, 0),
    Colour(86, 180, 233),
];
const FONT: (&str, u32) = ("sans-serif", 15);
const TITLE_FONT: (&str, u32) = ("sans-serif", 20);
/// In pixels: the room for the labels of the y axis, and the heights of a title and of a row of the legend.
const LEFT: i32 = 58;
const TITLE_HEIGHT: i32 = 28;
const LEGEND_ROW: i32 = 18;

pub fn colour(index: usize) -> Colour {
    COLOURS[index % COLOURS.len()]
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Line,
    ThinLine,
    Area,
    Dots,
}

pub struct Series {
    label: Option<String>,
    colour: Colour,
    mark: Mark,
    pub points: Vec<(f64, f64)>,
}

impl Series {
    pub fn new(colour: Colour, mark: Mark, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { label: None, colour, mark, points: points.into_iter().collect() }
    }

    /// Puts the series in the legend.
    pub fn labelled(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }
}

pub struct Chart {
    /// The width and the height in pixels, without the title and the legend.
    size: (u32, u32),
    title: Option<String>,
    x: Axis,
    y: Axis,
}

impl Chart {
    pub fn new(size: (u32, u32), x: Axis, y: Axis) -> Self {
        Self { size, title: None, x, y }
    }

    pub fn titled(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// The legend has a strip of its own above the plot, where it hides nothing.
    pub fn svg(&self, series: &[Series]) -> Result<String, DrawError> {
        let legend = self.legend(series);
        let top = (legend.last().map_or(self.first_row(), |entry| entry.at.1) + 16) as u32;
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, (self.size.0, top + self.size.1)).into_drawing_area();
        area.fill(&WHITE)?;
        if let Some(title) = &self.title {
            area.draw(&Text::new(title.as_str(), (LEFT, 8), TITLE_FONT))?;
        }
        for LegendEntry { at: (left, middle), label, colour } in legend {
            area.draw(&Rectangle::new([(left, middle - 3), (left + 14, middle + 3)], colour.filled()))?;
            area.draw(&Text::new(label, (left + 19, middle - 5), FONT))?;
        }
        self.plot(ChartBuilder::on(&area).margin_top(top), series)?;
        area.present()?;
        drop(area);
        Ok(svg)
    }

    fn plot(&self, builder: &mut ChartBuilder<SVGBackend>, series: &[Series]) -> Result<(), DrawError> {
        let Self { x, y, .. } = self;
        builder.margin_right(20).x_label_area_size(42).y_label_area_size(LEFT);
        let mut chart = builder.build_cartesian_2d(x.clone(), y.clone())?;
        chart
            .configure_mesh()
            .bold_line_style(Colour(234, 236, 239))
            .axis_style(GREY)
            .label_style(FONT)
            .x_label_formatter(&|value| (x.label)(*value))
            .y_label_formatter(&|value| (y.label)(*value))
            .x_desc(&x.title)
            .y_desc(&y.title)
            .draw()?;
        for Series { colour, mark, points, .. } in series {
            let points = points.iter().copied();
            match mark {
                Mark::Line => chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?,
                Mark::ThinLine => chart.draw_series(LineSeries::new(points, colour))?,
                Mark::Area => {
                    chart.draw_series(AreaSeries::new(points, 0.0, colour.mix(0.3)).border_style(colour))?
                }
                Mark::Dots => {
                    chart.draw_series(points.map(|point| Circle::new(point, 3, colour.filled())))?
                }
            };
        }
        Ok(())
    }

    /// Lays the labels out in rows. No font is at hand, so their widths are estimates.
    fn legend<'s>(&self, series: &'s [Series]) -> Vec<LegendEntry<'s>> {
        let (mut entries, mut at) = (Vec::new(), (LEFT, self.first_row()));
        for (label, colour) in series.iter().filter_map(|one| Some((one.label.as_deref()?, one.colour))) {
            let width = 34 + 13 * label.chars().count() as i32 / 2;
            if at.0 > LEFT && at.0 + width > self.size.0 as i32 {
                at = (LEFT, at.1 + LEGEND_ROW);
            }
            entries.push(LegendEntry { at, label, colour });
            at.0 += width;
        }
        entries
    }

    fn first_row(&self) -> i32 {
        12 + if self.title.is_some() { TITLE_HEIGHT } else { 0 }
    }
}

struct LegendEntry<'s> {
    /// Its left edge and its middle.
    at: (i32, i32),
    label: &'s str,
    colour: Colour,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_text_is_escaped() {
        let chart =
            Chart::new((200, 100), Axis::whole("<x>", 2), Axis::linear("<y>", [1.0])).titled("<title>");
        let svg = chart.svg(&[Series::new(RED, Mark::Dots, [(1.0, 1.0)]).labelled("<label>")]).unwrap();
        for name in ["x", "y", "title", "label"] {
            assert!(svg.contains(&format!("&lt;{name}&gt;")) && !svg.contains(&format!("<{name}>")), "{svg}");
        }
    }
}
