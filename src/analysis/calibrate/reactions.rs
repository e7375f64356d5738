//! How soon a task gets going once it is ready.
//!
//! Each of these times holds other costs beside the one that it is to give, and only a replay can
//! take those out.

use std::collections::BTreeMap;

use super::Finding;
use super::regression::{self, Estimate};
use super::timeline::Timeline;
use crate::engine::Time;

/// Page faults have taken about 10 us. A dispatch that is later still has waited for something else.
const LONGEST_REACTION: Time = Time::from_us(12);
const FEWEST_SAMPLES: usize = 5;

pub(super) fn findings(timelines: &[Timeline], dispatch: Time) -> impl Iterator<Item = Finding> {
    let (mut gates, mut doorbells) = (Vec::new(), Vec::new());
    for timeline in timelines {
        let staged = staged_starts(timeline);
        gates.extend(staged.values().map(|starts| starts[0]));
        let wide = staged.values().filter(|starts| starts.len() >= 4);
        doorbells
            .extend(wide.map(|starts| (starts[starts.len() - 1] - starts[0], starts.len() as f64 - 1.0)));
    }
    let firsts: Vec<f64> =
        timelines.iter().flat_map(|timeline| first_dispatches(timeline, dispatch)).collect();
    let doorbell = regression::ratio(&doorbells).filter(|_| doorbells.len() >= 3);
    [
        (
            "cores.gate",
            regression::mean(&gates),
            "a producer's finish stamp to the start of the task staged behind it",
        ),
        ("scheduler.doorbell", doorbell, "the first to the last start of a staged task's rows"),
        ("scheduler.cold_kernel", plain_mean(&firsts), "a ready task to its kernel's first dispatch"),
    ]
    .into_iter()
    .filter_map(|(key, estimate, evidence)| Some(Finding { key, estimate: estimate?, evidence }))
}

/// For each staged task, how long after its last producer's finish it started on each core that was
/// warm and free by then, in order.
fn staged_starts(timeline: &Timeline) -> BTreeMap<u32, Vec<f64>> {
    let mut starts: BTreeMap<u32, Vec<f64>> = BTreeMap::new();
    for run in timeline.runs.iter().filter(|run| timeline.is_gated(run.row)) {
        let resolved = timeline.resolved[run.row.task as usize].unwrap_or_default();
        let is_direct = !timeline.has_dummy(timeline.index.producers(run.row.task));
        if is_direct && run.previous.is_some_and(|previous| previous.end <= resolved) {
            starts.entry(run.row.task).or_default().push((run.row.start - resolved).0 as f64);
        }
    }
    starts.values_mut().for_each(|starts| starts.sort_by(f64::total_cmp));
    starts
}

/// For each batch with a kernel's first dispatch: the time since its task was ready and its thread last
/// stamped anything, less `dispatch` for each row.
fn first_dispatches(timeline: &Timeline, dispatch: Time) -> Vec<f64> {
    // By rank, thread and stamp: the rows of a batch, or none for a finish.
    let mut stamps: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for run in &timeline.runs {
        let thread = (run.rank, timeline.trace.layout.owner(run.row.core));
        if let (Some(dispatch), Some(finish)) = (run.row.dispatch, run.row.finish) {
            stamps.entry((thread, dispatch)).or_default().push(run);
            stamps.entry((thread, finish)).or_default();
        }
    }
    let mut times = Vec::new();
    for (&(earlier_thread, before), (&(thread, at), batch)) in stamps.keys().zip(stamps.iter().skip(1)) {
        let mut firsts = batch.iter().filter(|run| timeline.is_first_of_kernel(run.row));
        let ready = firsts.find_map(|run| {
            let task = run.row.task as usize;
            let is_plain =
                !timeline.is_gated(run.row) && !timeline.has_dummy(timeline.index.producers(run.row.task));
            let is_idle = run.previous.is_none_or(|previous| previous.finish <= Some(at));
            timeline.resolved[task]
                .filter(|_| is_plain && is_idle)
                .map(|at| at.max(timeline.joined[task].unwrap_or(at)))
        });
        if let Some(ready) = ready.filter(|_| earlier_thread == thread) {
            let time = at - ready.max(before) - dispatch * batch.len() as u64;
            times.push(time.min(LONGEST_REACTION).0 as f64);
        }
    }
    times
}

/// A few page faults are most of this cost, so none is dropped as an outlier.
fn plain_mean(times: &[f64]) -> Option<Estimate> {
    let samples: Vec<_> = times.iter().map(|&time| (time, 1.0)).collect();
    let mean = regression::ratio(&samples).filter(|_| times.len() >= FEWEST_SAMPLES)?;
    // This is the spread of the log-normal with that mean and that variance.
    Some(Estimate { spread: libm::sqrt(libm::log1p(mean.spread * mean.spread)), ..mean })
}
