//! The library's way in: run a scenario on a model.

use crate::engine::Time;
use crate::error::Result;
use crate::formats::scenario::Scenario;
use crate::model::Model;
use crate::runtime::simpler::policy::Policies;
use crate::sim::{self, Options, Outcome};
use crate::trace::Diagnostic;
use crate::workload::Program;

/// A scenario that has been checked against a model, ready to run any number of times.
#[derive(Debug)]
pub struct Simulation {
    program: Program,
    model: Model,
    policies: Policies,
}

impl Simulation {
    /// Checks the scenario's names and units.
    pub fn new(scenario: &Scenario, model: &Model) -> Result<Simulation> {
        Ok(Simulation {
            program: scenario.compile(model)?,
            model: model.clone(),
            policies: Policies::default(),
        })
    }

    /// This simulation with more policies for the model's `runtime.policy` to name.
    pub fn with_policies(self, policies: Policies) -> Simulation {
        Simulation { policies, ..self }
    }

    /// Runs with every cost at its mean.
    pub fn run(&self) -> Result<Prediction> {
        self.predict(None)
    }

    /// Runs with noise. The same seed gives the same result on any machine.
    pub fn run_seeded(&self, seed: u64) -> Result<Prediction> {
        self.predict(Some(seed))
    }

    fn predict(&self, seed: Option<u64>) -> Result<Prediction> {
        let options = Options { seed, policies: self.policies.clone(), ..Options::default() };
        sim::run(&self.program, &self.model, &options).map(Prediction)
    }
}

/// What one run predicts.
#[derive(Clone, Debug)]
pub struct Prediction(Outcome);

impl Prediction {
    /// From the start of orchestration to the last completion.
    pub fn latency(&self) -> Time {
        self.0.summary.latency
    }

    /// From the first kernel's start to the last one's end.
    pub fn makespan(&self) -> Time {
        self.0.summary.makespan
    }

    /// Kernels, dummies and allocations, on all ranks.
    pub fn tasks(&self) -> u64 {
        self.0.summary.tasks
    }

    /// A hash of which block ran where and when.
    pub fn digest(&self) -> u64 {
        self.0.digest
    }

    /// Hangs, failures and warnings. After an error, the times are those of the part that ran.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0.diagnostics
    }
}
