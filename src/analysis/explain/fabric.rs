//! Which transfers a task was waiting for.

use super::cover::Cover;
use super::schedule::{Groups, Schedule};
use crate::engine::Time;
use crate::trace::{Interval, Row, Span, SpanKind, Transfer};

pub(super) struct Fabric<'a> {
    schedule: &'a Schedule<'a>,
    /// Transfers by the task that posted them, in order of their ends.
    posted: Groups,
    /// Transfers from other ranks' tasks by the rank that they reach, in order of their ends.
    inbound: Groups,
    /// Spans by task, in order of their ends.
    spans: Groups,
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
        let spans = if trace.transfers.is_empty() { &[] } else { &trace.spans[..] };
        let spans = spans.iter().zip(0..).filter_map(|(span, index)| Some((span.task?, index)));
        Fabric {
            schedule,
            posted: Groups::new(trace.tasks.len(), posted).sorted_by(|index| trace.transfers[index].end),
            inbound: Groups::new(trace.layout.ranks as usize, inbound)
                .sorted_by(|index| trace.transfers[index].end),
            spans: Groups::new(trace.tasks.len(), spans).sorted_by(|index| trace.spans[index].end),
        }
    }

    /// The last of `list` to land after `window` starts and by its end.
    fn landed(&self, list: &[u32], window: Interval) -> Option<&'a Transfer> {
        let transfers = &self.schedule.trace.transfers;
        let count = list.partition_point(|&index| transfers[index as usize].end <= window.end);
        list[..count].last().map(|&index| &transfers[index as usize]).filter(|last| last.end > window.start)
    }

    /// What kept a task from completing by `until`, after its last row had left the core.
    pub fn deferred(&self, row: &Row, until: Time) -> Option<&'a Transfer> {
        let own = self.landed(self.posted.of(row.task), Interval { start: row.end, end: until });
        let noticed = Interval { start: row.finish.unwrap_or(row.end).max(row.end), end: until };
        let signal = self.landed(self.inbound.of(self.schedule.rank(row)), noticed);
        own.into_iter().chain(signal).max_by_key(|transfer| transfer.end)
    }

    /// The row that posted a transfer, if `waiter` had been waiting since before it did.
    pub fn late_sender(&self, transfer: &Transfer, waiter: &Row, since: Time) -> Option<&'a Row> {
        let is_late = since < transfer.start && transfer.start < transfer.end;
        let sender = transfer.task.filter(|&task| task != waiter.task && is_late)?;
        self.schedule.rows_of(sender).filter(|row| row.start <= transfer.start).max_by_key(|row| row.start)
    }

    /// A row's spans that ended by `until`, the latest first.
    fn spans(&self, row: &Row, until: Time) -> impl Iterator<Item = &'a Span> {
        let (trace, core) = (self.schedule.trace, Some(row.core));
        let list = self.spans.of(row.task);
        let ended = list.partition_point(|&index| trace.spans[index as usize].end <= until);
        let spans = list[..ended].iter().rev().map(|&index| &trace.spans[index as usize]);
        spans
            .take_while(|span| span.end > row.start)
            .filter(move |span| trace.tracks[span.track as usize].core == core)
    }

    /// The other rank's transfer that ended a wait.
    fn awaited(&self, row: &Row, span: &Span) -> Option<&'a Transfer> {
        let last_moment = Interval { start: span.end - Time(1), end: span.end };
        let inbound = self.inbound.of(self.schedule.rank(row));
        self.landed(inbound, last_moment).filter(|_| span.kind == SpanKind::Wait)
    }

    /// The latest transfer by `until` that a row waited for before it was even posted, and its poster.
    pub fn held_up(&self, row: &Row, until: Time) -> Option<(&'a Transfer, &'a Row)> {
        self.spans(row, until).find_map(|span| {
            let transfer = self.awaited(row, span)?;
            Some((transfer, self.late_sender(transfer, row, span.start)?))
        })
    }

    /// When, within `window`, a row's own transfers were in flight or it waited for another rank's,
    /// and it computed nothing.
    pub fn communicating(&self, row: &Row, window: Interval) -> Cover {
        let (transfers, list) = (&self.schedule.trace.transfers, self.posted.of(row.task));
        let [first, last] =
            [window.start, window.end].map(|at| list.partition_point(|&it| transfers[it as usize].end <= at));
        let own = list[first..last.max(first)].iter().map(|&index| &transfers[index as usize]);
        let spans = || self.spans(row, window.end).take_while(|span| span.end > window.start);
        let interval = |span: &Span| Interval { start: span.start, end: span.end };
        let waits = spans().filter(|span| self.awaited(row, span).is_some()).map(interval);
        let computing = spans().filter(|span| span.kind == SpanKind::Compute).map(interval);
        Cover::any(own.map(|it| Interval { start: it.start, end: it.end }).chain(waits))
            .and(&Cover::any(computing).not())
    }
}
