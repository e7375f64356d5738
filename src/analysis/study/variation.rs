//! How far the times of one schedule can move.
//!
//! A schedule is chaotic: a nanosecond more in one cost can send a task to another core, and move the
//! makespan by several percent. So one run, even with no noise, is one draw from a distribution.

use super::change::log_deviation;
use super::{Prepared, Seeds};
use crate::engine::Time;
use crate::error::Result;
use crate::sim::{Outcome, Spread};
use crate::trace::{Diagnostic, Scatter};

/// How many runs show the variation, and the fewest that are worth taking.
const MOST_RUNS: u64 = 20;
pub(crate) const FEWEST_RUNS: u32 = 5;

/// The steps that those runs may take together when nobody has asked for them. It keeps their cost
/// to a few tenths of a second.
pub(crate) const STEP_BUDGET: u64 = 2_000_000;

pub(crate) struct Variation {
    pub latency: Spread,
    pub makespan: Spread,
    pub scatter: Scatter,
    /// The seed of each run that did not finish, with its first error.
    pub failures: Vec<(u64, Diagnostic)>,
    /// Whether the runs had noise that the model lacks, so that their seeds do not repeat them.
    pub has_added_noise: bool,
    /// The seed of each run with a wait that outlasts the real runtime's timer.
    pub timeouts: Vec<u64>,
}

impl Variation {
    /// How many further runs like this one fit in [`STEP_BUDGET`]. It is none if too few do.
    pub fn affordable_runs(outcome: &Outcome) -> Option<u32> {
        let runs = (STEP_BUDGET / outcome.steps.max(1)).min(MOST_RUNS) as u32;
        (runs >= FEWEST_RUNS).then_some(runs)
    }

    /// Runs the first `count` seeds. A model with no noise of its own is given slight noise.
    pub fn measure(prepared: &Prepared, count: u32) -> Result<Variation> {
        // Two seeds show whether the model has any noise.
        let mut outcomes = trials(prepared, Seeds { first: 0, count: 2 })?;
        if outcomes[0].summary.latency == outcomes[1].summary.latency {
            return Variation::of_noiseless(prepared, count);
        }
        outcomes.extend(trials(prepared, Seeds { first: 2, count: count.saturating_sub(2) })?);
        Ok(Variation::of(&outcomes))
    }

    /// As [`Variation::measure`], for a model whose seeds are known to give one and the same time.
    pub fn of_noiseless(prepared: &Prepared, count: u32) -> Result<Variation> {
        let noisy = prepared.with_model(prepared.model.with_least_noise()?);
        Ok(Variation { has_added_noise: true, ..Variation::of(&trials(&noisy, Seeds { first: 0, count })?) })
    }

    /// From the runs of each seed from 0.
    fn of(outcomes: &[Outcome]) -> Variation {
        let (mut latencies, mut makespans) = (Vec::new(), Vec::new());
        let (mut failures, mut timeouts) = (Vec::new(), Vec::new());
        for (seed, outcome) in (0..).zip(outcomes) {
            if let Some(failure) = outcome.diagnostics.iter().find(|found| found.is_error()) {
                failures.push((seed, failure.clone()));
                continue;
            }
            timeouts.extend(outcome.has_timed_out().then_some(seed));
            latencies.push(outcome.summary.latency);
            makespans.push(outcome.summary.makespan);
        }
        let spread =
            |times: &[Time]| Spread::of(if times.is_empty() { vec![Time::ZERO] } else { times.to_vec() });
        let (latency, makespan) = (spread(&latencies), spread(&makespans));
        let mut scatter = Scatter {
            runs: latencies.len() as u32,
            latency: log_deviation(&latencies),
            makespan: log_deviation(&makespans),
            ..Scatter::default()
        };
        if failures.is_empty() {
            (scatter.latencies, scatter.makespans) = (latencies, makespans);
        }
        Variation { latency, makespan, scatter, failures, has_added_noise: false, timeouts }
    }

    /// The scatter, unless too few runs finished to give one.
    pub fn scatter(&self) -> Option<Scatter> {
        (self.scatter.runs > 1).then(|| self.scatter.clone())
    }
}

fn trials(prepared: &Prepared, seeds: Seeds) -> Result<Vec<Outcome>> {
    prepared.lower()?;
    prepared.control().extend(seeds.count.into());
    seeds.map(|seed| {
        let outcome = prepared.trial(Some(seed));
        prepared.control().advance();
        outcome
    })
}
