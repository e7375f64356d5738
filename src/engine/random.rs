//! Random streams that give the same numbers on every machine.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

/// Folds a word into a hash that is the same on every platform and in every release.
#[inline]
pub(crate) const fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(26) ^ word).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// One entity's random numbers under one seed. No stream's use disturbs another's.
#[derive(Clone)]
pub(crate) struct Stream(ChaCha8Rng);

impl Stream {
    /// The stream of the entity with this name and number.
    pub fn named(seed: u64, name: &str, number: u64) -> Stream {
        let mut generator = ChaCha8Rng::seed_from_u64(seed);
        generator.set_stream(name.bytes().map(u64::from).chain([number]).fold(0, mix));
        Stream(generator)
    }

    /// Uniform on the open interval from 0 to 1.
    pub fn uniform(&mut self) -> f64 {
        ((self.bits() >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }

    /// Sixty-four random bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Standard normal, by the Box-Muller transform. `libm` keeps the last bit the same on every platform.
    pub fn normal(&mut self) -> f64 {
        libm::sqrt(-2.0 * libm::log(self.uniform())) * libm::cos(std::f64::consts::TAU * self.uniform())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_depend_on_seed_and_entity_alone() {
        let first = |seed, entity| Stream::named(seed, "a", entity).uniform();
        assert_eq!(first(1, 2), first(1, 2));
        assert!(first(1, 2) != first(1, 3) && first(1, 2) != first(2, 2));
    }
}
