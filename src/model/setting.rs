//! The kinds of value that a model key can hold.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::Value;

use super::KeyId;
use crate::engine::units::{self, Dimension};
use crate::engine::{Hertz, Time};
use crate::error::unknown;
use crate::trace::RINGS;

/// No single step of a runtime takes this long, and sums of such costs stay far from overflow.
pub(crate) const LONGEST_COST: Time = Time::from_us(100_000_000);

/// What a value may need besides its own text.
pub(super) struct Context<'a> {
    pub key: KeyId,
    pub spread: f64,
    pub range: RangeInclusive<u64>,
    pub clocks: &'a BTreeMap<&'a str, Hertz>,
}

pub(super) trait Setting: Sized {
    const FORM: &'static str;

    fn read(value: &Value, context: &Context) -> Result<Self, String>;

    /// The value of a key that the model leaves out, where it may.
    fn absent() -> Option<Self> {
        None
    }
}

/// A JSON string's contents, or any other value as it is written.
pub(super) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned())
}

/// The time that something takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cost {
    pub mean: Time,
    /// The standard deviation of its logarithm, in runs with noise.
    pub spread: f32,
    pub key: KeyId,
}

impl Setting for Cost {
    const FORM: &'static str = "time";

    fn read(value: &Value, context: &Context) -> Result<Cost, String> {
        let text = text(value);
        let (amount, clock) = text.split_once('@').unwrap_or((&text, "core"));
        let mean = match (units::quantity(amount)?, context.clocks.get(clock.trim())) {
            (_, None) => return Err(unknown("clock", clock, context.clocks.keys())),
            ((cycles, Dimension::Cycles), Some(clock)) => clock.time(cycles),
            _ => units::time(amount)?,
        };
        if mean > LONGEST_COST {
            return Err(format!("a cost is at most {LONGEST_COST}, so not {text}"));
        }
        Ok(Cost { mean, spread: context.spread as f32, key: context.key })
    }
}

impl Setting for u64 {
    const FORM: &'static str = "count or size";

    fn read(value: &Value, context: &Context) -> Result<u64, String> {
        let (low, high) = (context.range.start(), context.range.end());
        match units::quantity(&text(value))? {
            (count, Dimension::Number) if context.range.contains(&count) => Ok(count),
            (count, Dimension::Number) => Err(format!("{count} is not between {low} and {high}")),
            _ => Err(format!("`{}` is not a count or a size", text(value))),
        }
    }
}

impl Setting for u32 {
    const FORM: &'static str = "count";

    fn read(value: &Value, context: &Context) -> Result<u32, String> {
        let count = u64::read(value, context)?;
        u32::try_from(count).map_err(|_| format!("{count} is too large"))
    }
}

impl Setting for f64 {
    const FORM: &'static str = "number";

    fn read(value: &Value, context: &Context) -> Result<f64, String> {
        let (low, high) = (*context.range.start() as f64, *context.range.end() as f64);
        let number = text(value).parse().ok().filter(|number| (low..=high).contains(number));
        number.ok_or_else(|| format!("`{}` is not a number between {low} and {high}", text(value)))
    }
}

impl Setting for bool {
    const FORM: &'static str = "true or false";

    fn read(value: &Value, _: &Context) -> Result<bool, String> {
        match text(value).to_lowercase().as_str() {
            "true" | "on" | "yes" | "1" => Ok(true),
            "false" | "off" | "no" | "0" => Ok(false),
            other => Err(format!("`{other}` is not true or false")),
        }
    }
}

impl Setting for String {
    const FORM: &'static str = "name";

    fn read(value: &Value, _: &Context) -> Result<String, String> {
        value.as_str().map(|name| name.trim().to_owned()).ok_or_else(|| format!("`{value}` is not a name"))
    }
}

impl<T: Setting> Setting for Option<T> {
    const FORM: &'static str = T::FORM;

    fn read(value: &Value, context: &Context) -> Result<Option<T>, String> {
        T::read(value, context).map(Some)
    }

    fn absent() -> Option<Option<T>> {
        Some(None)
    }
}

/// The values of a JSON array, or of text with commas between them.
pub(super) fn list<T: Setting>(value: &Value, context: &Context) -> Result<Vec<T>, String> {
    let items = match value {
        Value::Array(items) => items.clone(),
        // `--set rings.heap=[4MiB,1MiB,1MiB,1MiB]` is not JSON, so it arrives as text.
        other => text(other).trim_matches(['[', ']']).split(',').map(Value::from).collect(),
    };
    items.iter().map(|item| T::read(item, context)).collect()
}

impl Setting for Vec<u32> {
    const FORM: &'static str = "list of counts";

    fn read(value: &Value, context: &Context) -> Result<Vec<u32>, String> {
        list(value, context)
    }
}

impl<T: Setting + Copy> Setting for [T; RINGS] {
    const FORM: &'static str = "one value, or a list of 4";

    fn read(value: &Value, context: &Context) -> Result<[T; RINGS], String> {
        let values = list(value, context)?;
        let count = values.len();
        match values[..] {
            [all] => Ok([all; RINGS]),
            _ => values
                .try_into()
                .map_err(|_| format!("give one value for all rings or a list of {RINGS}, not {count}")),
        }
    }
}

/// Declares a key's choices. Each has its name, and may have shorter ones.
macro_rules! choice {
    ($kind:ident { $first:ident = $first_name:literal $(| $first_alias:literal)*, $($other:ident = $name:literal $(| $alias:literal)*,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $kind {
            $first,
            $($other,)*
        }

        impl std::fmt::Display for $kind {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(match self {
                    $kind::$first => $first_name,
                    $($kind::$other => $name,)*
                })
            }
        }

        impl $crate::model::setting::Setting for $kind {
            const FORM: &'static str = concat!($first_name $(, " or ", $name)*);

            fn read(value: &serde_json::Value, _: &$crate::model::setting::Context) -> Result<Self, String> {
                $crate::model::setting::text(value).parse()
            }
        }

        impl std::str::FromStr for $kind {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text.to_lowercase().as_str() {
                    $first_name $(| $first_alias)* => Ok($kind::$first),
                    $($name $(| $alias)* => Ok($kind::$other),)*
                    other => Err($crate::error::unknown("value", other, [$first_name $(, $name)*])),
                }
            }
        }
    };
}
pub(super) use choice;
