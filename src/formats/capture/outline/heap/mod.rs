//! Each task's heap block, which no file records.
//!
//! The scope statistics give what a run of tasks took together, and the graph gives the addresses of the
//! tensors that some task used. Often that decides every block. Where it does not, a block is bounded.

mod base;
mod bounds;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;

use crate::trace::{HeapBlock, RINGS};
use crate::workload::TaskId;
use crate::workload::script::HEAP_GRAIN;
use bounds::{Bounds, Piece};

/// Each pass rules out creators by the bounds of the last. Any number gives bounds that are safe.
const PASSES: usize = 3;

/// What is recorded of one ring.
pub(super) struct RingFacts {
    /// Where its heap starts, from the start of ring 0's.
    offset: u64,
    size: u64,
    /// The position of its top after given numbers of tasks.
    marks: Vec<(u32, u64)>,
    /// What those marks alone say.
    recorded: Bounds,
    /// How many tensors each of its tasks creates.
    outputs: Vec<RangeInclusive<u32>>,
}

impl RingFacts {
    /// `marks` start at zero, and end at the number of `outputs`.
    pub fn new(
        offset: u64,
        size: u64,
        marks: Vec<(u32, u64)>,
        outputs: Vec<RangeInclusive<u32>>,
    ) -> RingFacts {
        RingFacts { offset, size, recorded: Bounds::between(&marks), marks, outputs }
    }

    /// How many of the heap's bytes the top has ever passed.
    fn used(&self) -> u64 {
        self.marks.last().map_or(0, |mark| mark.1).min(self.size)
    }
}

/// One argument of one task.
pub(super) struct TensorUse {
    /// The tensor's entry in the graph, which all tensors at its address share.
    pub entry: u32,
    pub address: u64,
    /// The size of the first tensor that was seen at that address, and whether that size is sure.
    pub first_bytes: u64,
    pub is_sized: bool,
    /// How far into the tensor this argument reaches.
    pub reach: u64,
    /// How many tasks each ring had taken before the user.
    pub earlier: [u32; RINGS],
    pub creator: Option<TaskId>,
    /// If the runtime inferred the user's edges, those of the producers that it retains which can be the creator.
    pub retained: SmallVec<[TaskId; 4]>,
}

pub(super) struct Heap {
    /// For each ring, the block of each of its tasks.
    pub blocks: Vec<Vec<HeapBlock>>,
    /// For each use, how often its tensor's heap had wrapped before that tensor was allocated.
    pub laps: Vec<u64>,
}

/// Works out the blocks. There is no answer if the heap grew where no task can have allocated.
pub(super) fn infer(rings: &[RingFacts], uses: &[TensorUse]) -> Option<Heap> {
    let solutions = base::candidates(rings, uses).into_iter().filter_map(|base| with_base(rings, uses, base));
    let hull = solutions.reduce(|(mut all, laps), (other, _)| {
        all.iter_mut().zip(&other).for_each(|(own, other)| own.include(other));
        (all, laps)
    });
    let (bounds, laps) = match hull {
        Some(solution) => solution,
        None => (rings.iter().map(from_totals).collect::<Option<_>>()?, vec![0; uses.len()]),
    };
    let blocks = |(ring, bounds): (&RingFacts, Bounds)| {
        let block = |(task, outputs): (usize, &RangeInclusive<u32>)| match outputs.end() {
            0 => HeapBlock::default(),
            _ => bounds.block(task, ring.size),
        };
        ring.outputs.iter().enumerate().map(block).collect()
    };
    Some(Heap { blocks: rings.iter().zip(bounds).map(blocks).collect(), laps })
}

/// The bounds that need no address. A tensor may even be empty.
fn from_totals(ring: &RingFacts) -> Option<Bounds> {
    let outputs: Vec<_> = ring.outputs.iter().map(|outputs| 0..=*outputs.end()).collect();
    let mut bounds = ring.recorded.clone();
    bounds.narrow(&outputs, &[]);
    bounds.is_possible().then_some(bounds)
}

/// Each ring's bounds and each use's lap if the heap starts at `base`, unless that contradicts the records.
fn with_base(rings: &[RingFacts], uses: &[TensorUse], base: u64) -> Option<(Vec<Bounds>, Vec<u64>)> {
    let (mut all, mut laps) = (Vec::new(), vec![0; uses.len()]);
    for (index, ring) in rings.iter().enumerate() {
        let placed = place(ring, index, uses, base.checked_add(ring.offset)?)?;
        placed.iter().for_each(|(nth, positions, _)| laps[*nth] = positions.start / ring.size);
        let (pieces, mut bounds) = (pieces(ring, &placed)?, ring.recorded.clone());
        for _ in 0..PASSES {
            for (nth, positions, _) in &placed {
                let creators = creators(&uses[*nth], index, positions, &bounds)?;
                bounds.created_by(creators, positions);
            }
            bounds.narrow(&ring.outputs, &pieces);
        }
        all.push(Some(bounds).filter(Bounds::is_possible)?);
    }
    Some((all, laps))
}

/// The index of a use, the positions that its tensor surely takes, and whether it takes no more.
type Placed = (usize, Range<u64>, bool);

/// Gives a position to each use of a tensor in the heap of ring `index`, which starts at the address `start`.
fn place(ring: &RingFacts, index: usize, uses: &[TensorUse], start: u64) -> Option<Vec<Placed>> {
    let (mut placed, mut first_positions) = (Vec::new(), BTreeMap::new());
    for (nth, used) in uses.iter().enumerate() {
        let Some(offset) = used.address.checked_sub(start).filter(|&offset| offset < ring.size) else {
            continue;
        };
        let tasks = match used.creator {
            Some(creator) if creator.ring() != index => return None,
            Some(creator) => creator.local() + 1,
            None => used.earlier[index],
        };
        // A tensor that is in use is the newest at its address.
        let laps = ring.recorded.high[tasks as usize].checked_sub(offset + 1)? / ring.size;
        let position = laps * ring.size + offset;
        let is_first = *first_positions.entry(used.entry).or_insert(position) == position;
        let bytes = if is_first { used.first_bytes } else { used.reach };
        let is_whole = used.is_sized && bytes == used.first_bytes;
        placed.push((nth, position..position + bytes.max(1).next_multiple_of(HEAP_GRAIN), is_whole));
    }
    Some(placed)
}

/// The distinct tensors in order, unless two of them overlap.
fn pieces(ring: &RingFacts, placed: &[Placed]) -> Option<Vec<Piece>> {
    let mut ends: BTreeMap<u64, (u64, bool)> = BTreeMap::new();
    for (_, positions, is_whole) in placed {
        let end = ends.entry(positions.start).or_default();
        *end = (positions.end, *is_whole).max(*end);
    }
    let next_starts = ends.keys().skip(1).copied().chain(ring.marks.last().map(|mark| mark.1));
    let piece = |((&start, &(end, is_whole)), next): ((&u64, &(u64, bool)), u64)| {
        let skipped_from = if start.is_multiple_of(ring.size) { 0 } else { start };
        (end <= next)
            .then_some(Piece { inner: start..end, outer: skipped_from..if is_whole { end } else { next } })
    };
    ends.iter().zip(next_starts).map(piece).collect()
}

/// The first and the last task of ring `index` that can have created a tensor.
fn creators(
    used: &TensorUse,
    index: usize,
    positions: &Range<u64>,
    bounds: &Bounds,
) -> Option<RangeInclusive<usize>> {
    let named = if used.creator.is_some() { used.creator.as_slice() } else { &used.retained };
    let in_ring = named.iter().filter(|task| task.ring() == index).map(|task| task.local() as usize);
    let possible = in_ring.filter(|&task| bounds.can_hold(task, positions));
    match possible.clone().min().zip(possible.max()) {
        Some((first, last)) => Some(first..=last),
        None if used.creator.is_some() => None,
        None => Some(0..=(used.earlier[index] as usize).checked_sub(1)?),
    }
}
