//! A scheduler thread's loop: poll the busy cores, then do what the shared queues ask.

use smallvec::SmallVec;

use super::Runtime;
use super::bits::CoreSet;
use super::complete::Walk;
use super::dispatch::Batch;
use super::polling::Position;
use crate::engine::Time;
use crate::scenario::TaskId;
use crate::sim::world::Env;
use crate::trace::{Layout, PhaseKind};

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
}

pub(super) struct Thread {
    pub stage: Stage,
    /// Its next step in the sweep over its cores.
    pub position: Position,
    /// While it skips idle steps: the first one that matters.
    pub alarm: Option<Position>,
    /// The runtime's version when a pass last found nothing to do.
    pub idle_at: Option<u64>,
    pub clusters: Vec<u32>,
    /// Its cores in polling order. By position there: the ones that it polls, and the time from
    /// which a poll finds something new.
    pub sweep: Vec<u32>,
    pub polled: CoreSet,
    pub news: Vec<Time>,
    /// Its idle cores and those with an open pending slot, by [`crate::trace::CoreKind`].
    pub idle: [CoreSet; 2],
    pub open: [CoreSet; 2],
    /// Tasks that it is about to complete, last first, and the fan-out walk under way.
    pub finished: SmallVec<[TaskId; 2]>,
    pub walk: Option<Walk>,
    /// The holds of its completed tasks, how many tasks those are, and whether it is dropping them.
    pub holds: Vec<TaskId>,
    pub listed: u32,
    pub is_releasing: bool,
    pub batch: Batch,
    /// The end of its latest handling of a finish, during which it slows the others'.
    pub completes_until: Time,
}

impl Thread {
    pub fn new(layout: &Layout, thread: u16, start: Time) -> Thread {
        let (none, sweep) = (CoreSet::new(layout.cores()), layout.sweep(thread));
        Thread {
            stage: Stage::Poll,
            position: Position { turn: 0, at: start, progressed: false },
            alarm: None,
            idle_at: None,
            clusters: (0..layout.clusters).filter(|&cluster| layout.owner(cluster) == Some(thread)).collect(),
            idle: [none.clone(), none.clone()],
            open: [none.clone(), none],
            polled: CoreSet::new(sweep.len() as u32),
            news: vec![Time::NEVER; sweep.len()],
            sweep,
            finished: SmallVec::new(),
            walk: None,
            holds: Vec::new(),
            listed: 0,
            is_releasing: false,
            batch: Batch::default(),
            completes_until: Time::ZERO,
        }
    }

    #[inline]
    fn is_sweeping(&self) -> bool {
        self.stage == Stage::Poll && self.walk.is_none() && self.finished.is_empty() && !self.is_releasing
    }
}

impl Runtime<'_> {
    /// Takes a thread's steps until one of them ends later than now.
    #[inline]
    pub(super) fn run_thread(&mut self, t: usize, env: &mut Env) {
        loop {
            let thread = &mut self.threads[t];
            let cost = if let Some(alarm) = thread.alarm.take() {
                thread.position = alarm;
                self.poll(t, env)
            } else if thread.walk.is_some() {
                self.walk_edge(t, env)
            } else if thread.is_releasing {
                self.drop_holds(t, env)
            } else if let Some(task) = thread.finished.pop() {
                self.complete(t, task, env)
            } else {
                self.step(t, env)
            };
            let thread = &mut self.threads[t];
            let next = if thread.is_sweeping() {
                thread.position.at = env.now + cost;
                self.set_alarm(t, env)
            } else if thread.stage == Stage::Parked {
                Time::NEVER
            } else {
                env.now + cost
            };
            if next > env.now || env.is_halted() {
                return env.agenda.set(self.first_actor + t, next);
            }
        }
    }

    /// Reads the next core, or moves on to the rest of the pass after the last.
    #[inline]
    fn poll(&mut self, t: usize, env: &mut Env) -> Time {
        let thread = &mut self.threads[t];
        let Some(turn) = thread.polled.from(thread.position.turn).next() else {
            thread.stage = if self.paused { Stage::EndOfPass } else { Stage::Collect };
            return self.step(t, env);
        };
        thread.position.turn = turn + 1;
        let core = thread.sweep[turn as usize];
        let poll = env.model.scheduler.poll;
        env.meter.note(poll.key);
        if thread.news[turn as usize] > env.now {
            return poll.mean;
        }
        thread.idle_at = None;
        // A drain waits for the places that this may free.
        self.version += u64::from(self.drain.is_some());
        match self.read_core(core, env) {
            [None, _] => poll.mean,
            tasks => self.finish_blocks(t, core, tasks, env),
        }
    }

    #[inline]
    fn step(&mut self, t: usize, env: &mut Env) -> Time {
        match self.threads[t].stage {
            Stage::Collect => self.collect(t, env),
            Stage::Dummies(left) => self.complete_dummy(t, left, env),
            Stage::Dispatch(stage) => self.dispatch(t, stage, env),
            Stage::Published(stage) => self.published(t, stage, env),
            Stage::Poll | Stage::Parked | Stage::EndOfPass => self.end_pass(t, env),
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

    #[inline]
    fn collect(&mut self, t: usize, env: &mut Env) -> Time {
        if self.has_wiring(t) {
            return self.wire_next(t, env);
        } else if self.resolves(t) {
            if let Some(task) = self.unresolved.pop_front() {
                return self.take_on(t, task, PhaseKind::Resolve, Time::ZERO, env);
            } else if let Some((task, conditions)) = self.waits.pop_met() {
                let cost = env.meter.pay_each(env.model.scheduler.async_poll, conditions);
                return self.take_on(t, task, PhaseKind::AsyncPoll, cost, env);
            }
        }
        self.complete_dummy(t, DUMMIES_PER_PASS, env)
    }

    #[inline]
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
        thread.finished.push(task);
        thread.position.progressed = true;
        self.work(t, kind, cost, 1, env)
    }

    #[inline]
    pub(super) fn end_pass(&mut self, t: usize, env: &mut Env) -> Time {
        let thread = &mut self.threads[t];
        if !thread.position.progressed {
            if !thread.holds.is_empty() {
                thread.stage = Stage::EndOfPass;
                thread.position.progressed = true;
                return self.release(t, env);
            }
            thread.idle_at = Some(self.version);
        }
        (thread.stage, thread.position.turn, thread.position.progressed) = (Stage::Poll, 0, false);
        env.model.scheduler.pass.mean
    }
}
