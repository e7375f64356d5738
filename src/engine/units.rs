//! Exact reading and printing of numbers with units, such as `2.5us` and `64KiB`.

use super::Time;

/// What a unit measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dimension {
    /// A count, or a size in bytes.
    Number,
    /// Picoseconds.
    Time,
    Cycles,
    Hertz,
}

const UNITS: &[(&str, Dimension, u64)] = &[
    ("", Dimension::Number, 1),
    ("B", Dimension::Number, 1),
    ("KiB", Dimension::Number, 1 << 10),
    ("MiB", Dimension::Number, 1 << 20),
    ("GiB", Dimension::Number, 1 << 30),
    ("TiB", Dimension::Number, 1 << 40),
    ("KB", Dimension::Number, 1_000),
    ("MB", Dimension::Number, 1_000_000),
    ("GB", Dimension::Number, 1_000_000_000),
    ("TB", Dimension::Number, 1_000_000_000_000),
    ("ps", Dimension::Time, 1),
    ("ns", Dimension::Time, 1_000),
    ("us", Dimension::Time, 1_000_000),
    ("\u{b5}s", Dimension::Time, 1_000_000),
    ("\u{3bc}s", Dimension::Time, 1_000_000),
    ("ms", Dimension::Time, 1_000_000_000),
    ("s", Dimension::Time, 1_000_000_000_000),
    ("cycle", Dimension::Cycles, 1),
    ("cycles", Dimension::Cycles, 1),
    ("Hz", Dimension::Hertz, 1),
    ("kHz", Dimension::Hertz, 1_000),
    ("MHz", Dimension::Hertz, 1_000_000),
    ("GHz", Dimension::Hertz, 1_000_000_000),
];

/// Sizes as nccl-tests writes them: `8M` is 8 MiB.
const SIZE_LETTERS: [(&str, &str); 4] = [("K", "KiB"), ("M", "MiB"), ("G", "GiB"), ("T", "TiB")];

/// The unit that a single letter stands for, as `M` does for `MiB`.
pub(crate) fn size_letter(name: &str) -> Option<&'static str> {
    SIZE_LETTERS.iter().find(|(letter, _)| letter.eq_ignore_ascii_case(name)).map(|&(_, unit)| unit)
}

fn unit(name: &str) -> Option<(Dimension, u64)> {
    let name = size_letter(name).unwrap_or(name);
    let found = UNITS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name));
    found.map(|&(_, dimension, scale)| (dimension, scale))
}

/// Whether a word is a unit even with a space before it. A size's single letter is not.
pub(crate) fn is_unit(name: &str) -> bool {
    !name.is_empty() && size_letter(name).is_none() && unit(name).is_some()
}

/// How many bytes at the start of `text` are a decimal number, exponent included.
pub(crate) fn number_length(text: &str) -> usize {
    let digits = |from: usize, extra: &[u8]| {
        from + text.bytes().skip(from).take_while(|b| b.is_ascii_digit() || extra.contains(b)).count()
    };
    let end = digits(0, b"._");
    let exponent = match text.as_bytes()[end..] {
        [b'e' | b'E', b'+' | b'-', ..] => end + 2,
        [b'e' | b'E', ..] => end + 1,
        _ => return end,
    };
    Some(digits(exponent, b"")).filter(|&past| past > exponent).unwrap_or(end)
}

/// Reads a number and its unit without floating point. Only times and sizes with a unit round.
pub(crate) fn quantity(text: &str) -> Result<(u64, Dimension), String> {
    let text = text.trim();
    if text.starts_with('-') {
        return Err(format!("`{text}` is negative"));
    }
    let (number, name) = text.split_at(number_length(text));
    let number = number.replace('_', "");
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((&number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let (Ok(digits), Ok(exponent)) = (format!("{whole}{fraction}").parse::<u128>(), exponent.parse::<i16>())
    else {
        return Err(format!("`{text}` is not a number"));
    };
    let (dimension, scale) = unit(name.trim()).ok_or_else(|| {
        format!(
            "unknown unit `{}`; use ps, ns, us, ms, s, cycles, B, KiB, MiB, GiB, KB, MB or GB",
            name.trim()
        )
    })?;
    let too_large = || format!("`{text}` is too large for a 64-bit integer");
    let shift = i64::from(exponent) - fraction.len() as i64;
    let power =
        10u128.checked_pow(shift.unsigned_abs() as u32).ok_or_else(|| format!("`{text}` is out of range"))?;
    let scaled = digits.checked_mul(scale.into()).ok_or_else(too_large)?;
    let value = if shift >= 0 {
        scaled.checked_mul(power).ok_or_else(too_large)?
    } else if scaled % power != 0 && scale == 1 && dimension != Dimension::Time {
        return Err(format!("`{text}` is not a whole number"));
    } else {
        scaled.saturating_add(power / 2) / power
    };
    let value = i64::try_from(value).map_err(|_| too_large())?;
    Ok((value as u64, dimension))
}

/// Reads a time with its unit. Zero needs none.
pub(crate) fn time(text: &str) -> Result<Time, String> {
    match quantity(text)? {
        (ps, Dimension::Time) | (ps @ 0, _) => Ok(Time(ps)),
        _ => Err(format!("`{}` needs a time unit, as in `2.5us`", text.trim())),
    }
}

/// A time that [`time`] reads back exactly.
pub(crate) fn exact_time(time: Time) -> String {
    let (scale, places, name) = if time.0 >= 1_000_000 { (1_000_000, 6, "us") } else { (1_000, 3, "ns") };
    let text = format!("{}.{:0places$}", time.0 / scale, time.0 % scale);
    format!("{}{name}", text.trim_end_matches('0').trim_end_matches('.'))
}

fn size_unit(fits: impl Fn(u64) -> bool) -> (u64, &'static str) {
    let units = [(1 << 40, "TiB"), (1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    units.into_iter().find(|&(scale, _)| fits(scale)).unwrap_or((1, "B"))
}

/// A size for people: `64 KiB`, `63.6 MiB`.
pub(crate) fn size(bytes: u64) -> String {
    let (scale, name) = size_unit(|scale| bytes >= scale);
    let places = usize::from(!bytes.is_multiple_of(scale));
    format!("{:.places$} {name}", bytes as f64 / scale as f64)
}

/// A size that [`quantity`] reads back exactly.
pub(crate) fn exact_size(bytes: u64) -> String {
    let (scale, name) = size_unit(|scale| bytes >= scale && bytes.is_multiple_of(scale));
    format!("{}{name}", bytes / scale)
}

/// A count with thousands separators.
pub(crate) fn count(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

/// `1 task`, `1,280 tasks`.
pub(crate) fn counted(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_exact() {
        assert_eq!(quantity("2.5us"), Ok((2_500_000, Dimension::Time)));
        assert_eq!(quantity(" 64 kib "), Ok((65_536, Dimension::Number)));
        for (text, bytes) in [("512K", 512 << 10), ("8m", 8 << 20), ("1.5G", 3 << 29), ("2T", 2 << 40)] {
            assert_eq!(quantity(text), Ok((bytes, Dimension::Number)));
        }
        assert_eq!(quantity("8MB"), Ok((8_000_000, Dimension::Number)));
        assert_eq!(quantity("1e6"), Ok((1_000_000, Dimension::Number)));
        assert_eq!(quantity("1.85GHz"), Ok((1_850_000_000, Dimension::Hertz)));
        assert_eq!(quantity("1_800cycles"), Ok((1800, Dimension::Cycles)));
    }

    #[test]
    fn bad_quantities_name_the_cause() {
        for (text, cause) in [
            ("1.5", "whole"),
            ("1e30", "too large"),
            ("1e999", "out of range"),
            ("3 parsecs", "unknown unit"),
            ("-1", "negative"),
            ("1.2.3", "not a number"),
            ("", "not a number"),
        ] {
            assert!(quantity(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn exact_forms_read_back() {
        for ps in [0, 1, 20_000, 1_000_000, 956_980_001, 10_000_000] {
            assert_eq!(time(&exact_time(Time(ps))), Ok(Time(ps)));
        }
        assert_eq!([exact_size(3 << 20), exact_size(1025)], ["3MiB", "1025B"]);
        assert_eq!([size(1536), count(1_065_792)], ["1.5 KiB", "1,065,792"]);
    }
}
