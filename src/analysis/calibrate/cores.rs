//! The cores' costs, each from the rows that show it alone.

use super::regression::{self, Estimate, Observation, Sample};
use super::timeline::{CoreTurn, Timeline};
use super::{Fit, profiler};
use crate::engine::Time;

/// The profiler's part in a start is also in a pickup, which has its write-back too.
const KEYS: [&str; 4] = ["cores.start", "cores.pickup", "profiler.start", "profiler.record"];

pub(super) fn fit(timelines: &[Timeline], fit: &mut Fit) {
    // With no dispatch stamps, the core's own note of when it saw the task is the nearest thing.
    let has_stamps = timelines.iter().any(Timeline::has_stamps);
    let (posted, from) = match has_stamps {
        true => ((|run| run.row.dispatch) as fn(&CoreTurn) -> Option<Time>, "dispatch"),
        false => ((|run| run.row.receive) as fn(&CoreTurn) -> Option<Time>, "receipt"),
    };
    let warm = |run: &CoreTurn| {
        let posted = posted(run).filter(|&at| run.previous.is_some_and(|previous| previous.end <= at));
        posted.map(|at| run.row.start - at)
    };
    let prior = KEYS.map(|key| fit.cost(key));
    let starts: Vec<f64> =
        timelines.iter().flat_map(|timeline| times(timeline, &warm)).map(|(_, time)| time).collect();
    let whole_start = if starts.is_empty() { prior[0] + prior[2] } else { regression::median(starts) };
    // A row posted just before the previous end is delayed by `start`, so it says nothing about `pickup`.
    let lead = Time((2.0 * whole_start) as u64);
    let pickup = |run: &CoreTurn| {
        let previous =
            run.previous.filter(|previous| run.row.dispatch.is_some_and(|at| at + lead < previous.end));
        previous.map(|previous| run.row.start - previous.end)
    };
    let mut sample = Sample::default();
    for timeline in timelines {
        let profiled = profiler::count(timeline, "profiler.start");
        let starts = times(timeline, &warm)
            .map(|(kernel, time)| (kernel, Observation { counts: [1.0, 0.0, profiled, 0.0], time }));
        let pickups = times(timeline, &pickup)
            .map(|(kernel, time)| (kernel, Observation { counts: [0.0, 1.0, profiled, profiled], time }));
        sample.add_run(starts.chain(pickups).collect(), timeline.is_capture);
    }
    let estimates = sample.fit(prior, KEYS.map(|key| profiler::can_tell(timelines, key)));
    let to_start = format!("{from} to start on a warm idle core");
    let evidence = [&to_start, "end to the start of a pending row", profiler::EVIDENCE, profiler::EVIDENCE];
    for ((key, estimate), evidence) in KEYS.into_iter().zip(estimates).zip(evidence) {
        fit.measured(key, estimate, evidence);
    }

    let first = |run: &CoreTurn| posted(run).filter(|_| run.previous.is_none()).map(|at| run.row.start - at);
    let (mut firsts, profiling) = (Vec::new(), fit.cost("profiler.start"));
    for timeline in timelines {
        let profiling = profiling * profiler::count(timeline, "profiler.start");
        firsts.extend(times(timeline, &first).map(|(_, time)| time - profiling));
    }
    let cold = regression::mean(&firsts).map(|first| {
        let value = (first.value - fit.cost("cores.start")).max(0.0);
        Estimate { value, spread: first.spread * (first.value / value.max(first.value / 2.0)), ..first }
    });
    fit.measured("cores.cold_start", cold, &format!("a core's first {from} to start, less `start`"));
}

/// A time from each row that was not staged early, in picoseconds, with the row's kernel.
fn times(timeline: &Timeline, time: &dyn Fn(&CoreTurn) -> Option<Time>) -> impl Iterator<Item = (u32, f64)> {
    let ungated =
        timeline.runs.iter().filter(|run| !timeline.is_gated(run.row) && !timeline.came_early(run.row));
    ungated.filter_map(move |run| Some((timeline.kernel_of(run.row), time(run)?.0 as f64)))
}
