//! From a finished block to ready consumers: completion, the fan-out walk, and late release.

use super::Runtime;
use super::task::{State, TaskList};
use crate::engine::Time;
use crate::scenario::TaskId;
use crate::sim::world::Env;
use crate::trace::{Phase, PhaseKind, TaskKind};

/// A thread drops its tasks' holds when it has listed this many, even if it is busy.
const MAX_LISTED: u32 = 256;

/// A completed task's fan-out, part way through.
pub(super) struct Walk {
    consumers: TaskList,
    /// Whether the consumers had counted the task as launched.
    was_launched: bool,
    began: Time,
    edges: u32,
}

impl Runtime<'_> {
    /// Handles the one or two blocks that a poll of `core` saw end.
    #[inline]
    pub(super) fn finish_blocks(
        &mut self,
        t: usize,
        core: u32,
        tasks: [Option<TaskId>; 2],
        env: &mut Env,
    ) -> Time {
        let costs = &env.model.scheduler;
        let (mut cost, mut rows) = (costs.poll.mean, 0);
        if !std::mem::replace(&mut self.cores[core as usize].has_finished, true) {
            cost += env.meter.pay(costs.cold_core);
            if !std::mem::replace(&mut self.has_finished, true) {
                cost += env.meter.pay(costs.cold_start);
            }
        }
        for id in tasks.into_iter().flatten() {
            rows += 1;
            cost += env.meter.pay(costs.complete);
            let task = &mut self.tasks[id];
            task.rows_left -= 1;
            let is_last = task.rows_left == 0;
            if self.defer(id, is_last, env) || !is_last {
                continue;
            } else if self.layout.resolver {
                self.unresolved.push_back(id);
                self.version += 1;
            } else {
                self.threads[t].finished.insert(0, id);
            }
        }
        if let Some(promoted) = self.cores[core as usize].running.filter(|slot| slot.is_gated()) {
            cost += self.open_gates(promoted.task, env);
        }
        if costs.contention.mean > Time::ZERO {
            let others = self.threads.iter().filter(|other| other.completes_until > env.now).count();
            cost += env.meter.pay_each(costs.contention, others as u64);
            self.threads[t].completes_until = env.now + cost;
        }
        self.threads[t].position.progressed = true;
        self.work(t, PhaseKind::Complete, cost, rows, env)
    }

    #[inline]
    pub(super) fn mark_completed(&mut self, id: TaskId, env: &mut Env) {
        self.tasks[id].state = State::Completed;
        self.unfinished -= 1;
        env.recorder.completed(self.rank, id, env.now);
        self.notify_orchestrator(env);
    }

    /// Completes a task and starts the walk over its consumers.
    #[inline]
    pub(super) fn complete(&mut self, t: usize, id: TaskId, env: &mut Env) -> Time {
        self.mark_completed(id, env);
        let (task, thread) = (&mut self.tasks[id], &mut self.threads[t]);
        let consumers = std::mem::take(&mut task.consumers);
        let edges = consumers.len() as u32;
        thread.walk = Some(Walk { consumers, was_launched: task.is_launched, began: env.now, edges });
        if !self.on_host {
            thread.holds.extend_from_slice(&task.producers);
            thread.listed += u32::from(!task.producers.is_empty());
            self.reclaim(id.ring(), env);
        }
        let costs = &env.model.scheduler;
        env.meter.pay(costs.resolve) + env.meter.pay_each(costs.edge, edges.min(1).into())
    }

    /// Tells the next consumer, newest first, that its producer is done.
    #[inline]
    pub(super) fn walk_edge(&mut self, t: usize, env: &mut Env) -> Time {
        let Some(walk) = &mut self.threads[t].walk else { return Time::ZERO };
        let (next, was_launched, is_last) =
            (walk.consumers.pop(), walk.was_launched, walk.consumers.is_empty());
        let (start, count) = (walk.began, walk.edges);
        let cost = match next {
            None => Time::ZERO,
            Some(consumer) if self.on_host => self.examine(consumer, Some(t), env),
            Some(consumer) => self.satisfy(consumer, was_launched, t, env),
        };
        if !is_last {
            return cost + env.meter.pay(env.model.scheduler.edge);
        }
        self.threads[t].walk = None;
        env.recorder.phase(Phase {
            rank: self.rank,
            thread: Some(t as u16),
            kind: PhaseKind::Resolve,
            start,
            end: env.now + cost,
            count,
        });
        if self.threads[t].listed < MAX_LISTED {
            return cost;
        }
        cost + self.release_after(t, cost, env)
    }

    #[inline]
    pub(super) fn satisfy(&mut self, id: TaskId, was_launched: bool, t: usize, env: &mut Env) -> Time {
        let task = &mut self.tasks[id];
        task.waiting -= 1;
        if task.waiting == 0 {
            return env.meter.pay(env.model.scheduler.ready) + self.make_ready(id, Some(t), env);
        } else if !was_launched {
            task.unlaunched -= 1;
            self.offer_early(id);
        }
        Time::ZERO
    }

    /// Queues a task whose producers are done, and returns what that costs beyond the edge.
    #[inline]
    pub(super) fn make_ready(&mut self, id: TaskId, thread: Option<usize>, env: &mut Env) -> Time {
        env.recorder.ready(self.rank, id, env.now);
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

    /// Starts dropping the holds that a thread has listed.
    pub(super) fn release(&mut self, t: usize, env: &mut Env) -> Time {
        self.release_after(t, Time::ZERO, env)
    }

    fn release_after(&mut self, t: usize, delay: Time, env: &mut Env) -> Time {
        let thread = &mut self.threads[t];
        thread.is_releasing = true;
        let (start, count) = (env.now + delay, thread.holds.len() as u32);
        let cost = env.meter.pay_each(env.model.scheduler.release, count.into());
        env.recorder.phase(Phase {
            rank: self.rank,
            thread: Some(t as u16),
            kind: PhaseKind::Release,
            start,
            end: start + cost,
            count,
        });
        cost
    }

    /// The newest go first, so the watermark can move only as the release ends.
    pub(super) fn drop_holds(&mut self, t: usize, env: &mut Env) -> Time {
        let thread = &mut self.threads[t];
        (thread.is_releasing, thread.listed) = (false, 0);
        let mut rings = 0u8;
        for producer in thread.holds.drain(..) {
            self.tasks[producer].holds -= 1;
            rings |= 1 << producer.ring();
        }
        for ring in (0..self.rings.len()).filter(|ring| rings >> ring & 1 == 1) {
            self.reclaim(ring, env);
        }
        self.notify_orchestrator(env);
        Time::ZERO
    }
}
