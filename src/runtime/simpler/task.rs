//! Live tasks. Each ring keeps its own in submission order, so an id is an index.

use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use crate::io::SourceSpan;
use crate::runtime::simpler::policy::{self, Ready};
use crate::trace::{Parts, RINGS, TaskKind};
use crate::workload::{Durations, Submit, TaskId};

/// So many tasks take 128 KiB, which fits any processor's second cache.
const READ_AHEAD: u32 = 1024;

pub(super) type TaskList = SmallVec<[TaskId; 4]>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    /// Some producer is unfinished. It may be staged on cores all the same.
    #[default]
    Waiting,
    /// Queued or running.
    Ready,
    Completed,
}

// What each edge touches comes first, to share a cache line.
#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Task {
    pub id: TaskId,
    /// What keeps its slot and its heap: being unfinished, its open scope, and each consumer that retains it.
    pub pins: u32,
    /// Producers that are not completed, and those of them that are not launched.
    pub waiting: u32,
    pub unlaunched: u32,
    pub state: State,
    pub kind: TaskKind,
    pub parts: Parts,
    pub sync_start: bool,
    /// Whether it lets its consumers be staged early.
    pub early: bool,
    pub is_predicated: bool,
    pub in_open_scope: bool,
    /// Whether all its producers let it be staged early.
    pub may_stage: bool,
    /// Whether it is in the queue of candidates for that.
    pub is_candidate: bool,
    /// Whether blocks of it sit behind a gate.
    pub is_gated: bool,
    /// Whether its consumers know that all its blocks are under way.
    pub is_launched: bool,
    /// Its position in the rank's order of submission.
    pub order: u32,
    pub blocks: u32,
    pub next_block: u32,
    pub rows_left: u32,
    pub kernel: u32,
    pub durations: Durations,
    /// Oldest first. The fan-out walk starts from the newest.
    pub consumers: TaskList,
    /// The producers that it retains; under `host_build_graph`, those that it still waits for.
    pub producers: TaskList,
    /// Where its heap block ends; 0 if it has none.
    pub heap_end: u64,
    pub dep_entries: u32,
    pub place: SourceSpan,
}

impl Task {
    /// Makes a slot a new task's. The caller sets `producers`, and completion has emptied `consumers`.
    #[inline(always)]
    pub fn reset(&mut self, submit: &Submit, order: u32, heap_end: u64) {
        (self.id, self.state, self.in_open_scope, self.pins) = (submit.id, State::Waiting, true, 2);
        (self.kind, self.parts, self.kernel) = (submit.kind, submit.parts, submit.kernel);
        (self.sync_start, self.early, self.is_predicated) =
            (submit.sync_start, submit.early, submit.predicated);
        (self.may_stage, self.is_candidate, self.is_gated, self.is_launched) = (false, false, false, false);
        (self.order, self.heap_end) = (order, heap_end);
        (self.waiting, self.unlaunched, self.dep_entries, self.place) = (0, 0, 0, submit.place);
        (self.blocks, self.next_block, self.rows_left) =
            (submit.blocks, 0, submit.blocks * submit.parts.count());
        match (&mut self.durations, &submit.durations) {
            (Durations::Same(old), Durations::Same(time)) => *old = *time,
            (old, durations) => *old = durations.clone(),
        }
        debug_assert!(self.consumers.is_empty());
    }

    /// Whether nothing needs its slot or its heap any more.
    #[inline(always)]
    pub fn is_consumed(&self) -> bool {
        self.pins == 0
    }

    /// How many consumers retain it.
    pub fn holds(&self) -> u32 {
        self.pins - u32::from(self.state != State::Completed) - u32::from(self.in_open_scope)
    }

    #[inline(always)]
    pub fn blocks_left(&self) -> u32 {
        self.blocks - self.next_block
    }

    #[inline(always)]
    pub fn queue(&self) -> usize {
        policy::queue(self.parts.shape(), self.sync_start)
    }

    /// Its entry for a queue. It must have a block left.
    #[inline(always)]
    pub fn entry(&self, id: TaskId) -> Ready {
        let time = self.durations.get(self.next_block, self.parts.0.trailing_zeros() as usize);
        Ready {
            id,
            order: self.order,
            kernel: self.kernel,
            parts: self.parts,
            sync_start: self.sync_start,
            blocks: self.blocks_left(),
            time,
        }
    }
}

/// One ring's tasks. A task's number, modulo the power of two of slots, is its place.
#[derive(Default)]
struct Window {
    slots: Vec<Task>,
    /// The number of the oldest task, and how many are live.
    first: u32,
    live: u32,
}

impl Window {
    #[inline(always)]
    fn slot(&self, local: u32) -> usize {
        local as usize & self.slots.len().wrapping_sub(1)
    }

    #[inline(always)]
    fn holds(&self, local: u32) -> bool {
        local.wrapping_sub(self.first) < self.live
    }

    #[cold]
    fn grow(&mut self) {
        let old = self.slots.len();
        self.slots.resize_with((2 * old).max(8), Task::default);
        for local in self.first..self.first + self.live {
            let new = self.slot(local);
            self.slots.swap(local as usize & (old - 1), new);
        }
    }
}

#[derive(Default)]
pub(super) struct Tasks([Window; RINGS]);

impl Tasks {
    /// The slot of a ring's next task, for the caller to fill.
    #[inline(always)]
    pub fn push(&mut self, ring: usize) -> &mut Task {
        let window = &mut self.0[ring];
        if window.live as usize == window.slots.len() {
            window.grow();
        }
        let slot = window.slot(window.first + window.live);
        window.live += 1;
        &mut window.slots[slot]
    }

    /// None once the task has been reclaimed.
    #[inline(always)]
    pub fn get(&self, id: TaskId) -> Option<&Task> {
        self.0[id.ring()].holds(id.local()).then(|| &self[id])
    }

    /// None once the task is consumed, when it gives no edge any more.
    #[inline(always)]
    pub fn unconsumed(&mut self, id: TaskId) -> Option<&mut Task> {
        let window = &mut self.0[id.ring()];
        let slot = window.slot(id.local());
        window.slots.get_mut(slot).filter(|task| task.id == id && !task.is_consumed())
    }

    #[inline(always)]
    pub fn is_completed(&self, id: TaskId) -> bool {
        self.get(id).is_none_or(|task| task.state == State::Completed)
    }

    /// A ring's oldest task.
    #[inline(always)]
    pub fn head(&self, ring: usize) -> Option<(TaskId, &Task)> {
        let id = TaskId::new(ring, self.0[ring].first);
        self.get(id).map(|task| (id, task))
    }

    /// Removes a ring's oldest task if it is consumed.
    #[inline(always)]
    pub fn reclaim(&mut self, ring: usize) -> Option<&Task> {
        let window = &mut self.0[ring];
        let task = window
            .slots
            .get(window.slot(window.first))
            .filter(|task| window.live > 0 && task.is_consumed())?;
        // Tasks run near the old end. In a long window they have left the cache since their submit,
        // and reading them back in order costs far less than a miss at each edge.
        let ahead = &window.slots[window.slot(window.first.wrapping_add(READ_AHEAD))];
        std::hint::black_box(u64::from(ahead.pins) | ahead.heap_end);
        (window.first, window.live) = (window.first + 1, window.live - 1);
        Some(task)
    }

    pub fn clear(&mut self) {
        for window in &mut self.0 {
            window.first += std::mem::take(&mut window.live);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (TaskId, &Task)> {
        let ids = |ring: usize| {
            (self.0[ring].first..).take(self.0[ring].live as usize).map(move |local| TaskId::new(ring, local))
        };
        (0..RINGS).flat_map(ids).map(|id| (id, &self[id]))
    }
}

impl Index<TaskId> for Tasks {
    type Output = Task;

    #[inline(always)]
    fn index(&self, id: TaskId) -> &Task {
        let window = &self.0[id.ring()];
        debug_assert!(window.holds(id.local()), "a task in use is live");
        &window.slots[window.slot(id.local())]
    }
}

impl IndexMut<TaskId> for Tasks {
    #[inline(always)]
    fn index_mut(&mut self, id: TaskId) -> &mut Task {
        let window = &mut self.0[id.ring()];
        debug_assert!(window.holds(id.local()), "a task in use is live");
        let slot = window.slot(id.local());
        &mut window.slots[slot]
    }
}
