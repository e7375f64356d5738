//! What calibration infers from a trace's stamps: when each task was wired, staged and resolved.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::engine::Time;
use crate::trace::{BlockExecution, Groups, Phase, PhaseKind, Source, TaskKind, Trace, TraceIndex};

/// A row with its neighbours on its core.
#[derive(Clone, Copy)]
pub(super) struct CoreTurn<'t> {
    pub row: &'t BlockExecution,
    pub rank: u32,
    pub previous: Option<&'t BlockExecution>,
    pub next: Option<&'t BlockExecution>,
}

pub(super) struct Timeline<'t> {
    pub trace: &'t Trace,
    /// Whether it is a capture, or the replay of one.
    pub is_capture: bool,
    pub index: TraceIndex<'t>,
    /// By rank, core and start.
    pub runs: Vec<CoreTurn<'t>>,
    pub consumers: Groups<u32>,
    /// For each task, the latest end among its producers' rows. A dummy passes on its own producers'.
    pub ended: Vec<Option<Time>>,
    /// For each task, the latest finish stamp among its producers' rows, passed on in the same way.
    pub resolved: Vec<Option<Time>>,
    /// Each task's own latest finish stamp.
    pub finished: Vec<Option<Time>>,
    /// How many of each task's rows were staged early, and whether any were.
    pub staged: Vec<u32>,
    pub has_staged: bool,
    /// The `wire` phases by rank and start, each with the tasks that it wired.
    pub wirings: Vec<(&'t Phase, Vec<u32>)>,
    /// The time by which each task was on its producers' fan-out lists, where that is recorded.
    pub joined: Vec<Option<Time>>,
    /// By rank, thread and kernel, the earliest dispatch stamp.
    pub first_dispatches: FxHashMap<(u32, Option<u16>, u32), Time>,
}

impl<'t> Timeline<'t> {
    pub fn new(trace: &'t Trace) -> Timeline<'t> {
        let tasks = trace.tasks.len();
        let index = TraceIndex::new(trace);
        let dependencies = trace.edges.iter().filter(|edge| edge.is_dependency());
        let consumers = Groups::new(tasks, dependencies.map(|edge| (edge.from, edge.to)));
        let (_, ended) = latest_stamps(&index, |row| Some(row.end));
        let (finished, resolved) = latest_stamps(&index, |row| row.finish);
        let mut runs = Vec::with_capacity(trace.rows.len());
        for (rank, core) in index.cores() {
            let (mut rows, mut previous) = (index.rows_on(rank, core).peekable(), None);
            while let Some(row) = rows.next() {
                runs.push(CoreTurn {
                    row,
                    rank,
                    previous: previous.replace(row),
                    next: rows.peek().copied(),
                });
            }
        }
        let wirings = wirings(&index);
        let mut joined: Vec<_> = trace.tasks.iter().map(|task| Some(task.submit?.end)).collect();
        for (phase, tasks) in &wirings {
            tasks.iter().for_each(|&task| joined[task as usize] = Some(phase.end));
        }
        let mut timeline = Timeline {
            trace,
            is_capture: trace.origin.source == Source::Captured,
            runs,
            index,
            consumers,
            ended,
            resolved,
            finished,
            staged: vec![0; tasks],
            has_staged: false,
            wirings,
            joined,
            first_dispatches: FxHashMap::default(),
        };
        for row in &trace.rows {
            let is_gated = timeline.is_gated(row);
            timeline.staged[row.task as usize] += u32::from(is_gated);
            timeline.has_staged |= is_gated;
            if let Some(at) = row.dispatch {
                let first = timeline.first_dispatches.entry(kernel_on_thread(trace, row)).or_insert(at);
                *first = at.min(*first);
            }
        }
        timeline
    }

    pub fn kernel_of(&self, row: &BlockExecution) -> u32 {
        self.trace.tasks[row.task as usize].kernel
    }

    /// Whether the row is in its thread's first batch that had its kernel.
    pub fn is_first_of_kernel(&self, row: &BlockExecution) -> bool {
        row.dispatch.is_some_and(|at| self.first_dispatches[&kernel_on_thread(self.trace, row)] == at)
    }

    /// Whether the row was staged before its producers were known to be done.
    pub fn is_gated(&self, row: &BlockExecution) -> bool {
        row.dispatch
            .zip(self.resolved[row.task as usize])
            .is_some_and(|(dispatch, resolved)| dispatch < resolved)
    }

    /// Whether the row reached its core while a producer still ran, which shows without stamps too.
    pub fn came_early(&self, row: &BlockExecution) -> bool {
        row.receive
            .or(row.dispatch)
            .zip(self.ended[row.task as usize])
            .is_some_and(|(came, ended)| came < ended)
    }

    /// Whether a thread did any wiring between two instants.
    pub fn wires_between(&self, rank: u32, thread: u16, from: Time, to: Time) -> bool {
        let first = self.wirings.partition_point(|(phase, _)| (phase.rank, phase.end) <= (rank, from));
        let mut during =
            self.wirings[first..].iter().take_while(|(phase, _)| (phase.rank, phase.start) < (rank, to));
        during.any(|(phase, _)| phase.thread == Some(thread))
    }

    /// When a rank's orchestration began, or the nearest that was recorded. Captured ranks that share a
    /// clock were launched at different times on it.
    pub fn zero(&self, rank: u32) -> Time {
        let trace = self.trace;
        if trace.origin.source != Source::Captured || trace.layout.ranks == 1 {
            return Time::ZERO;
        }
        let submits = trace.tasks.iter().filter(|task| task.rank == rank).filter_map(|task| task.submit);
        submits.map(|submit| submit.start).min().unwrap_or_default()
    }

    /// Whether any of these tasks is a dummy, whose completion leaves no stamp.
    pub fn has_dummy(&self, among: &[u32]) -> bool {
        among.iter().any(|&task| self.trace.tasks[task as usize].kind == TaskKind::Dummy)
    }

    /// Whether the schedulers' own stamps were recorded.
    pub fn has_stamps(&self) -> bool {
        self.trace.rows.iter().any(|row| row.dispatch.is_some() && row.finish.is_some())
    }
}

fn kernel_on_thread(trace: &Trace, row: &BlockExecution) -> (u32, Option<u16>, u32) {
    let task = &trace.tasks[row.task as usize];
    (task.rank, trace.layout.owner(row.core), task.kernel)
}

/// For each task, the latest stamp of its own rows, and the latest of its producers'. A task with no
/// stamp of its own takes that of its producers.
fn latest_stamps(
    index: &TraceIndex,
    stamp: fn(&BlockExecution) -> Option<Time>,
) -> (Vec<Option<Time>>, Vec<Option<Time>>) {
    let (mut own, mut of_producers) = (Vec::<Option<Time>>::new(), Vec::new());
    for task in 0..index.trace.tasks.len() as u32 {
        let before = index.producers(task).iter().filter_map(|&producer| own[producer as usize]).max();
        own.push(index.rows_of(task).filter_map(stamp).max().or(before));
        of_producers.push(before);
    }
    (own, of_producers)
}

/// A phase says only how many tasks it wired, but they are wired in the order of submission.
fn wirings<'t>(index: &TraceIndex<'t>) -> Vec<(&'t Phase, Vec<u32>)> {
    let trace = index.trace;
    let mut phases: Vec<&Phase> =
        trace.simpler.phases.iter().filter(|phase| phase.kind == PhaseKind::Wire).collect();
    if phases.is_empty() {
        return Vec::new();
    }
    phases.sort_by_key(|phase| (phase.rank, phase.start));
    let mut queues = vec![VecDeque::new(); trace.layout.ranks as usize];
    for (number, task) in (0..).zip(&trace.tasks) {
        // In a simulation, a task with no edges costs nothing to wire, and so leaves no phase.
        let is_free = trace.origin.source == Source::Simulated && index.producers(number).is_empty();
        if task.kind != TaskKind::Allocation && !is_free {
            queues[task.rank as usize].push_back(number);
        }
    }
    let with_tasks = |phase: &'t Phase| {
        let queue = &mut queues[phase.rank as usize];
        (phase, queue.drain(..queue.len().min(phase.count as usize)).collect())
    };
    phases.into_iter().map(with_tasks).collect()
}
