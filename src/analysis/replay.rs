//! Replaying a recorded run blind, under one model after another.

use crate::error::{Error, Result};
use crate::formats::capture;
use crate::formats::scenario::Scenario;
use crate::model::{Model, Override};
use crate::sim::{self, Options, Runs};
use crate::trace::Trace;
use crate::workload::Program;

/// Called after each simulation.
pub(crate) type Progress<'a> = &'a (dyn Fn() + Sync);

pub(crate) struct Replay<'a> {
    scenario: Scenario,
    program: Program,
    progress: Progress<'a>,
}

impl<'a> Replay<'a> {
    pub fn new(trace: &Trace, model: &Model, progress: Progress<'a>) -> Result<Replay<'a>> {
        if trace.rows.is_empty() {
            return Err(Error::new(&trace.name, "it records no kernel, so there is nothing to compare with"));
        }
        if trace.failed() {
            return Err(Error::new(
                &trace.name,
                "the recorded run failed, so it has no time to compare with",
            ));
        }
        if trace.has_several_rounds() {
            let cause = "it has several rounds, which a replay would run at once; record a run of one round";
            return Err(Error::new(&trace.name, cause));
        }
        let scenario = capture::scenario(trace)?;
        let program = scenario.compile(&scenario.model_with(Some(model.clone()), [])?)?;
        Ok(Replay { scenario, program, progress })
    }

    /// `model` with the recorded core layout. Kernel times are known, so they get no noise.
    pub fn model(&self, model: &Model) -> Result<Model> {
        self.scenario.model_with(Some(model.clone()), [Override::flag("noise.kernel", "0")])
    }

    /// Whether the recording, and not the model, gives this key its value.
    pub fn sets(&self, key: &str) -> bool {
        self.scenario.file().set.contains_key(key)
    }

    /// Runs a model from [`Replay::model`] under `count` seeds, or with no noise if `seed` is none.
    pub fn runs(&self, model: &Model, seed: Option<u64>, count: u64) -> Result<Runs> {
        let options = Options { seed, trace: true, ..Options::default() };
        let runs = sim::repeat(&self.program, model, &options, count, self.progress)?;
        // `repeat` does not report the run that it traces.
        (self.progress)();
        Ok(runs)
    }

    pub fn run(&self, model: &Model, seed: Option<u64>) -> Result<Trace> {
        Ok(self.runs(model, seed, 1)?.typical.trace.unwrap_or_default())
    }
}
