//! Which point of a sweep is the fastest, if the runs can tell.

use super::plan::{Results, Totals};
use crate::analysis::study::variation::Variation;
use crate::analysis::study::{Change, Experiment, Verdict};
use crate::error::Result;

/// A point leads only if every other is surely slower by more than this many percent.
const THRESHOLD: f64 = 0.5;

/// The standard error of a median is this many times that of a mean, for normal data.
const MEDIAN_ERROR: f64 = 1.2533;

/// The point with the lowest latency, among those that the chip can run if there are any.
pub(crate) struct Leader {
    pub point: usize,
    /// The other such points that may be as fast. `None` if the runs give no way to tell.
    pub rivals: Option<Vec<usize>>,
}

impl Leader {
    /// Finds the leader. A point that ran one schedule has no scatter of its own. Given the `experiment`,
    /// the scatter of further runs of the lowest point is used in its place.
    pub fn find(results: &Results, experiment: Option<&Experiment>) -> Result<Option<Leader>> {
        let finished = || results.points.iter().filter_map(|(&index, point)| Some((index, point.totals()?)));
        let some_can_run = finished().any(|(_, totals)| totals.caveat.is_none());
        let entrants = || finished().filter(|(_, totals)| totals.caveat.is_none() || !some_can_run);
        let Some((point, lowest)) = entrants().min_by_key(|(_, totals)| totals.latency) else {
            return Ok(None);
        };

        let seeds = results.plan.seeds.map_or(1, |seeds| seeds.count);
        let own_error =
            |totals: &Totals| Some((totals.scatter? * MEDIAN_ERROR / f64::from(seeds).sqrt(), seeds));
        let mut stand_in = None;
        if let Some(experiment) =
            experiment.filter(|_| entrants().any(|(_, totals)| totals.scatter.is_none()))
        {
            let prepared = experiment.with(&results.plan.grid.point(point))?.prepare()?;
            if let Some(runs) = Variation::affordable_runs(&prepared.trial(None)?) {
                let scatter = Variation::measure(&prepared, runs)?.scatter();
                stand_in = scatter.map(|scatter| (scatter.latency, scatter.runs));
            }
        }
        let is_rival = |totals: &Totals| {
            let errors = [own_error(lowest).or(stand_in)?, own_error(totals).or(stand_in)?];
            Some(
                Change::between(lowest.latency, totals.latency, errors).verdict(THRESHOLD) != Verdict::Slower,
            )
        };
        let others = entrants().filter(|&(index, _)| index != point);
        let judged: Option<Vec<_>> = others.map(|(index, totals)| Some((index, is_rival(totals)?))).collect();
        let rivals =
            judged.map(|judged| judged.into_iter().filter(|entry| entry.1).map(|entry| entry.0).collect());
        Ok(Some(Leader { point, rivals }))
    }
}
