//! Whether two sets of times differ, and how surely.
//!
//! Times are compared by their logarithms, so that a change is a ratio and swapping the sides
//! only inverts it.

use std::fmt;

use serde::Serialize;

use crate::engine::Time;

/// How sure a change must be for a verdict of faster or slower. At 95%, one comparison in twenty
/// would be a false alarm, and more where the times are far from normal.
const CERTAINTY: f64 = 0.98;

/// By how much the second set is slower than the first, in percent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Change {
    pub percent: f64,
    /// Its 95% interval; none where one run cannot give one.
    pub interval: Option<[f64; 2]>,
    /// Whether its wider interval, of [`CERTAINTY`], leaves out zero.
    is_certain: bool,
}

/// What a comparison concludes about the second side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It is surely faster, and by more than the threshold.
    Faster,
    /// It is surely slower, and by more than the threshold.
    Slower,
    /// Any difference is surely within the threshold.
    NoChange,
    /// The runs cannot tell whether the difference is within the threshold.
    Inconclusive,
}

impl Change {
    /// Estimates the change from pairs of runs that share a seed.
    pub fn paired(before: &[Time], after: &[Time]) -> Change {
        let ratios = Moments::of(before.iter().zip(after).map(|(&before, &after)| log(after) - log(before)));
        Change::new(ratios.mean, ratios.variance.map(|variance| (variance, ratios.count - 1.0)))
    }

    /// Estimates the change from unrelated runs, by Welch's method.
    pub fn unpaired(before: &[Time], after: &[Time]) -> Change {
        let [a, b] = [before, after].map(|times| Moments::of(times.iter().copied().map(log)));
        let error = a.variance.zip(b.variance).map(|(first, second)| {
            let spread = first * first / (a.count - 1.0) + second * second / (b.count - 1.0);
            (first + second, (first + second) * (first + second) / spread)
        });
        Change::new(b.mean - a.mean, error)
    }

    /// Estimates the change from one time on each side. Each of `errors` holds the standard deviation
    /// of that time's logarithm, and the number of other runs that it was estimated from.
    pub fn between(before: Time, after: Time, errors: [(f64, u32); 2]) -> Change {
        let variance = errors.iter().map(|(deviation, _)| deviation * deviation).sum();
        let freedom = errors[0].1.min(errors[1].1).saturating_sub(1);
        Change::new(log(after) - log(before), Some((variance, freedom.into())))
    }

    /// This change of one schedule, made as sure as the same change over `seeds` shows it to be. It is
    /// certain only if they call a change of over `threshold` percent in the same direction.
    pub fn judged_by(self, seeds: Change, threshold: f64) -> Change {
        let Change { percent, .. } = self;
        Change {
            percent,
            interval: seeds.interval.map(|[low, high]| [low.min(percent), high.max(percent)]),
            is_certain: seeds.is_certain && seeds.percent * percent.signum() > threshold,
        }
    }

    /// `error` is the variance of `mean` and its degrees of freedom.
    fn new(mean: f64, error: Option<(f64, f64)>) -> Change {
        let percent = |log| libm::expm1(log) * 100.0;
        let margin = |level| {
            error.map(|(variance, freedom)| student(freedom.max(1.0) as u32, level) * libm::sqrt(variance))
        };
        Change {
            percent: percent(mean),
            interval: margin(0.95).map(|margin| [percent(mean - margin), percent(mean + margin)]),
            is_certain: margin(CERTAINTY).is_some_and(|margin| mean.abs() > margin),
        }
    }

    /// The standard deviation of one pair's logarithmic change, if so many pairs gave this interval.
    pub fn deviation(&self, pairs: u32) -> f64 {
        let [low, high] = self.interval.unwrap_or_default().map(|percent| libm::log1p(percent / 100.0));
        (high - low) / 2.0 / student(pairs.max(2) - 1, 0.95) * libm::sqrt(pairs.into())
    }

    /// The verdict is faster or slower only if the change is certain, and beyond `threshold` percent.
    pub fn verdict(&self, threshold: f64) -> Verdict {
        match self.interval {
            _ if self.is_certain && self.percent > threshold => Verdict::Slower,
            _ if self.is_certain && self.percent < -threshold => Verdict::Faster,
            Some([low, high]) if -threshold <= low && high <= threshold => Verdict::NoChange,
            _ if self.percent == 0.0 => Verdict::NoChange,
            _ => Verdict::Inconclusive,
        }
    }
}

/// A change prints with its interval, as in `+3.02% (+2.80 to +3.24)`.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:+.2}%", self.percent)?;
        self.interval.map_or(Ok(()), |[low, high]| write!(f, " ({low:+.2} to {high:+.2})"))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["faster", "slower", "no change", "inconclusive"][*self as usize])
    }
}

/// The mean of some times. It is zero if there are none.
pub(crate) fn mean(times: &[Time]) -> Time {
    let total: u128 = times.iter().map(|time| u128::from(time.ps())).sum();
    Time::from_ps((total / times.len().max(1) as u128) as u64)
}

/// The standard deviation of the times' logarithms; zero if they are all the same.
pub(super) fn log_deviation(times: &[Time]) -> f64 {
    let Some(&first) = times.first() else { return 0.0 };
    let moments = Moments::of(times.iter().map(|&time| log(time) - log(first)));
    libm::sqrt(moments.variance.unwrap_or(0.0) * moments.count)
}

pub(super) fn log(time: Time) -> f64 {
    libm::log(time.ps().max(1) as f64)
}

struct Moments {
    count: f64,
    mean: f64,
    /// The variance of the mean, and not that of one value.
    variance: Option<f64>,
}

impl Moments {
    fn of(values: impl Iterator<Item = f64> + Clone) -> Moments {
        let count = values.clone().count() as f64;
        let mean = values.clone().sum::<f64>() / count.max(1.0);
        let squares: f64 = values.map(|value| (value - mean) * (value - mean)).sum();
        Moments { count, mean, variance: (count > 1.0).then(|| squares / (count - 1.0) / count) }
    }
}

/// The t that `level` of Student's distribution lies within. With t = √ν tan θ, the density of θ is
/// proportional to cos^(ν-1) θ, whose integral has a recurrence.
fn student(freedom: u32, level: f64) -> f64 {
    let within = |angle: f64| {
        let (sin, cos) = libm::sincos(angle);
        let (mut share, mut term) = match freedom % 2 {
            1 => (angle / std::f64::consts::FRAC_PI_2, sin * cos / std::f64::consts::FRAC_PI_2),
            _ => (0.0, sin),
        };
        for step in (freedom % 2 + 2..=freedom).step_by(2) {
            share += term;
            term *= cos * cos * f64::from(step - 1) / f64::from(step);
        }
        share
    };
    let (mut low, mut high) = (0.0, std::f64::consts::FRAC_PI_2);
    for _ in 0..48 {
        let middle = (low + high) / 2.0;
        *(if within(middle) < level { &mut low } else { &mut high }) = middle;
    }
    libm::sqrt(freedom.into()) * libm::tan(high)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Stream;

    #[test]
    fn quantiles_match_the_printed_table() {
        for (freedom, t) in [(1, 12.706), (2, 4.303), (3, 3.182), (10, 2.228), (29, 2.045), (1000, 1.962)] {
            assert!((student(freedom, 0.95) - t).abs() < 0.001, "{freedom}");
        }
        assert!((student(29, 0.98) - 2.462).abs() < 0.001);
    }

    #[test]
    fn intervals_hold_the_true_change_19_times_in_20() {
        let mut stream = Stream::named(1, "times", 0);
        let mut draw = |us: u64, spread| -> Vec<Time> {
            (0..6).map(|_| Time::from_us(us).scaled(libm::exp(spread * stream.normal()))).collect()
        };
        for method in [Change::paired, Change::unpaired] {
            let holds = |change: Change| change.interval.is_some_and(|[low, high]| low < 3.0 && 3.0 < high);
            let held = (0..2000).filter(|_| holds(method(&draw(100, 0.02), &draw(103, 0.05)))).count();
            assert!((1875..=1935).contains(&held), "{held}");
        }
    }

    #[test]
    fn a_verdict_needs_both_size_and_certainty() {
        // From a change and its standard error, over 30 seeds.
        let verdict = |percent: f64, error: f64| {
            Change::new(libm::log1p(percent / 100.0), Some((error * error / 1e4, 29.0))).verdict(2.0)
        };
        assert_eq!([verdict(3.0, 1.0), verdict(-3.0, 1.0)], [Verdict::Slower, Verdict::Faster]);
        assert_eq!([verdict(1.0, 0.25), verdict(0.1, 0.9)], [Verdict::NoChange; 2]);
        assert_eq!([verdict(4.7, 5.0), verdict(1.5, 0.5), verdict(3.0, 1.3)], [Verdict::Inconclusive; 3]);
        let once = |us| Change::paired(&[Time::from_us(100)], &[Time::from_us(us)]).verdict(2.0);
        assert_eq!([once(100), once(150)], [Verdict::NoChange, Verdict::Inconclusive]);
    }
}
