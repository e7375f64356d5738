//! A set of small numbers, such as cores, that knows its size.

#[derive(Clone)]
pub(crate) struct CoreSet {
    words: Box<[u64]>,
    len: u32,
}

impl CoreSet {
    pub fn new(cores: u32) -> CoreSet {
        CoreSet { words: vec![0; cores.div_ceil(64) as usize].into(), len: 0 }
    }

    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn set(&mut self, core: u32, is_member: bool) {
        let word = &mut self.words[core as usize / 64];
        let bit = 1 << (core % 64);
        if is_member != (*word & bit != 0) {
            *word ^= bit;
            self.len = if is_member { self.len + 1 } else { self.len - 1 };
        }
    }

    /// Takes the members of another set for the same number of cores.
    pub fn copy_from(&mut self, other: &CoreSet) {
        self.words.copy_from_slice(&other.words);
        self.len = other.len;
    }

    /// The members from `first` up, in order.
    #[inline]
    pub fn iter_from(&self, first: u32) -> impl Iterator<Item = u32> {
        let mut index = first as usize / 64;
        let mut word = self.words.get(index).map_or(0, |word| word & u64::MAX << (first % 64));
        std::iter::from_fn(move || {
            while word == 0 {
                index += 1;
                word = *self.words.get(index)?;
            }
            let core = index as u32 * 64 + word.trailing_zeros();
            word &= word - 1;
            Some(core)
        })
    }
}
