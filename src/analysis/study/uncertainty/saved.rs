//! The corners that a baseline keeps, since the code that gave it may be gone when a verdict is tried.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::attribution::Upset;
use super::figures::{Figure, Figures};
use super::robustness::{Question, Robustness};
use super::varied::Varied;
use super::{VaryCosts, corners};
use crate::analysis::study::Seeds;
use crate::analysis::study::change::log;
use crate::engine::Time;
use crate::error::Result;
use crate::sim::map_in_parallel;

/// A baseline with at least this many seeds runs each corner on two of them, and any other on one.
const SEEDS_FOR_TWO: u32 = 16;
/// A figure is named if it explains this share of how the change varies over the corners.
const EXPLAINED: f64 = 0.5;

/// One case's latencies with its uncertain figures at the ends of their ranges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SavedCorners {
    /// The ends of each figure that was varied.
    ranges: BTreeMap<String, [String; 2]>,
    /// In picoseconds, for each corner and each of its seeds. It is null for a run that failed.
    latency: Vec<Vec<Option<Time>>>,
}

impl SavedCorners {
    /// Runs the corners. The result is none if that is not wanted, or the runs are too long.
    pub fn take(side: &Varied, seeds: Seeds, vary: VaryCosts) -> Result<Option<SavedCorners>> {
        let figures = Figures::of(&[(side.prepared, side.paid)])?.varied;
        if !vary.allows(side.paid.steps, &figures) {
            return Ok(None);
        }
        let count = if figures.is_empty() { 0 } else { corners::count(seeds.count) };
        let latency = map_in_parallel(count, &|index| latencies(side, &figures, index, seeds))?;
        Ok(Some(SavedCorners { ranges: ranges(&figures), latency }))
    }

    /// Tries a verdict against these corners. The result is none if the figures are no longer the same.
    pub fn answer(&self, question: Question, after: &Varied) -> Result<Option<Robustness>> {
        let figures = Figures::of(&[(after.prepared, after.paid)])?.varied;
        let count = if self.ranges.is_empty() { 0 } else { corners::count(question.seeds.count) };
        let is_whole =
            self.latency.len() == count && self.latency.iter().all(|runs| runs.len() == each(question.seeds));
        if !is_whole || !self.suits(after, &figures)? {
            return Ok(None);
        }
        let judge = question.judge();
        let read = |index: usize| {
            let pairs = self.latency[index].iter().zip(latencies(after, &figures, index, question.seeds)?);
            let changes: Vec<_> = pairs.map(|(&before, after)| Some(log(after?) - log(before?))).collect();
            Ok(judge.reading(&changes))
        };
        let mut readings = map_in_parallel(count.min(2), &read)?;
        // As in a comparison, a case that is unchanged at both extremes needs no more runs.
        if judge.own != 0.0 || readings.iter().any(|reading| reading.change != Some(0.0)) {
            readings = map_in_parallel(count, &read)?;
        }
        let mut found = question.summary(&figures, &readings);
        let against = (0..readings.len()).filter(|&at| judge.is_overturned_by(&readings[at]));
        let excess = |at: &usize| judge.excess(&readings[*at]);
        let Some(worst) = against.max_by(|a, b| excess(a).total_cmp(&excess(b))) else {
            return Ok(Some(found));
        };
        // The baseline cannot be run at other values, so its corners alone must show which figure matters.
        let changes: Vec<_> = readings.iter().map(|reading| reading.change.unwrap_or(judge.own)).collect();
        let ends = corners::corner(&figures, worst);
        let named = figures.iter().zip(ends).filter(|(figure, _)| explained(figure, &changes) >= EXPLAINED);
        let named: Vec<_> = named.map(|(figure, end)| (figure.clone(), end)).collect();
        found.has_more = named.is_empty();
        if !named.is_empty() {
            found.upsets.push(Upset { figures: named, percent: readings[worst].percent(), is_alone: false });
        }
        Ok(Some(found))
    }

    /// Whether every saved figure still has its range. A new one is a cost that the baseline did not pay.
    fn suits(&self, after: &Varied, figures: &[Figure]) -> Result<bool> {
        let costs =
            after.prepared.model.cost_ranges(after.prepared.footing.set_up)?.into_iter().map(Figure::Cost);
        let now = ranges(&costs.chain(figures.iter().cloned()).collect::<Vec<_>>());
        let has_corners = !self.ranges.is_empty() || figures.is_empty();
        Ok(has_corners && self.ranges.iter().all(|(name, ends)| now.get(name) == Some(ends)))
    }
}

fn ranges(figures: &[Figure]) -> BTreeMap<String, [String; 2]> {
    figures.iter().map(|figure| (figure.name(), [-1.0, 1.0].map(|end| figure.text_at(end)))).collect()
}

/// How many seeds each corner gets.
fn each(seeds: Seeds) -> usize {
    if seeds.count >= SEEDS_FOR_TWO { 2 } else { 1 }
}

fn latencies(side: &Varied, figures: &[Figure], corner: usize, seeds: Seeds) -> Result<Vec<Option<Time>>> {
    let values = side.values(figures, &corners::corner(figures, corner), 1.0);
    let run = |index| Ok(side.run(&values, seeds.first.wrapping_add(index as u64))?.map(|times| times[0]));
    (0..each(seeds)).map(run).collect()
}

/// The share of the changes' variance that lies between a figure's two ends.
fn explained(figure: &Figure, changes: &[f64]) -> f64 {
    let count = changes.len() as f64;
    let mean = changes.iter().sum::<f64>() / count;
    let variance = changes.iter().map(|change| (change - mean) * (change - mean)).sum::<f64>() / count;
    let effect = corners::effects(std::slice::from_ref(figure), changes)[0];
    effect * effect / variance
}
