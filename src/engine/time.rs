//! Integer picoseconds, and clocks that convert cycles to them.

use std::fmt;
use std::ops::{Add, AddAssign, Mul, Sub};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const PS_PER_SECOND: u128 = 1_000_000_000_000;

/// An instant or a duration, in whole picoseconds.
///
/// Arithmetic saturates instead of wrapping, and a run that passes 53 days is refused.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct Time(pub(crate) u64);

impl Time {
    /// No time at all.
    pub const ZERO: Time = Time(0);
    /// Later than every event.
    pub(crate) const NEVER: Time = Time(u64::MAX);
    /// The latest instant of a run. Sums of times below it cannot saturate unnoticed.
    pub(crate) const LIMIT: Time = Time(1 << 62);

    /// A time in picoseconds.
    pub const fn from_ps(ps: u64) -> Time {
        Time(ps)
    }

    /// A time in nanoseconds.
    pub const fn from_ns(ns: u64) -> Time {
        Time(ns.saturating_mul(1_000))
    }

    /// A time in microseconds.
    pub const fn from_us(us: u64) -> Time {
        Time(us.saturating_mul(1_000_000))
    }

    /// This time in picoseconds.
    pub const fn ps(self) -> u64 {
        self.0
    }

    /// This time in nanoseconds.
    pub fn ns(self) -> f64 {
        self.0 as f64 / 1e3
    }

    /// This time in microseconds.
    pub fn us(self) -> f64 {
        self.0 as f64 / 1e6
    }

    #[inline]
    pub(crate) fn scaled(self, factor: f64) -> Time {
        Time((self.0 as f64 * factor + 0.5) as u64)
    }

    /// Cuts a very late time to just past the limit, so that the run is refused as too long and does not look hung.
    #[inline]
    pub(crate) fn within_reach(self) -> Time {
        self.min(Time(Time::LIMIT.0 + 1))
    }

    /// How far this prediction lies from a measurement, as a signed fraction of the measurement.
    pub(crate) fn error_from(self, measured: Time) -> f64 {
        if measured.0 == 0 { 0.0 } else { self.share_of(measured) - 1.0 }
    }

    /// This time as a fraction of `whole`; 0 when `whole` is empty.
    pub(crate) fn share_of(self, whole: Time) -> f64 {
        if whole.0 == 0 { 0.0 } else { self.0 as f64 / whole.0 as f64 }
    }
}

impl Add for Time {
    type Output = Time;
    #[inline]
    fn add(self, other: Time) -> Time {
        Time(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Time {
    #[inline]
    fn add_assign(&mut self, other: Time) {
        *self = *self + other;
    }
}

/// Floors at zero: recorded stamps can be a few nanoseconds out of order.
impl Sub for Time {
    type Output = Time;
    #[inline]
    fn sub(self, other: Time) -> Time {
        Time(self.0.saturating_sub(other.0))
    }
}

impl Mul<u64> for Time {
    type Output = Time;
    #[inline]
    fn mul(self, count: u64) -> Time {
        Time(self.0.saturating_mul(count))
    }
}

impl std::iter::Sum for Time {
    fn sum<I: Iterator<Item = Time>>(times: I) -> Time {
        times.fold(Time::ZERO, Add::add)
    }
}

/// Prints in the unit that a person would choose: `350 ns`, `956.98 us`, `25.40 ms`.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ps = self.0 as f64;
        f.pad(&match self.0 {
            0 => "0".to_owned(),
            1..10_000 => format!("{} ns", ps / 1e3),
            10_000..1_000_000 => format!("{:.0} ns", ps / 1e3),
            1_000_000..10_000_000_000 => format!("{:.2} us", ps / 1e6),
            10_000_000_000..10_000_000_000_000 => format!("{:.2} ms", ps / 1e9),
            _ => format!("{:.2} s", ps / 1e12),
        })
    }
}

/// A clock's frequency, above zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hertz(pub u64);

impl Hertz {
    /// The length of `cycles`, to the nearest picosecond.
    pub fn time(self, cycles: u64) -> Time {
        // A division in 128 bits is a slow call, and few lengths need one.
        if let Some(scaled) =
            cycles.checked_mul(PS_PER_SECOND as u64).and_then(|ps| ps.checked_add(self.0 / 2))
        {
            return Time(scaled / self.0);
        }
        let hertz = u128::from(self.0);
        let ps = (u128::from(cycles) * PS_PER_SECOND + hertz / 2) / hertz;
        Time(u64::try_from(ps).unwrap_or(u64::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cycles_round_to_the_nearest_picosecond() {
        assert_eq!(Hertz(1_800_000_000).time(1800), Time::from_us(1));
        assert_eq!(Hertz(1_850_000_000).time(1), Time(541));
        assert_eq!(Hertz(1_850_000_000).time(1_850_000_001), Time(1_000_000_000_541));
    }

    #[test]
    fn times_print_in_a_readable_unit() {
        let shown = [0, 540, 350_000, 956_980_000, 25_400_000_000].map(|ps| Time(ps).to_string());
        assert_eq!(shown, ["0", "0.54 ns", "350 ns", "956.98 us", "25.40 ms"]);
    }
}
