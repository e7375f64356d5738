//! Captures of several chips, in folders `rank<R>/d<K>`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::folder;
use crate::error::Result;
use crate::io::{parse_json, read_text};
use crate::trace::{Edge, Layout, Phase, Row, Task, Trace};

/// Folders with the number in their names.
type Numbered = Vec<(u32, PathBuf)>;

/// What the ranks of one launch have in common. K is each rank's own count, and may differ.
#[derive(Deserialize)]
struct Identity {
    #[serde(default)]
    run_id: Value,
    task_slot: Option<Value>,
}

fn numbered(parent: &Path, prefix: &str) -> Result<Numbered> {
    let number = |path: &Path| folder::lower_name(path).strip_prefix(prefix)?.parse().ok();
    let folders = folder::entries(parent)?.into_iter().filter(|path| path.is_dir());
    let mut found: Numbered = folders.filter_map(|path| Some((number(&path)?, path))).collect();
    found.sort();
    Ok(found)
}

fn identity(capture: &Path) -> Result<Option<String>> {
    let is_identity = |path: &PathBuf| folder::lower_name(path).starts_with("dispatch_identity.");
    let Some(path) = folder::json_files(capture)?.into_iter().find(is_identity) else { return Ok(None) };
    let Identity { run_id, task_slot } = parse_json(&path, &read_text(&path)?)?;
    Ok(task_slot.map(|slot| format!("{run_id} {slot}")))
}

/// The launches in a folder, each with its ranks' captures. None for a single chip's folder.
pub(super) fn groups(path: &Path) -> Result<Vec<Numbered>> {
    let mut captures = Vec::new();
    for (rank, folder) in numbered(path, "rank")? {
        let mut counted = numbered(&folder, "d")?;
        counted.extend(counted.is_empty().then_some((0, folder)));
        for (count, capture) in counted {
            captures.push((count, rank, identity(&capture)?, capture));
        }
    }
    captures.sort();
    let by_identity = captures.iter().all(|capture| capture.2.is_some());
    let (mut groups, mut known) = (Vec::<Numbered>::new(), BTreeMap::new());
    for (count, rank, identity, capture) in captures {
        let key = identity.filter(|_| by_identity).unwrap_or_else(|| count.to_string());
        let group = *known.entry(key).or_insert(groups.len());
        groups.resize_with(known.len(), Vec::new);
        groups[group].push((rank, capture));
    }
    groups.iter_mut().for_each(|group| group.sort());
    Ok(groups)
}

/// One trace for each run of a launch, with all its ranks.
pub(super) fn load(group: &Numbered, load_chip: fn(&Path) -> Result<Vec<Trace>>) -> Result<Vec<Trace>> {
    let mut runs: Vec<Vec<(u32, Trace)>> = Vec::new();
    for (rank, capture) in group {
        for (index, trace) in load_chip(capture)?.into_iter().enumerate() {
            runs.resize_with(runs.len().max(index + 1), Vec::new);
            runs[index].push((*rank, trace));
        }
    }
    Ok(runs.into_iter().map(combine).collect())
}

fn combine(chips: Vec<(u32, Trace)>) -> Trace {
    let layouts = || chips.iter().map(|chip| &chip.1.layout);
    let largest = layouts().rev().max_by_key(|layout| layout.clusters).cloned().unwrap_or_default();
    let threads = layouts().map(Layout::threads).max().unwrap_or(0);
    let mut whole = Trace { origin: chips[0].1.origin.clone(), ..Trace::default() };
    if chips.len() > 1 {
        whole.notes.push("each chip has its own counter, so each rank's times start at its own zero".into());
    }
    if layouts().any(|layout| layout.clusters != largest.clusters) {
        whole
            .notes
            .push(format!("the chips differ in size, and all are given {} clusters", largest.clusters));
    }
    if (0..).zip(&chips).any(|(position, chip)| chip.0 != position) {
        let names: Vec<String> = chips.iter().map(|chip| format!("rank{}", chip.0)).collect();
        whole.notes.push(format!("ranks are numbered from 0 here, and come from {}", names.join(", ")));
    }
    whole.layout =
        Layout { ranks: chips.len() as u32, schedulers: threads - u16::from(largest.resolver), ..largest };
    for (rank, (_, chip)) in (0..).zip(chips) {
        append(&mut whole, rank, chip);
    }
    whole
}

fn append(whole: &mut Trace, rank: u32, chip: Trace) {
    let first = whole.tasks.len() as u32;
    let kernels: Vec<u32> = chip.kernels.into_iter().map(|name| position(&mut whole.kernels, name)).collect();
    chip.notes.into_iter().for_each(|note| _ = position(&mut whole.notes, note));
    whole.tasks.extend(chip.tasks.into_iter().map(|task| Task {
        rank,
        kernel: kernels[task.kernel as usize],
        ..task
    }));
    whole.edges.extend(chip.edges.into_iter().map(|edge| Edge {
        from: first + edge.from,
        to: first + edge.to,
        ..edge
    }));
    whole.phases.extend(chip.phases.into_iter().map(|phase| Phase { rank, ..phase }));
    for row in chip.rows {
        let core = whole.layout.core(chip.layout.cluster(row.core), chip.layout.part(row.core));
        whole.rows.push(Row { task: first + row.task, core, ..row });
    }
}

/// Where `text` is in a list, after adding it if need be.
fn position(list: &mut Vec<String>, text: String) -> u32 {
    list.iter().position(|known| *known == text).unwrap_or_else(|| {
        list.push(text);
        list.len() - 1
    }) as u32
}
