//! Which of the folders `rank<R>/d<K>` ran together.
//!
//! K is each rank's own count of captures, so it pairs them only where no identity file does.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::fields::{Id, word};
use super::folder;
use crate::engine::units::counted;
use crate::error::{Error, Result};
use crate::io::{parse_json, read_text};

/// A program is often run twice, once for its graph and once for its times, and each pass has an
/// identity file. The first of these describes the timing records.
const IDENTITY_FILES: [&str; 2] = ["dispatch_identity.timing", "dispatch_identity"];

/// What one rank recorded of one launch.
pub(super) struct RankFolder {
    pub rank: u32,
    count: u32,
    pub path: PathBuf,
    /// What each of [`IDENTITY_FILES`] says.
    identities: [Option<Identity>; 2],
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identity {
    /// The host's worker, which numbers its own runs.
    owner_instance_id: Option<String>,
    run_id: Option<Id>,
    /// The host's task, which launches a group of ranks or a single one.
    task_slot: Option<Id>,
    group_size: Option<u32>,
    /// A hash of the compiled program, its kernels included.
    callable_digest: Option<String>,
}

/// The folders of one launch, by rank.
pub(super) struct Launch<'a> {
    pub folders: Vec<&'a RankFolder>,
    /// Why a rank is missing, or the pairing is unsure.
    pub notes: Vec<String>,
}

impl RankFolder {
    fn read(rank: u32, count: u32, path: PathBuf) -> Result<RankFolder> {
        let files = folder::json_files(&path)?;
        let read = |stem: &str| -> Result<Option<Identity>> {
            let file = files.iter().find(|file| folder::stem(file) == stem);
            file.map(|file| parse_json(file, &read_text(file)?)).transpose()
        };
        let identities = [read(IDENTITY_FILES[0])?, read(IDENTITY_FILES[1])?];
        let programs: BTreeSet<String> = identities.iter().flatten().filter_map(Identity::program).collect();
        if programs.len() > 1 {
            let cause = "its two dispatch_identity files differ in `callable_digest`, so the graph and the timing \
                         records are of different programs; capture both again";
            return Err(Error::new(path.display(), cause));
        }
        Ok(RankFolder { rank, count, path, identities })
    }

    /// One of its identity files, if that places it in a run or a group.
    fn identity(&self, file: usize) -> Option<&Identity> {
        self.identities[file].as_ref().filter(|identity| identity.run_id.or(identity.task_slot).is_some())
    }

    /// Equal only for the same program, whose kernels have the same ids.
    pub fn program(&self) -> Option<String> {
        self.identities.iter().flatten().find_map(Identity::program)
    }
}

impl Identity {
    fn program(&self) -> Option<String> {
        self.callable_digest
            .as_deref()
            .map(|digest| word(digest).into_owned())
            .filter(|digest| !digest.is_empty())
    }
}

/// Folders with the number in their names.
fn numbered(parent: &Path, prefix: &str) -> Result<Vec<(u32, PathBuf)>> {
    let number = |path: &Path| folder::lower_name(path).strip_prefix(prefix)?.parse().ok();
    let folders = folder::entries(parent)?.into_iter().filter(|path| path.is_dir());
    let mut found: Vec<_> = folders.filter_map(|path| Some((number(&path)?, path))).collect();
    found.sort();
    Ok(found)
}

/// Every `rank<R>/d<K>` under `path`, by rank and then by K. Empty for a single chip's folder.
pub(super) fn rank_folders(path: &Path) -> Result<Vec<RankFolder>> {
    let mut folders = Vec::new();
    for (rank, folder) in numbered(path, "rank")? {
        let own = folders_of_rank(rank, &folder)?;
        if own.is_empty() {
            folders.push(RankFolder::read(rank, 0, folder)?);
        }
        folders.extend(own);
    }
    Ok(folders)
}

/// Every `d<K>` under one rank's folder.
pub(super) fn folders_of_rank(rank: u32, path: &Path) -> Result<Vec<RankFolder>> {
    numbered(path, "d")?.into_iter().map(|(count, path)| RankFolder::read(rank, count, path)).collect()
}

/// The launches, in the order that they were recorded.
pub(super) fn launches(folders: &[RankFolder]) -> Result<Vec<Launch<'_>>> {
    let identified = |file: usize| -> Option<Vec<_>> {
        let identity = |folder| Some((folder, RankFolder::identity(folder, file)?));
        folders.iter().map(identity).collect()
    };
    let mut launches = match identified(0).or_else(|| identified(1)) {
        Some(identified) => by_identity(&identified),
        None => by_count(folders),
    };
    for Launch { folders, .. } in &launches {
        if let Some(pair) = folders.windows(2).find(|pair| pair[0].rank == pair[1].rank) {
            let cause = format!(
                "it records the same launch of rank {} as {}; remove the copy",
                pair[0].rank,
                pair[0].path.display()
            );
            return Err(Error::new(pair[1].path.display(), cause));
        }
    }
    launches.sort_by_key(|launch| launch.folders.iter().map(|folder| (folder.count, folder.rank)).min());
    Ok(launches)
}

/// The ranks of a group share a task slot. Ranks launched one by one share only the host's run.
fn by_identity<'a>(identified: &[(&'a RankFolder, &Identity)]) -> Vec<Launch<'a>> {
    let mut sets: BTreeMap<_, (Option<u32>, Vec<&RankFolder>)> = BTreeMap::new();
    for &(folder, identity) in identified {
        let group = identity.task_slot.filter(|_| identity.group_size != Some(1));
        let key = (identity.owner_instance_id.as_deref().map(word), identity.run_id, group);
        sets.entry(key).or_insert((identity.group_size, Vec::new())).1.push(folder);
    }
    let all = ranks(identified.iter().map(|&(folder, _)| folder));
    let mut launches = Vec::new();
    for ((.., group), (size, folders)) in sets {
        let recorded = folders.len() as u32;
        let note = match size.filter(|&size| group.is_some() && size > recorded) {
            Some(size) => Some(format!(
                "the launch had {size} ranks by its `group_size`, and only {} a capture of it here",
                if recorded == 1 { "1 has".to_owned() } else { format!("{recorded} have") }
            )),
            None => absent(&all, &folders).map(|absent| {
                format!(
                    "no capture in {absent} belongs to this launch: its dispatch_identity files give another \
                     `run_id`, `task_slot` or `owner_instance_id`"
                )
            }),
        };
        let mut own =
            if group.is_some() { vec![Launch { folders, notes: Vec::new() }] } else { one_by_one(folders) };
        own.iter_mut().for_each(|launch| launch.notes.extend(note.clone()));
        launches.extend(own);
    }
    launches
}

/// The launches of one run of the host. Where the ranks have unequally many, order alone cannot pair
/// them, but order among those of one program may.
fn one_by_one(folders: Vec<&RankFolder>) -> Vec<Launch<'_>> {
    if let Some(launches) = in_turn(&folders) {
        return launches;
    }
    let all = ranks(folders.iter().copied());
    let mut programs: BTreeMap<_, Vec<&RankFolder>> = BTreeMap::new();
    for folder in folders {
        programs.entry(folder.program()).or_default().push(folder);
    }
    let mut launches = Vec::new();
    for folders in programs.into_values() {
        if let Some(mut paired) = in_turn(&folders) {
            let note =
                absent(&all, &folders).map(|absent| format!("this program has no capture in {absent}"));
            paired.iter_mut().for_each(|launch| launch.notes.extend(note.clone()));
            launches.extend(paired);
            continue;
        }
        let count =
            |own: &[&RankFolder]| format!("rank{} has {}", own[0].rank, counted(own.len() as u64, "capture"));
        let counts: Vec<String> = folders.chunk_by(|a, b| a.rank == b.rank).map(count).collect();
        for folder in folders {
            let note = format!(
                "this is rank{}/d{} alone: the ranks were launched one by one and unequally often ({}), so nothing \
                 says which ran together",
                folder.rank,
                folder.count,
                counts.join(", ")
            );
            launches.push(Launch { folders: vec![folder], notes: vec![note] });
        }
    }
    launches
}

/// Pairs each rank's nth folder, if all have equally many.
fn in_turn<'a>(folders: &[&'a RankFolder]) -> Option<Vec<Launch<'a>>> {
    let ranks: Vec<_> = folders.chunk_by(|a, b| a.rank == b.rank).collect();
    let turns = ranks.first()?.len();
    let launch = |turn| Launch { folders: ranks.iter().map(|own| own[turn]).collect(), notes: Vec::new() };
    ranks.iter().all(|own| own.len() == turns).then(|| (0..turns).map(launch).collect())
}

fn by_count(folders: &[RankFolder]) -> Vec<Launch<'_>> {
    let mut counts: BTreeMap<u32, Vec<&RankFolder>> = BTreeMap::new();
    for folder in folders {
        counts.entry(folder.count).or_default().push(folder);
    }
    let all = ranks(folders.iter());
    let is_uneven = counts.values().any(|folders| folders.len() < all.len());
    let is_partly_identified = folders.iter().any(|folder| folder.identities.iter().any(Option::is_some));
    let mut launches = Vec::new();
    for (count, folders) in counts {
        let mut notes = Vec::new();
        if all.len() > 1 && (is_uneven || is_partly_identified) {
            let note = "not every folder has a dispatch_identity.json, so ranks are paired by the K of their \
                        folders d<K>, which each rank counts by itself";
            notes.push(note.to_owned());
        }
        notes.extend(absent(&all, &folders).map(|absent| format!("there is no d{count} in {absent}")));
        launches.push(Launch { folders, notes });
    }
    launches
}

fn ranks<'a>(folders: impl Iterator<Item = &'a RankFolder>) -> BTreeSet<u32> {
    folders.map(|folder| folder.rank).collect()
}

/// Names the ranks in `all` that have none of these folders.
fn absent(all: &BTreeSet<u32>, folders: &[&RankFolder]) -> Option<String> {
    let present = ranks(folders.iter().copied());
    let names: Vec<String> = all.difference(&present).map(|rank| format!("rank{rank}")).collect();
    (!names.is_empty()).then(|| names.join(", "))
}
