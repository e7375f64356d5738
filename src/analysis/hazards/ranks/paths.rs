//! Quick proofs that one event leads to another, whose cost does not depend on the size of the run.
//!
//! The graph is cut into long paths, which mostly follow threads. Order along a path is a comparison,
//! so a search pays only for each step from one path to another.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::hazards::order::Position;

/// How many edges one search may look at before it gives up.
const PATIENCE: usize = 256;

/// An edge as (to, from), so that edges sort by where they end.
pub(super) type Edge = (Position, Position);

pub(super) struct Paths {
    /// For each position, the first position of its path. That position names the path.
    path: Vec<Position>,
    /// The edges between paths, by the path that they enter and then by their end. One is left out if
    /// an earlier one between the same two paths says as much.
    entries: Vec<Edge>,
    /// The same edges, by the paths that they leave and enter. Between two paths, both of their ends rise.
    links: FxHashMap<(Position, Position), SmallVec<[Edge; 2]>>,
}

impl Paths {
    /// `edges` are sorted, and lead from lower to higher positions below `count`.
    pub fn new(count: usize, edges: &[Edge]) -> Paths {
        // An event's path goes on to the successor that has the longest way still to go.
        let (mut heights, mut next) = (vec![0; count], vec![Position::MAX; count]);
        for &(to, from) in edges.iter().rev() {
            let height = heights[to as usize] + 1;
            if height >= heights[from as usize] {
                (heights[from as usize], next[from as usize]) = (height, to);
            }
        }
        // Of several paths that would go on to one event, the longest does.
        let (mut path, mut lengths): (Vec<_>, _) = ((0..count as Position).collect(), vec![0; count]);
        for &(to, from) in edges.iter().filter(|&&(to, from)| next[from as usize] == to) {
            let (to, from) = (to as usize, from as usize);
            if lengths[from] + 1 > lengths[to] {
                (path[to], lengths[to]) = (path[from], lengths[from] + 1);
            }
        }
        Paths { path, entries: Vec::new(), links: FxHashMap::default() }.linked_by(edges)
    }

    /// The same paths, joined by these sorted edges.
    pub fn linked_by(mut self, edges: &[Edge]) -> Paths {
        self.entries.clear();
        self.links.clear();
        for &(to, from) in edges {
            let (leaves, enters) = (self.path[from as usize], self.path[to as usize]);
            if leaves == enters {
                continue;
            }
            let link = self.links.entry((leaves, enters)).or_default();
            if link.last().is_none_or(|last| last.1 < from) {
                link.push((to, from));
                self.entries.push((to, from));
            }
        }
        self.entries.sort_by_key(|&(to, _)| self.path[to as usize]);
        self
    }

    /// A quick test that is never wrong when it says yes. An event precedes itself.
    pub fn surely_precedes(&self, source: Position, target: Position) -> bool {
        if self.leads_straight(source, target) {
            return true;
        }
        // The search goes backwards, so every event that it holds precedes the target.
        let mut found: SmallVec<[Position; 16]> = SmallVec::from_elem(target, 1);
        let (mut next, mut patience) = (0, PATIENCE);
        while let Some(&at) = found.get(next) {
            next += 1;
            let path = self.path[at as usize];
            let end = self.entries.partition_point(|&(to, _)| (self.path[to as usize], to) <= (path, at));
            for &(to, from) in self.entries[..end].iter().rev() {
                if self.path[to as usize] != path || to < source {
                    break;
                } else if self.leads_straight(source, from) {
                    return true;
                } else if patience == 0 {
                    return false;
                }
                patience -= 1;
                let is_behind = |&other: &Position| {
                    other >= from && self.path[other as usize] == self.path[from as usize]
                };
                if from > source && !found.iter().any(is_behind) {
                    found.push(from);
                }
            }
        }
        false
    }

    /// Whether one event leads to the other along one path, or along two with one edge between them.
    fn leads_straight(&self, source: Position, target: Position) -> bool {
        let (leaves, enters) = (self.path[source as usize], self.path[target as usize]);
        if leaves == enters || source > target {
            return source <= target;
        }
        let link = self.links.get(&(leaves, enters)).map_or(&[][..], |link| link);
        link[..link.partition_point(|edge| edge.0 <= target)].last().is_some_and(|edge| edge.1 >= source)
    }
}
