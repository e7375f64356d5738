//! Which bytes an L2 cache holds: those used most recently, as far as they fit.

use super::grid::{CellIndex, Filing, Spot};
use crate::engine::slab::{SideTable, Slab, ids};
use crate::workload::View;

ids! { struct RegionId; }

/// Disjoint regions in the order of their last use. Each has a `T`, which says how it came to be there.
pub(super) struct Cache<T> {
    pub capacity: u64,
    held: u64,
    regions: Slab<RegionId, Region>,
    /// These are apart from the regions, so that eviction reads less of the memory that has gone cold.
    contents: SideTable<RegionId, (View, T)>,
    index: CellIndex<RegionId>,
    oldest: RegionId,
    newest: RegionId,
    /// A list for searches to fill, kept so that they allocate nothing.
    near: Vec<RegionId>,
}

struct Region {
    bytes: u64,
    filing: Filing,
    older: RegionId,
    newer: RegionId,
}

impl<T: Copy> Cache<T> {
    pub fn new(capacity: u64) -> Cache<T> {
        Cache {
            capacity,
            held: 0,
            regions: Slab::default(),
            contents: SideTable::default(),
            index: CellIndex::default(),
            oldest: RegionId::default(),
            newest: RegionId::default(),
            near: Vec::new(),
        }
    }

    /// Makes `view` the newest region. `hit` is told of each part that was there already, with that part's
    /// bytes and tag. The view's own tag is returned, for the caller to set, unless the view does not fit.
    pub fn touch(&mut self, view: &View, blank: T, mut hit: impl FnMut(u64, T)) -> Option<&mut T> {
        if self.capacity == 0 {
            return None;
        }
        let (spot, mut same) = (self.index.spot(view), None);
        self.near.clear();
        self.index.near(view, spot, &mut self.near);
        for position in 0..self.near.len() {
            let id = self.near[position];
            let (held, tag) = &self.contents[id];
            let common = held.common_bytes(view);
            if common == 0 {
                continue;
            }
            hit(common, *tag);
            if held.axes() == view.axes() {
                same = Some(id);
                break;
            }
            // What is left of the region keeps its age.
            let (tag, mut pieces) = (*tag, held.without(view));
            let Some(kept) = pieces.pop() else {
                self.remove(id);
                continue;
            };
            let region = &mut self.regions[id];
            self.held -= region.bytes - kept.bytes();
            (self.contents[id].0, region.bytes) = (kept, kept.bytes());
            for piece in pieces {
                self.insert(&piece, self.index.spot(&piece), tag, id);
            }
        }
        let id = match same {
            Some(id) => {
                self.unlink(id);
                self.link(id, self.newest);
                id
            }
            None => self.insert(view, spot, blank, self.newest),
        };
        while self.held > self.capacity {
            self.remove(self.oldest);
        }
        self.regions.contains(id).then(|| &mut self.contents[id].1)
    }

    #[inline]
    fn insert(&mut self, view: &View, spot: Spot, tag: T, older: RegionId) -> RegionId {
        let (bytes, filing) = (view.bytes(), self.index.insert(view, spot, self.regions.next_id()));
        let id = self.regions.insert(Region { bytes, filing, older, newer: older });
        self.contents.insert(id, (*view, tag));
        self.link(id, older);
        self.held += bytes;
        id
    }

    #[inline]
    fn remove(&mut self, id: RegionId) {
        self.unlink(id);
        let Region { bytes, filing, .. } = self.regions[id];
        self.index.remove(filing);
        self.held -= bytes;
        self.regions.remove(id);
    }

    /// Puts a region just after `older`, which names nothing for the start of the order.
    #[inline]
    fn link(&mut self, id: RegionId, older: RegionId) {
        let newer = std::mem::replace(self.after(older), id);
        *self.before(newer) = id;
        (self.regions[id].older, self.regions[id].newer) = (older, newer);
    }

    #[inline]
    fn unlink(&mut self, id: RegionId) {
        let Region { older, newer, .. } = self.regions[id];
        *self.after(older) = newer;
        *self.before(newer) = older;
    }

    fn after(&mut self, id: RegionId) -> &mut RegionId {
        self.regions.get_mut(id).map_or(&mut self.oldest, |region| &mut region.newer)
    }

    fn before(&mut self, id: RegionId) -> &mut RegionId {
        self.regions.get_mut(id).map_or(&mut self.newest, |region| &mut region.older)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::engine::mix;
    use crate::workload::Dtype;

    /// Seeded boxes of a 24 x 24 tensor of bytes.
    fn boxes(seed: u64) -> impl Iterator<Item = View> {
        (0..200).map(move |index| {
            let draw = |salt: u64, below: u64| (mix(mix(mix(1, seed), index), salt) >> 32) % below;
            let (rows, columns) = (1 + draw(0, 9), 1 + draw(1, 9));
            let offset = 24 * draw(2, 25 - rows) + draw(3, 25 - columns);
            View::strided(0, Dtype::U8, 24 * 24, offset, &[(rows as u32, 24), (columns as u32, 1)])
        })
    }

    fn hits(cache: &mut Cache<()>, view: &View) -> u64 {
        let mut hits = 0;
        cache.touch(view, (), |bytes, ()| hits += bytes);
        hits
    }

    #[test]
    fn a_cache_with_room_hits_exactly_the_bytes_seen_before() {
        for seed in 0..20 {
            let (mut cache, mut seen) = (Cache::new(24 * 24), BTreeSet::new());
            for view in boxes(seed) {
                let known = view.indices().filter(|&index| !seen.insert(index)).count();
                assert_eq!(hits(&mut cache, &view), known as u64, "seed {seed}, {view}");
            }
        }
    }

    #[test]
    fn a_larger_cache_never_hits_less() {
        for seed in 0..20 {
            let mut caches = [40, 90, 200, 400].map(Cache::new);
            for view in boxes(seed) {
                let hits = caches.each_mut().map(|cache| hits(cache, &view));
                assert!(hits.is_sorted(), "seed {seed}, {view}: {hits:?}");
            }
        }
    }
}
