//! Running a program that has hung once more, to learn the cause or to try a fix before advising it.

use crate::model::Model;
use crate::sim::world::Env;
use crate::sim::{self, Options, Outcome};

impl Env<'_> {
    /// The same program and seed on `model`, with no record but the diagnostics.
    pub(in crate::sim) fn retry(&self, model: &Model, check: bool) -> Option<Outcome> {
        let options = Options {
            check,
            trace: false,
            outline: None,
            dump: Vec::new(),
            skip_advice: true,
            ..self.options.clone()
        };
        sim::run(self.program, model, &options).ok()
    }

    /// The flag that gives a model key this value, if the run ends without an error under it.
    pub(in crate::sim) fn tried_setting(&self, key: &str, value: &str) -> Option<String> {
        let outcome = self.retry(&self.model.set(key, value).ok()?, false)?;
        (!outcome.failed()).then(|| format!("--set {key}={value}"))
    }
}
