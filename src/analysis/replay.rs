//! Replaying a recorded run blind, under one model after another.

use std::sync::Arc;

use crate::engine::Time;
use crate::error::{Error, Result};
use crate::formats::WorkloadSource;
use crate::model::{Basis, Model, Override, RuntimeKind};
use crate::sim::{self, Options, Runner, Runs};
use crate::trace::Trace;
use crate::workload::Program;

pub(crate) struct Replay<'a> {
    source: WorkloadSource,
    pub program: Arc<Program>,
    pub runner: &'a Runner,
}

impl<'a> Replay<'a> {
    pub fn new(trace: &Trace, model: &Model, runner: &'a Runner) -> Result<Replay<'a>> {
        let source = WorkloadSource::replay(trace)?;
        if trace.rows.is_empty() {
            return Err(Error::new(&trace.name, "it records no kernel, so there is nothing to compare with"));
        }
        let program = source.compile(&source.model_with(Some(model.clone()), [])?)?;
        program.lower(&|| runner.control.check())?;
        Ok(Replay { source, program: Arc::new(program), runner })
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

/// What a user must know where `overrides` or their own model meet recorded submits, or the profiler.
pub(crate) fn caveats(model: &Model, program: &Program, overrides: &[Override]) -> Vec<String> {
    let is_set = |key: &str| overrides.iter().any(|set| set.key == key);
    let mut notes = Vec::new();
    if is_set("profiler.level") && !model.has_profiler_costs() {
        notes.push(format!(
            "`profiler.level` has no effect, as the model {} has no costs for the profiler; `tickmesh calibrate` \
             gives a model that has",
            model.name()
        ));
    }
    if !program.has_own_times || model.orchestrator.recorded == Some(false) {
        return notes;
    }
    if model.runtime.kind != RuntimeKind::TensormapAndRingbuffer {
        notes.push(format!(
            "{} takes the model's costs for each submit, and not the recorded times",
            model.runtime.kind
        ));
        return notes;
    }
    let costs =
        model.entries().filter(|(key, _)| key.starts_with("orchestrator.") && model.cost(key).is_some());
    for (key, entry) in costs {
        let is_users = !entry.is_built_in && entry.basis != Basis::Measured && entry.chip.is_some();
        let is_unknown = matches!(key, "orchestrator.tensor" | "orchestrator.scalar");
        if is_set(key) && is_unknown && program.tensors.is_empty() {
            notes
                .push(format!("`{key}` has no effect: the recorded submits include it, and name no tensors"));
        } else if is_set(key) {
            notes.push(format!(
                "submits take their recorded times, and `{key}` moves them only by its difference from the model's value"
            ));
        } else if is_users && model.cost(key) > Some(Time::ZERO) {
            notes.push(format!(
                "the model's `{key}` has no effect, as submits take their recorded times; change it with `--set`, \
                 or add `--set orchestrator.recorded=false`"
            ));
        }
    }
    notes
}
