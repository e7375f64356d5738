//! A set of cores that knows its size.

#[derive(Clone)]
pub(super) struct CoreSet {
    words: Box<[u64]>,
    len: u32,
}

impl CoreSet {
    pub fn new(cores: u32) -> CoreSet {
        CoreSet { words: vec![0; cores.div_ceil(64) as usize].into(), len: 0 }
    }

    #[inline]
    pub fn len(&self) -> u32 {
        self.len
    }

    /// Adds a core that is not a member, or removes one that is.
    #[inline]
    pub fn set(&mut self, core: u32, member: bool) {
        self.words[core as usize / 64] ^= 1 << (core % 64);
        self.len = if member { self.len + 1 } else { self.len - 1 };
    }

    /// The members from `first` up, in order.
    #[inline]
    pub fn from(&self, first: u32) -> impl Iterator<Item = u32> {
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
