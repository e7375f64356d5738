//! Replaying a recorded run blind, under one model after another.

use crate::capture;
use crate::error::{Error, Result};
use crate::model::{Model, Override};
use crate::scenario::{Program, Scenario};
use crate::sim::{self, Options, Runs};
use crate::trace::Trace;

pub(crate) struct Replay {
    scenario: Scenario,
    program: Program,
}

impl Replay {
    pub fn new(trace: &Trace, model: &Model) -> Result<Replay> {
        if trace.rows.is_empty() {
            return Err(Error::new(&trace.name, "it records no kernel, so there is nothing to compare with"));
        }
        let scenario = capture::scenario(trace)?;
        let program = scenario.compile(&scenario.model_with(Some(model.clone()), [])?)?;
        Ok(Replay { scenario, program })
    }

    /// `model` with the recorded core layout. Kernel times are known, so they get no noise.
    pub fn model(&self, model: &Model) -> Result<Model> {
        self.scenario.model_with(Some(model.clone()), [Override::flag("noise.kernel", "0")])
    }

    /// Runs a model from [`Replay::model`] under `count` seeds, or with no noise if `seed` is none.
    pub fn runs(&self, model: &Model, seed: Option<u64>, count: u64) -> Result<Runs> {
        sim::repeat(&self.program, model, &Options { seed, trace: true, ..Options::default() }, count, || {})
    }

    pub fn run(&self, model: &Model, seed: Option<u64>) -> Result<Trace> {
        Ok(self.runs(model, seed, 1)?.typical.trace.unwrap_or_default())
    }
}
