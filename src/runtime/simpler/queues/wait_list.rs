//! Deferred completion: a kernel frees its core at once, and its task completes only when a
//! scheduler thread finds that the conditions it registered hold.

use std::collections::{BTreeMap, VecDeque};

use crate::context::Env;
use crate::runtime::simpler::failure::Failures;
use crate::runtime::simpler::task::TaskTable;
use crate::workload::TaskId;

const MAX_CONDITIONS: u32 = 64;

#[derive(Default)]
struct Wait {
    conditions: u32,
    unmet: u32,
    /// Whether a thread has seen a block of the task end, which puts the task on the list.
    is_listed: bool,
    /// Whether a thread has seen its last block end.
    is_kernel_done: bool,
}

#[derive(Default)]
pub(crate) struct WaitList {
    /// Every task that has registered a condition, whether it is listed yet or not.
    waits: BTreeMap<TaskId, Wait>,
    listed: u32,
    /// The tasks that the next poll of the list will complete.
    met: VecDeque<TaskId>,
    /// How many tasks have ever joined `met`.
    changes: u64,
}

impl WaitList {
    /// Adds a condition that a running kernel has registered for its task.
    pub fn register(&mut self, task: TaskId, tasks: &TaskTable, failures: &Failures, env: &mut Env) {
        let wait = self.waits.entry(task).or_default();
        wait.conditions += 1;
        wait.unmet += 1;
        if wait.conditions > MAX_CONDITIONS {
            let name = tasks.name(task, env);
            let cause = format!("{name} registers more than {MAX_CONDITIONS} deferred conditions");
            failures.halt("async_registration_failed", &cause, tasks[task].place, env);
        }
    }

    /// Notes that one of a task's conditions holds from now on.
    pub fn meet(&mut self, task: TaskId) {
        if let Some(wait) = self.waits.get_mut(&task) {
            wait.unmet -= 1;
            self.queue_if_met(task);
        }
    }

    #[inline]
    pub fn has_conditions(&self, task: TaskId) -> bool {
        !self.waits.is_empty() && self.waits.contains_key(&task)
    }

    /// Lists a task that has conditions, now that a thread has seen one of its blocks end.
    pub fn list(&mut self, task: TaskId, tasks: &TaskTable, failures: &Failures, env: &mut Env) {
        let Some(wait) = self.waits.get_mut(&task) else { return };
        if !wait.is_listed {
            wait.is_listed = true;
            self.listed += 1;
        }
        wait.is_kernel_done = tasks[task].finishes_left == 0;
        self.queue_if_met(task);
        let capacity = env.model.rings.wait_list;
        if self.listed > capacity && !env.diagnostics.is_halted() {
            let cause = format!(
                "{} awaits deferred completion, and the wait list already holds its {capacity} tasks",
                tasks.name(task, env)
            );
            failures.halt("async_wait_overflow", &cause, tasks[task].place, env);
        }
    }

    fn queue_if_met(&mut self, task: TaskId) {
        if self.unmet(task) == Some(0) {
            self.met.push_back(task);
            self.changes += 1;
        }
    }

    pub fn has_met(&self) -> bool {
        !self.met.is_empty()
    }

    /// The next task to complete, and how many conditions the poll tests to find it.
    pub fn pop_met(&mut self) -> Option<(TaskId, u64)> {
        let task = self.met.pop_front()?;
        let own = self.waits.remove(&task)?.conditions;
        self.listed -= 1;
        let others: u32 = self.waits.values().filter(|wait| wait.is_listed).map(|wait| wait.unmet).sum();
        Some((task, u64::from(own + others)))
    }

    /// How many of a task's conditions are still unmet, if its kernel is done.
    pub fn unmet(&self, task: TaskId) -> Option<u32> {
        self.waits.get(&task).filter(|wait| wait.is_kernel_done).map(|wait| wait.unmet)
    }

    pub fn changes(&self) -> u64 {
        self.changes
    }
}
