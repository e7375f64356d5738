//! Early dispatch: a consumer is staged on its cores behind a gate, and a doorbell starts it.
//!
//! A task is launched once all its blocks are under way. A waiting task becomes a candidate for
//! staging when all its producers are `early` and launched.

use super::lengths::QueueLengths;
use crate::context::Env;
use crate::engine::Time;
use crate::runtime::simpler::cores::{Cores, Slot};
use crate::runtime::simpler::policy::{Fifo, Ready, Request};
use crate::runtime::simpler::task::{State, Task, TaskTable};
use crate::workload::TaskId;

/// A full queue of candidates drops the newcomer, which is then dispatched as usual.
const MAX_CANDIDATES: u32 = 256;

pub(crate) struct EarlyDispatch {
    pub is_enabled: bool,
    candidates: Fifo,
    pub lengths: QueueLengths,
}

impl EarlyDispatch {
    pub fn new(is_enabled: bool) -> EarlyDispatch {
        EarlyDispatch { is_enabled, candidates: Fifo::default(), lengths: QueueLengths::default() }
    }

    /// Makes a waiting task a candidate if all its producers allow it and are launched.
    pub fn offer(&mut self, task: &mut Task) {
        if task.may_stage && task.unlaunched == 0 && self.lengths.of(task.queue()) < MAX_CANDIDATES {
            task.is_candidate = true;
            self.lengths.add(task.queue());
            self.candidates.push_back(task.entry());
        }
    }

    /// Takes the oldest candidate of a queue, if the request accepts it.
    pub fn pop(&mut self, request: &Request, tasks: &mut TaskTable) -> Option<Ready> {
        let candidate = self.candidates.pop_front(request)?;
        self.lengths.remove(request.queue());
        tasks[candidate.id].is_candidate = false;
        Some(candidate)
    }

    /// Takes a task that has become ready out of the candidates, if it is one.
    pub fn withdraw(&mut self, task: &mut Task) {
        if task.is_candidate {
            task.is_candidate = false;
            self.candidates.remove(task.queue(), task.id);
            self.lengths.remove(task.queue());
        }
    }

    /// Tells the consumers of an `early` task that all of it is under way, and returns the cost.
    pub fn launch(&mut self, id: TaskId, tasks: &mut TaskTable, env: &mut Env) -> Time {
        let task = &mut tasks[id];
        if !self.is_enabled || !task.early || task.is_launched || task.state != State::Ready {
            return Time::ZERO;
        }
        task.is_launched = true;
        let edges = task.consumers.len();
        for edge in (0..edges).rev() {
            let consumer = tasks[id].consumers[edge];
            tasks[consumer].unlaunched -= 1;
            self.offer(&mut tasks[consumer]);
        }
        env.meter.pay_each(env.model.scheduler.edge, edges as u64)
    }

    /// Rings the doorbells of a ready task's staged blocks, and returns the cost. Those of a
    /// `sync_start` task ring only when every block has reached a running slot.
    pub fn open_gates(
        &mut self,
        id: TaskId,
        tasks: &mut TaskTable,
        cores: &mut Cores,
        env: &mut Env,
    ) -> Time {
        let task = &tasks[id];
        let is_staged = |slot: &Option<Slot>| slot.is_some_and(|slot| slot.task == id && slot.is_gated());
        if !task.is_gated || task.state == State::Waiting {
            return Time::ZERO;
        }
        if task.sync_start && cores.iter().any(|core| is_staged(&core.pending)) {
            return Time::ZERO;
        }
        let mut cost = Time::ZERO;
        for core in 0..cores.layout.cores() {
            if is_staged(&cores[core].running) || is_staged(&cores[core].pending) {
                cost += env.meter.pay(env.model.scheduler.doorbell);
                cores.ring_doorbell(core, id, env.clock.now + cost, tasks, env);
            }
        }
        cost += env.meter.pay(env.model.scheduler.launch);
        tasks[id].is_gated = false;
        if tasks[id].blocks_left() == 0 {
            cost += self.launch(id, tasks, env);
        }
        cost
    }
}
