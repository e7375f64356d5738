//! A bandwidth, as a model key holds it.

use serde_json::Value;

use super::KeyId;
use super::setting::{Context, Setting, text};
use crate::engine::units::{self, Dimension};
use crate::engine::{Hertz, Time};
use crate::error::unknown;

/// How fast bytes move: `20.6GB/s`, `50GiB/s`, `124B/cycle` or `64B/cycle@clock`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rate {
    pub bytes_per_second: u64,
    pub key: KeyId,
}

impl Rate {
    /// How long `bytes` take with nothing else in the way.
    #[inline]
    pub fn time(self, bytes: u64) -> Time {
        Hertz(self.bytes_per_second).time(bytes)
    }
}

impl Setting for Rate {
    const FORM: &'static str = "bandwidth";

    fn read(value: &Value, context: &Context) -> Result<Rate, String> {
        let text = text(value);
        let malformed = || format!("`{text}` is not a bandwidth, as in `20.6GB/s`, `50GiB/s` or `64B/cycle`");
        let (amount, period) = text.split_once('/').ok_or_else(malformed)?;
        let (number, unit) = amount.split_at(units::number_length(amount));
        // Units are read in any case, so `Gb` would pass for eight times what it says.
        if unit.trim().ends_with('b') && unit.chars().any(char::is_uppercase) {
            return Err(format!("`{text}` is in bits; give bytes per second, an eighth of it"));
        }
        // `400G` may be bits or bytes, and decimal or binary.
        if units::size_letter(unit.trim()).is_some() {
            return Err(malformed());
        }
        let (Ok(number), Ok((scale, Dimension::Number))) =
            (number.replace('_', "").parse::<f64>(), units::quantity(&format!("1{unit}")))
        else {
            return Err(malformed());
        };
        let (period, clock) = period.split_once('@').unwrap_or((period, "core"));
        let per_second = match (period.trim(), context.clocks.get(clock.trim())) {
            (_, None) => return Err(unknown("clock", clock, context.clocks.keys())),
            ("s", _) => 1,
            ("cycle", Some(clock)) => clock.0,
            _ => return Err(malformed()),
        };
        let rate = number * scale as f64 * per_second as f64;
        if !(1e3..=1e16).contains(&rate) {
            return Err(format!("a bandwidth is between 1KB/s and 10000TB/s, so not {text}"));
        }
        Ok(Rate { bytes_per_second: (rate + 0.5) as u64, key: context.key })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<u64, String> {
        let clocks = [("core", Hertz(2_000_000_000))].into();
        let context = Context { key: KeyId(0), spread: 0.0, range: 0..=0, clocks: &clocks };
        Rate::read(&text.into(), &context).map(|rate| rate.bytes_per_second)
    }

    #[test]
    fn rates_are_per_second_or_per_cycle() {
        let rates = ["20.6GB/s", "50 GiB/s", "12.5B/cycle"].map(read);
        assert_eq!(rates, [Ok(20_600_000_000), Ok(50 << 30), Ok(25_000_000_000)]);
    }

    #[test]
    fn bad_rates_name_the_cause() {
        for (text, cause) in [
            ("20GB", "not a bandwidth"),
            ("400G/s", "not a bandwidth"),
            ("0GB/s", "between"),
            ("400Gb/s", "bits"),
            ("1B/cycle@x", "clock"),
        ] {
            assert!(read(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
