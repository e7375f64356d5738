//! One core's running and pending slots, and what a poll of its `COND` register can see.

use super::states::CoreState;
use crate::context::Env;
use crate::context::commands::{Command, Launch, Transfer};
use crate::engine::Time;
use crate::runtime::simpler::task::TaskTable;
use crate::runtime::simpler::token;
use crate::trace::{BlockExecution, CoreKind, Layout};
use crate::workload::{Durations, TaskId};

/// One block on one core. A time that is not known yet is [`Time::NEVER`].
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub task: TaskId,
    pub block: u32,
    /// When the core can see the block.
    pub dispatch: Time,
    /// When its doorbell rang; zero if it was never gated.
    gate: Time,
    start: Time,
    pub end: Time,
    /// When its FIN shows in `COND`.
    fin: Time,
}

impl Slot {
    pub fn new(task: TaskId, block: u32, dispatch: Time, is_gated: bool) -> Slot {
        let gate = if is_gated { Time::NEVER } else { Time::ZERO };
        Slot { task, block, dispatch, gate, start: Time::NEVER, end: Time::NEVER, fin: Time::NEVER }
    }

    /// Whether the block still waits for its doorbell.
    pub fn is_gated(&self) -> bool {
        self.gate == Time::NEVER
    }

    /// Whether a steered run keeps the core from seeing the block.
    pub fn is_held(&self) -> bool {
        self.dispatch == Time::NEVER
    }

    /// Whether the block can be taken back: it was not staged, and the device has not been given it.
    pub fn is_revocable(&self) -> bool {
        self.gate == Time::ZERO && (self.start == Time::NEVER || self.end != Time::NEVER)
    }
}

/// A core as its scheduler thread knows it: a slot stays full until a poll has seen its block end.
pub(crate) struct Core {
    rank: u32,
    pub index: u32,
    pub kind: CoreKind,
    /// Its position in its cluster.
    pub part: usize,
    /// The thread that owns it.
    pub thread: usize,
    /// Its position in that thread's sweep.
    pub turn: u32,
    /// What its slots came to after their latest change.
    pub state: CoreState,
    has_pending_slot: bool,
    pub running: Option<Slot>,
    pub pending: Option<Slot>,
    /// Whether the thread has seen the running block's ACK, which opens the pending slot.
    is_acknowledged: bool,
    /// Whether it has been given a kernel before.
    is_warm: bool,
    /// Whether its thread has handled a finish on it.
    pub has_finished: bool,
    /// The end of the last block to leave the running slot.
    last_end: Time,
}

impl Core {
    pub fn new(rank: u32, index: u32, layout: &Layout, has_pending_slot: bool) -> Core {
        Core {
            rank,
            index,
            kind: layout.kind(index),
            part: layout.part(index),
            thread: layout.owner(index).unwrap_or_default().into(),
            turn: 0,
            state: CoreState::Idle,
            has_pending_slot,
            running: None,
            pending: None,
            is_acknowledged: false,
            is_warm: false,
            has_finished: false,
            last_end: Time::ZERO,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.state == CoreState::Idle
    }

    /// Whether its pending slot can take a block.
    pub fn is_open(&self) -> bool {
        self.state == CoreState::Open
    }

    /// Whether it runs a block that is not behind a gate. Only such cores are polled.
    pub fn is_busy(&self) -> bool {
        matches!(self.state, CoreState::Full | CoreState::Open)
    }

    /// The state that its slots put it in, and the time from which a poll finds something new.
    #[inline(always)]
    pub fn outlook(&self) -> (CoreState, Time) {
        match (&self.running, &self.pending) {
            (None, _) => (CoreState::Idle, Time::NEVER),
            (Some(running), _) if running.is_gated() => (CoreState::Gated, Time::NEVER),
            // `COND` holds one value, so the pending block's ACK is what reports the running one.
            (Some(_), Some(pending)) if pending.start != Time::NEVER => (CoreState::Full, pending.start),
            (Some(running), None) if self.is_acknowledged => (CoreState::Open, running.fin),
            (Some(running), None) if self.has_pending_slot => (CoreState::Full, running.start),
            (Some(running), _) => (CoreState::Full, running.fin),
        }
    }

    /// Puts a block in the running slot if the core is idle, and otherwise in the pending one.
    #[inline(always)]
    pub fn post(&mut self, mut slot: Slot, tasks: &TaskTable, env: &mut Env) {
        if env.settings.course(self.rank).is_some_and(|course| course.holds(slot.task)) {
            slot.dispatch = Time::NEVER;
        }
        let free_at = self.running.as_ref().map_or(self.last_end, |running| running.end);
        let slot = self.schedule(slot, free_at, tasks, env);
        let free = if self.running.is_none() { &mut self.running } else { &mut self.pending };
        *free = Some(slot);
    }

    /// Opens the gate of a task's staged blocks at `at`.
    pub fn ring_doorbell(&mut self, task: TaskId, at: Time, tasks: &TaskTable, env: &mut Env) {
        for slot in [&mut self.running, &mut self.pending].into_iter().flatten() {
            if slot.task == task && slot.is_gated() {
                slot.gate = at;
            }
        }
        self.schedule_both(tasks, env);
    }

    /// Lets the core see the held blocks of a task.
    pub fn let_start(&mut self, task: TaskId, tasks: &TaskTable, env: &mut Env) {
        for slot in [&mut self.running, &mut self.pending].into_iter().flatten() {
            if slot.task == task && slot.is_held() {
                slot.dispatch = env.clock.now;
            }
        }
        self.schedule_both(tasks, env);
    }

    /// Notes that the block which the device runs on this core has ended now.
    pub fn end_body(&mut self, tasks: &TaskTable, env: &mut Env) {
        let slots = [&mut self.running, &mut self.pending];
        if let Some(slot) = slots.into_iter().flatten().find(|slot| slot.end == Time::NEVER) {
            slot.end = env.clock.now;
            slot.fin = slot.end + env.meter.pay(env.model.cores.finish);
        }
        self.schedule_both(tasks, env);
    }

    fn schedule_both(&mut self, tasks: &TaskTable, env: &mut Env) {
        if let Some(running) = self.running {
            let running = self.schedule(running, self.last_end, tasks, env);
            self.running = Some(running);
            self.pending = self.pending.map(|pending| self.schedule(pending, running.end, tasks, env));
        }
    }

    /// Works out a block's start and end on a core that is busy until `free_at`. The block is left as it
    /// is if that is done already, or must wait for its doorbell, its release or the end of a body.
    #[inline(always)]
    fn schedule(&mut self, mut slot: Slot, free_at: Time, tasks: &TaskTable, env: &mut Env) -> Slot {
        if slot.start != Time::NEVER || slot.is_gated() || slot.is_held() || free_at == Time::NEVER {
            return slot;
        }
        let (costs, profiler) = (&env.model.cores, &env.model.profiler);
        slot.start = slot.dispatch + env.meter.pay(costs.start);
        if !self.is_warm {
            self.is_warm = true;
            slot.start += env.meter.pay(costs.cold_start);
        }
        // The core writes the last kernel's record before it looks for the next.
        let has_record = profiler.level > 0 && free_at != Time::ZERO;
        let free_at = if has_record { free_at + env.meter.pay(profiler.record) } else { free_at };
        if slot.dispatch < free_at {
            slot.start = slot.start.max(free_at + env.meter.pay(costs.pickup));
        }
        if slot.gate != Time::ZERO {
            slot.start = slot.start.max(slot.gate + env.meter.pay(costs.gate));
        }
        if profiler.level > 0 {
            slot.start += env.meter.pay(profiler.start);
        }
        let durations = &tasks[slot.task].durations;
        if durations.ignores_bandwidth() {
            slot.end = (slot.start + durations.get(slot.block, self.part)).within_reach();
            slot.fin = slot.end + env.meter.pay(costs.finish);
        } else {
            self.hand_to_device(slot.task, slot.block, slot.start, tasks, env);
        }
        slot
    }

    /// Gives the device a block whose end only it can tell.
    #[inline(never)]
    fn hand_to_device(&self, task: TaskId, block: u32, start: Time, tasks: &TaskTable, env: &mut Env) {
        let (durations, width) = (&tasks[task].durations, tasks[task].blocks);
        let Core { rank, index: core, part, .. } = *self;
        let command = match durations {
            Durations::Body(call) => {
                Command::Launch(Launch { rank, core, part, task, block, width, call: call.clone(), start })
            }
            Durations::Moving(moving) => {
                let time = durations.get(block, part);
                Command::Transfer(Transfer { rank, start, time, bytes: moving.bytes_in(time) })
            }
            Durations::Same(_) | Durations::ByBlock(_) => unreachable!("a timed block needs no events"),
        };
        env.command(command, token::pack(core, task));
    }

    /// Reads `COND`, and returns the tasks of the blocks that have ended, in order.
    #[inline(always)]
    pub fn read(&mut self, env: &mut Env) -> [Option<TaskId>; 2] {
        let first = self.take_ended(env);
        let second = first.and_then(|_| self.take_ended(env));
        let has_started = self.running.as_ref().is_some_and(|running| running.start <= env.clock.now);
        self.is_acknowledged = self.has_pending_slot && has_started;
        [first, second]
    }

    /// Empties the running slot if a poll can tell that its block has ended.
    #[inline(always)]
    fn take_ended(&mut self, env: &mut Env) -> Option<TaskId> {
        let now = env.clock.now;
        let running = self.running.as_ref()?;
        let has_moved_on = self.pending.as_ref().is_some_and(|pending| pending.start <= now);
        if running.fin > now && !has_moved_on {
            return None;
        }
        let task = running.task;
        self.record(running, Some(now), env);
        self.last_end = running.end;
        self.running = self.pending.take();
        Some(task)
    }

    /// Records the blocks that had started when the run stopped.
    pub fn record_unfinished(&self, env: &mut Env) {
        for slot in [self.running, self.pending].into_iter().flatten() {
            if slot.start <= env.clock.now {
                self.record(&Slot { end: slot.end.min(env.clock.now), ..slot }, None, env);
            }
        }
    }

    #[inline(always)]
    fn record(&self, slot: &Slot, finish: Option<Time>, env: &mut Env) {
        let execution = BlockExecution {
            block: slot.block,
            core: self.index,
            dispatch: Some(slot.dispatch),
            start: slot.start,
            end: slot.end,
            finish,
            ..BlockExecution::default()
        };
        env.recorder.row(self.rank, slot.task, self.kind, execution);
    }
}
