//! How many tasks wait in each queue of a set. The runtime counts them, so that a policy need not.

use crate::runtime::simpler::policy::{self, Request};
use crate::trace::Shape;

#[derive(Default)]
pub(crate) struct QueueLengths {
    lengths: [u32; Request::QUEUES],
    /// A bit for each queue that is not empty.
    filled: u8,
    /// How often a task has come or gone.
    changes: u64,
}

impl QueueLengths {
    pub fn of(&self, queue: usize) -> u32 {
        self.lengths[queue]
    }

    pub fn total(&self) -> u32 {
        self.lengths.into_iter().sum()
    }

    /// A bit for each queue that is not empty.
    pub fn filled(&self) -> u8 {
        self.filled
    }

    pub fn is_empty(&self) -> bool {
        self.filled == 0
    }

    pub fn longest(&self) -> u32 {
        self.lengths.into_iter().fold(0, u32::max)
    }

    /// Whether a task of this shape waits, with or without `sync_start`.
    pub fn has(&self, shape: Shape) -> bool {
        self.filled & (1 << policy::queue(shape, false) | 1 << policy::queue(shape, true)) != 0
    }

    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub(super) fn add(&mut self, queue: usize) {
        self.lengths[queue] += 1;
        self.filled |= 1 << queue;
        self.changes += 1;
    }

    pub(super) fn remove(&mut self, queue: usize) {
        self.lengths[queue] -= 1;
        if self.lengths[queue] == 0 {
            self.filled &= !(1 << queue);
        }
        self.changes += 1;
    }
}
