//! A workload with its model, which settings can vary.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::Replayed;
use crate::engine::mix;
use crate::error::{Error, Result};
use crate::formats::scenario::Scenario;
use crate::model::{Model, Origin, Override};
use crate::runtime::simpler::policy::Policies;
use crate::sim::{self, Options, Outcome};
use crate::workload::Program;

/// `KEY=VALUE`. The key is `model`, `policy`, a model key, which has a dot, or else a parameter.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Setting {
    pub key: String,
    pub value: String,
}

impl Setting {
    pub fn new(key: &str, value: impl ToString) -> Setting {
        Setting { key: key.to_owned(), value: value.to_string() }
    }

    pub fn join(settings: &[Setting]) -> String {
        settings.iter().map(Setting::to_string).collect::<Vec<_>>().join(" ")
    }
}

impl FromStr for Setting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Setting, &'static str> {
        let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, as in `runtime.schedulers=4`")?;
        Ok(Setting::new(key.trim(), value.trim()))
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}={}", self.key, self.value)
    }
}

#[derive(Clone)]
pub(crate) struct Experiment {
    pub scenario: Scenario,
    /// Set if the scenario replays a recorded run.
    pub replay: Option<Replayed>,
    /// Replaces the model that the scenario names.
    pub model: Option<Model>,
    pub overrides: Vec<Override>,
    pub policies: Policies,
}

/// An experiment that has been checked and is ready to run.
pub(crate) struct Prepared {
    pub program: Arc<Program>,
    pub model: Model,
    /// What a reader must know about the set-up, such as that the chip lacks one of its settings.
    pub notes: Vec<String>,
    policies: Policies,
}

impl Experiment {
    pub fn name(&self) -> &str {
        self.scenario.name()
    }

    pub fn with(&self, settings: &[Setting]) -> Result<Experiment> {
        let mut experiment = self.clone();
        for setting @ Setting { key, value } in settings {
            let change =
                |key| Override { origin: Origin::Flag(setting.to_string()), ..Override::flag(key, value) };
            match key.as_str() {
                "model" => {
                    experiment.model = Some(Model::load(value).map_err(|cause| Error::new(setting, cause))?)
                }
                "policy" => experiment.overrides.push(change("runtime.policy")),
                key if key.contains('.') => experiment.overrides.push(change(key)),
                key => experiment.scenario = experiment.scenario.param(key, value),
            }
        }
        Ok(experiment)
    }

    pub fn prepare(&self) -> Result<Prepared> {
        let model = self.resolved_model()?;
        self.policies.chosen_by(&model)?;
        let program = Arc::new(self.scenario.compile(&model)?);
        Ok(Prepared { notes: self.notes(&model, &program), program, model, policies: self.policies.clone() })
    }

    /// A hash of all that its results depend on.
    pub fn fingerprint(&self) -> u64 {
        let model = self.resolved_model();
        let entries =
            model.iter().flat_map(Model::entries).map(|(key, entry)| (key, &entry.value, entry.spread));
        let rest = serde_json::json!([
            env!("CARGO_PKG_VERSION"),
            self.scenario.params(),
            entries.collect::<Vec<_>>()
        ]);
        self.scenario.text().bytes().chain(rest.to_string().bytes()).map(u64::from).fold(0, mix)
    }
}

impl Prepared {
    pub fn options(&self, seed: Option<u64>) -> Options {
        Options { seed, policies: self.policies.clone(), ..Options::default() }
    }

    /// The same program on a model that differs only in what compiling does not read: sizes or noise.
    pub fn with_model(&self, model: Model) -> Prepared {
        Prepared {
            program: Arc::clone(&self.program),
            model,
            notes: Vec::new(),
            policies: self.policies.clone(),
        }
    }

    /// A run of which only the times matter, and whether it fails.
    pub fn trial(&self, seed: Option<u64>) -> Result<Outcome> {
        sim::run(&self.program, &self.model, &Options { skip_advice: true, ..self.options(seed) })
    }

    /// Keeps as much of a trace as an explanation needs.
    pub fn outline(&self, seed: u64) -> Result<Outcome> {
        let options = Options { outline: Some(usize::MAX), ..self.options(Some(seed)) };
        sim::run(&self.program, &self.model, &options)
    }

    pub fn run(&self, seed: Option<u64>, trace: bool) -> Result<Outcome> {
        sim::run(&self.program, &self.model, &Options { trace, ..self.options(seed) })
    }
}
