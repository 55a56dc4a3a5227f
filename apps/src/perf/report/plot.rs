//! The results as an SVG picture.

use std::error::Error;
use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::results::{MODEL_NOTE, Row, Run, Unit, micros};
use super::table;
use crate::Failure;
use crate::files::{self, OutputFile};
use crate::perf::arguments::Transport;
use crate::perf::plan::Kind;
use crate::perf::statistics::{LatencyStats, NINES, POINTS_PER_NINE};

const PANEL_SIZE: (u32, u32) = (760, 500);
const FONT: &str = "sans-serif";
/// These stay distinct under the common forms of colour blindness.
const COLOURS: [RGBColor; 4] =
    [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115), RGBColor(204, 121, 167)];
const MAX_LABELS: usize = 12;

/// A file that is claimed before the run, and is left as it was unless there are results.
pub struct PlotFile(OutputFile, PathBuf);

impl PlotFile {
    pub fn reserve(path: PathBuf) -> Result<Self, Failure> {
        let refuse =
            |why: &dyn Display| Failure::Usage(format!("--plot {}: {why}", path.display()));
        if path.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("svg")) {
            return Err(refuse(&"the plot is SVG, so name it FILE.svg"));
        }
        let file = OutputFile::try_claim(&path).map_err(|error| refuse(&error))?;
        Ok(Self(file, path))
    }

    pub(super) fn draw(self, run: &Run, unit: Unit) -> Result<(), Failure> {
        let Self(file, path) = self;
        let failure = |error| Failure::Run(format!("cannot draw {}: {error}", path.display()));
        files::write_whole(file, &path, render(run, unit).map_err(failure)?.as_bytes())
    }
}

/// How values are laid along an axis.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Linear,
    Tens,
    Bytes,
    /// A value of N is the percentile with N nines.
    Nines,
}

impl Scale {
    fn place(self, value: f64) -> f64 {
        match self {
            Self::Linear | Self::Nines => value,
            Self::Tens => value.max(1e-3).log10(),
            Self::Bytes => value.log2(),
        }
    }

    fn label(self, place: f64) -> String {
        let plain = |value: f64| ((value * 1e6).round() / 1e6).to_string();
        match self {
            Self::Linear => plain(place),
            Self::Tens => plain(10_f64.powf(place)),
            Self::Nines => plain(100.0 - 10_f64.powf(2.0 - place)) + "%",
            Self::Bytes if place >= 20.0 => plain((place - 20.0).exp2()) + "M",
            Self::Bytes if place >= 10.0 => plain((place - 10.0).exp2()) + "K",
            Self::Bytes => plain(place.exp2()),
        }
    }

    /// The range of the axis that holds `values`, and its number of labels. A logarithmic axis gets
    /// few enough that each falls on a whole power.
    fn fit(self, values: impl Iterator<Item = f64>) -> (Range<f64>, usize) {
        let widen = |(least, most): (f64, f64), place: f64| (least.min(place), most.max(place));
        let (least, most) = values.map(|value| self.place(value)).fold((64.0, 1e-6), widen);
        if self == Self::Linear {
            return (0.0..most * 1.05, MAX_LABELS);
        }
        let (least, most) = (least.floor().min(most.ceil() - 1.0), most.ceil());
        (least..most, MAX_LABELS.min((most - least) as usize + 1))
    }
}

struct Axis(String, Scale);

struct Line(String, Vec<(f64, f64)>);

struct Panel {
    x: Axis,
    y: Axis,
    lines: Vec<Line>,
}

fn panels(run: &Run, unit: Unit) -> Vec<Panel> {
    let latency = || Axis("Latency [usec]".into(), Scale::Tens);
    let bandwidth = || Axis(format!("Bandwidth [{}]", unit.name), Scale::Linear);
    let sizes = || Axis("Message size [bytes]".into(), Scale::Bytes);
    let by_size = |name: &str, value: &dyn Fn(&Row) -> f64| {
        Line(name.into(), run.rows.iter().map(|row| (row.stage.size as f64, value(row))).collect())
    };
    let panel = match (run.plan.test.kind(), &run.rows[..]) {
        (Kind::Latency, [row]) => {
            Panel { x: Axis("Percentile".into(), Scale::Nines), y: latency(), lines: curves(row) }
        }
        (Kind::Latency, _) => {
            let lines = vec![
                by_size("typical", &|row| micros(row.measurement.latency.median)),
                by_size("99%", &|row| micros(row.measurement.latency.p99)),
                by_size("99.99%", &|row| micros(row.measurement.latency.p99_99)),
                by_size("max", &|row| micros(row.measurement.latency.max)),
            ];
            Panel { x: sizes(), y: latency(), lines }
        }
        (Kind::Bandwidth, [row]) => {
            let x = Axis("Time [ms]".into(), Scale::Linear);
            Panel { x, y: bandwidth(), lines: over_time(row, unit) }
        }
        (Kind::Bandwidth, _) => {
            let lines = vec![
                by_size("average", &|row| unit.of(row.measurement.average, row.stage.size)),
                by_size("peak", &|row| unit.of(row.measurement.peak, row.stage.size)),
            ];
            Panel { x: sizes(), y: bandwidth(), lines }
        }
        (Kind::Fanout, _) => return fanout(run),
    };
    vec![panel]
}

fn curves(row: &Row) -> Vec<Line> {
    let curve = |name: String, stats: &LatencyStats| {
        let nines =
            (0..=NINES * POINTS_PER_NINE).map(|point| point as f64 / POINTS_PER_NINE as f64);
        Line(name, nines.zip(stats.curve.iter().copied().map(micros)).collect())
    };
    let (size, measured) = (row.stage.size, &row.measurement);
    let uncorrected = measured.uncorrected.iter().map(|plain| curve("uncorrected".into(), plain));
    // The maximum gets a line of its own, since one stall in a long run is beyond the last
    // percentile.
    let max = level("max", NINES as f64, micros(measured.latency.max));
    [curve(format!("{size} bytes"), &measured.latency), max]
        .into_iter()
        .chain(uncorrected)
        .collect()
}

fn over_time(row: &Row, unit: Unit) -> Vec<Line> {
    let (size, measured) = (row.stage.size, &row.measurement);
    let steps = measured.slices.iter().scan(0.0, |time, &slice| {
        let (start, height) = (*time, unit.of(slice, size));
        *time += slice.seconds() * 1e3;
        Some([(start, height), (*time, height)])
    });
    let end = measured.average.seconds() * 1e3;
    vec![
        Line(format!("{size} bytes"), steps.flatten().collect()),
        level("average", end, unit.of(measured.average, size)),
        level("peak", end, unit.of(measured.peak, size)),
    ]
}

fn level(name: &str, end: f64, height: f64) -> Line {
    Line(name.into(), vec![(0.0, height), (end, height)])
}

fn fanout(run: &Run) -> Vec<Panel> {
    let panel = |y, value: fn(&Row) -> f64| {
        let line = |transport: Transport| {
            let rows = run.rows.iter().filter(|row| row.stage.transport == Some(transport));
            Line(
                transport.to_string(),
                rows.map(|row| (row.stage.qps as f64, value(row))).collect(),
            )
        };
        let used = [Transport::Dc, Transport::Rc].into_iter().filter(|&one| run.plan.uses(one));
        Panel { x: Axis("Peers".into(), Scale::Tens), y, lines: used.map(line).collect() }
    };
    vec![
        panel(Axis("Message rate [Mpps]".into(), Scale::Linear), |row| {
            row.measurement.average.mpps()
        }),
        panel(Axis("Initiator's memory [KiB]".into(), Scale::Tens), |row| {
            row.memory as f64 / 1024.0
        }),
    ]
}

pub(super) fn render(run: &Run, unit: Unit) -> Result<String, Box<dyn Error>> {
    let (mut title, panels) = (table::title(run), panels(run, unit));
    if let Some(transport) = run.plan.last_stage().transport.filter(|_| panels.len() == 1) {
        title += &format!(", {transport}");
    }
    if run.is_partial() {
        title += " (partial)";
    }
    let source = if run.is_model { MODEL_NOTE } else { &run.device };
    let mut svg = String::new();
    {
        let size = (PANEL_SIZE.0 * panels.len() as u32, PANEL_SIZE.1);
        let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        let body =
            page.margin(10, 0, 0, 0).titled(&title, (FONT, 24))?.titled(source, (FONT, 16))?;
        for (area, panel) in body.split_evenly((1, panels.len())).iter().zip(&panels) {
            draw_panel(area, panel)?;
        }
        page.present()?;
    }
    Ok(svg)
}

fn draw_panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    panel: &Panel,
) -> Result<(), Box<dyn Error>> {
    let Panel { x: Axis(x_name, x), y: Axis(y_name, y), lines } = panel;
    let points = || lines.iter().flat_map(|line| &line.1);
    // A curve over time can cross any corner, so the axis is lengthened to make room for the
    // legend.
    let stretch = if *x == Scale::Linear { 1.25 } else { 1.0 };
    let (x_range, x_labels) = x.fit(points().map(|point| point.0 * stretch));
    let (y_range, y_labels) = y.fit(points().map(|point| point.1));
    let mut chart = ChartBuilder::on(area)
        .margin(15)
        .margin_right(35)
        .x_label_area_size(45)
        .y_label_area_size(75)
        .build_cartesian_2d(x_range, y_range)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style((FONT, 15))
        .x_desc(x_name)
        .y_desc(y_name)
        .x_labels(x_labels)
        .y_labels(y_labels)
        .x_label_formatter(&|&place| x.label(place))
        .y_label_formatter(&|&place| y.label(place))
        .draw()?;
    for (Line(name, points), colour) in lines.iter().zip(COLOURS) {
        let style = colour.filled().stroke_width(2);
        let placed = points.iter().map(|point| (x.place(point.0), y.place(point.1)));
        chart
            .draw_series(LineSeries::new(placed, style).point_size(2))?
            .label(name)
            .legend(move |(left, top)| PathElement::new([(left, top), (left + 20, top)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .label_font((FONT, 15))
        .background_style(WHITE.mix(0.8))
        .border_style(BLACK.mix(0.3))
        .draw()?;
    Ok(())
}
