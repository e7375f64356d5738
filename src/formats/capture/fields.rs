//! Values that upstream's files write in more than one way.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// One of a set of words, such as a flag or a kind, as upstream writes it: in lower case, with `_`
/// between its parts.
pub(super) fn word(text: &str) -> Cow<'_, str> {
    let text = text.trim();
    if text.bytes().any(|byte| byte.is_ascii_uppercase() || byte == b' ' || byte == b'-') {
        text.to_ascii_lowercase().replace([' ', '-'], "_").into()
    } else {
        text.into()
    }
}

/// A [`word`] as the file has it, borrowed unless it has escapes.
#[derive(Deserialize)]
pub(super) struct Word<'a>(#[serde(borrow)] Cow<'a, str>);

impl Word<'_> {
    pub fn is(&self, known: &str) -> bool {
        word(&self.0) == known
    }

    /// The value that a table has for this word.
    pub fn among<T: Copy>(&self, table: &[(&str, T)]) -> Option<T> {
        let own = word(&self.0);
        table.iter().find(|(known, _)| own == *known).map(|&(_, value)| value)
    }
}

/// 64 bits, from a number or a decimal string. A negative one is two's complement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Id(pub u64);

impl Id {
    /// What a record says when it is about no task.
    pub const NONE: Id = Id(u64::MAX);

    fn decimal(text: &str) -> Option<Id> {
        let text = text.trim();
        text.parse().or_else(|_| text.parse::<i64>().map(i64::cast_unsigned)).ok().map(Id)
    }

    /// Reads what `trace::task_label` writes, or a plain number.
    pub fn from_label(label: &str) -> Option<Id> {
        let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
        let Some((high, index)) = label.split_once('t') else {
            return label
                .strip_prefix('p')
                .map_or(Id::decimal(label), |index| Some(Id(2 << 62 | number(index)?)));
        };
        let high = match high.split_at_checked(1) {
            None if high.is_empty() => 0,
            Some(("r", ring)) => number(ring)? << 32,
            Some(("g", parent)) => 1 << 62 | number(parent)? << 32,
            _ => return None,
        };
        Some(Id(high | number(index)?))
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Id, D::Error> {
        struct Integer;
        impl Visitor<'_> for Integer {
            type Value = Id;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a 64-bit integer")
            }

            fn visit_u64<E>(self, value: u64) -> Result<Id, E> {
                Ok(Id(value))
            }

            fn visit_i64<E>(self, value: i64) -> Result<Id, E> {
                Ok(Id(value.cast_unsigned()))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Id, E> {
                Id::decimal(text).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
            }
        }
        deserializer.deserialize_any(Integer)
    }
}

/// A row of `FIXED` integers and up to two more. Columns after those are ignored.
#[derive(Clone, Copy, Debug)]
pub(super) struct Columns<const FIXED: usize> {
    pub fixed: [u64; FIXED],
    pub optional: [Option<u64>; 2],
}

impl<'de, const FIXED: usize> Deserialize<'de> for Columns<FIXED> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct RowVisitor<const FIXED: usize>;
        impl<'de, const FIXED: usize> Visitor<'de> for RowVisitor<FIXED> {
            type Value = Columns<FIXED>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, "a row of at least {FIXED} integers")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
                let mut row = Columns { fixed: [0; FIXED], optional: [None; 2] };
                for (index, column) in row.fixed.iter_mut().enumerate() {
                    *column =
                        items.next_element::<Id>()?.ok_or_else(|| de::Error::invalid_length(index, &self))?.0;
                }
                for column in &mut row.optional {
                    *column = items.next_element::<Option<Id>>()?.flatten().map(|id| id.0);
                }
                while items.next_element::<IgnoredAny>()?.is_some() {}
                Ok(row)
            }
        }
        deserializer.deserialize_seq(RowVisitor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::task_label;

    #[test]
    fn ids_never_pass_through_a_float() {
        let ids: Vec<Id> =
            serde_json::from_str(r#"[4611686031312289799, "4611686031312289799", -2, "-2"]"#).unwrap();
        let sub_task = Id(1 << 62 | 3 << 32 | 7);
        assert_eq!(ids, [sub_task, sub_task, Id(u64::MAX - 1), Id(u64::MAX - 1)]);
        assert!(serde_json::from_str::<Id>("7.0").is_err());
    }

    #[test]
    fn every_kind_of_label_reads_back() {
        for id in [7, 2 << 32 | 7, 1 << 62 | 3 << 32 | 7, 2 << 62 | 7] {
            assert_eq!(Id::from_label(&task_label(id)), Some(Id(id)));
        }
        assert_eq!(["...", "", "xt1", "ét1"].map(Id::from_label), [None; 4]);
    }
}
