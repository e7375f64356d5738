//! Each route's next completion. At equal times, the older route goes first.

use std::collections::VecDeque;

use crate::engine::{Agenda, Time};

/// On links that nobody shares, completions are set once and mostly in order. Those only queue.
pub(super) struct Ends {
    /// By route: its completion, and whether `others` holds it.
    routes: Vec<(Time, bool)>,
    /// An entry whose route has had another time since is passed over.
    in_order: VecDeque<(Time, u32)>,
    others: Agenda,
}

impl Ends {
    pub fn new() -> Ends {
        Ends { routes: Vec::new(), in_order: VecDeque::new(), others: Agenda::new(1) }
    }

    pub fn add_route(&mut self) {
        let count = self.routes.len();
        if count.is_power_of_two() {
            let mut others = Agenda::new(2 * count);
            (0..count).for_each(|route| others.set(route, self.others.get(route)));
            self.others = others;
        }
        self.routes.push((Time::NEVER, false));
    }

    /// Replaces a route's completion. [`Time::NEVER`] cancels it.
    #[inline]
    pub fn set(&mut self, route: u32, at: Time) {
        let (before, was_other) = self.routes[route as usize];
        let is_due = at != Time::NEVER;
        let queues =
            is_due && before == Time::NEVER && self.in_order.back().is_none_or(|&last| last < (at, route));
        let is_other = is_due && !queues;
        self.routes[route as usize] = (at, is_other);
        if queues {
            self.in_order.push_back((at, route));
        } else if is_other || was_other {
            self.others.set(route as usize, at);
        }
        while self.in_order.front().is_some_and(|&(at, route)| self.routes[route as usize] != (at, false)) {
            self.in_order.pop_front();
        }
    }

    #[inline]
    pub fn first(&self) -> Option<(Time, u32)> {
        let other = self.others.first().map(|(at, route)| (at, route as u32));
        match (self.in_order.front(), other) {
            (Some(&queued), Some(other)) => Some(queued.min(other)),
            (queued, other) => queued.copied().or(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_is_the_least_of_the_latest_times() {
        let (mut ends, mut times) = (Ends::new(), [Time::NEVER; 5]);
        (0..5).for_each(|_| ends.add_route());
        for step in 0..2000_u32 {
            let draw = step.wrapping_mul(step).wrapping_mul(2_654_435_761) >> 16;
            let (route, at) = (draw % 5, u64::from(step / 4 + draw / 5 % 7));
            times[route as usize] = if draw / 35 % 2 == 0 { Time::NEVER } else { Time::from_ps(at) };
            ends.set(route, times[route as usize]);
            assert_eq!(ends.first(), times.into_iter().zip(0..).min().filter(|first| first.0 != Time::NEVER));
        }
    }
}
