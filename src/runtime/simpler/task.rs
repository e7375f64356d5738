//! The table of live tasks. Each ring keeps its own in submission order, so an id is an index.

use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use super::policy::{self, Ready};
use crate::context::Env;
use crate::engine::lines::Line;
use crate::io::SourceSpan;
use crate::trace::{Parts, RINGS, TaskKind};
use crate::workload::{Durations, Submit, TaskId};

pub(super) type TaskList = SmallVec<[TaskId; 4]>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    /// Some producer is unfinished. The task may be staged on cores all the same.
    #[default]
    Waiting,
    /// The task is queued or running.
    Ready,
    Completed,
}

// The fields that each edge touches come first, so that they share a cache line. `TaskTable::push` sets them all.
#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Task {
    pub id: TaskId,
    /// How many things keep its slot and its heap block: one until it completes, one until its scope
    /// closes, and one for each consumer that retains it.
    pub pins: u32,
    /// How many of its producers are not completed.
    pub waiting: u32,
    /// How many of those are not launched either.
    pub unlaunched: u32,
    pub state: State,
    pub kind: TaskKind,
    pub parts: Parts,
    pub sync_start: bool,
    /// Whether it lets its consumers be staged early.
    pub early: bool,
    pub in_open_scope: bool,
    /// Whether all its producers let it be staged early.
    pub may_stage: bool,
    /// Whether it is in the queue of candidates for early dispatch.
    pub is_candidate: bool,
    /// Whether blocks of it sit behind a gate.
    pub is_gated: bool,
    /// Whether its consumers know that all its blocks are under way.
    pub is_launched: bool,
    /// Its position in the rank's order of submission.
    pub order: u32,
    pub blocks: u32,
    /// The first block that no thread has claimed.
    pub next_block: u32,
    /// How many finishes are still to be seen. Each block has one on each of its cores.
    pub finishes_left: u32,
    pub kernel: u32,
    /// The cache line of its slot in the real runtime.
    pub line: Line,
    pub durations: Durations,
    /// Its fan-out list, oldest first.
    pub consumers: TaskList,
    /// The producers that it retains; under `host_build_graph`, those that it still waits for.
    pub producers: TaskList,
    /// Where its heap block ends; 0 if it has none.
    pub heap_end: u64,
    /// How many entries it has taken from its ring's dependency pool.
    pub dep_entries: u32,
    pub place: SourceSpan,
}

impl Task {
    /// Whether nothing needs its slot or its heap block any more.
    pub fn is_consumed(&self) -> bool {
        self.pins == 0
    }

    /// How many consumers retain it.
    pub fn holds(&self) -> u32 {
        self.pins - u32::from(self.state != State::Completed) - u32::from(self.in_open_scope)
    }

    pub fn blocks_left(&self) -> u32 {
        self.blocks - self.next_block
    }

    pub fn queue(&self) -> usize {
        policy::queue(self.parts.shape(), self.sync_start)
    }

    /// Its entry for a queue. The task must have a block left.
    #[inline(always)]
    pub fn entry(&self) -> Ready {
        let first_part = self.parts.0.trailing_zeros() as usize;
        Ready {
            id: self.id,
            order: self.order,
            kernel: self.kernel,
            parts: self.parts,
            sync_start: self.sync_start,
            is_woken: self.dep_entries > 0 && self.next_block == 0,
            blocks: self.blocks_left(),
            time: self.durations.get(self.next_block, first_part),
        }
    }
}

/// One ring's tasks. The number of slots is a power of two, and a task's number wraps round them.
#[derive(Default)]
struct Window {
    slots: Vec<Task>,
    /// The number of the oldest task.
    first: u32,
    live: u32,
}

impl Window {
    fn slot(&self, number: u32) -> usize {
        number as usize & self.slots.len().wrapping_sub(1)
    }

    fn contains(&self, number: u32) -> bool {
        number.wrapping_sub(self.first) < self.live
    }

    #[cold]
    fn grow(&mut self) {
        let old = self.slots.len();
        self.slots.resize_with((2 * old).max(8), Task::default);
        for number in self.first..self.first + self.live {
            let new = self.slot(number);
            self.slots.swap(number as usize & (old - 1), new);
        }
    }
}

#[derive(Default)]
pub(super) struct TaskTable {
    windows: [Window; RINGS],
    submitted: u32,
    unfinished: u64,
}

impl TaskTable {
    /// How many tasks the rank has submitted, in all rounds.
    pub fn submitted(&self) -> u32 {
        self.submitted
    }

    /// How many tasks are not completed.
    pub fn unfinished(&self) -> u64 {
        self.unfinished
    }

    /// Adds a task with no edges, whose heap block ends at `heap_end`.
    #[inline(always)]
    pub fn push(&mut self, submit: &Submit, durations: Durations, heap_end: u64, line: Line) {
        let window = &mut self.windows[submit.id.ring()];
        if window.live as usize == window.slots.len() {
            window.grow();
        }
        let slot = window.slot(window.first + window.live);
        // A whole new `Task` would be built aside and copied, which takes twice as long as this.
        let task = &mut window.slots[slot];
        (task.id, task.order, task.place) = (submit.id, self.submitted, submit.place);
        (task.kind, task.kernel, task.parts, task.blocks) =
            (submit.kind, submit.kernel, submit.parts, submit.blocks);
        (task.sync_start, task.early) = (submit.sync_start, submit.early);
        (task.durations, task.heap_end, task.line) = (durations, heap_end, line);
        (task.state, task.pins, task.in_open_scope) = (State::Waiting, 2, true);
        (task.next_block, task.finishes_left) = (0, submit.blocks * submit.parts.count());
        (task.waiting, task.unlaunched, task.dep_entries) = (0, 0, 0);
        (task.may_stage, task.is_candidate, task.is_gated, task.is_launched) = (false, false, false, false);
        for list in [&mut task.consumers, &mut task.producers] {
            if !list.is_empty() {
                *list = TaskList::new();
            }
        }
        window.live += 1;
        self.submitted = self.submitted.wrapping_add(1);
        self.unfinished += 1;
    }

    #[inline]
    pub fn complete(&mut self, id: TaskId) {
        self.unfinished -= 1;
        let task = &mut self[id];
        task.state = State::Completed;
        task.pins -= 1;
    }

    /// A task, unless it has been reclaimed or is not submitted yet.
    pub fn get(&self, id: TaskId) -> Option<&Task> {
        self.windows[id.ring()].contains(id.local()).then(|| &self[id])
    }

    /// A task, unless it is consumed. A consumed producer gives no edge.
    #[inline(always)]
    pub fn unconsumed(&mut self, id: TaskId) -> Option<&mut Task> {
        let window = &mut self.windows[id.ring()];
        let slot = window.slot(id.local());
        window.slots.get_mut(slot).filter(|task| task.id == id && !task.is_consumed())
    }

    pub fn is_completed(&self, id: TaskId) -> bool {
        self.get(id).is_none_or(|task| task.state == State::Completed)
    }

    /// The producers that a submit waits for, less those that are consumed.
    pub fn live_producers(&self, submit: &Submit) -> impl Iterator<Item = TaskId> {
        let producers = submit.deps.iter().filter(|dep| dep.wait).map(|dep| dep.producer);
        producers.filter(|&id| self.get(id).is_some_and(|task| !task.is_consumed()))
    }

    /// A ring's oldest task.
    pub fn head(&self, ring: usize) -> Option<&Task> {
        self.get(TaskId::new(ring, self.windows[ring].first))
    }

    /// Removes a ring's oldest task if it is consumed.
    pub fn reclaim(&mut self, ring: usize) -> Option<&mut Task> {
        let window = &mut self.windows[ring];
        let slot = window.slot(window.first);
        if window.live == 0 || !window.slots[slot].is_consumed() {
            return None;
        }
        window.first += 1;
        window.live -= 1;
        Some(&mut window.slots[slot])
    }

    /// Removes every task. The numbers of later ones go on from theirs.
    pub fn clear(&mut self) {
        for window in &mut self.windows {
            window.first += window.live;
            window.live = 0;
        }
    }

    /// Every live task, ring by ring and oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Task> {
        self.windows.iter().flat_map(|window| {
            (window.first..).take(window.live as usize).map(|number| &window.slots[window.slot(number)])
        })
    }

    /// How messages name a task, such as ``r1t7 (`matmul`)``.
    pub fn name(&self, id: TaskId, env: &Env) -> String {
        match self.get(id) {
            Some(task) => format!("{id} (`{}`)", env.program.kernels[task.kernel as usize].name),
            None => id.to_string(),
        }
    }
}

impl Index<TaskId> for TaskTable {
    type Output = Task;

    #[inline]
    fn index(&self, id: TaskId) -> &Task {
        let window = &self.windows[id.ring()];
        debug_assert!(window.contains(id.local()), "a task in use is live");
        &window.slots[window.slot(id.local())]
    }
}

impl IndexMut<TaskId> for TaskTable {
    #[inline]
    fn index_mut(&mut self, id: TaskId) -> &mut Task {
        let window = &mut self.windows[id.ring()];
        debug_assert!(window.contains(id.local()), "a task in use is live");
        let slot = window.slot(id.local());
        &mut window.slots[slot]
    }
}
