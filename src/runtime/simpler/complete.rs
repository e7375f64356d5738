//! From a finished block to ready consumers: completion, the fan-out walk, and late release.

use super::SimplerRuntime;
use super::task::{State, TaskList};
use super::thread::Stage;
use crate::context::Env;
use crate::engine::Time;
use crate::trace::{PhaseKind, TaskKind};
use crate::workload::TaskId;

/// A thread drops its tasks' holds when it has listed this many, even if it is busy.
const MAX_LISTED: u32 = 256;

/// A completed task's fan-out, part way through.
#[derive(Default)]
pub(super) struct Walk {
    consumers: TaskList,
    /// How many of them are still to be told.
    left: usize,
    /// Whether the consumers had counted the task as launched.
    was_launched: bool,
    began: Time,
}

impl SimplerRuntime<'_> {
    /// Handles the one or two blocks that a poll of `core` saw end.
    #[inline(always)]
    pub(super) fn finish_blocks(
        &mut self,
        t: usize,
        core: u32,
        first: TaskId,
        second: Option<TaskId>,
        env: &mut Env,
    ) -> Time {
        let costs = &env.model.scheduler;
        let (mut cost, core) = (costs.poll.mean, &mut self.cores[core as usize]);
        let promoted = core.running.as_ref().filter(|slot| slot.is_gated()).map(|slot| slot.task);
        if !core.has_finished {
            core.has_finished = true;
            cost += env.meter.pay(costs.cold_core);
            if !std::mem::replace(&mut self.has_finished, true) {
                cost += env.meter.pay(costs.cold_start);
            }
        }
        cost += self.finish_block(t, first, env);
        if let Some(second) = second {
            cost += self.finish_block(t, second, env);
        }
        if let Some(promoted) = promoted {
            cost += self.open_gates(promoted, env);
        }
        if costs.contention.mean > Time::ZERO {
            let others = self.threads.iter().filter(|other| other.completes_until > env.clock.now).count();
            cost += env.meter.pay_each(costs.contention, others as u64);
            self.threads[t].completes_until = env.clock.now + cost;
        }
        self.threads[t].position.progressed = true;
        self.work(t, PhaseKind::Complete, cost, 1 + u32::from(second.is_some()), env)
    }

    #[inline(always)]
    fn finish_block(&mut self, t: usize, id: TaskId, env: &mut Env) -> Time {
        let task = &mut self.tasks[id];
        task.rows_left -= 1;
        let is_last = task.rows_left == 0;
        if !self.defer(id, is_last, env) && is_last {
            if self.layout.resolver {
                self.unresolved.push_back(id);
                self.version += 1;
            } else {
                self.threads[t].take_on(id, Stage::Poll);
            }
        }
        env.meter.pay(env.model.scheduler.complete)
    }

    #[inline(always)]
    pub(super) fn mark_completed(&mut self, id: TaskId, env: &mut Env) {
        self.unfinished -= 1;
        env.recorder.completed(self.rank, id, env.clock.now);
        self.notify_orchestrator(env);
        let task = &mut self.tasks[id];
        (task.state, task.pins) = (State::Completed, task.pins - 1);
    }

    /// Completes a thread's next finished task, and starts the walk over its consumers.
    #[inline(always)]
    pub(super) fn complete(&mut self, t: usize, env: &mut Env) -> Time {
        let [id, next] = self.threads[t].finished;
        let id = id.expect("a thread that completes has a task");
        self.mark_completed(id, env);
        let (task, thread) = (&mut self.tasks[id], &mut self.threads[t]);
        let (left, consumers) = (task.consumers.len(), std::mem::take(&mut task.consumers));
        thread.walk = Walk { consumers, left, was_launched: task.is_launched, began: env.clock.now };
        (thread.stage, thread.finished) = (Stage::Walk, [next, None]);
        if !self.on_host {
            let producers = &task.producers[..];
            thread.listed += u32::from(!producers.is_empty());
            // A call to copy so few would cost more than this loop.
            producers.iter().for_each(|&producer| thread.holds.push(producer));
            if task.is_consumed() {
                self.reclaim(id.ring(), env);
            }
        }
        let costs = &env.model.scheduler;
        env.meter.pay(costs.resolve) + env.meter.pay_each(costs.edge, left.min(1) as u64)
    }

    /// Tells the consumers, newest first, that their producer is done, up to one that takes time.
    #[inline(always)]
    pub(super) fn walk(&mut self, t: usize, env: &mut Env) -> Time {
        let walk = &mut self.threads[t].walk;
        let (consumers, was_launched) = (std::mem::take(&mut walk.consumers), walk.was_launched);
        let (mut cost, edges) = (Time::ZERO, consumers.len() as u32);
        for (left, &consumer) in consumers[..walk.left].iter().enumerate().rev() {
            cost = match self.on_host {
                true => self.examine(consumer, Some(t), env),
                false => self.satisfy(consumer, was_launched, t, env),
            };
            if left > 0 {
                cost += env.meter.pay(env.model.scheduler.edge);
                if cost > Time::ZERO || env.diagnostics.is_halted() {
                    let walk = &mut self.threads[t].walk;
                    (walk.consumers, walk.left) = (consumers, left);
                    return cost;
                }
            }
        }
        let thread = &mut self.threads[t];
        let began = thread.walk.began;
        env.recorder.work(self.rank, t, PhaseKind::Resolve, began, env.clock.now + cost - began, edges);
        if thread.listed >= MAX_LISTED {
            return cost + self.release(t, cost, env);
        }
        thread.carry_on();
        cost
    }

    #[inline(always)]
    pub(super) fn satisfy(&mut self, id: TaskId, was_launched: bool, t: usize, env: &mut Env) -> Time {
        let task = &mut self.tasks[id];
        task.waiting -= 1;
        if task.waiting == 0 {
            return self.make_ready(id, Some(t), env) + env.meter.pay(env.model.scheduler.ready);
        } else if !was_launched {
            task.unlaunched -= 1;
            if task.may_stage {
                self.offer_early(id);
            }
        }
        Time::ZERO
    }

    /// Queues a task whose producers are done, and returns what that costs beyond the edge.
    #[inline(always)]
    pub(super) fn make_ready(&mut self, id: TaskId, thread: Option<usize>, env: &mut Env) -> Time {
        env.recorder.ready(self.rank, id, env.clock.now);
        let task = &mut self.tasks[id];
        task.state = State::Ready;
        if task.kind == TaskKind::Dummy {
            self.dummies.push_back(id);
            self.version += 1;
            return self.launch(id, env);
        } else if task.may_stage {
            return self.release_staged(id, thread, env);
        }
        self.enqueue(id, thread, env)
    }

    /// Starts dropping the holds that a thread has listed, after `delay`.
    #[inline(never)]
    pub(super) fn release(&mut self, t: usize, delay: Time, env: &mut Env) -> Time {
        let thread = &mut self.threads[t];
        thread.stage = Stage::Release;
        let count = thread.holds.len() as u32;
        let cost = env.meter.pay_each(env.model.scheduler.release, count.into());
        env.recorder.work(self.rank, t, PhaseKind::Release, env.clock.now + delay, cost, count);
        cost
    }

    /// The newest go first, so the watermark can move only as the release ends.
    #[inline(never)]
    pub(super) fn drop_holds(&mut self, t: usize, env: &mut Env) -> Time {
        let thread = &mut self.threads[t];
        thread.listed = 0;
        thread.carry_on();
        let mut rings = 0u8;
        for &producer in &thread.holds {
            self.tasks[producer].pins -= 1;
            rings |= 1 << producer.ring();
        }
        thread.holds.clear();
        while rings != 0 {
            self.reclaim(rings.trailing_zeros() as usize, env);
            rings &= rings - 1;
        }
        self.notify_orchestrator(env);
        Time::ZERO
    }
}
