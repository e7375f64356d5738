//! Random streams that give the same numbers on every machine.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

/// Folds a word into a hash that is the same on every platform and in every release.
#[inline]
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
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
    #[inline(always)]
    pub fn uniform(&mut self) -> f64 {
        ((self.0.next_u64() >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }

    /// Standard normal, by the Box-Muller transform.
    pub fn normal(&mut self) -> f64 {
        radius(self.uniform()) * cosine(self.uniform())
    }
}

// `libm` keeps the last bit the same on every platform.
fn radius(uniform: f64) -> f64 {
    libm::sqrt(-2.0 * libm::log(uniform))
}

fn cosine(uniform: f64) -> f64 {
    libm::cos(std::f64::consts::TAU * uniform)
}

/// How many factors are drawn at once.
const BATCH: usize = 16;

/// Log-normal factors with mean 1.
#[derive(Clone)]
pub(crate) struct Noise {
    stream: Stream,
    /// The standard deviation of a factor's logarithm.
    spread: f64,
    factors: [f64; BATCH],
    /// How many of those have been used.
    used: usize,
}

impl Noise {
    pub fn new(stream: Stream, spread: f64) -> Noise {
        Noise { stream, spread, factors: [0.0; BATCH], used: BATCH }
    }

    #[inline]
    pub fn factor(&mut self) -> f64 {
        if self.used >= BATCH {
            self.draw_batch();
            self.used = 0;
        }
        self.used += 1;
        self.factors[self.used - 1]
    }

    /// Takes each step for a whole batch, so that the processor can overlap the slow functions' calls.
    #[inline(never)]
    fn draw_batch(&mut self) {
        let mut pairs = [(0.0, 0.0); BATCH];
        for pair in &mut pairs {
            *pair = (self.stream.uniform(), self.stream.uniform());
        }
        for (first, _) in &mut pairs {
            *first = radius(*first);
        }
        for (_, second) in &mut pairs {
            *second = cosine(*second);
        }
        for (index, (radius, cosine)) in pairs.iter().enumerate() {
            self.factors[index] =
                libm::exp(self.spread * (radius * cosine) - self.spread * self.spread / 2.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn factors_have_mean_one_and_the_given_spread() {
        let mut noise = Noise::new(Stream::named(1, "a", 2), 0.3);
        let factors: Vec<f64> = (0..20_000).map(|_| noise.factor()).collect();
        let mean = factors.iter().sum::<f64>() / 20_000.0;
        let variance = factors.iter().map(|f| (f.ln() + 0.045).powi(2)).sum::<f64>() / 20_000.0;
        assert!((mean - 1.0).abs() < 0.01 && (variance.sqrt() - 0.3).abs() < 0.01);
    }

    #[test]
    fn factors_follow_the_normal_draws_of_their_stream_across_batches() {
        let mut stream = Stream::named(1, "a", 2);
        let mut noise = Noise::new(stream.clone(), 0.5);
        for _ in 0..=3 * BATCH {
            assert_eq!(noise.factor(), libm::exp(0.5 * stream.normal() - 0.125));
        }
    }

    #[test]
    fn streams_depend_on_seed_and_entity_alone() {
        let first = |seed, entity| Stream::named(seed, "a", entity).uniform();
        assert_eq!(first(1, 2), first(1, 2));
        assert!(first(1, 2) != first(1, 3) && first(1, 2) != first(2, 2));
    }
}
