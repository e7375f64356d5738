//! What `run` has to say about a prediction, whether as text or as JSON.

use crate::analysis::busy::BusyTimes;
use crate::analysis::study::assumed::Reliance;
use crate::analysis::study::uncertainty::Likely;
use crate::analysis::study::variation::Variation;
use crate::engine::Time;
use crate::model::{EDIT_PREFIX, Model};
use crate::sim::{Runs, Spread};
use crate::trace::{Summary, Trace};

/// Past this error, a model does not describe the set-up that a capture was taken on.
const FAR: f64 = 0.05;
/// This is the same bound for the orchestrator's time, which can be far off while the makespan is right.
const FAR_ORCHESTRATION: f64 = 0.25;

pub(crate) struct RunFacts<'a> {
    pub name: &'a str,
    pub model: &'a Model,
    pub runs: &'a Runs,
    /// How far a single run's times move under noise, if that was measured.
    pub variation: Option<&'a Variation>,
    /// How far the model's own error can move them.
    pub likely: Likely,
    /// The latency with rings that never fill, if some did and that was tried.
    pub unlimited_latency: Option<Time>,
    /// The run that this one replays.
    pub recorded: Option<&'a Trace>,
    /// Its totals. They take a pass over all its tasks, so they are added up once.
    pub recorded_totals: Option<Summary>,
    /// The threads' busy times beside the recorded ones, if this replays a run to its end.
    pub busy_times: BusyTimes,
    /// How the replay's set-up was made to differ from that run's.
    pub departures: &'a [String],
    /// What else a reader must know about the set-up.
    pub setup_notes: &'a [String],
    pub given: &'a GivenTimes,
}

/// What is known of the kernel times that were given by name, or else assumed.
#[derive(Default)]
pub(crate) struct GivenTimes {
    pub reliance: Option<Reliance>,
    /// The names that were given a time and match no kernel.
    pub unmatched: Vec<String>,
}

/// A range that holds 90% of some runs with noise. It is widened to hold the reported time too.
#[derive(Clone, Copy)]
pub(crate) struct Range {
    pub low: Time,
    pub high: Time,
    pub runs: u64,
}

impl RunFacts<'_> {
    /// The ranges of the latency and of the makespan.
    pub fn ranges(&self) -> Option<[Range; 2]> {
        let own = [self.runs.latency, self.runs.makespan];
        let (spreads, runs): ([Spread; 2], u64) = match self.variation {
            Some(noisy) if noisy.scatter().is_some() => {
                ([noisy.latency, noisy.makespan], noisy.scatter.runs.into())
            }
            _ if self.runs.count > 1 => (own, self.runs.count),
            _ => return None,
        };
        Some([0, 1].map(|metric| Range {
            low: spreads[metric].low.min(own[metric].median),
            high: spreads[metric].high.max(own[metric].median),
            runs,
        }))
    }

    /// The ranges that should hold a measured latency, and a measured makespan, nine times in ten.
    pub fn likely_ranges(&self) -> Option<[[Time; 2]; 2]> {
        let own = [self.runs.latency, self.runs.makespan].map(|spread| [spread.median; 2]);
        self.likely.ranges(self.ranges().map_or(own, |ranges| ranges.map(|range| [range.low, range.high])))
    }

    /// The recorded run's totals, if a difference from them is the model's error.
    pub fn reference(&self) -> Option<&Summary> {
        let is_comparable = |trace: &&Trace| self.departures.is_empty() && !trace.origin.cpu_simulator;
        self.recorded.filter(is_comparable).and(self.recorded_totals.as_ref())
    }

    /// The share of the latency that would go if the kernels with assumed times took none.
    pub fn assumed_share(&self) -> Option<f64> {
        self.given
            .reliance
            .as_ref()
            .filter(|_| !self.runs.typical.failed())?
            .share_of(self.runs.latency.median)
    }

    /// The costs that the run paid and that were taken on another chip, by that chip's name.
    pub fn borrowed_costs(&self) -> Vec<(&str, Vec<&'static str>)> {
        self.model.borrowed(&self.runs.typical.used_costs)
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.recorded.map_or(Vec::new(), |trace| trace.notes.clone());
        let others: Vec<_> = self.setup_notes.iter().filter(|note| !notes.contains(note)).cloned().collect();
        notes.extend(others);
        if self.runs.typical.failed() {
            return notes;
        }
        if let Some(failures) = self.failures_with_noise() {
            notes.push(failures);
        } else if self.ranges().is_none() && !self.replays_a_job() {
            notes.push(
                "this is one schedule, and another can differ by several percent; `--runs 10` gives its range"
                    .to_owned(),
            );
        }
        notes.extend(self.timeouts());
        notes.extend(self.harmless_stalls());
        if !self.departures.is_empty() {
            notes.push(format!(
                "this run has {}, and the recorded one did not, so their difference is not the model's error; `tickmesh compare` judges a change",
                self.departures.join(" and ")
            ));
        }
        notes.extend(self.orchestrator_disagreement());
        notes.extend(self.reference().and_then(|measured| self.makespan_disagreement(measured)));
        notes
    }

    /// Those of the notes that say that the prediction is wrong, or that the run may fail.
    pub fn warnings(&self) -> Vec<String> {
        let makespan = self.reference().and_then(|measured| self.makespan_disagreement(measured));
        let warnings =
            [self.failures_with_noise(), self.timeouts(), self.orchestrator_disagreement(), makespan];
        warnings.into_iter().flatten().collect()
    }

    fn failures_with_noise(&self) -> Option<String> {
        let variation = self.variation?;
        let ((seed, failure), failed) = (variation.failures.first()?, variation.failures.len());
        let example = match variation.has_added_noise {
            true => "The model has no noise of its own, so no `--seed` repeats them. One".to_owned(),
            false => format!("`--seed {seed}` repeats one, which"),
        };
        Some(format!(
            "this schedule finishes, but {failed} of {} runs with noise do not. {example} ends in `{}`: {}",
            failed + variation.scatter.runs as usize,
            failure.kind(),
            failure.message().replace("\n  ", " ")
        ))
    }

    /// An orchestrator that is ahead of the cores stalls on a full ring, and the critical path passes through those
    /// stalls, though without them it would only wait elsewhere.
    fn harmless_stalls(&self) -> Option<String> {
        let (outcome, unlimited) = (&self.runs.typical, self.unlimited_latency?);
        let stalled = outcome.back_pressure.iter().map(|pressure| pressure.stalled).max()?;
        (outcome.summary.latency - unlimited < stalled.scaled(0.5)).then(|| {
            format!(
                "the ring stalls cost less than they seem to: with rings that never fill, the latency is {unlimited}"
            )
        })
    }

    /// Whether this replays a PyTorch trace.
    pub fn replays_a_job(&self) -> bool {
        self.recorded.is_some_and(|trace| trace.job.is_some())
    }

    /// Says how many noisy runs the real runtime would have given up on, unless this run warns of it itself.
    fn timeouts(&self) -> Option<String> {
        let (seeds, runs) = match self.variation {
            Some(noisy) => (&noisy.timeouts, noisy.scatter.runs.into()),
            None => (&self.runs.timeouts, self.runs.count),
        };
        let first = seeds.first().filter(|_| self.runs.typical.failure_on_chip().is_none())?;
        Some(format!(
            "in {} of {runs} runs with noise, as with seed {first}, a wait outlasts the real runtime's timer",
            seeds.len()
        ))
    }

    fn orchestrator_disagreement(&self) -> Option<String> {
        // An edit may have given the orchestrator other work than was recorded.
        let is_edited = self.departures.iter().any(|change| change.starts_with(EDIT_PREFIX));
        let is_comparable = self.recorded.is_some_and(|trace| !trace.origin.cpu_simulator && !is_edited);
        let recorded = self.recorded_totals.as_ref().filter(|_| is_comparable)?;
        // Waits follow the kernels, so the time at work is the better measure where there is one.
        let (predicted, took) = match self.busy_times.orchestrator {
            Some(busy) => (busy.predicted, busy.measured),
            None => (self.runs.typical.summary.orchestration?, recorded.orchestration?),
        };
        (predicted.error_from(took).abs() > FAR_ORCHESTRATION).then(|| {
            format!("the recorded orchestrator took {took}, so trust no conclusion that rests on its pace")
        })
    }

    fn makespan_disagreement(&self, measured: &Summary) -> Option<String> {
        if let Some(job) = self.recorded.and_then(|trace| trace.job.as_ref()) {
            let is_far = self.runs.latency.median.error_from(measured.latency).abs() > FAR;
            let note = "the prediction is far from what was recorded; `tickmesh calibrate` fits the launch costs to it";
            return (is_far && job.holes.is_none()).then(|| note.to_owned());
        }
        // One schedule may be far off by luck, so the median of the noisy runs must be too.
        let typical = self
            .variation
            .filter(|noisy| noisy.scatter().is_some())
            .map_or(self.runs.makespan, |noisy| noisy.makespan);
        let is_far = |spread: Spread| spread.median.error_from(measured.makespan).abs() > FAR;
        (is_far(self.runs.makespan) && is_far(typical)).then(|| {
            "the prediction is far from what was recorded. Costs belong to a set-up (runtime build, profiling \
             level): `tickmesh calibrate` fits a model to this one"
                .to_owned()
        })
    }
}
