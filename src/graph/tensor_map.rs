//! The tensor map: who last wrote each region.
//!
//! It has the runtime's omissions on purpose. Readers leave no trace, so nothing orders a write
//! after a read, and `out` looks nothing up, so nothing orders it after an earlier write.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::scenario::{Arg, Dep, Overlap, Role, Submit, TaskId, View};
use crate::trace::RINGS;

/// An entry's buffer, its first byte and a serial number, so that lookups are range queries.
type Key = (u64, u64, u64);

#[derive(Default)]
pub(crate) struct TensorMap {
    entries: BTreeMap<Key, (TaskId, View)>,
    /// For each buffer with entries: how many, and the longest extent among them.
    buffers: FxHashMap<u64, (u32, u64)>,
    /// Each ring's entries, oldest first. Some may already be erased.
    by_age: [VecDeque<(u32, Key)>; RINGS],
    serial: u64,
}

fn is_recorded(arg: &Arg) -> bool {
    matches!(arg.role, Role::InOut | Role::Out) && !arg.manual_dep
}

fn is_looked_up(arg: &Arg) -> bool {
    matches!(arg.role, Role::In | Role::InOut) && !arg.manual_dep
}

impl TensorMap {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// How many of a task's arguments the map works on, and how many of those it records.
    pub fn demand(submit: &Submit, inferred: bool) -> (u64, usize) {
        let args = || submit.args.iter().filter(|_| inferred);
        (
            args().filter(|arg| is_recorded(arg) || is_looked_up(arg)).count() as u64,
            args().filter(|arg| is_recorded(arg)).count(),
        )
    }

    /// Fills `deps` with a task's distinct producers: explicit ones, then those of its tensors.
    #[inline]
    pub fn producers(&mut self, submit: &Submit, inferred: bool, deps: &mut Vec<Dep>) {
        deps.extend_from_slice(&submit.deps);
        for arg in submit.args.iter().filter(|_| inferred) {
            deps.extend(arg.creator.map(|producer| Dep { producer, wait: true, retain: true }));
            if is_looked_up(arg) {
                for key in self.look_up(&arg.view, deps).into_iter().filter(|_| arg.role == Role::InOut) {
                    self.erase(key);
                }
            }
        }
        merge(deps);
    }

    /// Fills `deps` with the tasks that a scalar access waits for.
    pub fn writers(&self, arg: &Arg, deps: &mut Vec<Dep>) {
        deps.extend(arg.creator.map(|producer| Dep { producer, wait: true, retain: false }));
        self.look_up(&arg.view, deps);
        merge(deps);
    }

    /// Records the regions that a task writes.
    #[inline]
    pub fn record(&mut self, submit: &Submit, inferred: bool) {
        for arg in submit.args.iter().filter(|arg| inferred && is_recorded(arg)) {
            let extent = arg.view.extent();
            self.serial += 1;
            let key = (arg.view.buffer, extent.start, self.serial);
            self.entries.insert(key, (submit.id, arg.view));
            self.by_age[submit.id.ring()].push_back((submit.id.local(), key));
            let (count, longest) = self.buffers.entry(key.0).or_default();
            (*count, *longest) = (*count + 1, (extent.end - extent.start).max(*longest));
        }
    }

    /// Frees the entries of a ring's tasks below `watermark`.
    pub fn retire(&mut self, ring: usize, watermark: u32) {
        while let Some((_, key)) = self.by_age[ring].pop_front_if(|(local, _)| *local < watermark) {
            self.erase(key);
        }
    }

    /// Adds an edge from each overlapping writer, and returns the entries that `view` covers.
    fn look_up(&self, view: &View, deps: &mut Vec<Dep>) -> SmallVec<[Key; 2]> {
        let mut covered = SmallVec::new();
        let Some(&(_, longest)) = self.buffers.get(&view.buffer) else { return covered };
        let extent = view.extent();
        let near = (view.buffer, (extent.start + 1).saturating_sub(longest), 0)..(view.buffer, extent.end, 0);
        for (&key, (producer, written)) in self.entries.range(near) {
            match view.overlap(written) {
                Overlap::None => continue,
                Overlap::Partial => {}
                Overlap::Covers => covered.push(key),
            }
            deps.push(Dep { producer: *producer, wait: true, retain: false });
        }
        covered
    }

    fn erase(&mut self, key: Key) {
        if self.entries.remove(&key).is_some()
            && let Some((count, _)) = self.buffers.get_mut(&key.0)
        {
            *count -= 1;
            if *count == 0 {
                self.buffers.remove(&key.0);
            }
        }
    }
}

/// Leaves one edge per producer, with the flags of all.
#[inline]
fn merge(deps: &mut Vec<Dep>) {
    deps.sort_unstable_by_key(|dep| dep.producer);
    deps.dedup_by(|later, kept| {
        let same = later.producer == kept.producer;
        if same {
            kept.wait |= later.wait;
            kept.retain |= later.retain;
        }
        same
    });
}
