//! Whether a verdict survives the uncertainty of the costs.

use serde_json::{Value, json};

use super::attribution::{Search, Upset};
use super::figures::{Figure, Figures};
use super::trials::{Judge, Reading, Trials};
use super::varied::Varied;
use super::{VaryCosts, corners};
use crate::analysis::study::{Change, Metric, Seeds, Verdict};
use crate::error::Result;

/// Runs with more steps than this, which take a few seconds each, are varied only on request.
pub(super) const LONGEST_RUN: u64 = 20_000_000;
/// Runs with more steps than this, which take a few hundredths of a second, get a shorter search.
const LONG_RUN: u64 = 200_000;

/// What became of a verdict when the uncertain figures were varied.
#[derive(Clone, Debug, Default)]
pub(crate) struct Robustness {
    pub is_robust: bool,
    /// How many figures were varied.
    pub figures: usize,
    /// The least and the greatest change that was seen, in percent.
    pub range: [f64; 2],
    /// The ways in which the verdict was overturned. No two share a figure.
    pub upsets: Vec<Upset>,
    /// Whether it may still be overturned when the figures of those are held still.
    pub has_more: bool,
    /// The uncertain costs that were held still, because the sides give them different values.
    pub differing: Vec<&'static str>,
}

/// A verdict that is to be tried.
#[derive(Clone, Copy)]
pub(crate) struct Question {
    pub verdict: Verdict,
    pub change: Change,
    pub metric: Metric,
    /// The smallest change that matters, in percent.
    pub threshold: f64,
    /// The seeds that gave it.
    pub seeds: Seeds,
    pub vary: VaryCosts,
}

impl Question {
    /// Tries the verdict. The result is none if that is not wanted, or the runs are too long.
    pub fn answer(self, sides: [&Varied; 2]) -> Result<Option<Robustness>> {
        let Figures { varied, differing } = Figures::of(&sides.map(|side| (side.prepared, side.paid)))?;
        let steps = sides[0].paid.steps.max(sides[1].paid.steps);
        if !self.vary.allows(steps, &varied) {
            return Ok(None);
        }
        sides.iter().try_for_each(|side| side.prepared.lower())?;
        let is_brief = self.vary == VaryCosts::Auto && steps > LONG_RUN;
        let count = (self.seeds.count / if is_brief { 8 } else { 4 }).max(2);
        let (judge, metric) = (self.judge(), self.metric);
        let trials = Trials { figures: &varied, judge, sides, metric, seeds: Seeds { count, ..self.seeds } };
        let readings = trials.rough().corners(corners::count(self.seeds.count))?;
        let Search { readings, upsets, has_more } =
            if readings.iter().all(|reading| trials.judge.excess(reading) <= 0.0) {
                Search { readings, ..Search::default() }
            } else {
                Search::run(&trials, &readings, is_brief)?
            };
        Ok(Some(Robustness { upsets, has_more, differing, ..self.summary(&varied, &readings) }))
    }

    /// Whether the verdict is to be tried, as far as one side can tell.
    pub fn is_wanted(&self, side: &Varied) -> Result<bool> {
        Ok(self.vary.allows(side.paid.steps, &Figures::of(&[(side.prepared, side.paid)])?.varied))
    }

    pub(super) fn judge(&self) -> Judge {
        Judge::new(self.verdict, self.change, self.threshold, self.seeds.count)
    }

    /// What some readings show, before any figure is named.
    pub(super) fn summary(&self, figures: &[Figure], readings: &[Reading]) -> Robustness {
        let (judge, own) = (self.judge(), self.change.percent);
        let changes = readings.iter().filter_map(|reading| reading.percent());
        Robustness {
            is_robust: self.verdict != Verdict::Inconclusive
                && readings.iter().all(|reading| judge.excess(reading) <= 0.0),
            figures: figures.len(),
            range: changes.fold([own, own], |[low, high], change| [low.min(change), high.max(change)]),
            ..Robustness::default()
        }
    }
}

impl VaryCosts {
    /// Whether a verdict is tried, when each of its runs takes so many steps.
    pub(super) fn allows(self, steps: u64, figures: &[Figure]) -> bool {
        match self {
            VaryCosts::Auto => steps <= LONGEST_RUN || figures.is_empty(),
            VaryCosts::Always => true,
            VaryCosts::Never => false,
        }
    }
}

impl Robustness {
    /// What a reader must be told of a verdict that was tried with this result, under `vary`.
    pub fn note(found: Option<&Robustness>, vary: VaryCosts) -> Option<String> {
        match found {
            None if vary == VaryCosts::Never => None,
            None => Some(
                "the runs are too long to repeat with other costs, so the verdict may not survive them; \
                 `--vary-costs always` tries it"
                    .to_owned(),
            ),
            Some(Robustness { differing, .. }) if differing.is_empty() => None,
            Some(Robustness { differing, .. }) => Some(format!(
                "these costs differ between the sides, so they were taken as exact: {}",
                differing.join(", ")
            )),
        }
    }

    /// The keys that could overturn the verdict.
    pub fn rests_on(&self) -> Vec<String> {
        self.upsets.iter().flat_map(|upset| &upset.figures).flat_map(|(figure, _)| figure.keys()).collect()
    }

    /// Adds the keys that a verdict has in JSON. They are null or empty if it was not tried.
    pub fn add_json(found: Option<&Robustness>, object: &mut Value) {
        let upset = |upset: &Upset| {
            let settings = upset.figures.iter().flat_map(|(figure, end)| {
                figure.keys().into_iter().map(|key| format!("{key}={}", figure.text_at(*end)))
            });
            json!({ "set": settings.collect::<Value>(), "change_percent": upset.percent, "alone": upset.is_alone })
        };
        object["robust"] = json!(found.map(|found| found.is_robust));
        object["rests_on"] = json!(found.map_or(Vec::new(), Robustness::rests_on));
        object["varied_percent"] = json!(found.map(|found| found.range));
        object["overturned_by"] = found.iter().flat_map(|found| &found.upsets).map(upset).collect();
    }
}
