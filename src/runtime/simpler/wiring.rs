//! Wiring on scheduler 0, which takes the cost of a task's edges off the orchestrator.
//!
//! Until that thread has paid for them, the task waits as if it had one more producer.

use super::SimplerRuntime;
use crate::context::Env;
use crate::engine::Time;
use crate::trace::PhaseKind;
use crate::workload::TaskId;

/// Submitted tasks with their numbers of edges, and whether the first is being paid for.
#[derive(Default)]
pub(super) struct Unwired {
    tasks: std::collections::VecDeque<(TaskId, u64)>,
    is_paid: bool,
}

impl SimplerRuntime<'_> {
    pub(super) fn hand_over(&mut self, id: TaskId) {
        let task = &mut self.tasks[id];
        task.may_stage &= task.waiting > 0;
        (task.waiting, task.unlaunched) = (task.waiting + 1, task.unlaunched + 1);
        self.unwired.tasks.push_back((id, self.orchestrator.cursor.submit.deps.len() as u64));
        self.version += 1;
    }

    #[inline]
    pub(super) fn has_wiring(&self, t: usize) -> bool {
        t == 0 && !self.unwired.tasks.is_empty()
    }

    /// Starts on the oldest unwired task, or ends it.
    pub(super) fn wire_next(&mut self, t: usize, env: &mut Env) -> Time {
        let (id, edges) = self.unwired.tasks[0];
        self.threads[t].position.progressed = true;
        self.unwired.is_paid = !self.unwired.is_paid;
        if self.unwired.is_paid {
            let cost = env.meter.pay_each(env.model.orchestrator.edge, edges);
            return self.work(t, PhaseKind::Wire, cost, 1, env);
        }
        self.unwired.tasks.pop_front();
        self.satisfy(id, false, t, env)
    }
}
