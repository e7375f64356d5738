//! Profiling captures of the simpler runtime, read into traces; and the blind replay of any trace.
//!
//! `records` and `merged` read a timing file into runs, `deps` reads the graph, and `assemble`
//! joins the two.

mod assemble;
mod cores;
mod cpu_simulator;
mod deps;
mod fields;
mod folder;
mod groups;
mod merged;
mod order;
mod ranks;
mod records;
mod replay;
mod run;
mod serials;
#[cfg(test)]
mod tests;

use std::path::Path;

use crate::error::{Error, Result};
use crate::io::read_text;
use crate::trace::Trace;
use deps::{Graph, Names};
use folder::{Content, Files};
pub(crate) use replay::scenario;

/// Whether `path` is a folder, a file of timing records or a merged swimlane.
pub(crate) fn is_capture(path: &Path) -> bool {
    path.is_dir() || (path.is_file() && folder::holds_timings(path))
}

/// Reads a capture: one trace for each run in it, and at least one.
pub(crate) fn load(path: &Path) -> Result<Vec<Trace>> {
    let mut traces = if path.is_dir() { load_folder(path)? } else { load_files(&Files::beside(path)?)? };
    let (name, runs) = (folder::name(path), traces.len());
    for (index, trace) in traces.iter_mut().enumerate() {
        trace.name = if runs == 1 { name.clone() } else { format!("{name}, run {}", index + 1) };
    }
    Ok(traces)
}

fn load_folder(path: &Path) -> Result<Vec<Trace>> {
    let groups = ranks::groups(path)?;
    if !groups.is_empty() {
        let traces = groups.iter().map(|group| ranks::load(group, load_folder));
        return Ok(traces.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect());
    }
    match (Files::inside(path)?, folder::outputs(path)?) {
        (Some(files), _) => load_files(&files),
        (None, Some(outputs)) => load_folder(&outputs),
        (None, None) => Err(Error::new(
            path.display(),
            "this folder is not a capture: it has no timing records, such as chip_swimlane_records.json, \
             and no merged swimlane",
        )),
    }
}

fn load_files(files: &Files) -> Result<Vec<Trace>> {
    let graph = files.deps.as_deref().map(Graph::read).transpose()?;
    let names = Names::read(&files.names)?;
    let mut traces = Vec::new();
    for path in &files.timings {
        let text = read_text(path)?;
        let runs = match Content::of(&text) {
            Some(Content::Merged) => vec![merged::read(path, &text)?],
            _ => records::read(path, &text)?,
        };
        drop(text);
        for run in runs {
            traces.push(assemble::trace(path, run, graph.as_ref(), &names)?);
        }
    }
    Ok(traces)
}
