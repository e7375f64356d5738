//! The result of a run.

use std::path::Path;

use super::answer::{Answer, impl_result};
use super::trace::Trace;
use super::view::{Drawing, View};
use super::what_if::WhatIfCase;
use crate::engine::Time;
use crate::error::Result;

/// What [`run`](crate::run) or a [`Simulation`](crate::Simulation) predicts.
///
/// Over several runs, the latency and the makespan are medians, and all else is of the median run.
#[derive(Clone, Debug)]
pub struct Prediction {
    pub(super) answer: Answer,
    pub(super) drawing: Drawing,
    pub(super) figures: Figures,
}

/// The values that a prediction's accessors give.
#[derive(Clone, Debug, Default)]
pub(super) struct Figures {
    pub name: String,
    pub model: String,
    pub latency: Time,
    pub makespan: Time,
    /// The low and the high end of the latency's range, and then of the makespan's.
    pub ranges: Option<[[Time; 2]; 2]>,
    /// The same for their likely ranges.
    pub likely_ranges: Option<[[Time; 2]; 2]>,
    pub orchestration: Option<Time>,
    pub measured_makespan: Option<Time>,
    pub cycles_per_iteration: Option<f64>,
    pub tasks: u64,
    pub digest: u64,
    pub seed: Option<u64>,
    pub assumed_costs: Vec<&'static str>,
    pub assumed_kernels: Vec<String>,
    pub assumed_share: Option<f64>,
    pub unmatched_times: Vec<String>,
    pub notes: Vec<String>,
    pub trace: Option<Trace>,
    pub recorded: Option<Trace>,
    pub tensors: Vec<(String, Vec<f64>)>,
    pub what_if: Option<WhatIfCase>,
}

impl_result!(Prediction);

impl Prediction {
    /// The workload's name.
    pub fn name(&self) -> &str {
        &self.figures.name
    }

    /// The model's name.
    pub fn model(&self) -> &str {
        &self.figures.model
    }

    /// From the start of orchestration to the last completion. After a failure, it covers the part that ran.
    pub fn latency(&self) -> Time {
        self.figures.latency
    }

    /// From the first kernel's start to the last one's end. After a failure, it covers the part that ran.
    pub fn makespan(&self) -> Time {
        self.figures.makespan
    }

    /// The latency in nanoseconds. A run that stopped early has none.
    pub fn latency_ns(&self) -> Option<f64> {
        self.has_finished().then(|| self.latency().ns())
    }

    /// The makespan in nanoseconds. A run that stopped early has none.
    pub fn makespan_ns(&self) -> Option<f64> {
        self.has_finished().then(|| self.makespan().ns())
    }

    /// The range that holds the latency of 90% of runs with noise, if such runs were made.
    pub fn latency_range_ns(&self) -> Option<[f64; 2]> {
        self.figures.ranges.map(|[latency, _]| latency.map(Time::ns))
    }

    /// The range that holds the makespan of 90% of runs with noise, if such runs were made.
    pub fn makespan_range_ns(&self) -> Option<[f64; 2]> {
        self.figures.ranges.map(|[_, makespan]| makespan.map(Time::ns))
    }

    /// The range that should hold a measured latency nine times in ten, if the costs were varied. It covers
    /// the model's error as well as its noise.
    pub fn likely_latency_ns(&self) -> Option<[f64; 2]> {
        self.figures.likely_ranges.map(|[latency, _]| latency.map(Time::ns))
    }

    /// The same for the makespan.
    pub fn likely_makespan_ns(&self) -> Option<[f64; 2]> {
        self.figures.likely_ranges.map(|[_, makespan]| makespan.map(Time::ns))
    }

    /// From the start of orchestration to its end, on the slowest rank.
    pub fn orchestration_ns(&self) -> Option<f64> {
        self.figures.orchestration.map(Time::ns)
    }

    /// The makespan of the recorded run, if this replays one that finished.
    pub fn measured_makespan_ns(&self) -> Option<f64> {
        self.figures.measured_makespan.map(Time::ns)
    }

    /// The cycles that one iteration of the main loop takes, if the workload is a wait-count schedule.
    pub fn cycles_per_iteration(&self) -> Option<f64> {
        self.figures.cycles_per_iteration
    }

    /// How many kernels, dummies and allocations were submitted, on all ranks.
    pub fn tasks(&self) -> u64 {
        self.figures.tasks
    }

    /// A hash of which block ran where and when.
    pub fn digest(&self) -> u64 {
        self.figures.digest
    }

    /// The seed of the run, if it had noise.
    pub fn seed(&self) -> Option<u64> {
        self.figures.seed
    }

    /// The model keys that the run used, and whose values are guesses.
    pub fn assumed_costs(&self) -> &[&str] {
        &self.figures.assumed_costs
    }

    /// The kernels that ran with an assumed time.
    pub fn assumed_kernels(&self) -> &[String] {
        &self.figures.assumed_kernels
    }

    /// Of a graph with no timings: the share of the latency that would go if those kernels took no time.
    pub fn assumed_share(&self) -> Option<f64> {
        self.figures.assumed_share
    }

    /// The names in the files of [`Setup::times`](crate::Setup::times) that match no kernel.
    pub fn unmatched_times(&self) -> &[String] {
        &self.figures.unmatched_times
    }

    /// The caveats that a reader of these figures must be given.
    pub fn notes(&self) -> &[String] {
        &self.figures.notes
    }

    /// The predicted run, if the options asked for its trace or for an output file.
    pub fn trace(&self) -> Option<&Trace> {
        self.figures.trace.as_ref()
    }

    /// The recorded run, if this replays one.
    pub fn recorded_trace(&self) -> Option<&Trace> {
        self.figures.recorded.as_ref()
    }

    /// The final values of a tensor that the options dump, rank after rank.
    pub fn tensor(&self, name: &str) -> Option<&[f64]> {
        self.figures.tensors.iter().find(|(known, _)| known == name).map(|(_, values)| &values[..])
    }

    /// The changes that would make the workload faster, if the options asked for them.
    pub fn what_if(&self) -> Option<&WhatIfCase> {
        self.figures.what_if.as_ref()
    }

    /// Writes the run as [`Trace::write`] does. A picture of a replay also shows the recorded run.
    pub fn write(&self, path: impl AsRef<Path>, view: &View) -> Result<()> {
        self.drawing.write(path.as_ref(), view)
    }

    /// An unsafe wait-count schedule fails, but it still runs to its end.
    fn has_finished(&self) -> bool {
        !self.failed() || self.figures.cycles_per_iteration.is_some()
    }
}
