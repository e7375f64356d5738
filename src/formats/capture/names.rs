//! `name_map*.json`, the kernels' names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::fields::Id;
use super::folder;
use crate::error::Result;
use crate::io::{parse_json, read_text};

/// The runtime tier whose name map is keyed by kernel id. The host tier's map is keyed by callable.
const CHIP_TIER: u32 = 2;

/// Kernel names by id.
#[derive(Default)]
pub(super) struct Names {
    by_id: BTreeMap<Id, String>,
    /// What was done about maps that disagree.
    pub note: Option<String>,
}

#[derive(Deserialize)]
struct NameMap {
    level: Option<u32>,
    callable_id_to_name: Option<BTreeMap<Id, Option<String>>>,
}

impl Names {
    /// Maps that agree are joined. Those that do not are of different programs, and only the plain
    /// name `name_map.json` says which one is this run's.
    pub fn read(paths: &[PathBuf]) -> Result<Names> {
        let mut maps = Vec::new();
        for path in paths {
            maps.push((path, read_map(path)?));
        }
        let mut by_id = BTreeMap::new();
        for (index, (path, map)) in maps.iter().enumerate() {
            for (earlier_path, earlier) in &maps[..index] {
                let differs =
                    |(id, name): &(&Id, &String)| earlier.get(id).is_some_and(|other| other != *name);
                let Some((id, name)) = map.iter().find(differs) else { continue };
                let conflict = format!(
                    "{} calls kernel {} `{}`, and {} calls it `{name}`",
                    folder::file_name(earlier_path),
                    id.0,
                    earlier[id],
                    folder::file_name(path),
                );
                return Ok(match maps.iter().find(|(path, _)| folder::stem(path) == "name_map") {
                    Some((path, map)) => Names {
                        by_id: map.clone(),
                        note: Some(format!("{conflict}; only {} is used", folder::file_name(path))),
                    },
                    None => Names {
                        by_id: BTreeMap::new(),
                        note: Some(format!(
                            "{conflict}, so kernels go by number; keep only this run's name map"
                        )),
                    },
                });
            }
            by_id.extend(map.clone());
        }
        Ok(Names { by_id, note: None })
    }

    pub fn get(&self, id: i64) -> String {
        self.by_id.get(&Id(id.cast_unsigned())).cloned().unwrap_or_else(|| format!("func_{id}"))
    }
}

fn read_map(path: &Path) -> Result<BTreeMap<Id, String>> {
    let map: NameMap = parse_json(path, &read_text(path)?)?;
    let names = map.callable_id_to_name.filter(|_| map.level.is_none_or(|tier| tier <= CHIP_TIER));
    let named = names.into_iter().flatten().filter_map(|(id, name)| Some((id, name?.trim().to_owned())));
    Ok(named.filter(|(_, name)| !name.is_empty()).collect())
}
