//! Calibrations and validations, as tables, as JSON and as a plot.

use std::collections::BTreeMap;
use std::path::Path;

use plotters::style::Color;
use plotters::style::text_anchor::HPos;
use serde_json::{Value, json};

use super::figure::Figure;
use super::font::Font;
use super::palette::{self, INK, LANE, MUTED};
use super::{Format, Page};
use crate::analysis::busy::Busy;
use crate::analysis::calibrate::Calibration;
use crate::analysis::validate::{Case, PredictedTimes, Unlike};
use crate::engine::Time;
use crate::error::{Error, Result};
use crate::io::text::shortened;
use crate::io::write_whole;
use crate::model::{Entry, Fitted, Model};

pub(super) const SIDE: i32 = 300;
pub(super) const CELL: (i32, i32) = (SIDE + 130, SIDE + 120);
const COLUMNS: usize = 3;
/// A table shows this in place of a figure that would mislead.
const NONE: &str = "-";

fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Whether agreement with this case shows anything.
fn standing(case: &Case) -> String {
    let kind = match (case.unlike, case.fitted) {
        _ if case.prediction.is_none() => return "the replay failed".to_owned(),
        (Some(Unlike::CpuSimulator), _) => return "simpler's CPU simulator".to_owned(),
        (Some(Unlike::OtherChip), _) => return "another chip".to_owned(),
        (Some(Unlike::ChangedSetUp), _) => return "changed set-up".to_owned(),
        (Some(Unlike::Hole), _) => return "the trace has holes".to_owned(),
        (None, Fitted::Yes) => Fitted::Yes.standing(),
        (None, _) if case.inferred_edges > 0 => "fit; waits are inferred",
        // The host's code and the kernels make up nearly all of a PyTorch trace, and a replay is given both.
        (None, _) if case.baselines.is_some() => "fit; the times are its own",
        (None, fitted) => fitted.standing(),
    };
    if case.is_overridden { format!("{kind}, with --set") } else { kind.to_owned() }
}

/// The size of each error that is the model's own.
pub(crate) fn errors(cases: &[Case]) -> Vec<f64> {
    cases.iter().filter_map(Case::error).map(f64::abs).collect()
}

pub(crate) fn mean_and_worst(errors: &[f64]) -> Option<(f64, f64)> {
    let worst = errors.iter().copied().reduce(f64::max)?;
    Some((errors.iter().sum::<f64>() / errors.len() as f64, worst))
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:+.1}%", 100.0 * share)
}

impl Page {
    pub(super) fn fitted_entries(
        &mut self,
        entries: &BTreeMap<String, Entry>,
        undetermined: &[&str],
        base: &Model,
    ) {
        let rows = entries.iter().map(|(key, entry)| {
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
        if !undetermined.is_empty() {
            self.text(format!(
                "The data could not determine these, which keep {}'s values: {}",
                base.name(),
                undetermined.join(", ")
            ));
        }
    }

    pub fn calibration(&mut self, calibration: &Calibration, base: &Model) {
        self.fitted_entries(&calibration.entries, &calibration.undetermined, base);
        if !calibration.interpreter.is_empty() {
            let costs =
                calibration.interpreter.iter().map(|(key, cycles)| format!("{key}={}", json!(cycles)));
            self.text(format!(
                "`measure` does arithmetic in an interpreter's loops, so their costs are not in the model. To \
                 predict its runs of bodies, give them with `--set`: {}",
                costs.collect::<Vec<_>>().join(" ")
            ));
        }
        if !calibration.assumed_profiler.is_empty() {
            self.text(format!(
                "These runs cannot tell the profiler's costs from the runtime's; that takes several runs on each \
                 side of a level. So {} are assumed, and were taken out of the costs above. Results at the runs' own \
                 level do not depend on that, and those at another `profiler.level` do.",
                calibration.assumed_profiler.join(", ")
            ));
        }
    }

    pub fn validations(&mut self, cases: &[Case]) {
        let rows = cases.iter().map(|case| {
            let figures = match &case.prediction {
                Some(PredictedTimes { makespan, start_error: [median, worst], .. }) => [
                    makespan.median.to_string(),
                    case.error().map_or(NONE.to_owned(), percent),
                    case.likely.map_or(NONE.to_owned(), |likely| {
                        format!("{} to {}", likely.ends[0], likely.ends[1])
                    }),
                    format!("{} to {}", makespan.low, makespan.high),
                    if case.unlike.is_none() { format!("{median} / {worst}") } else { NONE.to_owned() },
                ],
                None => [NONE; 5].map(str::to_owned),
            };
            [&[case.name.clone(), case.measured.to_string()][..], &figures, &[standing(case)]].concat()
        });
        self.table(
            &[
                "case",
                ">measured",
                ">predicted",
                ">error",
                "likely range",
                "90% of seeds",
                "start error, median / worst",
                "kind",
            ],
            rows,
        );
        let errors = errors(cases);
        if let Some((mean, worst)) = mean_and_worst(&errors).filter(|_| cases.len() > 1) {
            let among = match errors.len() {
                counted if counted < cases.len() => {
                    format!(", in the {counted} of {} cases that count", cases.len())
                }
                _ => String::new(),
            };
            self.text(format!("Mean error {:.1}%, worst {:.1}%{among}.", 100.0 * mean, 100.0 * worst));
        }
    }

    /// Adds the busy times of the orchestrator and the schedulers, where they were recorded.
    pub fn busy_times(&mut self, cases: &[Case]) {
        let mut rows = Vec::new();
        for case in cases {
            for (part, busy) in case.prediction.iter().flat_map(|prediction| prediction.busy.named()) {
                let error = if case.unlike.is_none() { percent(busy.error()) } else { NONE.to_owned() };
                let [measured, predicted] = [busy.measured, busy.predicted].map(|time| time.to_string());
                rows.push(vec![case.name.clone(), part.to_owned(), measured, predicted, error]);
            }
        }
        if !rows.is_empty() {
            self.table(&["case", "busy time of", ">measured", ">predicted", ">error"], rows);
        }
    }

    /// Adds the errors of the two naive predictions, for the cases that have them.
    pub fn baselines(&mut self, cases: &[Case]) {
        let row = |case: &Case| {
            let [device, host] =
                case.baselines.map(|own| [own.device, own.host])?.map(|time| time.error_from(case.measured));
            Some(vec![case.name.clone(), percent(case.difference()?), percent(device), percent(host)])
        };
        let rows: Vec<_> = cases.iter().filter_map(row).collect();
        if !rows.is_empty() {
            self.table(
                &["case", ">error of the replay", ">of the kernels' sum", ">of the host's time"],
                rows,
            );
        }
    }

    pub fn partings(&mut self, cases: &[Case]) {
        let mut rows = Vec::new();
        for case in cases.iter().filter(|case| case.unlike.is_none()) {
            let Some(prediction) = &case.prediction else { continue };
            rows.push(match &prediction.parting {
                Some(at) => {
                    let rank = at.rank.map(|rank| format!(" on rank {rank}")).unwrap_or_default();
                    let task = format!("{} ({}){rank}", at.task, shortened(&at.kernel));
                    vec![case.name.clone(), task, at.measured.to_string(), at.predicted.to_string()]
                }
                None => {
                    vec![case.name.clone(), "nowhere: every start is within 2% of the makespan".to_owned()]
                }
            });
        }
        if !rows.is_empty() {
            self.table(&["case", "first parts at", ">measured start", ">predicted start"], rows);
        }
    }

    pub fn validation_notes(&mut self, cases: &[Case]) {
        self.shared_notes(cases.iter().map(|case| (&case.name, &case.notes)));
    }

    /// Adds the notes of named cases. A note that several cases share appears once, with all their names.
    pub(super) fn shared_notes<'a>(&mut self, cases: impl Iterator<Item = (&'a String, &'a Vec<String>)>) {
        let mut notes: Vec<(&str, Vec<&str>)> = Vec::new();
        for (name, own) in cases {
            for note in own {
                match notes.iter_mut().find(|(known, _)| known == note) {
                    Some((_, names)) if names.last() == Some(&name.as_str()) => {}
                    Some((_, names)) => names.push(name),
                    None => notes.push((note, vec![name])),
                }
            }
        }
        for (note, names) in notes {
            self.text(format!("note: {}: {note}", names.join(", ")));
        }
    }
}

pub(super) fn busy_json(busy: Busy) -> Value {
    json!({ "measured_ns": busy.measured.ns(), "predicted_ns": busy.predicted.ns() })
}

pub(crate) fn json(cases: &[Case]) -> Value {
    let case = |case: &Case| {
        let prediction = case.prediction.as_ref();
        let makespan = prediction.map(|prediction| prediction.makespan);
        let parting = prediction.and_then(|prediction| prediction.parting.as_ref());
        json!({
            "name": case.name,
            "measured_ns": case.measured.ns(),
            "predicted_ns": makespan.map(|makespan| makespan.median.ns()),
            "predicted_range_ns": makespan.map(|makespan| [makespan.low.ns(), makespan.high.ns()]),
            "likely_range_ns": case.likely.map(|likely| likely.ends.map(Time::ns)),
            "set_up": case.likely.map(|likely| likely.set_up),
            "noiseless_ns": prediction.map(|prediction| prediction.noiseless.ns()),
            "error": case.difference(),
            "counted": case.error().is_some(),
            "unlike": case.unlike,
            "median_start_error_ns": prediction.map(|prediction| prediction.start_error[0].ns()),
            "worst_start_error_ns": prediction.map(|prediction| prediction.start_error[1].ns()),
            "kernel_sum_ns": case.baselines.map(|baselines| baselines.device.ns()),
            "host_time_ns": case.baselines.map(|baselines| baselines.host.ns()),
            "inferred_edges": case.inferred_edges,
            "parts_at": parting.map(|at| json!({
                "task": at.task,
                "rank": at.rank.unwrap_or(0),
                "kernel": at.kernel,
                "measured_ns": at.measured.ns(),
                "predicted_ns": at.predicted.ns(),
            })),
            "orchestrator": prediction.and_then(|prediction| prediction.busy.orchestrator).map(busy_json),
            "schedulers": prediction.and_then(|prediction| prediction.busy.schedulers).map(busy_json),
            "model": case.model,
            "fitted": case.fitted == Fitted::Yes,
            "base_fitted": case.fitted.is_partial(),
            "notes": case.notes,
            "diagnostics": case.diagnostics,
        })
    };
    let (mean, worst) = mean_and_worst(&errors(cases)).unzip();
    json!({ "cases": cases.iter().map(case).collect::<Value>(), "mean_error": mean, "worst_error": worst })
}

pub(crate) fn check_path(path: &Path) -> Result<()> {
    match Format::of(path) {
        Ok(Format::Svg | Format::Png) => super::check_folder(path),
        _ => Err(Error::new(path.display(), "a validation is drawn as .svg or .png")),
    }
}

/// Draws each task's predicted start against its measured one, a square for each case.
pub(crate) fn write(path: &Path, cases: &[Case]) -> Result<()> {
    write_squares(path, cases, square)
}

/// Has `square` draw each case, given its top left corner.
pub(super) fn write_squares<C>(
    path: &Path,
    cases: &[C],
    square: fn(&mut Figure, &C, (i32, i32)),
) -> Result<()> {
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

fn square(figure: &mut Figure, case: &Case, (left, top): (i32, i32)) {
    let (right, bottom) = (left + SIDE, top + SIDE);
    let small = Font::plain(12, MUTED);
    figure.fitted(&case.name, (left, top - 38), HPos::Left, Font::bold(15, INK), SIDE);
    let error = case.error().map(|error| format!("makespan {}, ", percent(error))).unwrap_or_default();
    figure.fitted(&(error + &standing(case)), (left, top - 16), HPos::Left, small, SIDE + 20);
    figure.rect(left..right, top..bottom, LANE);
    let Some(prediction) = &case.prediction else { return };
    let end = case.measured.max(prediction.makespan.median);
    figure.line(vec![(left, bottom), (right, top)], MUTED);
    let offset = |time: Time| (time.share_of(end).min(1.0) * f64::from(SIDE)) as i32;
    let mut dots: Vec<_> = prediction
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
