//! What the orchestrator and the scheduler threads of one rank share, as the real ones share memory.
//!
//! Each part owns its state. The methods here are the few changes that span several parts.

use super::contention::Contention;
use super::cores::Cores;
use super::failure::Failures;
use super::queues::Queues;
use super::rings::{HoldList, Rings};
use super::stall::OrchestratorWait;
use super::task::{State, TaskTable};
use crate::context::Env;
use crate::engine::Time;
use crate::trace::{PhaseKind, TaskKind};
use crate::workload::TaskId;

pub(super) struct Shared {
    pub rank: u32,
    pub tasks: TaskTable,
    pub rings: Rings,
    /// By scheduler thread.
    pub holds: Vec<HoldList>,
    pub queues: Queues,
    pub cores: Cores,
    pub contention: Contention,
    pub orchestrator_wait: OrchestratorWait,
    pub failures: Failures,
}

impl Shared {
    /// Queues a task whose producers are done, and returns what that costs beyond the edge.
    /// The orchestrator has no `thread`.
    #[inline]
    pub fn make_ready(&mut self, id: TaskId, thread: Option<usize>, env: &mut Env) -> Time {
        env.recorder.ready(self.rank, id, env.clock.now);
        let task = &mut self.tasks[id];
        task.state = State::Ready;
        if task.kind == TaskKind::Dummy {
            // A dummy has no blocks to publish, so it is under way once it is queued.
            self.queues.push_dummy(id);
            return self.launch(id, env);
        }
        if !task.may_stage {
            return self.queues.ready.push(task, thread, env);
        }
        // The blocks that were staged start, and the rest are queued unless a drain will place them.
        self.queues.early.withdraw(task);
        let is_draining = self.queues.drain.as_ref().is_some_and(|drain| drain.task == id);
        let mut cost = self.open_gates(id, env);
        if self.tasks[id].blocks_left() > 0 && !is_draining {
            cost += self.queues.ready.push(&self.tasks[id], thread, env);
        }
        cost
    }

    /// Tells the consumers of an `early` task that all of it is under way, and returns the cost.
    pub fn launch(&mut self, id: TaskId, env: &mut Env) -> Time {
        self.queues.early.launch(id, &mut self.tasks, env)
    }

    /// Starts a task's staged blocks if it is ready, and returns the cost.
    pub fn open_gates(&mut self, id: TaskId, env: &mut Env) -> Time {
        self.queues.early.open_gates(id, &mut self.tasks, &mut self.cores, env)
    }

    #[inline(always)]
    pub fn mark_completed(&mut self, id: TaskId, env: &mut Env) {
        self.tasks.complete(id);
        env.recorder.completed(self.rank, id, env.clock.now);
        self.orchestrator_wait.on_task_progress(env);
    }

    /// Frees the consumed tasks at a ring's old end.
    pub fn reclaim(&mut self, ring: usize, env: &mut Env) {
        self.rings.reclaim(ring, &mut self.tasks, &mut self.orchestrator_wait, env);
    }

    /// Drops the holds that a thread has listed, and frees the tasks that this lets go.
    pub fn release_holds(&mut self, thread: usize, env: &mut Env) {
        let was_held = self.holds[thread].release(&mut self.tasks);
        for (ring, was_held) in was_held.into_iter().enumerate() {
            if was_held {
                self.reclaim(ring, env);
            }
        }
        self.orchestrator_wait.on_task_progress(env);
    }

    /// Drops all that is left of a round whose tasks have completed.
    pub fn clear_round(&mut self, env: &mut Env) {
        self.tasks.clear();
        self.holds.iter_mut().for_each(HoldList::clear);
        self.rings.reset(env);
    }

    /// Records that a thread works on `count` things for `cost` from now.
    pub fn record_work(&self, thread: usize, kind: PhaseKind, cost: Time, count: u32, env: &mut Env) {
        env.recorder.work(self.rank, thread, kind, env.clock.now, cost, count);
    }
}
