//! A route's flows, in the order in which they end.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

/// Most routes have one flow, so the first is kept inline, where it costs no visit to another cache line.
pub(super) struct Queue<T> {
    first: Option<Flow<T>>,
    rest: BinaryHeap<Flow<T>>,
}

pub(super) struct Flow<T> {
    /// The route's service at which it ends.
    pub end: u128,
    pub order: u64,
    pub bytes: u64,
    pub tag: T,
}

impl<T> Queue<T> {
    pub fn new() -> Queue<T> {
        Queue { first: None, rest: BinaryHeap::new() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.rest.len()
    }

    pub fn peek(&self) -> Option<&Flow<T>> {
        self.first.as_ref()
    }

    #[inline]
    pub fn push(&mut self, flow: Flow<T>) {
        match &mut self.first {
            None => self.first = Some(flow),
            Some(first) if flow > *first => self.rest.push(std::mem::replace(first, flow)),
            Some(_) => self.rest.push(flow),
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Flow<T>> {
        std::mem::replace(&mut self.first, if self.rest.is_empty() { None } else { self.rest.pop() })
    }
}

/// Reversed, so that a heap yields the first flow to end.
impl<T> Ord for Flow<T> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (other.end, other.order).cmp(&(self.end, self.order))
    }
}

impl<T> PartialOrd for Flow<T> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    // The heap compares with this, which is quicker than by way of an `Ordering`.
    #[inline]
    fn le(&self, other: &Self) -> bool {
        other.end < self.end || other.end == self.end && other.order <= self.order
    }
}

impl<T> PartialEq for Flow<T> {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl<T> Eq for Flow<T> {}
