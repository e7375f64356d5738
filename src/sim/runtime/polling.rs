//! Skipping idle polls by arithmetic.
//!
//! An idle pass reads each polled core, `poll` apart, looks at the queues, and takes `pass` more.
//! Until something changes those passes repeat exactly, so a thread sleeps until the first step
//! that will find something. Whoever changes its world first walks it up to the present.

use super::Runtime;
use crate::engine::Time;
use crate::sim::world::Env;

/// A step of a sweep: at `at`, read the first polled core from `turn` on, or else the queues.
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub turn: u32,
    pub at: Time,
    /// Whether the pass has done anything so far.
    pub progressed: bool,
}

impl Position {
    #[inline]
    fn next_pass(at: Time) -> Position {
        Position { turn: 0, at, progressed: false }
    }
}

impl Runtime<'_> {
    /// Finds a sweeping thread's first step that matters, and returns its time.
    #[inline]
    pub(super) fn set_alarm(&mut self, t: usize, env: &Env) -> Time {
        let alarm = self.first_news(t, env);
        self.threads[t].alarm = Some(alarm);
        alarm.at
    }

    pub(super) fn sleep(&mut self, t: usize, env: &mut Env) {
        let at = self.set_alarm(t, env);
        env.agenda.set(self.first_actor + t, at);
    }

    #[inline]
    fn first_news(&self, t: usize, env: &Env) -> Position {
        let (thread, costs) = (&self.threads[t], &env.model.scheduler);
        #[cfg(test)]
        if env.options.naive_polling && !(self.is_done() && thread.holds.is_empty()) {
            return thread.position;
        }
        // The read that finds news in the rest of a pass, or else when that pass's reads end.
        let sweep = |mut position: Position| {
            for turn in thread.polled.from(position.turn) {
                if thread.news[turn as usize] <= position.at {
                    return Ok(Position { turn, ..position });
                }
                position.at += costs.poll.mean;
            }
            Err(position.at)
        };
        let mut at = match sweep(thread.position) {
            Ok(found) => return found,
            Err(at) if self.has_work(t, env) => return Position { turn: u32::MAX, at, ..thread.position },
            Err(at) => at + costs.pass.mean,
        };
        let news = thread.polled.from(0).map(|turn| thread.news[turn as usize]).min().unwrap_or(Time::NEVER);
        if news == Time::NEVER {
            return Position::next_pass(Time::NEVER);
        }
        let period = self.period(t, env);
        at += (news - at).0.checked_div(period.0).map_or(news - at, |passes| period * passes);
        loop {
            match sweep(Position::next_pass(at)) {
                Ok(found) => return found,
                Err(end) => at = end + costs.pass.mean,
            }
        }
    }

    #[inline]
    fn period(&self, t: usize, env: &Env) -> Time {
        env.model.scheduler.poll.mean * self.threads[t].polled.len().into() + env.model.scheduler.pass.mean
    }

    /// Whether the rest of a pass might do anything. It may err towards yes.
    #[inline(always)]
    fn has_work(&self, t: usize, env: &Env) -> bool {
        let thread = &self.threads[t];
        if !thread.holds.is_empty() {
            return true;
        } else if self.paused || thread.idle_at == Some(self.version) {
            return false;
        }
        let has_dummy = || !self.dummies.is_empty() && !self.is_held_by_drain(t, env);
        (self.resolves(t) && (has_dummy() || !self.unresolved.is_empty() || self.waits.has_met()))
            || self.may_dispatch(t)
            || self.has_wiring(t)
            || self.may_migrate(t)
    }

    /// Wakes the sleeping threads that a change to the shared queues has given work.
    #[inline]
    pub(super) fn rouse_threads(&mut self, env: &mut Env) {
        // The commonest change is a thread taking the last task, which gives no other any work.
        let is_bare = self.ready.total == 0
            && self.early.total == 0
            && self.dummies.is_empty()
            && self.unresolved.is_empty();
        if is_bare && self.drain.is_none() && !self.migrates && !self.waits.has_met() && !self.has_wiring(0) {
            return;
        }
        for t in 0..self.threads.len() {
            let thread = &self.threads[t];
            // One whose alarm lies within its present pass will look at the queues in time.
            let is_far = thread.alarm.is_some_and(|alarm| alarm.turn != u32::MAX);
            if is_far && self.has_work(t, env) {
                self.disturb(t, env, |_, _| {});
            }
        }
    }

    /// Applies a change that a thread's polls could notice, and sets its alarm anew.
    #[inline]
    pub(super) fn disturb(&mut self, t: usize, env: &mut Env, change: impl FnOnce(&mut Self, &mut Env)) {
        if self.threads[t].alarm.is_none() {
            return change(self, env);
        }
        self.catch_up(t, env);
        change(self, env);
        self.sleep(t, env);
    }

    /// Moves a sleeping thread past the idle steps that it would have taken by now.
    fn catch_up(&mut self, t: usize, env: &Env) {
        let (period, costs) = (self.period(t, env), &env.model.scheduler);
        let thread = &mut self.threads[t];
        let position = &mut thread.position;
        if period == Time::ZERO {
            if position.at < env.now {
                *position = Position::next_pass(env.now);
            }
            return;
        }
        let present = env.now + Time((self.first_actor + t < env.turn).into());
        if position.at + period < present {
            position.at += period * ((present - position.at - Time(1)).0 / period.0);
            position.progressed = false;
        }
        while position.at < present {
            *position = match thread.polled.from(position.turn).next() {
                Some(turn) => Position { turn: turn + 1, at: position.at + costs.poll.mean, ..*position },
                None => Position::next_pass(position.at + costs.pass.mean),
            };
        }
    }
}
