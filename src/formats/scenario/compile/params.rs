//! Parameters, with `-p` laid over them.

use std::collections::BTreeMap;

use crate::engine::units::Dimension;
use crate::error::{Error, Result, unknown};
use crate::formats::scenario::Scenario;
use crate::formats::scenario::file::Either;
use crate::formats::scenario::names::{self, Names};
use crate::io::{SourceSpan, SourceSpans};
use crate::workload::ProgramError;
use crate::workload::program::{MAX_RANKS, MAX_ROUNDS};

const RESERVED: [&str; 4] = ["rank", "round", "true", "false"];

struct Definition<'a> {
    text: &'a str,
    choices: &'a [String],
    place: SourceSpan,
    /// The file's own text, where `-p` replaced it.
    default: Option<&'a str>,
}

/// Binds every parameter as a constant. Returns `ranks` and `rounds`, which are among them.
pub(super) fn define(scenario: &Scenario, names: &mut Names, places: &mut SourceSpans) -> Result<(u32, u32)> {
    let file = &*scenario.file;
    let mut definitions = BTreeMap::new();
    let at = places.key(SourceSpan::ROOT, "params");
    names::check_count(file.params.len(), at).map_err(|error| places.error(at, error.cause()))?;
    for (name, param) in &file.params {
        let (value, choices) = match param {
            Either::Short(value) => (value, &[][..]),
            Either::Object(param) => (&param.value, &param.choices[..]),
        };
        definitions.insert(
            name.as_str(),
            Definition { text: &value.0, choices, place: places.key(at, name), default: None },
        );
    }
    for (name, value) in [("ranks", &file.ranks), ("rounds", &file.rounds)] {
        let (text, place) =
            (value.as_ref().map_or("1", |value| &value.0), places.key(SourceSpan::ROOT, name));
        if value.is_some() && text.trim() != name && definitions.contains_key(name) {
            return Err(places.error(place, format!("`{name}` is given both here and in `params`")));
        }
        definitions.entry(name).or_insert(Definition { text, choices: &[], place, default: None });
    }
    for (name, value) in &scenario.params {
        let Some(definition) = definitions.get_mut(name.as_str()) else {
            let is_meant =
                |key: &&str| *key == name || key.split_once('.').is_some_and(|(_, last)| last == name);
            let key = crate::model::keys().map(|key| key.name).find(is_meant);
            let hint = key.map(|key| format!(" (`{key}` is a model key, for `--set`)")).unwrap_or_default();
            let cause = unknown("parameter", name, definitions.keys()) + &hint;
            return Err(Error::new(format!("-p {name}={value}"), cause));
        };
        definition.default.get_or_insert(definition.text);
        definition.text = value;
    }
    evaluate(&definitions, names).map_err(|error| {
        let (place, cause) = (error.place(), error.cause());
        match definitions
            .iter()
            .find(|(_, definition)| definition.place == place && definition.default.is_some())
        {
            Some((name, definition)) => Error::new(format!("-p {name}={}", definition.text), cause),
            None => places.error(place, cause),
        }
    })
}

fn evaluate(definitions: &BTreeMap<&str, Definition>, names: &mut Names) -> Result<(u32, u32), ProgramError> {
    let mut parsed = BTreeMap::new();
    for (&name, &Definition { text, choices, place, .. }) in definitions {
        if RESERVED.contains(&name) {
            return Err(ProgramError::new(
                place,
                format!("`{name}` has a meaning of its own, and cannot be a parameter"),
            ));
        }
        let text = chosen(text, choices)
            .ok_or_else(|| ProgramError::new(place, unknown("choice", text, choices)))?;
        for choice in choices {
            if definitions.contains_key(choice.as_str()) {
                return Err(ProgramError::new(place, format!("`{choice}` is both a choice and a parameter")));
            } else if !names.is_bound(choice) {
                // A choice's value only has to differ from those of all other choices.
                names.constant(choice, names.len() as i64, Dimension::Number);
            }
        }
        parsed.insert(name, (names::parse(text, place)?, place));
    }
    let (mut ranks, mut rounds) = (1, 1);
    for (name, tree, place) in names::in_order(parsed)? {
        let (mut value, mut dimension) = names.infer(&tree, place)?;
        // An override keeps to the unit of its default, so that a wrong unit is reported at the `-p` flag.
        let default = definitions[name]
            .default
            .and_then(|text| names.infer(&names::parse(text, place).ok()?, place).ok());
        if let Some((default, unit)) = default
            && (unit == Dimension::Number) != (dimension == Dimension::Number)
            && default.constant() != Some(0)
        {
            (value, dimension) = (names.lower(&tree, unit, place)?, unit);
        }
        match name {
            "ranks" => ranks = value.within(&[], "`ranks`", 1..=MAX_RANKS.into())?,
            "rounds" => rounds = value.within(&[], "`rounds`", 1..=MAX_ROUNDS.into())?,
            _ => {}
        }
        names.constant(name, value.value(&[])?, dimension);
    }
    Ok((ranks as u32, rounds as u32))
}

/// A parameter's value, written as its `choices` write it if it has any. A boolean may be in any case.
fn chosen<'a>(text: &'a str, choices: &'a [String]) -> Option<&'a str> {
    let typed = text.trim();
    if choices.is_empty() || choices.iter().any(|choice| choice == typed) {
        return Some(text);
    }
    let is_boolean = typed.to_ascii_lowercase().parse::<bool>().is_ok();
    choices.iter().map(String::as_str).find(|choice| is_boolean && choice.eq_ignore_ascii_case(typed))
}
