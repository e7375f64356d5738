//! A core's running and pending slots, and what a poll of its `COND` register can see.

use super::Runtime;
use crate::engine::Time;
use crate::scenario::{Durations, TaskId};
use crate::sim::core::Launch;
use crate::sim::world::Env;
use crate::trace::{CoreKind, Layout, Row};

/// One block on one core. A time that is not known yet is [`Time::NEVER`].
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub task: TaskId,
    pub block: u32,
    pub dispatch: Time,
    /// When its doorbell rang; zero if it was never gated.
    gate: Time,
    start: Time,
    pub end: Time,
    /// When its FIN shows.
    fin: Time,
}

impl Slot {
    #[inline]
    pub fn is_gated(&self) -> bool {
        self.gate == Time::NEVER
    }

    /// Whether it can be taken back: it was not staged, and no body has been launched for it.
    pub fn is_revocable(&self) -> bool {
        self.gate == Time::ZERO && (self.start == Time::NEVER || self.end != Time::NEVER)
    }

    fn row(&self, core: u32, finish: Option<Time>) -> Row {
        Row {
            block: self.block,
            core,
            dispatch: Some(self.dispatch),
            start: self.start,
            end: self.end,
            finish,
            ..Row::default()
        }
    }
}

/// A core as its scheduler knows it: a slot stays full until a poll has seen its block end.
pub(super) struct Core {
    pub running: Option<Slot>,
    pub pending: Option<Slot>,
    /// Whether the scheduler has seen the running block's ACK.
    acked: bool,
    is_warm: bool,
    /// Whether its scheduler has handled a finish on it.
    pub has_finished: bool,
    /// The end of the last block to leave the running slot.
    last_end: Time,
    pub thread: usize,
    /// Its position in that thread's sweep.
    pub turn: u32,
    /// Whether that thread has it among its polled, its idle and its open cores.
    listed: [bool; 3],
    kind: CoreKind,
    part: usize,
}

impl Core {
    pub fn new(layout: &Layout, core: u32) -> Core {
        Core {
            running: None,
            pending: None,
            acked: false,
            is_warm: false,
            has_finished: false,
            last_end: Time::ZERO,
            thread: layout.owner(core).unwrap_or_default().into(),
            turn: 0,
            listed: [false; 3],
            kind: layout.kind(core),
            part: layout.part(core),
        }
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.running.is_none()
    }

    /// Whether its pending slot can take a block.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.acked && self.pending.is_none()
    }
}

impl Runtime<'_> {
    /// Gives a core a block, which the core sees at `dispatch`.
    #[inline]
    pub(super) fn post(
        &mut self,
        index: u32,
        task: TaskId,
        block: u32,
        dispatch: Time,
        gated: bool,
        env: &mut Env,
    ) {
        let core = &mut self.cores[index as usize];
        let (gate, unknown) = (if gated { Time::NEVER } else { Time::ZERO }, Time::NEVER);
        let slot = if core.is_idle() { &mut core.running } else { &mut core.pending };
        *slot = Some(Slot { task, block, dispatch, gate, start: unknown, end: unknown, fin: unknown });
        self.settle(index, env);
    }

    /// Opens the gate of `task` on a core, which may be another thread's.
    pub(super) fn ring_doorbell(&mut self, index: u32, task: TaskId, at: Time, env: &mut Env) {
        self.disturb(self.cores[index as usize].thread, env, |runtime, env| {
            let core = &mut runtime.cores[index as usize];
            for slot in [&mut core.running, &mut core.pending]
                .into_iter()
                .flatten()
                .filter(|slot| slot.task == task && slot.is_gated())
            {
                slot.gate = at;
            }
            runtime.settle(index, env);
        });
    }

    /// The body that a core runs has ended.
    pub fn kernel_ended(&mut self, index: u32, env: &mut Env) {
        self.disturb(self.cores[index as usize].thread, env, |runtime, env| {
            let core = &mut runtime.cores[index as usize];
            let slots = [&mut core.running, &mut core.pending];
            if let Some(slot) = slots.into_iter().flatten().find(|slot| slot.end == Time::NEVER) {
                (slot.end, slot.fin) = (env.now, env.now + env.meter.pay(env.model.cores.finish));
            }
            runtime.settle(index, env);
        });
    }

    /// Works out the start and end of each block that nothing holds back any more.
    #[inline]
    fn settle(&mut self, index: u32, env: &mut Env) {
        let core = &mut self.cores[index as usize];
        let (costs, meter) = (&env.model.cores, &mut env.meter);
        let mut free = core.last_end;
        for slot in [&mut core.running, &mut core.pending].into_iter().flatten() {
            if slot.start == Time::NEVER && !slot.is_gated() && free != Time::NEVER {
                slot.start = slot.dispatch + meter.pay(costs.start);
                if !std::mem::replace(&mut core.is_warm, true) {
                    slot.start += meter.pay(costs.cold_start);
                }
                if slot.dispatch < free {
                    slot.start = slot.start.max(free + meter.pay(costs.pickup));
                }
                if slot.gate != Time::ZERO {
                    slot.start = slot.start.max(slot.gate + meter.pay(costs.gate));
                }
                let Slot { task, block, start, .. } = *slot;
                match &self.tasks[task].durations {
                    Durations::Body(call) => {
                        let (rank, part, call) = (self.rank, core.part, call.clone());
                        env.launches.push(Launch { rank, core: index, part, task, block, call, start });
                    }
                    times => {
                        slot.end = (start + times.get(block, core.part)).min(Time::LIMIT + Time(1));
                        slot.fin = slot.end + meter.pay(costs.finish);
                    }
                }
            }
            free = slot.end;
        }
        self.refresh(index, env);
    }

    /// Brings the owner's sets, and the time of the core's next news, in line with its slots.
    #[inline]
    pub(super) fn refresh(&mut self, index: u32, env: &Env) {
        let core = &mut self.cores[index as usize];
        let polled = core.running.as_ref().filter(|running| !running.is_gated());
        let thread = &mut self.threads[core.thread];
        thread.news[core.turn as usize] = match (polled, &core.pending) {
            (None, _) => Time::NEVER,
            // `COND` holds one value, so the pending block's ACK is what reports the running one.
            (Some(_), Some(pending)) if !pending.is_gated() => pending.start,
            (Some(running), None) if !core.acked && env.model.runtime.pending_slot => running.start,
            (Some(running), _) => running.fin,
        };
        let now = [polled.is_some(), core.is_idle(), core.is_open()];
        let was = std::mem::replace(&mut core.listed, now);
        if was[0] != now[0] {
            thread.polled.set(core.turn, now[0]);
        }
        if was[1] != now[1] {
            thread.idle[core.kind as usize].set(index, now[1]);
        }
        if was[2] != now[2] {
            thread.open[core.kind as usize].set(index, now[2]);
        }
    }

    /// Polls a core that has news. Returns the tasks of the blocks that it saw end.
    #[inline]
    pub(super) fn read_core(&mut self, index: u32, env: &mut Env) -> [Option<TaskId>; 2] {
        let core = &mut self.cores[index as usize];
        let mut finished = [None; 2];
        for task in &mut finished {
            let is_overtaken = core.pending.as_ref().is_some_and(|pending| pending.start <= env.now);
            let Some(running) = core.running.take_if(|running| is_overtaken || running.fin <= env.now) else {
                break;
            };
            env.recorder.row(self.rank, running.task, running.row(index, Some(env.now)));
            (core.running, core.last_end) = (core.pending.take(), running.end);
            *task = Some(running.task);
        }
        core.acked = env.model.runtime.pending_slot
            && core.running.as_ref().is_some_and(|running| running.start <= env.now);
        self.refresh(index, env);
        finished
    }

    /// Records the blocks that had started when the run stopped.
    pub(super) fn record_running(&self, env: &mut Env) {
        for (index, core) in (0..).zip(&self.cores) {
            for slot in
                [core.running, core.pending].into_iter().flatten().filter(|slot| slot.start <= env.now)
            {
                env.recorder.row(
                    self.rank,
                    slot.task,
                    Slot { end: slot.end.min(env.now), ..slot }.row(index, None),
                );
            }
        }
    }
}
