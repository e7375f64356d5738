//! Schedule files. The format is another tool's, so unknown keys are ignored.

use std::path::Path;

use serde::Deserialize;

use super::{Op, Operand, Rule, Schedule, TableRow};
use crate::error::Result;
use crate::io::Document;
use crate::trace::Diagnostic;

/// Real loops have a few hundred instructions.
const MAX_INSTRUCTIONS: usize = 16_384;
pub(super) const SYNC: &str = "SYNC";
const READS: [(&str, Op); 6] = [
    ("LRA0", Op::LocalRead { operand: Operand::A, next: false }),
    ("LRB0", Op::LocalRead { operand: Operand::B, next: false }),
    ("LRA1", Op::LocalRead { operand: Operand::A, next: true }),
    ("LRB1", Op::LocalRead { operand: Operand::B, next: true }),
    ("GRA", Op::GlobalRead(Operand::A)),
    ("GRB", Op::GlobalRead(Operand::B)),
];

#[derive(Deserialize)]
struct ScheduleFile {
    name: Option<String>,
    rules: Option<Vec<Rule>>,
    tile_a: u16,
    tile_b: u16,
    num_mfma: Option<u32>,
    #[serde(default)]
    swap_global_read_order: bool,
    #[serde(default)]
    ngl_shift: u32,
    #[serde(default)]
    nll_shift: u32,
    #[serde(default)]
    nll_zero_dscnt: bool,
    schedule: Vec<RowFile>,
    #[serde(default)]
    sync: Vec<SyncFile>,
}

#[derive(Deserialize)]
struct RowFile {
    row: String,
    at: Vec<i64>,
}

#[derive(Deserialize)]
struct SyncFile {
    op: SyncOp,
    dscnt: Option<i32>,
    vlcnt: Option<i32>,
    vscnt: Option<i32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum SyncOp {
    Wait,
    Barrier,
}

impl Schedule {
    /// Reads `path` if it is a schedule: a JSON object with a `schedule` and no `program`.
    /// Anything else is left for another reader to accept or explain.
    pub fn open(path: &Path) -> Result<Option<Schedule>> {
        let is_schedule = |document: &Document| {
            document.text().contains("\"schedule\"")
                && document
                    .value()
                    .is_ok_and(|value| value.get("schedule").is_some() && value.get("program").is_none())
        };
        // A pipe can be read only once.
        path.is_file()
            .then(|| Document::read(path).ok())
            .flatten()
            .filter(is_schedule)
            .map(Schedule::parse)
            .transpose()
    }

    pub(super) fn parse(document: Document) -> Result<Schedule> {
        let file: ScheduleFile = document.typed(document.value()?)?;
        let tiles = [file.tile_a, file.tile_b].map(i64::from);
        let stem = Path::new(document.name()).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut schedule = Schedule {
            document,
            name: file.name.unwrap_or(stem),
            rules: file.rules.unwrap_or(vec![Rule::LocalRead, Rule::GlobalRead]),
            tiles,
            mfmas: file.num_mfma.map_or(2 * tiles[0] * tiles[1], i64::from),
            swap_global_read_order: file.swap_global_read_order,
            ngl_shift: file.ngl_shift,
            nll_shift: file.nll_shift,
            nll_zero_dscnt: file.nll_zero_dscnt,
            rows: Vec::new(),
        };
        // An empty row counts as one instruction, so that the rows are bounded too.
        schedule.check_size(file.schedule.iter().map(|row| row.at.len().max(1)).sum())?;
        let sync = schedule.sync(&file.sync)?;
        for row in &file.schedule {
            let row = schedule.row(row, &sync)?;
            schedule.rows.push(row);
        }
        let placed = schedule.rows.iter().find(|row| row.name == SYNC).map_or(0, |row| row.entries.len());
        if placed < sync.len() {
            let cause = format!("`sync` has {} items, and the row `SYNC` places {placed}", sync.len());
            return Err(schedule.document.error(&["sync"], cause));
        }
        schedule.check_rows()?;
        Ok(schedule)
    }

    fn check_size(&self, instructions: usize) -> Result<()> {
        let least = 2 * self.tiles[0] * self.tiles[1];
        let (key, cause) = if least == 0 {
            (if self.tiles[0] == 0 { "tile_a" } else { "tile_b" }, "a wave has at least one tile".to_owned())
        } else if self.mfmas < least {
            (
                "num_mfma",
                format!("each half of the loop uses every pair of tiles, which takes {least} MFMAs in all"),
            )
        } else if self.mfmas as usize + instructions > MAX_INSTRUCTIONS {
            ("schedule", format!("a loop has at most {MAX_INSTRUCTIONS} instructions, its MFMAs included"))
        } else if self.rules.is_empty() {
            ("rules", "name `local_read`, `global_read` or both".to_owned())
        } else {
            return Ok(());
        };
        Err(self.document.error(&[key], cause))
    }

    fn sync(&self, items: &[SyncFile]) -> Result<Vec<Op>> {
        let convert = |(index, item): (usize, &SyncFile)| {
            if let Some(count) =
                [item.dscnt, item.vlcnt, item.vscnt].into_iter().flatten().find(|&count| count < -1)
            {
                let cause =
                    format!("item {index} has the count {count}; a count is 0 or more, or -1 for no wait");
                return Err(self.document.error(&["sync"], cause));
            }
            Ok(match item.op {
                SyncOp::Wait => Op::Wait([item.dscnt, item.vlcnt].map(|count| u32::try_from(count?).ok())),
                SyncOp::Barrier => Op::Barrier,
            })
        };
        items.iter().enumerate().map(convert).collect()
    }

    fn row(&self, RowFile { row: name, at }: &RowFile, sync: &[Op]) -> Result<TableRow> {
        let fail =
            |cause: String| Err(self.document.error(&["schedule"], format!("the row `{name}` {cause}")));
        if self.rows.iter().any(|row| row.name == *name) {
            return fail("is given twice".to_owned());
        } else if let Some(index) = at.iter().find(|index| !(-1..self.mfmas).contains(index)) {
            return fail(format!("has the index {index}, which is not between -1 and {}", self.mfmas - 1));
        }
        let ops = match READS.iter().find(|read| read.0 == name).map(|read| read.1) {
            Some(Op::GlobalRead(_)) if at.len() % 2 == 1 => {
                return fail(format!(
                    "lists a pointer update and then a load, in pairs, but has {} entries",
                    at.len()
                ));
            }
            Some(load @ Op::GlobalRead(_)) => [Op::Pointer, load].repeat(at.len() / 2),
            Some(read) => vec![read; at.len()],
            None if name != SYNC => vec![Op::Other; at.len()],
            None if at.len() > sync.len() => {
                return fail(format!("places {} items, and `sync` has {}", at.len(), sync.len()));
            }
            None => sync.to_vec(),
        };
        Ok(TableRow { name: name.clone(), entries: at.iter().copied().zip(ops).collect() })
    }

    /// Checks that the table has the rows from which the rules tell which instruction uses a read.
    fn check_rows(&self) -> Result<()> {
        for (name, op) in READS.into_iter().filter(|read| self.row_of(read.1).is_none()) {
            let feeds =
                |operand| self.row_of(Op::GlobalRead(operand)).is_some() && self.consumer(operand) == op;
            let rule = match op {
                Op::LocalRead { next: false, .. } if self.rules.contains(&Rule::LocalRead) => "local_read",
                _ if self.rules.contains(&Rule::GlobalRead) && (feeds(Operand::A) || feeds(Operand::B)) => {
                    "global_read"
                }
                _ => continue,
            };
            return Err(self.document.error(
                &["schedule"],
                format!("the rule `{rule}` needs a row `{name}` with at least one read"),
            ));
        }
        Ok(())
    }

    /// What is odd about the table, though it can be judged.
    pub(super) fn warnings(&self) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for TableRow { name, entries } in &self.rows {
            let mut warn = |kind, what: &str| {
                let warning = Diagnostic::warning(kind, format!("the row `{name}` {what}"));
                warnings.push(warning.with("row", name.as_str()));
            };
            if !entries.is_sorted_by_key(|entry| entry.0) {
                warn("row_out_of_order", "has an index below the one before it, which TensileLite refuses");
            }
            if entries.first().is_some_and(|entry| entry.1 == Op::Other) {
                warn("unchecked_row", "is not one that the rules know, so it only takes issue slots");
            }
        }
        warnings
    }
}
