//! The ranks of each process group: from the trace's own metadata, from a JSON file beside it, or from its use.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::folder::JobFiles;
use super::rank::{Kind, Rank};
use crate::error::{Error, Result};
use crate::formats::capture;
use crate::io::Document;
use crate::workload::program::MAX_RANKS;

/// A larger JSON file is a trace that the job was converted from, which would take long to parse.
const LARGEST_FILE: u64 = 16 << 20;

/// ASTRA-sim's file of groups, which maps each name to its ranks.
type Table = BTreeMap<String, Vec<u32>>;

pub(super) struct Groups {
    /// How many ranks the job had, with a file or not.
    pub world: u32,
    file: Option<(PathBuf, Table)>,
    /// By a name that is not declared, the ranks that use it.
    users: BTreeMap<String, BTreeSet<u32>>,
    /// Whether any group's ranks had to be taken from that.
    pub is_inferred: bool,
}

impl Groups {
    pub fn new(files: &JobFiles, ranks: &[Rank]) -> Result<Groups> {
        let mut users: BTreeMap<String, BTreeSet<u32>> = BTreeMap::new();
        for rank in ranks {
            let names = rank.nodes.iter().filter_map(|node| match &node.kind {
                Kind::Collective { group, .. } if !group.is_empty() => Some(group),
                _ => None,
            });
            for name in
                names.collect::<BTreeSet<_>>().into_iter().filter(|name| declared(rank, name).is_none())
            {
                users.entry(name.clone()).or_default().insert(rank.number);
            }
        }
        let file = if users.is_empty() { None } else { find_file(files)? };
        let declared = ranks.iter().flat_map(|rank| &rank.groups);
        let filed = file.iter().flat_map(|(_, table)| users.keys().filter_map(|name| table.get(name)));
        let members = declared.clone().map(|group| &group.ranks).chain(filed).flatten();
        let ends = members.chain(files.by_rank.keys()).map(|rank| rank.saturating_add(1));
        let world = ends.chain(declared.map(|group| group.group_size)).max().unwrap_or(1);
        if world > MAX_RANKS {
            let cause = format!("its groups have {world} ranks, and the limit is {MAX_RANKS}");
            return Err(Error::new(file.as_ref().map_or(&ranks[0].file, |file| &file.0).display(), cause));
        }
        Ok(Groups { world, file, users, is_inferred: false })
    }

    /// The members of the group that a rank calls by this name, in rising order.
    pub fn members(&mut self, rank: &Rank, name: &str) -> Result<Vec<u32>, String> {
        let filed = self.file.as_ref().and_then(|(_, table)| table.get(name));
        let mut members = match (declared(rank, name).or(filed), &self.file) {
            (Some(members), _) => members.clone(),
            // Both are names for the default group.
            _ if name.is_empty() || name == "0" => Vec::new(),
            (None, Some((file, _))) => {
                return Err(format!("its group `{name}` is not in {}", file.display()));
            }
            (None, None) => {
                self.is_inferred = true;
                self.users[name].iter().copied().collect()
            }
        };
        if members.is_empty() {
            members.extend(0..self.world);
        }
        members.sort_unstable();
        members.dedup();
        match members.binary_search(&rank.number) {
            Ok(_) => Ok(members),
            Err(_) => Err(format!("rank {} is not in its group, `{name}`", rank.number)),
        }
    }
}

fn declared<'a>(rank: &'a Rank, name: &str) -> Option<&'a Vec<u32>> {
    rank.groups.iter().find(|group| group.pg_name == name).map(|group| &group.ranks)
}

/// The file of groups has no fixed name, so it is known by its shape. One that is named after the job wins.
fn find_file(files: &JobFiles) -> Result<Option<(PathBuf, Table)>> {
    let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let (mut found, mut damaged) = (Vec::new(), None);
    let is_small = |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() <= LARGEST_FILE);
    for path in capture::json_files(&files.folder)?.into_iter().filter(is_small) {
        let is_named = stem(&path).to_lowercase().contains("group");
        match read_table(&path, is_named) {
            Ok(table) => found.extend(table.filter(|table| !table.is_empty()).map(|table| (path, table))),
            Err(error) if is_named => return Err(error),
            Err(error) => damaged = damaged.or(Some(error)),
        }
    }
    if let Some(error) = damaged.filter(|_| found.is_empty()) {
        let cause =
            format!("{}. It may hold the job's groups; if not, move it out of the folder", error.cause());
        return Err(Error::new(error.place(), cause));
    }
    let is_own = |path: &Path| stem(path).starts_with(&files.prefix);
    if let Some(own) = found.iter().position(|(path, _)| stem(path) == files.prefix) {
        return Ok(Some(found.swap_remove(own)));
    } else if found.iter().any(|(path, _)| is_own(path)) {
        found.retain(|(path, _)| is_own(path));
    }
    if let [(first, _), (second, _), ..] = &found[..] {
        let cause = format!(
            "{} could hold the job's groups too; rename the right one to {}.json",
            second.display(),
            files.prefix
        );
        return Err(Error::new(first.display(), cause));
    }
    Ok(found.pop())
}

/// It is none for sound JSON of another shape, such as ASTRA-sim's configuration, unless it is named as groups.
fn read_table(path: &Path, is_named: bool) -> Result<Option<Table>> {
    let document = Document::read(path)?;
    let value = document.value()?;
    let is_table = value.as_object().is_some_and(|names| names.values().all(Value::is_array));
    (is_table || is_named).then(|| document.typed(value)).transpose()
}
