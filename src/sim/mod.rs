//! The simulator: a program and a model in, a schedule out.

pub(crate) mod causes;
mod core;
mod fabric;
pub(crate) mod meter;
pub(crate) mod policy;
mod recorder;
mod runs;
mod runtime;
#[cfg(test)]
mod tests;
mod thinning;
mod traffic;
mod world;

use crate::error::Result;
use crate::model::Model;
use crate::scenario::Program;
use crate::trace::{Diagnostic, Summary, Trace};
pub(crate) use fabric::name_ranks;
use policy::Policies;
pub(crate) use recorder::BackPressure;
pub(crate) use runs::{Runs, Spread, repeat};

#[derive(Clone, Default)]
pub(crate) struct Options {
    /// Turns noise on. With no seed, every cost is its mean.
    pub seed: Option<u64>,
    /// Keeps a [`Trace`], whose memory grows with the run.
    pub trace: bool,
    /// Without `trace`, keeps as much of one as an explanation needs, unless that is more records than this.
    pub outline: Option<usize>,
    /// Also looks for hazards within kernels.
    pub check: bool,
    /// The external tensors whose final values are wanted.
    pub dump: Vec<usize>,
    /// What the model's `runtime.policy` can name.
    pub policies: Policies,
    /// Takes every poll as an event, and no short cut in dispatch: the reference that those must equal.
    #[cfg(test)]
    pub naive: bool,
}

/// The result of one simulation, finished or not.
#[derive(Clone, Debug)]
pub(crate) struct Outcome {
    pub summary: Summary,
    pub back_pressure: Vec<BackPressure>,
    pub diagnostics: Vec<Diagnostic>,
    /// A hash of which block ran where and when.
    pub digest: u64,
    /// The guessed model keys that it used.
    pub assumed_costs: Vec<&'static str>,
    /// The kernels that it ran whose time is a guess.
    pub assumed_kernels: Vec<String>,
    pub trace: Option<Trace>,
    /// Of a checked run that communicated, if it finished.
    pub causes: Option<causes::Causes>,
    /// The values of each tensor in [`Options::dump`], rank after rank.
    pub tensors: Vec<Vec<f64>>,
}

impl Outcome {
    pub fn failed(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }
}

/// Simulates a program. An error is a mistake in the scenario; a hang is a diagnostic.
pub(crate) fn run(program: &Program, model: &Model, options: &Options) -> Result<Outcome> {
    world::World::new(program, model, options)?.run()
}
