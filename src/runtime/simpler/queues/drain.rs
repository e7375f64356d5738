//! The `sync_start` drain: nothing is dispatched until one task's blocks can all start together.
//!
//! The real threads meet again and again until they count enough free cores. Here they poll freely
//! until there are enough, which costs no events, and then meet once.

use crate::engine::Time;
use crate::runtime::simpler::cores::{Cores, Slots};
use crate::runtime::simpler::task::TaskTable;
use crate::workload::TaskId;

pub(crate) struct Drain {
    pub task: TaskId,
    /// The slots that the task may take. One that is staged early may take pending slots too.
    pub slots: Slots,
    /// The threads at the barrier, and when each came.
    pub arrivals: Vec<(usize, Time)>,
}

impl Drain {
    /// For how many of the task's blocks all threads together have room. This only grows during a drain.
    pub fn room(&self, tasks: &TaskTable, cores: &Cores) -> u32 {
        let parts = tasks[self.task].parts;
        (0..cores.threads()).map(|thread| cores.room(thread, parts, self.slots)).sum()
    }

    pub fn can_end(&self, tasks: &TaskTable, cores: &Cores) -> bool {
        self.room(tasks, cores) >= tasks[self.task].blocks
    }
}
