//! Deferred completion: a kernel frees its core at once, and its task completes only when a
//! scheduler finds that the conditions it registered hold.

use std::collections::{BTreeMap, VecDeque};

use super::SimplerRuntime;
use crate::context::Env;
use crate::workload::TaskId;

const MAX_CONDITIONS: u32 = 64;

#[derive(Default)]
struct Wait {
    conditions: u32,
    met: u32,
    /// Whether a scheduler has seen a block of the task end, and the last one.
    is_listed: bool,
    is_kernel_done: bool,
}

#[derive(Default)]
pub(super) struct WaitList {
    waits: BTreeMap<TaskId, Wait>,
    listed: u32,
    /// Tasks that the next poll of the list will complete.
    met: VecDeque<TaskId>,
}

impl WaitList {
    #[inline]
    pub fn has_met(&self) -> bool {
        !self.met.is_empty()
    }

    /// The next task to complete, and how many conditions the poll tests to find it.
    #[inline]
    pub fn pop_met(&mut self) -> Option<(TaskId, u64)> {
        let task = self.met.pop_front()?;
        let own = self.waits.remove(&task)?.conditions;
        self.listed -= 1;
        let unmet: u32 =
            self.waits.values().filter(|wait| wait.is_listed).map(|wait| wait.conditions - wait.met).sum();
        Some((task, u64::from(own + unmet)))
    }

    /// How many of a task's conditions are still unmet, if its kernel is done.
    pub fn unmet(&self, task: TaskId) -> Option<u32> {
        self.waits.get(&task).filter(|wait| wait.is_kernel_done).map(|wait| wait.conditions - wait.met)
    }
}

impl SimplerRuntime<'_> {
    /// A running kernel registers one condition that its task's completion waits for.
    pub fn register_condition(&mut self, task: TaskId, env: &mut Env) {
        let wait = self.waits.waits.entry(task).or_default();
        wait.conditions += 1;
        if wait.conditions > MAX_CONDITIONS {
            let cause =
                format!("{} registers more than {MAX_CONDITIONS} deferred conditions", self.name(task, env));
            self.refuse("async_registration_failed", &cause, self.tasks[task].place, env);
        }
    }

    /// One of a task's registered conditions holds from now on.
    pub fn condition_met(&mut self, task: TaskId, env: &mut Env) {
        let Some(wait) = self.waits.waits.get_mut(&task) else { return };
        wait.met += 1;
        if wait.is_kernel_done && wait.met == wait.conditions {
            self.waits.met.push_back(task);
            self.version += 1;
            self.rouse_threads(env);
        }
    }

    /// Lists a task that has conditions, now that a block of it has ended. False if it has none.
    #[inline(always)]
    pub(super) fn defer(&mut self, task: TaskId, is_last_block: bool, env: &mut Env) -> bool {
        !self.waits.waits.is_empty() && self.list_waiter(task, is_last_block, env)
    }

    #[inline(never)]
    fn list_waiter(&mut self, task: TaskId, is_last_block: bool, env: &mut Env) -> bool {
        let Some(wait) = self.waits.waits.get_mut(&task) else { return false };
        self.waits.listed += u32::from(!std::mem::replace(&mut wait.is_listed, true));
        wait.is_kernel_done = is_last_block;
        if is_last_block && wait.met == wait.conditions {
            self.waits.met.push_back(task);
            self.version += 1;
        }
        let capacity = env.model.rings.wait_list;
        if self.waits.listed > capacity && !env.diagnostics.is_halted() {
            let cause = format!(
                "{} awaits deferred completion, and the wait list already holds its {capacity} tasks",
                self.name(task, env)
            );
            self.refuse("async_wait_overflow", &cause, self.tasks[task].place, env);
        }
        true
    }
}
