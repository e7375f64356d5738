//! Scenario files, compiled to a checked program that is interpreted as it runs.

mod body;
mod compile;
mod control;
pub(crate) mod file;
mod names;
mod syntax;
#[cfg(test)]
mod tests;
mod verbs;
pub(super) mod write;

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use crate::error::{Error, Result};
use crate::io::Document;
use crate::model::{Model, Origin, Override};
use crate::workload::Program;
use crate::workload::program::DEFAULT_MODEL;

static BUILTIN: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

/// A workload: kernels, tensors and the program that submits tasks.
#[derive(Clone, Debug)]
pub struct Scenario {
    name: String,
    /// Where a model file that it names is looked for.
    folder: PathBuf,
    document: Document,
    file: std::sync::Arc<file::ScenarioFile>,
    params: Vec<(String, String)>,
}

impl Scenario {
    /// Loads a built-in scenario by name, or a scenario file by path. `-` reads standard input.
    pub fn load(name_or_path: &str) -> Result<Scenario> {
        if let Some(document) = builtin(name_or_path) {
            return Scenario::new(name_or_path, PathBuf::new(), document);
        }
        let path = Path::new(name_or_path);
        if name_or_path == "-" && !path.exists() {
            return Scenario::parse("stdin", &crate::io::read_standard_input("stdin")?);
        } else if !path.exists() {
            let hint = crate::error::unknown("scenario", name_or_path, builtin_names());
            return Err(Error::new(name_or_path, format!("no such file, and {hint} (see `tickmesh list`)")));
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        Scenario::new(&name, path.parent().unwrap_or(path).to_owned(), Document::read(path)?)
    }

    /// Reads a scenario from JSON text. Messages call it `name`.
    pub fn parse(name: &str, json: &str) -> Result<Scenario> {
        Scenario::new(name, PathBuf::new(), Document::new(name, json))
    }

    /// Reads JSON text that a program wrote. `origins` has an entry for each line, such as `model.py:12`, which
    /// messages give in place of a position in the text.
    pub fn parse_generated(name: &str, json: &str, origins: Vec<String>) -> Result<Scenario> {
        Scenario::new(name, PathBuf::new(), Document::new(name, json).with_origins(origins))
    }

    fn new(name: &str, folder: PathBuf, document: Document) -> Result<Scenario> {
        let value = document.versioned("scenario", file::VERSION).map_err(|error| {
            let cause =
                "this is a profiler's trace, which is read only from a file; give its path, gzipped or not";
            let is_trace = document.value().is_ok_and(|value| value.get("traceEvents").is_some());
            if is_trace { Error::new(document.name(), cause) } else { error }
        })?;
        let file = document.typed(value)?;
        Ok(Scenario { name: name.to_owned(), folder, document, file, params: Vec::new() })
    }

    /// This scenario with one parameter changed, as `-p name=value` does.
    pub fn param(mut self, name: &str, value: &str) -> Scenario {
        self.params.push((name.trim().to_owned(), value.to_owned()));
        self
    }

    /// The built-in name, or the file's name without its extension.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The model that the scenario asks for, with its own `set` applied.
    pub fn model(&self) -> Result<Model> {
        self.model_with(None, [])
    }

    /// `chosen` or else the scenario's own model, then the scenario's `set`, then `overrides`.
    pub(crate) fn model_with(
        &self,
        chosen: Option<Model>,
        overrides: impl IntoIterator<Item = Override>,
    ) -> Result<Model> {
        let named = self.file.model.as_deref().unwrap_or(DEFAULT_MODEL);
        let model = match chosen {
            Some(model) => model,
            None => Model::load_from(named, &self.folder)
                .map_err(|cause| cause.within(self.document.locate(&["model"])))?,
        };
        let own = self.file.set.iter().map(|(key, value)| Override {
            key: key.clone(),
            value: value.clone(),
            origin: Origin::File(self.document.clone(), vec!["set".to_owned(), key.clone()]),
        });
        model.set_all(own.chain(overrides))
    }

    pub(crate) fn file(&self) -> &file::ScenarioFile {
        &self.file
    }

    pub(crate) fn params(&self) -> &[(String, String)] {
        &self.params
    }

    pub(crate) fn text(&self) -> &str {
        self.document.text()
    }

    /// Checks every name and unit. The model gives `cycles` a length and kernels their cores.
    pub(crate) fn compile(&self, model: &Model) -> Result<Program> {
        compile::compile(self, model)
    }
}

/// The built-in scenarios. One in a folder has it in its name, as in `faults/scope-deadlock`.
pub(crate) fn builtin_names() -> Vec<String> {
    let names = |folder: &Dir| {
        let paths = folder.files().filter_map(|file| file.path().to_str()?.strip_suffix(".json"));
        let mut names: Vec<String> = paths.map(str::to_owned).collect();
        names.sort();
        names
    };
    [&BUILTIN].into_iter().chain(BUILTIN.dirs()).flat_map(names).collect()
}

fn builtin(name: &str) -> Option<Document> {
    let file = format!("{}.json", name.trim().to_lowercase());
    Some(Document::new(&format!("scenarios/{file}"), BUILTIN.get_file(&file)?.contents_utf8()?))
}
