//! A scheduler thread's loop: poll the busy cores, then do what the shared queues ask.

use super::SimplerRuntime;
use super::batch::Batch;
use super::bits::CoreSet;
use super::complete::Walk;
use super::dispatch::Slots;
use super::polling::Position;
use crate::context::Env;
use crate::engine::Time;
use crate::trace::{Layout, PhaseKind, Shape};
use crate::workload::TaskId;

const DUMMIES_PER_PASS: u8 = 8;

/// Where a thread is in its pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Poll,
    /// Deferred completions, and for the resolver the tasks that the others have finished.
    Collect,
    /// With how many it may still complete in this pass.
    Dummies(u8),
    /// With the dispatch stage to try next.
    Dispatch(u8),
    /// A batch has reached its cores, and the stage is tried again.
    Published(u8),
    /// At the barrier of a drain.
    Parked,
    EndOfPass,
    /// It breaks off its pass for these: completing a task, walking its fan-out, and dropping holds.
    Complete,
    Walk,
    Release,
}

pub(super) struct Thread {
    pub stage: Stage,
    /// Where it goes on with a pass that it has broken off.
    pub resume: Stage,
    /// Its next step in the sweep over its cores.
    pub position: Position,
    /// Whether it is skipping idle steps, and the first one that matters.
    pub is_asleep: bool,
    pub alarm: Position,
    /// If that lies in a later pass: when the present one looks at the queues. Or else never.
    pub look: Time,
    /// The runtime's version when a pass last found nothing to do.
    pub idle_at: Option<u64>,
    pub clusters: Vec<u32>,
    /// Its cores in polling order. By position there: the ones that it polls, and the time from
    /// which a poll finds something new.
    pub sweep: Vec<u32>,
    pub polled: CoreSet,
    pub news: Vec<Time>,
    /// The least of those, if it is known.
    pub earliest: Option<Time>,
    /// Its idle cores and those with an open pending slot, by [`crate::trace::CoreKind`].
    pub idle: [CoreSet; 2],
    pub open: [CoreSet; 2],
    /// Tasks that it is about to complete, and the latest fan-out walk.
    pub finished: [Option<TaskId>; 2],
    pub walk: Walk,
    /// The holds of its completed tasks, and how many tasks those are.
    pub holds: Vec<TaskId>,
    pub listed: u32,
    pub batch: Batch,
    /// The end of its latest handling of a finish, during which it slows the others'.
    pub completes_until: Time,
}

impl Thread {
    /// Drops the holds that it has listed on tasks that are gone.
    pub fn forget_holds(&mut self) {
        self.holds.clear();
        self.listed = 0;
    }

    pub fn new(layout: &Layout, thread: u16, start: Time) -> Thread {
        let (none, sweep) = (CoreSet::new(layout.cores()), layout.sweep(thread));
        Thread {
            stage: Stage::Poll,
            resume: Stage::Poll,
            position: Position::next_pass(start),
            is_asleep: false,
            alarm: Position::next_pass(start),
            look: Time::NEVER,
            earliest: None,
            idle_at: None,
            clusters: (0..layout.clusters).filter(|&cluster| layout.owner(cluster) == Some(thread)).collect(),
            idle: [none.clone(), none.clone()],
            open: [none.clone(), none],
            polled: CoreSet::new(sweep.len() as u32),
            news: vec![Time::NEVER; sweep.len()],
            sweep,
            finished: [None; 2],
            walk: Walk::default(),
            holds: Vec::new(),
            listed: 0,
            batch: Batch::default(),
            completes_until: Time::ZERO,
        }
    }

    #[inline(always)]
    pub fn set_news(&mut self, turn: u32, at: Time) {
        (self.news[turn as usize], self.earliest) = (at, None);
    }

    /// Its idle cores or its open ones, for a block of one core.
    #[inline(always)]
    pub fn places(&self, shape: Shape, slots: Slots) -> &CoreSet {
        &(if slots == Slots::Pending { &self.open } else { &self.idle })[shape as usize]
    }

    /// Has it complete a task, before it goes on from `resume`.
    #[inline(always)]
    pub fn take_on(&mut self, task: TaskId, resume: Stage) {
        self.finished[usize::from(self.finished[0].is_some())] = Some(task);
        (self.stage, self.resume) = (Stage::Complete, resume);
    }

    /// Goes on to the next task to complete, or else back to its pass.
    #[inline(always)]
    pub fn carry_on(&mut self) {
        self.stage = if self.finished[0].is_some() { Stage::Complete } else { self.resume };
    }
}

impl SimplerRuntime<'_> {
    /// Takes a thread's steps until one of them ends later than now, and returns when.
    #[inline(always)]
    pub(super) fn run_thread(&mut self, t: usize, env: &mut Env) -> Time {
        // The steps that a finish brings come in a row, as tests are cheaper than a jump for each.
        loop {
            let (mut stage, mut cost) = (self.threads[t].stage, Time::ZERO);
            if !matches!(stage, Stage::Complete | Stage::Walk) {
                cost = if matches!(stage, Stage::Poll) { self.poll(t, env) } else { self.step(t, env) };
                stage = self.threads[t].stage;
            }
            if matches!(stage, Stage::Complete) && cost == Time::ZERO && !env.diagnostics.is_halted() {
                (stage, cost) = (Stage::Walk, self.complete(t, env));
            }
            if matches!(stage, Stage::Walk) && cost == Time::ZERO && !env.diagnostics.is_halted() {
                cost = self.walk(t, env);
            }
            let thread = &mut self.threads[t];
            let mut next = env.clock.now + cost;
            if thread.stage == Stage::Poll {
                thread.position.at = next;
                next = self.set_alarm(t, env);
            }
            if next > env.clock.now || env.diagnostics.is_halted() {
                return next;
            }
        }
    }

    #[inline(never)]
    fn step(&mut self, t: usize, env: &mut Env) -> Time {
        match self.threads[t].stage {
            Stage::Published(stage) => self.published(t, stage, env),
            Stage::Release => self.drop_holds(t, env),
            Stage::Collect => self.collect(t, env),
            Stage::Dummies(left) => self.complete_dummy(t, left, env),
            Stage::Dispatch(stage) => self.dispatch(t, stage, env),
            _ => self.end_pass(t, env),
        }
    }

    /// Reads the core that the alarm was set for, or moves on to the rest of the pass.
    #[inline(always)]
    fn poll(&mut self, t: usize, env: &mut Env) -> Time {
        let thread = &mut self.threads[t];
        let Position { turn, progressed, .. } = thread.alarm;
        (thread.is_asleep, thread.position.progressed, thread.look) = (false, progressed, Time::NEVER);
        let Some(&core) = thread.sweep.get(turn as usize) else {
            return if self.paused { self.end_pass(t, env) } else { self.collect(t, env) };
        };
        thread.position.turn = turn + 1;
        let poll = env.model.scheduler.poll;
        env.meter.note(poll.key);
        #[cfg(test)]
        if thread.news[turn as usize] > env.clock.now {
            return poll.mean;
        }
        thread.idle_at = None;
        // A drain waits for the places that this may free.
        self.version += u64::from(self.drain.is_some());
        match self.read_core(t, core, env) {
            [None, _] => poll.mean,
            [Some(first), second] => self.finish_blocks(t, core, first, second, env),
        }
    }

    /// Whether this thread completes tasks. With a resolver, no other does.
    #[inline]
    pub(super) fn resolves(&self, t: usize) -> bool {
        !self.layout.resolver || self.is_resolver(t)
    }

    /// Whether a drain keeps this thread from completing dummies.
    #[inline]
    pub(super) fn is_held_by_drain(&self, t: usize, env: &Env) -> bool {
        self.drain.is_some() && !self.is_resolver(t) && !env.model.runtime.control_before_drain
    }

    #[inline(always)]
    pub(super) fn has_any_chore(&self) -> bool {
        !self.dummies.is_empty() || !self.unresolved.is_empty() || self.waits.has_met() || self.has_wiring(0)
    }

    /// Whether a thread has tasks to wire or to complete, other than those that it polls.
    #[inline(always)]
    pub(super) fn has_chores(&self, t: usize, env: &Env) -> bool {
        let has_dummy = || !self.dummies.is_empty() && !self.is_held_by_drain(t, env);
        ((has_dummy() || !self.unresolved.is_empty() || self.waits.has_met()) && self.resolves(t))
            || self.has_wiring(t)
    }

    #[inline(always)]
    fn collect(&mut self, t: usize, env: &mut Env) -> Time {
        if self.has_chores(t, env) { self.do_chore(t, env) } else { self.dispatch(t, 0, env) }
    }

    #[inline(never)]
    fn do_chore(&mut self, t: usize, env: &mut Env) -> Time {
        self.threads[t].stage = Stage::Collect;
        if self.has_wiring(t) {
            self.wire_next(t, env)
        } else if let Some(task) = self.unresolved.pop_front() {
            self.take_on(t, task, PhaseKind::Resolve, Time::ZERO, env)
        } else if let Some((task, conditions)) = self.waits.pop_met() {
            let cost = env.meter.pay_each(env.model.scheduler.async_poll, conditions);
            self.take_on(t, task, PhaseKind::AsyncPoll, cost, env)
        } else {
            self.complete_dummy(t, DUMMIES_PER_PASS, env)
        }
    }

    #[inline(never)]
    fn complete_dummy(&mut self, t: usize, left: u8, env: &mut Env) -> Time {
        let may = left > 0 && self.resolves(t) && !self.is_held_by_drain(t, env);
        let Some(task) = self.dummies.pop_front_if(|_| may) else { return self.dispatch(t, 0, env) };
        self.threads[t].stage = Stage::Dummies(left - 1);
        let cost = env.meter.pay(env.model.scheduler.dummy);
        self.take_on(t, task, PhaseKind::Dummy, cost, env)
    }

    /// Has a thread complete a task, after `cost`.
    fn take_on(&mut self, t: usize, task: TaskId, kind: PhaseKind, cost: Time, env: &mut Env) -> Time {
        let thread = &mut self.threads[t];
        thread.take_on(task, thread.stage);
        thread.position.progressed = true;
        self.work(t, kind, cost, 1, env)
    }

    #[inline(always)]
    pub(super) fn end_pass(&mut self, t: usize, env: &mut Env) -> Time {
        let thread = &mut self.threads[t];
        if !thread.position.progressed {
            if !thread.holds.is_empty() {
                (thread.resume, thread.position.progressed) = (Stage::EndOfPass, true);
                return self.release(t, Time::ZERO, env);
            }
            thread.idle_at = Some(self.version);
        }
        (thread.stage, thread.position.turn, thread.position.progressed) = (Stage::Poll, 0, false);
        env.model.scheduler.pass.mean
    }
}
