//! Skipping idle polls by arithmetic.
//!
//! An idle pass reads each polled core, `poll` apart, looks at the queues, and takes `pass` more.
//! Until something changes those passes repeat exactly, so a thread sleeps until the first step
//! that will find something. Whoever changes its world first walks it up to the present.

use super::Runtime;
use super::thread::Thread;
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
    /// The turn after every core's.
    const QUEUES: u32 = u32::MAX;

    #[inline]
    fn next_pass(at: Time) -> Position {
        Position { turn: 0, at, progressed: false }
    }
}

impl Thread {
    /// The read that finds news in the rest of a pass, or else the look at the queues that ends it.
    #[inline(always)]
    fn sweep_from(&self, first: u32, mut at: Time, poll: Time) -> (u32, Time) {
        if self.is_dense(poll) {
            let found = self.news[first as usize..].iter().position(|&news| news <= at);
            return (found.map_or(Position::QUEUES, |found| first + found as u32), at);
        }
        for turn in self.polled.from(first) {
            if self.news[turn as usize] <= at {
                return (turn, at);
            }
            at += poll;
        }
        (Position::QUEUES, at)
    }

    /// Whether it is quicker to look at every core's news than to pick out the polled ones.
    #[inline(always)]
    fn is_dense(&self, poll: Time) -> bool {
        poll == Time::ZERO && self.news.len() <= 3 * self.polled.len() as usize
    }

    /// The first read that finds news, in idle passes of which the first starts at `at`.
    #[inline(never)]
    fn first_read_of_news(&self, mut at: Time, poll: Time, pass: Time) -> (u32, Time) {
        let news = match self.is_dense(poll) {
            true => self.news.iter().copied().fold(Time::NEVER, Time::min),
            false => self.polled.from(0).map(|turn| self.news[turn as usize]).fold(Time::NEVER, Time::min),
        };
        if news == Time::NEVER {
            return (0, Time::NEVER);
        }
        let period = self.period(poll, pass);
        at += (news - at).0.checked_div(period.0).map_or(news - at, |passes| period * passes);
        loop {
            match self.sweep_from(0, at, poll) {
                (Position::QUEUES, end) => at = end + pass,
                found => return found,
            }
        }
    }

    #[inline(always)]
    fn period(&self, poll: Time, pass: Time) -> Time {
        poll * self.polled.len().into() + pass
    }
}

impl Runtime<'_> {
    /// Finds a sweeping thread's first step that matters, and returns its time.
    #[inline(always)]
    pub(super) fn set_alarm(&mut self, t: usize, env: &Env) -> Time {
        let alarm = self.first_news(t, env);
        self.threads[t].alarm = Some(alarm);
        alarm.at
    }

    pub(super) fn sleep(&mut self, t: usize, env: &mut Env) {
        let at = self.set_alarm(t, env);
        env.agenda.set(self.first_actor + t, at);
    }

    #[inline(always)]
    fn first_news(&self, t: usize, env: &Env) -> Position {
        let (thread, costs) = (&self.threads[t], &env.model.scheduler);
        #[cfg(test)]
        if env.options.naive && !(self.is_done() && thread.holds.is_empty()) {
            let turn = thread.polled.from(thread.position.turn).next().unwrap_or(Position::QUEUES);
            return Position { turn, ..thread.position };
        }
        let Position { turn, at, progressed } = thread.position;
        let at = match thread.sweep_from(turn, at, costs.poll.mean) {
            (Position::QUEUES, at) if !self.has_work(t, env) => at + costs.pass.mean,
            (turn, at) => return Position { turn, at, progressed },
        };
        let (turn, at) = thread.first_read_of_news(at, costs.poll.mean, costs.pass.mean);
        Position { turn, at, progressed: false }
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
        self.may_dispatch(t) || self.has_chores(t, env) || self.may_migrate(t)
    }

    /// Wakes the sleeping threads that a change to the shared queues has given work.
    #[inline(never)]
    pub(super) fn rouse_threads(&mut self, env: &mut Env) {
        for t in 0..self.threads.len() {
            // One whose alarm lies within its present pass will look at the queues in time.
            let is_far = self.threads[t].alarm.is_some_and(|alarm| alarm.turn != Position::QUEUES);
            if is_far && self.has_work(t, env) {
                self.catch_up(t, env);
                self.sleep(t, env);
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
        let (thread, costs) = (&mut self.threads[t], &env.model.scheduler);
        let period = thread.period(costs.poll.mean, costs.pass.mean);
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
