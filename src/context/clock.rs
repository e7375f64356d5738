//! Simulated time, and whose turn it is.

use crate::engine::{Agenda, Time};

pub(crate) struct Clock {
    pub now: Time,
    /// The highest actor that has run at `now`. Lower actors have had their turn at this instant.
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

    /// Gives the running actor its next turn at once, if no other actor's comes first.
    #[inline(always)]
    pub fn skip_to(&mut self, actor: usize, at: Time) -> bool {
        let is_next = at <= Time::LIMIT && self.agenda.goes_next(actor, at);
        if is_next {
            self.advance(actor, at);
        }
        is_next
    }
}
