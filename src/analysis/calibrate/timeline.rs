//! A trace, indexed for the questions that calibration asks of it.

use std::collections::VecDeque;

use crate::engine::Time;
use crate::trace::{BlockExecution, Phase, PhaseKind, Source, TaskKind, Trace};

/// A row with its neighbours on its core.
#[derive(Clone, Copy)]
pub(super) struct Run<'t> {
    pub row: &'t BlockExecution,
    pub rank: u32,
    pub previous: Option<&'t BlockExecution>,
    pub next: Option<&'t BlockExecution>,
}

pub(super) struct Timeline<'t> {
    pub trace: &'t Trace,
    /// By rank, core and start.
    pub runs: Vec<Run<'t>>,
    pub producers: Vec<Vec<u32>>,
    pub consumers: Vec<Vec<u32>>,
    /// For each task, the latest end among its producers' rows, and the latest finish stamp.
    /// Dummies pass both on.
    pub ended: Vec<Option<Time>>,
    pub resolved: Vec<Option<Time>>,
    /// Each task's own latest finish stamp.
    pub finished: Vec<Option<Time>>,
    /// How many of each task's rows were staged early, and whether any were.
    pub staged: Vec<u32>,
    pub has_staged: bool,
    /// The `wire` phases by rank and start, each with the tasks that it wired.
    pub wirings: Vec<(&'t Phase, Vec<u32>)>,
    /// By when each task was on its producers' fan-out lists, where that is recorded.
    pub joined: Vec<Option<Time>>,
}

impl<'t> Timeline<'t> {
    pub fn new(trace: &'t Trace) -> Timeline<'t> {
        let tasks = trace.tasks.len();
        let (mut producers, mut consumers) = (vec![Vec::new(); tasks], vec![Vec::new(); tasks]);
        for edge in &trace.edges {
            producers[edge.to as usize].push(edge.from);
            consumers[edge.from as usize].push(edge.to);
        }
        let latest = |stamp: fn(&BlockExecution) -> Option<Time>| {
            let (mut own, mut before) = (vec![None; tasks], vec![None; tasks]);
            trace.rows.iter().for_each(|row| own[row.task as usize] = stamp(row).max(own[row.task as usize]));
            for task in 0..tasks {
                before[task] = producers[task].iter().map(|&producer| own[producer as usize]).max().flatten();
                own[task] = own[task].or(before[task]);
            }
            (own, before)
        };
        let ((_, ended), (finished, resolved)) = (latest(|row| Some(row.end)), latest(|row| row.finish));
        let core = |row: &BlockExecution| (trace.tasks[row.task as usize].rank, row.core);
        let mut rows: Vec<&BlockExecution> = trace.rows.iter().collect();
        rows.sort_by_key(|row| (core(row), row.start, row.end));
        let runs = rows.chunk_by(|a, b| core(a) == core(b)).flat_map(|rows| {
            let neighbour = move |index: usize| rows.get(index).copied();
            (0..rows.len()).map(move |index| Run {
                row: rows[index],
                rank: core(rows[index]).0,
                previous: neighbour(index.wrapping_sub(1)),
                next: neighbour(index + 1),
            })
        });
        let wirings = wirings(trace, &producers);
        let mut joined: Vec<_> = trace.tasks.iter().map(|task| Some(task.submit?.end)).collect();
        for (phase, tasks) in &wirings {
            tasks.iter().for_each(|&task| joined[task as usize] = Some(phase.end));
        }
        let mut timeline = Timeline {
            trace,
            runs: runs.collect(),
            producers,
            consumers,
            ended,
            resolved,
            finished,
            staged: vec![0; tasks],
            has_staged: false,
            wirings,
            joined,
        };
        for row in &trace.rows {
            let is_gated = timeline.is_gated(row);
            timeline.staged[row.task as usize] += u32::from(is_gated);
            timeline.has_staged |= is_gated;
        }
        timeline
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

/// A phase says only how many tasks it wired, but they are wired in the order of submission.
fn wirings<'t>(trace: &'t Trace, producers: &[Vec<u32>]) -> Vec<(&'t Phase, Vec<u32>)> {
    let mut phases: Vec<&Phase> = trace.phases.iter().filter(|phase| phase.kind == PhaseKind::Wire).collect();
    if phases.is_empty() {
        return Vec::new();
    }
    phases.sort_by_key(|phase| (phase.rank, phase.start));
    let mut queues = vec![VecDeque::new(); trace.layout.ranks as usize];
    for (index, task) in trace.tasks.iter().enumerate() {
        // In a simulation, a task with no edges costs nothing to wire, and so leaves no phase.
        let is_free = trace.origin.source == Source::Simulated && producers[index].is_empty();
        if task.kind != TaskKind::Allocation && !is_free {
            queues[task.rank as usize].push_back(index as u32);
        }
    }
    let with_tasks = |phase: &'t Phase| {
        let queue = &mut queues[phase.rank as usize];
        (phase, queue.drain(..queue.len().min(phase.count as usize)).collect())
    };
    phases.into_iter().map(with_tasks).collect()
}
