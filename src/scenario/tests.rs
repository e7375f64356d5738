//! Random expressions and slices, against plain arithmetic.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::names::Names;
use super::{Dtype, View, syntax};
use crate::engine::Hertz;
use crate::engine::units::Dimension;
use crate::io::Place;

/// `x` is a variable, so that not everything is folded.
fn names() -> Names {
    let mut names = Names::new(Hertz(1_000_000_000));
    names.variable("x", Dimension::Number);
    names
}

/// In 128 bits, where nothing overflows.
fn reference(operator: &str, a: i128, b: i128) -> Option<i64> {
    let floor = |a: i128, b: i128| (a * b.signum()).checked_div_euclid(b.abs());
    let value = match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => floor(a, b)?,
        "%" => a - b * i128::from(i64::try_from(floor(a, b)?).ok()?),
        "<<" | ">>" if !(0..64).contains(&b) => return None,
        "<<" => a * (1 << b),
        ">>" => floor(a, 1 << b)?,
        "^" => a ^ b,
        _ => (a <= b).into(),
    };
    value.try_into().ok()
}

/// An expression, and its value where `x` is -7.
fn expressions() -> impl Strategy<Value = (String, Option<i64>)> {
    let numbers = prop_oneof![8 => 0..10i64, 1 => (0..63).prop_map(|bits| 1i64 << bits), 1 => Just(i64::MAX)];
    let leaves =
        prop_oneof![Just(("x".to_owned(), Some(-7))), numbers.prop_map(|n| (n.to_string(), Some(n)))];
    leaves.prop_recursive(5, 24, 2, |inner| {
        let operators = prop::sample::select(&["+", "-", "*", "/", "%", "<<", ">>", "^", "<="][..]);
        (inner.clone(), operators, inner).prop_map(|(a, operator, b)| {
            let value = a.1.zip(b.1).and_then(|(a, b)| reference(operator, a.into(), b.into()));
            (format!("({} {operator} {})", a.0, b.0), value)
        })
    })
}

/// The elements of a region of a 4 x 6 tensor.
fn elements(text: &str) -> Option<u64> {
    let (names, at) = (names(), Place::ROOT);
    let shape = ["4", "6"].map(|size| names.number(size, at).unwrap());
    let mut view = View::whole(0, Dtype::U8, &shape, &[], at).unwrap();
    let subscripts = names.subscripts(&syntax::reference(text).ok()?.subscripts, at).ok()?;
    view.slice(|| "t", &subscripts, &[1], at).ok().map(|()| view.elements())
}

const SOUP: &str = r"(x|[0-9]{1,20}|[-+*/%<>=!&|^(),.:?_e \[\]é²]|us|cycles|KiB|min\(|if\(){0,12}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_expression_has_its_exact_value_or_fails((text, value) in expressions()) {
        prop_assert_eq!(names().number(&text, Place::ROOT).unwrap().value(&[-7]).ok(), value);
    }

    #[test]
    fn a_slice_is_refused_unless_it_lies_inside(row in -2..6i64, start in -2..8i64, end in -2..8i64) {
        let is_inside = (0..4).contains(&row) && 0 <= start && start < end && end <= 6;
        prop_assert_eq!(elements(&format!("t[{row}, {start}:{end}]")), is_inside.then(|| (end - start) as u64));
    }

    #[test]
    fn any_text_is_read_or_refused(text in SOUP) {
        let time = |text: &str| names().time(text, Place::ROOT).and_then(|time| time.value(&[3])).ok();
        if let Some(value) = time(&text) {
            prop_assert_eq!(time(&format!("( {text} )")), Some(value));
        }
        let region = format!("t[{text}]");
        prop_assert!(elements(&region).is_none_or(|count| (1..=24).contains(&count)));
    }
}
