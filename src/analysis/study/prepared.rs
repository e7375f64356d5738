//! A workload that has been checked against its model.

use std::sync::Arc;

use super::footing::Footing;
use super::seeds::Seeds;
use crate::error::Result;
use crate::model::Model;
use crate::sim::control::Control;
use crate::sim::{self, Options, Outcome, Runner};
use crate::workload::Program;

/// An experiment that has been checked and is ready to run.
#[derive(Debug)]
pub(crate) struct Prepared {
    pub program: Arc<Program>,
    pub model: Model,
    pub footing: Footing,
    /// What a reader must know about the set-up, such as that the chip lacks one of its settings.
    pub notes: Vec<String>,
    pub runner: Runner,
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
        Prepared {
            program: Arc::clone(&self.program),
            model,
            footing: self.footing,
            notes: Vec::new(),
            runner: self.runner.clone(),
        }
    }

    /// Interprets the workload once, so that the runs which follow all share its operations.
    pub fn lower(&self) -> Result<()> {
        self.program.lower(&|| self.control().check())
    }

    /// Runs a [`Prepared::trial`] for each seed, in parallel. A single seed is left to stream.
    pub fn trials(&self, seeds: Seeds) -> Result<Vec<Outcome>> {
        if seeds.count > 1 {
            self.lower()?;
        }
        seeds.map(|seed| self.trial(Some(seed)))
    }

    /// Runs once, only to learn the times and whether the run fails. It searches for no advice.
    pub fn trial(&self, seed: Option<u64>) -> Result<Outcome> {
        sim::run(&self.program, &self.model, &Options { skip_advice: true, ..self.options(seed) })
    }

    /// Runs once, and keeps the partial trace that an explanation needs.
    pub fn partly_traced(&self, seed: u64) -> Result<Outcome> {
        let options = Options { partial_trace: Some(usize::MAX), ..self.options(Some(seed)) };
        sim::run(&self.program, &self.model, &options)
    }

    pub fn run(&self, seed: Option<u64>, trace: bool) -> Result<Outcome> {
        sim::run(&self.program, &self.model, &Options { trace, ..self.options(seed) })
    }
}
