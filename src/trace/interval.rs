//! Stretches of time, and sets of them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::Time;

/// A stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Interval {
    pub start: Time,
    pub end: Time,
}

impl Interval {
    pub fn length(self) -> Time {
        self.end - self.start
    }

    /// The shortest interval that holds both.
    #[inline]
    pub fn hull(self, other: Interval) -> Interval {
        Interval { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// The part of it that lies in `window`. Its length is zero if there is none.
    pub fn clipped(self, window: Interval) -> Interval {
        Interval { start: self.start.max(window.start), end: self.end.min(window.end) }
    }
}

/// A set of instants, held as disjoint stretches in time order.
#[derive(Clone, Debug, Default)]
pub(crate) struct IntervalSet {
    stretches: Vec<Interval>,
    /// For each stretch, the total length of those before it.
    before: Vec<Time>,
}

impl IntervalSet {
    /// The instants in any of `intervals`.
    pub fn union(intervals: impl IntoIterator<Item = Interval>) -> IntervalSet {
        IntervalSet::at_least(1, intervals)
    }

    /// The instants in `count` or more of `intervals`; none if `count` is 0.
    pub fn at_least(count: u32, intervals: impl IntoIterator<Item = Interval>) -> IntervalSet {
        let proper = intervals.into_iter().filter(|interval| interval.start < interval.end);
        let (mut starts, mut ends): (Vec<Time>, Vec<Time>) = proper.map(|it| (it.start, it.end)).unzip();
        starts.sort_unstable();
        ends.sort_unstable();
        // At least `count` intervals are open from start number `i + count - 1` until end number `i`.
        let nth_starts = starts.into_iter().skip((count as usize).wrapping_sub(1));
        IntervalSet::of_sorted(nth_starts.zip(ends).map(|(start, end)| Interval { start, end }))
    }

    fn of_sorted(intervals: impl Iterator<Item = Interval>) -> IntervalSet {
        let mut set = IntervalSet::default();
        for interval in intervals.filter(|interval| interval.start < interval.end) {
            match set.stretches.last_mut() {
                Some(last) if interval.start <= last.end => last.end = last.end.max(interval.end),
                _ => {
                    set.before.push(set.length());
                    set.stretches.push(interval);
                }
            }
        }
        set
    }

    pub fn not(&self) -> IntervalSet {
        let starts = [Time::ZERO].into_iter().chain(self.stretches.iter().map(|stretch| stretch.end));
        let ends = self.stretches.iter().map(|stretch| stretch.start).chain([Time::NEVER]);
        IntervalSet::of_sorted(starts.zip(ends).map(|(start, end)| Interval { start, end }))
    }

    pub fn and(&self, other: &IntervalSet) -> IntervalSet {
        IntervalSet::of_sorted(self.stretches.iter().flat_map(|&stretch| other.within(stretch)))
    }

    pub fn or(&self, other: &IntervalSet) -> IntervalSet {
        self.not().and(&other.not()).not()
    }

    pub fn stretches(&self) -> &[Interval] {
        &self.stretches
    }

    /// Its stretches, cut to `window`.
    pub fn within(&self, window: Interval) -> impl DoubleEndedIterator<Item = Interval> {
        let first = self.stretches.partition_point(|stretch| stretch.end <= window.start);
        let last = self.stretches.partition_point(|stretch| stretch.start < window.end);
        self.stretches[first..last.max(first)].iter().map(move |&stretch| stretch.clipped(window))
    }

    /// The total length of its stretches.
    pub fn length(&self) -> Time {
        self.until(Time::NEVER)
    }

    /// How much of `window` it covers.
    pub fn overlap(&self, window: Interval) -> Time {
        if window.start < window.end { self.until(window.end) - self.until(window.start) } else { Time::ZERO }
    }

    fn until(&self, instant: Time) -> Time {
        let begun = match self.stretches.last() {
            Some(last) if last.start < instant => self.stretches.len(),
            _ => self.stretches.partition_point(|stretch| stretch.start < instant),
        };
        begun.checked_sub(1).map_or(Time::ZERO, |last| {
            self.before[last] + (self.stretches[last].end.min(instant) - self.stretches[last].start)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn intervals() -> impl Strategy<Value = Vec<Interval>> {
        let interval =
            (0..30_u64, 0..30_u64).prop_map(|(start, end)| Interval { start: Time(start), end: Time(end) });
        prop::collection::vec(interval, 1..8)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn sets_agree_with_counting_each_instant(a in intervals(), b in intervals(), count in 1..4_u32) {
            let depth = |all: &[Interval], at| all.iter().filter(|it| (it.start.0..it.end.0).contains(&at)).count() as u32;
            let (deep, outside) = (IntervalSet::at_least(count, a.clone()), IntervalSet::union(b.clone()).not());
            prop_assert_eq!(deep.length().0, (0..30).filter(|&at| depth(&a, at) >= count).count() as u64);
            let window = a[0].hull(b[0]);
            let tests = (window.start.0..window.end.0).map(|at| (depth(&a, at) >= count, depth(&b, at) == 0));
            prop_assert_eq!(deep.and(&outside).overlap(window).0, tests.clone().filter(|it| it.0 && it.1).count() as u64);
            prop_assert_eq!(deep.or(&outside).overlap(window).0, tests.filter(|it| it.0 || it.1).count() as u64);
        }
    }
}
