//! A trace seen as bars on lanes, which is how every timeline output wants it.

use rustc_hash::FxHashMap;

use super::palette::Paint;
use crate::trace::{Interval, SpanKind, Trace};

/// A line of one rank's timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Lane {
    Orchestrator,
    Thread(u16),
    Core(u32),
    Track(u32),
    /// What the rank sends.
    Transfers,
}

impl Lane {
    pub fn name(self, trace: &Trace) -> String {
        match self {
            Lane::Orchestrator => "orchestrator".to_owned(),
            Lane::Thread(thread) => trace.layout.thread_name(thread),
            Lane::Core(core) => trace.layout.core_name(core),
            Lane::Track(track) => trace.tracks[track as usize].name.clone(),
            Lane::Transfers => "transfers".to_owned(),
        }
    }

    /// The core that it shows, or opens up.
    pub fn core(self, trace: &Trace) -> Option<u32> {
        match self {
            Lane::Core(core) => Some(core),
            Lane::Track(track) => trace.tracks[track as usize].core,
            _ => None,
        }
    }

    /// What a rank's lanes are sorted by. A core's pipes come straight after it.
    pub fn order(self, trace: &Trace) -> (Option<u32>, Lane) {
        (self.core(trace), self)
    }
}

/// A bar, as an index into the trace: small enough to sort by the million.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Item {
    Submit(u32),
    Phase(u32),
    Row(u32),
    Span(u32),
    Transfer(u32),
}

impl Item {
    pub fn all(trace: &Trace) -> impl Iterator<Item = Item> {
        let submitted = (0..).zip(&trace.tasks).filter(|(_, task)| task.submit.is_some());
        submitted
            .map(|(task, _)| Item::Submit(task))
            .chain((0..trace.phases.len() as u32).map(Item::Phase))
            .chain((0..trace.rows.len() as u32).map(Item::Row))
            .chain((0..trace.spans.len() as u32).map(Item::Span))
            .chain((0..trace.transfers.len() as u32).map(Item::Transfer))
    }

    /// Its rank and lane.
    pub fn place(self, trace: &Trace) -> (u32, Lane) {
        match self {
            Item::Submit(task) => (trace.tasks[task as usize].rank, Lane::Orchestrator),
            Item::Phase(phase) => {
                let phase = &trace.phases[phase as usize];
                (phase.rank, phase.thread.map_or(Lane::Orchestrator, Lane::Thread))
            }
            Item::Row(row) => {
                let row = &trace.rows[row as usize];
                (trace.tasks[row.task as usize].rank, Lane::Core(row.core))
            }
            Item::Span(span) => {
                let track = trace.spans[span as usize].track;
                (trace.tracks[track as usize].rank, Lane::Track(track))
            }
            Item::Transfer(transfer) => (trace.transfers[transfer as usize].from_rank, Lane::Transfers),
        }
    }

    pub fn interval(self, trace: &Trace) -> Interval {
        let (start, end) = match self {
            Item::Submit(i) => {
                trace.tasks[i as usize].submit.map(|it| (it.start, it.end)).unwrap_or_default()
            }
            Item::Phase(i) => (trace.phases[i as usize].start, trace.phases[i as usize].end),
            Item::Row(i) => (trace.rows[i as usize].start, trace.rows[i as usize].end),
            Item::Span(i) => (trace.spans[i as usize].start, trace.spans[i as usize].end),
            Item::Transfer(i) => (trace.transfers[i as usize].start, trace.transfers[i as usize].end),
        };
        Interval { start, end: end.max(start) }
    }

    pub fn task(self, trace: &Trace) -> Option<u32> {
        match self {
            Item::Submit(task) => Some(task),
            Item::Phase(_) => None,
            Item::Row(row) => Some(trace.rows[row as usize].task),
            Item::Span(span) => trace.spans[span as usize].task,
            Item::Transfer(transfer) => trace.transfers[transfer as usize].task,
        }
    }

    pub fn name(self, trace: &Trace) -> &str {
        match self {
            Item::Submit(task) => trace.kernel_name(&trace.tasks[task as usize]),
            Item::Phase(phase) => trace.phases[phase as usize].kind.name(),
            Item::Row(row) => trace.kernel_name(&trace.tasks[trace.rows[row as usize].task as usize]),
            Item::Span(span) => &trace.labels[trace.spans[span as usize].label as usize],
            Item::Transfer(transfer) => &trace.labels[trace.transfers[transfer as usize].label as usize],
        }
    }

    pub fn paint(self, trace: &Trace) -> Paint {
        match self {
            Item::Submit(_) => Paint::Submit,
            Item::Phase(phase) => Paint::Phase(trace.phases[phase as usize].kind),
            Item::Row(row) => Paint::Kernel(trace.tasks[trace.rows[row as usize].task as usize].kernel),
            Item::Span(span) => Paint::Span(trace.spans[span as usize].kind),
            Item::Transfer(_) => Paint::Span(SpanKind::Copy),
        }
    }
}

/// Sorts items by rank and lane.
pub(super) fn by_lane(trace: &Trace, items: impl Iterator<Item = Item>) -> Vec<((u32, Lane), Vec<Item>)> {
    let mut lanes: FxHashMap<(u32, Lane), Vec<Item>> = FxHashMap::default();
    for item in items {
        lanes.entry(item.place(trace)).or_default().push(item);
    }
    let mut lanes: Vec<_> = lanes.into_iter().collect();
    lanes.sort_unstable_by_key(|&((rank, lane), _)| (rank, lane.order(trace)));
    lanes
}
