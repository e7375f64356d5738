//! How far each cost may be from its value. docs/uncertainty.md gives the evidence for the factors here.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::key::Reader;
use super::setting::{Setting, text};
use super::{Basis, Cost, Cycles, Entry, LONGEST_COST, Model, OrchestratorCosts, Origin, Rate};
use crate::engine::Time;
use crate::engine::units::exact_time;
use crate::error::Result;

/// An assumed time lies within this factor of its value, either way.
pub(crate) const ASSUMED_TIME: f64 = 4.0;
/// The same for an assumed bandwidth or count of cycles, which a rating usually bounds.
const ASSUMED_THROUGHPUT: f64 = 2.0;
/// The same for a time that was published or derived, and has no interval.
const PUBLISHED_TIME: f64 = 1.5;
/// The same for such a bandwidth or count of cycles.
const PUBLISHED_THROUGHPUT: f64 = 1.2;
/// An interval that was fitted on another set-up is widened by this factor at each end.
const OTHER_SET_UP: f64 = 1.5;
/// A cost that was taken on another chip is at least this unsure.
const OTHER_CHIP: f64 = 2.0;

/// Whether a run is of the set-up that its model's costs were fitted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SetUp {
    /// Nothing that is known of the run differs from the fitted ones.
    Same,
    /// Nothing says that it is, or it has another profiler level.
    Unknown,
    /// The runtime behaved otherwise than in the fitted runs, as it does under the PMU.
    Other,
}

/// Why a cost has the range that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grounds {
    Stated,
    Fitted,
    FittedElsewhere,
    Published,
    Borrowed,
    Assumed,
}

/// The kinds of key that are costs.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Time,
    Bandwidth,
    Cycles,
}

/// A cost as numbers that grow as it gets slower: picoseconds, seconds for each byte, or three counts of
/// cycles.
type Amount = [f64; 3];

/// A cost's value, and the fastest and the slowest that it may really be.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CostRange {
    pub key: &'static str,
    pub grounds: Grounds,
    form: Form,
    value: Amount,
    fastest: Amount,
    slowest: Amount,
}

impl Form {
    fn of(key: &str) -> Option<(&'static str, Form)> {
        let key = super::keys().find(|known| known.name == key)?;
        let forms = [(Cost::FORM, Form::Time), (Rate::FORM, Form::Bandwidth), (Cycles::FORM, Form::Cycles)];
        forms.into_iter().find(|(name, _)| *name == key.form).map(|(_, form)| (key.name, form))
    }

    fn read(self, value: &Value, reader: &Reader) -> Result<Amount, String> {
        // An interval holds its ends as text, also where they are lists.
        let value = &value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value.clone());
        Ok(match self {
            Form::Time => [reader.parse::<Cost>(value)?.mean.ps() as f64, 0.0, 0.0],
            Form::Bandwidth => [1.0 / reader.parse::<Rate>(value)?.bytes_per_second as f64, 0.0, 0.0],
            Form::Cycles => {
                let Cycles { head, slope, tail, .. } = reader.parse(value)?;
                [head, slope, tail].map(|cycles| cycles as f64)
            }
        })
    }

    /// The nearest value of three digits that a model accepts, so that what is tried is what is printed.
    fn write(self, amount: Amount) -> Value {
        match self {
            Form::Time => exact_time(Time::from_ps(three_digits(amount[0]) as u64).min(LONGEST_COST)).into(),
            Form::Bandwidth => format!("{}GB/s", three_digits((1e-9 / amount[0]).clamp(1e-5, 1e6))).into(),
            Form::Cycles => json!(amount.map(|cycles| (cycles + 0.5) as u16)),
        }
    }
}

impl CostRange {
    /// The value at `position`, where -1 is the fastest end, 0 the model's own and 1 the slowest end. It is
    /// then made `factor` times as slow, if it is a time.
    pub fn at(&self, position: f64, factor: f64) -> Value {
        let factor = if self.form == Form::Time { factor } else { 1.0 };
        self.form.write(self.amount_at(position).map(|amount| amount * factor))
    }

    /// The value at `position`, as `--set` takes it.
    pub fn text_at(&self, position: f64) -> String {
        text(&self.at(position, 1.0))
    }

    /// A range spans equal ratios in equal steps, unless it reaches zero.
    fn amount_at(&self, position: f64) -> Amount {
        let end = if position < 0.0 { self.fastest } else { self.slowest };
        std::array::from_fn(|index| match (self.value[index], end[index]) {
            (value, end) if value > 0.0 && end > 0.0 => value * libm::pow(end / value, position.abs()),
            (value, end) => (value + (end - value) * position.abs()).max(0.0),
        })
    }

    /// Whether the model has it as zero, so that no run notes it as paid.
    pub fn is_free(&self) -> bool {
        self.value == Amount::default()
    }

    /// The range that holds both, if both are of one value.
    pub fn shared_with(&self, other: &CostRange) -> Option<CostRange> {
        (self.value == other.value).then(|| self.clone().holding(other.fastest).holding(other.slowest))
    }

    fn holding(mut self, amount: Amount) -> CostRange {
        for (index, amount) in amount.into_iter().enumerate() {
            self.fastest[index] = self.fastest[index].min(amount);
            self.slowest[index] = self.slowest[index].max(amount);
        }
        self
    }

    fn widened(self, factor: f64, grounds: Grounds) -> CostRange {
        let (fastest, slowest) = (self.fastest.map(|end| end / factor), self.slowest.map(|end| end * factor));
        CostRange { fastest, slowest, grounds, ..self }
    }
}

pub(crate) fn three_digits(number: f64) -> f64 {
    format!("{number:.2e}").parse().unwrap_or(number)
}

impl Model {
    /// The range of every cost that is not exactly known, in the order of the keys' names.
    pub(crate) fn cost_ranges(&self, set_up: SetUp) -> Result<Vec<CostRange>> {
        let reader = Reader::new(&self.file, &self.entries)?;
        let ranges = self.entries().filter_map(|(key, entry)| self.range_of(key, entry, set_up, &reader));
        Ok(ranges.filter(|range| range.fastest != range.slowest).collect())
    }

    fn range_of(&self, key: &str, entry: &Entry, set_up: SetUp, reader: &Reader) -> Option<CostRange> {
        let (key, form) = Form::of(key)?;
        let value = form.read(&entry.value, reader).ok()?;
        let exact = CostRange { key, grounds: Grounds::Stated, form, value, fastest: value, slowest: value };
        let between = |[first, second]: [Value; 2]| {
            let [first, second] = [form.read(&first, reader).ok()?, form.read(&second, reader).ok()?];
            Some(exact.clone().holding(first).holding(second))
        };
        if let Some(ends) = &entry.range {
            return between(ends.clone());
        }
        let fitted = entry.interval.clone().and_then(|ends| between(ends.map(Value::from)));
        // What the user gives on the command line is the question that is asked.
        if fitted.is_none() && matches!(&entry.origin, Origin::Flag(flag) if !flag.is_empty()) {
            return None;
        }
        let is_borrowed = !self.borrowed(&[key]).iter().all(|(_, keys)| !keys.contains(&key));
        // A built-in cost that the user's own calibration left standing was not fitted on the user's set-up.
        let is_own = set_up == SetUp::Same && (!entry.is_built_in || !self.is_calibrated_by_user());
        let by_form = |time, throughput| if form == Form::Time { time } else { throughput };
        let (range, factor, grounds) = match (fitted, entry.basis) {
            (None, Basis::Assumed) => (exact, by_form(ASSUMED_TIME, ASSUMED_THROUGHPUT), Grounds::Assumed),
            (fitted, _) if is_borrowed => (fitted.unwrap_or(exact), OTHER_CHIP, Grounds::Borrowed),
            (None, _) => (exact, by_form(PUBLISHED_TIME, PUBLISHED_THROUGHPUT), Grounds::Published),
            (Some(fitted), _) if is_own => (fitted, 1.0, Grounds::Fitted),
            (Some(fitted), _) => (fitted, OTHER_SET_UP, Grounds::FittedElsewhere),
        };
        Some(range.widened(factor, grounds))
    }

    /// This model as if its file gave other values for some costs. They keep their noise, and unlike a `set`
    /// they do not move recorded submits, whose times are known whatever their parts cost.
    pub(crate) fn with_costs(&self, costs: &[(&'static str, Value)]) -> Result<Model> {
        let changed = |entries: &BTreeMap<String, Entry>| {
            let mut entries = entries.clone();
            for (key, value) in costs {
                entries
                    .get_mut(*key)
                    .into_iter()
                    .for_each(|entry| (entry.value, entry.range) = (value.clone(), None));
            }
            entries
        };
        let mut model = Model::resolve(self.file.clone(), changed(&self.entries))?;
        if let Some(filed) = &self.filed_entries {
            model.orchestrator_as_filed =
                OrchestratorCosts::read(&Reader::new(&self.file, &changed(filed))?)?;
        }
        Ok(model)
    }

    /// Refuses a stated range that is not of a cost, or does not hold its value.
    pub(super) fn check_ranges(&self) -> Result<()> {
        for (key, entry) in self.entries() {
            let Some([first, second]) = &entry.range else { continue };
            let Some((_, form)) = Form::of(key) else {
                return Err(self.error(key, "only a time, a bandwidth or a count of cycles has a `range`"));
            };
            let reader = Reader::new(&self.file, &self.entries)?;
            let read = |value| {
                form.read(value, &reader).map_err(|cause| self.error(key, format!("in its `range`: {cause}")))
            };
            let (value, low, high) = (read(&entry.value)?, read(first)?, read(second)?);
            if (0..3).any(|at| value[at] < low[at].min(high[at]) || value[at] > low[at].max(high[at])) {
                let [value, first, second] = [&entry.value, first, second].map(text);
                return Err(
                    self.error(key, format!("its `range`, {first} to {second}, does not hold {value}"))
                );
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ends of a key's range, if it is given as `entry` in a file that extends `ideal`.
    fn ends(key: &str, entry: Value, set_up: SetUp) -> Result<Option<[String; 2]>> {
        let (section, name) = key.split_once('.').unwrap();
        let folder = tempfile::tempdir().unwrap();
        let file = json!({ "version": 1, "extends": "ideal", section: { name: entry } });
        std::fs::write(folder.path().join("m.json"), file.to_string()).unwrap();
        let ranges = Model::load_from("m.json", folder.path())?.cost_ranges(set_up)?;
        Ok(ranges
            .iter()
            .find(|range| range.key == key)
            .map(|range| [-1.0, 1.0].map(|end| range.text_at(end))))
    }

    #[test]
    fn each_kind_of_cost_has_its_stated_range() {
        let fitted = json!({ "value": "1us", "basis": "measured", "interval": ["900ns", "1.2us"] });
        for (key, entry, set_up, expected) in [
            ("cores.start", json!("1us"), SetUp::Same, ["250ns", "4us"]),
            ("cores.start", json!({ "value": "3us", "basis": "nominal" }), SetUp::Same, ["2us", "4.5us"]),
            ("cores.start", fitted.clone(), SetUp::Same, ["900ns", "1.2us"]),
            ("cores.start", fitted, SetUp::Other, ["600ns", "1.8us"]),
            ("cores.start", json!({ "value": 0, "range": [0, "7ns"] }), SetUp::Other, ["0ns", "7ns"]),
            ("memory.hbm", json!("100GB/s"), SetUp::Same, ["200GB/s", "50GB/s"]),
            ("compute.add", json!([10, 2, 0]), SetUp::Same, ["[5,1,0]", "[20,4,0]"]),
        ] {
            assert_eq!(ends(key, entry, set_up).unwrap().unwrap(), expected, "{key}");
        }
    }

    #[test]
    fn zero_a_flag_and_a_range_of_one_value_are_exact() {
        assert_eq!(ends("cores.start", json!(0), SetUp::Other), Ok(None));
        let pinned = json!({ "value": "1us", "range": ["1us", "1000ns"] });
        assert_eq!(ends("cores.start", pinned, SetUp::Other), Ok(None));
        let flagged = Model::load("a2a3").unwrap().set("cores.start", "1us").unwrap();
        assert!(flagged.cost_ranges(SetUp::Other).unwrap().iter().all(|range| range.key != "cores.start"));
    }

    #[test]
    fn a_bad_range_names_its_place_and_cause() {
        for (key, entry, cause) in [
            ("cores.start", json!({ "value": "1us", "range": ["2us", "3us"] }), "does not hold 1us"),
            ("cores.start", json!({ "value": "1us", "range": ["1GB/s", "3us"] }), "in its `range`"),
            ("cores.clusters", json!({ "value": 2, "range": [1, 3] }), "only a time"),
        ] {
            let error = ends(key, entry, SetUp::Same).unwrap_err().to_string();
            assert!(error.contains("m.json:1:") && error.contains(cause), "{error}");
        }
    }
}
