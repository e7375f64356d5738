//! Simulated time, and whose turn it is.

use std::ops::Range;

use crate::engine::{Agenda, Time};

/// Progress is reported once in this many turns.
const TURNS_PER_REPORT: u64 = 1 << 12;

pub(crate) struct Clock {
    pub now: Time,
    /// The highest actor that has run at `now`. Lower actors have had their turn at this instant.
    pub turn: usize,
    /// How many turns all actors have had.
    pub turns: u64,
    pub agenda: Agenda,
}

impl Clock {
    pub fn new(actors: usize) -> Clock {
        Clock { now: Time::ZERO, turn: 0, turns: 0, agenda: Agenda::new(actors) }
    }

    /// Gives the turn to the actor that is first on the agenda.
    #[inline]
    pub fn advance(&mut self, actor: usize, at: Time) {
        self.turn = if at > self.now { actor } else { self.turn.max(actor) };
        self.now = at;
        self.turns += 1;
    }

    /// Whether the event loop should report its progress before the next turn.
    #[inline]
    pub fn is_report_due(&self) -> bool {
        (self.turns + 1).is_multiple_of(TURNS_PER_REPORT)
    }

    /// Gives the turn to the first actor on the agenda if it is one of `actors`, and returns that actor.
    #[inline(always)]
    pub fn advance_among(&mut self, actors: Range<usize>) -> Option<usize> {
        let (at, actor) = self.agenda.first()?;
        if at > Time::LIMIT || !actors.contains(&actor) || self.is_report_due() {
            return None;
        }
        self.advance(actor, at);
        Some(actor)
    }
}
