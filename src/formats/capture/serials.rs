//! A map for keys that mostly count up, as task ids and a core's turns do.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// How many consecutive numbers share an entry of the hash map.
const PAGE: usize = 32;

/// From a number, within a series `S`, to an index.
///
/// A plain hash map scatters neighbours, and so misses the cache on every key of a long capture.
#[derive(Default)]
pub(super) struct Serials<S = ()> {
    directory: FxHashMap<(S, u64), usize>,
    pages: Vec<[Option<u32>; PAGE]>,
}

impl<S: Eq + Hash> Serials<S> {
    pub fn get(&self, series: S, number: u64) -> Option<u32> {
        self.pages[*self.directory.get(&(series, number / PAGE as u64))?][number as usize % PAGE]
    }

    pub fn slot(&mut self, series: S, number: u64) -> &mut Option<u32> {
        let page = *self.directory.entry((series, number / PAGE as u64)).or_insert_with(|| {
            self.pages.push([None; PAGE]);
            self.pages.len() - 1
        });
        &mut self.pages[page][number as usize % PAGE]
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut u32> {
        self.pages.iter_mut().flatten().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_strangers_and_series_stay_apart() {
        let keys = [(0, 0), (0, 31), (0, 32), (1, 0), (0, 1 << 32), (0, u64::MAX)];
        let mut map = Serials::default();
        for (index, (series, number)) in (0..).zip(keys) {
            assert_eq!(map.slot(series, number).replace(index), None);
        }
        assert_eq!(keys.map(|(series, number)| map.get(series, number)), [0, 1, 2, 3, 4, 5].map(Some));
        assert_eq!([map.get(0, 1), map.get(2, 0)], [None; 2]);
    }
}
