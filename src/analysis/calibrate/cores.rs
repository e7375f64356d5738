//! The cores' costs, each from the rows that show it alone.

use super::Fit;
use super::regression::{self, Estimate};
use super::timeline::{CoreTurn, Timeline};
use crate::engine::Time;

pub(super) fn fit(timelines: &[Timeline], fit: &mut Fit) {
    let gather = |time: &dyn Fn(&CoreTurn) -> Option<Time>| {
        let ungated = timelines.iter().flat_map(|timeline| {
            timeline.runs.iter().filter(|run| !timeline.is_gated(run.row) && !timeline.came_early(run.row))
        });
        regression::mean(&ungated.filter_map(time).map(|time| time.0 as f64).collect::<Vec<_>>())
    };
    // With no dispatch stamps, the core's own note of when it saw the task is the nearest thing.
    let has_stamps = timelines.iter().any(Timeline::has_stamps);
    let (posted, from) = match has_stamps {
        true => ((|run| run.row.dispatch) as fn(&CoreTurn) -> Option<Time>, "dispatch"),
        false => ((|run| run.row.receive) as fn(&CoreTurn) -> Option<Time>, "receipt"),
    };
    let warm = gather(&|run| {
        posted(run)
            .filter(|&at| run.previous.is_some_and(|previous| previous.end <= at))
            .map(|at| run.row.start - at)
    });
    fit.measured("cores.start", warm, &format!("{from} to start on a warm idle core"));

    let start = warm.map_or(fit.base.cores.start.mean.0 as f64, |warm| warm.value);
    let first = gather(&|run| posted(run).filter(|_| run.previous.is_none()).map(|at| run.row.start - at));
    let cold = first.map(|first| {
        let value = (first.value - start).max(0.0);
        Estimate { value, spread: first.spread * (first.value / value.max(first.value / 2.0)), ..first }
    });
    fit.measured("cores.cold_start", cold, &format!("a core's first {from} to start, less `start`"));

    // A row posted just before the previous end is delayed by `start`, so it says nothing about `pickup`.
    let lead = Time((2.0 * start) as u64);
    let pickup = gather(&|run| {
        run.previous
            .filter(|previous| run.row.dispatch.is_some_and(|at| at + lead < previous.end))
            .map(|previous| run.row.start - previous.end)
    });
    fit.measured("cores.pickup", pickup, "end to the start of a pending row");
}
