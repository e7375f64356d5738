//! Finding the regions that overlap a given one.
//!
//! A region is filed on a grid whose cells are its own sides, each rounded up to a power of two. So it lies in
//! at most two cells on each axis, and a cell holds few regions. Most tensors are read in tiles of one size,
//! and need one grid.

use rustc_hash::FxHashMap;

use crate::engine::mix;
use crate::engine::slab::{Id, Slab, ids};
use crate::workload::{Axis, MAX_AXES, View};

/// A byte for each axis, which holds the logarithm of a cell's side.
type CellSides = u64;

/// A hash of a buffer, a grid and a cell. Two cells that collide only lengthen a search.
type Cell = u64;

/// A step along an axis adds this to a cell's hash.
const STRIDES: [u64; MAX_AXES] = {
    let (mut strides, mut axis) = ([0; MAX_AXES], 0);
    while axis < MAX_AXES {
        strides[axis] = mix(mix(1, axis as u64), 0) | 1;
        axis += 1;
    }
    strides
};

/// The position of a [`Card`], or this at the end of a list.
const NONE: u32 = u32::MAX;

ids! { struct BufferId; }

pub(super) struct CellIndex<T> {
    /// The buffers that have any regions. A search looks its buffer up once, for all that follows from it.
    ids: FxHashMap<u64, BufferId>,
    buffers: Slab<BufferId, Buffer>,
    /// The first card of each list of cells whose hashes begin alike. Their number is a power of two.
    buckets: Vec<u32>,
    cards: Vec<Card<T>>,
    /// The first card that is not in use. The others follow it as its siblings.
    free: u32,
}

/// Says that a region lies in a cell.
#[derive(Clone, Copy)]
struct Card<T> {
    cell: Cell,
    region: T,
    /// The next card of its bucket, and the next of its region.
    next: u32,
    sibling: u32,
}

struct Buffer {
    number: u64,
    /// The grids that it has regions on, and how many on each.
    grids: Vec<(CellSides, u32)>,
}

/// Where a region would be filed.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    buffer: BufferId,
    cells: Cells,
}

/// Where a region is filed. That stays right if the region shrinks.
#[derive(Clone, Copy)]
pub(super) struct Filing {
    buffer: BufferId,
    sides: CellSides,
    first_card: u32,
}

impl<T> Default for CellIndex<T> {
    fn default() -> CellIndex<T> {
        let (ids, buffers) = Default::default();
        CellIndex { ids, buffers, buckets: vec![NONE; 2], cards: Vec::new(), free: NONE }
    }
}

impl<T: Id + PartialEq> CellIndex<T> {
    #[inline]
    pub fn spot(&self, view: &View) -> Spot {
        Spot {
            buffer: self.ids.get(&view.buffer).copied().unwrap_or_default(),
            cells: Cells::of_own_size(view),
        }
    }

    #[inline]
    pub fn insert(&mut self, view: &View, Spot { mut buffer, cells }: Spot, region: T) -> Filing {
        if !self.buffers.contains(buffer) {
            buffer = self.add_buffer(view.buffer);
        }
        let grids = &mut self.buffers[buffer].grids;
        match grids.iter_mut().find(|grid| grid.0 == cells.sides) {
            Some(grid) => grid.1 += 1,
            None => grids.push((cells.sides, 1)),
        }
        let mut first_card = NONE;
        cells.for_each(view, |cell| first_card = self.add_card(cell, region, first_card));
        Filing { buffer, sides: cells.sides, first_card }
    }

    #[inline(never)]
    fn add_buffer(&mut self, number: u64) -> BufferId {
        *self.ids.entry(number).or_insert_with(|| self.buffers.insert(Buffer { number, grids: Vec::new() }))
    }

    #[inline]
    fn add_card(&mut self, cell: Cell, region: T, sibling: u32) -> u32 {
        if self.free == NONE {
            self.add_free_card(Card { cell, region, next: NONE, sibling: NONE });
        }
        let (position, bucket) = (self.free, self.bucket(cell));
        let card = &mut self.cards[position as usize];
        self.free = card.sibling;
        *card = Card { cell, region, next: std::mem::replace(&mut self.buckets[bucket], position), sibling };
        position
    }

    /// Every other card is in use.
    #[cold]
    fn add_free_card(&mut self, card: Card<T>) {
        if 2 * self.cards.len() >= self.buckets.len() {
            self.buckets = vec![NONE; 2 * self.buckets.len()];
            for position in 0..self.cards.len() {
                let bucket = self.bucket(self.cards[position].cell);
                self.cards[position].next = std::mem::replace(&mut self.buckets[bucket], position as u32);
            }
        }
        self.free = self.cards.len() as u32;
        self.cards.push(card);
    }

    #[inline]
    fn bucket(&self, cell: Cell) -> usize {
        (mix(0, cell) >> (u64::BITS - self.buckets.len().trailing_zeros())) as usize
    }

    #[inline]
    pub fn remove(&mut self, Filing { buffer, sides, first_card }: Filing) {
        let Buffer { number, grids } = &mut self.buffers[buffer];
        let position = grids.iter().position(|grid| grid.0 == sides).expect("a region's grid is in use");
        grids[position].1 -= 1;
        if grids[position].1 == 0 {
            grids.remove(position);
            if grids.is_empty() {
                self.ids.remove(number);
                self.buffers.remove(buffer);
            }
        }
        let mut position = first_card;
        while let Some(&Card { cell, next, sibling, .. }) = self.cards.get(position as usize) {
            let bucket = self.bucket(cell);
            let mut link = &mut self.buckets[bucket];
            while *link != position {
                let before = *link as usize;
                link = &mut self.cards[before].next;
            }
            *link = next;
            self.cards[position as usize].sibling = std::mem::replace(&mut self.free, position);
            position = sibling;
        }
    }

    /// Adds each region that may overlap `view` to the empty list `found`, once and in order.
    #[inline]
    pub fn near(&self, view: &View, spot: Spot, found: &mut Vec<T>) {
        let Some(buffer) = self.buffers.get(spot.buffer) else { return };
        for &(sides, _) in &buffer.grids {
            let cells = if sides == spot.cells.sides { spot.cells } else { Cells::on_grid(view, sides) };
            // A view that is huge beside this grid's regions may span more cells than exist.
            if cells.count > self.cards.len() as u64 {
                found.extend(self.buckets.iter().flat_map(|&first| self.list(first)).map(|card| card.region));
                break;
            }
            cells.for_each(view, |cell| {
                for card in self.list(self.buckets[self.bucket(cell)]).filter(|card| card.cell == cell) {
                    found.push(card.region);
                }
            });
        }
        if found.len() > 1 {
            found.sort_unstable_by_key(|region| region.raw().slot());
            found.dedup();
        }
    }

    /// The cards of a bucket.
    #[inline]
    fn list(&self, mut position: u32) -> impl Iterator<Item = &Card<T>> {
        std::iter::from_fn(move || self.cards.get(position as usize).inspect(|card| position = card.next))
    }
}

/// The cells of one grid that a view touches.
#[derive(Clone, Copy)]
struct Cells {
    sides: CellSides,
    first: Cell,
    count: u64,
}

impl Cells {
    #[inline]
    fn of_own_size(view: &View) -> Cells {
        Cells::new(view, |_, axis| (2 * u64::from(axis.end - axis.start) - 1).ilog2() as u8)
    }

    fn on_grid(view: &View, sides: CellSides) -> Cells {
        Cells::new(view, |number, _| sides.to_le_bytes()[number])
    }

    /// `side_of` gives the logarithm of a cell's side, from an axis and its number.
    #[inline(always)]
    fn new(view: &View, side_of: impl Fn(usize, Axis) -> u8) -> Cells {
        let (mut sides, mut corner, mut count) = (0, 0u64, 1);
        for (number, &axis) in view.axes().iter().enumerate() {
            let side = side_of(number, axis);
            let (first, last) = span(axis, side);
            sides |= u64::from(side) << (8 * number);
            corner = corner.wrapping_add(first.wrapping_mul(STRIDES[number]));
            count *= last - first + 1;
        }
        Cells { sides, first: corner.wrapping_add(mix(mix(0, view.buffer), sides)), count }
    }

    #[inline(always)]
    fn for_each(self, view: &View, mut visit: impl FnMut(Cell)) {
        let (mut cell, mut steps) = (self.first, [0; MAX_AXES]);
        visit(cell);
        for _ in 1..self.count {
            for (number, &axis) in view.axes().iter().enumerate() {
                let (first, last) = span(axis, self.sides.to_le_bytes()[number]);
                if first + steps[number] < last {
                    (steps[number], cell) = (steps[number] + 1, cell.wrapping_add(STRIDES[number]));
                    break;
                }
                cell = cell.wrapping_sub(std::mem::take(&mut steps[number]).wrapping_mul(STRIDES[number]));
            }
            visit(cell);
        }
    }
}

/// The first and the last cell that an axis touches, where a cell's side has this logarithm.
#[inline]
fn span(axis: Axis, side: u8) -> (u64, u64) {
    (u64::from(axis.start) >> side, u64::from(axis.end - 1) >> side)
}
