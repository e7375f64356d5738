//! nccl-tests logs beside their predictions, as tables, as JSON and as a plot.

use std::path::Path;

use plotters::style::text_anchor::HPos;
use serde_json::{Value, json};

use super::Page;
use super::accuracy::{self, CELL, SIDE, percent};
use super::figure::Figure;
use super::font::Font;
use super::palette::{self, INK, LANE, MUTED};
use crate::analysis::calibrate::cluster::ClusterFit;
use crate::analysis::nccl_tests::{LineCase, TestCase, geometric_error};
use crate::engine::Time;
use crate::engine::units::size;
use crate::error::Result;
use crate::model::collective::Algorithm;
use crate::model::{Fitted, Model};

fn standing(case: &TestCase) -> &'static str {
    match case.fitted {
        _ if case.is_other_chip => "another chip",
        _ if case.test.unusual.is_some() => "not counted",
        fitted => fitted.standing(),
    }
}

fn all_lines<'a>(cases: &'a [TestCase]) -> impl Iterator<Item = &'a LineCase> {
    cases.iter().flat_map(|case| &case.lines)
}

/// The size of each error that is the model's own.
pub(crate) fn errors(cases: &[TestCase]) -> Vec<f64> {
    all_lines(cases).filter(|line| line.is_counted).map(|line| line.error().abs()).collect()
}

pub(crate) fn line_name(case: &TestCase, line: &LineCase) -> String {
    format!("{}, {}", case.test.name(), size(line.bytes))
}

fn mean_error(case: &TestCase) -> String {
    geometric_error(&case.lines).map_or("-".to_owned(), |error| format!("{:.1}%", 100.0 * error))
}

/// What the model says sets the line's time.
fn pace(line: &LineCase) -> String {
    match line.call.filter(|_| !line.is_host_bound()) {
        None => "the launching thread".to_owned(),
        Some(call) if call.algorithm == Algorithm::InSwitch => call.algorithm.to_string(),
        Some(call) => format!("{}, {}", call.algorithm, call.protocol),
    }
}

impl Page {
    pub fn cluster_fit(&mut self, fit: &ClusterFit, base: &Model) {
        self.fitted_entries(&fit.entries, &fit.undetermined, base);
        if !fit.loose.is_empty() {
            self.text(format!("These could be half or twice what was fitted: {}", fit.loose.join(", ")));
        }
        fit.limits.iter().for_each(|limit| self.text(limit));
    }

    pub fn test_lines(&mut self, case: &TestCase) {
        self.heading(format!("{}, on {}", case.test.name(), case.model));
        let rows = case.lines.iter().map(|line| {
            vec![
                size(line.bytes),
                line.measured.to_string(),
                line.predicted.to_string(),
                if line.is_counted { percent(line.error()) } else { "-".to_owned() },
                line.likely.map_or("-".to_owned(), |[low, high]| format!("{low} to {high}")),
                pace(line),
            ]
        });
        self.table(&[">size", ">measured", ">predicted", ">error", "likely range", "pace set by"], rows);
    }

    /// Adds a row for each test, and then the notes. `left_out` says what the logs had besides.
    pub fn tests(&mut self, cases: &[TestCase], left_out: &[String]) {
        let rows = cases.iter().map(|case| {
            let counted = case.lines.iter().filter(|line| line.is_counted);
            let worst = counted.map(LineCase::error).max_by(|a, b| a.abs().total_cmp(&b.abs()));
            let counts = [case.test.nodes.len(), case.test.node_count() as usize, case.lines.len()]
                .map(|count| count.to_string());
            let errors = [mean_error(case), worst.map_or("-".to_owned(), percent), standing(case).to_owned()];
            [&[case.test.name()][..], &counts, &errors].concat()
        });
        self.table(&["test", ">ranks", ">nodes", ">sizes", ">error", ">worst", "kind"], rows);
        if let Some(error) = geometric_error(all_lines(cases)) {
            self.text(format!(
                "Error {:.1}%: the geometric mean of the larger time over the smaller, less one. Sizes of 0 do not count.",
                100.0 * error
            ));
        }
        self.shared_notes(cases.iter().map(|case| (&case.test.file, &case.notes)));
        left_out.iter().for_each(|note| self.text(format!("note: {note}")));
    }
}

pub(crate) fn json(cases: &[TestCase], left_out: &[String]) -> Value {
    let line = |case: &TestCase, line: &LineCase| {
        json!({
            "name": line_name(case, line),
            "collective": case.test.kind.name(),
            "bytes": line.bytes,
            "ranks": case.test.nodes.len(),
            "nodes": case.test.node_count(),
            "measured_ns": line.measured.ns(),
            "predicted_ns": line.predicted.ns(),
            "predicted_range_ns": [line.predicted.ns(), line.predicted.ns()],
            "likely_range_ns": line.likely.map(|ends| ends.map(Time::ns)),
            "noiseless_ns": line.predicted.ns(),
            "error": line.error(),
            "counted": line.is_counted,
            "algorithm": line.call.map(|call| call.algorithm.to_string()),
            "protocol": line.call.map(|call| call.protocol.to_string()),
            "host_bound": line.is_host_bound(),
            "model": case.model,
            "fitted": case.fitted == Fitted::Yes,
            "base_fitted": case.fitted.is_partial(),
            "notes": case.notes,
            "diagnostics": [],
        })
    };
    let test = |case: &TestCase| {
        json!({
            "name": case.test.name(),
            "collective": case.test.kind.name(),
            "ranks": case.test.nodes.len(),
            "nodes": case.test.node_count(),
            "geometric_mean_error": geometric_error(&case.lines),
            "fitted": case.fitted == Fitted::Yes,
        })
    };
    let (mean, worst) = accuracy::mean_and_worst(&errors(cases)).unzip();
    json!({
        "cases": cases.iter().flat_map(|case| case.lines.iter().map(move |own| line(case, own))).collect::<Value>(),
        "tests": cases.iter().map(test).collect::<Value>(),
        "mean_error": mean,
        "worst_error": worst,
        "geometric_mean_error": geometric_error(all_lines(cases)),
        "notes": left_out,
    })
}

/// Draws each test's times against its sizes, a square for each test.
pub(crate) fn write(path: &Path, cases: &[TestCase]) -> Result<()> {
    accuracy::write_squares(path, cases, square)
}

fn square(figure: &mut Figure, case: &TestCase, (left, top): (i32, i32)) {
    let (right, bottom, small) = (left + SIDE, top + SIDE, Font::plain(12, MUTED));
    figure.fitted(&case.test.name(), (left, top - 38), HPos::Left, Font::bold(15, INK), CELL.0 - 105);
    let subtitle = format!("{} ranks, error {}, {}", case.test.nodes.len(), mean_error(case), standing(case));
    figure.fitted(&subtitle, (left, top - 16), HPos::Left, small, SIDE + 20);
    figure.rect(left..right, top..bottom, LANE);
    let mut lines: Vec<&LineCase> = case.lines.iter().filter(|line| line.bytes > 0).collect();
    lines.sort_by_key(|line| line.bytes);
    let times = || lines.iter().flat_map(|line| [line.measured, line.predicted]);
    let (Some(first), Some(last), Some(least), Some(most)) =
        (lines.first(), lines.last(), times().min(), times().max())
    else {
        return;
    };
    // Both axes are logarithmic, with a margin for the dots.
    let offset = |value: u64, low: u64, high: u64| {
        let span = |end: u64| libm::log(end.max(1) as f64 / low.max(1) as f64);
        8 + (span(value) / span(high).max(1e-9) * f64::from(SIDE - 16)) as i32
    };
    let at = |bytes, time: Time| {
        (left + offset(bytes, first.bytes, last.bytes), bottom - offset(time.ps(), least.ps(), most.ps()))
    };
    figure.line(lines.iter().map(|line| at(line.bytes, line.predicted)).collect(), INK);
    for (x, y) in lines.iter().map(|line| at(line.bytes, line.measured)) {
        figure.rect(x - 2..x + 3, y - 2..y + 3, palette::series(0));
    }
    figure.text(&size(first.bytes), (left, bottom + 12), HPos::Left, small);
    figure.text(&size(last.bytes), (right, bottom + 12), HPos::Right, small);
    figure.text(&least.to_string(), (left - 6, bottom - 8), HPos::Right, small);
    figure.text(&most.to_string(), (left - 6, top + 8), HPos::Right, small);
    figure.text(
        "dots measured, line predicted; log scales",
        (left + SIDE / 2, bottom + 32),
        HPos::Center,
        small,
    );
}
