//! One ring's task window, heap and pools: taken at the new end, reclaimed in order from the old.

use std::collections::VecDeque;

use super::task::Task;
use crate::model::Model;
use crate::trace::RingLevel;

/// The dependency pool reclaims only after the watermark has moved this far.
pub(super) const POOL_RECLAIM_STEP: u32 = 64;

/// A position in the ring: totals since the start, and a heap offset.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Mark {
    tasks: u32,
    heap: u64,
    deps: u64,
}

pub(super) struct Ring {
    pub window: u32,
    pub heap: u64,
    pub dep_pool: u32,
    pub spill_pool: u32,
    publish_every: u32,
    taken: Mark,
    /// The true watermark.
    reclaimed: Mark,
    /// The watermark as the orchestrator sees it.
    published: Mark,
    /// The watermark when the dependency pool last reclaimed.
    pooled: Mark,
    /// For each task with spilled edges that the orchestrator has not seen go: its number, and how many.
    spills: VecDeque<(u32, u32)>,
    spilled: u64,
}

impl Ring {
    pub fn new(model: &Model, ring: usize) -> Ring {
        let (rings, start) = (&model.rings, Mark::default());
        Ring {
            window: rings.task_window[ring],
            heap: rings.heap[ring],
            dep_pool: rings.dep_pool[ring],
            spill_pool: rings.spill_pool[ring],
            publish_every: rings.publish_every,
            taken: start,
            reclaimed: start,
            published: start,
            pooled: start,
            spills: VecDeque::new(),
            spilled: 0,
        }
    }

    /// What is in use, as the orchestrator sees it. A wasted end of the heap counts.
    #[inline]
    pub fn level(&self) -> RingLevel {
        let (top, tail) = (self.taken.heap, self.published.heap);
        RingLevel {
            tasks: self.taken.tasks - self.published.tasks,
            heap: if top >= tail { top - tail } else { self.heap - tail + top },
            deps: (self.taken.deps - self.published.deps) as u32,
        }
    }

    /// Tasks below this number are known to be gone.
    #[inline]
    pub fn watermark(&self) -> u32 {
        self.published.tasks
    }

    #[inline]
    pub fn has_slot(&self) -> bool {
        self.level().tasks < self.window - 1
    }

    /// Takes a slot and a heap block, and returns the block's end (0 for no block).
    #[inline]
    pub fn take(&mut self, bytes: u64) -> Option<u64> {
        let end = if bytes == 0 { 0 } else { self.take_heap(bytes)? };
        self.taken.tasks += 1;
        Some(end)
    }

    fn take_heap(&mut self, bytes: u64) -> Option<u64> {
        if self.taken.heap == self.published.heap {
            (self.taken.heap, self.reclaimed.heap, self.published.heap) = (0, 0, 0);
        }
        // A block never wraps, and it must stop short of the tail, or full would look like empty.
        let (top, tail) = (self.taken.heap, self.published.heap);
        self.taken.heap = match top >= tail {
            true if self.heap - top >= bytes => top + bytes,
            true if tail > bytes => bytes,
            false if tail - top > bytes => top + bytes,
            _ => return None,
        };
        Some(self.taken.heap)
    }

    /// Takes entries for the newest task, if they fit.
    pub fn take_spills(&mut self, entries: u32) -> bool {
        while let Some((_, freed)) = self.spills.pop_front_if(|(task, _)| *task < self.published.tasks) {
            self.spilled -= u64::from(freed);
        }
        let fits = self.spilled + u64::from(entries) <= self.spill_pool.into();
        if fits {
            self.spilled += u64::from(entries);
            self.spills.push_back((self.taken.tasks - 1, entries));
        }
        fits
    }

    /// Whether the dependency pool has this many free entries as it stands.
    #[inline]
    pub fn fits_deps(&self, entries: u32) -> bool {
        self.taken.deps - self.pooled.deps + u64::from(entries) <= self.dep_pool.into()
    }

    /// The same, after reclaiming if it must and may.
    pub fn has_deps(&mut self, entries: u32) -> bool {
        if !self.fits_deps(entries) && self.published.tasks - self.pooled.tasks >= POOL_RECLAIM_STEP {
            self.pooled = self.published;
        }
        self.fits_deps(entries)
    }

    #[inline]
    pub fn take_deps(&mut self, entries: u32) {
        self.taken.deps += u64::from(entries);
    }

    #[inline]
    pub fn reclaim(&mut self, task: &Task) {
        self.reclaimed.tasks += 1;
        self.reclaimed.deps += u64::from(task.dep_entries);
        if task.heap_end != 0 {
            self.reclaimed.heap = task.heap_end;
        }
    }

    /// Whether the orchestrator's view is behind.
    #[inline]
    pub fn lags(&self) -> bool {
        self.reclaimed.tasks != self.published.tasks
    }

    /// Whether the schedulers would bring that view up to date unasked.
    #[inline]
    pub fn is_due(&self) -> bool {
        self.reclaimed.tasks - self.published.tasks >= self.publish_every
            || self.reclaimed.tasks == self.taken.tasks
    }

    #[inline]
    pub fn publish(&mut self) {
        self.published = self.reclaimed;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free(ring: &mut Ring, heap_end: u64, dep_entries: u32) {
        ring.reclaim(&Task { dep_entries, heap_end, ..Task::default() });
        ring.publish();
    }

    #[test]
    fn a_heap_block_never_wraps_or_touches_the_tail() {
        let mut ring = Ring { heap: 10, ..Ring::new(&Model::load("ideal").unwrap(), 0) };
        assert_eq!([ring.take(4), ring.take(4), ring.take(3)], [Some(4), Some(8), None]);
        free(&mut ring, 4, 0);
        assert_eq!([ring.take(4), ring.take(3), ring.take(1)], [None, Some(3), None]);
        assert_eq!(ring.level().heap, 9, "two blocks and the wasted end");
        free(&mut ring, 8, 0);
        free(&mut ring, 3, 0);
        assert_eq!(ring.take(10), Some(10), "an empty heap starts again at 0");
    }

    #[test]
    fn the_dependency_pool_reclaims_after_64_tasks() {
        let mut ring = Ring { dep_pool: 100, ..Ring::new(&Model::load("ideal").unwrap(), 0) };
        for _ in 0..100 {
            ring.take(0);
            ring.take_deps(1);
        }
        (0..63).for_each(|_| free(&mut ring, 0, 1));
        assert!(!ring.has_deps(1));
        free(&mut ring, 0, 1);
        assert!(ring.has_deps(64) && !ring.has_deps(65));
    }
}
