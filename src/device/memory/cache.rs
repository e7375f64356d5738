//! Which regions an L2 cache holds.

use rustc_hash::FxHashMap;

use crate::engine::Time;
use crate::workload::View;

/// The table is swept when it has doubled and grown by this many regions more.
const SWEEP: usize = 4096;

/// A region stays until the cache's capacity in other bytes has come in since its last use.
/// Only the very same region hits.
pub(super) struct Cache {
    pub capacity: u64,
    /// How many bytes have come in so far.
    filled: u64,
    /// By buffer and extent: `filled` at its last use, and when it arrives.
    regions: FxHashMap<(u64, u64, u64), (u64, Time)>,
    sweep_at: usize,
}

impl Cache {
    pub fn new(capacity: u64) -> Cache {
        Cache { capacity, filled: 0, regions: FxHashMap::default(), sweep_at: SWEEP }
    }

    /// Returns, on a hit, the time from which the region is there. A miss brings it in, to arrive at `arrival`.
    pub fn touch(&mut self, view: &View, arrival: Time) -> Option<Time> {
        if view.bytes() > self.capacity {
            self.filled = self.filled.wrapping_add(self.capacity);
            return None;
        }
        let (extent, capacity, filled) = (view.extent(), self.capacity, self.filled);
        let key = (view.buffer, extent.start, extent.end);
        if let Some((used, arrival)) = self.regions.get_mut(&key)
            && filled.wrapping_sub(*used) <= capacity
        {
            *used = filled.wrapping_sub(view.bytes());
            return Some(*arrival);
        }
        if self.regions.len() >= self.sweep_at {
            self.regions.retain(|_, (used, _)| filled.wrapping_sub(*used) <= capacity);
            self.sweep_at = 2 * self.regions.len() + SWEEP;
        }
        self.regions.insert(key, (filled, arrival));
        self.filled = filled.wrapping_add(view.bytes());
        None
    }
}
