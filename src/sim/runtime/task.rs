//! Live tasks. Each ring keeps its own in submission order, so an id is an index.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use crate::io::Place;
use crate::scenario::{Durations, Submit, TaskId};
use crate::sim::policy::Ready;
use crate::trace::{Parts, RINGS, TaskKind};

pub(super) type TaskList = SmallVec<[TaskId; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    /// Some producer is unfinished. It may be staged on cores all the same.
    Waiting,
    /// Queued or running.
    Ready,
    Completed,
}

pub(super) struct Task {
    pub state: State,
    pub kind: TaskKind,
    pub parts: Parts,
    pub sync_start: bool,
    /// Whether it lets its consumers be staged early.
    pub early: bool,
    /// Whether all its producers let it be.
    pub may_stage: bool,
    /// Whether it is in the queue of candidates for that.
    pub is_candidate: bool,
    /// Whether blocks of it sit behind a gate.
    pub is_gated: bool,
    /// Whether its consumers know that all its blocks are under way.
    pub is_launched: bool,
    pub is_predicated: bool,
    pub in_open_scope: bool,
    pub kernel: u32,
    /// Its position in the rank's order of submission.
    pub order: u32,
    pub place: Place,
    /// Producers that are not completed, and those of them that are not launched.
    pub waiting: u32,
    pub unlaunched: u32,
    /// Consumers that retain it.
    pub holds: u32,
    pub blocks: u32,
    pub next_block: u32,
    pub rows_left: u32,
    pub durations: Durations,
    /// Oldest first. The fan-out walk starts from the newest.
    pub consumers: TaskList,
    /// The producers that it retains; under `host_build_graph`, those that it still waits for.
    pub producers: TaskList,
    /// Where its heap block ends; 0 if it has none.
    pub heap_end: u64,
    pub dep_entries: u32,
    pub spill_entries: u32,
}

impl Task {
    #[inline]
    pub fn new(submit: &Submit, order: u32, durations: Durations, heap_end: u64) -> Task {
        Task {
            state: State::Waiting,
            kind: submit.kind,
            parts: submit.parts,
            sync_start: submit.sync_start,
            early: submit.early,
            may_stage: false,
            is_candidate: false,
            is_gated: false,
            is_launched: false,
            is_predicated: submit.predicated,
            in_open_scope: true,
            kernel: submit.kernel,
            order,
            place: submit.place,
            waiting: 0,
            unlaunched: 0,
            holds: 0,
            blocks: submit.blocks,
            next_block: 0,
            rows_left: submit.blocks * submit.parts.count(),
            durations,
            consumers: TaskList::new(),
            producers: TaskList::new(),
            heap_end,
            dep_entries: 0,
            spill_entries: 0,
        }
    }

    /// Whether nothing needs its slot or its heap any more.
    #[inline]
    pub fn is_consumed(&self) -> bool {
        self.state == State::Completed && self.holds == 0 && !self.in_open_scope
    }

    #[inline]
    pub fn blocks_left(&self) -> u32 {
        self.blocks - self.next_block
    }

    /// Its entry for a queue. It must have a block left.
    #[inline]
    pub fn entry(&self, id: TaskId) -> Ready {
        let time = self.durations.get(self.next_block, self.parts.0.trailing_zeros() as usize);
        Ready {
            id,
            order: self.order,
            parts: self.parts,
            sync_start: self.sync_start,
            blocks: self.blocks_left(),
            time,
        }
    }
}

#[derive(Default)]
pub(super) struct Tasks {
    rings: [VecDeque<Task>; RINGS],
    /// The number of each ring's oldest task.
    first: [u32; RINGS],
}

impl Tasks {
    #[inline]
    pub fn push(&mut self, ring: usize, task: Task) {
        self.rings[ring].push_back(task);
    }

    /// None once the task has been reclaimed.
    #[inline]
    pub fn get(&self, id: TaskId) -> Option<&Task> {
        self.rings[id.ring()].get(id.local().wrapping_sub(self.first[id.ring()]) as usize)
    }

    #[inline]
    pub fn get_mut(&mut self, id: TaskId) -> Option<&mut Task> {
        self.rings[id.ring()].get_mut(id.local().wrapping_sub(self.first[id.ring()]) as usize)
    }

    #[inline]
    pub fn is_completed(&self, id: TaskId) -> bool {
        self.get(id).is_none_or(|task| task.state == State::Completed)
    }

    /// A ring's oldest task.
    pub fn head(&self, ring: usize) -> Option<(TaskId, &Task)> {
        self.rings[ring].front().map(|task| (TaskId::new(ring, self.first[ring]), task))
    }

    /// Removes a ring's oldest task if it is consumed.
    #[inline]
    pub fn reclaim(&mut self, ring: usize) -> Option<Task> {
        let task = self.rings[ring].pop_front_if(|task| task.is_consumed())?;
        self.first[ring] += 1;
        Some(task)
    }

    pub fn clear(&mut self) {
        for (tasks, first) in self.rings.iter_mut().zip(&mut self.first) {
            *first += tasks.drain(..).len() as u32;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (TaskId, &Task)> {
        (0..RINGS).flat_map(move |ring| {
            (self.first[ring]..).map(move |local| TaskId::new(ring, local)).zip(&self.rings[ring])
        })
    }
}

impl Index<TaskId> for Tasks {
    type Output = Task;

    #[inline]
    fn index(&self, id: TaskId) -> &Task {
        self.get(id).expect("a task in use is live")
    }
}

impl IndexMut<TaskId> for Tasks {
    #[inline]
    fn index_mut(&mut self, id: TaskId) -> &mut Task {
        self.get_mut(id).expect("a task in use is live")
    }
}
