//! Listing the built-in scenarios and models, or what one of them holds.

use std::fmt::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::answer::{Answer, impl_output, printable};
use crate::analysis::study::Footing;
use crate::error::Result;
use crate::formats::scenario::file::Either;
use crate::formats::scenario::{self, Scenario};
use crate::io::Document;
use crate::model::{self, Model};
use crate::runtime::simpler::policy::Policies;

/// What [`list`] gives.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ListOptions {
    /// Gives the text of the scenario's or the model's file, in place of its entries.
    pub source: bool,
    /// The policies to list.
    pub policies: Policies,
}

/// What [`list`] found.
#[derive(Clone, Debug)]
pub struct Listing {
    answer: Answer,
    entries: Vec<ListEntry>,
}

/// A scenario, a model, a policy, a parameter or a model key.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ListEntry {
    /// The name by which a command or a setting refers to it.
    pub name: String,
    /// The value of a parameter or a model key.
    pub value: Option<String>,
    /// What it is, in words. This may be empty.
    pub description: String,
}

impl_output!(Listing);

impl Listing {
    /// What is listed, in the order of the text.
    pub fn entries(&self) -> &[ListEntry] {
        &self.entries
    }

    fn new(text: String, json: Value, entries: Vec<ListEntry>) -> Listing {
        Listing { answer: Answer::new(text, json, Vec::new()), entries }
    }
}

impl ListEntry {
    fn new(name: &str, value: Option<String>, description: &str) -> ListEntry {
        ListEntry { name: name.to_owned(), value, description: description.to_owned() }
    }
}

/// Lists the built-in scenarios and models, as `tickmesh list` does.
///
/// With a `name`, it lists that scenario's parameters or that model's keys. The names `scenarios`,
/// `models` and `policies` list all of their kind.
pub fn list(name: Option<&str>, options: &ListOptions) -> Result<Listing> {
    let source = |text: &str| Listing::new(text.to_owned(), Value::Null, Vec::new());
    match name {
        None => catalogue(&["scenarios", "models"]),
        Some(kind @ ("scenarios" | "models")) => catalogue(&[kind]),
        Some("policies") => {
            let names: Vec<_> = options.policies.names().collect();
            let entries = names.iter().map(|name| ListEntry::new(name, None, "")).collect();
            Ok(Listing::new(names.join("\n") + "\n", json!({ "policies": names }), entries))
        }
        Some(name) => Ok(match model_document(name)? {
            Some(document) if options.source => source(document.text()),
            Some(_) => keys(&Model::load(name)?),
            None if options.source => source(Scenario::load(name)?.text()),
            None => params(&Scenario::load(name)?),
        }),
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

fn built_in_scenarios() -> Result<Vec<ListEntry>> {
    let entry = |name: &String| Ok(ListEntry::new(name, None, &Scenario::load(name)?.file().description));
    scenario::builtin_names().iter().map(entry).collect()
}

fn built_in_models() -> Result<Vec<ListEntry>> {
    let mut entries = Vec::new();
    for name in model::builtin_names() {
        let Some(document) = model::builtin(name) else { continue };
        entries.push(ListEntry::new(
            name,
            None,
            document.value()?["description"].as_str().unwrap_or_default(),
        ));
    }
    Ok(entries)
}

fn catalogue(kinds: &[&str]) -> Result<Listing> {
    let (mut text, mut json, mut all) = (String::new(), json!({}), Vec::new());
    for &kind in kinds {
        let entries = if kind == "scenarios" { built_in_scenarios()? } else { built_in_models()? };
        let width = entries.iter().map(|entry| entry.name.len()).max().unwrap_or_default();
        let _ = writeln!(text, "{}{kind}", if text.is_empty() { "" } else { "\n" });
        for ListEntry { name, description, .. } in &entries {
            let first_sentence = description.split_inclusive(". ").next().unwrap_or_default().trim();
            let _ = writeln!(text, "  {name:width$}  {first_sentence}");
        }
        json[kind] = entries
            .iter()
            .map(|entry| json!({ "name": entry.name, "description": entry.description }))
            .collect();
        all.extend(entries);
    }
    Ok(Listing::new(text, json, all))
}

fn keys(model: &Model) -> Listing {
    let (mut text, mut json, mut entries) = (String::new(), json!({}), Vec::new());
    let ranges = model.cost_ranges(Footing::of(model, None).set_up).unwrap_or_default();
    for (key, entry) in model.entries() {
        let value = entry.value.as_str().map_or_else(|| entry.value.to_string(), str::to_owned);
        let doc = model::keys().find(|known| known.name == key).map(|known| known.doc);
        let _ = writeln!(text, "{} = {}", printable(key), printable(&value));
        if let Some(doc) = doc {
            let _ = writeln!(text, "    {doc}");
        }
        if let Some(source) = &entry.source {
            let basis = json!(entry.basis);
            let _ = writeln!(text, "    {}: {}", basis.as_str().unwrap_or_default(), printable(source));
        }
        json[key] = json!(entry);
        if let Some(range) = ranges.iter().find(|range| range.key == key) {
            let [fastest, slowest] = [-1.0, 1.0].map(|end| range.text_at(end));
            let _ = writeln!(text, "    varied from {fastest} to {slowest}");
        }
        entries.push(ListEntry::new(key, Some(value), doc.unwrap_or_default()));
    }
    Listing::new(text, json!({ "name": model.name(), "keys": json }), entries)
}

fn params(scenario: &Scenario) -> Listing {
    let file = scenario.file();
    let (mut text, mut entries) = (format!("{}\n\n", printable(&file.description)), Vec::new());
    for (name, param) in &file.params {
        let (value, choices, description) = match param {
            Either::Short(value) => (value.0.to_string(), &[][..], ""),
            Either::Object(param) => {
                (param.value.0.to_string(), &param.choices[..], param.description.as_str())
            }
        };
        let choices = if choices.is_empty() { String::new() } else { format!(" ({})", choices.join(", ")) };
        let line = format!("{name} = {value}{choices}  {description}");
        let _ = writeln!(text, "  {}", printable(line.trim_end()));
        entries.push(ListEntry::new(name, Some(value), description));
    }
    let json = json!({ "name": scenario.name(), "description": file.description, "model": file.model, "params": file.params });
    Listing::new(text, json, entries)
}
