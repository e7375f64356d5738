//! The events of one source, by time and then in the order in which they were added.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

use crate::engine::Time;

/// A heap is slow, so two kinds of event bypass it: those that are added in order, as events with one latency are,
/// and one that goes before all others, as what an event sets off often does.
pub(crate) struct EventQueue<T> {
    /// If there is one, it goes before all the rest.
    soonest: Option<Entry<T>>,
    in_order: VecDeque<Entry<T>>,
    others: BinaryHeap<Entry<T>>,
    /// The [`Entry::key`] of the first of `in_order` and `others`.
    first_of_rest: u128,
    next_time: Time,
    added: u64,
}

/// Orders the events of one instant.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Precedence(u64);

impl Precedence {
    /// This comes after all that a queue gives out. Among such, the lower number goes first.
    pub fn last(number: u64) -> Precedence {
        Precedence(1 << 63 | number)
    }
}

struct Entry<T> {
    at: Time,
    precedence: Precedence,
    event: T,
}

impl<T> Entry<T> {
    /// The lower key goes first. One wide comparison takes no branch.
    #[inline(always)]
    fn key(&self) -> u128 {
        u128::from(self.at.0) << 64 | u128::from(self.precedence.0)
    }
}

impl<T> Default for EventQueue<T> {
    fn default() -> EventQueue<T> {
        EventQueue {
            soonest: None,
            in_order: VecDeque::new(),
            others: BinaryHeap::new(),
            first_of_rest: u128::MAX,
            next_time: Time::NEVER,
            added: 0,
        }
    }
}

impl<T> EventQueue<T> {
    #[inline]
    pub fn push(&mut self, at: Time, event: T) {
        let precedence = self.next_precedence();
        self.push_with(at, precedence, event);
    }

    /// The precedence that an event would have if it were added now.
    #[inline]
    pub fn next_precedence(&mut self) -> Precedence {
        self.added += 1;
        Precedence(self.added)
    }

    #[inline]
    pub fn push_with(&mut self, at: Time, precedence: Precedence, event: T) {
        let entry = Entry { at, precedence, event };
        self.next_time = self.next_time.min(at);
        if entry.key() > self.soonest.as_ref().map_or(self.first_of_rest, Entry::key) {
            self.add_to_rest(entry);
        } else if let Some(displaced) = self.soonest.replace(entry) {
            self.add_to_rest(displaced);
        }
    }

    fn add_to_rest(&mut self, entry: Entry<T>) {
        self.first_of_rest = self.first_of_rest.min(entry.key());
        if self.in_order.back().is_none_or(|last| last.key() < entry.key()) {
            self.in_order.push_back(entry);
        } else {
            self.others.push(entry);
        }
    }

    /// The first event, with its time.
    pub fn peek(&self) -> Option<(Time, &T)> {
        let first = self.soonest.as_ref().or_else(|| self.in_order.front().max(self.others.peek()));
        first.map(|entry| (entry.at, &entry.event))
    }

    /// The time of the first event, or [`Time::NEVER`].
    #[inline]
    pub fn next_time(&self) -> Time {
        self.next_time
    }

    /// Takes the first event, if it is due by `now`.
    #[inline]
    pub fn pop(&mut self, now: Time) -> Option<T> {
        if self.next_time > now {
            return None;
        }
        let entry = self.soonest.take().or_else(|| self.pop_from_rest())?;
        self.next_time = Time((self.first_of_rest >> 64) as u64);
        Some(entry.event)
    }

    #[inline]
    fn pop_from_rest(&mut self) -> Option<Entry<T>> {
        let key = |entry: Option<&Entry<T>>| entry.map_or(u128::MAX, Entry::key);
        let is_in_heap = key(self.others.peek()) == self.first_of_rest;
        let entry = if is_in_heap { self.others.pop() } else { self.in_order.pop_front() };
        self.first_of_rest = key(self.in_order.front()).min(key(self.others.peek()));
        entry
    }
}

/// The entry that goes first is the greatest, since a heap yields its greatest entry.
impl<T> Ord for Entry<T> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.key().cmp(&self.key())
    }
}

impl<T> PartialOrd for Entry<T> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    // The heap compares with this, which is quicker than by way of an `Ordering`.
    #[inline]
    fn le(&self, other: &Self) -> bool {
        other.key() <= self.key()
    }
}

impl<T> PartialEq for Entry<T> {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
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

    #[test]
    fn events_come_out_as_from_a_sorted_list_while_more_are_added() {
        let (mut queue, mut list, mut now) = (EventQueue::default(), Vec::new(), 0);
        for number in 0..5000 {
            let draw = crate::engine::mix(7, number) >> 20;
            let (at, is_last) = (now + draw % 9, draw.is_multiple_of(5));
            let precedence = if is_last { Precedence::last(5000 - number) } else { queue.next_precedence() };
            queue.push_with(Time(at), precedence, number);
            list.push((at, is_last, if is_last { 5000 - number } else { number }, number));
            list.sort_unstable();
            for (at, .., number) in list.drain(..list.len().min(draw as usize / 64 % 3)) {
                assert_eq!((queue.next_time(), queue.pop(Time(at))), (Time(at), Some(number)));
                now = at;
            }
        }
    }
}
