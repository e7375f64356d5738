//! When a task was waiting for communication, and which other rank's task it was waiting for.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::cover::Cover;
use super::remote::RemoteStep;
use super::schedule::{Groups, Schedule};
use crate::engine::Time;
use crate::trace::{BlockExecution, Interval, Span, SpanKind, Transfer};

pub(super) struct Fabric<'a> {
    schedule: &'a Schedule<'a>,
    /// By label.
    steps: Vec<Option<RemoteStep>>,
    /// Transfers by the task that posted them, in order of their ends.
    posted: Groups,
    /// Transfers from other ranks' tasks by the rank that they reach, in order of their ends.
    inbound: Groups,
    /// The spans of pipes and roles by task, in order of their ends.
    on_cores: Groups,
    /// The same for links and engines. They alone show messages that go through a switch.
    on_links: Groups,
    /// Every blocking call that needs a counterpart, by step and then by start.
    calls: Vec<(RemoteStep, &'a Span)>,
    /// By task and block. The path may visit one block many times.
    exposed: RefCell<FxHashMap<(u32, u32), Rc<Cover>>>,
}

/// What another rank did that a waiting task needed.
#[derive(Clone, Copy)]
pub(super) struct Cue<'a> {
    pub row: &'a BlockExecution,
    pub at: Time,
}

impl<'a> Fabric<'a> {
    pub fn new(schedule: &'a Schedule<'a>) -> Fabric<'a> {
        let trace = schedule.trace;
        let transfers = trace.transfers.iter().zip(0..);
        let posted = transfers.clone().filter_map(|(transfer, index)| Some((transfer.task?, index)));
        let is_foreign = |transfer: &Transfer| {
            transfer.task.is_none_or(|task| trace.tasks[task as usize].rank != transfer.to_rank)
        };
        let inbound = transfers.filter(|(it, _)| is_foreign(it)).map(|(it, index)| (it.to_rank, index));
        let communicates = trace.traffic.is_some() || !trace.transfers.is_empty();
        let spans = if communicates { &trace.spans[..] } else { &[] };
        let by_task = |on_core: bool| {
            let is_chosen = |span: &Span| trace.tracks[span.track as usize].core.is_some() == on_core;
            let chosen = spans.iter().zip(0..).filter(|(span, _)| is_chosen(span));
            Groups::new(trace.tasks.len(), chosen.filter_map(|(span, index)| Some((span.task?, index))))
                .sorted_by(|index| spans[index].end)
        };
        let steps: Vec<_> = trace.labels.iter().map(|label| RemoteStep::of(label)).collect();
        let waits = spans.iter().filter(|span| span.kind == SpanKind::Wait);
        let mut calls: Vec<_> = waits.filter_map(|span| Some((steps[span.label as usize]?, span))).collect();
        calls.retain(|(step, _)| step.counterpart().is_some());
        calls.sort_by_key(|&(step, span)| (step, span.start));
        Fabric {
            schedule,
            steps,
            posted: Groups::new(trace.tasks.len(), posted).sorted_by(|index| trace.transfers[index].end),
            inbound: Groups::new(trace.layout.ranks as usize, inbound)
                .sorted_by(|index| trace.transfers[index].end),
            on_cores: by_task(true),
            on_links: by_task(false),
            calls,
            exposed: RefCell::default(),
        }
    }

    /// Those of `list` that land after `window` starts and by its end, the latest first.
    fn landed(&self, list: &[u32], window: Interval) -> impl Iterator<Item = &'a Transfer> {
        ending_within(&self.schedule.trace.transfers, |transfer| transfer.end, list, window)
    }

    /// The same for spans.
    fn ended(&self, list: &[u32], window: Interval) -> impl Iterator<Item = &'a Span> {
        ending_within(&self.schedule.trace.spans, |span| span.end, list, window)
    }

    fn core(&self, span: &Span) -> Option<u32> {
        self.schedule.trace.tracks[span.track as usize].core
    }

    /// Until when communication kept a task from completing by `until`, after its last row had left
    /// the core; and who sent the last of it, if that was later still.
    pub fn deferred(&self, row: &BlockExecution, until: Time) -> Option<(Time, Option<Cue<'a>>)> {
        let after_row = Interval { start: row.end, end: until };
        let own = self.landed(self.posted.of(row.task), after_row).next();
        let noticed = Interval { start: row.finish.unwrap_or(row.end).max(row.end), end: until };
        let signal = self.landed(self.inbound.of(self.schedule.rank(row)), noticed).next();
        let last = own.into_iter().chain(signal).max_by_key(|transfer| transfer.end);
        let carried = self.ended(self.on_links.of(row.task), after_row).next().map(|span| span.end);
        match last {
            Some(last) if Some(last.end) >= carried => Some((last.end, self.late_sender(last, row, row.end))),
            _ => Some((carried?, None)),
        }
    }

    /// The row that posted a transfer, if `waiter` had been waiting since before it did.
    fn late_sender(&self, transfer: &Transfer, waiter: &BlockExecution, since: Time) -> Option<Cue<'a>> {
        let is_late = since < transfer.start && transfer.start < transfer.end;
        let sender = transfer.task.filter(|&task| task != waiter.task && is_late)?;
        let begun = self.schedule.rows_of(sender).filter(|row| row.start <= transfer.start);
        Some(Cue { row: begun.max_by_key(|row| row.start)?, at: transfer.start })
    }

    /// The other rank's transfer that ended a wait.
    fn awaited(&self, row: &BlockExecution, wait: &Span) -> Option<&'a Transfer> {
        self.landed(self.inbound.of(self.schedule.rank(row)), last_moment(wait.end)).next()
    }

    /// The member that called last, if a blocking collective, send or receive had to wait for one. A
    /// trace does not list a call's members, so it is the last to make such a call before data moved.
    fn late_member(&self, row: &BlockExecution, wait: &Span, step: RemoteStep) -> Option<Cue<'a>> {
        let (trace, counterpart) = (self.schedule.trace, step.counterpart()?);
        let (rank, during) = (self.schedule.rank(row), Interval { start: wait.start, end: wait.end });
        let is_part = |label: u32, start: Time| {
            start >= wait.start && [Some(step), Some(counterpart)].contains(&self.steps[label as usize])
        };
        let sent = self.landed(self.posted.of(row.task), during);
        let messages = sent.chain(self.landed(self.inbound.of(rank), during));
        let first = messages.filter(|it| is_part(it.label, it.start)).min_by_key(|it| it.start);
        let carried = self.ended(self.on_links.of(row.task), during).filter(|it| is_part(it.label, it.start));
        let moved = carried.map(|span| span.start).chain(first.map(|first| first.start)).min()?;

        let is_member = |other: u32| match first {
            Some(first) if step != counterpart => {
                other != rank && [first.from_rank, first.to_rank].contains(&other)
            }
            _ => other != rank,
        };
        let made = self.calls.partition_point(|&(step, call)| (step, call.start) <= (counterpart, moved));
        let calls = self.calls[..made].iter().rev();
        let mut later = calls.take_while(|&&(step, call)| step == counterpart && call.start > wait.start);
        let (_, call) = later.find(|(_, call)| is_member(trace.tracks[call.track as usize].rank))?;
        let track = &trace.tracks[call.track as usize];
        let caller = self.schedule.before(track.rank, track.core?, call.start + Time(1)).next()?;
        Some(Cue { row: caller, at: call.start })
    }

    /// The latest thing before `until` that another rank did while a row could only wait for it.
    pub fn held_up(&self, row: &BlockExecution, until: Time) -> Option<Cue<'a>> {
        let spans = self.ended(self.on_cores.of(row.task), Interval { start: row.start, end: until });
        let mut waits = spans.filter(|span| span.kind == SpanKind::Wait && self.core(span) == Some(row.core));
        waits.find_map(|wait| {
            let cue = match self.steps[wait.label as usize] {
                Some(step) => self.late_member(row, wait, step)?,
                None => self.late_sender(self.awaited(row, wait)?, row, wait.start)?,
            };
            let was_idle = self.exposed(row).overlap(last_moment(cue.at)) > Time::ZERO;
            (was_idle && cue.at < until).then_some(cue)
        })
    }

    /// When a row's block was communicating, and none of its cores computed or copied.
    pub fn exposed(&self, row: &BlockExecution) -> Rc<Cover> {
        if self.posted.of(row.task).is_empty() && self.on_cores.of(row.task).is_empty() {
            return Rc::default();
        }
        let mut known = self.exposed.borrow_mut();
        known.entry((row.task, row.block)).or_insert_with(|| self.find_exposed(row).into()).clone()
    }

    fn find_exposed(&self, row: &BlockExecution) -> Cover {
        let (mut life, mut cores) = (Interval { start: row.start, end: row.end }, Vec::new());
        for part in self.schedule.block_of(row) {
            life = life.hull(Interval { start: part.start, end: part.end });
            cores.push(Some(part.core));
        }
        let posted = self.posted.of(row.task);
        let in_flight = self.landed(posted, life).map(|it| Interval { start: it.start, end: it.end });
        let (mut communicating, mut working): (Vec<_>, _) = (in_flight.collect(), Vec::new());
        for span in self.ended(self.on_cores.of(row.task), life).filter(|it| cores.contains(&self.core(it))) {
            let interval = Interval { start: span.start, end: span.end };
            if span.kind != SpanKind::Wait {
                working.push(interval);
                continue;
            }
            // A fabric operation is awaited on a barrier, from before its data leaves until after it lands.
            let sees_own_land = self.landed(posted, interval).next().is_some();
            if self.steps[span.label as usize].is_some() || sees_own_land || self.awaited(row, span).is_some()
            {
                communicating.push(interval);
            }
        }
        Cover::any(communicating).and(&Cover::any(working).not())
    }
}

fn last_moment(end: Time) -> Interval {
    Interval { start: end - Time(1), end }
}

/// The latest first. `list` indexes `all`, in order of their ends.
fn ending_within<'a, T>(
    all: &'a [T],
    end: fn(&T) -> Time,
    list: &[u32],
    window: Interval,
) -> impl Iterator<Item = &'a T> {
    let ended = list.partition_point(|&index| end(&all[index as usize]) <= window.end);
    let latest_first = list[..ended].iter().rev().map(|&index| &all[index as usize]);
    latest_first.take_while(move |item| end(item) > window.start)
}
