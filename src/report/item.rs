//! A trace seen as bars on lanes, which is how every timeline output wants it.

use rustc_hash::FxHashMap;

use super::palette::Paint;
use crate::trace::{Interval, SpanKind, Trace, TrackKind};

/// A line of one rank's timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum LaneId {
    Orchestrator,
    Scheduler(u16),
    Core(u32),
    Track(u32),
    /// What the rank sends.
    Transfers,
}

/// The lanes that every output keeps together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LaneGroup {
    /// The orchestrator, scheduler threads and host threads.
    Runtime,
    /// The device's tracks that run whole tasks.
    Streams,
    /// The layout's cores and their pipes.
    Cores,
    Fabric,
}

impl LaneId {
    pub fn name(self, trace: &Trace) -> String {
        match self {
            LaneId::Orchestrator if trace.has_fixed_scheduler() => "host".to_owned(),
            LaneId::Orchestrator => "orchestrator".to_owned(),
            LaneId::Scheduler(thread) => trace.layout.thread_name(thread),
            LaneId::Core(core) => trace.layout.core_name(core),
            LaneId::Track(track) => trace.tracks[track as usize].name.clone(),
            LaneId::Transfers => "transfers".to_owned(),
        }
    }

    /// The core that it shows, or that its pipe belongs to.
    pub fn core(self, trace: &Trace) -> Option<u32> {
        match self {
            LaneId::Core(core) => Some(core),
            LaneId::Track(track) => trace.tracks[track as usize].core,
            _ => None,
        }
    }

    pub fn group(self, trace: &Trace) -> LaneGroup {
        match self {
            LaneId::Orchestrator | LaneId::Scheduler(_) => LaneGroup::Runtime,
            LaneId::Core(_) => LaneGroup::Cores,
            LaneId::Transfers => LaneGroup::Fabric,
            LaneId::Track(track) => match trace.tracks[track as usize].kind {
                TrackKind::HostThread => LaneGroup::Runtime,
                TrackKind::Stream | TrackKind::Core => LaneGroup::Streams,
                TrackKind::Pipe => LaneGroup::Cores,
                TrackKind::Engine | TrackKind::Link => LaneGroup::Fabric,
            },
        }
    }

    /// What a rank's lanes are sorted by. A core's pipes come straight after it.
    pub fn order(self, trace: &Trace) -> (Option<u32>, LaneId) {
        (self.core(trace), self)
    }
}

/// A bar, as an index into the trace: small enough to sort by the million.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Item {
    Submit(u32),
    Phase(u32),
    Row(u32),
    Execution(u32),
    Span(u32),
    Transfer(u32),
}

impl Item {
    pub fn all(trace: &Trace) -> impl Iterator<Item = Item> {
        let submitted = (0..).zip(&trace.tasks).filter(|(_, task)| task.submit.is_some());
        submitted
            .map(|(task, _)| Item::Submit(task))
            .chain((0..trace.simpler.phases.len() as u32).map(Item::Phase))
            .chain((0..trace.rows.len() as u32).map(Item::Row))
            .chain((0..trace.executions.len() as u32).map(Item::Execution))
            .chain((0..trace.spans.len() as u32).map(Item::Span))
            .chain((0..trace.transfers.len() as u32).map(Item::Transfer))
    }

    /// Its rank and lane.
    pub fn place(self, trace: &Trace) -> (u32, LaneId) {
        match self {
            Item::Submit(task) => (trace.tasks[task as usize].rank, LaneId::Orchestrator),
            Item::Phase(phase) => {
                let phase = &trace.simpler.phases[phase as usize];
                (phase.rank, phase.thread.map_or(LaneId::Orchestrator, LaneId::Scheduler))
            }
            Item::Row(row) => {
                let row = &trace.rows[row as usize];
                (trace.tasks[row.task as usize].rank, LaneId::Core(row.core))
            }
            Item::Execution(execution) => {
                let task = &trace.tasks[trace.executions[execution as usize].task as usize];
                (task.rank, LaneId::Track(task.track.expect("a checked trace executes only tasks on tracks")))
            }
            Item::Span(span) => {
                let track = trace.spans[span as usize].track;
                (trace.tracks[track as usize].rank, LaneId::Track(track))
            }
            Item::Transfer(transfer) => (trace.transfers[transfer as usize].from_rank, LaneId::Transfers),
        }
    }

    pub fn interval(self, trace: &Trace) -> Interval {
        let (start, end) = match self {
            Item::Submit(i) => {
                trace.tasks[i as usize].submit.map(|it| (it.start, it.end)).unwrap_or_default()
            }
            Item::Phase(i) => (trace.simpler.phases[i as usize].start, trace.simpler.phases[i as usize].end),
            Item::Row(i) => (trace.rows[i as usize].start, trace.rows[i as usize].end),
            Item::Execution(i) => (trace.executions[i as usize].start, trace.executions[i as usize].end),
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
            Item::Execution(execution) => Some(trace.executions[execution as usize].task),
            Item::Span(span) => trace.spans[span as usize].task,
            Item::Transfer(transfer) => trace.transfers[transfer as usize].task,
        }
    }

    pub fn name(self, trace: &Trace) -> &str {
        match self {
            Item::Submit(task) => trace.kernel_name(&trace.tasks[task as usize]),
            Item::Phase(_) => self.paint(trace).name(trace),
            Item::Row(row) => trace.kernel_name(&trace.tasks[trace.rows[row as usize].task as usize]),
            Item::Execution(execution) => {
                trace.kernel_name(&trace.tasks[trace.executions[execution as usize].task as usize])
            }
            Item::Span(span) => &trace.labels[trace.spans[span as usize].label as usize],
            Item::Transfer(transfer) => &trace.labels[trace.transfers[transfer as usize].label as usize],
        }
    }

    pub fn paint(self, trace: &Trace) -> Paint {
        match self {
            Item::Submit(_) => Paint::Submit,
            Item::Phase(phase) => Paint::Phase(trace.simpler.phases[phase as usize].kind),
            Item::Row(row) => Paint::Kernel(trace.tasks[trace.rows[row as usize].task as usize].kernel),
            Item::Execution(execution) => {
                let execution = &trace.executions[execution as usize];
                match execution.kind {
                    SpanKind::Compute if trace.is_on_host(execution.task) => Paint::Host,
                    SpanKind::Compute => Paint::Kernel(trace.tasks[execution.task as usize].kernel),
                    kind => Paint::Operation(kind),
                }
            }
            Item::Span(span) if trace.spans[span as usize].kind == SpanKind::Range => {
                Paint::Operation(SpanKind::Range)
            }
            Item::Span(span) => Paint::Span(trace.spans[span as usize].kind),
            Item::Transfer(_) => Paint::Span(SpanKind::Copy),
        }
    }
}

/// The bars that the arrows of a task's edges join: its first and its last run. A task that did not run
/// has none.
pub(super) fn first_and_last_runs(trace: &Trace) -> Vec<Option<(Item, Item)>> {
    let mut ends: Vec<Option<(Item, Item)>> = vec![None; trace.tasks.len()];
    let rows = (0..trace.rows.len() as u32).map(Item::Row);
    let items = rows.chain((0..trace.executions.len() as u32).map(Item::Execution));
    for (item, (task, time)) in items.zip(trace.runs()) {
        let (first, last) = ends[task as usize].get_or_insert((item, item));
        if time.start < first.interval(trace).start {
            *first = item;
        }
        if time.end >= last.interval(trace).end {
            *last = item;
        }
    }
    ends
}

/// Sorts items by rank and lane.
pub(super) fn by_lane(trace: &Trace, items: impl Iterator<Item = Item>) -> Vec<((u32, LaneId), Vec<Item>)> {
    let mut lanes: FxHashMap<(u32, LaneId), Vec<Item>> = FxHashMap::default();
    for item in items {
        lanes.entry(item.place(trace)).or_default().push(item);
    }
    let mut lanes: Vec<_> = lanes.into_iter().collect();
    lanes.sort_unstable_by_key(|&((rank, lane), _)| (rank, lane.order(trace)));
    lanes
}
