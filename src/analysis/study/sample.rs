//! What some runs of one experiment measured.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::prepared::Prepared;
use super::variation::Variation;
use super::{Paid, Seeds, mean};
use crate::analysis::{Cause, explain};
use crate::engine::Time;
use crate::error::Result;
use crate::trace::{Diagnostic, Scatter, Summary, Trace};

/// Tracing is slower than running, so only about this many tasks are traced for their explanation.
const EXPLAINED_TASKS: u64 = 200_000;

/// How many runs with slight noise measure the scatter of a model that has no noise of its own.
const SCATTER_RUNS: u32 = 10;

/// The time by which runs are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Metric {
    /// From the start of orchestration to the last completion.
    #[default]
    Latency,
    /// From the first kernel's start to the last one's end.
    Makespan,
    /// From the start of orchestration to its end, on the slowest rank.
    Orchestration,
}

impl Metric {
    pub(crate) const ALL: [Metric; 3] = [Metric::Latency, Metric::Makespan, Metric::Orchestration];

    pub(crate) fn name(self) -> &'static str {
        ["latency", "makespan", "orchestration"][self as usize]
    }

    /// This time of one run. It is zero if the run does not record it.
    pub(crate) fn of(self, summary: &Summary) -> Time {
        match self {
            Metric::Latency => summary.latency,
            Metric::Makespan => summary.makespan,
            Metric::Orchestration => summary.orchestration.unwrap_or_default(),
        }
    }

    /// The standard deviation of this metric's logarithm, and how many runs gave it. A scatter lacks
    /// the orchestration, so the latency stands in for that.
    pub(crate) fn error(self, scatter: &Scatter) -> (f64, u32) {
        (if self == Metric::Makespan { scatter.makespan } else { scatter.latency }, scatter.runs)
    }

    /// This metric's time under each of the seeds that gave a scatter.
    pub(crate) fn by_seed(self, scatter: &Scatter) -> &[Time] {
        match self {
            Metric::Latency => &scatter.latencies,
            Metric::Makespan => &scatter.makespans,
            Metric::Orchestration => &[],
        }
    }
}

/// Times are in picoseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sample {
    pub tasks: u64,
    /// One for each run.
    pub latency: Vec<Time>,
    pub makespan: Vec<Time>,
    #[serde(skip)]
    pub orchestration: Vec<Time>,
    /// The mean of the time that all cores spent in kernels.
    pub kernel_time: Time,
    /// The mean of each part of the critical path.
    pub components: BTreeMap<String, Time>,
    /// How far slight noise moves the times. It is measured only if all the runs took the same time.
    #[serde(skip)]
    pub scatter: Option<Scatter>,
    /// The first warning of each kind that a run gave.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
    /// A sentence for each other chip whose costs the runs paid.
    #[serde(skip)]
    pub borrowed: Vec<String>,
    #[serde(skip)]
    pub paid: Paid,
}

impl Sample {
    /// Runs every seed. A run that fails gives its diagnostics, with its seed.
    pub fn take(prepared: &Prepared, seeds: Seeds) -> Result<Result<Sample, Vec<Diagnostic>>> {
        prepared.lower()?;
        Sample::gather(prepared, seeds.map(|seed| run(prepared, seed, false))?)
    }

    /// As [`Sample::take`], with the critical path's components.
    pub fn explained(prepared: &Prepared, seeds: Seeds) -> Result<Result<Sample, Vec<Diagnostic>>> {
        prepared.lower()?;
        let first = run(prepared, seeds.first, true)?;
        let explained = match &first {
            Ok(run) => EXPLAINED_TASKS / run.summary.tasks.max(1),
            Err(diagnostics) => return Ok(Err(diagnostics.clone())),
        };
        let others = Seeds { first: seeds.first.wrapping_add(1), count: seeds.count.saturating_sub(1) };
        let others = others.map(|seed| run(prepared, seed, seed.wrapping_sub(seeds.first) < explained))?;
        Sample::gather(prepared, [first].into_iter().chain(others))
    }

    fn gather(
        prepared: &Prepared,
        runs: impl IntoIterator<Item = Result<Run, Vec<Diagnostic>>>,
    ) -> Result<Result<Sample, Vec<Diagnostic>>> {
        let runs = match runs.into_iter().collect::<Result<Vec<_>, _>>() {
            Ok(runs) => runs,
            Err(diagnostics) => return Ok(Err(diagnostics)),
        };
        // A hang that `run` would report must not hide because no seed happens to reach it.
        let noiseless = prepared.run(None, false)?;
        if noiseless.failed() {
            return Ok(Err(noiseless.diagnostics));
        }
        let mut sample = Sample::of(&runs.iter().map(|run| run.summary.clone()).collect::<Vec<_>>());
        sample.keep_warnings(runs.iter().flat_map(|run| &run.warnings));
        sample.paid = Paid::by(&noiseless);
        runs.iter().for_each(|run| sample.paid.add(&run.paid));
        let borrowed = prepared.model.borrowed(&noiseless.used_costs).into_iter();
        let name = prepared.model.chip_name();
        sample.borrowed = borrowed
            .map(|(chip, keys)| format!("{name} borrows these costs from {chip}: {}", keys.join(", ")))
            .collect();
        sample.average(runs.into_iter().filter_map(|run| run.components).collect());
        if sample.is_one_schedule() {
            sample.scatter = Variation::of_noiseless(prepared, SCATTER_RUNS)?.scatter();
        }
        Ok(Ok(sample))
    }

    pub fn recorded(traces: &[Arc<Trace>]) -> Sample {
        let mut sample = Sample::of(&traces.iter().map(|trace| Summary::of(trace)).collect::<Vec<_>>());
        sample.keep_warnings(traces.iter().flat_map(|trace| &trace.diagnostics));
        sample.average(traces.iter().map(|trace| components(trace)).collect());
        if let [trace] = traces
            && let Some(mut scatter) = trace.scatter.clone()
        {
            // A run with a seed asks about that draw, and not about its set-up.
            if trace.origin.seed.is_some() {
                (scatter.latencies, scatter.makespans) = (Vec::new(), Vec::new());
            }
            sample.scatter = Some(scatter);
        }
        sample
    }

    /// Whether all its runs took the same time, so that they say nothing of how far that can move.
    pub fn is_one_schedule(&self) -> bool {
        self.latency.iter().all(|latency| Some(latency) == self.latency.first())
    }

    /// Words the sample's warnings as notes for a case.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().map(|warning| format!("warning[{}]: {}", warning.kind(), warning.message()))
    }

    fn keep_warnings<'a>(&mut self, warnings: impl Iterator<Item = &'a Diagnostic>) {
        for warning in warnings {
            if self.warnings.iter().all(|known| known.kind() != warning.kind()) {
                self.warnings.push(warning.clone());
            }
        }
    }

    fn of(summaries: &[Summary]) -> Sample {
        Sample {
            tasks: summaries.first().map_or(0, |summary| summary.tasks),
            latency: summaries.iter().map(|summary| summary.latency).collect(),
            makespan: summaries.iter().map(|summary| summary.makespan).collect(),
            orchestration: summaries.iter().map(|summary| Metric::Orchestration.of(summary)).collect(),
            kernel_time: mean(
                &summaries.iter().map(|summary| summary.core_busy.into_iter().sum()).collect::<Vec<_>>(),
            ),
            ..Sample::default()
        }
    }

    fn average(&mut self, runs: Vec<Components>) {
        for &name in runs.iter().flat_map(BTreeMap::keys) {
            let times =
                || runs.iter().map(|run| run.get(name).copied().unwrap_or_default()).collect::<Vec<_>>();
            self.components.entry(name.to_owned()).or_insert_with(|| mean(&times()));
        }
    }

    pub fn times(&self, metric: Metric) -> &[Time] {
        match metric {
            Metric::Latency => &self.latency,
            Metric::Makespan => &self.makespan,
            Metric::Orchestration => &self.orchestration,
        }
    }
}

type Components = BTreeMap<&'static str, Time>;

/// A run that finished.
struct Run {
    summary: Summary,
    components: Option<Components>,
    warnings: Vec<Diagnostic>,
    paid: Paid,
}

fn run(prepared: &Prepared, seed: u64, is_explained: bool) -> Result<Result<Run, Vec<Diagnostic>>> {
    let outcome = if is_explained { prepared.partly_traced(seed) } else { prepared.run(Some(seed), false) }?;
    prepared.control().advance();
    let (has_failed, paid) = (outcome.failed(), Paid::by(&outcome));
    let diagnostics = outcome.diagnostics.into_iter().map(|found| found.with("seed", seed)).collect();
    if has_failed {
        return Ok(Err(diagnostics));
    }
    let components = outcome.trace.as_ref().map(components);
    Ok(Ok(Run { summary: outcome.summary, components, warnings: diagnostics, paid }))
}

fn components(trace: &Trace) -> Components {
    let path = explain(trace).latency;
    let name = if trace.executions.is_empty() { Cause::name } else { Cause::name_on_streams };
    Cause::ALL.into_iter().map(|cause| (name(cause), path.get(cause))).collect()
}
