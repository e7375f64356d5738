//! Which numbers an element type can hold.

use super::Dtype;

/// How many units in the last place a result may differ by, since sums are taken in another order.
const TOLERANCE: f64 = 4.0;

impl Dtype {
    /// A floating-point type's fraction bits, least normal exponent and largest value. `f8` is E4M3.
    fn format(self) -> Option<(i32, i32, f64)> {
        match self {
            Dtype::F64 => Some((52, -1022, f64::MAX)),
            Dtype::F32 => Some((23, -126, f32::MAX.into())),
            Dtype::F16 => Some((10, -14, 65504.0)),
            Dtype::Bf16 => Some((7, -126, f32::from_bits(0x7f7f_0000).into())),
            Dtype::F8 => Some((3, -6, 448.0)),
            _ => None,
        }
    }

    /// The distance between the type's values near `value`; none for an integer type.
    fn spacing(self, value: f64) -> Option<f64> {
        self.format().map(|(bits, least, _)| libm::ldexp(1.0, libm::ilogb(value).clamp(least, 1023) - bits))
    }

    /// The nearest value of a floating-point type, ties to even. Integers truncate and wrap.
    pub fn round(self, value: f64) -> f64 {
        match self {
            Dtype::F64 => value,
            Dtype::F32 => (value as f32).into(),
            Dtype::I64 => value as i64 as f64,
            Dtype::I32 => (value as i64 as i32).into(),
            Dtype::I16 => (value as i64 as i16).into(),
            Dtype::I8 => (value as i64 as i8).into(),
            Dtype::U64 => value as i128 as u64 as f64,
            Dtype::U32 => (value as i64 as u32).into(),
            Dtype::U16 => (value as i64 as u16).into(),
            Dtype::U8 => (value as i64 as u8).into(),
            Dtype::F16 | Dtype::Bf16 | Dtype::F8 => {
                let step = self.spacing(value).unwrap_or(1.0);
                let rounded = (value / step).round_ties_even() * step;
                let overflows = self.format().is_some_and(|format| rounded.abs() > format.2);
                if overflows { f64::INFINITY.copysign(value) } else { rounded }
            }
        }
    }

    /// Whether a result passes for the expected value: integers exactly, others within rounding.
    pub fn is_close(self, found: f64, expected: f64) -> bool {
        let slack = self.spacing(expected).filter(|_| self.bytes() > 2 || expected.fract() != 0.0);
        let is_near = expected.is_finite() && (found - expected).abs() <= TOLERANCE * slack.unwrap_or(0.0);
        found == expected || is_near || (found.is_nan() && expected.is_nan())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_types_round_to_even_and_overflow() {
        let halves =
            [2049.0, 2051.0, 0.1, 65519.0, 65520.0, 3e-8, 2e-8, 0.0].map(|value| Dtype::F16.round(value));
        assert_eq!(
            halves,
            [2048.0, 2052.0, 1638.0 / 16384.0, 65504.0, f64::INFINITY, 2f64.powi(-24), 0.0, 0.0]
        );
        assert_eq!([257.0, 259.0].map(|value| Dtype::Bf16.round(value)), [256.0, 260.0]);
        assert_eq!([Dtype::I8.round(130.7), Dtype::U8.round(-1.0)], [-126.0, 255.0]);
        assert!(Dtype::F16.round(f64::NAN).is_nan());
    }

    #[test]
    fn only_rounding_is_forgiven() {
        assert!(Dtype::F32.is_close(Dtype::F32.round(0.1) * 3.0, Dtype::F32.round(0.3)));
        assert!(!Dtype::F32.is_close(1000.001, 1000.0) && !Dtype::Bf16.is_close(201.0, 200.0));
        assert!(!Dtype::I32.is_close(6.0, 5.0) && !Dtype::F32.is_close(f64::NAN, 0.0));
    }
}
