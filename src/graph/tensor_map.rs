//! The tensor map: who last wrote each region.
//!
//! It has the runtime's omissions on purpose. Readers leave no trace, so nothing orders a write
//! after a read, and `out` looks nothing up, so nothing orders it after an earlier write.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

use crate::scenario::{Arg, Dep, Deps, Overlap, Role, Submit, TaskId, View};
use crate::trace::RINGS;

/// An entry's first byte, so that lookups are range queries, and its serial number. An entry that
/// is in no tree has 0 for the byte.
type Key = (u64, u64);

#[derive(Default)]
pub(crate) struct TensorMap {
    buffers: FxHashMap<u64, Buffer>,
    /// Each ring's entries, oldest first: task, buffer and key. Some may already be erased.
    by_age: [VecDeque<(u32, u64, Key)>; RINGS],
    serial: u64,
    len: usize,
    /// The [`sign`] of every tensor that has been recorded. Most are only read, and need no lookup.
    written: u64,
}

/// The entries of one buffer. Most have a single writer, which then needs no tree.
#[derive(Default)]
struct Buffer {
    /// The serial number of that one entry, or zero.
    serial: u64,
    one: (TaskId, View),
    more: BTreeMap<Key, (TaskId, View)>,
    /// No extent among `more` is longer.
    longest: u64,
}

/// One bit, which all views of a buffer share: by name if it is allocated, and else by number.
#[inline(always)]
fn sign(arg: &Arg) -> u64 {
    1 << (if arg.creator.is_some() { !arg.tensor } else { arg.view.buffer as u32 } % 64)
}

impl TensorMap {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Completes a task's edges: where they are `inferred`, with those that its tensors imply.
    #[inline]
    pub fn add_producers(&mut self, submit: &mut Submit, inferred: bool) {
        if inferred && !submit.args.is_empty() {
            self.infer(submit);
        }
        submit.deps.finish();
    }

    #[inline(never)]
    fn infer(&mut self, Submit { args, deps, .. }: &mut Submit) {
        for arg in args {
            if let Some(producer) = arg.creator {
                deps.add(Dep { producer, wait: true, retain: true });
            }
            if self.written & sign(arg) != 0 && arg.is_looked_up() {
                self.look_up(&arg.view, arg.role == Role::InOut, deps);
            }
        }
    }

    /// Gives a scalar access an edge from each task that it waits for.
    pub fn add_writers(&mut self, Submit { args, deps, .. }: &mut Submit) {
        if let Some(producer) = args[0].creator {
            deps.add(Dep { producer, wait: true, retain: false });
        }
        self.look_up(&args[0].view, false, deps);
        deps.finish();
    }

    /// Records the regions that a task writes.
    #[inline]
    pub fn record(&mut self, submit: &Submit, inferred: bool) {
        if inferred && submit.recorded > 0 {
            self.insert(submit);
        }
    }

    #[inline(never)]
    fn insert(&mut self, submit: &Submit) {
        for arg in submit.args.iter().filter(|arg| arg.is_recorded()) {
            self.written |= sign(arg);
            self.serial += 1;
            self.len += 1;
            let mut key = (0, self.serial);
            let buffer = match self.buffers.get_mut(&arg.view.buffer) {
                Some(buffer) => buffer,
                None => self.buffers.entry(arg.view.buffer).or_default(),
            };
            if buffer.serial == 0 {
                buffer.serial = self.serial;
                buffer.one.0 = submit.id;
                buffer.one.1 = arg.view;
            } else {
                let extent = arg.view.extent();
                key.0 = extent.start;
                let longest = if buffer.more.is_empty() { 0 } else { buffer.longest };
                buffer.longest = longest.max(extent.end - extent.start);
                buffer.more.insert(key, (submit.id, arg.view));
            }
            self.by_age[submit.id.ring()].push_back((submit.id.local(), arg.view.buffer, key));
        }
    }

    /// Frees the entries of the tasks below each ring's watermark.
    #[inline(never)]
    pub fn retire(&mut self, watermarks: [u32; RINGS]) {
        (0..RINGS).for_each(|ring| self.retire_ring(ring, watermarks[ring]));
    }

    fn retire_ring(&mut self, ring: usize, watermark: u32) {
        while let Some((_, number, key)) = self.by_age[ring].pop_front_if(|(local, ..)| *local < watermark) {
            let Some(buffer) = self.buffers.get_mut(&number) else { continue };
            if buffer.serial == key.1 {
                buffer.serial = 0;
            } else if buffer.more.is_empty() || buffer.more.remove(&key).is_none() {
                continue;
            }
            self.len -= 1;
            if buffer.serial == 0 && buffer.more.is_empty() {
                self.buffers.remove(&number);
            }
        }
    }

    /// Adds an edge from each overlapping writer. If the task `overwrites` the region, the entries
    /// that it covers go. That never leaves a buffer empty for long, as the task is recorded next.
    #[inline(always)]
    fn look_up(&mut self, view: &View, overwrites: bool, deps: &mut Deps) {
        if let Some(buffer) = self.buffers.get_mut(&view.buffer) {
            self.len -= buffer.meet(view, overwrites, deps);
        }
    }
}

impl Buffer {
    /// Returns how many entries it erased.
    fn meet(&mut self, view: &View, overwrites: bool, deps: &mut Deps) -> usize {
        let mut is_erased = |&(producer, ref written): &(TaskId, View)| {
            let overlap = view.overlap(written);
            if overlap != Overlap::None {
                deps.add(Dep { producer, wait: true, retain: false });
            }
            overwrites && overlap == Overlap::Covers
        };
        let mut erased = 0;
        if self.serial != 0 && is_erased(&self.one) {
            (self.serial, erased) = (0, 1);
        }
        if !self.more.is_empty() {
            let extent = view.extent();
            let near = ((extent.start + 1).saturating_sub(self.longest), 0)..(extent.end, 0);
            erased += self.more.extract_if(near, |_, entry| is_erased(entry)).count();
        }
        erased
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::Scenario;

    #[test]
    fn long_regions_that_are_gone_do_not_widen_later_lookups() {
        let text = r#"{ "version": 1, "tensors": { "a": { "shape": [100, 8], "dtype": "u8" } }, "program": [
            { "dummy": "d", "out": ["a[:50]", "a[50:]"] },
            { "dummy": "d", "inout": "a" },
            { "for": "i", "to": 9, "do": [{ "dummy": "d", "inout": "a[i]" }] } ] }"#;
        let scenario = Scenario::parse("test", text).unwrap();
        let program = scenario.compile(&scenario.model().unwrap()).unwrap();
        let (mut cursor, mut map) = (crate::scenario::Cursor::new(&program, 0), TensorMap::default());
        while cursor.next().unwrap().is_some() {
            map.add_producers(&mut cursor.submit, true);
            map.record(&cursor.submit, true);
        }
        assert_eq!((map.len(), map.buffers[&0].longest), (10, 8));
    }
}
