//! Replaying a recorded run blind, under one model after another.

use crate::error::{Error, Result};
use crate::formats::WorkloadSource;
use crate::model::{Model, Override};
use crate::sim::{self, Options, Runner, Runs};
use crate::trace::Trace;
use crate::workload::Program;

pub(crate) struct Replay<'a> {
    source: WorkloadSource,
    program: Program,
    runner: &'a Runner,
}

impl<'a> Replay<'a> {
    pub fn new(trace: &Trace, model: &Model, runner: &'a Runner) -> Result<Replay<'a>> {
        let source = WorkloadSource::replay(trace)?;
        if trace.rows.is_empty() {
            return Err(Error::new(&trace.name, "it records no kernel, so there is nothing to compare with"));
        }
        let program = source.compile(&source.model_with(Some(model.clone()), [])?)?;
        program.lower(&|| runner.control.check())?;
        Ok(Replay { source, program, runner })
    }

    /// Returns `model` with the recorded core layout. Kernel times are known, so they get no noise.
    pub fn model(&self, model: &Model) -> Result<Model> {
        self.source.model_with(Some(model.clone()), [Override::flag("noise.kernel", "0")])
    }

    /// Whether the recording, and not the model, gives this key its value.
    pub fn sets(&self, key: &str) -> bool {
        self.source.sets(key)
    }

    /// Runs a model from [`Replay::model`] under `count` seeds, or with no noise if `seed` is none.
    pub fn runs(&self, model: &Model, seed: Option<u64>, count: u64) -> Result<Runs> {
        let options = Options { trace: true, ..self.runner.options(seed) };
        sim::repeat(&self.program, model, &options, count, &self.runner.control)
    }

    pub fn run(&self, model: &Model, seed: Option<u64>) -> Result<Trace> {
        Ok(self.runs(model, seed, 1)?.typical.trace.unwrap_or_default())
    }
}
