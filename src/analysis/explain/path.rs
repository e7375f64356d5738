//! The critical path, walked back from the last completion to the start of the run.
//!
//! Every step blames the time between some instant and the cursor, and moves the cursor there. So
//! the segments tile the run, whatever the trace holds.

use std::cell::OnceCell;

use super::cover::{Cover, clip};
use super::fabric::Fabric;
use super::schedule::{Groups, KINDS, Schedule};
use super::{Cause, Segment};
use crate::engine::Time;
use crate::trace::{Interval, Phase, PhaseKind, Row, Shape};

/// What the path was waiting for at the cursor.
#[derive(Clone, Copy)]
enum Step<'a> {
    /// A task's completion.
    Task(u32),
    /// A running block.
    Row(&'a Row),
    /// A task's inputs and its submit.
    Ready(u32),
    /// The orchestrator, on its way to a task.
    Submit(u32),
}

struct Walk<'a> {
    schedule: &'a Schedule<'a>,
    fabric: Fabric<'a>,
    /// The orchestrator's stalls, by rank, in time order.
    stalls: Groups,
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
    let is_stall = |phase: &Phase| phase.kind.is_ring_stall() || phase.kind == PhaseKind::ScalarWait;
    let stalls = trace.phases.iter().zip(0..).filter(|(phase, _)| is_stall(phase));
    let mut walk = Walk {
        schedule,
        fabric: Fabric::new(schedule),
        stalls: Groups::new(ranks, stalls.map(|(phase, index)| (phase.rank, index)))
            .sorted_by(|phase| trace.phases[phase].start),
        saturated: vec![OnceCell::new(); ranks],
        cursor,
        segments: Vec::new(),
    };
    let mut step = Some(Step::Task(last));
    while let Some(now) = step.filter(|_| walk.cursor > Time::ZERO) {
        step = match now {
            Step::Task(task) => Some(walk.completion(task)),
            Step::Row(row) => Some(walk.row(row)),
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
        if let Some(transfer) = self.fabric.deferred(row, self.cursor) {
            self.blame(Cause::Scheduler, task, transfer.end);
            if let Some(sender) = self.fabric.late_sender(transfer, row, row.end) {
                self.blame(Cause::Transfer, task, transfer.start.min(sender.end));
                return Step::Row(sender);
            }
            self.blame(Cause::Transfer, task, row.end);
        }
        self.blame(Cause::Scheduler, task, row.end);
        Step::Row(row)
    }

    fn row(&mut self, row: &'a Row) -> Step<'a> {
        let (task, held_up) = (row.task, self.fabric.held_up(row, self.cursor));
        let start = held_up.map_or(row.start, |(transfer, _)| transfer.end);
        let communicating = self.fabric.communicating(row, Interval { start, end: self.cursor });
        self.split(&communicating, [Cause::Transfer, Cause::Kernel], task, start);
        if let Some((transfer, sender)) = held_up {
            self.blame(Cause::Transfer, task, transfer.start.min(sender.end));
            return Step::Row(sender);
        }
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
    fn queueing(&mut self, row: &'a Row, ready: Time) {
        let (schedule, task) = (self.schedule, row.task);
        let rank = schedule.rank(row);
        let posted = row.dispatch.unwrap_or(row.start).max(ready);
        let running = |core: u32, window: Interval| {
            let rows =
                schedule.before(rank, core, window.end).take_while(move |other| other.end > window.start);
            rows.map(move |other| (other.task, clip(Interval { start: other.start, end: other.end }, window)))
        };
        for (other, stretch) in running(row.core, Interval { start: posted, end: self.cursor }) {
            self.blame(Cause::Scheduler, task, stretch.end);
            let busy = if other == task { Cause::Kernel } else { Cause::Core };
            self.split(schedule.vacant_for(row), [Cause::Stranded, busy], task, stretch.start);
        }
        self.blame(Cause::Scheduler, task, posted);
        let queued = Interval { start: ready, end: self.cursor };
        let gang = self.gang(row).into_iter().filter(|&core| core != row.core);
        let others = Cover::any(gang.flat_map(|core| running(core, queued).map(|(_, stretch)| stretch)));
        for (other, stretch) in running(row.core, queued) {
            self.split(&others, [Cause::Core, Cause::Scheduler], task, stretch.end);
            self.blame(if other == task { Cause::Kernel } else { Cause::Core }, task, stretch.start);
        }
        self.split(&others, [Cause::Core, Cause::Scheduler], task, ready);
    }

    /// The cores that had to be taken together with this row's.
    fn gang(&self, row: &Row) -> Vec<u32> {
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
        let submitted = self.schedule.trace.tasks[task as usize].submit.map(|submit| submit.end);
        match producers.filter_map(|&from| Some((self.schedule.released(from)?, from))).max() {
            Some((released, from)) if Some(released) >= submitted => Step::Task(from),
            _ => Step::Submit(task),
        }
    }

    /// Back along the orchestrator, until it was itself waiting for kernels that were worth waiting for.
    fn orchestration(&mut self, task: u32) -> Option<Step<'a>> {
        let trace = self.schedule.trace;
        let rank = trace.tasks[task as usize].rank;
        let begun =
            self.stalls.of(rank).partition_point(|&phase| trace.phases[phase as usize].start < self.cursor);
        for index in (0..begun).rev() {
            let stall = &trace.phases[self.stalls.of(rank)[index] as usize];
            self.blame(Cause::Orchestration, task, stall.end);
            if let Some(row) = self.awaited(stall) {
                self.blame(Cause::Scheduler, task, row.end);
                return Some(Step::Row(row));
            }
            let cause = if stall.kind.is_ring_stall() { Cause::RingStall } else { Cause::Orchestration };
            self.blame(cause, task, stall.start);
        }
        self.blame(Cause::Orchestration, task, Time::ZERO);
        None
    }

    /// The row that ended last before a stall did, if the stall itself was not the trouble: a scalar
    /// read needs its producer, and a larger ring gains nothing while every core of a kind has work.
    fn awaited(&self, stall: &Phase) -> Option<&'a Row> {
        let (schedule, rank) = (self.schedule, stall.rank);
        let during = Interval { start: stall.start, end: stall.end.min(self.cursor) };
        let saturated = self.saturated[rank as usize].get_or_init(|| {
            let demand = |row: &Row| Interval { start: schedule.ready[row.task as usize], end: row.end };
            KINDS.map(|kind| {
                Cover::at_least(schedule.trace.layout.count(kind), schedule.pool(rank, kind).map(demand))
            })
        });
        let is_scalar = stall.kind == PhaseKind::ScalarWait;
        let kinds = KINDS.into_iter();
        let limiting =
            kinds.filter(|&kind| is_scalar || saturated[kind as usize].overlap(during) * 2 > during.length());
        let ended = |core| schedule.before(rank, core, during.end).find(|row| row.end <= during.end);
        let last = limiting.flat_map(|kind| schedule.cores(kind)).filter_map(ended).max_by_key(|row| row.end);
        last.filter(|row| !is_scalar || row.end > during.start)
    }
}
