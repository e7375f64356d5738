//! The overhead metrics of the simpler runtime's own analysis tools, by their definitions.

use serde::Serialize;

use super::core_path::{CorePath, core_path};
use super::ns;
use crate::engine::Time;
use crate::trace::{BlockExecution, CoreKind, Interval, IntervalSet, TraceIndex};

/// A metric is absent where the trace lacks the stamps that it needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Overhead {
    /// To a row's start, from its dispatch or from the previous end on its core if that is later.
    pub head: Option<Delays>,
    /// From a row's end to its finish.
    pub tail: Option<Delays>,
    /// From the previous end to the start, for rows dispatched before that end and started after it.
    pub pickup_gap: Option<Delays>,
    pub idle_and_ready: Option<IdleAndReady>,
    pub dependency_path: DependencyPath,
    pub core_path: CorePath,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Delays {
    pub rows: u64,
    #[serde(rename = "total_ns", serialize_with = "ns")]
    pub total: Time,
    #[serde(rename = "mean_ns", serialize_with = "ns")]
    pub mean: Time,
    #[serde(rename = "max_ns", serialize_with = "ns")]
    pub max: Time,
    /// The largest sum on one core.
    #[serde(rename = "worst_core_ns", serialize_with = "ns")]
    pub worst_core: Time,
}

/// Shares of the makespan with both a core that is not executing and a ready, undispatched task.
/// Only the cores that ran something count, and so only the kinds that did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct IdleAndReady {
    /// For cube cores, or for the only kind of core.
    pub aic: f64,
    pub aiv: Option<f64>,
    /// On every kind of core at once.
    pub all_overhead: f64,
    /// On every kind that has ready work.
    pub has_overhead: f64,
}

/// From the last task to be noticed, through each latest-ending producer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct DependencyPath {
    pub tasks: u64,
    #[serde(rename = "compute_ns", serialize_with = "ns")]
    pub compute: Time,
    #[serde(rename = "scheduler_ns", serialize_with = "ns")]
    pub scheduler: Time,
}

pub(super) fn overhead(index: &TraceIndex) -> Overhead {
    let Some(makespan) = index.trace.makespan().filter(|_| !index.trace.rows.is_empty()) else {
        return Overhead::default();
    };
    let tasks = Folded { index, spans: index.trace.task_spans() };
    let head =
        delays(index, |row, previous| Some(row.start - row.dispatch?.max(previous.unwrap_or_default())));
    Overhead {
        head,
        tail: delays(index, |row, _| Some(row.finish? - row.end)),
        pickup_gap: delays(index, |row, previous| {
            let previous = previous?;
            (row.dispatch? < previous && previous < row.start).then_some(row.start - previous)
        }),
        idle_and_ready: head.map(|_| tasks.idle_and_ready(makespan)),
        dependency_path: tasks.dependency_path(),
        core_path: core_path(index, &tasks.spans, makespan),
    }
}

/// Totals a delay that depends on a row and on the previous end on its core.
fn delays(
    index: &TraceIndex,
    delay: impl Fn(&BlockExecution, Option<Time>) -> Option<Time>,
) -> Option<Delays> {
    let mut all = Delays::default();
    for (rank, core) in index.cores() {
        let before = all.total;
        for time in index.turns(rank, core).filter_map(|(row, previous)| delay(row, previous)) {
            (all.rows, all.total, all.max) = (all.rows + 1, all.total + time, all.max.max(time));
        }
        all.worst_core = all.worst_core.max(all.total - before);
    }
    Some(Delays { mean: Time(all.total.ps().checked_div(all.rows)?), ..all })
}

/// Each task as one span, from its earliest start to its latest end.
struct Folded<'a> {
    index: &'a TraceIndex<'a>,
    spans: Vec<Option<Interval>>,
}

impl Folded<'_> {
    /// The latest end among the producers that ran, and that producer.
    fn last_producer(&self, task: u32) -> Option<(Time, u32)> {
        let producers = self.index.producers(task).iter();
        producers.filter_map(|&from| Some((self.spans[from as usize]?.end, from))).max()
    }

    fn dispatch(&self, task: u32) -> Option<Time> {
        self.index.rows_of(task).filter_map(|row| row.dispatch).min()
    }

    fn idle_and_ready(&self, makespan: Interval) -> IdleAndReady {
        let (index, layout) = (self.index, &self.index.trace.layout);
        let mut shares = [0.0; 4];
        for rank in 0..layout.ranks {
            let used = CoreKind::ALL.map(|kind| {
                index
                    .trace
                    .layout
                    .cores_of(kind)
                    .filter(|&core| index.turns(rank, core).next().is_some())
                    .count() as u32
            });
            let [(aic_ready, aic), (aiv_ready, aiv)] = CoreKind::ALL.map(|kind| {
                let runs = index.rows_on_kind(rank, kind).map(|row| row.interval());
                let ready = self.ready_work(rank, kind);
                let wasted = ready.and(&IntervalSet::at_least(used[kind as usize], runs).not());
                (ready, wasted)
            });
            let all = if used.contains(&0) { aic.or(&aiv) } else { aic.and(&aiv) };
            let has = aic.and(&aiv_ready.not()).or(&aiv.and(&aic_ready.not())).or(&all);
            for (share, cover) in shares.iter_mut().zip([aic, aiv, all, has]) {
                *share += cover.overlap(makespan).share_of(makespan.length()) / f64::from(layout.ranks);
            }
        }
        let [aic, aiv, all_overhead, has_overhead] = shares;
        IdleAndReady { aic, aiv: layout.unit.is_none().then_some(aiv), all_overhead, has_overhead }
    }

    /// When a task with a row on this kind of core was ready but not dispatched.
    fn ready_work(&self, rank: u32, kind: CoreKind) -> IntervalSet {
        let mut tasks: Vec<u32> = self.index.rows_on_kind(rank, kind).map(|row| row.task).collect();
        tasks.sort_unstable();
        tasks.dedup();
        let wait = |task| Some(Interval { start: self.last_producer(task)?.0, end: self.dispatch(task)? });
        IntervalSet::union(tasks.into_iter().filter_map(wait))
    }

    fn dependency_path(&self) -> DependencyPath {
        let mut path = DependencyPath::default();
        let rows = self.index.trace.rows.iter();
        let mut next = rows.map(|row| (row.finish.unwrap_or(row.end), row.task)).max();
        while let Some((_, task)) = next {
            let span = self.spans[task as usize].unwrap_or_default();
            next = self.last_producer(task);
            path.tasks += 1;
            path.compute += span.length();
            path.scheduler +=
                span.start - next.map(|(end, _)| end).or(self.dispatch(task)).unwrap_or(span.start);
        }
        path
    }
}
