//! Calibrations and validations, as tables, as JSON and as a plot.

use std::path::Path;

use plotters::style::Color;
use plotters::style::text_anchor::HPos;
use serde_json::{Value, json};

use super::figure::Figure;
use super::font::Font;
use super::palette::{self, INK, LANE, MUTED};
use super::{Format, Page};
use crate::analysis::calibrate::Calibration;
use crate::analysis::validate::Validation;
use crate::engine::Time;
use crate::error::{Error, Result};
use crate::io::write_whole;
use crate::model::{Fitted, Model};

const SIDE: i32 = 300;
const CELL: (i32, i32) = (SIDE + 130, SIDE + 120);
const COLUMNS: usize = 3;

fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Whether agreement with this case shows anything.
pub(crate) fn standing(case: &Validation) -> &'static str {
    match case.fitted {
        Fitted::No => "prediction",
        Fitted::Yes => "fit",
        Fitted::Base => "prediction; the base model saw it",
    }
}

fn errors(cases: &[Validation]) -> (f64, f64) {
    let sizes = || cases.iter().map(|case| case.error().abs());
    (sizes().sum::<f64>() / cases.len().max(1) as f64, sizes().fold(0.0, f64::max))
}

impl Page {
    pub fn calibration(&mut self, calibration: &Calibration, base: &Model) {
        let rows = calibration.entries.iter().map(|(key, entry)| {
            vec![
                key.clone(),
                base.entry(key).map(|entry| shown(&entry.value)).unwrap_or_default(),
                shown(&entry.value),
                entry.interval.as_ref().map(|ends| ends.join(" to ")).unwrap_or_default(),
                entry.spread.map(|spread| format!("{spread:.2}")).unwrap_or_default(),
                entry.samples.map(|samples| samples.to_string()).unwrap_or_default(),
                entry.source.clone().unwrap_or_default(),
            ]
        });
        self.table(&["key", ">was", ">is", "95% interval", ">spread", ">samples", "evidence"], rows);
        if !calibration.undetermined.is_empty() {
            self.text(format!(
                "The data could not determine these, which keep {}'s values: {}",
                base.name(),
                calibration.undetermined.join(", ")
            ));
        }
    }

    pub fn validations(&mut self, cases: &[Validation]) {
        let rows = cases.iter().map(|case| {
            vec![
                case.name.clone(),
                case.measured.to_string(),
                case.predicted.median.to_string(),
                format!("{:+.1}%", 100.0 * case.error()),
                format!("{} to {}", case.predicted.low, case.predicted.high),
                format!("{} / {}", case.start_error[0], case.start_error[1]),
                standing(case).to_owned(),
            ]
        });
        self.table(
            &[
                "case",
                ">measured",
                ">predicted",
                ">error",
                "90% of seeds",
                "start error, median / worst",
                "kind",
            ],
            rows,
        );
        if cases.len() > 1 {
            let (mean, worst) = errors(cases);
            self.text(format!("Mean error {:.1}%, worst {:.1}%.", 100.0 * mean, 100.0 * worst));
        }
    }

    pub fn partings(&mut self, cases: &[Validation]) {
        let rows = cases.iter().map(|case| match &case.parting {
            Some(at) => vec![
                case.name.clone(),
                format!("{} ({})", at.task, at.kernel),
                at.measured.to_string(),
                at.predicted.to_string(),
            ],
            None => vec![case.name.clone(), "nowhere: every start is within 2% of the makespan".to_owned()],
        });
        self.table(&["case", "first parts at", ">measured start", ">predicted start"], rows);
    }
}

pub(crate) fn json(cases: &[Validation]) -> Value {
    let case = |case: &Validation| {
        json!({
            "name": case.name,
            "measured_ns": case.measured.ns(),
            "predicted_ns": case.predicted.median.ns(),
            "predicted_range_ns": [case.predicted.low.ns(), case.predicted.high.ns()],
            "noiseless_ns": case.noiseless.ns(),
            "error": case.error(),
            "median_start_error_ns": case.start_error[0].ns(),
            "worst_start_error_ns": case.start_error[1].ns(),
            "parts_at": case.parting.as_ref().map(|at| json!({ "task": at.task, "kernel": at.kernel, "measured_ns": at.measured.ns(), "predicted_ns": at.predicted.ns() })),
            "model": case.model,
            "fitted": case.fitted == Fitted::Yes,
            "base_fitted": case.fitted == Fitted::Base,
            "diagnostics": case.diagnostics,
        })
    };
    let (mean, worst) = errors(cases);
    json!({ "cases": cases.iter().map(case).collect::<Value>(), "mean_error": mean, "worst_error": worst })
}

pub(crate) fn check_path(path: &Path) -> Result<()> {
    match Format::of(path) {
        Ok(Format::Svg | Format::Png) => super::check_folder(path),
        _ => Err(Error::new(path.display(), "a validation is drawn as .svg or .png")),
    }
}

/// Draws each task's predicted start against its measured one, a square for each case.
pub(crate) fn write(path: &Path, cases: &[Validation]) -> Result<()> {
    let mut figure = Figure::new(CELL.0 * cases.len().clamp(1, COLUMNS) as i32);
    figure.height = CELL.1 * cases.len().div_ceil(COLUMNS) as i32;
    for (index, case) in cases.iter().enumerate() {
        square(
            &mut figure,
            case,
            (CELL.0 * (index % COLUMNS) as i32 + 100, CELL.1 * (index / COLUMNS) as i32 + 60),
        );
    }
    let format = Format::of(path)?;
    write_whole(path, |out| if format == Format::Svg { figure.svg(out) } else { figure.png(out) })
}

fn square(figure: &mut Figure, case: &Validation, (left, top): (i32, i32)) {
    let (right, bottom, end) = (left + SIDE, top + SIDE, case.measured.max(case.predicted.median));
    let small = Font::plain(12, MUTED);
    figure.fitted(&case.name, (left, top - 38), HPos::Left, Font::bold(15, INK), SIDE);
    figure.fitted(
        &format!("makespan {:+.1}%, {}", 100.0 * case.error(), standing(case)),
        (left, top - 16),
        HPos::Left,
        small,
        SIDE + 20,
    );
    figure.rect(left..right, top..bottom, LANE);
    figure.line(vec![(left, bottom), (right, top)], MUTED);
    let offset = |time: Time| (time.share_of(end).min(1.0) * f64::from(SIDE)) as i32;
    let mut dots: Vec<_> = case
        .starts
        .iter()
        .map(|&(measured, predicted)| (left + offset(measured), bottom - offset(predicted)))
        .collect();
    dots.sort_unstable();
    dots.dedup();
    for (x, y) in dots {
        figure.rect(x - 2..x + 2, y - 2..y + 2, palette::series(0).mix(0.7));
    }
    figure.text("0", (left - 6, bottom + 12), HPos::Right, small);
    figure.text(&end.to_string(), (right, bottom + 12), HPos::Right, small);
    figure.text(&end.to_string(), (left - 6, top + 6), HPos::Right, small);
    figure.text("measured start of each task", (left + SIDE / 2, bottom + 32), HPos::Center, small);
    figure.text("predicted", (left - 6, top + SIDE / 2), HPos::Right, small);
}
