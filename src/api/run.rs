//! Predicting one workload's latency.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::answer::{Answer, wrote_all};
use super::dump::{self, Dump};
use super::prediction::{Figures, Prediction};
use super::setup::{Setup, check_count};
use super::trace::Trace;
use super::view::{Drawing, View, check_outputs};
use super::workload::Workload;
use super::{schedule, what_if};
use crate::analysis::busy::BusyTimes;
use crate::analysis::study::assumed::Reliance;
use crate::analysis::study::uncertainty::{Likely, Varied};
use crate::analysis::study::variation::{FEWEST_RUNS, STEP_BUDGET, Variation};
use crate::analysis::study::{Paid, Prepared, VaryCosts, bottleneck, rings};
use crate::engine::Time;
use crate::error::{Error, Result};
use crate::report::prediction::GivenTimes;
use crate::report::{self, Preface, explanation, terminal};
use crate::sim::{self, Runs};
use crate::trace;

/// A run with more records than this is explained only on request, so that its memory stays flat.
const EXPLAINED_RECORDS: usize = 100_000;

/// A PyTorch trace is in memory already, so its replay is explained up to this many.
const EXPLAINED_STREAM_RECORDS: usize = 3_000_000;
/// The most runs with other costs that a single run gets without asking.
const LIKELY_RUNS: u64 = 16;

/// The steps that the runs which find a kernel's bottleneck may take together: unasked, and for an explanation.
const EASING_STEPS: [u64; 2] = [2 * STEP_BUDGET, 100 * STEP_BUDGET];

/// How [`run`] runs a workload.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The model, and the changes to it.
    pub setup: Setup,
    /// Adds the model's noise, drawn from this seed. By default there is no noise.
    pub seed: Option<u64>,
    /// Runs this many seeds, and reports medians and the median run. The default is one run, and
    /// further ones for its range; `Some(1)` is that run alone.
    pub runs: Option<u64>,
    /// Keeps the run's [`Trace`], whose memory grows with the run. An output file implies this.
    pub trace: bool,
    /// Explains a run of any size, and adds overhead metrics, waiting times and ring use by scope.
    pub explain: bool,
    /// Leaves out the extras that a short run gets by default: its critical path, and the further runs
    /// that give its range.
    pub brief: bool,
    /// Also ranks the changes that would make the workload faster, by simulating each.
    pub what_if: bool,
    /// Whether further runs vary the costs that are not exactly known, for a likely range and for `what_if`.
    pub vary_costs: VaryCosts,
    /// The tensors whose final values are wanted.
    pub dumps: Vec<Dump>,
    /// The files to write, as [`Prediction::write`] does. Their paths are checked before the run.
    pub outputs: Vec<PathBuf>,
    /// What the pictures among those files show.
    pub view: View,
}

/// Predicts a workload's latency, as `tickmesh run` does.
pub fn run(workload: &Workload, options: &RunOptions) -> Result<Prediction> {
    check_count("runs", options.runs.unwrap_or(1), 1..=1_000_000)?;
    check_outputs(&options.outputs)?;
    options.setup.runner.control.begin("preparing the workload", None)?;
    if let Some(schedule) = workload.schedule() {
        if !options.dumps.is_empty() {
            return Err(Error::new("--dump", "a wait-count schedule has no tensors"));
        }
        return schedule::run(schedule, &options.setup, options.seed, &options.outputs, &options.view);
    }
    let (experiment, recorded) = workload.experiment_and_recording(&options.setup)?;
    let prepared = experiment.prepare()?;
    let replay = match recorded {
        Some(recorded) => Some(Replay { recorded, departures: experiment.departures()? }),
        None => None,
    };
    let given = GivenTimes {
        reliance: if options.brief { None } else { Reliance::measure(&experiment, &prepared, options.seed)? },
        unmatched: experiment.unmatched_times(&prepared.model)?,
    };
    let mut prediction = predict(&prepared, replay.as_ref(), &given, options)?;
    prediction.drawing.write_all(&options.outputs, &options.view)?;
    let dumped = dump::write(&options.dumps, &prepared.program, &prediction.figures.tensors)?;
    if options.what_if
        && !prediction.failed()
        && let Some(ranking) = what_if::briefly(&experiment, options.seed, options.vary_costs)?
    {
        prediction.answer.text += &format!("\n{}", ranking.text);
        prediction.answer.json["what_if"] = ranking.json;
        prediction.figures.what_if = Some(ranking.case);
    }
    prediction.answer.text += &(wrote_all(&options.outputs) + &wrote_all(&dumped));
    Ok(prediction)
}

/// The recorded run that a prediction replays.
pub(super) struct Replay {
    recorded: Arc<trace::Trace>,
    /// How the replay's set-up was made to differ from the recorded one.
    departures: Vec<String>,
}

/// Simulates a prepared workload, and describes the result. It writes no file.
pub(super) fn predict(
    prepared: &Prepared,
    replay: Option<&Replay>,
    given: &GivenTimes,
    options: &RunOptions,
) -> Result<Prediction> {
    let (mut runs, variation) = simulate(prepared, options)?;
    let likely = likely(prepared, &runs, options)?;
    let unlimited_latency = unlimited_latency(prepared, &runs, options)?;
    find_bottlenecks(prepared, &mut runs, options)?;
    prepared.control().begin("explaining the run, and writing its files", None)?;
    let recorded = replay.map(|replay| &replay.recorded);
    let recorded_totals = recorded.map(|recorded| trace::Summary::of(recorded));
    let replayed = recorded.zip(recorded_totals.as_ref()).filter(|_| !runs.typical.failed());
    let facts = report::prediction::RunFacts {
        busy_times: replayed.map(|(run, totals)| BusyTimes::of(run, totals, &runs)).unwrap_or_default(),
        recorded_totals,
        name: recorded.map_or(&prepared.program.name, |recorded| &recorded.name),
        model: &prepared.model,
        runs: &runs,
        variation: variation.as_ref().filter(|_| runs.count == 1),
        likely,
        unlimited_latency,
        recorded: recorded.map(Arc::as_ref),
        departures: replay.map_or(&[], |replay| &replay.departures),
        setup_notes: &prepared.notes,
        given,
    };
    let diagnostics = runs.typical.diagnostics.clone();
    let mut answer = Answer::new(terminal::prediction(&facts), report::json::prediction(&facts), diagnostics);
    let (mut figures, preface) = (figures(&facts), Preface::of_prediction(&facts));
    let names = options.dumps.iter().map(|dump| dump.tensor.clone());
    figures.tensors = names.zip(std::mem::take(&mut runs.typical.tensors)).collect();
    figures.recorded = recorded.cloned().map(Trace);

    let predicted = runs.typical.trace.map(Arc::new);
    let titled = [("measured", recorded), ("predicted", predicted.as_ref())];
    let mut drawing = Drawing {
        runs: titled.into_iter().filter_map(|(title, run)| Some((title.to_owned(), run?.clone()))).collect(),
        summary: answer.text.clone(),
        preface,
    };
    // After a failure the diagnosis is what matters, so no explanation follows it unless one is asked for.
    let is_small = predicted.as_ref().is_some_and(|trace| trace.rows.len() <= EXPLAINED_RECORDS);
    let is_explained = options.explain || is_small && !answer.failed && !options.brief;
    answer.json["explanation"] = serde_json::Value::Null;
    if is_explained {
        explain(&mut answer, &drawing, options.explain);
    } else if !answer.failed && !options.brief {
        answer.text += "\n  `--explain` gives the critical path of a run this large.\n";
    }
    // The partial trace that an explanation needs would mislead a caller, so only a whole one is kept.
    if options.keeps_trace() {
        figures.trace = predicted.map(Trace);
    } else {
        drawing.runs.clear();
    }
    Ok(Prediction { answer, drawing, figures })
}

/// Makes the runs that were asked for, and then any further ones that show how far the times can move.
fn simulate(prepared: &Prepared, options: &RunOptions) -> Result<(Runs, Option<Variation>)> {
    let (count, control) = (options.runs.unwrap_or(1), prepared.control());
    let is_job = prepared.program.streams.job.is_some();
    let most_records = if is_job { EXPLAINED_STREAM_RECORDS } else { EXPLAINED_RECORDS };
    let explained_records =
        if options.explain { Some(usize::MAX) } else { (!options.brief).then_some(most_records) };
    let settings = sim::Options {
        trace: options.keeps_trace(),
        partial_trace: explained_records,
        dump: dump::tensors(&options.dumps, &prepared.program)?,
        ..prepared.options(options.seed.or((count > 1).then_some(0)))
    };
    control.begin("simulating", Some(count))?;
    let mut runs = sim::repeat(&prepared.program, &prepared.model, &settings, count, control)?;
    // A hang that a plain run would report must not hide because no seed happens to reach it.
    if count > 1 && !runs.typical.failed() && prepared.trial(None)?.failed() {
        let noiseless = sim::Options { seed: None, ..settings };
        runs = sim::repeat(&prepared.program, &prepared.model, &noiseless, 1, control)?;
    }
    // The times of a PyTorch trace are given, so noise would show nothing.
    let Some(further) = options.further_runs(&runs).filter(|_| !is_job) else { return Ok((runs, None)) };
    control.begin("repeating the run with noise", Some(0))?;
    let variation = Variation::measure(prepared, further)?;
    if let Some(trace) = &mut runs.typical.trace {
        trace.scatter = variation.scatter();
    }
    Ok((runs, Some(variation)))
}

/// Makes the further runs that show how far the model's own error can move the times.
fn likely(prepared: &Prepared, runs: &Runs, options: &RunOptions) -> Result<Likely> {
    let is_alone = options.brief || options.runs == Some(1);
    if runs.typical.failed() || is_alone && options.vary_costs != VaryCosts::Always {
        return Ok(Likely::Missing);
    }
    prepared.control().begin("varying the costs", Some(0))?;
    // Whoever asks for many runs can wait for a third as many more.
    let steps = runs.typical.steps;
    let budget =
        (STEP_BUDGET / 2).min(steps.saturating_mul(LIKELY_RUNS)).max(steps.saturating_mul(runs.count / 3));
    Likely::measure(&Varied::new(prepared, &Paid::by(&runs.typical)), options.vary_costs, budget)
}

/// Makes the further run that shows what a short run's stalls on full rings really cost.
fn unlimited_latency(prepared: &Prepared, runs: &Runs, options: &RunOptions) -> Result<Option<Time>> {
    let outcome = &runs.typical;
    let is_wanted = options.runs.is_none() && !options.brief && Variation::affordable_runs(outcome).is_some();
    if !is_wanted || outcome.failed() || outcome.back_pressure.is_empty() {
        return Ok(None);
    }
    prepared.control().begin("repeating the run with larger rings", Some(1))?;
    rings::unlimited_latency(prepared, options.seed)
}

/// Makes the further runs that show what bounds each kernel with a body.
fn find_bottlenecks(prepared: &Prepared, runs: &mut Runs, options: &RunOptions) -> Result<()> {
    let is_one_body = runs.typical.trace.as_ref().is_some_and(trace::Trace::is_one_body);
    let budget = match options.explain {
        // The median of several runs has a seed of its own, so no other run compares with it.
        _ if runs.typical.failed() || runs.count > 1 => return Ok(()),
        true => EASING_STEPS[1],
        false if is_one_body && options.runs.is_none() && !options.brief => EASING_STEPS[0],
        false => 0,
    };
    bottleneck::ease(prepared, &mut runs.typical, options.seed, budget)
}

fn figures(facts: &report::prediction::RunFacts) -> Figures {
    let (runs, outcome) = (facts.runs, &facts.runs.typical);
    let ranges = facts.ranges().filter(|_| !outcome.failed());
    let recorded = facts.recorded;
    Figures {
        name: facts.name.to_owned(),
        model: facts.model.name().to_owned(),
        latency: runs.latency.median,
        makespan: runs.makespan.median,
        ranges: ranges.map(|ranges| ranges.map(|range| [range.low, range.high])),
        likely_ranges: facts.likely_ranges(),
        orchestration: outcome.summary.orchestration,
        measured_makespan: recorded.map(|recorded| recorded.makespan().unwrap_or_default().length()),
        tasks: outcome.summary.tasks,
        digest: outcome.digest,
        seed: runs.seed,
        assumed_costs: outcome.assumed_costs.clone(),
        assumed_kernels: outcome.assumed_kernels.clone(),
        assumed_share: facts.assumed_share(),
        unmatched_times: facts.given.unmatched.clone(),
        notes: facts.notes(),
        ..Figures::default()
    }
}

/// Adds the critical path of each drawn run to the answer. With `is_full` the text has every table.
fn explain(answer: &mut Answer, drawing: &Drawing, is_full: bool) {
    let explained = explanation::of(&drawing.panels());
    answer.json["explanation"] = json!(explained.last().map(|(_, predicted)| predicted));
    if let [(_, measured), _] = &explained[..] {
        answer.json["measured_explanation"] = json!(measured);
    }
    answer.text += &explanation::terminal(&explained, is_full);
}

impl RunOptions {
    fn keeps_trace(&self) -> bool {
        self.trace || !self.outputs.is_empty()
    }

    /// How many more runs to make, to see how far this one's times can move.
    fn further_runs(&self, runs: &Runs) -> Option<u32> {
        // `compare` can judge a trace file only with its scatter, so such a file gets one at any size.
        let writes_trace = self.outputs.iter().any(|path| trace::Trace::is_file_name(path));
        let is_wanted = writes_trace || self.runs.is_none() && !self.brief;
        if !is_wanted || runs.typical.failed() {
            return None;
        }
        Variation::affordable_runs(&runs.typical).or(writes_trace.then_some(FEWEST_RUNS))
    }
}
