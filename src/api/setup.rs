//! The choices that most calls share: the model, changes to it, the policies and the control.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::analysis::study::Seeds;
use crate::error::{Error, Result};
use crate::model::{Model, Origin, Override};
use crate::runtime::simpler::policy::Policies;
use crate::sim::Runner;
use crate::sim::control::Control;

/// Which model a call uses, and how that model and the workload are changed.
///
/// The default is the workload's own model, unchanged. Names and values are checked by the call.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub(super) model: Option<ModelChoice>,
    pub(super) params: Vec<(String, String)>,
    pub(super) sets: Vec<(String, String)>,
    pub(super) times: Vec<PathBuf>,
    policy: Option<String>,
    pub(super) runner: Runner,
}

#[derive(Clone, Debug)]
pub(super) enum ModelChoice {
    Named(String),
    Loaded(Box<Model>),
}

impl Setup {
    /// Uses a built-in model by its name, or a model file by its path, as `--model` does.
    pub fn model(self, name_or_path: &str) -> Setup {
        Setup { model: Some(ModelChoice::Named(name_or_path.to_owned())), ..self }
    }

    /// Uses a model that is already loaded. As with `--model`, the workload's own settings apply to it.
    pub fn loaded_model(self, model: Model) -> Setup {
        Setup { model: Some(ModelChoice::Loaded(Box::new(model))), ..self }
    }

    /// Changes one of the workload's parameters, as `-p name=value` does.
    pub fn param(mut self, name: &str, value: &str) -> Setup {
        self.params.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Changes one model key, or edits the workload with a key such as `kernels.gemm*.scale`, as
    /// `--set key=value` does.
    pub fn set(mut self, key: &str, value: &str) -> Setup {
        self.sets.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Gives kernels their times by name, as `--times` does: from a CSV with the columns
    /// `kernel` and `time`, a capture or a trace. A later file wins over an earlier one.
    pub fn times(mut self, file: impl Into<PathBuf>) -> Setup {
        self.times.push(file.into());
        self
    }

    /// Chooses the scheduling policy by its name, as `--policy` does.
    pub fn policy(self, name: &str) -> Setup {
        Setup { policy: Some(name.to_owned()), ..self }
    }

    /// Gives the policies that can be named, in place of the built-in ones alone.
    pub fn policies(mut self, policies: Policies) -> Setup {
        self.runner.policies = policies;
        self
    }

    /// Makes the call report its progress to `control`, and end when that is cancelled.
    pub fn control(mut self, control: &Control) -> Setup {
        self.runner.control = control.clone();
        self
    }

    /// Loads the model that the caller chose, if there is one.
    pub(super) fn chosen_model(&self) -> Result<Option<Model>> {
        match &self.model {
            None => Ok(None),
            Some(ModelChoice::Named(name)) => Model::load(name).map(Some),
            Some(ModelChoice::Loaded(model)) => Ok(Some(Model::clone(model))),
        }
    }

    /// Loads the model that the caller chose, or else the built-in one that is named `fallback`.
    pub(super) fn chosen_model_or(&self, fallback: &str) -> Result<Model> {
        self.chosen_model()?.map_or_else(|| Model::load(fallback), Ok)
    }

    /// The changes to the model, in the order in which they apply.
    pub(super) fn overrides(&self) -> Vec<Override> {
        let policy = self.policy.iter().map(|name| Override {
            origin: Origin::Flag(format!("--policy {name}")),
            ..Override::flag("runtime.policy", name)
        });
        self.sets.iter().map(|(key, value)| Override::flag(key, value)).chain(policy).collect()
    }

    /// This set-up with less and less changed: with only its model and its kernel times, and then without
    /// that model. It is empty if nothing is changed.
    pub(super) fn without_changes(&self) -> Vec<Setup> {
        let plain = Setup { runner: self.runner.clone(), times: self.times.clone(), ..Setup::default() };
        let has_settings = !self.params.is_empty() || !self.overrides().is_empty();
        let with_model = has_settings.then(|| Setup { model: self.model.clone(), ..plain.clone() });
        with_model.into_iter().chain(self.model.is_some().then_some(plain)).collect()
    }

    /// Fails if a parameter is changed, or kernel times are given. `subject` names what takes neither.
    pub(super) fn refuse_params(&self, subject: &str) -> Result<()> {
        if let Some(file) = self.times.first() {
            return Err(Error::new(file.display(), format!("{subject} takes no file of kernel times")));
        }
        match self.params.first() {
            Some((name, value)) => {
                Err(Error::new(format!("-p {name}={value}"), format!("{subject} has no parameters")))
            }
            None => Ok(()),
        }
    }
}

/// Refuses a count that lies outside `range`. `option` is the name of the field that holds it.
pub(super) fn check_count(option: &str, count: u64, range: RangeInclusive<u64>) -> Result<()> {
    if range.contains(&count) {
        return Ok(());
    }
    Err(Error::new(option, format!("expected {} to {}, and not {count}", range.start(), range.end())))
}

/// Refuses a percentage that is negative, absurd or not a number.
pub(super) fn check_percent(option: &str, percent: f64) -> Result<()> {
    if (0.0..=1000.0).contains(&percent) {
        return Ok(());
    }
    Err(Error::new(option, format!("expected a percentage from 0 to 1000, and not {percent}")))
}

/// The seeds of one side of a comparison, which needs at least two for its interval.
pub(super) fn comparison_seeds(first: u64, count: u32) -> Result<Seeds> {
    check_count("runs", count.into(), 2..=100_000)?;
    Ok(Seeds { first, count })
}
