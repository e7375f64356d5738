//! Log-normal noise on times. A seeded run draws a dozen factors for each task, so they must be cheap.

use std::f64::consts::{SQRT_2, TAU};
use std::sync::LazyLock;

use super::{Stream, Time, mix};

/// How many factors are drawn at once, which lets the compiler use vector instructions.
const BATCH: usize = 32;

/// A draw picks one of this many equally likely slices of the normal distribution.
const SLICES: usize = 1 << 12;

/// The median of each slice. The outermost lie 3.7 standard deviations from the mean.
static NORMAL_QUANTILES: LazyLock<[f32; SLICES]> = LazyLock::new(|| {
    let (mut quantiles, mut z) = ([0.0; SLICES], 0.0);
    for slice in (0..SLICES / 2).rev() {
        let share = (slice as f64 + 0.5) / SLICES as f64;
        // Newton's method, from the neighbouring slice's answer.
        let mut step = f64::INFINITY;
        while step.abs() > 1e-4 {
            let density = libm::exp(-z * z / 2.0) / libm::sqrt(TAU);
            step = (libm::erfc(-z / SQRT_2) / 2.0 - share) / density;
            z -= step;
        }
        (quantiles[slice], quantiles[SLICES - 1 - slice]) = (z as f32, -z as f32);
    }
    quantiles
});

/// The exponential, as the 32nd power of its series at a 32nd of `x`. It only multiplies and adds, so every
/// platform gives the same bits.
#[inline]
fn exp(x: f32) -> f32 {
    let small = x / 32.0;
    let series = 1.0 + small * (1.0 + small * (0.5 + small * (1.0 / 6.0 + small * (1.0 / 24.0))));
    (0..5).fold(series, |power, _| power * power)
}

/// The factor at a quantile of the normal distribution.
#[inline]
fn log_normal(quantile: f32, spread: f32) -> f32 {
    exp(spread * (quantile - spread / 2.0))
}

/// Log-normal factors with mean 1.
#[derive(Clone)]
pub(crate) struct Noise {
    stream: Stream,
    /// The standard deviation of a factor's logarithm.
    spread: f32,
    factors: [f32; BATCH],
    /// How many of those have been used.
    used: usize,
}

impl Noise {
    pub fn new(stream: Stream, spread: f64) -> Noise {
        Noise { stream, spread: spread as f32, factors: [0.0; BATCH], used: BATCH }
    }

    #[inline]
    pub fn factor(&mut self) -> f64 {
        if self.used >= BATCH {
            self.draw_batch();
            self.used = 0;
        }
        self.used += 1;
        self.factors[self.used - 1].into()
    }

    /// The factor of one occasion under a seed, which no other draw affects.
    pub fn factor_of(seed: u64, occasion: u64, spread: f32) -> f64 {
        let bits = mix(mix(mix(0, seed), occasion), 0);
        log_normal(NORMAL_QUANTILES[(bits >> (u64::BITS - SLICES.ilog2())) as usize], spread).into()
    }

    #[inline(never)]
    fn draw_batch(&mut self) {
        let (quantiles, spread) = (&*NORMAL_QUANTILES, self.spread);
        for four in self.factors.as_chunks_mut::<4>().0 {
            let bits = self.stream.bits();
            for (position, factor) in four.iter_mut().enumerate() {
                *factor = quantiles[(bits >> (16 * position)) as usize % SLICES];
            }
        }
        for factor in &mut self.factors {
            *factor = log_normal(*factor, spread);
        }
    }
}

/// One time, with new noise at each draw.
#[derive(Clone)]
pub(crate) struct NoisyTime {
    times: [Time; BATCH],
    /// How many of those have been used.
    used: usize,
    mean: f64,
    noise: Noise,
}

impl NoisyTime {
    /// A draw is right to the picosecond up to an hour, which is far beyond any cost of a model.
    pub fn new(mean: Time, noise: Noise) -> NoisyTime {
        NoisyTime { times: [Time::ZERO; BATCH], used: BATCH, mean: mean.ps() as f64, noise }
    }

    #[inline(always)]
    pub fn draw(&mut self) -> Time {
        let Some(&time) = self.times.get(self.used) else { return self.draw_from_new_batch() };
        self.used += 1;
        time
    }

    #[inline(never)]
    fn draw_from_new_batch(&mut self) -> Time {
        // Adding 2^52 rounds a float to a whole number, and leaves that in its low bits. Unlike a cast, it vectorises.
        const ROUNDER: f64 = (1u64 << 52) as f64;
        self.noise.draw_batch();
        for (time, factor) in self.times.iter_mut().zip(self.noise.factors) {
            *time = Time((self.mean * f64::from(factor) + ROUNDER).to_bits() - ROUNDER.to_bits());
        }
        self.used = 1;
        self.times[0]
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
    fn a_noisy_time_is_its_mean_times_the_factors_to_the_nearest_picosecond() {
        for mean in [Time(7), Time::from_ns(350), Time::from_us(1_000_000)] {
            let mut noise = Noise::new(Stream::named(1, "a", 2), 1.0);
            let mut time = NoisyTime::new(mean, noise.clone());
            for _ in 0..100 {
                assert!((time.draw().ps() as f64 - mean.ps() as f64 * noise.factor()).abs() <= 0.5);
            }
        }
    }

    #[test]
    fn neighbouring_factors_are_independent() {
        let mut noise = Noise::new(Stream::named(1, "a", 2), 0.1);
        let deviations: Vec<f64> = (0..20_000).map(|_| (noise.factor() - 1.0) / 0.1).collect();
        for lag in [1, 2, 4, BATCH] {
            let products = deviations.iter().zip(&deviations[lag..]).map(|(one, other)| one * other);
            // The standard error of this correlation is 0.007.
            assert!((products.sum::<f64>() / 20_000.0).abs() < 0.03, "lag {lag}");
        }
    }

    #[test]
    fn each_quantile_has_its_share_of_the_distribution_below_it() {
        for (slice, &z) in NORMAL_QUANTILES.iter().enumerate() {
            let below = libm::erfc(-f64::from(z) / SQRT_2) / 2.0 * SLICES as f64;
            assert!((below - slice as f64 - 0.5).abs() < 1e-3, "slice {slice}");
        }
    }

    #[test]
    fn the_exponential_is_close_for_every_spread_that_a_model_may_have() {
        for (tenths, tolerance) in [(-20..=20, 1e-5), (-94..=54, 1e-3)] {
            for x in tenths.map(|tenths| f64::from(tenths) / 10.0) {
                assert!((f64::from(exp(x as f32)) / libm::exp(x) - 1.0).abs() < tolerance, "{x}");
            }
        }
    }
}
