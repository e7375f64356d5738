//! Which earlier accesses of one buffer a new one must be ordered after.
//!
//! A write hides the accesses that it covers: whatever is ordered after it is ordered after them
//! too, or else their race with it has been found.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

use super::bytes;
use super::history::Mode;
use super::order::{Order, Position};
use crate::scenario::View;

/// The base-2 logarithm of a region's length, its start, and its view. Regions of like length
/// are searched together, so that one large region does not slow the search for small ones.
type Key = (u32, u64, u32);

#[derive(Default)]
struct Shelf {
    regions: BTreeMap<Key, SmallVec<[(u32, Position); 2]>>,
    /// A bit for each class of length that has been used.
    classes: u64,
    /// The latest fence of its accesses. Whatever is past it need not be compared with them.
    fence: Position,
}

pub(super) struct Shadow<'a> {
    views: &'a [View],
    order: &'a Order,
    /// The axis by which regions are filed; none for their extent in bytes.
    axis: Option<usize>,
    shelves: [Shelf; Mode::ALL.len()],
}

impl<'a> Shadow<'a> {
    /// Files regions along whichever axis tells `used` apart best, so that columns are as quick as rows.
    pub fn new(views: &'a [View], order: &'a Order, used: impl Iterator<Item = u32> + Clone) -> Shadow<'a> {
        let used = used.map(|view| &views[view as usize]);
        let first =
            used.clone().next().filter(|first| used.clone().all(|view| bytes::same_shape(first, view)));
        let crowding = |&axis: &Option<usize>| {
            let spans = || used.clone().map(|view| span(view, axis));
            let hull = spans().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..1);
            spans().map(|span| u128::from(span.end - span.start) << 32).sum::<u128>()
                / u128::from(hull.end - hull.start)
        };
        let axes = (0..first.map_or(0, |view| view.axes().len())).map(Some);
        let axis = [None].into_iter().chain(axes).min_by_key(crowding).flatten();
        Shadow { views, order, axis, shelves: Default::default() }
    }

    /// Calls `meet` with each live access that conflicts with a use of `view` at `at`, unless it surely precedes it.
    pub fn conflicts(&mut self, view: u32, mode: Mode, at: Position, mut meet: impl FnMut(u32)) {
        let view = &self.views[view as usize];
        let span = span(view, self.axis);
        for (shelf, other) in self.shelves.iter_mut().zip(Mode::ALL) {
            if !mode.conflicts(other) || self.order.is_past(shelf.fence, at) {
                continue;
            }
            let mut covered = SmallVec::<[Key; 2]>::new();
            for class in
                (0..u64::BITS - shelf.classes.leading_zeros()).filter(|class| shelf.classes >> class & 1 == 1)
            {
                let near = (class, span.start.saturating_sub((2 << class) - 2), 0)..(class, span.end, 0);
                for (key, accesses) in shelf.regions.range(near) {
                    let other = &self.views[key.2 as usize];
                    let shared = bytes::shared(view, other);
                    if shared > 0 {
                        accesses
                            .iter()
                            .filter(|earlier| !self.order.surely_precedes(earlier.1, at))
                            .for_each(|earlier| meet(earlier.0));
                    }
                    if mode == Mode::Write && shared == other.bytes() {
                        covered.push(*key);
                    }
                }
            }
            covered.iter().for_each(|key| drop(shelf.regions.remove(key)));
        }
    }

    /// Adds an access. It stands in for the latest ones like it that it is known to follow.
    pub fn insert(&mut self, view: u32, mode: Mode, at: Position, access: u32) {
        let span = span(&self.views[view as usize], self.axis);
        let (shelf, class) = (&mut self.shelves[mode as usize], (span.end - span.start).ilog2());
        shelf.classes |= 1 << class;
        shelf.fence = shelf.fence.max(self.order.fence(at));
        let accesses = shelf.regions.entry((class, span.start, view)).or_default();
        while accesses.last().is_some_and(|earlier| self.order.surely_precedes(earlier.1, at)) {
            accesses.pop();
        }
        accesses.push((access, at));
    }
}

fn span(view: &View, axis: Option<usize>) -> Range<u64> {
    axis.map_or_else(|| view.extent(), |axis| view.axes()[axis].start.into()..view.axes()[axis].end.into())
}
