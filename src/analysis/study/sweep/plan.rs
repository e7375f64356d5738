//! What defines a sweep, and what its points give.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::grid::Grid;
use crate::analysis::study::change::log_deviation;
use crate::analysis::study::{Experiment, Seeds, Setting, mean};
use crate::engine::{Time, mix};
use crate::error::Result;
use crate::sim::Outcome;
use crate::trace::Summary;

/// The version of the journal's format.
pub(super) const VERSION: u64 = 1;

/// All that defines a sweep. Two equal plans give the same results, so their journals can be joined.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Plan {
    version: u64,
    pub workload: String,
    pub grid: Grid,
    /// None for one run with no noise.
    pub seeds: Option<Seeds>,
    fingerprint: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Point {
    Finished(Totals),
    /// `kind` is a diagnostic's, or `bad_input` where the settings were refused.
    Failed {
        kind: String,
        message: String,
    },
}

/// Medians over the seeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Totals {
    pub tasks: u64,
    pub latency: Time,
    /// The least and the greatest latency.
    pub range: [Time; 2],
    pub makespan: Time,
    pub orchestration: Time,
    pub ring_stall: Time,
    /// The standard deviation of the latency's logarithm, if the seeds gave several latencies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scatter: Option<f64>,
    /// Why the real chip would not run this point as it was simulated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Results {
    pub plan: Plan,
    pub points: BTreeMap<usize, Point>,
}

impl Plan {
    /// Refuses a sweep that has no valid point, such as one over a misspelt key.
    pub fn new(experiment: &Experiment, grid: Grid, seeds: Option<Seeds>) -> Result<Plan> {
        let prepare = |index| experiment.with(&grid.point(index))?.prepare();
        let control = &experiment.runner.control;
        if !(1..grid.len()).take(10_000).any(|index| control.is_cancelled() || prepare(index).is_ok()) {
            prepare(0)?;
        }
        let models = grid.axes().iter().filter(|axis| axis.key == "model").flat_map(|axis| &axis.values);
        let others = models.filter_map(|model| experiment.with(&[Setting::new("model", model)]).ok());
        let fingerprint =
            others.map(|experiment| experiment.fingerprint()).fold(experiment.fingerprint(), mix);
        Ok(Plan { version: VERSION, workload: experiment.name().to_owned(), grid, seeds, fingerprint })
    }
}

impl Point {
    pub fn totals(&self) -> Option<&Totals> {
        match self {
            Point::Finished(totals) => Some(totals),
            Point::Failed { .. } => None,
        }
    }
}

impl Totals {
    pub(super) fn of(outcomes: &[Outcome]) -> Totals {
        let sorted = |time: fn(&Summary) -> Time| {
            let mut times: Vec<_> = outcomes.iter().map(|outcome| time(&outcome.summary)).collect();
            times.sort_unstable();
            times
        };
        let median = |time| mean(&sorted(time)[(outcomes.len() - 1) / 2..=outcomes.len() / 2]);
        let latencies = sorted(|summary| summary.latency);
        Totals {
            tasks: outcomes[0].summary.tasks,
            latency: median(|summary| summary.latency),
            range: [latencies[0], latencies[latencies.len() - 1]],
            makespan: median(|summary| summary.makespan),
            orchestration: median(|summary| summary.orchestration.unwrap_or_default()),
            ring_stall: median(Summary::ring_stall),
            scatter: Some(log_deviation(&latencies)).filter(|&scatter| scatter > 0.0),
            caveat: None,
        }
    }
}
