//! A trace's bars, sorted into lanes.

use rustc_hash::FxHashMap;

use super::events::nanos;
use crate::report::item::{Item, LaneId, by_lane};
use crate::trace::Trace;

pub(super) enum Bars {
    Items(Vec<Item>),
    /// A core's rows and their tasks lie far apart in a trace. Copying them out in one pass
    /// is several times quicker than a cache miss for each.
    Runs(Vec<Run>),
}

/// A row, with what its slices say of its task. Times are in nanoseconds.
pub(super) struct Run {
    pub row: u32,
    pub block: u32,
    pub kernel: u32,
    pub task: u64,
    pub ran: (u64, u64),
    /// From its dispatch until the scheduler noticed its end.
    pub held: Option<(u64, u64)>,
}

/// By rank and lane, in the order of [`by_lane`].
pub(super) fn lanes(trace: &Trace) -> Vec<((u32, LaneId), Bars)> {
    let mut cores: FxHashMap<(u32, u32), Vec<Run>> = FxHashMap::default();
    for (index, row) in (0..).zip(&trace.rows) {
        let task = &trace.tasks[row.task as usize];
        let ends = |(start, end)| (nanos(start), nanos(end).max(nanos(start)));
        cores.entry((task.rank, row.core)).or_default().push(Run {
            row: index,
            block: row.block,
            kernel: task.kernel,
            task: task.id,
            ran: ends((row.start, row.end)),
            held: row.dispatch.zip(row.finish).map(ends),
        });
    }
    let cores = cores.into_iter().map(|((rank, core), runs)| ((rank, LaneId::Core(core)), Bars::Runs(runs)));
    let others = by_lane(trace, Item::all(trace).filter(|item| !matches!(item, Item::Row(_))));
    let mut lanes: Vec<_> =
        others.into_iter().map(|(lane, items)| (lane, Bars::Items(items))).chain(cores).collect();
    lanes.sort_unstable_by_key(|&((rank, lane), _)| (rank, lane.order(trace)));
    lanes
}
