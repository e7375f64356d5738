//! `deps.json`, the task graph.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::arguments::Arguments;
use super::fields::{Id, word};
use super::folder;
use crate::engine::units::counted;
use crate::error::{Error, Result, unknown};
use crate::io::{parse_json, read_text};
use crate::trace::Parts;

#[derive(Deserialize)]
pub(super) struct Graph {
    #[serde(skip)]
    pub path: PathBuf,
    pub runtime: Option<String>,
    /// In submit order, without allocations. The first version has none.
    tasks: Option<Vec<Listed>>,
    pub edges: Vec<Link>,
    /// What it says of tensors, if that was asked for. A capture can do without, so a fault is kept here.
    #[serde(skip)]
    pub arguments: Option<Result<Arguments>>,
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
    /// Whether it orders execution.
    pub waits: bool,
    /// Whether it keeps its producer in its ring until the consumer ends.
    pub retains: bool,
    has_unknown_flag: bool,
}

impl Link {
    /// A file without flags is from a runtime in which every edge both waited and retained.
    pub fn unflagged(pred: Id, succ: Id) -> Link {
        Link { pred, succ, waits: true, retains: true, has_unknown_flag: false }
    }

    /// An unknown flag is refused where it might have meant `wait`, which would lose the edge.
    fn flagged(pred: Id, succ: Id, flags: &[String]) -> Result<Link, String> {
        let mut link = Link { pred, succ, waits: false, retains: false, has_unknown_flag: false };
        let mut stranger = None;
        for flag in flags {
            match &*word(flag) {
                "wait" => link.waits = true,
                "retain" => link.retains = true,
                _ => stranger = Some(flag),
            }
        }
        match stranger {
            Some(flag) if !link.waits => Err(unknown("edge flag", flag, ["wait", "retain"])),
            _ => Ok(Link { has_unknown_flag: stranger.is_some(), ..link }),
        }
    }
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
                Ok(Link::unflagged(pred, succ))
            }

            fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Link, A::Error> {
                let LinkObject { pred, succ, flags } =
                    Deserialize::deserialize(MapAccessDeserializer::new(object))?;
                match flags {
                    Some(flags) => Link::flagged(pred, succ, &flags).map_err(de::Error::custom),
                    None => Ok(Link::unflagged(pred, succ)),
                }
            }
        }
        deserializer.deserialize_any(PairOrObject)
    }
}

impl Graph {
    /// Reads the only one of these files, or the one with upstream's own name.
    pub fn choose(paths: &[PathBuf], with_arguments: bool) -> Result<Option<Graph>> {
        match (paths.iter().find(|path| folder::stem(path) == "deps"), paths) {
            (Some(path), _) | (None, [path]) => Graph::read(path, with_arguments).map(Some),
            (None, []) => Ok(None),
            (None, [first, second, ..]) => Err(Error::new(
                first.display(),
                format!("{} is a task graph too; name this run's deps.json", folder::file_name(second)),
            )),
        }
    }

    fn read(path: &Path, with_arguments: bool) -> Result<Graph> {
        let text = read_text(path)?;
        let graph: Graph = parse_json(path, &text)?;
        let arguments = (with_arguments || text.contains("\"args\"")).then(|| Arguments::read(path, &text));
        let runtime = graph.runtime.as_deref().map(|name| word(name).into_owned());
        Ok(Graph { path: path.to_owned(), runtime, arguments, ..graph })
    }

    pub fn tasks(&self) -> &[Listed] {
        self.tasks.as_deref().unwrap_or_default()
    }

    /// Whether the graph claims to list every task. An empty list in a graph with edges makes no such claim.
    pub fn has_list(&self) -> bool {
        self.tasks.as_ref().is_some_and(|tasks| !tasks.is_empty() || self.edges.is_empty())
    }

    /// Notes on whatever is odd in this graph, for a run under `runtime`.
    pub fn notes(&self, runtime: Option<&str>) -> Vec<String> {
        let mut notes = Vec::new();
        let strange = self.edges.iter().filter(|link| link.has_unknown_flag).count() as u64;
        if strange > 0 {
            let edges = counted(strange, "edge");
            notes.push(format!(
                "an unknown flag, neither `wait` nor `retain`, is ignored on {edges} of deps.json"
            ));
        }
        if let Some((own, other)) = self.runtime.as_deref().zip(runtime).filter(|(own, other)| own != other) {
            notes.push(format!(
                "deps.json is of another run: its runtime is {own}, and that of the timings {other}"
            ));
        }
        notes
    }
}
