//! The lines of one lock-free queue with many producers and many consumers.

use crate::engine::Time;
use crate::engine::lines::{Cpu, CpuSet, Line};

/// The scheduler threads, each of which looks at the queues once in a pass.
#[derive(Clone, Copy)]
pub(super) struct Pollers {
    pub cpus: CpuSet,
    pub since: Time,
    pub period: Time,
}

/// The two positions have a line each. One more line stands for the entries at the queue's ends.
#[derive(Clone, Copy, Default)]
pub(super) struct QueueLines {
    tail: Line,
    head: Line,
    entries: Line,
}

impl QueueLines {
    #[inline]
    pub fn push(&mut self, cpu: &Cpu, pollers: &Pollers, now: Time) -> Time {
        advance(&mut self.tail, &mut self.entries, cpu, pollers, now)
    }

    #[inline]
    pub fn pop(&mut self, cpu: &Cpu, pollers: &Pollers, now: Time) -> Time {
        advance(&mut self.head, &mut self.entries, cpu, pollers, now)
    }
}

/// Reads a position and its entry, claims the entry by compare-and-swap, and stores the entry.
#[inline(always)]
fn advance(position: &mut Line, entries: &mut Line, cpu: &Cpu, pollers: &Pollers, now: Time) -> Time {
    if now >= pollers.since {
        position.poll(pollers.cpus, pollers.period, now);
    }
    let reads = position.read(cpu, now) + entries.read(cpu, now);
    entries.store(cpu);
    // The swap is timed from now, as a later start would hold up threads that reach the line first.
    reads + position.write(cpu, now)
}
