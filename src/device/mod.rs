//! The chips and what lies between them. Nothing here knows a runtime.

pub(crate) mod causes;
pub(crate) mod fabric;
pub(crate) mod kernels;

use crate::context::Env;
use crate::workload::TaskId;

/// What one rank has not launched. The device asks this only to explain a hang.
pub(crate) trait Backlog {
    /// The blocks that have not started of the rank's task number `order`, which has `blocks`. Each comes
    /// with its part of a cluster, if only that part has not.
    fn unstarted(&self, task: TaskId, order: u32, blocks: u32) -> Vec<(u32, Option<usize>)>;

    /// Why a task has not started, to follow its name.
    fn why_unstarted(&self, task: TaskId, env: &Env) -> String;

    /// How to mend a task's wait behind a running kernel, if that is why it has not started.
    fn pending_slot_fix(&self, task: TaskId, env: &Env) -> Option<String>;
}
