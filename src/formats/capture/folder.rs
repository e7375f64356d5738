//! Which files make up a capture, and what each one holds.

use std::collections::BTreeSet;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::error::{Error, Result};
use crate::io::read_text;

/// The folder in which upstream's tools leave a run's files.
pub(super) const OUTPUTS: &str = "dfx_outputs";

const SCOPE_STATS: &str = "scope_stats";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Records,
    Merged,
    Deps,
    Names,
    PyTorch,
    /// What PyTorch's `ExecutionTraceObserver` writes.
    ExecutionTrace,
    /// A scenario or a trace.
    Ours,
}

/// How upstream's file names begin.
const PREFIXES: &[(&str, Content)] = &[
    ("chip_swimlane_records", Content::Records),
    ("l2_swimlane_records", Content::Records),
    ("l2_perf_records", Content::Records),
    ("perf_swimlane", Content::Records),
    ("merged_swimlane", Content::Merged),
    ("deps.", Content::Deps),
    ("name_map", Content::Names),
];

/// Keys and a category of events that only PyTorch's profiler writes.
const PYTORCH_WORDS: [&str; 3] = ["\"deviceProperties\"", "\"distributedInfo\"", "\"cpu_op\""];

impl Content {
    /// Reads only up to the first key that identifies the file, so one that is damaged later is still
    /// identified.
    pub fn of(text: &str) -> Option<Content> {
        let mut found = None;
        let sniffer = Sniffer { found: &mut found, in_tasks: false };
        // Stopping early is an error to the parser, and a real one is reported by the file's reader.
        sniffer.deserialize(&mut serde_json::Deserializer::from_str(text)).ok();
        // A merged swimlane is a Chrome trace too, and PyTorch's own keys may follow the events.
        let is_chrome_trace = found == Some(Content::Merged) || text.trim_start().starts_with('[');
        if is_chrome_trace && PYTORCH_WORDS.iter().any(|word| text.contains(word)) {
            return Some(Content::PyTorch);
        }
        found
    }

    pub fn of_file(path: &Path) -> Option<Content> {
        Content::of(&read_text(path).ok()?)
    }

    pub fn is_timings(self) -> bool {
        matches!(self, Content::Records | Content::Merged)
    }

    pub fn by_name(path: &Path) -> Option<Content> {
        let name = lower_name(path);
        PREFIXES.iter().find(|(prefix, _)| name.starts_with(prefix)).map(|&(_, content)| content)
    }
}

struct Sniffer<'a> {
    found: &'a mut Option<Content>,
    /// Both the graph and the oldest records have `tasks`, so only a task's keys tell them apart.
    in_tasks: bool,
}

impl<'de> DeserializeSeed<'de> for Sniffer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Sniffer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        items.next_element_seed(Sniffer { found: self.found, in_tasks: true })?;
        while self.found.is_none() && items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            *self.found = match (self.in_tasks, key.as_str()) {
                (true, "core_id" | "start_time_us") => Some(Content::Records),
                (true, _) => None,
                (_, "aicore_tasks" | "chip_swimlane_level" | "l2_swimlane_level") => Some(Content::Records),
                (_, "traceEvents") => Some(Content::Merged),
                (_, "start_ts") => Some(Content::ExecutionTrace),
                (_, "edges") => Some(Content::Deps),
                (_, "callable_id_to_name") => Some(Content::Names),
                (_, "program" | "kernels" | "trace") => Some(Content::Ours),
                _ => None,
            };
            if self.found.is_some() {
                break;
            } else if key == "tasks" {
                map.next_value_seed(Sniffer { found: self.found, in_tasks: true })?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

/// The files of one chip's capture.
pub(super) struct Files {
    /// Records, or else merged swimlanes. A graph that has not been timed has neither.
    pub timings: Vec<PathBuf>,
    pub deps: Vec<PathBuf>,
    pub names: Vec<PathBuf>,
    pub scope_stats: Option<PathBuf>,
}

impl Files {
    /// None if the folder has no timings and no graph. Where no file has upstream's name, one is found by its keys.
    pub fn inside(folder: &Path) -> Result<Option<Files>> {
        let all = json_files(folder)?;
        let find = |content| {
            let named = select(&all, Content::by_name, Some(content));
            if named.is_empty() {
                select(&select(&all, Content::by_name, None), Content::of_file, Some(content))
            } else {
                named
            }
        };
        let timings =
            [Content::Records, Content::Merged].into_iter().map(find).find(|found| !found.is_empty());
        let (timings, deps) = (timings.unwrap_or_default(), find(Content::Deps));
        if timings.is_empty() && deps.is_empty() {
            return Ok(None);
        }
        Ok(Some(Files { timings, deps, names: find(Content::Names), scope_stats: scope_stats(folder)? }))
    }

    /// One timing file, with the graph and the names that lie beside it under upstream's names.
    pub fn beside(file: &Path) -> Result<Files> {
        let all = json_files(parent(file))?;
        let find = |content| select(&all, Content::by_name, Some(content));
        let (deps, names) = (find(Content::Deps), find(Content::Names));
        Ok(Files { timings: vec![file.to_owned()], deps, names, scope_stats: scope_stats(parent(file))? })
    }
}

/// Upstream puts the scope statistics in a folder of their own, from which a user may have moved them up.
fn scope_stats(folder: &Path) -> Result<Option<PathBuf>> {
    let mut paths = entries(folder)?;
    if let Some(own) = paths.iter().find(|path| lower_name(path) == SCOPE_STATS && path.is_dir()) {
        paths.splice(..0, entries(own)?);
    }
    Ok(paths.into_iter().find(|path| is_scope_stats(path)))
}

/// Whether a file or a folder is named as one of a capture's. A map of names alone is no capture.
pub(in crate::formats) fn has_upstream_name(path: &Path) -> bool {
    Content::by_name(path).is_some_and(|content| content != Content::Names) || lower_name(path) == OUTPUTS
}

pub(super) fn is_scope_stats(path: &Path) -> bool {
    lower_name(path).trim_end_matches(".gz").strip_suffix(".jsonl") == Some(SCOPE_STATS) && path.is_file()
}

fn select(paths: &[PathBuf], judge: fn(&Path) -> Option<Content>, wanted: Option<Content>) -> Vec<PathBuf> {
    paths.iter().filter(|path| judge(path) == wanted).cloned().collect()
}

pub(super) fn parent(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Upstream's names are in lower case, which a copy may not have kept.
pub(super) fn lower_name(path: &Path) -> String {
    file_name(path).to_ascii_lowercase()
}

/// The lower-case name, without `.json` or `.json.gz`.
pub(super) fn stem(path: &Path) -> String {
    lower_name(path).trim_end_matches(".gz").trim_end_matches(".json").to_owned()
}

/// The folder of a run's files, if `parent` has one.
pub(super) fn outputs(parent: &Path) -> Result<Option<PathBuf>> {
    Ok(entries(parent)?.into_iter().find(|path| lower_name(path) == OUTPUTS && path.is_dir()))
}

/// What a folder holds, by name.
pub(in crate::formats) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(|cause| Error::new(folder.display(), cause))?;
    paths.sort();
    Ok(paths)
}

/// A file that is there both plain and gzipped counts once.
pub(in crate::formats) fn json_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = entries(folder)?;
    paths.retain(|path| path.is_file());
    let names: BTreeSet<String> = paths.iter().map(|path| lower_name(path)).collect();
    paths.retain(|path| {
        let name = lower_name(path);
        name.strip_suffix(".gz").filter(|plain| !names.contains(*plain)).unwrap_or(&name).ends_with(".json")
    });
    Ok(paths)
}

/// What to call a capture: its folder or file, or the folder above a name that every capture has.
pub(super) fn name(path: &Path) -> String {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let own = path.iter().rev().map(|part| part.to_string_lossy()).find_map(|part| {
        let stem = stem(Path::new(&*part));
        let is_own =
            stem != OUTPUTS && PREFIXES.iter().all(|(prefix, _)| stem != prefix.trim_end_matches('.'));
        is_own.then(|| part[..stem.len()].to_owned())
    });
    own.unwrap_or_default()
}
