//! The events of one source, by time and then in the order in which they were added.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

use crate::engine::Time;

/// Most events have one of a few latencies and so are added in order. Only the others go through the heap.
pub(crate) struct EventQueue<T> {
    in_order: VecDeque<Entry<T>>,
    others: BinaryHeap<Entry<T>>,
    added: u64,
}

struct Entry<T> {
    at: Time,
    serial: u64,
    event: T,
}

impl<T> Default for EventQueue<T> {
    fn default() -> EventQueue<T> {
        EventQueue { in_order: VecDeque::new(), others: BinaryHeap::new(), added: 0 }
    }
}

impl<T> EventQueue<T> {
    #[inline]
    pub fn push(&mut self, at: Time, event: T) {
        self.added += 1;
        let entry = Entry { at, serial: self.added, event };
        if self.in_order.back().is_none_or(|last| last.at <= at) {
            self.in_order.push_back(entry);
        } else {
            self.others.push(entry);
        }
    }

    /// The first event, with its time.
    #[inline(always)]
    pub fn peek(&self) -> Option<(Time, &T)> {
        self.in_order.front().max(self.others.peek()).map(|entry| (entry.at, &entry.event))
    }

    /// The time of the first event, or [`Time::NEVER`].
    pub fn next_time(&self) -> Time {
        self.peek().map_or(Time::NEVER, |(at, _)| at)
    }

    /// Takes the first event, if it is due by `now`.
    #[inline]
    pub fn pop(&mut self, now: Time) -> Option<T> {
        let entry = if self.in_order.front() > self.others.peek() {
            self.in_order.pop_front_if(|entry| entry.at <= now)
        } else if self.others.peek()?.at <= now {
            self.others.pop()
        } else {
            None
        };
        entry.map(|entry| entry.event)
    }

    /// How many events have ever been added.
    pub fn added(&self) -> u64 {
        self.added
    }
}

/// The entry that goes first is the greatest, since a heap yields its greatest entry.
impl<T> Ord for Entry<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        // One wide comparison takes no branch.
        let key = |entry: &Self| u128::from(entry.at.0) << 64 | u128::from(entry.serial);
        key(other).cmp(&key(self))
    }
}

impl<T> PartialOrd for Entry<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Entry<T> {
    fn eq(&self, other: &Self) -> bool {
        self.serial == other.serial
    }
}

impl<T> Eq for Entry<T> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_times_then_older_events_go_first() {
        let mut queue = EventQueue::default();
        for (ns, name) in [(5, 'z'), (9, 'b'), (5, 'c'), (2, 'd'), (9, 'a'), (10, 'f')] {
            queue.push(Time::from_ns(ns), name);
        }
        assert_eq!(std::iter::from_fn(|| queue.pop(Time::from_ns(9))).collect::<String>(), "dzcba");
        assert_eq!(queue.next_time(), Time::from_ns(10));
    }
}
