//! A workload as it was given, before it is checked against a model.

// The studies and the commands still take a `Scenario`.
#![allow(dead_code)]

use super::capture;
use super::scenario::Scenario;
use crate::engine::mix;
use crate::error::Result;
use crate::model::{Model, Override};
use crate::trace::Trace;
use crate::workload::Program;

/// Scenario text, the replay of a recorded run, or a built graph. A clone is cheap.
#[derive(Clone, Debug)]
pub(crate) struct WorkloadSource(Scenario);

impl From<Scenario> for WorkloadSource {
    fn from(scenario: Scenario) -> WorkloadSource {
        WorkloadSource(scenario)
    }
}

impl WorkloadSource {
    /// The blind replay of a recorded run.
    pub fn replay(trace: &Trace) -> Result<WorkloadSource> {
        capture::scenario(trace).map(WorkloadSource)
    }

    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// This workload with one parameter changed. Compiling refuses a name that it does not have.
    pub fn param(self, name: &str, value: &str) -> WorkloadSource {
        WorkloadSource(self.0.param(name, value))
    }

    /// The parameters that were changed, in order.
    pub fn params(&self) -> &[(String, String)] {
        self.0.params()
    }

    /// The model that the workload names, if it names one.
    pub fn model_name(&self) -> Option<&str> {
        self.0.file().model.as_deref()
    }

    /// Whether the workload's own settings give this model key a value.
    pub fn sets(&self, key: &str) -> bool {
        self.0.file().set.contains_key(key)
    }

    /// The model that the workload asks for, with its own settings applied.
    pub fn model(&self) -> Result<Model> {
        self.model_with(None, [])
    }

    /// `chosen` or else the workload's own model, then the workload's settings, then `overrides`.
    pub fn model_with(
        &self,
        chosen: Option<Model>,
        overrides: impl IntoIterator<Item = Override>,
    ) -> Result<Model> {
        self.0.model_with(chosen, overrides)
    }

    /// Checks the workload against a model.
    pub fn compile(&self, model: &Model) -> Result<Program> {
        self.0.compile(model)
    }

    /// A hash of the workload without its changed parameters. More can be folded in with [`mix`].
    pub fn fingerprint(&self) -> u64 {
        self.0.text().bytes().map(u64::from).fold(0, mix)
    }

    /// The workload as the text of a scenario file.
    pub fn text(&self) -> Result<String> {
        Ok(self.0.text().to_owned())
    }
}
