//! Taking out of the schedulers' costs what the simulated mechanisms add by themselves.
//!
//! A recorded step includes waits for shared cache lines, and an estimate has a bias of its own. So the
//! same estimate is made from replays, and each cost moves until the two agree.

use rayon::prelude::*;

use super::regression::Estimate;
use super::timeline::Timeline;
use super::{Finding, Fit, phases, reactions, threads};
use crate::analysis::replay::Replay;
use crate::error::Result;
use crate::trace::{Origin, Source, Trace};

/// The share of the difference that each round closes. The later ones average out the replays' noise.
const STEPS: [f64; 4] = [1.0, 1.0, 0.5, 0.33];
/// A round replays the runs until it has about this many rows, with at most [`MOST_SEEDS`] seeds.
const ROWS_PER_ROUND: usize = 10_000;
const MOST_SEEDS: usize = 4;

/// Estimates the costs as the runs show them. With `like`, it estimates just those that were found before.
pub(super) fn findings(timelines: &[Timeline], fit: &Fit, like: Option<&[Finding]>) -> Vec<Finding> {
    let mut findings = threads::findings(timelines, fit.base, like);
    findings.extend(
        phases::findings(timelines).chain(reactions::findings(timelines, fit.base.scheduler.dispatch.mean)),
    );
    findings
}

pub(super) fn correct(
    recorded: &[Finding],
    timelines: &[Timeline],
    replays: &[Replay],
    fit: &mut Fit,
) -> Result<()> {
    let rows: usize = timelines.iter().map(|timeline| timeline.runs.len()).sum();
    let seeds = (ROWS_PER_ROUND / rows.max(1)).clamp(1, MOST_SEEDS) as u64;
    let mut estimates: Vec<Estimate> = recorded.iter().map(|finding| finding.estimate).collect();
    for (round, step) in (0..).zip(STEPS).filter(|_| !recorded.is_empty()) {
        let (model, mut traces) = (fit.model(), Vec::new());
        for (replay, timeline) in replays.iter().zip(timelines) {
            let model = replay.model(&model)?;
            let run = |seed| Ok((as_recorded(replay.run(&model, seed)?, timeline), timeline.is_capture));
            let seeds: Vec<Option<u64>> = match timeline.trace.origin {
                Origin { source: Source::Simulated, seed: None, .. } => vec![None],
                _ => (round * seeds..(round + 1) * seeds).map(Some).collect(),
            };
            traces.extend(seeds.into_par_iter().map(run).collect::<Result<Vec<_>>>()?);
        }
        let timeline = |(trace, is_capture)| Timeline { is_capture, ..Timeline::new(trace) };
        let simulated: Vec<Timeline> =
            traces.iter().map(|(trace, is_capture)| timeline((trace, *is_capture))).collect();
        let replayed = findings(&simulated, fit, Some(recorded));
        for (wanted, estimate) in recorded.iter().zip(&mut estimates) {
            let Some(got) = replayed.iter().find(|finding| finding.key == wanted.key) else { continue };
            *estimate = moved(*estimate, wanted.estimate, got.estimate, step);
            fit.measured(wanted.key, Some(*estimate), wanted.evidence);
        }
    }
    Ok(())
}

/// Moves a cost that `got` one estimate from replays towards giving the `wanted` one. Waits that vary
/// add to the spread too.
fn moved(cost: Estimate, wanted: Estimate, got: Estimate, step: f64) -> Estimate {
    let variance =
        cost.spread * cost.spread + step * (wanted.spread * wanted.spread - got.spread * got.spread);
    Estimate {
        // The replays' estimate is uncertain too.
        margin: libm::hypot(wanted.margin, got.margin * libm::sqrt(step)),
        value: (cost.value + step * (wanted.value - got.value)).max(0.0),
        spread: libm::sqrt(variance.max(0.0)).min(wanted.spread),
        samples: cost.samples,
    }
}

/// Drops from a replay the kinds of record that the run lacks, so that both give the same evidence.
fn as_recorded(mut replayed: Trace, recorded: &Timeline) -> Trace {
    if recorded.trace.simpler.phases.iter().all(|phase| phase.thread.is_none()) {
        replayed.simpler.phases.clear();
    }
    if recorded.trace.tasks.iter().all(|task| task.submit.is_none()) {
        replayed.tasks.iter_mut().for_each(|task| task.submit = None);
    }
    if !recorded.has_stamps() {
        replayed.rows.iter_mut().for_each(|row| (row.dispatch, row.finish) = (None, None));
    }
    replayed
}
