//! The event queue: each actor has at most one wake-up time.

use super::Time;

/// A tournament tree over a fixed set of actors. At equal times the lowest actor goes first.
///
/// That order does not depend on when a wake-up was set, so an actor that skips its idle steps
/// wakes exactly where one that takes every step would.
pub(crate) struct Agenda {
    /// Time in the high half and actor in the low half. Node 1 is the root; leaves come last.
    nodes: Vec<u128>,
    leaves: usize,
}

impl Agenda {
    pub fn new(actors: usize) -> Agenda {
        let leaves = actors.next_power_of_two();
        Agenda { nodes: vec![u128::MAX; 2 * leaves], leaves }
    }

    /// Replaces the actor's wake-up. [`Time::NEVER`] cancels it.
    #[inline]
    pub fn set(&mut self, actor: usize, at: Time) {
        let mut node = self.leaves + actor;
        let mut best = u128::from(at.0) << 64 | actor as u128;
        self.nodes[node] = best;
        while node > 1 {
            best = best.min(self.nodes[node ^ 1]);
            node /= 2;
            self.nodes[node] = best;
        }
    }

    /// The actor's wake-up.
    #[inline]
    pub fn get(&self, actor: usize) -> Time {
        Time((self.nodes[self.leaves + actor] >> 64) as u64)
    }

    /// The earliest wake-up. It stays until that actor's next [`Agenda::set`].
    #[inline]
    pub fn first(&self) -> Option<(Time, usize)> {
        let at = Time((self.nodes[1] >> 64) as u64);
        (at != Time::NEVER).then_some((at, self.nodes[1] as u64 as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_times_then_lower_actors_go_first() {
        let mut agenda = Agenda::new(5);
        for (actor, ps) in [(4, 7), (2, 9), (3, 7), (0, 8), (2, 1)] {
            agenda.set(actor, Time(ps));
        }
        let mut order = Vec::new();
        while let Some((at, actor)) = agenda.first() {
            order.push((at.0, actor));
            agenda.set(actor, Time::NEVER);
        }
        assert_eq!(order, [(1, 2), (7, 3), (7, 4), (8, 0)]);
    }
}
