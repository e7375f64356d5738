//! A workload with its model, which settings can vary.

mod setup;

use std::sync::Arc;

use super::setting::Setting;
use crate::engine::mix;
use crate::error::Result;
use crate::formats::WorkloadSource;
use crate::model::{Model, Origin, Override};
use crate::sim::control::Control;
use crate::sim::{self, Options, Outcome, Runner};
use crate::workload::Program;
pub(crate) use setup::Replayed;

/// A workload, the model to run it on, and the changes that the user asked for.
#[derive(Clone)]
pub(crate) struct Experiment {
    pub source: WorkloadSource,
    /// Set if the workload replays a recorded run.
    pub replay: Option<Replayed>,
    /// Replaces the model that the workload names.
    pub model: Option<Model>,
    pub overrides: Vec<Override>,
    pub runner: Runner,
}

/// An experiment that has been checked and is ready to run.
#[derive(Debug)]
pub(crate) struct Prepared {
    pub program: Arc<Program>,
    pub model: Model,
    /// What a reader must know about the set-up, such as that the chip lacks one of its settings.
    pub notes: Vec<String>,
    pub runner: Runner,
}

impl Experiment {
    pub fn name(&self) -> &str {
        self.source.name()
    }

    pub fn with(&self, settings: &[Setting]) -> Result<Experiment> {
        let mut experiment = self.clone();
        for setting @ Setting { key, value } in settings {
            let change =
                |key| Override { origin: Origin::Flag(setting.to_string()), ..Override::flag(key, value) };
            match key.as_str() {
                "model" => {
                    experiment.model = Some(Model::load(value).map_err(|cause| cause.within(setting))?)
                }
                "policy" => experiment.overrides.push(change("runtime.policy")),
                key if key.contains('.') => experiment.overrides.push(change(key)),
                key => experiment.source = experiment.source.param(key, value),
            }
        }
        Ok(experiment)
    }

    pub fn prepare(&self) -> Result<Prepared> {
        let model = self.resolved_model()?;
        self.runner.policies.chosen_by(&model)?;
        let program = Arc::new(self.source.compile(&model)?);
        Ok(Prepared { notes: self.notes(&model, &program), program, model, runner: self.runner.clone() })
    }

    /// A hash of all that its results depend on.
    pub fn fingerprint(&self) -> u64 {
        let model = self.resolved_model();
        let entries =
            model.iter().flat_map(Model::entries).map(|(key, entry)| (key, &entry.value, entry.spread));
        let rest =
            serde_json::json!([env!("CARGO_PKG_VERSION"), self.source.params(), entries.collect::<Vec<_>>()]);
        rest.to_string().bytes().map(u64::from).fold(self.source.fingerprint(), mix)
    }
}

impl Prepared {
    pub fn options(&self, seed: Option<u64>) -> Options {
        self.runner.options(seed)
    }

    pub fn control(&self) -> &Control {
        &self.runner.control
    }

    /// Shares the program with another model. That model may differ only in ring sizes and noise, which
    /// compiling does not read.
    pub fn with_model(&self, model: Model) -> Prepared {
        Prepared { program: Arc::clone(&self.program), model, notes: Vec::new(), runner: self.runner.clone() }
    }

    /// Runs once, only to learn the times and whether the run fails. It searches for no advice.
    pub fn trial(&self, seed: Option<u64>) -> Result<Outcome> {
        sim::run(&self.program, &self.model, &Options { skip_advice: true, ..self.options(seed) })
    }

    /// Runs once, and keeps the partial trace that an explanation needs.
    pub fn partly_traced(&self, seed: u64) -> Result<Outcome> {
        let options = Options { outline: Some(usize::MAX), ..self.options(Some(seed)) };
        sim::run(&self.program, &self.model, &options)
    }

    pub fn run(&self, seed: Option<u64>, trace: bool) -> Result<Outcome> {
        sim::run(&self.program, &self.model, &Options { trace, ..self.options(seed) })
    }
}
