//! `tickmesh list`

use std::fmt::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::{Status, output};
use crate::error::Result;
use crate::formats::scenario::file::Either;
use crate::formats::scenario::{self, Scenario};
use crate::io::Document;
use crate::model::{self, Model};
use crate::report::text::printable;
use crate::runtime::simpler::policy::Policies;

const EXAMPLES: &str = "\
Examples:
  tickmesh list
  tickmesh list a2a3
  tickmesh list paged-attention --source > mine.json";

/// List the built-in scenarios and models, or one's parameters or keys
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A scenario or a model, by name or by path; or `policies`
    name: Option<String>,
    /// Prints the built-in file itself, to copy and edit
    #[arg(long, requires = "name", conflicts_with = "json")]
    source: bool,
    /// Prints one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, policies: &Policies) -> Result<Status> {
        let (text, value) = match self.name.as_deref() {
            None => catalogue(&["scenarios", "models"])?,
            Some(kind @ ("scenarios" | "models")) => catalogue(&[kind])?,
            Some("policies") => {
                let names: Vec<_> = policies.names().collect();
                (names.join("\n") + "\n", json!({ "policies": names }))
            }
            Some(name) => match model_document(name)? {
                Some(document) if self.source => (document.text().to_owned(), Value::Null),
                Some(_) => keys(&Model::load(name)?),
                None if self.source => (Scenario::load(name)?.text().to_owned(), Value::Null),
                None => params(&Scenario::load(name)?),
            },
        };
        if self.json { output::print_json(&value) } else { output::print(&text) }.map(|()| Status::Fine)
    }
}

/// The model that `name` means, if it means one. A file with a `program` is a scenario.
fn model_document(name: &str) -> Result<Option<Document>> {
    if !Path::new(name).is_file() {
        return Ok(model::builtin(name));
    }
    let document = Document::read(Path::new(name))?;
    Ok(document.value()?.get("program").is_none().then_some(document))
}

fn catalogue(kinds: &[&str]) -> Result<(String, Value)> {
    let (mut text, mut value) = (String::new(), json!({}));
    for &kind in kinds {
        let mut entries = Vec::new();
        if kind == "scenarios" {
            for name in scenario::builtin_names() {
                entries.push((Scenario::load(&name)?.file().description.clone(), name));
            }
        } else {
            for (name, document) in
                model::builtin_names().into_iter().filter_map(|name| Some((name, model::builtin(name)?)))
            {
                entries.push((
                    document.value()?["description"].as_str().unwrap_or_default().to_owned(),
                    name.to_owned(),
                ));
            }
        }
        let width = entries.iter().map(|entry| entry.1.len()).max().unwrap_or_default();
        let _ = writeln!(text, "{}{kind}", if text.is_empty() { "" } else { "\n" });
        for (description, name) in &entries {
            let first_sentence = description.split_inclusive(". ").next().unwrap_or_default().trim();
            let _ = writeln!(text, "  {name:width$}  {first_sentence}");
        }
        value[kind] = entries
            .iter()
            .map(|(description, name)| json!({ "name": name, "description": description }))
            .collect();
    }
    Ok((text, value))
}

fn keys(model: &Model) -> (String, Value) {
    let (mut text, mut value) = (String::new(), json!({}));
    for (key, entry) in model.entries() {
        let shown = entry.value.as_str().map_or_else(|| entry.value.to_string(), str::to_owned);
        let _ = writeln!(text, "{} = {}", printable(key), printable(&shown));
        if let Some(known) = model::keys().find(|known| known.name == key) {
            let _ = writeln!(text, "    {}", known.doc);
        }
        if let Some(source) = &entry.source {
            let _ = writeln!(
                text,
                "    {}: {}",
                json!(entry.basis).as_str().unwrap_or_default(),
                printable(source)
            );
        }
        value[key] = json!(entry);
    }
    (text, json!({ "name": model.name(), "keys": value }))
}

fn params(scenario: &Scenario) -> (String, Value) {
    let file = scenario.file();
    let mut text = format!("{}\n\n", printable(&file.description));
    for (name, param) in &file.params {
        let line = match param {
            Either::Short(value) => format!("{name} = {}", value.0),
            Either::Object(param) if param.choices.is_empty() => {
                format!("{name} = {}  {}", param.value.0, param.description)
            }
            Either::Object(param) => {
                format!("{name} = {} ({})  {}", param.value.0, param.choices.join(", "), param.description)
            }
        };
        let _ = writeln!(text, "  {}", printable(line.trim_end()));
    }
    (
        text,
        json!({ "name": scenario.name(), "description": file.description, "model": file.model, "params": file.params }),
    )
}
