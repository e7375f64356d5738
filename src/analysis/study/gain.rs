//! The latency that an edit saves, against runs of the same seeds with no change.

use super::{Change, Prepared, Seeds, Verdict, mean};
use crate::engine::Time;
use crate::error::Result;

/// The runs with no change.
pub(super) struct Reference {
    /// Its model has noise, so that each seed is another schedule.
    pub prepared: Prepared,
    pub seeds: Seeds,
    pub latencies: Vec<Time>,
    /// The simulated steps of one run.
    pub steps: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Gain {
    /// How much sooner the workload ends. A loss is negative.
    pub ns: f64,
    /// Its 95% interval.
    pub interval_ns: Option<[f64; 2]>,
    /// It is none for an estimate, which rests on no seed.
    pub change: Option<Change>,
    pub seeds: u32,
}

impl Reference {
    /// Runs the seeds, and gives nothing if one of them fails.
    pub fn new(mut prepared: Prepared, seeds: Seeds) -> Result<Option<Reference>> {
        let mut outcomes = prepared.trials(seeds)?;
        if outcomes.iter().all(|outcome| outcome.summary.latency == outcomes[0].summary.latency) {
            prepared = prepared.with_model(prepared.model.with_least_noise()?);
            outcomes = prepared.trials(seeds)?;
        }
        let latencies = outcomes.iter().map(|outcome| outcome.summary.latency).collect();
        let reference = Reference { prepared, seeds, latencies, steps: outcomes[0].steps };
        Ok(outcomes.iter().all(|outcome| !outcome.failed()).then_some(reference))
    }

    pub fn mean(&self) -> Time {
        mean(&self.latencies)
    }

    /// The gain that some runs show. Each comes as the position of its seed, and its latency.
    pub fn gain(&self, runs: impl Iterator<Item = (usize, Time)>) -> Option<Gain> {
        let pairs = runs.map(|(position, after)| (self.latencies[position], after));
        let (before, after): (Vec<Time>, Vec<Time>) = pairs.unzip();
        let change = (!after.is_empty()).then(|| Change::paired(&before, &after))?;
        // Whole picoseconds, as every other time has. Adding zero turns a negative zero into a plain one.
        let ns = |percent: f64| (-10.0 * percent * self.mean().ns()).round() / 1000.0 + 0.0;
        let interval_ns = change.interval.map(|[low, high]| [ns(high), ns(low)]);
        Some(Gain { ns: ns(change.percent), interval_ns, change: Some(change), seeds: after.len() as u32 })
    }
}

impl Gain {
    pub fn estimated(ns: f64) -> Gain {
        Gain { ns: (ns * 1000.0).round() / 1000.0, interval_ns: None, change: None, seeds: 0 }
    }

    /// What the runs conclude, where less than `threshold` percent counts as no change.
    pub fn verdict(&self, threshold: f64) -> Option<Verdict> {
        self.change.map(|change| change.verdict(threshold))
    }

    /// Whether no runs tell it from no gain at all.
    pub fn is_within_noise(&self) -> bool {
        !matches!(self.verdict(0.0), Some(Verdict::Faster | Verdict::Slower))
    }
}
