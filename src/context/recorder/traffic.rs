//! Adds up how much communication is hidden behind computing, and which rank the others wait for.

use rustc_hash::FxHashSet;

use crate::engine::Time;
use crate::trace::{Interval, IntervalSet, LinkUse, Traffic};
use crate::workload::TaskId;

/// Kept only for a program that communicates.
pub(crate) struct Tally {
    /// By rank: when it communicates, and when it computes.
    ranks: Vec<[Vec<Interval>; 2]>,
    /// Tasks that compute only in their compute steps. Every other kernel computes throughout.
    pub communicators: FxHashSet<(u32, TaskId)>,
    pub held_up: Vec<Time>,
    pub links: Vec<LinkUse>,
}

impl Tally {
    pub fn new(ranks: u32) -> Tally {
        Tally {
            ranks: vec![Default::default(); ranks as usize],
            communicators: FxHashSet::default(),
            held_up: vec![Time::ZERO; ranks as usize],
            links: Vec::new(),
        }
    }

    pub fn communicates(&mut self, rank: u32, time: Interval) {
        add(&mut self.ranks[rank as usize][0], time);
    }

    pub fn computes(&mut self, rank: u32, time: Interval) {
        add(&mut self.ranks[rank as usize][1], time);
    }

    /// `kernels` is from the first kernel's start to the last one's end.
    pub fn finish(self, kernels: Interval) -> Traffic {
        let Tally { ranks, links, held_up, .. } = self;
        let span = ranks.iter().flat_map(|rank| &rank[0]).copied().fold(kernels, Interval::hull).length();
        let mut traffic = Traffic { links, span, held_up, ..Traffic::default() };
        for [communicating, computing] in ranks {
            let communicating = IntervalSet::union(communicating);
            traffic.communicating += communicating.length();
            traffic.hidden += communicating.and(&IntervalSet::union(computing)).length();
        }
        traffic
    }
}

/// Most intervals meet the one before, so merging them keeps a long run's list short.
fn add(list: &mut Vec<Interval>, new: Interval) {
    match list.last_mut() {
        Some(last) if new.start <= last.end && last.start <= new.end => *last = last.hull(new),
        _ => list.push(new),
    }
}
