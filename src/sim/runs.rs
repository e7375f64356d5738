//! The same simulation under several seeds, in parallel.

use super::control::Control;
use super::parallel::map_in_parallel;
use super::{Options, Outcome};
use crate::engine::Time;
use crate::error::Result;
use crate::model::Model;
use crate::workload::Program;

/// A median, and the range that holds 90% of the values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Spread {
    pub low: Time,
    pub median: Time,
    pub high: Time,
}

impl Spread {
    /// Takes the percentiles by nearest rank, so that each is the time of an actual run. `times` must not be empty.
    pub fn of(mut times: Vec<Time>) -> Spread {
        times.sort_unstable();
        let tail = times.len() / 20;
        Spread { low: times[tail], median: times[(times.len() - 1) / 2], high: times[times.len() - 1 - tail] }
    }
}

/// What several seeds gave.
pub(crate) struct Runs {
    pub count: u64,
    pub latency: Spread,
    pub makespan: Spread,
    /// The median of the scheduler threads' time at work, if the runtime has them.
    pub scheduler_busy: Option<Time>,
    /// The first run that failed, or else the one with the median makespan.
    pub typical: Outcome,
    /// The seed of the typical run.
    pub seed: Option<u64>,
    /// Of several seeds, those that finished only after a wait that the real runtime would not sit out.
    pub timeouts: Vec<u64>,
}

/// What is kept of each seed until the typical one is known.
struct Brief {
    latency: Time,
    makespan: Time,
    scheduler_busy: Option<Time>,
    has_failed: bool,
    has_timed_out: bool,
}

/// Runs `count` seeds in a row from the one in `options`, and counts each as a step of `control`.
/// Several seeds share one lowered program, and a single run streams.
pub(crate) fn repeat(
    program: &Program,
    model: &Model,
    options: &Options,
    count: u64,
    control: &Control,
) -> Result<Runs> {
    let seed = |index: u64| options.seed.map(|seed| seed.wrapping_add(index));
    let run = |index, options: &Options| {
        super::run(program, model, &Options { seed: seed(index), ..options.clone() })
    };
    if count <= 1 {
        let typical = run(0, options)?;
        control.advance();
        let (latency, makespan) =
            (Spread::of(vec![typical.summary.latency]), Spread::of(vec![typical.summary.makespan]));
        let scheduler_busy = typical.summary.scheduler_busy;
        return Ok(Runs {
            count: 1,
            latency,
            makespan,
            scheduler_busy,
            typical,
            seed: options.seed,
            timeouts: Vec::new(),
        });
    }
    program.lower(&|| control.check())?;
    let untraced = Options { trace: false, partial_trace: None, skip_advice: true, ..options.clone() };
    let results = map_in_parallel(count as usize, &|index| {
        let outcome = run(index as u64, &untraced)?;
        control.advance();
        Ok(Brief {
            latency: outcome.summary.latency,
            makespan: outcome.summary.makespan,
            scheduler_busy: outcome.summary.scheduler_busy,
            has_failed: outcome.failed(),
            has_timed_out: outcome.has_timed_out(),
        })
    })?;
    let latency = Spread::of(results.iter().map(|result| result.latency).collect());
    let makespan = Spread::of(results.iter().map(|result| result.makespan).collect());
    let index = results
        .iter()
        .position(|result| result.has_failed)
        .or_else(|| results.iter().position(|result| result.makespan == makespan.median));
    let index = index.unwrap_or_default() as u64;
    let timed_out = (0..).zip(&results).filter(|(_, result)| result.has_timed_out);
    let timeouts = timed_out.filter_map(|(index, _)| seed(index)).collect();
    let busy_times: Option<Vec<Time>> = results.iter().map(|result| result.scheduler_busy).collect();
    let scheduler_busy = busy_times.map(|times| Spread::of(times).median);
    Ok(Runs {
        count,
        latency,
        makespan,
        scheduler_busy,
        typical: run(index, options)?,
        seed: seed(index),
        timeouts,
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use super::*;
    use crate::error::Error;
    use crate::formats::scenario::Scenario;

    #[test]
    fn an_error_from_progress_is_not_lost_in_the_search_for_advice() {
        let scenario = Scenario::load("faults/scope-deadlock").unwrap();
        let model = scenario.model().unwrap();
        // The run is too short to report twice, so the second report is the start of a further run.
        let reports = AtomicU64::new(0);
        let progress = move |_, _| match reports.fetch_add(1, SeqCst) {
            1 => Err(Error::new("caller", "stop")),
            _ => Ok(()),
        };
        let options = Options { progress: Some(Arc::new(progress)), ..Options::default() };
        let ended = repeat(&scenario.compile(&model).unwrap(), &model, &options, 1, &Control::default());
        assert_eq!(ended.err(), Some(Error::new("caller", "stop")));
    }
}
