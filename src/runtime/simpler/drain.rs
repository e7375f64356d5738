//! The `sync_start` drain: nothing is dispatched until one task's blocks can all start together.
//!
//! The real threads meet again and again until the count is enough. Here they poll freely until it
//! is, which costs no events, and then meet once.

use super::SimplerRuntime;
use super::dispatch::Slots;
use super::thread::Stage;
use crate::context::Env;
use crate::engine::Time;
use crate::trace::PhaseKind;
use crate::workload::TaskId;

pub(super) struct Drain {
    pub task: TaskId,
    /// An early task may take pending slots too.
    pub slots: Slots,
    /// The threads at the barrier, and when each came.
    arrived: Vec<(usize, Time)>,
}

impl SimplerRuntime<'_> {
    pub(super) fn start_drain(&mut self, task: TaskId, slots: Slots) {
        self.drain = Some(Drain { task, slots, arrived: Vec::new() });
    }

    /// The places that the device has for a draining task. They only grow while it drains.
    pub(super) fn places_for(&self, drain: &Drain) -> u32 {
        (0..self.threads.len()).map(|t| self.room(t, self.tasks[drain.task].parts, drain.slots)).sum()
    }

    #[inline(never)]
    pub(super) fn has_room_for(&self, drain: &Drain) -> bool {
        self.places_for(drain) >= self.tasks[drain.task].blocks
    }

    /// Goes back to polling, or to the barrier. The last thread there has all fill their cores.
    #[inline(never)]
    pub(super) fn join_drain(&mut self, t: usize, env: &mut Env) -> Time {
        let has_room = self.drain.as_ref().is_some_and(|drain| self.has_room_for(drain));
        let Some(mut drain) = self.drain.take_if(|_| has_room) else { return self.end_pass(t, env) };
        drain.arrived.push((t, env.clock.now));
        if drain.arrived.len() < self.layout.schedulers.into() {
            self.drain = Some(drain);
            self.threads[t].stage = Stage::Parked;
            return Time::NEVER;
        }
        self.version += 1;
        let (barrier, mut own) = (env.meter.pay(env.model.scheduler.drain), Time::ZERO);
        drain.arrived.sort_unstable();
        for (peer, start) in drain.arrived {
            env.recorder.work(self.rank, peer, PhaseKind::Drain, start, env.clock.now - start, 1);
            let cost = self.fill(peer, drain.task, drain.slots, barrier, env);
            let thread = &mut self.threads[peer];
            (thread.stage, thread.position.progressed) = (Stage::Published(u8::MAX), true);
            if peer == t {
                own = cost;
            } else {
                env.clock.agenda.set(self.first_actor + peer, env.clock.now + cost);
            }
        }
        own
    }
}
