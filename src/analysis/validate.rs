//! A blind prediction against the run that it replays.

use super::replay::Replay;
use crate::engine::{Time, mix};
use crate::error::Result;
use crate::model::{Fitted, Model, Override};
use crate::sim::Spread;
use crate::trace::{Diagnostic, Trace};

/// Unless told otherwise, a validation takes as many seeds as simulate this many rows, within [`RUNS`].
/// A short run is cheap, and needs more to steady its median.
const ROWS: usize = 100_000;
const RUNS: (usize, usize) = (11, 101);
/// Two schedules have parted once a task's start differs by this share of the makespan.
const PARTING: f64 = 0.02;

pub(crate) struct Validation {
    pub name: String,
    pub model: String,
    pub measured: Time,
    /// The makespan across seeds, and with no noise.
    pub predicted: Spread,
    pub noiseless: Time,
    /// The median and the worst error in a task's first start, each run from its own first kernel.
    pub start_error: [Time; 2],
    pub parting: Option<Parting>,
    pub fitted: Fitted,
    pub diagnostics: Vec<Diagnostic>,
    /// Each task's measured and predicted first start, in the run with the median makespan.
    pub starts: Vec<(Time, Time)>,
}

/// The first task, in measured order, that the prediction starts at a clearly different time.
pub(crate) struct Parting {
    pub task: String,
    pub kernel: String,
    pub measured: Time,
    pub predicted: Time,
}

impl Validation {
    pub fn error(&self) -> f64 {
        self.predicted.median.error_from(self.measured)
    }
}

/// Identifies a recorded run whatever its file or folder is called.
pub(crate) fn fingerprint(trace: &Trace) -> String {
    let rows =
        trace.rows.iter().map(|row| [row.core.into(), row.start.0, row.end.0].into_iter().fold(0, mix));
    format!("{:016x}", rows.fold(0, u64::wrapping_add))
}

pub(crate) fn validate(
    recorded: &Trace,
    model: &Model,
    overrides: &[Override],
    runs: Option<u64>,
) -> Result<Validation> {
    let replay = Replay::new(recorded, model)?;
    let runs = runs.unwrap_or((ROWS / recorded.rows.len()).clamp(RUNS.0, RUNS.1) as u64);
    let replayed = replay.model(model)?.set_all(overrides.iter().cloned())?;
    let seeded = replay.runs(&replayed, (runs > 1).then_some(0), runs)?;
    let trace = seeded.typical.trace.unwrap_or_default();
    let measured = recorded.makespan().unwrap_or_default().length();
    let mut pairs: Vec<_> = starts(recorded)
        .into_iter()
        .zip(starts(&trace))
        .filter_map(|((index, a), (_, b))| Some((a?, b?, index)))
        .collect();
    pairs.sort_unstable();
    let distance = |&(a, b, _): &(Time, Time, usize)| Time(a.0.abs_diff(b.0));
    let mut errors: Vec<Time> = pairs.iter().map(distance).collect();
    errors.sort_unstable();
    let parting = pairs.iter().find(|pair| distance(pair) > measured.scaled(PARTING)).map(
        |&(measured, predicted, index)| {
            let task = &recorded.tasks[index];
            Parting { task: task.label(), kernel: recorded.kernel_name(task).to_owned(), measured, predicted }
        },
    );
    Ok(Validation {
        name: recorded.name.clone(),
        measured,
        predicted: seeded.makespan,
        noiseless: replay.run(&replayed, None)?.makespan().unwrap_or_default().length(),
        start_error: [errors.get(errors.len() / 2), errors.last()]
            .map(|error| error.copied().unwrap_or_default()),
        parting,
        fitted: model.fitted(&fingerprint(recorded)),
        diagnostics: seeded.typical.diagnostics,
        starts: pairs.iter().map(|pair| (pair.0, pair.1)).collect(),
        model: model.name().to_owned(),
    })
}

/// Each task's index and first start, rank by rank, which is the order that a replay keeps.
fn starts(trace: &Trace) -> Vec<(usize, Option<Time>)> {
    let zero = trace.makespan().unwrap_or_default().start;
    let mut starts: Vec<_> =
        trace.task_spans().into_iter().map(|span| span.map(|span| span.start - zero)).enumerate().collect();
    starts.sort_by_key(|&(index, _)| trace.tasks[index].rank);
    starts
}
