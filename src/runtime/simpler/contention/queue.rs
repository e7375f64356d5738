//! The lines of one lock-free queue with many producers and many consumers.

use crate::engine::Time;
use crate::engine::lines::{Cpu, CpuSet, Line};

const ENTRIES_PER_LINE: u32 = 3;

/// The scheduler threads, each of which looks at the queues once in a pass.
#[derive(Clone, Copy)]
pub(super) struct Pollers {
    pub cpus: CpuSet,
    pub since: Time,
    pub period: Time,
}

#[derive(Clone, Copy, Default)]
pub(super) struct QueueLines {
    tail: Line,
    head: Line,
    /// The line of the newest entries, and so of all entries while the queue is short.
    back: Line,
    /// The line of the oldest entries of a long queue, and how many are left on it.
    front: Line,
    left_in_front: u32,
    length: u32,
}

impl QueueLines {
    #[inline]
    pub fn push(&mut self, cpu: &Cpu, pollers: &Pollers, now: Time) -> Time {
        // A thread that looks at a queue with tasks in it pops one, and that is paid for as a pop.
        if self.length == 0 && now >= pollers.since {
            self.tail.poll(pollers.cpus, pollers.period, now);
            self.head.poll(pollers.cpus, pollers.period, now);
        }
        self.length += 1;
        advance(&mut self.tail, &mut self.back, cpu, now)
    }

    #[inline]
    pub fn pop(&mut self, cpu: &Cpu, now: Time) -> Time {
        let is_short = self.length <= ENTRIES_PER_LINE;
        self.length = self.length.saturating_sub(1);
        if is_short {
            return advance(&mut self.head, &mut self.back, cpu, now);
        }
        if self.left_in_front == 0 {
            // The next line is still with whoever pushed to it, who is taken to be the latest pusher.
            (self.front, self.left_in_front) = (self.back, ENTRIES_PER_LINE);
        }
        self.left_in_front -= 1;
        advance(&mut self.head, &mut self.front, cpu, now)
    }
}

/// Reads a position and its entry, claims the entry by compare-and-swap, and stores the entry.
#[inline(always)]
fn advance(position: &mut Line, entries: &mut Line, cpu: &Cpu, now: Time) -> Time {
    let reads = position.read(cpu, now) + entries.read(cpu, now);
    entries.store(cpu);
    // The swap is timed from now, as a later start would hold up threads that reach the line first.
    reads + position.write(cpu, now)
}
