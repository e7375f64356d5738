//! A core's running and pending slots, and what a poll of its `COND` register can see.

use super::SimplerRuntime;
use super::task::Tasks;
use crate::context::Env;
use crate::context::requests::Launch;
use crate::engine::Time;
use crate::trace::{BlockExecution, CoreKind, Layout};
use crate::workload::{Durations, TaskId};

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

    #[inline(always)]
    fn row(&self, core: u32, finish: Option<Time>) -> BlockExecution {
        BlockExecution {
            block: self.block,
            core,
            dispatch: Some(self.dispatch),
            start: self.start,
            end: self.end,
            finish,
            ..BlockExecution::default()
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

    #[inline(always)]
    fn is_polled(&self) -> bool {
        self.running.as_ref().is_some_and(|running| !running.is_gated())
    }

    /// The time from which a poll finds something new.
    #[inline(always)]
    fn news(&self, has_pending_slot: bool) -> Time {
        match (&self.running, &self.pending) {
            (None, _) => Time::NEVER,
            // `COND` holds one value, so the pending block's ACK is what reports the running one.
            (Some(_), Some(pending)) if !pending.is_gated() => pending.start,
            (Some(running), None) if has_pending_slot && !self.acked => running.start,
            (Some(running), _) => running.fin,
        }
    }

    /// Works out a block's start and end, unless something holds it back. The core, which is
    /// `index` of `rank`, is busy until `free`.
    #[inline(always)]
    fn schedule(
        &mut self,
        mut slot: Slot,
        free: Time,
        (rank, index): (u32, u32),
        tasks: &Tasks,
        env: &mut Env,
    ) -> Slot {
        if slot.start != Time::NEVER || slot.is_gated() || free == Time::NEVER {
            return slot;
        }
        let (costs, meter) = (&env.model.cores, &mut env.meter);
        slot.start = slot.dispatch + meter.pay(costs.start);
        if !self.is_warm {
            self.is_warm = true;
            slot.start += meter.pay(costs.cold_start);
        }
        if slot.dispatch < free {
            slot.start = slot.start.max(free + meter.pay(costs.pickup));
        }
        if slot.gate != Time::ZERO {
            slot.start = slot.start.max(slot.gate + meter.pay(costs.gate));
        }
        let Slot { task, block, start, .. } = slot;
        match &tasks[task].durations {
            Durations::Body(call) => {
                let (part, call) = (self.part, call.clone());
                env.launches.push(Launch { rank, core: index, part, task, block, call, start });
            }
            times => {
                slot.end = (start + times.get(block, self.part)).min(Time::LIMIT + Time(1));
                slot.fin = slot.end + meter.pay(costs.finish);
            }
        }
        slot
    }

    /// Empties the running slot if a poll can tell that its block has ended.
    #[inline(always)]
    fn take_ended(&mut self, rank: u32, index: u32, env: &mut Env) -> Option<TaskId> {
        let running = self.running.as_ref()?;
        if running.fin > env.clock.now
            && self.pending.as_ref().is_none_or(|pending| pending.start > env.clock.now)
        {
            return None;
        }
        let task = running.task;
        env.recorder.row(rank, task, self.kind, running.row(index, Some(env.clock.now)));
        (self.last_end, self.running) = (running.end, None);
        if self.pending.is_some() {
            self.running = self.pending.take();
        }
        Some(task)
    }
}

impl SimplerRuntime<'_> {
    /// Gives an idle or an open core a block, which the core sees at `dispatch`.
    #[inline(always)]
    pub(super) fn post(
        &mut self,
        index: u32,
        task: TaskId,
        block: u32,
        dispatch: Time,
        gated: bool,
        env: &mut Env,
    ) {
        let (gate, unknown) = (if gated { Time::NEVER } else { Time::ZERO }, Time::NEVER);
        let slot = Slot { task, block, dispatch, gate, start: unknown, end: unknown, fin: unknown };
        let core = &mut self.cores[index as usize];
        let free = core.running.as_ref().map_or(core.last_end, |running| running.end);
        let slot = core.schedule(slot, free, (self.rank, index), &self.tasks, env);
        let thread = &mut self.threads[core.thread];
        if core.is_idle() {
            thread.idle[core.kind as usize].remove(index);
            if !gated {
                thread.polled.insert(core.turn);
            }
            core.running = Some(slot);
        } else {
            thread.open[core.kind as usize].remove(index);
            core.pending = Some(slot);
        }
        thread.set_news(core.turn, core.news(env.model.runtime.pending_slot));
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
                (slot.end, slot.fin) = (env.clock.now, env.clock.now + env.meter.pay(env.model.cores.finish));
            }
            runtime.settle(index, env);
        });
    }

    /// Schedules each of a core's blocks that nothing holds back any more.
    fn settle(&mut self, index: u32, env: &mut Env) {
        let (core, place) = (&mut self.cores[index as usize], (self.rank, index));
        if let Some(running) = core.running {
            let running = core.schedule(running, core.last_end, place, &self.tasks, env);
            core.running = Some(running);
            core.pending = core.pending.map(|slot| core.schedule(slot, running.end, place, &self.tasks, env));
        }
        self.refresh(index, env);
    }

    /// Brings the owner's sets, and the time of the core's next news, in line with its slots.
    pub(super) fn refresh(&mut self, index: u32, env: &Env) {
        let core = &self.cores[index as usize];
        let thread = &mut self.threads[core.thread];
        thread.set_news(core.turn, core.news(env.model.runtime.pending_slot));
        thread.polled.set(core.turn, core.is_polled());
        thread.idle[core.kind as usize].set(index, core.is_idle());
        thread.open[core.kind as usize].set(index, core.is_open());
    }

    /// Polls one of a thread's cores that has news. Returns the tasks of the blocks that it saw end.
    #[inline(always)]
    pub(super) fn read_core(&mut self, t: usize, index: u32, env: &mut Env) -> [Option<TaskId>; 2] {
        let (core, thread) = (&mut self.cores[index as usize], &mut self.threads[t]);
        let (was_open, has_pending_slot) = (core.is_open(), env.model.runtime.pending_slot);
        let first = core.take_ended(self.rank, index, env);
        let second = if first.is_some() { core.take_ended(self.rank, index, env) } else { None };
        core.acked =
            has_pending_slot && core.running.as_ref().is_some_and(|running| running.start <= env.clock.now);
        let (news, is_idle, is_polled) = (core.news(has_pending_slot), core.is_idle(), core.is_polled());
        match (was_open, core.is_open()) {
            (false, true) => thread.open[core.kind as usize].insert(index),
            (true, false) => thread.open[core.kind as usize].remove(index),
            _ => {}
        }
        thread.set_news(core.turn, news);
        if !is_polled {
            thread.polled.remove(core.turn);
        }
        if is_idle {
            thread.idle[core.kind as usize].insert(index);
        }
        [first, second]
    }

    /// Records the blocks that had started when the run stopped.
    pub(super) fn record_running(&self, env: &mut Env) {
        for (index, core) in (0..).zip(&self.cores) {
            for slot in
                [core.running, core.pending].into_iter().flatten().filter(|slot| slot.start <= env.clock.now)
            {
                env.recorder.row(
                    self.rank,
                    slot.task,
                    core.kind,
                    Slot { end: slot.end.min(env.clock.now), ..slot }.row(index, None),
                );
            }
        }
    }
}
