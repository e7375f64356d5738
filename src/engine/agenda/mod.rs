//! The order of events.
//!
//! One rule orders everything in a simulation: the earlier time goes first, then the source with the lower
//! number, and then the event that its source was given first. An [`Agenda`] orders sources, such as threads
//! or routes, by their next events. A source that has many events at once keeps them in an [`EventQueue`].
//!
//! The order of sources does not depend on when their times were set. So a thread that skips its idle steps
//! wakes exactly where one that takes every step would.

mod queue;
mod tournament;

use std::ops::Range;

use super::Time;
pub(crate) use queue::{EventQueue, Precedence};
use tournament::Tournament;

/// Up to this many sources, a scan is quicker than a tree. It is enough for the actors of one rank.
const FEW: usize = 6;

/// The time of each source's next event.
pub(crate) struct Agenda {
    /// The number of its first source. The other fields count from there.
    lowest: usize,
    sources: usize,
    /// The times of up to [`FEW`] sources. With more, `many` holds them all.
    few: [Time; FEW],
    many: Tournament,
    /// The earliest time, and its source.
    first: (Time, usize),
}

impl Agenda {
    pub fn new(sources: usize) -> Agenda {
        let mut agenda = Agenda {
            lowest: 0,
            sources: 0,
            few: [Time::NEVER; FEW],
            many: Tournament::default(),
            first: (Time::NEVER, 0),
        };
        for _ in 0..sources {
            agenda.add_source();
        }
        agenda
    }

    /// Adds a source with no event, which at equal times goes after all the others.
    pub fn add_source(&mut self) {
        if self.sources == FEW {
            for at in self.few {
                self.many.add_source(at);
            }
        }
        if self.sources >= FEW {
            self.many.add_source(Time::NEVER);
        }
        self.sources += 1;
    }

    /// Replaces the time of a source's next event. [`Time::NEVER`] cancels it.
    #[inline(always)]
    pub fn set(&mut self, source: usize, at: Time) {
        let source = source - self.lowest;
        if self.sources > FEW {
            self.first = self.many.set(source, at);
            return;
        }
        self.few[source] = at;
        if source == self.first.1 {
            self.scan();
        } else if at < self.first.0 || at == self.first.0 && source < self.first.1 {
            self.first = (at, source);
        }
    }

    /// The earliest event and its source. It stays until that source's next [`Agenda::set`].
    #[inline]
    pub fn first(&self) -> Option<(Time, usize)> {
        (self.first.0 != Time::NEVER).then_some((self.first.0, self.lowest + self.first.1))
    }

    /// Moves the events of some sources to an agenda of their own, where they keep their numbers.
    pub fn split_off(&mut self, sources: Range<usize>) -> Agenda {
        let mut part = Agenda { lowest: sources.start, ..Agenda::new(sources.len()) };
        for source in sources {
            part.set(source, self.time_of(source));
            self.set(source, Time::NEVER);
        }
        part
    }

    /// Takes back the sources of an agenda that was split off.
    pub fn rejoin(&mut self, part: &Agenda) {
        for source in part.lowest..part.lowest + part.sources {
            self.set(source, part.time_of(source));
        }
    }

    fn time_of(&self, source: usize) -> Time {
        let source = source - self.lowest;
        if self.sources > FEW { self.many.time_of(source) } else { self.few[source] }
    }

    #[inline(always)]
    fn scan(&mut self) {
        let earlier = |best: (Time, usize), source| {
            std::hint::select_unpredictable(self.few[source] < best.0, (self.few[source], source), best)
        };
        self.first = (1..FEW).fold((self.few[0], 0), earlier);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::mix;

    #[test]
    fn earlier_times_then_lower_sources_go_first() {
        for mut agenda in [5, 50].map(Agenda::new) {
            for (source, ps) in [(4, 7), (2, 9), (3, 7), (0, 8), (2, 1)] {
                agenda.set(source, Time(ps));
            }
            let mut order = Vec::new();
            while let Some((at, source)) = agenda.first() {
                order.push((at.0, source));
                agenda.set(source, Time::NEVER);
            }
            assert_eq!(order, [(1, 2), (7, 3), (7, 4), (8, 0)]);
        }
    }

    #[test]
    fn a_part_that_is_split_off_keeps_its_numbers_and_comes_back_with_its_changes() {
        for sources in [2..5, 2..30] {
            let mut agenda = Agenda::new(40);
            for (source, ps) in [(1, 6), (3, 4), (4, 5), (35, 8)] {
                agenda.set(source, Time(ps));
            }
            let mut part = agenda.split_off(sources);
            assert_eq!([agenda.first(), part.first()], [Some((Time(6), 1)), Some((Time(4), 3))]);
            part.set(3, Time(7));
            agenda.rejoin(&part);
            for (source, ps) in [(4, 5), (1, 6), (3, 7), (35, 8)] {
                assert_eq!(agenda.first(), Some((Time(ps), source)));
                agenda.set(source, Time::NEVER);
            }
        }
    }

    #[test]
    fn the_first_is_the_least_of_the_latest_times_while_sources_are_added() {
        let (mut agenda, mut times) = (Agenda::new(1), vec![Time::NEVER]);
        for step in 0..8000 {
            if step % 400 == 399 {
                agenda.add_source();
                times.push(Time::NEVER);
            }
            let draw = mix(1, step) >> 16;
            let source = (draw >> 8) as usize % times.len();
            times[source] = if draw.is_multiple_of(2) { Time::NEVER } else { Time(step / 4 + draw % 7) };
            agenda.set(source, times[source]);
            let least = times.iter().copied().zip(0..).min();
            assert_eq!(agenda.first(), least.filter(|first| first.0 != Time::NEVER));
        }
    }
}
