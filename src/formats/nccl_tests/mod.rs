//! What NVIDIA's nccl-tests print: for each test, its ranks and a time for each size.

mod kind;
mod noise;
mod reader;
mod table;

use std::collections::BTreeMap;
use std::path::Path;

use super::capture;
use crate::engine::units::counted;
use crate::engine::{Time, mix};
use crate::error::{Error, Result};
use crate::io::read_text;
pub(crate) use kind::TestKind;

/// Files with these endings belong to other formats, and may be too large to look through.
const OTHER_FORMATS: [&str; 4] = [".json", ".jsonl", ".trace", ".et"];

/// The tests of one file or folder. There is at least one.
#[derive(Debug, Default)]
pub(crate) struct Log {
    pub tests: Vec<Test>,
    /// What was left out, and why.
    pub notes: Vec<String>,
}

/// One run of one of the programs, such as `all_reduce_perf`.
#[derive(Debug)]
pub(crate) struct Test {
    /// The name of its file.
    pub file: String,
    pub kind: TestKind,
    /// The first rank's GPU, as its driver names it.
    pub gpu: String,
    /// Each rank's node, from 0.
    pub nodes: Vec<u32>,
    /// How many GPUs each host thread launches for. It is 0 where the calls were replayed from a CUDA graph.
    pub ranks_per_thread: u64,
    /// The model keys and values that its `NCCL_ALGO` and `NCCL_PROTO` stand for.
    pub settings: Vec<(&'static str, &'static str)>,
    /// Why its times are not those of single calls back to back, if they are not.
    pub unusual: Option<&'static str>,
    /// There is at least one.
    pub lines: Vec<Line>,
    pub notes: Vec<String>,
}

/// A size, and its out-of-place time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Line {
    pub bytes: u64,
    pub time: Time,
}

impl Test {
    pub fn name(&self) -> String {
        format!("{}: {}", self.file, self.kind.name())
    }

    pub fn node_count(&self) -> u32 {
        self.nodes.iter().max().map_or(0, |last| last + 1)
    }

    /// The most ranks that any node has.
    pub fn ranks_per_node(&self) -> u32 {
        let mut counts = BTreeMap::new();
        self.nodes.iter().for_each(|node| *counts.entry(node).or_insert(0) += 1);
        counts.into_values().max().unwrap_or(0)
    }

    /// Identifies the test whatever its file is called. Published tables leave out the lines of no size.
    pub fn fingerprint(&self) -> String {
        let lines = self.lines.iter().filter(|line| line.bytes > 0);
        format!("{:016x}", lines.flat_map(|line| [line.bytes, line.time.ps()]).fold(0, mix))
    }
}

/// Reads a log, or a folder's logs. It gives none for anything else, which another reader then has to judge.
pub(crate) fn open(path: &Path) -> Result<Option<Log>> {
    let files = if path.is_dir() { capture::entries(path)? } else { vec![path.to_owned()] };
    if path.is_dir() && files.iter().any(|file| capture::has_upstream_name(file)) {
        return Ok(None);
    }
    let (mut found, mut unreadable) = (None::<Log>, Vec::new());
    // A pipe can be read only once, so it is left to the other readers.
    for file in files.iter().filter(|file| file.is_file() && !is_other_format(file)) {
        match read_text(file) {
            Ok(text) if reader::is_log(&text) => reader::read(file, &text, found.get_or_insert_default())?,
            Ok(_) => {}
            Err(error) => unreadable.push(error),
        }
    }
    if let Some(log) = &mut found {
        log.notes.extend(unreadable.first().map(|first| {
            let files = counted(unreadable.len() as u64, "file");
            format!("{files} of the folder could not be read, and may hold other tests; the first is {first}")
        }));
    }
    match found {
        Some(Log { tests, notes }) if tests.is_empty() => {
            let cause =
                format!("this nccl-tests log has no times that tickmesh can use: {}", notes.join("; "));
            Err(Error::new(path.display(), cause))
        }
        log => Ok(log),
    }
}

fn is_other_format(file: &Path) -> bool {
    let name = file.to_string_lossy().to_lowercase();
    OTHER_FORMATS.iter().any(|ending| name.trim_end_matches(".gz").ends_with(ending))
}
