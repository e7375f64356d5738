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

    /// Adds a core that is not a member.
    #[inline(always)]
    pub fn insert(&mut self, core: u32) {
        debug_assert!(!self.contains(core));
        self.words[core as usize / 64] |= 1 << (core % 64);
        self.len += 1;
    }

    /// Removes a core that is one.
    #[inline(always)]
    pub fn remove(&mut self, core: u32) {
        debug_assert!(self.contains(core));
        self.words[core as usize / 64] ^= 1 << (core % 64);
        self.len -= 1;
    }

    pub fn set(&mut self, core: u32, member: bool) {
        match (self.contains(core), member) {
            (false, true) => self.insert(core),
            (true, false) => self.remove(core),
            _ => {}
        }
    }

    fn contains(&self, core: u32) -> bool {
        self.words[core as usize / 64] >> (core % 64) & 1 == 1
    }

    #[inline(always)]
    pub fn first(&self) -> Option<u32> {
        let index = self.words.iter().position(|&word| word != 0)?;
        Some(index as u32 * 64 + self.words[index].trailing_zeros())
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
