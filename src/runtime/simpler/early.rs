//! Early dispatch: consumers wait on their cores behind a gate, and a doorbell starts them.

use super::SimplerRuntime;
use super::cores::Slot;
use super::task::State;
use crate::context::Env;
use crate::engine::Time;
use crate::workload::TaskId;

/// A full queue of candidates drops the newcomer, which is then dispatched as usual.
const MAX_CANDIDATES: u32 = 256;

impl SimplerRuntime<'_> {
    /// Makes a waiting task a candidate if all its producers allow it and are launched.
    #[inline(never)]
    pub(super) fn offer_early(&mut self, id: TaskId) {
        let task = &mut self.tasks[id];
        if task.may_stage && task.unlaunched == 0 && self.early.len(task.queue()) < MAX_CANDIDATES {
            task.is_candidate = true;
            let entry = task.entry(id);
            self.early.add(entry.queue(), entry.blocks);
            self.candidates.push_back(entry);
            self.version += 1;
        }
    }

    /// Tells the consumers of an `early` task that all of it is under way, and returns the cost.
    /// A dummy has no blocks to publish, so it is under way once it is queued.
    #[inline(never)]
    pub(super) fn launch(&mut self, id: TaskId, env: &mut Env) -> Time {
        let task = &mut self.tasks[id];
        if !task.early
            || task.is_launched
            || task.state != State::Ready
            || self.on_host
            || !env.model.runtime.early_dispatch
        {
            return Time::ZERO;
        }
        task.is_launched = true;
        let consumers = task.consumers.clone();
        for &consumer in consumers.iter().rev() {
            self.tasks[consumer].unlaunched -= 1;
            self.offer_early(consumer);
        }
        env.meter.pay_each(env.model.scheduler.edge, consumers.len() as u64)
    }

    /// A task that could be staged has become ready: its staged blocks start, and the rest queue.
    #[inline(never)]
    pub(super) fn release_staged(&mut self, id: TaskId, thread: Option<usize>, env: &mut Env) -> Time {
        let task = &mut self.tasks[id];
        if std::mem::take(&mut task.is_candidate) {
            let queue = task.queue();
            self.candidates.remove(queue, id);
            self.early.remove(queue, 1);
            self.version += 1;
        }
        let needs_queue = task.blocks_left() > 0 && self.drain.as_ref().is_none_or(|drain| drain.task != id);
        self.open_gates(id, env) + if needs_queue { self.enqueue(id, thread, env) } else { Time::ZERO }
    }

    /// Rings the doorbells of a ready task's staged blocks, and returns the cost. Those of a
    /// `sync_start` task ring only when every block has reached a running slot.
    pub(super) fn open_gates(&mut self, id: TaskId, env: &mut Env) -> Time {
        let task = &self.tasks[id];
        let is_staged = |slot: &Option<Slot>| slot.is_some_and(|slot| slot.task == id && slot.is_gated());
        if !task.is_gated
            || task.state == State::Waiting
            || (task.sync_start && self.cores.iter().any(|core| is_staged(&core.pending)))
        {
            return Time::ZERO;
        }
        let mut cost = Time::ZERO;
        for index in 0..self.layout.cores() {
            let core = &self.cores[index as usize];
            if is_staged(&core.running) || is_staged(&core.pending) {
                cost += env.meter.pay(env.model.scheduler.doorbell);
                self.ring_doorbell(index, id, env.clock.now + cost, env);
            }
        }
        let task = &mut self.tasks[id];
        task.is_gated = false;
        if task.blocks_left() == 0 { cost + self.launch(id, env) } else { cost }
    }
}
