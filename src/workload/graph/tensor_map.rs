//! The tensor map: who last wrote each region.
//!
//! It has the runtime's omissions on purpose. Readers leave no trace, so nothing orders a write
//! after a read, and `out` looks nothing up, so nothing orders it after an earlier write.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::regions::{Handle, RegionIndex};
use crate::trace::RINGS;
use crate::workload::{Arg, Dep, Deps, Overlap, Role, Submit, TaskId, View};

#[derive(Default)]
pub(crate) struct TensorMap {
    buffers: FxHashMap<u64, Buffer>,
    /// Each ring's entries, oldest first. Some may already be erased.
    by_age: [VecDeque<Recorded>; RINGS],
    serial: u64,
    len: usize,
    /// The [`filter_bit`] of every tensor that has been recorded. Most are only read, and need no lookup.
    written: u64,
}

/// Where to find an entry when its task retires.
struct Recorded {
    /// The task's number within its ring.
    local: u32,
    buffer: u64,
    serial: u64,
    /// The handle is null where the entry is its buffer's only writer.
    handle: Handle,
}

struct Entry {
    writer: TaskId,
    serial: u64,
}

/// The entries of one buffer. Most have a single writer, which then needs no index.
#[derive(Default)]
struct Buffer {
    /// The serial number of the only writer's entry, or zero if there is no such entry.
    serial: u64,
    one: (TaskId, View),
    more: Option<Box<RegionIndex<Entry>>>,
}

/// A one-bit hash that all views of a buffer share. It comes from the name of an allocated tensor, and
/// from the number of an external one.
fn filter_bit(arg: &Arg) -> u64 {
    1 << (if arg.creator.is_some() { !arg.tensor } else { arg.view.buffer as u32 } % 64)
}

impl TensorMap {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Completes a task's list of edges. If `inferred` is set, it adds those that the task's tensors imply.
    #[inline]
    pub fn add_producers(&mut self, submit: &mut Submit, inferred: bool) {
        if inferred && !submit.args.is_empty() {
            self.infer(submit);
        }
        submit.deps.finish();
    }

    fn infer(&mut self, Submit { args, deps, .. }: &mut Submit) {
        for arg in args {
            if let Some(producer) = arg.creator {
                deps.add(Dep { producer, wait: true, retain: true });
            }
            if self.written & filter_bit(arg) != 0 && arg.is_looked_up() {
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

    fn insert(&mut self, submit: &Submit) {
        for arg in submit.args.iter().filter(|arg| arg.is_recorded()) {
            self.written |= filter_bit(arg);
            self.serial += 1;
            self.len += 1;
            let (serial, mut handle) = (self.serial, Handle::default());
            let buffer = match self.buffers.get_mut(&arg.view.buffer) {
                Some(buffer) => buffer,
                None => self.buffers.entry(arg.view.buffer).or_default(),
            };
            if buffer.serial == 0 {
                buffer.serial = serial;
                buffer.one.0 = submit.id;
                buffer.one.1 = arg.view;
            } else {
                handle = buffer
                    .more
                    .get_or_insert_default()
                    .insert(&arg.view, Entry { writer: submit.id, serial });
            }
            let recorded = Recorded { local: submit.id.local(), buffer: arg.view.buffer, serial, handle };
            self.by_age[submit.id.ring()].push_back(recorded);
        }
    }

    /// Frees the entries of the tasks below each ring's watermark.
    pub fn retire(&mut self, watermarks: [u32; RINGS]) {
        (0..RINGS).for_each(|ring| self.retire_ring(ring, watermarks[ring]));
    }

    fn retire_ring(&mut self, ring: usize, watermark: u32) {
        while let Some(recorded) = self.by_age[ring].pop_front_if(|oldest| oldest.local < watermark) {
            if let Some(buffer) = self.buffers.get_mut(&recorded.buffer)
                && buffer.remove(recorded.serial, recorded.handle)
            {
                self.len -= 1;
                if buffer.is_empty() {
                    self.buffers.remove(&recorded.buffer);
                }
            }
        }
    }

    /// Adds an edge from each overlapping writer. If the task `overwrites` the region, the entries
    /// that it covers are erased. A buffer does not stay empty, because the task is recorded next.
    fn look_up(&mut self, view: &View, overwrites: bool, deps: &mut Deps) {
        if let Some(buffer) = self.buffers.get_mut(&view.buffer) {
            self.len -= buffer.meet(view, overwrites, deps);
        }
    }
}

impl Buffer {
    /// Returns how many entries it erased.
    fn meet(&mut self, view: &View, overwrites: bool, deps: &mut Deps) -> usize {
        let mut is_erased = |producer, overlap| {
            if overlap != Overlap::None {
                deps.add(Dep { producer, wait: true, retain: false });
            }
            overwrites && overlap == Overlap::Covers
        };
        let mut erased = 0;
        if self.serial != 0 && is_erased(self.one.0, view.overlap(&self.one.1)) {
            (self.serial, erased) = (0, 1);
        }
        if let Some(more) = &mut self.more {
            let mut covered = SmallVec::<[Handle; 4]>::new();
            more.search(view, |handle, entry, overlap| {
                if is_erased(entry.writer, overlap) {
                    covered.push(handle);
                }
            });
            erased += covered.len();
            covered.into_iter().for_each(|handle| more.remove(handle));
        }
        erased
    }

    /// Removes an entry, unless it has been erased already.
    fn remove(&mut self, serial: u64, handle: Handle) -> bool {
        if self.serial == serial {
            self.serial = 0;
            return true;
        }
        // The handle may come from an earlier index of this buffer, so the serial number decides.
        match &mut self.more {
            Some(more) if more.get(handle).is_some_and(|entry| entry.serial == serial) => {
                more.remove(handle);
                true
            }
            _ => false,
        }
    }

    fn is_empty(&self) -> bool {
        self.serial == 0 && self.more.as_ref().is_none_or(|more| more.is_empty())
    }
}
