//! The short way to run one scenario on one model, again and again.

use super::prediction::Prediction;
use super::run::{RunOptions, predict};
use crate::analysis::study::{Footing, Prepared};
use crate::error::Result;
use crate::formats::scenario::Scenario;
use crate::model::Model;
use crate::report::prediction::GivenTimes;
use crate::runtime::simpler::policy::Policies;
use crate::sim::Runner;

/// A scenario that has been checked against a model, ready to run any number of times.
///
/// It is a short form of [`run`](crate::run) with the option `brief`. It takes the model exactly as
/// it is given, and does not apply the scenario's own settings to it again.
#[derive(Debug)]
pub struct Simulation(Prepared);

impl Simulation {
    /// Checks the scenario's names and units.
    pub fn new(scenario: &Scenario, model: &Model) -> Result<Simulation> {
        let program = scenario.compile(model)?.into();
        Ok(Simulation(Prepared {
            program,
            model: model.clone(),
            footing: Footing::of(model, None),
            notes: Vec::new(),
            runner: Runner::default(),
        }))
    }

    /// This simulation with more policies for the model's `runtime.policy` to name.
    pub fn with_policies(mut self, policies: Policies) -> Simulation {
        self.0.runner.policies = policies;
        self
    }

    /// Runs with every cost at its mean.
    pub fn run(&self) -> Result<Prediction> {
        predict(&self.0, None, &GivenTimes::default(), &RunOptions { brief: true, ..RunOptions::default() })
    }

    /// Runs with noise. The same seed gives the same result on any machine.
    pub fn run_seeded(&self, seed: u64) -> Result<Prediction> {
        predict(
            &self.0,
            None,
            &GivenTimes::default(),
            &RunOptions { brief: true, seed: Some(seed), ..RunOptions::default() },
        )
    }
}
