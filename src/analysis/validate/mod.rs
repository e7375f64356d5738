//! A blind prediction against the run that it replays.

mod streams;

use super::busy::BusyTimes;
use super::replay::Replay;
use super::study::uncertainty::LikelyMakespan;
use crate::engine::{Time, mix};
use crate::error::Result;
use crate::model::{self, Fitted, Model, Override};
use crate::sim::{Runner, Spread};
use crate::trace::{Diagnostic, Summary, Task, Trace};

/// By default a validation runs enough seeds to simulate this many block executions, within [`RUNS`].
/// A short run is cheap, and needs more seeds for a steady median.
const EXECUTIONS: usize = 100_000;
const RUNS: (usize, usize) = (11, 101);
/// Two schedules have parted once a task's start differs by this share of the makespan.
const PARTING: f64 = 0.02;

pub(crate) struct Case {
    pub name: String,
    pub model: String,
    pub measured: Time,
    /// What the replays gave. It is none if one of them hung or failed.
    pub prediction: Option<PredictedTimes>,
    /// Where a measured makespan should lie, given the model's error as well as its noise.
    pub likely: Option<LikelyMakespan>,
    /// Only a PyTorch trace has these.
    pub baselines: Option<Baselines>,
    /// How many of its edges were chosen by the timestamps that it is compared with.
    pub inferred_edges: usize,
    pub fitted: Fitted,
    /// Why the difference, if there is one, is not the model's error.
    pub unlike: Option<Unlike>,
    /// Whether `--set` changed the model.
    pub is_overridden: bool,
    /// What a reader must know about this comparison, and then the recording's own notes.
    pub notes: Vec<String>,
    pub diagnostics: Vec<Diagnostic>,
}

/// Two predictions that need no simulator. Where one of them is right, so is any replay.
#[derive(Clone, Copy)]
pub(crate) struct Baselines {
    /// The sum of the times of all kernels and copies.
    pub device: Time,
    /// The host's time without its waits for the device.
    pub host: Time,
}

pub(crate) struct PredictedTimes {
    /// The makespan across seeds, and with no noise.
    pub makespan: Spread,
    pub noiseless: Time,
    /// The median and the worst error in a task's first start, each from its own rank's first kernel.
    pub start_error: [Time; 2],
    pub parting: Option<Parting>,
    pub busy: BusyTimes,
    /// Each task's measured and predicted first start, in the run with the median makespan.
    pub starts: Vec<(Time, Time)>,
}

/// The first task, in measured order, that the prediction starts at a clearly different time.
pub(crate) struct Parting {
    pub task: String,
    /// The task's rank. It is none if the run has only one.
    pub rank: Option<u32>,
    pub kernel: String,
    pub measured: Time,
    pub predicted: Time,
}

/// How what was simulated differs from what was recorded.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unlike {
    CpuSimulator,
    OtherChip,
    ChangedSetUp,
    /// The recording has time that nothing in it explains.
    Hole,
}

impl Case {
    /// The relative difference of the predicted makespan from the measured one, whatever its cause.
    pub fn difference(&self) -> Option<f64> {
        Some(self.prediction.as_ref()?.makespan.median.error_from(self.measured))
    }

    /// The difference, if the model simulated the same set-up as was recorded.
    pub fn error(&self) -> Option<f64> {
        self.difference().filter(|_| self.unlike.is_none())
    }
}

/// Identifies a recorded run whatever its file or folder is called.
pub(crate) fn fingerprint(trace: &Trace) -> String {
    let rows =
        trace.rows.iter().map(|row| [row.core.into(), row.start.0, row.end.0].into_iter().fold(0, mix));
    let on_tracks = trace.executions.iter().map(|execution| mix(execution.start.0, execution.end.0));
    format!("{:016x}", rows.chain(on_tracks).fold(0, u64::wrapping_add))
}

fn seeds(recorded: &Trace, runs: Option<u64>) -> u64 {
    let runs = runs.or(recorded.job.is_some().then_some(1));
    runs.unwrap_or((EXECUTIONS / recorded.rows.len().max(1)).clamp(RUNS.0, RUNS.1) as u64)
}

/// How many steps [`validate`] counts: one for each seed, and one for the run with no noise.
pub(crate) fn simulations(recorded: &Trace, runs: Option<u64>) -> u64 {
    seeds(recorded, runs) + 1
}

pub(crate) fn validate(
    recorded: &Trace,
    model: &Model,
    overrides: &[Override],
    runs: Option<u64>,
    runner: &Runner,
) -> Result<Case> {
    if let Some(job) = &recorded.job {
        return streams::validate(recorded, job, model, overrides, runs, runner);
    }
    let replay = Replay::new(recorded, model, runner)?;
    let runs = seeds(recorded, runs);
    let as_recorded = replay.model(model)?;
    let replayed = as_recorded.set_all(overrides.iter().cloned())?;
    let seeded = replay.runs(&replayed, (runs > 1).then_some(0), runs)?;
    let noiseless = replay.runs(&replayed, None, 1)?.typical;
    let likely = LikelyMakespan::around(&seeded, recorded, &replay, &replayed)?;
    let busy = BusyTimes::of(recorded, &Summary::of(recorded), &seeded);
    let (prediction, diagnostics) = match seeded.typical {
        typical if typical.failed() => (None, typical.diagnostics),
        _ if noiseless.failed() => (None, noiseless.diagnostics),
        typical => {
            let trace = typical.trace.unwrap_or_default();
            (
                Some(compare(recorded, &replay, &trace, seeded.makespan, noiseless.summary.makespan, busy)),
                typical.diagnostics,
            )
        }
    };
    // Overrides of the recorded layout are judged apart, since one that repeats the recorded value is no change.
    let is_layout = |key: &str| replay.sets(key) && layout(model).iter().any(|fact| fact.0 == key);
    let others: Vec<&Override> = overrides.iter().filter(|change| !is_layout(&change.key)).collect();
    let mut case = Case {
        name: recorded.name.clone(),
        model: model.name().to_owned(),
        measured: recorded.makespan().unwrap_or_default().length(),
        likely: likely.filter(|_| prediction.is_some()),
        prediction,
        baselines: None,
        inferred_edges: 0,
        fitted: model.fitted(&fingerprint(recorded)),
        unlike: None,
        is_overridden: !others.is_empty(),
        notes: Vec::new(),
        diagnostics,
    };
    case.note_overrides(&others, &changed_layout(&replay, &as_recorded, &replayed));
    case.note_hardware(recorded, model)?;
    case.notes.extend(replay.caveats(&replayed, overrides));
    case.notes.extend(recorded.notes.iter().cloned());
    Ok(case)
}

impl Case {
    /// Notes what `--set` changed. A recording states its layout, so a change to that is certain to differ
    /// from the recorded run. Only the user knows whether any other setting does.
    fn note_overrides(&mut self, others: &[&Override], changed_layout: &[String]) {
        if !changed_layout.is_empty() {
            self.unlike = Some(Unlike::ChangedSetUp);
            self.notes.push(format!(
                "`--set` changed the set-up ({}), so the difference is not the model's error; `tickmesh compare` \
                 measures a change",
                changed_layout.join("; ")
            ));
        } else if !others.is_empty() {
            let flags: Vec<String> = others.iter().map(|change| change.origin.describe()).collect();
            self.notes.push(format!(
                "the set-up was changed by {}; unless the run was recorded that way, the error includes the effect \
                 of that change",
                flags.join(" ")
            ));
        }
    }

    fn note_hardware(&mut self, recorded: &Trace, model: &Model) -> Result<()> {
        let own = &recorded.origin.model;
        // A model that was fitted to the run describes its hardware, whatever it started from.
        if self.fitted.describes_hardware() {
            return Ok(());
        }
        if recorded.origin.cpu_simulator {
            self.unlike = Some(Unlike::CpuSimulator);
            self.notes
                .push("a model of a chip does not predict a CPU's threads, so no error is counted".into());
        } else if model::builtin(own).is_some() && model.is_another_chip_than(&Model::load(own)?) {
            self.unlike = Some(Unlike::OtherChip);
            self.notes.push(format!(
                "it ran on {own}, and the model {} is of another chip. The recorded layout and kernel times are kept, \
                 so the difference is neither the model's error nor that chip's speed",
                model.name()
            ));
        }
        Ok(())
    }
}

/// The keys that a recording can state, with their values.
fn layout(Model { cores, runtime, profiler, .. }: &Model) -> [(&'static str, String); 6] {
    [
        ("cores.clusters", cores.clusters.to_string()),
        ("runtime.kind", runtime.kind.to_string()),
        ("runtime.schedulers", runtime.schedulers.to_string()),
        ("runtime.ownership", runtime.ownership.to_string()),
        ("runtime.wiring", runtime.wiring.to_string()),
        ("profiler.level", profiler.level.to_string()),
    ]
}

/// Each recorded fact that `changed` contradicts, in words.
fn changed_layout(replay: &Replay, as_recorded: &Model, changed: &Model) -> Vec<String> {
    let mut changes = Vec::new();
    for ((key, recorded), (_, value)) in layout(as_recorded).into_iter().zip(layout(changed)) {
        if replay.sets(key) && value != recorded {
            changes.push(format!("{key} is {value}, and the run had {recorded}"));
        }
    }
    changes
}

fn compare(
    recorded: &Trace,
    replay: &Replay,
    replayed: &Trace,
    makespan: Spread,
    noiseless: Time,
    busy: BusyTimes,
) -> PredictedTimes {
    let pairs = starts(recorded, &|_| true)
        .into_iter()
        .zip(starts(replayed, &|task| replay.is_recorded(task)))
        .filter_map(|((index, a), (_, b))| Some((a?, b?, index)))
        .collect();
    let (start_error, parting, starts) =
        start_errors(recorded, pairs, recorded.makespan().unwrap_or_default().length());
    PredictedTimes { makespan, noiseless, start_error, parting, busy, starts }
}

/// From each task's measured start, its predicted one and its index: the median and the worst error, where the two
/// first part in a run of this length, and the pairs of starts.
fn start_errors(
    recorded: &Trace,
    mut pairs: Vec<(Time, Time, usize)>,
    length: Time,
) -> ([Time; 2], Option<Parting>, Vec<(Time, Time)>) {
    pairs.sort_unstable();
    let distance = |&(a, b, _): &(Time, Time, usize)| Time(a.0.abs_diff(b.0));
    let mut errors: Vec<Time> = pairs.iter().map(distance).collect();
    errors.sort_unstable();
    let limit = length.scaled(PARTING);
    let parting = pairs.iter().find(|pair| distance(pair) > limit).map(|&(measured, predicted, index)| {
        let task = &recorded.tasks[index];
        Parting {
            task: task.label(),
            rank: (recorded.layout.ranks > 1).then_some(task.rank),
            kernel: recorded.kernel_name(task).to_owned(),
            measured,
            predicted,
        }
    });
    let errors =
        [errors.get(errors.len() / 2), errors.last()].map(|error| error.copied().unwrap_or_default());
    (errors, parting, pairs.iter().map(|pair| (pair.0, pair.1)).collect())
}

/// When each rank's first kernel started. A replay does not know how far apart the ranks were launched.
pub(super) fn first_starts(trace: &Trace, is_recorded: &dyn Fn(&Task) -> bool) -> Vec<Time> {
    let mut starts = vec![Time(u64::MAX); trace.layout.ranks as usize];
    for row in trace.rows.iter().filter(|row| is_recorded(&trace.tasks[row.task as usize])) {
        let first = &mut starts[trace.tasks[row.task as usize].rank as usize];
        *first = row.start.min(*first);
    }
    starts
}

/// Each task's index and first start, rank by rank, which is the order that a replay keeps.
fn starts(trace: &Trace, is_recorded: &dyn Fn(&Task) -> bool) -> Vec<(usize, Option<Time>)> {
    let zeros = first_starts(trace, is_recorded);
    let spans = trace.task_spans().into_iter().zip(&trace.tasks);
    let mut starts: Vec<_> =
        spans.map(|(span, task)| Some(span?.start - zeros[task.rank as usize])).enumerate().collect();
    starts.retain(|&(index, _)| is_recorded(&trace.tasks[index]));
    starts.sort_by_key(|&(index, _)| trace.tasks[index].rank);
    starts
}
