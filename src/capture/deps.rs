//! `deps.json`, the task graph, and `name_map*.json`, the kernels' names.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::fields::Id;
use crate::error::Result;
use crate::io::{parse_json, read_text};
use crate::trace::Parts;

#[derive(Deserialize)]
pub(super) struct Graph {
    #[serde(skip)]
    pub path: PathBuf,
    pub runtime: Option<String>,
    /// In submit order, without allocations. The first version has none.
    #[serde(default)]
    pub tasks: Vec<Listed>,
    pub edges: Vec<Link>,
}

#[derive(Deserialize)]
pub(super) struct Listed {
    pub task_id: Id,
    /// For `aic`, `aiv0` and `aiv1`; negative where the core is not used.
    pub kernel_ids: Option<[i64; 3]>,
    pub block_num: Option<u32>,
    #[serde(default)]
    pub early_dispatch: bool,
}

impl Listed {
    /// A lone vector kernel runs on either vector core, whichever slot names it.
    pub fn parts(&self) -> Option<Parts> {
        let used = self.kernel_ids?.into_iter().enumerate().map(|(part, id)| u8::from(id >= 0) << part).sum();
        Some(if used == 0b100 { Parts::AIV } else { Parts(used) })
    }
}

/// An edge: a pair in the first version, an object since.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub pred: Id,
    pub succ: Id,
    /// Whether it orders execution, and does not only keep its producer alive.
    pub waits: bool,
}

#[derive(Deserialize)]
struct LinkObject {
    pred: Id,
    succ: Id,
    flags: Option<Vec<String>>,
}

impl<'de> Deserialize<'de> for Link {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Link, D::Error> {
        struct PairOrObject;
        impl<'de> Visitor<'de> for PairOrObject {
            type Value = Link;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an edge with `pred` and `succ`")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, pair: A) -> Result<Link, A::Error> {
                let (pred, succ) = Deserialize::deserialize(SeqAccessDeserializer::new(pair))?;
                Ok(Link { pred, succ, waits: true })
            }

            fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Link, A::Error> {
                let LinkObject { pred, succ, flags } =
                    Deserialize::deserialize(MapAccessDeserializer::new(object))?;
                Ok(Link {
                    pred,
                    succ,
                    waits: flags.is_none_or(|flags| flags.iter().any(|flag| flag == "wait")),
                })
            }
        }
        deserializer.deserialize_any(PairOrObject)
    }
}

impl Graph {
    pub fn read(path: &Path) -> Result<Graph> {
        Ok(Graph { path: path.to_owned(), ..parse_json(path, &read_text(path)?)? })
    }
}

/// Kernel names by id.
#[derive(Default)]
pub(super) struct Names(BTreeMap<Id, String>);

#[derive(Deserialize)]
struct NameMap {
    level: Option<u32>,
    #[serde(default)]
    callable_id_to_name: BTreeMap<Id, Option<String>>,
}

/// The tier whose map is keyed by kernel id. The host's is keyed by callable.
const CHIP_TIER: u32 = 2;

impl Names {
    pub fn read(paths: &[PathBuf]) -> Result<Names> {
        let mut names = Names::default();
        for path in paths {
            let map: NameMap = parse_json(path, &read_text(path)?)?;
            if map.level.is_none_or(|tier| tier <= CHIP_TIER) {
                names
                    .0
                    .extend(map.callable_id_to_name.into_iter().filter_map(|(id, name)| Some((id, name?))));
            }
        }
        Ok(names)
    }

    pub fn get(&self, id: i64) -> String {
        self.0.get(&Id(id.cast_unsigned())).cloned().unwrap_or_else(|| format!("func_{id}"))
    }
}
