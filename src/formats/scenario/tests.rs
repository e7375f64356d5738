//! Random expressions and slices, against plain arithmetic.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::names::Names;
use super::syntax;
use crate::engine::Hertz;
use crate::engine::units::Dimension;
use crate::io::SourceSpan;
use crate::workload::program::Operations;
use crate::workload::{Dtype, View};

/// `x` and `y` are variables, so that not everything is folded.
fn names() -> Names {
    let mut names = Names::new(Hertz(1_000_000_000));
    names.variable("x", Dimension::Number);
    names.variable("y", Dimension::Number);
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
        "&" => a & b,
        "==" => (a == b).into(),
        _ => (a <= b).into(),
    };
    value.try_into().ok()
}

/// An expression, and its value where `x` is -7 and `y` is 5.
fn expressions() -> impl Strategy<Value = (String, Option<i64>)> {
    let numbers = prop_oneof![8 => 0..10i64, 1 => (0..63).prop_map(|bits| 1i64 << bits), 1 => Just(i64::MAX)];
    let leaves = prop_oneof![
        Just(("x".to_owned(), Some(-7))),
        Just(("y".to_owned(), Some(5))),
        numbers.prop_map(|n| (n.to_string(), Some(n)))
    ];
    leaves.prop_recursive(5, 24, 2, |inner| {
        let operators =
            prop::sample::select(&["+", "-", "*", "/", "%", "<<", ">>", "^", "&", "==", "<="][..]);
        (inner.clone(), operators, inner).prop_map(|(a, operator, b)| {
            let value = a.1.zip(b.1).and_then(|(a, b)| reference(operator, a.into(), b.into()));
            (format!("({} {operator} {})", a.0, b.0), value)
        })
    })
}

/// The elements of a region of a 4 x 6 tensor.
fn elements(text: &str) -> Option<u64> {
    let (names, at) = (names(), SourceSpan::ROOT);
    let shape = ["4", "6"].map(|size| names.number(size, at).unwrap());
    let mut view = View::whole(0, Dtype::U8, &shape, &[], at).unwrap();
    let subscripts = names.subscripts(&syntax::reference(text).ok()?.subscripts, at).ok()?;
    view.slice(|| "t", &subscripts, &[1, 0], at).ok().map(|()| view.elements())
}

const SOUP: &str = r"(x|[0-9]{1,20}|[-+*/%<>=!&|^(),.:?_e \[\]é²]|us|cycles|KiB|min\(|if\(){0,12}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_expression_has_its_exact_value_or_fails((text, value) in expressions()) {
        prop_assert_eq!(names().number(&text, SourceSpan::ROOT).unwrap().value(&[-7, 5]).ok(), value);
    }

    #[test]
    fn a_run_of_operations_is_exact_however_it_is_simplified(
        x in prop_oneof![-9..9i64, any::<i64>(), Just(i64::MAX / 2)],
        steps in prop::collection::vec((prop::sample::select(&["+", "-", "*", "/", "%", "&", ">>"][..]), prop::sample::select(&["y", "0", "1", "2", "3", "8", "20", "4294967296"][..])), 1..7),
    ) {
        let (mut text, mut value) = ("x".to_owned(), Ok(x));
        for (operator, operand) in steps {
            let b = operand.parse().unwrap_or(5);
            text = format!("({text} {operator} {operand})");
            value = value.and_then(|a| reference(operator, a.into(), b).ok_or(b == 0));
        }
        let found = names().number(&text, SourceSpan::ROOT).unwrap().value(&[x, 5]);
        prop_assert_eq!(found.map_err(|error| error.cause() == "division by zero"), value);
    }

    #[test]
    fn a_slice_is_refused_unless_it_lies_inside(row in -2..6i64, start in -2..8i64, end in -2..8i64) {
        let is_inside = (0..4).contains(&row) && 0 <= start && start < end && end <= 6;
        prop_assert_eq!(elements(&format!("t[{row}, {start}:{end}]")), is_inside.then(|| (end - start) as u64));
    }

    #[test]
    fn any_text_is_read_or_refused(text in SOUP) {
        let time = |text: &str| names().time(text, SourceSpan::ROOT).and_then(|time| time.value(&[3, 0])).ok();
        if let Some(value) = time(&text) {
            prop_assert_eq!(time(&format!("( {text} )")), Some(value));
        }
        let region = format!("t[{text}]");
        prop_assert!(elements(&region).is_none_or(|count| (1..=24).contains(&count)));
    }
}

#[test]
fn a_program_counts_its_records_and_the_steps_that_it_is_sure_to_take() {
    let text = r#"{ "version": 1, "ranks": 2, "kernels": { "k": { "on": "aic", "time": "1us" } }, "program": [
        { "for": "i", "from": 2, "to": 12, "do": [
            { "for": "j", "to": 3, "do": [{ "submit": "k" }, { "submit": "k", "when": "j" }] },
            { "for": "j", "to": "i", "do": [{ "submit": "k" }] },
            { "if": "i", "do": [{ "submit": "k" }], "else": [{ "submit": "k" }] },
            { "dummy": "d" } ] },
        { "for": "i", "to": -1, "do": [{ "submit": "k" }] },
        { "submit": "k" } ] }"#;
    let scenario = super::Scenario::parse("test", text).unwrap();
    let program = scenario.compile(&scenario.model().unwrap()).unwrap();
    // A kernel with no predicate is a task and a row. The second inner loop runs 2 + ... + 11 times.
    let records = 2 * (10 * (3 * (2 + 1) + 2 + 1) + 65 * 2 + 2);
    assert_eq!([records - 1, records].map(|limit| program.has_more_records_than(limit)), [true, false]);
    let Operations::Scripted { script, .. } = &program.operations else { panic!("a scenario has a script") };
    assert_eq!(script.code.at_least(|_| 1), 10 * (3 * 2 + 1) + 1);
}
