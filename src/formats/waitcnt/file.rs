//! Schedule files. The format is another tool's, so unknown keys are ignored, with a warning if they look misspelt.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::kernel::Kernel;
use super::packs::Packing;
use super::{Op, Operand, Rule, Schedule, TableRow};
use crate::error::Result;
use crate::io::Document;

/// Real loops have a few hundred instructions, and a workgroup's waves run on four SIMDs.
const MAX_INSTRUCTIONS: usize = 16_384;
const MAX_CODE_PATHS: usize = 4;
pub(super) const SYNC: &str = "SYNC";
const SNOP: &str = "SNOP";

/// The keys that a file may leave out, so that a misspelt one would go unnoticed and could change the verdict.
const OPTIONAL_KEYS: [&str; 13] = [
    "num_mfma",
    "num_code_paths",
    "mfma_reorder",
    "matrix_instruction",
    "force_unroll_sub_iter",
    "use_f32x_emulation",
    "use_plr_pack",
    "dtl_plus_lds_buf",
    "swap_global_read_order",
    "ngl_shift",
    "nll_shift",
    "nll_zero_dscnt",
    "snop",
];
/// The counters of a wait, each after a name that it goes by. The last two are those of the assembly language.
const COUNTER_NAMES: [(&str, &str); 4] =
    [("dscnt", "dscnt"), ("vlcnt", "vlcnt"), ("lgkmcnt", "dscnt"), ("vmcnt", "vlcnt")];

/// The keys are those of TensileLite's `ScheduleInfo` and of its kernel, in snake case.
#[derive(Deserialize)]
struct ScheduleFile {
    name: Option<String>,
    model: Option<String>,
    rules: Option<Vec<Rule>>,
    tile_a: u16,
    tile_b: u16,
    num_mfma: Option<u32>,
    num_code_paths: Option<usize>,
    #[serde(default)]
    mfma_reorder: Vec<usize>,
    matrix_instruction: Option<Vec<u16>>,
    force_unroll_sub_iter: Option<bool>,
    use_f32x_emulation: Option<bool>,
    use_plr_pack: Option<bool>,
    #[serde(default)]
    dtl_plus_lds_buf: bool,
    #[serde(default)]
    swap_global_read_order: bool,
    /// Some shipped schedules work these out by a division, so they may be written as `38.0`.
    #[serde(default)]
    ngl_shift: f64,
    #[serde(default)]
    nll_shift: f64,
    #[serde(default)]
    nll_zero_dscnt: bool,
    schedule: Vec<RowFile>,
    #[serde(default)]
    sync: Vec<SyncFile>,
    /// The wait states of each instruction of the row `SNOP`.
    #[serde(default)]
    snop: Vec<u8>,
}

#[derive(Deserialize)]
struct RowFile {
    row: String,
    at: Indices,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`at` is a list of whole numbers, or one such list for each code path")]
enum Indices {
    Shared(Vec<i64>),
    ByPath(Vec<Vec<i64>>),
}

impl Indices {
    fn lists(&self) -> &[Vec<i64>] {
        match self {
            Indices::Shared(indices) => std::slice::from_ref(indices),
            Indices::ByPath(lists) => lists,
        }
    }
}

/// The instruction that a row's name stands for. `SYNC` and `SNOP` have theirs listed apart.
fn op_of(name: &str) -> Op {
    let Some(at) = name.rfind(['A', 'B']) else { return if name == "LCC" { Op::Other } else { Op::Unknown } };
    let operand = if name[at..].starts_with('A') { Operand::A } else { Operand::B };
    match (&name[..at], &name[at + 1..]) {
        ("LR", half @ ("0" | "1" | "3")) => Op::LocalRead { operand, next: half != "0" },
        ("Pack", half @ ("0" | "1" | "3")) => Op::Pack { operand, next: half != "0" },
        ("GR", "") => Op::GlobalRead(operand),
        ("GRInc", "") => Op::Increment(operand),
        ("LWS", "") => Op::WriteSwap,
        ("LRS", "") => Op::Other,
        _ => Op::Unknown,
    }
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

fn misspelt_keys(file: &Value) -> Vec<(String, &'static str)> {
    let letters = |key: &str| key.to_lowercase().replace(['_', '-', ' '], "");
    let keys = |object: &Value| {
        object.as_object().into_iter().flatten().map(|own| own.0.clone()).collect::<Vec<_>>()
    };
    let of_file = keys(file).into_iter().filter(|key| !OPTIONAL_KEYS.contains(&&**key)).filter_map(|key| {
        let distance = |known: &&str| strsim::damerau_levenshtein(&letters(&key), &letters(known));
        let meant = OPTIONAL_KEYS.into_iter().min_by_key(distance).filter(|known| distance(known) <= 1)?;
        Some((key, meant))
    });
    let of_waits = file["sync"].as_array().into_iter().flatten().flat_map(keys).filter_map(|key| {
        let (_, meant) = COUNTER_NAMES.into_iter().find(|name| name.0 == letters(&key) && name.1 != key)?;
        Some((key, meant))
    });
    of_file.chain(of_waits).collect::<BTreeSet<_>>().into_iter().collect()
}

impl Schedule {
    /// Reads `path` if it is a schedule. Anything else is left for another reader to accept or explain.
    pub fn open(path: &Path) -> Result<Option<Schedule>> {
        // A pipe can be read only once.
        path.is_file().then(|| Document::read(path).ok()).flatten().map_or(Ok(None), Schedule::recognise)
    }

    /// Reads a document if it is a schedule: a JSON object with a `schedule` and no `program`.
    pub fn recognise(document: Document) -> Result<Option<Schedule>> {
        let is_schedule = document.text().contains("\"schedule\"")
            && document
                .value()
                .is_ok_and(|value| value.get("schedule").is_some() && value.get("program").is_none());
        is_schedule.then(|| Schedule::parse(document)).transpose()
    }

    pub(super) fn parse(document: Document) -> Result<Schedule> {
        let value = document.value()?;
        let misspelt = misspelt_keys(&value);
        let file: ScheduleFile = document.typed(value)?;
        let stem = Path::new(document.name()).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let shift = |key, shift: f64| match shift as u32 {
            whole if f64::from(whole) == shift => Ok(whole),
            _ => Err(document.error(&[key], "a shift is a whole number of loads, 0 or more")),
        };
        let most_lists = file.schedule.iter().map(|row| row.at.lists().len()).max().unwrap_or(1);
        let mut implied = Vec::new();
        let mut schedule = Schedule {
            name: file.name.clone().unwrap_or(stem),
            model: file.model.clone(),
            rules: file.rules.clone().unwrap_or(Rule::ALL.to_vec()),
            kernel: file.kernel(&mut implied),
            code_paths: file.num_code_paths.unwrap_or(most_lists),
            ngl_shift: shift("ngl_shift", file.ngl_shift)?,
            nll_shift: shift("nll_shift", file.nll_shift)?,
            nll_zero_dscnt: file.nll_zero_dscnt,
            rows: Vec::new(),
            implied,
            misspelt,
            document,
        };
        schedule.check_kernel(&file)?;
        let sync = schedule.sync(&file.sync)?;
        for row in &file.schedule {
            let row = schedule.row(row, file.op_of(&row.row), &sync, &file.snop)?;
            schedule.rows.push(row);
        }
        for (name, key, listed) in [(SYNC, "sync", sync.len()), (SNOP, "snop", file.snop.len())] {
            let placed = schedule.rows.iter().find(|row| row.name == name).map_or(0, |row| row.ops.len());
            if placed < listed {
                let cause = format!("`{key}` has {listed} items, and the row `{name}` places {placed}");
                return Err(schedule.document.error(&[key], cause));
            }
        }
        schedule.check_rows()?;
        schedule.work_out_packings();
        Ok(schedule)
    }

    fn check_kernel(&self, file: &ScheduleFile) -> Result<()> {
        let kernel = &self.kernel;
        let pass = kernel.mfmas_per_pass();
        // An empty row counts as one instruction, so that the rows are bounded too.
        let length = |row: &RowFile| row.at.lists().iter().map(Vec::len).max().unwrap_or(0).max(1);
        let instructions: usize = file.schedule.iter().map(length).sum();
        let is_permutation = || {
            let mut order = file.mfma_reorder.clone();
            order.sort_unstable();
            order.into_iter().eq(0..kernel.mfmas)
        };
        let (key, cause) = if pass == 0 {
            (
                if kernel.tiles[0] == 0 { "tile_a" } else { "tile_b" },
                "a wave has at least one tile".to_owned(),
            )
        } else if kernel.mfmas < 2 * pass && !kernel.has_one_pass() {
            let cause = format!(
                "a pass over every pair of tiles takes {pass} MFMAs, and a loop makes one pass or two"
            );
            ("num_mfma", cause)
        } else if kernel.has_quadrants
            && !(kernel.has_one_pass() && kernel.tiles.iter().all(|tiles| tiles % 2 == 0))
        {
            let cause = format!(
                "a loop with `force_unroll_sub_iter` makes one pass of {pass} MFMAs over four quadrants, so both counts of tiles are even"
            );
            ("num_mfma", cause)
        } else if kernel.mfmas + instructions > MAX_INSTRUCTIONS {
            ("schedule", format!("a loop has at most {MAX_INSTRUCTIONS} instructions, its MFMAs included"))
        } else if !(1..=MAX_CODE_PATHS).contains(&self.code_paths) {
            ("num_code_paths", format!("a schedule has from 1 to {MAX_CODE_PATHS} code paths"))
        } else if !file.mfma_reorder.is_empty() && !is_permutation() {
            ("mfma_reorder", format!("this must list each MFMA from 0 to {} once", kernel.mfmas - 1))
        } else if file.matrix_instruction.as_ref().is_some_and(|shape| mfma_length(shape).is_none()) {
            (
                "matrix_instruction",
                "this is the MFMA's M, N and K, such as [16, 16, 32]; M and N are at most 32, and K 128"
                    .to_owned(),
            )
        } else if self.rules.is_empty() {
            (
                "rules",
                "name some of `local_read`, `global_read`, `pack`, `lds_overwrite` and `scc`".to_owned(),
            )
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

    fn row(&self, RowFile { row: name, at }: &RowFile, op: Op, sync: &[Op], snop: &[u8]) -> Result<TableRow> {
        let fail =
            |cause: String| Err(self.document.error(&["schedule"], format!("the row `{name}` {cause}")));
        let (lists, mfmas) = (at.lists(), self.kernel.mfmas as i64);
        let length = lists[0].len();
        if self.rows.iter().any(|row| row.name == *name) {
            return fail("is given twice".to_owned());
        } else if let Some(index) = lists.iter().flatten().find(|index| !(-1..mfmas).contains(index)) {
            return fail(format!("has the index {index}, which is not between -1 and {}", mfmas - 1));
        } else if lists.len() != 1 && lists.len() != self.code_paths {
            return fail(format!(
                "has {} lists; give one, or one for each of {} code paths",
                lists.len(),
                self.code_paths
            ));
        } else if lists.iter().any(|list| list.len() != length) {
            return fail(
                "has lists of different lengths, though every code path has the same instructions".to_owned(),
            );
        }
        let ops = match op {
            _ if name == SYNC && length > sync.len() => {
                return fail(format!("places {length} items, and `sync` has {}", sync.len()));
            }
            _ if name == SYNC => sync[..length].to_vec(),
            _ if name == SNOP => {
                (0..length).map(|place| Op::Nop(snop.get(place).copied().unwrap_or(0))).collect()
            }
            Op::GlobalRead(_) if length % 2 == 1 => {
                return fail(format!(
                    "lists a pointer update and then a load, in pairs, but has {length} entries"
                ));
            }
            Op::GlobalRead(_) => [Op::Pointer, op].repeat(length / 2),
            _ => vec![op; length],
        };
        Ok(TableRow { name: name.clone(), ops, indices: lists.to_vec(), packing: None })
    }

    /// Checks that the table has the rows from which the rules tell which instruction uses a read.
    fn check_rows(&self) -> Result<()> {
        let loads = |operand| {
            Operand::ALL
                .into_iter()
                .any(|row| self.kernel.loaded_by(row) == operand && self.count(Op::GlobalRead(row)) > 0)
        };
        for (next, operand) in
            [false, true].into_iter().flat_map(|next| Operand::ALL.map(|operand| (next, operand)))
        {
            let (rule, half) = match next {
                _ if self.count(Op::LocalRead { operand, next }) > 0 => continue,
                false if self.rules.contains(&Rule::LocalRead) => ("local_read", 0),
                true if self.rules.contains(&Rule::GlobalRead) && loads(operand) => {
                    ("global_read", if self.kernel.has_quadrants { 3 } else { 1 })
                }
                _ => continue,
            };
            let cause = format!("the rule `{rule}` needs a row `LR{operand:?}{half}` with at least one read");
            return Err(self.document.error(&["schedule"], cause));
        }
        Ok(())
    }

    fn work_out_packings(&mut self) {
        for number in 0..self.rows.len() {
            if let ops @ &[Op::Pack { operand, next }, ..] = &self.rows[number].ops[..] {
                let reads = self.count(Op::LocalRead { operand, next });
                self.rows[number].packing = Packing::of(&self.kernel, operand, ops.len(), reads);
            }
        }
    }
}

impl ScheduleFile {
    fn has_row(&self, name: &str) -> bool {
        self.schedule.iter().any(|row| row.row == name)
    }

    /// A row such as `LRA3` is for the next loop, unless `LRA1` is. No rule knows a loop that has both.
    fn op_of(&self, name: &str) -> Op {
        let has_twin = name.strip_suffix('3').is_some_and(|stem| self.has_row(&format!("{stem}1")));
        if has_twin { Op::Unknown } else { op_of(name) }
    }

    /// The kernel, with the settings that the file leaves out taken from its rows and listed in `implied`.
    fn kernel(&self, implied: &mut Vec<String>) -> Kernel {
        let tiles = [self.tile_a, self.tile_b].map(usize::from);
        let pairs = tiles[0] * tiles[1];
        let mfmas = self.num_mfma.map_or(2 * pairs, |mfmas| mfmas as usize);
        let indices = |is_wanted: fn(Op) -> bool| {
            let rows = self.schedule.iter().filter(move |row| is_wanted(self.op_of(&row.row)));
            rows.flat_map(|row| row.at.lists().iter().flatten().copied())
        };
        let mut setting = |key: &str, given: Option<bool>, is_implied: bool| {
            implied.extend((given.is_none() && is_implied).then(|| format!("`{key}`")));
            given.unwrap_or(is_implied)
        };
        let has_third_reads =
            ["LRA3", "LRB3"].into_iter().any(|name| self.has_row(name) && self.op_of(name) != Op::Unknown);
        let is_by_quadrants = has_third_reads
            && [pairs, 3 * pairs].contains(&mfmas)
            && tiles.iter().all(|tiles| tiles % 2 == 0);
        let has_quadrants = setting("force_unroll_sub_iter", self.force_unroll_sub_iter, is_by_quadrants);
        let has_packs = indices(|op| matches!(op, Op::Pack { .. })).next().is_some();
        let is_tf32 = (has_packs || has_quadrants) && [3 * pairs, 6 * pairs].contains(&mfmas);
        let emulates_tf32 = setting("use_f32x_emulation", self.use_f32x_emulation, is_tf32);
        let first_read = indices(|op| matches!(op, Op::LocalRead { next: true, .. })).min();
        let last_pack = indices(|op| matches!(op, Op::Pack { next: true, .. })).max();
        let packs_ahead =
            setting("use_plr_pack", self.use_plr_pack, first_read.is_some() && last_pack >= first_read);
        // One pass of one MFMA for each pair covers the whole depth, which only the 8-bit instruction does.
        let is_eight_bit = self.matrix_instruction.is_none() && mfmas == pairs;
        implied.extend(is_eight_bit.then(|| format!("a `matrix_instruction` of {EIGHT_BIT_MFMA:?}")));
        let shape = self.matrix_instruction.as_deref().or(is_eight_bit.then_some(&EIGHT_BIT_MFMA));
        let mut positions: Vec<_> = (0..self.mfma_reorder.len()).collect();
        positions.sort_by_key(|&position| self.mfma_reorder[position]);
        Kernel {
            tiles,
            mfmas,
            positions,
            mfma_length: shape.and_then(mfma_length).unwrap_or(1),
            emulates_tf32,
            has_quadrants,
            packs_ahead,
            has_spare_buffer: self.dtl_plus_lds_buf,
            swaps_global_reads: self.swap_global_read_order,
        }
    }
}

const EIGHT_BIT_MFMA: [u16; 3] = [16, 16, 128];

/// How many times as long an MFMA of this shape is as one of 16 by 16 by 32 on 16-bit data. Only 8-bit data
/// has deeper shapes, and those go twice as fast.
fn mfma_length(shape: &[u16]) -> Option<u64> {
    let &[m @ 1..=32, n @ 1..=32, k @ 1..=128, ..] = shape else { return None };
    let [m, n, k] = [m, n, k].map(u64::from);
    let speed = if m * k > 16 * 32 { 2 } else { 1 };
    Some((m * n * k / (16 * 16 * 32 * speed)).max(1))
}
