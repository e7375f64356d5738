//! From a finished block to ready consumers: the finish, the task's completion, and the fan-out walk.

use crate::context::Env;
use crate::engine::Time;
use crate::runtime::simpler::build::GraphBuild;
use crate::runtime::simpler::shared::Shared;
use crate::runtime::simpler::task::{State, TaskList};
use crate::trace::PhaseKind;
use crate::workload::TaskId;

/// The tasks that one thread is completing.
#[derive(Default)]
pub(super) struct Completions {
    thread: usize,
    /// The next task to complete, and the one after it. One poll sees at most two tasks end.
    next: Option<TaskId>,
    after_next: Option<TaskId>,
    /// The consumers of the latest completed task that had any, oldest first.
    consumers: TaskList,
    /// How many consumers the latest completed task had, and how many of them are still to be told.
    edges: u32,
    untold: u32,
    /// Whether they had counted the task as launched.
    was_launched: bool,
    completed_at: Time,
}

impl Completions {
    pub fn new(thread: usize) -> Completions {
        Completions { thread, ..Completions::default() }
    }

    pub fn push(&mut self, task: TaskId) {
        match self.next {
            None => self.next = Some(task),
            Some(_) => self.after_next = Some(task),
        }
    }

    pub fn has_task(&self) -> bool {
        self.next.is_some()
    }

    /// Handles the blocks that a poll of `core` saw end. Returns the cost, with that of the poll.
    #[inline]
    pub fn handle_finishes(
        &mut self,
        core: u32,
        ended: [Option<TaskId>; 2],
        is_first_of_pass: bool,
        shared: &mut Shared,
        env: &mut Env,
    ) -> Time {
        let mut cost = env.model.scheduler.poll.mean + shared.cores.pay_for_cold_finish(core, env);
        cost += shared.cores.owned_by(self.thread).pay_for_load(env.model.scheduler.loaded_finish, env);
        let mut finishes = 0;
        while let Some(&Some(task)) = ended.get(finishes as usize) {
            cost += self.count_finish(task, shared, env);
            cost += env.meter.pay(env.model.scheduler.complete) + env.meter.pay(env.model.profiler.finish);
            finishes += 1;
        }
        // The real thread adds up a pass's completed tasks, and then updates the shared count once.
        if is_first_of_pass && self.has_task() && !shared.cores.layout.resolver {
            cost += shared.contention.count_completed(self.thread, env.clock.now);
        }
        // A staged block that has moved up may be the last that its `sync_start` gate waited for.
        if let Some(running) = &shared.cores[core].running
            && running.is_gated()
        {
            cost += shared.open_gates(running.task, env);
        }
        cost += shared.contention.handle_finish(self.thread, cost, env);
        shared.record_work(self.thread, PhaseKind::Complete, cost, finishes, env);
        cost
    }

    /// Counts one finish of a task. After the last, the task is next in line. Returns the wait for lines.
    #[inline(always)]
    fn count_finish(&mut self, id: TaskId, shared: &mut Shared, env: &mut Env) -> Time {
        let task = &mut shared.tasks[id];
        task.finishes_left -= 1;
        let mut wait = shared.contention.update_slot(&mut task.line, Some(self.thread), env.clock.now);
        if env.model.runtime.completion_lock {
            wait += shared.contention.lock_wait_list(self.thread, env.clock.now);
        }
        if shared.queues.wait_list.has_conditions(id) {
            shared.queues.wait_list.list(id, &shared.tasks, &shared.failures, env);
        } else if task.finishes_left == 0 {
            self.push(id);
        }
        wait
    }

    #[inline]
    fn take_next(&mut self) -> TaskId {
        std::mem::replace(&mut self.next, self.after_next.take()).expect("a thread that completes has a task")
    }

    /// Leaves the next task for the resolver to complete, and returns the wait for lines.
    pub fn hand_over_next(&mut self, shared: &mut Shared, env: &mut Env) -> Time {
        shared.queues.push_unresolved(self.take_next(), self.thread);
        let wait = shared.contention.hand_over(Some(self.thread), env.clock.now);
        shared.record_work(self.thread, PhaseKind::Complete, wait, 0, env);
        wait
    }

    /// Completes the next task. Returns the cost of that and of reaching its first consumer.
    #[inline]
    pub fn complete_next(&mut self, shared: &mut Shared, build: &dyn GraphBuild, env: &mut Env) -> Time {
        let id = self.take_next();
        shared.mark_completed(id, env);
        let task = &mut shared.tasks[id];
        self.edges = task.consumers.len() as u32;
        self.untold = self.edges;
        if self.edges > 0 {
            self.consumers = std::mem::take(&mut task.consumers);
        }
        self.was_launched = task.is_launched;
        self.completed_at = env.clock.now;
        let wait = shared.contention.update_slot(&mut task.line, Some(self.thread), env.clock.now);
        wait + build.release_task(id, self.thread, shared, env)
            + env.meter.pay(env.model.scheduler.resolve)
            + self.pay_for_next_edge(env)
    }

    /// Tells the newest consumer that has not been told. Returns the cost of that and of reaching the next.
    #[inline(always)]
    pub fn tell_next_consumer(&mut self, shared: &mut Shared, build: &dyn GraphBuild, env: &mut Env) -> Time {
        let mut cost = Time::ZERO;
        if !self.has_told_all() {
            self.untold -= 1;
            let consumer = self.consumers[self.untold as usize];
            cost += build.resolve_edge(consumer, self.was_launched, self.thread, shared, env);
            if shared.tasks[consumer].state != State::Waiting {
                cost += env.meter.pay(env.model.scheduler.ready);
            }
        }
        if self.has_told_all() {
            self.record_walk(env.clock.now + cost, shared, env);
        }
        cost + self.pay_for_next_edge(env)
    }

    /// Records the latest completion, whose last consumer has been told at `end`.
    #[inline]
    pub fn record_walk(&self, end: Time, shared: &Shared, env: &mut Env) {
        let (start, length) = (self.completed_at, end - self.completed_at);
        env.recorder.work(shared.rank, self.thread, PhaseKind::Resolve, start, length, self.edges);
    }

    #[inline]
    pub fn has_told_all(&self) -> bool {
        self.untold == 0
    }

    #[inline]
    fn pay_for_next_edge(&self, env: &mut Env) -> Time {
        if self.has_told_all() { Time::ZERO } else { env.meter.pay(env.model.scheduler.edge) }
    }
}
