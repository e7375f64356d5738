//! Running the points of a sweep.

use rayon::prelude::*;

use super::journal::Journal;
use super::plan::{Plan, Point, Totals};
use crate::analysis::study::Experiment;
use crate::error::{ErrorKind, Result};
use crate::sim::Outcome;

impl Plan {
    /// Runs the points `todo` on all cores, and notes each in the journal as it ends.
    pub fn run(
        &self,
        experiment: &Experiment,
        todo: &[usize],
        journal: Option<&Journal>,
    ) -> Result<Vec<(usize, Point)>> {
        let run = |&index: &usize| {
            let point = match self.point(experiment, index) {
                Ok(point) => point,
                // A cancelled point has no result. It stays out of the journal, so a resumed sweep runs it.
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                Err(error) => Point::Failed { kind: "bad_input".to_owned(), message: error.to_string() },
            };
            journal.map_or(Ok(()), |journal| journal.append(index, &point))?;
            experiment.runner.control.advance();
            Ok((index, point))
        };
        // Points differ greatly in cost, so each thread takes one at a time.
        todo.iter().par_bridge().map(run).collect()
    }

    fn point(&self, experiment: &Experiment, index: usize) -> Result<Point> {
        experiment.runner.control.check()?;
        let prepared = experiment.with(&self.grid.point(index))?.prepare()?;
        let outcomes = match self.seeds {
            Some(seeds) => prepared.trials(seeds)?,
            None => vec![prepared.trial(None)?],
        };
        Ok(match outcomes.iter().flat_map(|outcome| &outcome.diagnostics).find(|found| found.is_error()) {
            Some(failure) => {
                Point::Failed { kind: failure.kind().to_owned(), message: failure.message().to_owned() }
            }
            None => {
                let timeout = outcomes
                    .iter()
                    .find_map(Outcome::failure_on_chip)
                    .map(|found| found.message().to_owned());
                let caveat = timeout.or_else(|| prepared.model.excesses().into_iter().next());
                Point::Finished(Totals { caveat, ..Totals::of(&outcomes) })
            }
        })
    }
}
