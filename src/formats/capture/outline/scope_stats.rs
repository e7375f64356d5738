//! `scope_stats.jsonl`: a header, and then a record of one ring's counters at each start and end of a scope.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::engine::units::{count, counted};
use crate::error::{Error, Result, unknown};
use crate::formats::capture::fields::word;
use crate::io::{parse_json_line, read_text};
use crate::trace::{RINGS, RecordedSizes};

/// The first version whose heap counters go on growing when the heap wraps.
const CUMULATIVE_HEAP: u32 = 6;

/// Far above any heap, and low enough that sums of such counters cannot overflow.
const MAX_BYTES: u64 = 1 << 56;

pub(in super::super) struct ScopeStats {
    pub path: PathBuf,
    /// Whether the run ended in a fatal error.
    pub is_fatal: bool,
    /// Why the records cannot be used, if the file is sound but does not hold all that is needed.
    pub flaw: Option<String>,
    pub sizes: Option<RecordedSizes>,
    /// Whether the records' `heap` can be relied on.
    pub has_heap: bool,
    /// Every scope that opens also closes, and the first is the program's own.
    pub records: Vec<Record>,
}

pub(in super::super) struct Record {
    /// The file and line of the scope, if it opens here.
    pub opens: Option<String>,
    pub ring: usize,
    /// How many tasks the ring has taken so far.
    pub tasks: u32,
    /// How far the top of its heap has moved so far, the ends that it skipped included.
    pub heap: u64,
}

#[derive(Deserialize)]
struct Header {
    version: u32,
    #[serde(default)]
    fatal: bool,
    #[serde(default)]
    dropped: u64,
    total: Option<u64>,
    #[serde(default)]
    task_window_max: Vec<u64>,
    #[serde(default)]
    heap_max: Vec<u64>,
    #[serde(default)]
    dep_pool_max: Vec<u64>,
}

#[derive(Deserialize)]
struct Line {
    #[serde(default)]
    site: String,
    phase: String,
    depth: usize,
    ring: usize,
    task_window_end: u32,
    heap_end: u64,
}

impl Header {
    fn sizes(&self) -> Option<RecordedSizes> {
        let rings = |sizes: &[u64]| {
            <[u64; RINGS]>::try_from(sizes)
                .ok()
                .filter(|all| all.iter().all(|size| (1..MAX_BYTES).contains(size)))
        };
        Some(RecordedSizes {
            task_window: rings(&self.task_window_max)?,
            heap: rings(&self.heap_max)?,
            dep_pool: rings(&self.dep_pool_max)?,
        })
    }
}

impl ScopeStats {
    pub fn read(path: &Path) -> Result<ScopeStats> {
        let text = read_text(path)?;
        let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        let (number, first) = lines.next().ok_or_else(|| Error::new(path.display(), "the file is empty"))?;
        let header: Header = parse_json_line(path, number, first)?;
        let sizes = header.sizes();
        let mut stats = ScopeStats {
            path: path.to_owned(),
            is_fatal: header.fatal,
            flaw: None,
            sizes,
            has_heap: header.version >= CUMULATIVE_HEAP && sizes.is_some(),
            records: Vec::new(),
        };
        if header.fatal {
            return Ok(stats.flawed("its run ended in a fatal error".to_owned()));
        } else if header.dropped > 0 {
            return Ok(stats.flawed(format!("the profiler dropped {}", counted(header.dropped, "record"))));
        }
        let (mut open, mut latest) = (0, [(0, 0); RINGS]);
        for (number, text) in lines {
            let line: Line = parse_json_line(path, number, text)?;
            let refuse = |cause: String| Err(Error::new(format!("{}:{number}", path.display()), cause));
            let opens = match &*word(&line.phase) {
                "begin" => true,
                "end" => false,
                _ => return refuse(unknown("phase", &line.phase, ["begin", "end"])),
            };
            if open == 0 && !stats.records.is_empty() {
                return Ok(stats.flawed("it holds more than one run".to_owned()));
            } else if line.depth.checked_add(usize::from(!opens)) != Some(open) {
                return refuse(format!(
                    "a scope {}s at depth {} while {} open, so a line is missing or out of order",
                    word(&line.phase),
                    line.depth,
                    if open == 1 { "1 is".to_owned() } else { format!("{open} are") },
                ));
            } else if line.ring != line.depth.min(RINGS - 1) {
                return Ok(stats.flawed(format!("its runtime gives depth {} ring {}", line.depth, line.ring)));
            }
            let (tasks, heap) = latest[line.ring];
            // Only the deepest ring can take anything while no scope of its own depth is open.
            let is_idle = opens && line.depth < RINGS;
            let is_sound = |before, now| if is_idle { now == before } else { now >= before };
            if !is_sound(u64::from(tasks), line.task_window_end.into()) {
                return refuse(format!(
                    "`task_window_end` cannot follow the {tasks} of this ring's last record"
                ));
            } else if stats.has_heap && !(is_sound(heap, line.heap_end) && line.heap_end < MAX_BYTES) {
                return refuse(format!("`heap_end` cannot follow the {heap} of this ring's last record"));
            }
            latest[line.ring] = (line.task_window_end, line.heap_end);
            open = if opens { open + 1 } else { open - 1 };
            stats.records.push(Record {
                opens: opens.then_some(line.site),
                ring: line.ring,
                tasks: line.task_window_end,
                heap: line.heap_end,
            });
        }
        if open > 0 || stats.records.is_empty() {
            let promised = header.total.map_or(String::new(), |total| format!(" of {}", count(total)));
            let cause = format!(
                "it ends after {}{promised}, before the program's scope has closed, so it may be truncated",
                counted(stats.records.len() as u64, "record")
            );
            return Err(Error::new(path.display(), cause));
        }
        Ok(stats)
    }

    fn flawed(self, flaw: String) -> ScopeStats {
        ScopeStats { flaw: Some(flaw), records: Vec::new(), ..self }
    }
}
