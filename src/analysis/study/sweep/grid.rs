//! The points of a sweep, and the share of them that one machine takes.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::analysis::study::Setting;
use crate::engine::Time;
use crate::engine::units::{self, Dimension};
use crate::error::{Error, ErrorKind, Result};

const MAX_POINTS: usize = 1_000_000;

/// A key and its values: `KEY=a,b,c`. A value may be a range, `1..8`, `0..1us+250ns` or `4..64*2`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Axis {
    /// The key of a [`Setting`].
    pub key: String,
    /// Each value that the key takes, with the ranges written out.
    pub values: Vec<String>,
}

impl Axis {
    /// Makes an axis of exactly these values. To use ranges, parse the axis from its text.
    pub fn new(key: &str, values: impl IntoIterator<Item = impl ToString>) -> Axis {
        Axis { key: key.to_owned(), values: values.into_iter().map(|value| value.to_string()).collect() }
    }
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Axis, String> {
        let Setting { key, value } = text.parse()?;
        let (mut values, mut depth) = (Vec::new(), 0);
        // A list in brackets, such as one size for each ring, is one value.
        let is_separator = |letter| {
            depth += i32::from(matches!(letter, '[' | '(')) - i32::from(matches!(letter, ']' | ')'));
            letter == ',' && depth == 0
        };
        for item in value.split(is_separator).map(str::trim) {
            match item.split_once("..").filter(|_| item.starts_with(|first: char| first.is_ascii_digit())) {
                Some((first, rest)) => values.extend(range(first, rest)?),
                None if item.is_empty() => return Err("a value is empty".to_owned()),
                None => values.push(item.to_owned()),
            }
        }
        Ok(Axis { key, values })
    }
}

/// Writes out the range `first..rest`. `rest` holds the last value, and may add `+STEP` or `*FACTOR`.
fn range(first: &str, rest: &str) -> Result<Vec<String>, String> {
    let (last, step) = rest.split_once(['+', '*']).unwrap_or((rest, "1"));
    let is_geometric = rest.contains('*');
    let [(mut value, own), (end, dimension), (step, stride)] =
        [units::quantity(first)?, units::quantity(last)?, units::quantity(step)?];
    if (value > 0 && own != dimension) || stride != if is_geometric { Dimension::Number } else { dimension } {
        return Err("a range's ends and its step have one kind of unit, as in `1us..2us+250ns`".to_owned());
    }
    let next = |value: u64| if is_geometric { value.checked_mul(step) } else { value.checked_add(step) };
    if value > end || next(value).is_some_and(|next| next <= value) {
        return Err("a range must rise, as in `1..8`, `0..100+25` or `4..64*2`".to_owned());
    }
    let mut values = Vec::new();
    while value <= end {
        values.push(match dimension {
            Dimension::Time => units::exact_time(Time::from_ps(value)),
            Dimension::Cycles => format!("{value}cycles"),
            Dimension::Hertz => format!("{value}Hz"),
            Dimension::Number if last.trim().ends_with('B') => units::exact_size(value),
            Dimension::Number => value.to_string(),
        });
        if values.len() > MAX_POINTS {
            return Err(too_many());
        }
        let Some(following) = next(value) else { break };
        value = following;
    }
    Ok(values)
}

fn too_many() -> String {
    format!("a sweep has at most {} points", units::count(MAX_POINTS as u64))
}

/// Every combination of the axes' values. The last axis varies fastest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Axis>")]
pub(crate) struct Grid(Vec<Axis>);

impl TryFrom<Vec<Axis>> for Grid {
    type Error = String;

    fn try_from(axes: Vec<Axis>) -> Result<Grid, String> {
        Grid::new(axes).map_err(|error| error.cause().to_owned())
    }
}

impl Grid {
    pub fn new(axes: Vec<Axis>) -> Result<Grid> {
        let refusal = |cause: &str| Error::new("--vary", cause);
        let points = axes.iter().fold(1usize, |points, axis| points.saturating_mul(axis.values.len()));
        match axes
            .iter()
            .enumerate()
            .find(|&(index, axis)| axes[..index].iter().any(|other| other.key == axis.key))
        {
            Some((_, axis)) => Err(refusal(&format!("`{}` is varied twice", axis.key))),
            None if points > MAX_POINTS => Err(refusal(&too_many()).with_kind(ErrorKind::Limit)),
            None if points == 0 || axes.is_empty() => Err(refusal("there is nothing to vary")),
            None => Ok(Grid(axes)),
        }
    }

    pub fn axes(&self) -> &[Axis] {
        &self.0
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|axis| axis.values.len()).product()
    }

    pub fn point(&self, index: usize) -> Vec<Setting> {
        let mut stride = self.len();
        let setting = |axis: &Axis| {
            stride /= axis.values.len();
            Setting::new(&axis.key, &axis.values[index / stride % axis.values.len()])
        };
        self.0.iter().map(setting).collect()
    }
}

/// One machine's share of a sweep. Shard I of N takes every Nth point from point I, which spreads the
/// slow points evenly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shard {
    pub(crate) index: usize,
    pub(crate) count: usize,
}

impl Shard {
    pub(crate) const WHOLE: Shard = Shard { index: 0, count: 1 };

    /// Reads `I/N`, where I counts from 0. The word `slurm` takes both numbers from the environment of a
    /// Slurm job array.
    pub fn parse(text: &str) -> Result<Shard> {
        Shard::parse_with(text, &|name| std::env::var(name).ok())
    }

    /// As [`Shard::parse`], with `variable` in place of the environment.
    fn parse_with(text: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<Shard> {
        let fail = |cause: &str| Error::new(format!("--shard {text}"), cause);
        if text != "slurm" {
            let shard = text.split_once('/').and_then(|(index, count)| {
                Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? })
            });
            return shard
                .filter(|shard| shard.index < shard.count)
                .ok_or_else(|| fail("expected `slurm`, or I/N with I from 0 to N - 1"));
        }
        let number = |name| {
            variable(&format!("SLURM_ARRAY_TASK_{name}"))?.parse::<u32>().ok().map(|number| number as usize)
        };
        let [Some(id), Some(first), Some(last), Some(count)] = ["ID", "MIN", "MAX", "COUNT"].map(number)
        else {
            return Err(fail(
                "this is no task of a Slurm job array: use `sbatch --array`, or give `--shard I/N`",
            ));
        };
        let tasks = (first..last + 1).step_by(number("STEP").unwrap_or(1).max(1));
        match tasks.clone().position(|task| task == id) {
            Some(position) if tasks.len() == count => Ok(Shard { index: position, count }),
            _ => Err(fail(
                "the job array's indices are not evenly spaced: give `--shard $SLURM_ARRAY_TASK_ID/N`",
            )),
        }
    }

    pub(crate) fn points(self, grid: &Grid) -> impl Iterator<Item = usize> + use<> {
        (self.index..grid.len()).step_by(self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_lists_and_ranges() {
        let values = |text: &str| format!("k={text}").parse::<Axis>().map(|axis| axis.values.join(" "));
        for (text, expected) in [
            ("1..3, 8", "1 2 3 8"),
            ("0..10+4", "0 4 8"),
            ("512KiB..2MiB*2", "512KiB 1MiB 2MiB"),
            ("0..1us+500ns", "0ns 500ns 1us"),
            ("[4,8,8,8],16", "[4,8,8,8] 16"),
            ("../a.json,a5", "../a.json a5"),
        ] {
            assert_eq!(values(text).as_deref(), Ok(expected));
        }
        for text in ["", "1,,2", "3..1", "0..8*2", "1..8+0", "1us..2us", "1..2us+1ns", "1..x"] {
            assert!(values(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_job_array_gives_the_shard() {
        let shard = |values: [u32; 5]| {
            let names = ["ID", "MIN", "MAX", "STEP", "COUNT"];
            Shard::parse_with("slurm", &|name| {
                Some(values[names.iter().position(|end| name.ends_with(end))?].to_string())
            })
            .ok()
        };
        assert_eq!(shard([2, 0, 3, 1, 4]), Some(Shard { index: 2, count: 4 }));
        assert_eq!(shard([7, 1, 7, 2, 4]), Some(Shard { index: 3, count: 4 }));
        assert_eq!(shard([5, 1, 7, 1, 3]), None);
        assert!(["slurm", "2/2", "1", "0/0"].iter().all(|text| Shard::parse_with(text, &|_| None).is_err()));
    }
}
