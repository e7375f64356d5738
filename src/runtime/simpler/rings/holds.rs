//! Late release: a thread does not drop a completed task's holds on its producers at once, but lists them.

use crate::runtime::simpler::task::{Task, TaskTable};
use crate::trace::RINGS;
use crate::workload::TaskId;

/// A thread drops the holds when it has listed this many tasks, even if it is busy.
const MAX_LISTED_TASKS: u32 = 256;

/// The holds that one thread has yet to drop.
#[derive(Clone, Default)]
pub(crate) struct HoldList {
    producers: Vec<TaskId>,
    /// How many completed tasks those holds came from.
    tasks: u32,
}

impl HoldList {
    /// Lists the producers that one completed task retains.
    #[inline]
    pub fn add(&mut self, producers: &[TaskId]) {
        if !producers.is_empty() {
            self.producers.extend_from_slice(producers);
            self.tasks += 1;
        }
    }

    pub fn len(&self) -> u32 {
        self.producers.len() as u32
    }

    pub fn is_empty(&self) -> bool {
        self.producers.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.tasks >= MAX_LISTED_TASKS
    }

    /// Drops every hold, each with an `update` of its task. Returns for each ring whether one of its
    /// tasks is now consumed.
    pub fn release(&mut self, tasks: &mut TaskTable, mut update: impl FnMut(&mut Task)) -> [bool; RINGS] {
        let mut has_consumed = [false; RINGS];
        for &producer in &self.producers {
            let task = &mut tasks[producer];
            task.pins -= 1;
            update(task);
            has_consumed[producer.ring()] |= task.is_consumed();
        }
        self.clear();
        has_consumed
    }

    pub fn clear(&mut self) {
        self.producers.clear();
        self.tasks = 0;
    }
}
