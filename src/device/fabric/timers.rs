//! Events that wait for their time. Equal times go in the order in which they were set.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::engine::Time;

/// Most timers have one of a few latencies and so come in order. Those need no heap.
pub(super) struct Timers<T> {
    in_order: VecDeque<(Time, u64, T)>,
    others: BinaryHeap<Reverse<(Time, u64, T)>>,
    count: u64,
}

impl<T: Ord> Timers<T> {
    pub fn new() -> Timers<T> {
        Timers { in_order: VecDeque::new(), others: BinaryHeap::new(), count: 0 }
    }

    #[inline]
    pub fn set(&mut self, at: Time, event: T) {
        self.count += 1;
        if self.in_order.back().is_none_or(|last| last.0 <= at) {
            self.in_order.push_back((at, self.count, event));
        } else {
            self.others.push(Reverse((at, self.count, event)));
        }
    }

    #[inline]
    pub fn next(&self) -> Time {
        let (queued, heaped) = self.firsts();
        queued.min(heaped).0
    }

    #[inline]
    pub fn pop(&mut self, now: Time) -> Option<T> {
        match self.firsts() {
            (queued, heaped) if queued.min(heaped).0 > now => None,
            (queued, heaped) if queued < heaped => self.in_order.pop_front().map(|timer| timer.2),
            _ => self.others.pop().map(|timer| timer.0.2),
        }
    }

    #[inline]
    fn firsts(&self) -> ((Time, u64), (Time, u64)) {
        let key = |timer: Option<&(Time, u64, T)>| timer.map_or((Time::NEVER, 0), |timer| (timer.0, timer.1));
        (key(self.in_order.front()), key(self.others.peek().map(|timer| &timer.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_times_then_older_timers_go_first() {
        let mut timers = Timers::new();
        for (ns, name) in [(5, 'z'), (9, 'b'), (5, 'c'), (2, 'd'), (9, 'a'), (10, 'f')] {
            timers.set(Time::from_ns(ns), name);
        }
        assert_eq!(std::iter::from_fn(|| timers.pop(Time::from_ns(9))).collect::<String>(), "dzcba");
        assert_eq!(timers.next(), Time::from_ns(10));
    }
}
