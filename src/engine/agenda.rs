//! The event queue: each actor has at most one wake-up time.

use super::Time;

/// A tournament tree over a fixed set of actors. At equal times the lowest actor goes first.
///
/// That order does not depend on when a wake-up was set, so an actor that skips its idle steps
/// wakes exactly where one that takes every step would.
pub(crate) struct Agenda {
    /// Each actor's time, if there are so few that a scan beats the tree, which is then empty.
    few: [Time; FEW],
    /// Time in the high half and actor in the low half. Node 1 is the root; leaves come last.
    nodes: Vec<u128>,
    leaves: usize,
    /// The earliest wake-up.
    first: (Time, usize),
}

/// Enough for one device: its kernels, its schedulers and its orchestrator.
const FEW: usize = 6;

impl Agenda {
    pub fn new(actors: usize) -> Agenda {
        let leaves = if actors <= FEW { 0 } else { actors.next_power_of_two() };
        Agenda {
            few: [Time::NEVER; FEW],
            nodes: vec![u128::MAX; 2 * leaves],
            leaves,
            first: (Time::NEVER, 0),
        }
    }

    /// Replaces the actor's wake-up. [`Time::NEVER`] cancels it.
    #[inline(always)]
    pub fn set(&mut self, actor: usize, at: Time) {
        if self.leaves > 0 {
            return self.climb(actor, at);
        }
        self.few[actor] = at;
        if actor == self.first.1 {
            self.rescan();
        } else if at < self.first.0 || at == self.first.0 && actor < self.first.1 {
            self.first = (at, actor);
        }
    }

    /// Says that the first actor is running, and will set its wake-up. Where that is cheap, it is
    /// cancelled meanwhile, so that [`Agenda::horizon`] tells how long the others stay asleep.
    #[inline(always)]
    pub fn start_first(&mut self) {
        if self.leaves == 0 {
            self.few[self.first.1] = Time::NEVER;
            self.scan();
        }
    }

    #[inline(never)]
    fn rescan(&mut self) {
        self.scan();
    }

    #[inline(always)]
    fn scan(&mut self) {
        let earlier = |best: (Time, usize), actor| {
            std::hint::select_unpredictable(self.few[actor] < best.0, (self.few[actor], actor), best)
        };
        self.first = (1..FEW).fold((self.few[0], 0), earlier);
    }

    #[inline(never)]
    fn climb(&mut self, actor: usize, at: Time) {
        let mut node = self.leaves + actor;
        let mut best = u128::from(at.0) << 64 | actor as u128;
        self.nodes[node] = best;
        while node > 1 {
            best = best.min(self.nodes[node ^ 1]);
            node /= 2;
            self.nodes[node] = best;
        }
        self.first = (Time((best >> 64) as u64), best as u64 as usize);
    }

    /// The actor's wake-up.
    #[inline]
    pub fn get(&self, actor: usize) -> Time {
        if self.leaves == 0 { self.few[actor] } else { Time((self.nodes[self.leaves + actor] >> 64) as u64) }
    }

    /// The earliest wake-up. It stays until that actor's next [`Agenda::set`].
    #[inline]
    pub fn first(&self) -> Option<(Time, usize)> {
        (self.first.0 != Time::NEVER).then_some(self.first)
    }

    /// No actor wakes before this.
    #[inline(always)]
    pub fn horizon(&self) -> Time {
        self.first.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_times_then_lower_actors_go_first() {
        for mut agenda in [5, 50].map(Agenda::new) {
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
}
