//! What `host_build_graph` does differently: the host builds the whole graph, the device boots on
//! it, and a task waits on one producer at a time.

use super::SimplerRuntime;
use super::orchestrator::{Stage, Turn};
use super::task::TaskList;
use crate::context::Env;
use crate::engine::Time;
use crate::trace::PhaseKind;
use crate::workload::TaskId;

const MAX_PRODUCERS: usize = 128;

impl SimplerRuntime<'_> {
    /// Stores a task's producers in the graph. False if the run has failed.
    #[inline(never)]
    pub(super) fn list_producers(&mut self, id: TaskId, env: &mut Env) -> bool {
        let edges = self.live_producers().count();
        if edges > MAX_PRODUCERS {
            let cause = format!(
                "{} has {edges} producers, and host_build_graph allows {MAX_PRODUCERS}; gather some behind a dummy",
                self.name(id, env)
            );
            self.refuse("dep_pool_overflow", &cause, self.tasks[id].place, env);
            return false;
        }
        let mut producers: TaskList =
            self.live_producers().filter(|&id| !self.tasks.is_completed(id)).collect();
        producers.sort_unstable_by_key(|&producer| self.tasks[producer].order);
        self.tasks[id].producers = producers;
        true
    }

    pub(super) fn upload(&mut self, env: &mut Env) -> Turn {
        let share = self.orchestrator.held.len().div_ceil(self.threads.len());
        let start = env.clock.now + env.meter.pay(env.model.host.upload);
        let scan = env.meter.pay_each(env.model.host.boot_scan, share as u64);
        for thread in 0..self.threads.len() {
            env.recorder.work(self.rank, thread, PhaseKind::Other, start, scan, share as u32);
        }
        self.orchestrator.stage = Stage::Boot;
        Turn::Spent(start + scan - env.clock.now)
    }

    /// Queues the roots, and sets every other task waiting.
    pub(super) fn boot(&mut self, env: &mut Env) -> Turn {
        for id in std::mem::take(&mut self.orchestrator.held) {
            if !self.tasks.is_completed(id) && !env.diagnostics.is_halted() {
                self.examine(id, None, env);
            }
        }
        self.end_round(env)
    }

    /// Has a task wait on its latest-submitted unfinished producer, or queues it if it has none.
    pub(super) fn examine(&mut self, id: TaskId, thread: Option<usize>, env: &mut Env) -> Time {
        while let Some(producer) = self.tasks[id].producers.pop() {
            if !self.tasks.is_completed(producer) {
                self.tasks[producer].consumers.push(id);
                return Time::ZERO;
            }
        }
        let cost = self.make_ready(id, thread, env);
        if self.ready.longest().max(self.dummies.len() as u32) > env.model.rings.ready_queue
            && !env.diagnostics.is_halted()
        {
            let diagnostic = self.diagnose_queue_overflow(id, env);
            env.diagnostics.halt(diagnostic);
        }
        cost
    }
}
