//! Happens-before: which events precede which on every schedule.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Something that happens, such as a task's run. Events count from 0 as they are added.
pub(super) type Event = u32;

/// An event's place in one order that respects every edge.
pub(super) type Position = u32;

/// Events and edges, added in any order.
#[derive(Default)]
pub(super) struct Events {
    pub count: u32,
    pub edges: Vec<(Event, Event)>,
}

impl Events {
    /// Adds an event that begins only after all of `earlier` have ended.
    pub fn after(&mut self, earlier: impl IntoIterator<Item = Event>) -> Event {
        let event = self.count;
        self.count += 1;
        earlier.into_iter().for_each(|from| self.edge(from, event));
        event
    }

    pub fn edge(&mut self, from: Event, to: Event) {
        self.edges.push((from, to));
    }
}

/// For each key, its values in ascending order.
struct Lists {
    starts: Vec<usize>,
    values: Vec<u32>,
}

impl Lists {
    fn new(keys: usize, mut pairs: Vec<(u32, u32)>) -> Lists {
        pairs.sort_unstable();
        let mut starts = vec![0; keys + 1];
        pairs.iter().for_each(|&(key, _)| starts[key as usize + 1] += 1);
        (0..keys).for_each(|key| starts[key + 1] += starts[key]);
        Lists { starts, values: pairs.into_iter().map(|(_, value)| value).collect() }
    }

    fn of(&self, key: u32) -> &[u32] {
        &self.values[self.starts[key as usize]..self.starts[key as usize + 1]]
    }
}

/// Answers questions of reachability without building the closure, which is quadratic.
pub(super) struct Order {
    positions: Vec<Option<Position>>,
    predecessors: Lists,
    /// For each position, the first event of the graph's longest path that it reaches. Every fence and
    /// every end of a round lies on that path, so most distant pairs are ordered through it.
    joins_longest_path: Vec<Position>,
    /// For each position, the last event of the longest path that reaches it.
    leaves_longest_path: Vec<Option<Position>>,
}

impl Order {
    pub fn new(events: Events) -> Order {
        let successors = Lists::new(events.count as usize, events.edges);
        let positions = sort(&successors, events.count);
        let mut edges = Vec::with_capacity(successors.values.len());
        for (event, from) in (0..).zip(&positions) {
            edges.extend(successors.of(event).iter().filter_map(|&to| positions[to as usize].zip(*from)));
        }
        let count = positions.iter().flatten().count();
        let predecessors = Lists::new(count, edges);
        let mut order = Order {
            positions,
            predecessors,
            joins_longest_path: vec![Position::MAX; count],
            leaves_longest_path: vec![None; count],
        };
        order.mark_longest_path();
        order
    }

    /// An event's position. An event that waits on a cycle never happens, and has none.
    pub fn position(&self, event: Event) -> Option<Position> {
        self.positions[event as usize]
    }

    pub fn len(&self) -> usize {
        self.leaves_longest_path.len()
    }

    /// Gives each position the least of its own value and those of all that follow it.
    pub fn spread_back(&self, values: &mut [u32]) {
        for to in (0..self.len()).rev() {
            for &from in self.predecessors.of(to as Position) {
                values[from as usize] = values[from as usize].min(values[to]);
            }
        }
    }

    fn mark_longest_path(&mut self) {
        let all = 0..self.len() as Position;
        let mut depths = vec![0; self.len()];
        for to in all.clone() {
            let deepest = self.predecessors.of(to).iter().map(|&from| depths[from as usize] + 1).max();
            depths[to as usize] = deepest.unwrap_or(0);
        }
        let mut joins = std::mem::take(&mut self.joins_longest_path);
        let mut next = all.clone().max_by_key(|&at| depths[at as usize]);
        while let Some(at) = next {
            (joins[at as usize], self.leaves_longest_path[at as usize]) = (at, Some(at));
            next = self.predecessors.of(at).iter().copied().max_by_key(|&from| depths[from as usize]);
        }
        for to in all {
            for &from in self.predecessors.of(to) {
                self.leaves_longest_path[to as usize] =
                    self.leaves_longest_path[to as usize].max(self.leaves_longest_path[from as usize]);
            }
        }
        self.spread_back(&mut joins);
        self.joins_longest_path = joins;
    }

    /// The first event of the longest path that a position reaches.
    pub fn fence(&self, from: Position) -> Position {
        self.joins_longest_path[from as usize]
    }

    /// Whether all positions with this [`Order::fence`] or a lower one precede `to`.
    pub fn is_past(&self, fence: Position, to: Position) -> bool {
        Some(fence) <= self.leaves_longest_path[to as usize]
    }

    /// A quick test that is never wrong when it says yes. An event precedes itself.
    pub fn surely_precedes(&self, from: Position, to: Position) -> bool {
        from == to
            || self.is_past(self.fence(from), to)
            || self.predecessors.of(to).binary_search(&from).is_ok()
    }

    /// Keeps the pairs whose first end does not precede the second. `ends` gives a pair's two positions.
    ///
    /// One pass over the stretch between them settles the pairs of 128 sources, a bit for each.
    pub fn unordered<P: Copy>(&self, mut pairs: Vec<P>, ends: impl Fn(P) -> (Position, Position)) -> Vec<P> {
        pairs.sort_by_key(|&pair| ends(pair).0);
        let by_source: Vec<&[P]> = pairs.chunk_by(|&a, &b| ends(a).0 == ends(b).0).collect();
        let (mut unordered, mut reached) = (Vec::new(), Vec::new());
        for batch in by_source.chunks(u128::BITS as usize) {
            let first = ends(batch[0][0]).0;
            let last = batch.iter().copied().flatten().map(|&pair| ends(pair).1).max().unwrap_or(first);
            let slot = |position: Position| (position - first) as usize;
            reached.clear();
            reached.resize(slot(last) + 1, 0u128);
            for (bit, pairs) in batch.iter().enumerate() {
                reached[slot(ends(pairs[0]).0)] = 1 << bit;
            }
            for to in first..=last {
                for &from in self.predecessors.of(to).iter().rev().take_while(|&&from| from >= first) {
                    reached[slot(to)] |= reached[slot(from)];
                }
            }
            for (bit, pairs) in batch.iter().enumerate() {
                unordered.extend(pairs.iter().filter(|&&pair| reached[slot(ends(pair).1)] >> bit & 1 == 0));
            }
        }
        unordered
    }
}

/// A topological order that keeps to the order of adding wherever it can.
fn sort(successors: &Lists, count: u32) -> Vec<Option<Position>> {
    let mut waiting = vec![0u32; count as usize];
    successors.values.iter().for_each(|&to| waiting[to as usize] += 1);
    let mut ready: BinaryHeap<_> =
        (0..count).filter(|&event| waiting[event as usize] == 0).map(Reverse).collect();
    let mut positions = vec![None; count as usize];
    for position in 0.. {
        let Some(Reverse(event)) = ready.pop() else { break };
        positions[event as usize] = Some(position);
        for &to in successors.of(event) {
            waiting[to as usize] -= 1;
            if waiting[to as usize] == 0 {
                ready.push(Reverse(to));
            }
        }
    }
    positions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_may_point_back_and_a_cycle_never_happens() {
        let mut events = Events::default();
        let [a, b, c] = [(); 3].map(|()| events.after([]));
        let d = events.after([c]);
        events.edge(b, a);
        events.edge(d, c);
        let order = Order::new(events);
        assert_eq!([a, b, c, d].map(|event| order.position(event)), [Some(1), Some(0), None, None]);
    }

    #[test]
    fn interleaved_chains_are_told_apart_across_batches() {
        let mut events = Events::default();
        for event in 0..600u32 {
            events.after(event.checked_sub(3));
        }
        let order = Order::new(events);
        let pairs: Vec<_> = (0..500).flat_map(|from| [(from, from + 99), (from, from + 100)]).collect();
        let expected: Vec<_> = (0..500).map(|from| (from, from + 100)).collect();
        assert!(expected.iter().all(|&(from, to)| !order.surely_precedes(from, to)));
        assert_eq!(order.unordered(pairs, |pair| pair), expected);
    }
}
