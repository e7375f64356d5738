//! The tensor map: who last wrote each region.
//!
//! It has the runtime's omissions on purpose. Readers leave no trace, so nothing orders a write
//! after a read, and `out` looks nothing up, so nothing orders it after an earlier write.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::scenario::{Arg, Dep, Overlap, Role, Submit, TaskId, View};
use crate::trace::RINGS;

/// An entry's first byte and a serial number, so that lookups are range queries.
type Key = (u64, u64);

#[derive(Default)]
pub(crate) struct TensorMap {
    buffers: FxHashMap<u64, Buffer>,
    /// Each ring's entries, oldest first: task, buffer and key. Some may already be erased.
    by_age: [VecDeque<(u32, u64, Key)>; RINGS],
    serial: u64,
    len: usize,
}

/// The entries of one buffer. Most have a single writer, which then needs no tree.
#[derive(Default)]
struct Buffer {
    one: Option<(Key, (TaskId, View))>,
    more: BTreeMap<Key, (TaskId, View)>,
    /// The longest extent among `more`.
    longest: u64,
}

fn is_recorded(arg: &Arg) -> bool {
    matches!(arg.role, Role::InOut | Role::Out) && !arg.manual_dep
}

fn is_looked_up(arg: &Arg) -> bool {
    matches!(arg.role, Role::In | Role::InOut) && !arg.manual_dep
}

impl TensorMap {
    pub fn len(&self) -> usize {
        self.len
    }

    /// How many of a task's arguments the map works on, and how many of those it records.
    pub fn demand(submit: &Submit, inferred: bool) -> (u64, usize) {
        let count = |(used, recorded), arg| {
            (
                used + u64::from(is_recorded(arg) || is_looked_up(arg)),
                recorded + usize::from(is_recorded(arg)),
            )
        };
        if inferred { submit.args.iter().fold((0, 0), count) } else { (0, 0) }
    }

    /// Fills `deps` with a task's distinct producers: explicit ones, then those of its tensors.
    #[inline]
    pub fn producers(&mut self, submit: &Submit, inferred: bool, deps: &mut Vec<Dep>) {
        deps.extend_from_slice(&submit.deps);
        for arg in submit.args.iter().filter(|_| inferred) {
            deps.extend(arg.creator.map(|producer| Dep { producer, wait: true, retain: true }));
            if is_looked_up(arg) {
                for key in self.look_up(&arg.view, deps).into_iter().filter(|_| arg.role == Role::InOut) {
                    self.erase(arg.view.buffer, key);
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
            self.len += 1;
            let key = (extent.start, self.serial);
            self.by_age[submit.id.ring()].push_back((submit.id.local(), arg.view.buffer, key));
            let buffer = self.buffers.entry(arg.view.buffer).or_default();
            if buffer.one.is_none() {
                buffer.one = Some((key, (submit.id, arg.view)));
            } else {
                buffer.more.insert(key, (submit.id, arg.view));
                buffer.longest = buffer.longest.max(extent.end - extent.start);
            }
        }
    }

    /// Frees the entries of a ring's tasks below `watermark`.
    #[inline]
    pub fn retire(&mut self, ring: usize, watermark: u32) {
        while let Some((_, buffer, key)) = self.by_age[ring].pop_front_if(|(local, ..)| *local < watermark) {
            self.erase(buffer, key);
        }
    }

    /// Adds an edge from each overlapping writer, and returns the entries that `view` covers.
    #[inline]
    fn look_up(&self, view: &View, deps: &mut Vec<Dep>) -> SmallVec<[Key; 2]> {
        let mut covered = SmallVec::new();
        let Some(buffer) = self.buffers.get(&view.buffer) else { return covered };
        let mut meet = |key: &Key, (producer, written): &(TaskId, View)| {
            match view.overlap(written) {
                Overlap::None => return,
                Overlap::Partial => {}
                Overlap::Covers => covered.push(*key),
            }
            deps.push(Dep { producer: *producer, wait: true, retain: false });
        };
        buffer.one.iter().for_each(|(key, entry)| meet(key, entry));
        if !buffer.more.is_empty() {
            let extent = view.extent();
            let near = ((extent.start + 1).saturating_sub(buffer.longest), 0)..(extent.end, 0);
            buffer.more.range(near).for_each(|(key, entry)| meet(key, entry));
        }
        covered
    }

    fn erase(&mut self, number: u64, key: Key) {
        let Some(buffer) = self.buffers.get_mut(&number) else { return };
        let was_there =
            buffer.one.take_if(|one| one.0 == key).is_some() || buffer.more.remove(&key).is_some();
        self.len -= usize::from(was_there);
        if buffer.one.is_none() && buffer.more.is_empty() {
            self.buffers.remove(&number);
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
