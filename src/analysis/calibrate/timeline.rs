//! A trace, indexed for the questions that calibration asks of it.

use crate::engine::Time;
use crate::trace::{Row, TaskKind, Trace};

/// A row with its neighbours on its core.
#[derive(Clone, Copy)]
pub(super) struct Run<'t> {
    pub row: &'t Row,
    pub rank: u32,
    pub previous: Option<&'t Row>,
    pub next: Option<&'t Row>,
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
}

impl<'t> Timeline<'t> {
    pub fn new(trace: &'t Trace) -> Timeline<'t> {
        let tasks = trace.tasks.len();
        let (mut producers, mut consumers) = (vec![Vec::new(); tasks], vec![Vec::new(); tasks]);
        for edge in &trace.edges {
            producers[edge.to as usize].push(edge.from);
            consumers[edge.from as usize].push(edge.to);
        }
        let latest = |stamp: fn(&Row) -> Option<Time>| {
            let (mut own, mut before) = (vec![None; tasks], vec![None; tasks]);
            trace.rows.iter().for_each(|row| own[row.task as usize] = stamp(row).max(own[row.task as usize]));
            for task in 0..tasks {
                before[task] = producers[task].iter().map(|&producer| own[producer as usize]).max().flatten();
                own[task] = own[task].or(before[task]);
            }
            (own, before)
        };
        let ((_, ended), (finished, resolved)) = (latest(|row| Some(row.end)), latest(|row| row.finish));
        let core = |row: &Row| (trace.tasks[row.task as usize].rank, row.core);
        let mut rows: Vec<&Row> = trace.rows.iter().collect();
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
        };
        for row in &trace.rows {
            let is_gated = timeline.is_gated(row);
            timeline.staged[row.task as usize] += u32::from(is_gated);
            timeline.has_staged |= is_gated;
        }
        timeline
    }

    /// Whether the row was staged before its producers were known to be done.
    pub fn is_gated(&self, row: &Row) -> bool {
        row.dispatch
            .zip(self.resolved[row.task as usize])
            .is_some_and(|(dispatch, resolved)| dispatch < resolved)
    }

    /// Whether the row reached its core while a producer still ran, which shows without stamps too.
    pub fn came_early(&self, row: &Row) -> bool {
        row.receive
            .or(row.dispatch)
            .zip(self.ended[row.task as usize])
            .is_some_and(|(came, ended)| came < ended)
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
