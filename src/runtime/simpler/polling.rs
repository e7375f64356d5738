//! Skipping idle polls by arithmetic.
//!
//! An idle pass reads each polled core, `poll` apart, looks at the queues, and takes `pass` more.
//! Until something changes those passes repeat exactly, so a thread sleeps until the first step
//! that will find something. Whoever changes its world first walks it up to the present.

use super::SimplerRuntime;
use super::thread::Thread;
use crate::context::Env;
use crate::engine::Time;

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
    pub fn next_pass(at: Time) -> Position {
        Position { turn: 0, at, progressed: false }
    }
}

/// The least of many times, unless all are far beyond any run's end. Read as floats, their bits
/// keep their order, and every processor can compare several floats at once.
fn least(times: &[Time]) -> Option<Time> {
    let lower = |least: f64, other: f64| if other < least { other } else { least };
    let (chunks, rest) = times.as_chunks::<8>();
    let lanes = chunks.iter().fold([f64::INFINITY; 8], |lanes, chunk| {
        std::array::from_fn(|lane| lower(lanes[lane], f64::from_bits(chunk[lane].0)))
    });
    let least = rest.iter().map(|time| f64::from_bits(time.0)).chain(lanes).fold(f64::INFINITY, lower);
    (least.is_finite() && least.is_sign_positive()).then(|| Time(least.to_bits()))
}

/// The position of the first time that is not after `now`. The inner loop is unrolled.
#[inline(always)]
fn first_due(times: &[Time], now: Time) -> Option<usize> {
    let find = |times: &[Time]| times.iter().position(|&time| time <= now);
    let (chunks, rest) = times.as_chunks::<8>();
    let found = chunks.iter().enumerate().find_map(|(chunk, times)| Some(8 * chunk + find(times)?));
    found.or_else(|| Some(8 * chunks.len() + find(rest)?))
}

impl Thread {
    /// The read that finds news in the rest of a pass, or else the look at the queues that ends it.
    #[inline(always)]
    fn sweep_from(&self, first: u32, mut at: Time, poll: Time) -> (u32, Time) {
        if self.is_dense(poll) {
            let found = first_due(&self.news[first as usize..], at);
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

    /// The time of the earliest news on any of its cores.
    #[inline(always)]
    fn earliest(&mut self, poll: Time) -> Time {
        self.earliest.unwrap_or_else(|| self.find_earliest(poll))
    }

    #[inline(never)]
    fn find_earliest(&mut self, poll: Time) -> Time {
        let quick = self.is_dense(poll).then(|| least(&self.news)).flatten();
        let earliest = quick.or_else(|| self.polled.from(0).map(|turn| self.news[turn as usize]).min());
        *self.earliest.insert(earliest.unwrap_or(Time::NEVER))
    }

    /// [`Thread::sweep_from`] its position, by arithmetic where a whole pass will find nothing.
    #[inline(always)]
    fn rest_of_pass(&mut self, poll: Time) -> (u32, Time) {
        let Position { turn, at, .. } = self.position;
        if turn == 0
            && let end = at + poll * self.polled.len().into()
            && self.earliest(poll) > end
        {
            return (Position::QUEUES, end);
        }
        self.sweep_from(turn, at, poll)
    }

    /// The first read that finds news, in idle passes of which the first starts at `at`.
    #[inline(never)]
    fn first_read_of_news(&mut self, mut at: Time, poll: Time, pass: Time) -> (u32, Time) {
        let news = self.earliest(poll);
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

impl SimplerRuntime<'_> {
    /// Finds a sweeping thread's first step that matters, and returns its time.
    #[inline(always)]
    pub(super) fn set_alarm(&mut self, t: usize, env: &Env) -> Time {
        let (thread, costs) = (&mut self.threads[t], &env.model.scheduler);
        thread.is_asleep = true;
        #[cfg(test)]
        if env.settings.naive
            && !(self.unfinished == 0 && self.orchestrator.has_ended() && thread.holds.is_empty())
        {
            let turn = thread.polled.from(thread.position.turn).next().unwrap_or(Position::QUEUES);
            thread.alarm = Position { turn, ..thread.position };
            return thread.alarm.at;
        }
        let (turn, at) = thread.rest_of_pass(costs.poll.mean);
        let is_near = turn != Position::QUEUES || self.has_work(t, env);
        let thread = &mut self.threads[t];
        if is_near {
            thread.alarm = Position { turn, at, ..thread.position };
            return at;
        }
        thread.look = at;
        let (turn, at) = thread.first_read_of_news(at + costs.pass.mean, costs.poll.mean, costs.pass.mean);
        thread.alarm = Position { turn, at, progressed: false };
        at
    }

    #[inline(never)]
    pub(super) fn sleep(&mut self, t: usize, env: &mut Env) {
        self.threads[t].look = Time::NEVER;
        let at = self.set_alarm(t, env);
        env.clock.agenda.set(self.first_actor + t, at);
    }

    /// Whether there is anything that some thread might take on.
    #[inline(always)]
    pub(super) fn has_shared_work(&self) -> bool {
        !self.ready.is_empty()
            || !self.early.is_empty()
            || self.drain.is_some()
            || self.migrates
            || self.has_any_chore()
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
        self.has_shared_work() && (self.may_dispatch(t) || self.has_chores(t, env) || self.may_migrate(t))
    }

    /// Wakes the sleeping threads that a change to the shared queues has given work.
    #[inline(never)]
    pub(super) fn rouse_threads(&mut self, env: &mut Env) {
        for t in 0..self.threads.len() {
            // One whose alarm lies within its present pass will look at the queues in time.
            if self.threads[t].look != Time::NEVER && self.has_work(t, env) {
                self.rouse(t, env);
            }
        }
    }

    /// Has a thread that sleeps through whole passes wake for its next look at the queues.
    #[inline(always)]
    fn rouse(&mut self, t: usize, env: &mut Env) {
        let present = self.present(t, env);
        let (thread, costs) = (&mut self.threads[t], &env.model.scheduler);
        let period = thread.period(costs.poll.mean, costs.pass.mean);
        let passes = ((present - thread.look).0 + period.0).saturating_sub(1).checked_div(period.0);
        let at = passes.map(|passes| std::mem::replace(&mut thread.look, Time::NEVER) + period * passes);
        match at {
            Some(at) if at > thread.alarm.at => {}
            Some(at) if at < thread.alarm.at => {
                thread.alarm = Position {
                    turn: Position::QUEUES,
                    at,
                    progressed: passes == Some(0) && thread.position.progressed,
                };
                env.clock.agenda.set(self.first_actor + t, at);
            }
            // Steps that take no time are told apart only by walking through them.
            _ => self.disturb(t, env, |_, _| {}),
        }
    }

    /// The time of a thread's earliest step that has not had its turn yet.
    #[inline(always)]
    fn present(&self, t: usize, env: &Env) -> Time {
        env.clock.now + Time((self.first_actor + t < env.clock.turn).into())
    }

    /// Applies a change that a thread's polls could notice, and sets its alarm anew.
    #[inline]
    pub(super) fn disturb(&mut self, t: usize, env: &mut Env, change: impl FnOnce(&mut Self, &mut Env)) {
        if !self.threads[t].is_asleep {
            return change(self, env);
        }
        self.catch_up(t, env);
        change(self, env);
        self.sleep(t, env);
    }

    /// Moves a sleeping thread past the idle steps that it would have taken by now.
    #[inline(never)]
    fn catch_up(&mut self, t: usize, env: &Env) {
        let present = self.present(t, env);
        let (thread, costs) = (&mut self.threads[t], &env.model.scheduler);
        let period = thread.period(costs.poll.mean, costs.pass.mean);
        let position = &mut thread.position;
        if period == Time::ZERO {
            if position.at < env.clock.now {
                *position = Position::next_pass(env.clock.now);
            }
            return;
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_time_is_exact_or_left_to_the_slow_way() {
        for length in 1..30 {
            for place in 0..length {
                let with = |ps| {
                    least(
                        &(0..length)
                            .map(|at| if at == place { Time(ps) } else { Time::NEVER })
                            .collect::<Vec<_>>(),
                    )
                };
                assert_eq!([0, 1, 1 << 62].map(with), [0, 1, 1 << 62].map(|ps| Some(Time(ps))));
                assert_eq!([1 << 63, u64::MAX - (1 << 60), u64::MAX].map(with), [None; 3]);
            }
        }
        assert_eq!(least(&[9, 3, (1 << 53) + 1, 4, 5, 6, 7, 8, 2, 11].map(Time)), Some(Time(2)));
    }
}
