//! The "observed" path of the simpler runtime's `critical_path` tool. It walks whole tasks, each
//! from its first start to its last end.

use serde::Serialize;

use super::ns;
use crate::engine::Time;
use crate::trace::{Interval, TraceIndex};

/// From the last task to end, through whatever held each one up last. It sums to the makespan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct CorePath {
    #[serde(rename = "compute_ns", serialize_with = "ns")]
    pub compute: Time,
    #[serde(rename = "data_wait_ns", serialize_with = "ns")]
    pub data_wait: Time,
    #[serde(rename = "core_wait_ns", serialize_with = "ns")]
    pub core_wait: Time,
    #[serde(rename = "front_gap_ns", serialize_with = "ns")]
    pub front_gap: Time,
}

/// What a task's start waited for. At equal times, data is blamed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gate {
    Core,
    Data,
}

/// `spans` has each task's, and `makespan` is their hull.
pub(super) fn core_path(index: &TraceIndex, spans: &[Option<Interval>], makespan: Interval) -> CorePath {
    let ends = spans.iter().zip(0..).filter_map(|(span, task)| Some((span.as_ref()?.end, task)));
    let mut next = ends.max().map(|(_, task)| task);
    let mut walked = Vec::new();
    while let Some(task) = next {
        let span = spans[task as usize].unwrap_or_default();
        let gate = last_gate(index, spans, task, span.start);
        walked.push((span, gate.map(|(gate, _)| gate)));
        next = gate.map(|(_, earlier)| earlier);
    }
    // A task that freed one core may go on running on others, so tasks on the path can overlap.
    let (mut path, mut reached) = (CorePath::default(), makespan.start);
    for (span, gate) in walked.into_iter().rev() {
        let gap = span.start - reached;
        match gate {
            Some(Gate::Data) => path.data_wait += gap,
            Some(Gate::Core) => path.core_wait += gap,
            None => path.front_gap += gap,
        }
        path.compute += span.end - span.start.max(reached);
        reached = reached.max(span.end);
    }
    path
}

/// The last to end by `start`, among a task's producers and the rows before its first on a core.
fn last_gate(index: &TraceIndex, spans: &[Option<Interval>], task: u32, start: Time) -> Option<(Gate, u32)> {
    let mut gates = Vec::new();
    for &producer in index.producers(task) {
        gates.extend(spans[producer as usize].map(|span| (span.end, producer, Gate::Data)));
    }
    for row in index.rows_of(task).filter(|row| row.start == start) {
        let previous = index.before(index.rank(row), row.core, start).next();
        gates.extend(previous.map(|previous| (previous.end, previous.task, Gate::Core)));
    }
    let began_earlier = |other: u32| spans[other as usize].is_some_and(|span| span.start < start);
    gates.retain(|&(end, other, _)| end <= start && began_earlier(other));
    gates.into_iter().max().map(|(_, other, gate)| (gate, other))
}
