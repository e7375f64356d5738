//! Keeping overlapping bars apart.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Deals a lane's bars, in order of their starts, to levels on which they nest or are disjoint.
#[derive(Default)]
pub(super) struct Levels {
    busy: BinaryHeap<Reverse<(u64, usize)>>,
    free: BinaryHeap<Reverse<usize>>,
    /// The latest outer bar: its level, and the part of it that no child has used.
    parent: Option<(usize, u64, u64)>,
}

impl Levels {
    /// Only a `nested` bar may share a level with the bar around it.
    pub fn place(&mut self, start: u64, end: u64, nested: bool) -> usize {
        if let Some((level, from, to)) = &mut self.parent
            && nested
            && *from <= start
            && end <= *to
        {
            *from = end;
            return *level;
        }
        while let Some(&Reverse((until, level))) = self.busy.peek()
            && until <= start
        {
            self.busy.pop();
            self.free.push(Reverse(level));
        }
        let level = self.free.pop().map_or(self.busy.len(), |Reverse(level)| level);
        self.busy.push(Reverse((end, level)));
        self.parent = Some((level, start, end));
        level
    }
}
