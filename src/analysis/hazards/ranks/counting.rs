//! Happens-before through counters, where a wait is satisfied by *any* signals that add up.
//!
//! One event surely precedes another if, with the first withheld, the second can never happen.
//! Most pairs are settled by a path along edges, and along the signals that a wait cannot do without.
//! The rest are tried, 64 withheld events at once with a bit for each. A trial starts from the
//! earliest of them, and ends when all that is left is blocked.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::paths::{Edge, Paths};
use crate::analysis::hazards::order::{Event, Events, Order, Position};
use crate::device::causes::Amount;

const ALL: u64 = u64::MAX;

#[derive(Clone, Default)]
struct Node {
    earlier: SmallVec<[Position; 2]>,
    later: SmallVec<[Position; 2]>,
    /// The counters that the event signals, each with the amount that it adds.
    signals: SmallVec<[(usize, i128); 0]>,
    /// The counter that the event waits on, and the total that it needs.
    wait: Option<(usize, i128)>,
}

pub(super) struct Counting {
    /// The order in which the run could have taken the events.
    observed: Order,
    /// By position.
    nodes: Vec<Node>,
    counters: usize,
    paths: Paths,
}

impl Counting {
    /// `signals` are in the order in which they landed.
    pub fn new(events: &Events, signals: &[Amount], waits: &[Amount]) -> Counting {
        let counters = signals.iter().chain(waits).map(|one| one.counter + 1).max().unwrap_or(0);
        let mut observed = Events { count: events.count, edges: events.edges.clone() };
        // For each counter, an event for each total that it reached.
        let mut totals = vec![Vec::<(i128, Event)>::new(); counters];
        for signal in signals {
            let last = totals[signal.counter].last().copied();
            let reached = observed.after(last.map(|last| last.1).into_iter().chain([signal.event]));
            totals[signal.counter].push((last.map_or(0, |last| last.0) + signal.amount, reached));
        }
        for wait in waits.iter().filter(|wait| wait.amount > 0) {
            let totals = &totals[wait.counter];
            if let Some(&(_, reached)) = totals.get(totals.partition_point(|total| total.0 < wait.amount)) {
                observed.edge(reached, wait.event);
            }
        }
        let observed = Order::new(observed);
        let (mut nodes, at) = (vec![Node::default(); observed.len()], |event| observed.position(event));
        for (from, to) in events.edges.iter().filter_map(|&(from, to)| at(from).zip(at(to))) {
            nodes[from as usize].later.push(to);
            nodes[to as usize].earlier.push(from);
        }
        for (position, signal) in signals.iter().filter_map(|signal| Some((at(signal.event)?, signal))) {
            nodes[position as usize].signals.push((signal.counter, signal.amount));
        }
        for (position, wait) in waits.iter().filter_map(|wait| Some((at(wait.event)?, wait))) {
            nodes[position as usize].wait = Some((wait.counter, wait.amount));
        }
        let mut edges: Vec<Edge> =
            events.edges.iter().filter_map(|&(from, to)| at(to).zip(at(from))).collect();
        edges.sort_unstable();
        let paths = Paths::new(nodes.len(), &edges);
        let ends: Vec<_> = totals.iter().map(|totals| at(totals.last()?.1)).collect();
        edges.extend(needed_signals(&nodes, &ends, &paths));
        edges.sort_unstable();
        Counting { observed, nodes, counters, paths: paths.linked_by(&edges) }
    }

    pub fn position(&self, event: Event) -> Position {
        self.observed.position(event).unwrap_or_default()
    }

    /// The pairs whose second event can happen without their first.
    pub fn unordered<T: Copy>(&self, mut pairs: Vec<T>, events: impl Fn(T) -> (Event, Event)) -> Vec<T> {
        let source = |pair: T| self.position(events(pair).0);
        pairs.retain(|&pair| !self.paths.surely_precedes(source(pair), self.position(events(pair).1)));
        pairs.sort_by_key(|&pair| source(pair));
        let groups: Vec<_> = pairs.chunk_by(|&a, &b| source(a) == source(b)).collect();
        let (mut past, mut unordered) = (Past::new(self), Vec::new());
        for batch in groups.chunks(64) {
            let withheld: Vec<_> = batch.iter().map(|group| source(group[0])).collect();
            past.reach(withheld[0]);
            let trial = Trial::run(&past, &withheld);
            for (bit, group) in batch.iter().enumerate() {
                unordered.extend(
                    group
                        .iter()
                        .filter(|&&pair| trial.possible(self.position(events(pair).1)) >> bit & 1 == 1),
                );
            }
        }
        unordered
    }
}

/// Edges into waits that hold on every schedule. `ends` has a position for each counter that no
/// event takes, after all its signals and before any wait that needs them all.
fn needed_signals(nodes: &[Node], ends: &[Option<Position>], paths: &Paths) -> Vec<Edge> {
    let (mut signals, mut waits) = (vec![Vec::new(); ends.len()], vec![Vec::new(); ends.len()]);
    for (at, node) in (0..).zip(nodes) {
        node.signals.iter().for_each(|&(counter, amount)| signals[counter].push((at, amount)));
        if let Some((counter, amount)) = node.wait.filter(|wait| wait.1 > 0) {
            waits[counter].push((at, amount));
        }
    }
    let mut edges = Vec::new();
    for ((signals, waits), end) in signals.iter().zip(&waits).zip(ends) {
        let Some(end) = end.filter(|_| !waits.is_empty()) else { continue };
        // A wait that needs the whole total follows every signal.
        let total: i128 = signals.iter().map(|signal| signal.1).sum();
        edges.extend(signals.iter().map(|&(signal, _)| (end, signal)));
        edges.extend(waits.iter().filter(|wait| wait.1 == total).map(|&(wait, _)| (wait, end)));
        // If signals land one after another, or at least are sent so, a wait follows the one that
        // brings the total up to its own.
        let sending = |&(at, amount): &(Position, i128)| {
            (nodes[at as usize].earlier.iter().copied().max().unwrap_or(at), amount)
        };
        let mut sent: Vec<_> = signals.iter().map(sending).collect();
        sent.sort_unstable();
        let is_chain = |events: &Vec<(Position, i128)>| {
            events.windows(2).all(|pair| paths.surely_precedes(pair[0].0, pair[1].0))
        };
        let Some(mut chain) = [signals.clone(), sent].into_iter().find(is_chain) else { continue };
        for index in 1..chain.len() {
            chain[index].1 += chain[index - 1].1;
        }
        for &(wait, amount) in waits {
            edges.extend(chain.get(chain.partition_point(|link| link.1 < amount)).map(|link| (wait, link.0)));
        }
    }
    edges
}

/// The events before `end`, which have happened in every trial from there on.
struct Past<'a> {
    nodes: &'a [Node],
    end: Position,
    totals: Vec<i128>,
    /// The events from `end` on whose predecessors all lie before `end`.
    frontier: BTreeSet<Position>,
    /// For each position, how many of its predecessors lie at or after `end`.
    unmet: Vec<usize>,
}

impl<'a> Past<'a> {
    fn new(counting: &'a Counting) -> Past<'a> {
        let unmet: Vec<_> = counting.nodes.iter().map(|node| node.earlier.len()).collect();
        let frontier = (0..).zip(&unmet).filter(|(_, unmet)| **unmet == 0).map(|(at, _)| at).collect();
        Past { nodes: &counting.nodes, end: 0, totals: vec![0; counting.counters], frontier, unmet }
    }

    fn reach(&mut self, end: Position) {
        for at in std::mem::replace(&mut self.end, end)..end {
            let node = &self.nodes[at as usize];
            self.frontier.remove(&at);
            node.signals.iter().for_each(|&(counter, amount)| self.totals[counter] += amount);
            for &later in &node.later {
                self.unmet[later as usize] -= 1;
                self.frontier.extend((self.unmet[later as usize] == 0).then_some(later));
            }
        }
    }
}

struct Trial {
    first: Position,
    /// For each event from `first` on, a bit for each trial in which it can happen.
    possible: Vec<u64>,
}

/// A counter's total in each trial, and the waits that it still holds up in some.
struct Counter {
    totals: [i128; 64],
    waiting: BTreeSet<Position>,
}

impl Trial {
    fn possible(&self, at: Position) -> u64 {
        at.checked_sub(self.first).map_or(ALL, |at| self.possible.get(at as usize).copied().unwrap_or(0))
    }

    fn run(past: &Past, withheld: &[Position]) -> Trial {
        let mut trial = Trial { first: past.end, possible: Vec::new() };
        let (mut due, mut counters) = (past.frontier.clone(), FxHashMap::default());
        let fresh = |counter: usize| Counter { totals: [past.totals[counter]; 64], waiting: BTreeSet::new() };
        // A bit with no event to withhold would only walk the whole run.
        let used = ALL >> (64 - withheld.len());
        while let Some(at) = due.pop_first() {
            let (node, own) =
                (&past.nodes[at as usize], withheld.binary_search(&at).map_or(0, |bit| 1 << bit));
            let mut bits =
                node.earlier.iter().fold(used & !own, |bits, &earlier| bits & trial.possible(earlier));
            if let Some((counter, amount)) = node.wait.filter(|_| bits != 0) {
                let Counter { totals, waiting } = counters.entry(counter).or_insert_with(|| fresh(counter));
                let enough = (0..64).fold(0, |enough, bit| enough | u64::from(totals[bit] >= amount) << bit);
                waiting.extend((bits & !enough != 0).then_some(at));
                bits &= enough;
            }
            let gained = bits & !trial.possible(at);
            if gained == 0 {
                continue;
            }
            let index = (at - trial.first) as usize;
            trial.possible.resize(trial.possible.len().max(index + 1), 0);
            trial.possible[index] = bits;
            due.extend(&node.later);
            for &(counter, amount) in &node.signals {
                let Counter { totals, waiting } = counters.entry(counter).or_insert_with(|| fresh(counter));
                (0..64).filter(|bit| gained >> bit & 1 == 1).for_each(|bit| totals[bit] += amount);
                due.extend(std::mem::take(waiting));
            }
        }
        trial
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 96, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// Threads signal and wait at random, and with `posted` go on before a signal lands. With
        /// `private`, each counter has one sender. The reference withholds one event and sees what can still run.
        #[test]
        fn order_agrees_with_withholding_each_event(steps in prop::collection::vec((0..4_usize, 0..2_usize, any::<bool>(), 0..3_i128), 1..60), posted in any::<bool>(), private in any::<bool>()) {
            let (mut events, mut signals, mut waits) = (Events::default(), Vec::new(), Vec::new());
            let (mut last, mut totals) = ([None; 4], [0; 2]);
            for &(thread, counter, is_signal, amount) in &steps {
                let thread = if is_signal && private { counter } else { thread };
                let start = events.after(last[thread]);
                last[thread] = Some(start);
                let event = if is_signal && posted { events.after([start]) } else { start };
                totals[counter] += if is_signal { amount + 1 } else { 0 };
                match is_signal {
                    true => signals.push(Amount { event, counter, amount: amount + 1 }),
                    false => waits.push(Amount { event, counter, amount: totals[counter] - amount }),
                }
            }
            let mut expected = Vec::new();
            for withheld in 0..events.count {
                let (mut done, mut totals) = (vec![false; events.count as usize], [0; 2]);
                let can_run = |event: &Event, done: &[bool], totals: [i128; 2]| {
                    *event != withheld
                        && !done[*event as usize]
                        && events.edges.iter().all(|edge| edge.1 != *event || done[edge.0 as usize])
                        && waits.iter().all(|wait| wait.event != *event || totals[wait.counter] >= wait.amount)
                };
                while let Some(event) = (0..events.count).find(|event| can_run(event, &done, totals)) {
                    done[event as usize] = true;
                    signals.iter().filter(|one| one.event == event).for_each(|one| totals[one.counter] += one.amount);
                    expected.push((withheld, event));
                }
            }
            let all = (0..events.count).flat_map(|a| (0..events.count).map(move |b| (a, b))).collect();
            let mut found = Counting::new(&events, &signals, &waits).unordered(all, |pair| pair);
            found.sort_unstable();
            expected.sort_unstable();
            prop_assert_eq!(found, expected);
        }
    }

    /// Trials would make the cost of this grow with the square of its length.
    #[test]
    fn a_stream_of_posted_signals_is_ordered_without_a_trial() {
        let (mut events, mut signals, mut waits, mut pairs) =
            (Events::default(), Vec::new(), Vec::new(), Vec::new());
        let (mut sender, mut receiver) = (None, None);
        for sent in 1..=2000 {
            let written = events.after(sender);
            sender = Some(events.after([written]));
            signals.push(Amount { event: events.after(sender), counter: 0, amount: 1 });
            let wait = events.after(receiver);
            waits.push(Amount { event: wait, counter: 0, amount: sent });
            receiver = Some(events.after([wait]));
            pairs.extend(receiver.map(|read| (written, read)));
        }
        let counting = Counting::new(&events, &signals, &waits);
        for (written, read) in pairs {
            assert!(counting.paths.surely_precedes(counting.position(written), counting.position(read)));
        }
    }
}
