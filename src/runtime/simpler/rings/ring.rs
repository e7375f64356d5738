//! One ring's task window, heap and pools: taken at the new end, reclaimed in order from the old.

use std::collections::VecDeque;

use super::heap::Heap;
use crate::model::{Capacity, Model};
use crate::runtime::simpler::task::Task;
use crate::trace::{RingLevel, TaskKind};

/// A task's slot holds this many edges, and the rest spill.
pub(crate) const INLINE_EDGES: usize = 64;

/// The dependency pool tries to reclaim only when the watermark is this far past its last attempt.
pub(super) const POOL_RECLAIM_STEP: u32 = 64;

/// A position in the ring, as totals since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Mark {
    tasks: u32,
    deps: u64,
    /// Whether the last of those tasks is an allocation.
    follows_allocation: bool,
}

pub(crate) struct Ring {
    pub window: u32,
    /// The heap's tail follows the published watermark.
    heap: Heap,
    dep_pool: u64,
    spill_pool: u64,
    publish_every: u32,
    taken: Mark,
    /// The true watermark.
    reclaimed: Mark,
    /// The watermark as the orchestrator sees it.
    published: Mark,
    /// The end of the newest block that lies between those two watermarks.
    unpublished_tail: Option<u64>,
    /// The watermark when the dependency pool last tried to reclaim.
    pool_attempt: u32,
    /// How many entries the dependency pool has got back.
    pool_tail: u64,
    /// For each task with spilled edges that the orchestrator has not seen go: its number, and how many.
    spills: VecDeque<(u32, u32)>,
    spilled: u64,
}

impl Ring {
    pub fn new(model: &Model, ring: usize) -> Ring {
        Ring::starting_at(model, ring, 0)
    }

    /// An empty ring whose next task has the number `first`.
    fn starting_at(model: &Model, ring: usize, first: u32) -> Ring {
        let start = Mark { tasks: first, ..Mark::default() };
        Ring {
            window: model.rings.task_window[ring],
            heap: Heap::new(model.rings.heap[ring]),
            dep_pool: model.sizes(Capacity::DepPool)[ring],
            spill_pool: model.sizes(Capacity::SpillPool)[ring],
            publish_every: model.rings.publish_every,
            taken: start,
            reclaimed: start,
            published: start,
            unpublished_tail: None,
            pool_attempt: first,
            pool_tail: 0,
            spills: VecDeque::new(),
            spilled: 0,
        }
    }

    /// Empties the ring for a new round. Its tasks' numbers go on.
    pub fn reset(&mut self, model: &Model, ring: usize) {
        *self = Ring::starting_at(model, ring, self.taken.tasks);
    }

    /// What is in use, as the orchestrator sees it.
    pub fn level(&self) -> RingLevel {
        RingLevel {
            tasks: self.taken.tasks - self.published.tasks,
            heap: self.heap.used(),
            deps: (self.taken.deps - self.published.deps) as u32,
        }
    }

    /// Tasks below this number are known to be gone.
    pub fn watermark(&self) -> u32 {
        self.published.tasks
    }

    pub fn has_slot(&self) -> bool {
        self.level().tasks < self.window - 1
    }

    /// Takes a slot and a heap block, and returns the block's end (0 for no block).
    #[inline]
    pub fn take(&mut self, bytes: u64) -> Option<u64> {
        let end = if bytes == 0 { 0 } else { self.heap.take(bytes)? };
        self.taken.tasks += 1;
        Some(end)
    }

    /// Takes entries for the newest task, if they fit.
    pub fn take_spills(&mut self, entries: u32) -> bool {
        while let Some((_, freed)) = self.spills.pop_front_if(|(task, _)| *task < self.published.tasks) {
            self.spilled -= u64::from(freed);
        }
        let fits = self.spilled + u64::from(entries) <= self.spill_pool;
        if fits {
            self.spilled += u64::from(entries);
            self.spills.push_back((self.taken.tasks - 1, entries));
        }
        fits
    }

    /// Whether the dependency pool has this many free entries as it stands.
    pub fn fits_deps(&self, entries: u32) -> bool {
        self.taken.deps - self.pool_tail + u64::from(entries) <= self.dep_pool
    }

    /// Whether the dependency pool has this many free entries, after reclaiming if it must and may.
    ///
    /// The runtime reads the pool's new tail from the newest retired task. An allocation is never
    /// wired and holds no such mark, so an attempt that lands on one frees nothing.
    pub fn has_deps(&mut self, entries: u32) -> bool {
        if !self.fits_deps(entries) && self.published.tasks - self.pool_attempt >= POOL_RECLAIM_STEP {
            self.pool_attempt = self.published.tasks;
            if !self.published.follows_allocation {
                self.pool_tail = self.published.deps;
            }
        }
        self.fits_deps(entries)
    }

    pub fn take_deps(&mut self, entries: u32) {
        self.taken.deps += u64::from(entries);
    }

    pub fn reclaim(&mut self, task: &Task) {
        self.reclaimed.tasks += 1;
        self.reclaimed.deps += u64::from(task.dep_entries);
        self.reclaimed.follows_allocation = task.kind == TaskKind::Allocation;
        if task.heap_end != 0 {
            self.unpublished_tail = Some(task.heap_end);
        }
    }

    /// Whether the orchestrator's view is behind.
    pub fn lags(&self) -> bool {
        self.reclaimed.tasks != self.published.tasks
    }

    /// Whether the schedulers would bring that view up to date unasked.
    pub fn is_due(&self) -> bool {
        self.reclaimed.tasks - self.published.tasks >= self.publish_every
            || self.reclaimed.tasks == self.taken.tasks
    }

    pub fn publish(&mut self) {
        self.published = self.reclaimed;
        if let Some(tail) = self.unpublished_tail.take() {
            self.heap.tail = tail;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A ring whose pool of 100 entries is full, with one entry for each task.
    fn full_pool() -> Ring {
        let mut ring = Ring { dep_pool: 100, ..Ring::new(&Model::load("ideal").unwrap(), 0) };
        for _ in 0..100 {
            ring.take(0);
            ring.take_deps(1);
        }
        ring
    }

    fn retire(ring: &mut Ring, count: u32, kind: TaskKind) {
        (0..count).for_each(|_| ring.reclaim(&Task { dep_entries: 1, kind, ..Task::default() }));
        ring.publish();
    }

    #[test]
    fn the_dependency_pool_reclaims_after_64_tasks() {
        let mut ring = full_pool();
        retire(&mut ring, 63, TaskKind::Kernel);
        assert!(!ring.has_deps(1));
        retire(&mut ring, 1, TaskKind::Kernel);
        assert!(ring.has_deps(64) && !ring.has_deps(65));
    }

    #[test]
    fn an_attempt_that_lands_on_an_allocation_frees_nothing_and_still_counts() {
        let mut ring = full_pool();
        retire(&mut ring, 63, TaskKind::Kernel);
        retire(&mut ring, 1, TaskKind::Allocation);
        assert!(!ring.has_deps(1));
        retire(&mut ring, 36, TaskKind::Kernel);
        assert!(!ring.has_deps(1));
    }
}
