//! Model files: the chain of `extends`, and each entry's value and source.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::error::{Error, Result, unknown};
use crate::io::Document;

pub(super) const VERSION: u64 = 1;
const MAX_EXTENDS: usize = 32;
static BUILTIN: Dir = include_dir!("$CARGO_MANIFEST_DIR/models");

/// How far a figure can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Basis {
    /// Timed on hardware.
    Measured,
    /// A constant, a rating or a vendor's model parameter.
    Nominal,
    /// A guess. Results name the assumed figures that they used.
    #[default]
    Assumed,
}

/// A value with its source. A bare value stands for an assumed one.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    pub value: Value,
    #[serde(default)]
    pub basis: Basis,
    /// Where the figure comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The standard deviation of a cost's logarithm, in runs with noise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<f64>,
    /// How many observations a measured figure rests on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<u64>,
    /// The 95% interval of a measured figure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<[String; 2]>,
    /// The least and the most that a cost may really be. It replaces the range that the basis would give.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<[Value; 2]>,
    #[serde(skip)]
    pub origin: Origin,
    /// Whether it was written in a built-in model, and not by the user.
    #[serde(skip)]
    pub is_built_in: bool,
    /// The `chip.name` of the model file that it was written in.
    #[serde(skip)]
    pub chip: Option<String>,
}

/// Where an entry was written.
#[derive(Clone, Debug)]
pub(crate) enum Origin {
    Flag(String),
    /// A file, and the keys that lead to the entry.
    File(Document, Vec<String>),
}

impl Default for Origin {
    fn default() -> Origin {
        Origin::Flag(String::new())
    }
}

impl Origin {
    pub fn describe(&self) -> String {
        match self {
            Origin::Flag(flag) => flag.clone(),
            Origin::File(document, keys) => {
                document.locate(&keys.iter().map(String::as_str).collect::<Vec<_>>())
            }
        }
    }
}

/// The built-in models. Those under `base/` and `fitted/` exist only to be extended.
pub(crate) fn builtin_names() -> Vec<&'static str> {
    let mut names: Vec<_> = BUILTIN.files().filter_map(|file| file.path().file_stem()?.to_str()).collect();
    names.sort_unstable();
    names
}

pub(crate) fn builtin(name: &str) -> Option<Document> {
    let file = format!("{}.json", name.trim().to_lowercase());
    Some(Document::new(&format!("models/{file}"), BUILTIN.get_file(&file)?.contents_utf8()?))
}

/// One file of a chain of `extends`.
struct Layer {
    document: Document,
    value: Value,
    is_built_in: bool,
}

/// A model's file and its table, with every file that it extends laid underneath.
pub(super) fn load(name: &str, folder: &Path) -> Result<(String, BTreeMap<String, Entry>)> {
    let mut layers: Vec<Layer> = Vec::new();
    let mut seen = Vec::new();
    let mut next = Some((name.to_owned(), folder.to_owned()));
    while let Some((name, folder)) = next {
        let fail = |cause: String| match layers.last() {
            Some(layer) => layer.document.error(&["extends"], cause),
            None => Error::new(&name, cause),
        };
        let path = folder.join(&name);
        let (document, identity) = match builtin(&name) {
            Some(document) => (document, PathBuf::from(&name)),
            None => match path.canonicalize() {
                Ok(identity) => (Document::read(&path)?, identity),
                Err(_) => {
                    return Err(fail(format!(
                        "no such file, and {}",
                        unknown("model", &name, builtin_names())
                    )));
                }
            },
        };
        if seen.contains(&identity) {
            let chain: Vec<_> =
                layers.iter().map(|layer| layer.document.name()).chain([document.name()]).collect();
            return Err(fail(format!("`extends` goes round in a cycle: {}", chain.join(" -> "))));
        } else if seen.len() == MAX_EXTENDS {
            return Err(fail(format!("`extends` goes more than {MAX_EXTENDS} files deep")));
        }
        seen.push(identity);
        let value = document.versioned("model", VERSION)?;
        next = match value.get("extends") {
            None => None,
            Some(Value::String(base)) => Some((base.clone(), path.parent().unwrap_or(&folder).to_owned())),
            Some(_) => {
                return Err(document.error(&["extends"], "`extends` is a model's name or a file's path"));
            }
        };
        layers.push(Layer { document, value, is_built_in: builtin(&name).is_some() });
    }
    let file = layers[0].document.name().to_owned();
    let mut entries = BTreeMap::new();
    for Layer { document, mut value, is_built_in } in layers.into_iter().rev() {
        if !is_built_in {
            keep_profiler_included(&mut value);
        }
        let written = lay(&mut entries, &document, value)?;
        let chip =
            entries.get("chip.name").and_then(|name| name.value.as_str()).map(|name| name.trim().to_owned());
        for key in written {
            entries
                .entry(key)
                .and_modify(|entry| (entry.is_built_in, entry.chip) = (is_built_in, chip.clone()));
        }
    }
    Ok((file, entries))
}

/// A calibrated file with no `profiler` section has the profiler's time inside its other costs, and
/// predates three of the scheduler's. It must not inherit those times again.
fn keep_profiler_included(file: &mut Value) {
    if file.get(super::fitted::SECTION).is_some() && file.get("profiler").is_none() {
        let free = json!({ "value": 0, "source": "the calibrated costs include the profiler's" });
        let names = super::PROFILER_COSTS.iter().filter_map(|(key, _)| key.strip_prefix("profiler."));
        file["profiler"] = names.map(|name| (name, free.clone())).collect();
        if let Some(Value::Object(scheduler)) = file.get_mut("scheduler") {
            // Each of the three was a part of the cost beside it.
            for (name, whole) in [("busy_pass", "pass"), ("cold_kernel", "batch"), ("launch", "doorbell")] {
                if !scheduler.contains_key(whole) {
                    continue;
                }
                scheduler.entry(name).or_insert(0.into());
            }
        }
    }
}

/// Lays a file's entries over the table, and returns their keys.
fn lay(entries: &mut BTreeMap<String, Entry>, document: &Document, file: Value) -> Result<Vec<String>> {
    const HEAD: [&str; 4] = ["version", "extends", "description", "$schema"];
    let sections = || super::keys().filter_map(|key| key.name.split('.').next()).chain(super::OPEN_SECTIONS);
    let mut written = Vec::new();
    let Value::Object(file) = file else { return Ok(written) };
    for (section, body) in file.into_iter().filter(|(key, _)| !HEAD.contains(&key.as_str())) {
        if !sections().any(|known| known == section) {
            return Err(document.error(&[&section], unknown("key", &section, sections().chain(HEAD))));
        }
        let Value::Object(body) = body else {
            return Err(document.error(&[&section], format!("`{section}` is an object of keys")));
        };
        for (name, value) in body {
            let key = format!("{section}.{name}");
            insert(entries, &key, value, Origin::File(document.clone(), vec![section.clone(), name]))?;
            written.push(key);
        }
    }
    Ok(written)
}

/// Sets one key. A bare value keeps the spread of the entry that it replaces.
pub(super) fn insert(
    entries: &mut BTreeMap<String, Entry>,
    key: &str,
    value: Value,
    origin: Origin,
) -> Result<()> {
    let fail = |cause: String| Error::new(origin.describe(), cause);
    super::check_key(key).map_err(fail)?;
    let entry = if value.is_object() {
        serde_json::from_value(value).map_err(|error| fail(crate::io::plain_words(&error.to_string())))?
    } else {
        Entry { value, spread: entries.get(key).and_then(|old| old.spread), ..Entry::default() }
    };
    if entry.spread.is_some_and(|spread| !(0.0..=2.0).contains(&spread)) {
        return Err(fail("a spread is between 0 and 2".to_owned()));
    }
    entries.insert(key.to_owned(), Entry { origin, ..entry });
    Ok(())
}

/// The JSON Schema of a model file.
pub(crate) fn schema() -> Value {
    let setting = |doc: &str| json!({ "description": doc, "anyOf": [{ "type": ["string", "number", "boolean", "array", "null"] }, { "$ref": "#/$defs/Entry" }] });
    let mut properties = json!({
        "$schema": { "type": "string" },
        "version": { "const": VERSION },
        "extends": { "type": "string", "description": "A built-in model, or a path from this file's folder." },
        "description": { "type": "string" },
        "fitted_on": { "type": "object", "description": "The runs that `calibrate` fitted it on, by fingerprint." },
        "partly_fitted_on": { "type": "object", "description": "The runs from which a few of its costs were taken." },
        "clocks": { "type": "object", "additionalProperties": setting("A frequency. Plain `cycles` count the clock named `core`.") },
    });
    for key in super::keys() {
        let (section, name) = key.name.split_once('.').unwrap_or_default();
        if properties[section].is_null() {
            properties[section] =
                json!({ "type": "object", "additionalProperties": false, "properties": Map::new() });
        }
        properties[section]["properties"][name] = setting(&format!("{} ({})", key.doc, key.form));
    }
    let mut generator = schemars::SchemaGenerator::default();
    generator.subschema_for::<Entry>();
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "tickmesh model",
        "type": "object",
        "required": ["version"],
        "additionalProperties": false,
        "properties": properties,
        "$defs": generator.definitions(),
    })
}
