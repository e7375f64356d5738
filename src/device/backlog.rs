//! What the device may ask a runtime, to explain a hang.

use crate::context::Env;
use crate::workload::TaskId;

/// The kernels that one rank has not launched. One of them may owe what another rank waits for.
pub(crate) trait Backlog {
    /// The blocks that have not started of the rank's task number `order`, which has `blocks`. Each comes
    /// with its part of a cluster, if only that part has not.
    fn unstarted(&self, task: TaskId, order: u32, blocks: u32) -> Vec<(u32, Option<usize>)>;

    /// Why a task has not started, in words that follow its name.
    fn why_unstarted(&self, task: TaskId, env: &Env) -> String;

    /// How to mend a task's wait behind a running kernel, if that is why it has not started.
    fn pending_slot_fix(&self, task: TaskId, env: &Env) -> Option<String>;
}
