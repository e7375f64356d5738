//! The critical path, walked back from the last completion to the start of the run.
//!
//! Every step blames the time between some instant and the cursor, and moves the cursor there. So
//! the segments tile the run, whatever the trace holds.

use std::cell::OnceCell;

use super::cover::{Cover, clip};
use super::fabric::{Cue, Fabric};
use super::pauses::{Awaits, Pause, pauses};
use super::schedule::{KINDS, Schedule};
use super::{Cause, Segment};
use crate::engine::Time;
use crate::trace::{BlockExecution, Interval, Shape};

/// What the path was waiting for at the cursor.
#[derive(Clone, Copy)]
enum Step<'a> {
    /// A task's completion.
    Task(u32),
    /// A running block.
    BlockExecution(&'a BlockExecution),
    /// A task's inputs and its submit.
    Ready(u32),
    /// The orchestrator, on its way to a task.
    Submit(u32),
}

struct Walk<'a> {
    schedule: &'a Schedule<'a>,
    fabric: Fabric<'a>,
    /// By rank.
    pauses: Vec<Vec<Pause>>,
    /// For each rank and kind of core, when there were ready blocks enough for every core.
    saturated: Vec<OnceCell<[Cover; 2]>>,
    cursor: Time,
    /// The latest first.
    segments: Vec<Segment>,
}

pub(super) fn critical_path(schedule: &Schedule) -> Vec<Segment> {
    let trace = schedule.trace;
    let known = schedule.known.iter().zip(0..).filter_map(|(known, task)| Some(((*known)?, task)));
    let Some((cursor, last)) = known.max() else { return Vec::new() };
    let ranks = trace.layout.ranks as usize;
    let mut walk = Walk {
        schedule,
        fabric: Fabric::new(schedule),
        pauses: pauses(schedule),
        saturated: vec![OnceCell::new(); ranks],
        cursor,
        segments: Vec::new(),
    };
    let mut step = Some(Step::Task(last));
    while let Some(now) = step.filter(|_| walk.cursor > Time::ZERO) {
        step = match now {
            Step::Task(task) => Some(walk.completion(task)),
            Step::BlockExecution(row) => Some(walk.row(row)),
            Step::Ready(task) => Some(walk.readiness(task)),
            Step::Submit(task) => walk.orchestration(task),
        };
    }
    walk.segments.reverse();
    walk.segments
}

impl<'a> Walk<'a> {
    fn blame(&mut self, cause: Cause, task: u32, start: Time) {
        if start >= self.cursor {
            return;
        }
        match self.segments.last_mut() {
            Some(later) if (later.cause, later.task) == (cause, task) => later.interval.start = start,
            _ => self.segments.push(Segment { cause, task, interval: Interval { start, end: self.cursor } }),
        }
        self.cursor = start;
    }

    /// Back to `start`: the first cause within `cover`, and the second outside it.
    fn split(&mut self, cover: &Cover, [inside, outside]: [Cause; 2], task: u32, start: Time) {
        for stretch in cover.within(Interval { start, end: self.cursor }).rev() {
            self.blame(outside, task, stretch.end);
            self.blame(inside, task, stretch.start);
        }
        self.blame(outside, task, start);
    }

    fn completion(&mut self, task: u32) -> Step<'a> {
        let Some(row) = self.schedule.rows_of(task).max_by_key(|row| row.end) else {
            self.blame(Cause::Scheduler, task, self.schedule.ready[task as usize]);
            return Step::Ready(task);
        };
        if let Some((landed, cue)) = self.fabric.deferred(row, self.cursor) {
            self.blame(Cause::Scheduler, task, landed);
            if let Some(cue) = cue {
                return self.cross(task, cue);
            }
            self.blame(Cause::Transfer, task, row.end);
        }
        self.blame(Cause::Scheduler, task, row.end);
        Step::BlockExecution(row)
    }

    /// Over to the row on another rank that a task was waiting for.
    fn cross(&mut self, task: u32, cue: Cue<'a>) -> Step<'a> {
        self.blame(Cause::Transfer, task, cue.at.min(cue.row.end));
        Step::BlockExecution(cue.row)
    }

    /// Back to `start` through a row's own time.
    fn running(&mut self, row: &BlockExecution, start: Time) {
        self.split(&self.fabric.exposed(row), [Cause::Transfer, Cause::Kernel], row.task, start);
    }

    fn row(&mut self, row: &'a BlockExecution) -> Step<'a> {
        let task = row.task;
        if let Some(cue) = self.fabric.held_up(row, self.cursor) {
            self.running(row, cue.at);
            return self.cross(task, cue);
        }
        self.running(row, row.start);
        let ready = match self.schedule.ready[task as usize] {
            // Nothing says when it was submitted, so take the first sign of life on its core.
            Time::ZERO if self.schedule.trace.tasks[task as usize].submit.is_none() => {
                let first =
                    self.schedule.turns(self.schedule.rank(row), row.core).next().map_or(row, |it| it.0);
                first.dispatch.unwrap_or(first.start)
            }
            ready => ready,
        };
        self.queueing(row, ready);
        Step::Ready(task)
    }

    /// From a row's start back to `ready`. While a core that it needs runs something else it waits
    /// for that core; the gaps are the scheduler's.
    fn queueing(&mut self, row: &'a BlockExecution, ready: Time) {
        let (schedule, task) = (self.schedule, row.task);
        let rank = schedule.rank(row);
        let posted = row.dispatch.unwrap_or(row.start).max(ready);
        let running = |core: u32, window: Interval| {
            let rows =
                schedule.before(rank, core, window.end).take_while(move |other| other.end > window.start);
            rows.map(move |other| (other, clip(Interval { start: other.start, end: other.end }, window)))
        };
        for (other, stretch) in running(row.core, Interval { start: posted, end: self.cursor }) {
            self.blame(Cause::Scheduler, task, stretch.end);
            for stranded in schedule.vacant_for(row).within(stretch).rev() {
                self.behind(other, task, stranded.end);
                self.blame(Cause::Stranded, task, stranded.start);
            }
            self.behind(other, task, stretch.start);
        }
        self.blame(Cause::Scheduler, task, posted);
        let queued = Interval { start: ready, end: self.cursor };
        let gang = self.gang(row).into_iter().filter(|&core| core != row.core);
        let others = Cover::any(gang.flat_map(|core| running(core, queued).map(|(_, stretch)| stretch)));
        for (other, stretch) in running(row.core, queued) {
            self.split(&others, [Cause::Core, Cause::Scheduler], task, stretch.end);
            self.behind(other, task, stretch.start);
        }
        self.split(&others, [Cause::Core, Cause::Scheduler], task, ready);
    }

    /// Back to `start` behind a row on the same core, which may be an earlier wave of the task itself.
    fn behind(&mut self, other: &BlockExecution, task: u32, start: Time) {
        if other.task == task { self.running(other, start) } else { self.blame(Cause::Core, task, start) }
    }

    /// The cores that had to be taken together with this row's.
    fn gang(&self, row: &BlockExecution) -> Vec<u32> {
        let task = &self.schedule.trace.tasks[row.task as usize];
        if !task.sync_start && task.parts.shape() != Shape::Mix {
            return Vec::new();
        }
        let together =
            self.schedule.rows_of(row.task).filter(|other| task.sync_start || other.block == row.block);
        together.map(|other| other.core).collect()
    }

    fn readiness(&mut self, task: u32) -> Step<'a> {
        let producers = self.schedule.producers.of(task).iter();
        let handed_over = self.schedule.handed_over(task);
        match producers.filter_map(|&from| Some((self.schedule.released(from)?, from))).max() {
            Some((released, from)) if Some(released) >= handed_over => Step::Task(from),
            _ => Step::Submit(task),
        }
    }

    /// Back along the orchestrator, until it was itself waiting for kernels that were worth waiting for.
    fn orchestration(&mut self, task: u32) -> Option<Step<'a>> {
        let rank = self.schedule.trace.tasks[task as usize].rank;
        let begun = self.pauses[rank as usize].partition_point(|pause| pause.interval.start < self.cursor);
        for index in (0..begun).rev() {
            let Pause { interval, awaits } = self.pauses[rank as usize][index];
            self.blame(Cause::Orchestration, task, interval.end);
            match awaits {
                // Only stamps that contradict each other name a later task, and the walk must end.
                Awaits::Task(Some(awaited)) if awaited < task => return Some(Step::Task(awaited)),
                Awaits::Task(_) => {}
                Awaits::Room => {
                    if let Some(row) = self.limiting(rank, interval) {
                        self.blame(Cause::Scheduler, task, row.end);
                        return Some(Step::BlockExecution(row));
                    }
                    self.blame(Cause::RingStall, task, interval.start);
                }
            }
        }
        self.blame(Cause::Orchestration, task, Time::ZERO);
        None
    }

    /// The row that ended last before a stall did, if the full ring itself was not the trouble: a
    /// larger one gains nothing while every core of a kind has work.
    fn limiting(&self, rank: u32, stall: Interval) -> Option<&'a BlockExecution> {
        let schedule = self.schedule;
        let during = Interval { start: stall.start, end: stall.end.min(self.cursor) };
        let saturated = self.saturated[rank as usize].get_or_init(|| {
            let demand =
                |row: &BlockExecution| Interval { start: schedule.ready[row.task as usize], end: row.end };
            KINDS.map(|kind| {
                Cover::at_least(schedule.trace.layout.count(kind), schedule.pool(rank, kind).map(demand))
            })
        });
        let kinds = KINDS.into_iter();
        let busy = kinds.filter(|&kind| saturated[kind as usize].overlap(during) * 2 > during.length());
        let ended = |core| schedule.before(rank, core, during.end).find(|row| row.end <= during.end);
        busy.flat_map(|kind| schedule.cores(kind)).filter_map(ended).max_by_key(|row| row.end)
    }
}
