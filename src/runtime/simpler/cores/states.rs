//! The state of each of a thread's cores, kept as sets of bits so that the thread need not visit them all.

use crate::trace::CoreKind;

/// What a scheduler thread can do with a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CoreState {
    Idle,
    /// Its running block waits behind a gate, so it is not polled.
    Gated,
    /// It is polled, and can take no further block.
    Full,
    /// It is polled, and its pending slot can take a block.
    Open,
}

const STATES: usize = 4;

/// A core is known here by its turn, which is its position in the thread's sweep.
#[derive(Clone)]
pub(crate) struct CoreStates {
    words: Box<[Word]>,
    /// By kind of core, and then by state.
    counts: [[u32; STATES]; CoreKind::ALL.len()],
}

/// The bits of 64 turns in a row.
#[derive(Clone, Copy, Default)]
struct Word {
    in_state: [u64; STATES],
    of_kind: [u64; CoreKind::ALL.len()],
}

impl CoreStates {
    /// Idle cores, of these kinds by turn.
    pub fn new(kinds: impl ExactSizeIterator<Item = CoreKind>) -> CoreStates {
        let words = vec![Word::default(); kinds.len().div_ceil(64)].into();
        let mut states = CoreStates { words, counts: Default::default() };
        for (turn, kind) in kinds.enumerate() {
            let word = &mut states.words[turn / 64];
            word.in_state[CoreState::Idle as usize] |= 1 << (turn % 64);
            word.of_kind[kind as usize] |= 1 << (turn % 64);
            states.counts[kind as usize][CoreState::Idle as usize] += 1;
        }
        states
    }

    /// Moves a core between two states, which may be the same.
    #[inline]
    pub fn change(&mut self, turn: u32, kind: CoreKind, from: CoreState, to: CoreState) {
        let (word, counts) = (&mut self.words[turn as usize / 64], &mut self.counts[kind as usize]);
        word.in_state[from as usize] ^= 1 << (turn % 64);
        word.in_state[to as usize] ^= 1 << (turn % 64);
        counts[from as usize] -= 1;
        counts[to as usize] += 1;
    }

    /// Takes the states from another copy of the same cores.
    pub fn copy_from(&mut self, other: &CoreStates) {
        self.words.copy_from_slice(&other.words);
        self.counts = other.counts;
    }

    pub fn count(&self, kind: CoreKind, state: CoreState) -> u32 {
        self.counts[kind as usize][state as usize]
    }

    /// How many cores a pass polls.
    #[inline]
    pub fn polled(&self) -> u32 {
        let of_kind = |kind| self.count(kind, CoreState::Full) + self.count(kind, CoreState::Open);
        of_kind(CoreKind::Aic) + of_kind(CoreKind::Aiv)
    }

    /// The turns of the cores that a pass polls, from `first` on.
    #[inline]
    pub fn polled_from(&self, first: u32) -> impl Iterator<Item = u32> {
        self.turns_from(first, |word| {
            word.in_state[CoreState::Full as usize] | word.in_state[CoreState::Open as usize]
        })
    }

    /// The turns of the cores of one kind that are in one state.
    #[inline]
    pub fn turns(&self, kind: CoreKind, state: CoreState) -> impl Iterator<Item = u32> {
        self.turns_from(0, move |word| word.of_kind[kind as usize] & word.in_state[state as usize])
    }

    #[inline]
    fn turns_from(&self, first: u32, select: impl Fn(&Word) -> u64) -> impl Iterator<Item = u32> {
        let mut index = first as usize / 64;
        let mut bits = self.words.get(index).map_or(0, |word| select(word) & u64::MAX << (first % 64));
        std::iter::from_fn(move || {
            while bits == 0 {
                index += 1;
                bits = select(self.words.get(index)?);
            }
            let turn = index as u32 * 64 + bits.trailing_zeros();
            bits &= bits - 1;
            Some(turn)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cores_are_found_by_kind_and_state_across_words() {
        let kind = |turn: u32| if turn.is_multiple_of(3) { CoreKind::Aic } else { CoreKind::Aiv };
        let mut states = CoreStates::new((0..150).map(kind));
        for (turn, state) in [(3, CoreState::Full), (64, CoreState::Gated), (130, CoreState::Open)] {
            states.change(turn, kind(turn), CoreState::Idle, state);
        }
        states.change(3, CoreKind::Aic, CoreState::Full, CoreState::Full);
        assert_eq!((states.polled(), states.polled_from(0).collect()), (2, vec![3, 130]));
        assert_eq!(states.polled_from(4).collect::<Vec<_>>(), [130]);
        assert_eq!(states.polled_from(u32::MAX).next(), None);
        assert_eq!(CoreKind::ALL.map(|kind| states.count(kind, CoreState::Idle)), [49, 98]);
        assert!(
            states.turns(CoreKind::Aic, CoreState::Idle).eq((0..150).step_by(3).filter(|&turn| turn != 3))
        );
    }
}
