//! Where one ring's heap blocks can begin and end.
//!
//! A position counts the bytes that the heap's top has moved since the start, so it goes on growing when
//! the heap wraps. The scope statistics give the top at some points. Between those it is narrowed down by
//! the tensors that are known to lie there, and by how many tensors each task creates.

use std::ops::{Range, RangeInclusive};

use crate::trace::{HeapBlock, HeapBound};
use crate::workload::script::HEAP_GRAIN;

/// A tensor whose position is known.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    /// The positions that it surely takes.
    pub inner: Range<u64>,
    /// The positions that it may take, with any end of the heap that was skipped for it.
    pub outer: Range<u64>,
}

/// The least and the most that the top can be before each of the ring's tasks, and after the last.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Bounds {
    pub low: Vec<u64>,
    pub high: Vec<u64>,
}

impl Bounds {
    /// From the top after given numbers of tasks. They start at zero and never fall.
    pub fn between(marks: &[(u32, u64)]) -> Bounds {
        let (mut low, mut high) = (vec![0], vec![0]);
        for pair in marks.windows(2) {
            let [(_, before), (tasks, after)] = [pair[0], pair[1]];
            low.resize(tasks as usize + 1, before);
            high.resize(tasks as usize + 1, after);
            low[tasks as usize] = after;
        }
        Bounds { low, high }
    }

    /// Whether some placement of the blocks may still fit all that is known.
    pub fn is_possible(&self) -> bool {
        self.low.iter().zip(&self.high).all(|(low, high)| low <= high)
    }

    /// Whether a task's block can hold these positions.
    pub fn can_hold(&self, task: usize, positions: &Range<u64>) -> bool {
        self.low[task] <= positions.start && positions.end <= self.high[task + 1]
    }

    /// Takes in that one of these tasks created the tensor at these positions.
    pub fn created_by(&mut self, tasks: RangeInclusive<usize>, positions: &Range<u64>) {
        let (first, past) = (*tasks.start(), tasks.end() + 1);
        self.high[first] = self.high[first].min(positions.start);
        self.low[past] = self.low[past].max(positions.end);
    }

    /// Widens these bounds to hold the others too.
    pub fn include(&mut self, other: &Bounds) {
        self.low.iter_mut().zip(&other.low).for_each(|(own, &other)| *own = other.min(*own));
        self.high.iter_mut().zip(&other.high).for_each(|(own, &other)| *own = other.max(*own));
    }

    /// Narrows the bounds from both ends. `outputs` says how many tensors each task creates, and `pieces`
    /// are in order and apart.
    pub fn narrow(&mut self, outputs: &[RangeInclusive<u32>], pieces: &[Piece]) {
        let total = self.low.iter().chain(&self.high).copied().max().unwrap_or(0);
        let mirror = |range: &Range<u64>| total.saturating_sub(range.end)..total.saturating_sub(range.start);
        self.sweep(outputs.iter(), pieces, total);
        let mirrored = pieces
            .iter()
            .rev()
            .map(|piece| Piece { inner: mirror(&piece.inner), outer: mirror(&piece.outer) });
        self.reflect(total);
        self.sweep(outputs.iter().rev(), &mirrored.collect::<Vec<_>>(), total);
        self.reflect(total);
    }

    /// Turns the heap end for end, so that one sweep serves both directions.
    fn reflect(&mut self, total: u64) {
        std::mem::swap(&mut self.low, &mut self.high);
        for bounds in [&mut self.low, &mut self.high] {
            bounds.reverse();
            bounds.iter_mut().for_each(|position| *position = total - *position);
        }
    }

    fn sweep<'a>(
        &mut self,
        outputs: impl Iterator<Item = &'a RangeInclusive<u32>>,
        pieces: &[Piece],
        total: u64,
    ) {
        let holding = |position: u64| {
            let piece = pieces.get(pieces.partition_point(|piece| piece.inner.end <= position))?;
            (piece.inner.start <= position).then_some(&piece.inner)
        };
        // No block ends inside a tensor.
        let splitting = |position: u64| holding(position).filter(|piece| piece.start < position);
        for (task, outputs) in outputs.enumerate() {
            // A tensor that is not known may be as small as one grain.
            let past_one = |position, _| holding(position).map_or(position + HEAP_GRAIN, |piece| piece.end);
            let low = (0..*outputs.start()).fold(self.low[task], past_one).max(self.low[task + 1]);
            self.low[task + 1] = splitting(low).map_or(low, |piece| piece.end).min(total);
            // A block that holds as many known tensors as its task creates holds nothing else.
            let first = pieces.partition_point(|piece| piece.inner.start < self.high[task]);
            let reach = match *outputs.end() as usize {
                0 => self.high[task],
                most => pieces.get(first.saturating_add(most - 1)).map_or(total, |last| last.outer.end),
            };
            let high = reach.min(self.high[task + 1]);
            self.high[task + 1] = splitting(high).map_or(high, |piece| piece.start);
        }
    }

    /// A task's block in a heap of `size` bytes. Bytes that either of two neighbours may own go to the first.
    pub fn block(&self, task: usize, size: u64) -> HeapBlock {
        let (low, high) = (&self.low[task..], &self.high[task..]);
        // A block never wraps, so one that surely ends in a new lap starts no earlier than that lap.
        let lap = low[1].saturating_sub(1) / size * size;
        let (earliest, latest) = (low[0].max(lap), high[0].max(lap));
        let is_exact = earliest == latest && low[1] == high[1];
        let at_most = high[1].saturating_sub(earliest).min(size);
        let bound = HeapBound { at_most, is_total_exact: high[high.len() - 1] <= size };
        HeapBlock { bytes: high[1].saturating_sub(latest).min(size), bound: (!is_exact).then_some(bound) }
    }
}
