//! Skipping idle polls by arithmetic.
//!
//! An idle pass reads each busy core, `poll` apart, looks at the queues, and takes `pass` more. Until
//! something changes, those passes repeat exactly. So a thread that is polling sleeps until its
//! alarm, the first step that will find something. Two things can move the alarm:
//!
//! - New work in the queues brings it forward to the thread's next look at them.
//! - A change to one of the thread's cores invalidates it. The thread then catches up with the idle
//!   steps that it would have taken so far, and the alarm is worked out anew from there.

use super::cores::{CoreStates, OwnedCores};
use super::scheduler::Pass;
use crate::context::Env;
use crate::engine::Time;
use crate::model::Model;

/// The turn of the look at the queues, which comes after every core's.
const QUEUES: u32 = u32::MAX;

/// A polling step, and when it is taken.
#[derive(Clone, Copy, Debug)]
struct Position {
    pass: Pass,
    at: Time,
}

impl Position {
    /// A step of a pass that has done nothing so far.
    fn idle(turn: u32, at: Time) -> Position {
        Position { pass: Pass { turn, has_progressed: false }, at }
    }
}

/// One scheduler thread's sleep.
pub(super) struct Sleep {
    /// The thread's number on the agenda.
    actor: usize,
    poll_cost: Time,
    pass_cost: Time,
    is_asleep: bool,
    /// The first step that the thread skips.
    skipped_from: Position,
    /// The step at which it wakes.
    alarm: Position,
    /// When it would first look at the queues, if the alarm lets it sleep through that look.
    first_skipped_look: Option<Time>,
}

impl Sleep {
    pub fn new(actor: usize, model: &Model) -> Sleep {
        Sleep {
            actor,
            poll_cost: model.scheduler.poll.mean,
            pass_cost: model.scheduler.pass.mean,
            is_asleep: false,
            skipped_from: Position::idle(0, Time::ZERO),
            alarm: Position::idle(0, Time::ZERO),
            first_skipped_look: None,
        }
    }

    pub fn is_asleep(&self) -> bool {
        self.is_asleep
    }

    /// Whether the thread would sleep through work that came into the queues.
    pub fn skips_queues(&self) -> bool {
        self.first_skipped_look.is_some()
    }

    /// Puts a thread to sleep whose next step is the poll `pass` at `at`. Returns when it wakes.
    #[inline(always)]
    pub fn begin(
        &mut self,
        pass: Pass,
        at: Time,
        cores: &OwnedCores,
        has_work: impl FnOnce() -> bool,
    ) -> Time {
        self.is_asleep = true;
        self.skipped_from = Position { pass, at };
        self.set_alarm(cores, has_work)
    }

    /// Wakes the thread, and returns the step that its alarm was set for.
    pub fn end(&mut self) -> Pass {
        self.is_asleep = false;
        self.first_skipped_look = None;
        self.alarm.pass
    }

    /// Works out the alarm anew, where the cores have been in the states `before` until now.
    pub fn invalidate(
        &mut self,
        before: &CoreStates,
        cores: &OwnedCores,
        has_work: impl FnOnce() -> bool,
        env: &Env,
    ) -> Time {
        self.catch_up(before, env);
        self.set_alarm(cores, has_work)
    }

    /// Has a thread that [skips the queues](Sleep::skips_queues) wake no later than its next look at
    /// them. Returns when it wakes.
    #[inline]
    pub fn wake_for_queues(&mut self, cores: &OwnedCores, env: &Env) -> Time {
        let period = self.period(&cores.states);
        if let Some(first_look) = self.first_skipped_look.take()
            && period > Time::ZERO
        {
            let passes = (self.present(env) - first_look).0.div_ceil(period.0);
            let at = first_look + period * passes;
            if at < self.alarm.at {
                let has_progressed = passes == 0 && self.skipped_from.pass.has_progressed;
                self.alarm = Position { pass: Pass { turn: QUEUES, has_progressed }, at };
                return at;
            } else if at > self.alarm.at {
                return self.alarm.at;
            }
        }
        // Steps that fall on one instant can be told apart only by walking through them.
        self.invalidate(&cores.states, cores, || true, env)
    }

    /// Finds the first step that will find something, and returns its time.
    #[inline(always)]
    fn set_alarm(&mut self, cores: &OwnedCores, has_work: impl FnOnce() -> bool) -> Time {
        let Position { pass, at } = self.skipped_from;
        let (turn, at) = self.rest_of_pass(pass.turn, at, cores);
        if turn != QUEUES || has_work() {
            self.first_skipped_look = None;
            self.alarm = Position { pass: Pass { turn, ..pass }, at };
        } else {
            self.first_skipped_look = Some(at);
            self.alarm = self.first_fruitful_poll(at + self.pass_cost, cores);
        }
        self.alarm.at
    }

    /// The turn and the time of the first poll from `first_turn` on that finds an event, or else of
    /// the look at the queues.
    #[inline]
    fn rest_of_pass(&self, first_turn: u32, mut at: Time, cores: &OwnedCores) -> (u32, Time) {
        for turn in cores.states.polled_from(first_turn) {
            if cores.next_events[turn as usize] <= at {
                return (turn, at);
            }
            at += self.poll_cost;
        }
        (QUEUES, at)
    }

    /// The first poll that finds an event, in idle passes of which the first starts at `start`.
    #[inline]
    fn first_fruitful_poll(&self, mut start: Time, cores: &OwnedCores) -> Position {
        let events = cores.states.polled_from(0).map(|turn| cores.next_events[turn as usize]);
        let earliest = events.fold(Time::NEVER, Time::min);
        if earliest == Time::NEVER {
            return Position::idle(0, Time::NEVER);
        }
        // The passes that end before the earliest event find nothing.
        let period = self.period(&cores.states);
        let wait = earliest - start;
        start += if period == Time::ZERO { wait } else { period * (wait.0 / period.0) };
        loop {
            match self.rest_of_pass(0, start, cores) {
                (QUEUES, look) => start = look + self.pass_cost,
                (turn, at) => return Position::idle(turn, at),
            }
        }
    }

    /// Moves past the idle steps that the thread would have taken by now.
    fn catch_up(&mut self, states: &CoreStates, env: &Env) {
        let present = self.present(env);
        let period = self.period(states);
        let position = &mut self.skipped_from;
        if period == Time::ZERO {
            if position.at < env.clock.now {
                *position = Position::idle(0, env.clock.now);
            }
            return;
        }
        if position.at + period < present {
            let whole_passes = (present - position.at - Time(1)).0 / period.0;
            *position = Position::idle(position.pass.turn, position.at + period * whole_passes);
        }
        while position.at < present {
            match states.polled_from(position.pass.turn).next() {
                Some(turn) => {
                    position.pass.turn = turn + 1;
                    position.at += self.poll_cost;
                }
                None => *position = Position::idle(0, position.at + self.pass_cost),
            }
        }
    }

    /// How long an idle pass takes.
    #[inline]
    fn period(&self, states: &CoreStates) -> Time {
        self.poll_cost * states.polled().into() + self.pass_cost
    }

    /// The time of the thread's earliest step that is still to come. At one instant lower actors go
    /// first, so the thread has had its turn at this one if it or a higher actor has run.
    #[inline]
    fn present(&self, env: &Env) -> Time {
        if self.actor <= env.clock.turn { env.clock.now + Time(1) } else { env.clock.now }
    }
}
