//! What the device and the event loop see of this runtime.

use super::SimplerRuntime;
use crate::context::Env;
use crate::device::Backlog;
use crate::workload::TaskId;

impl Backlog for SimplerRuntime<'_> {
    fn is_empty(&self) -> bool {
        self.is_done()
    }

    fn unstarted(&self, task: TaskId, order: u32, blocks: u32) -> Vec<(u32, Option<usize>)> {
        SimplerRuntime::unstarted(self, task, order, blocks).into_iter().collect()
    }

    fn why_unstarted(&self, task: TaskId, env: &Env) -> String {
        SimplerRuntime::why_unstarted(self, task, env)
    }

    fn pending_slot_fix(&self, task: TaskId, env: &Env) -> Option<String> {
        SimplerRuntime::pending_slot_fix(self, task, env)
    }
}
