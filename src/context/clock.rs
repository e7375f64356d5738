//! Simulated time, and whose turn it is.

use crate::engine::{Agenda, Time};

pub(crate) struct Clock {
    pub now: Time,
    /// The highest actor that has run at `now`. Lower ones have had their turn at this instant.
    pub turn: usize,
    pub agenda: Agenda,
}

impl Clock {
    pub fn new(actors: usize) -> Clock {
        Clock { now: Time::ZERO, turn: 0, agenda: Agenda::new(actors) }
    }

    /// Gives the turn to the actor that is first on the agenda.
    #[inline]
    pub fn advance(&mut self, actor: usize, at: Time) {
        self.turn = if at > self.now { actor } else { self.turn.max(actor) };
        self.now = at;
    }

    /// Moves on to an actor's next step without the agenda, if every other actor wakes later.
    #[inline(always)]
    pub fn skip_to(&mut self, actor: usize, at: Time) -> bool {
        let is_next = at < self.agenda.horizon() && at <= Time::LIMIT;
        if is_next {
            (self.now, self.turn) = (at, actor);
        }
        is_next
    }
}
