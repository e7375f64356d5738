//! Running the points of a sweep.

use crate::analysis::study::{Prepared, Setting};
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

    /// What a reader must know about the set-up of the first and the last point, and of each model that is varied.
    pub fn notes(&self, experiment: &Experiment) -> Vec<String> {
        let first = self.grid.point(0);
        let varied = self.grid.axes().iter().filter(|axis| axis.key == "model").flat_map(|axis| &axis.values);
        let mut setups: Vec<_> =
            varied.map(|model| [&first[..], &[Setting::new("model", model)]].concat()).collect();
        let are_models_varied = !setups.is_empty();
        setups.push(first);
        // The ends of an axis are where it has the most cores, or the fastest kernels.
        setups.push(self.grid.point(self.grid.len() - 1));
        let mut notes = Vec::new();
        for Prepared { model, notes: own, .. } in
            setups.iter().flat_map(|setup| experiment.with(setup)?.prepare())
        {
            // A setting beyond the chip is in its point's own row.
            let excesses = model.excesses();
            let mut found: Vec<_> = own.into_iter().filter(|note| !excesses.contains(note)).collect();
            let lenders = model.lenders();
            if are_models_varied && !lenders.is_empty() {
                let (name, lenders) = (model.chip_name(), lenders.join(" and "));
                found.push(format!(
                    "{name} borrows costs from {lenders}; `tickmesh run` lists those that a run pays"
                ));
            }
            found.retain(|note| !notes.contains(note));
            notes.extend(found);
        }
        notes
    }

    fn point(&self, experiment: &Experiment, index: usize) -> Result<Point> {
        experiment.runner.control.check()?;
        let prepared = experiment.with(&self.grid.point(index))?.prepare()?;
        // A hang that a plain run would report must not hide because no seed happens to reach it.
        let noiseless = prepared.trial(None)?;
        let outcomes = match self.seeds {
            Some(seeds) if !noiseless.failed() => prepared.trials(seeds)?,
            _ => vec![noiseless],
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
