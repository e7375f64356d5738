//! TensileLite's custom main-loop schedules: whether their waits suffice, and what they cost.

mod file;
mod fix;
mod kernel;
mod message;
mod packs;
mod picture;
mod rules;
mod stream;
#[cfg(test)]
mod tests;
mod timeline;
mod timing;

use std::fmt;

use serde::Deserialize;

use crate::io::Document;
use kernel::Kernel;
use packs::Packing;
pub(crate) use timing::Iteration;

/// Where the instructions of one GEMM loop iteration sit among its matrix instructions (MFMAs).
#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    document: Document,
    name: String,
    /// The model that the file names.
    model: Option<String>,
    rules: Vec<Rule>,
    kernel: Kernel,
    /// The waves of a workgroup can each place the same instructions differently.
    code_paths: usize,
    ngl_shift: u32,
    nll_shift: u32,
    nll_zero_dscnt: bool,
    /// In table order, which breaks ties at one index.
    rows: Vec<TableRow>,
    /// The settings that the file leaves out and its rows imply.
    implied: Vec<String>,
    /// Each key of the file that was ignored though it seems meant for us, and the key that it resembles.
    misspelt: Vec<(String, &'static str)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rule {
    LocalRead,
    GlobalRead,
    Pack,
    LdsOverwrite,
    Scc,
}

impl Rule {
    const ALL: [Rule; 5] = [Rule::LocalRead, Rule::GlobalRead, Rule::Pack, Rule::LdsOverwrite, Rule::Scc];
}

#[derive(Clone, Debug)]
struct TableRow {
    name: String,
    ops: Vec<Op>,
    /// The MFMA that each instruction follows, where -1 is before the first. There is a list for each code
    /// path, or one for all.
    indices: Vec<Vec<i64>>,
    /// What a row of packs does, if its length tells.
    packing: Option<Packing>,
}

impl TableRow {
    fn indices_on(&self, path: usize) -> &[i64] {
        &self.indices[path % self.indices.len()]
    }

    /// Whether its indices must not fall. Packs have an order of their own.
    fn is_ordered(&self) -> bool {
        !self.name.starts_with("Pack")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operand {
    A,
    B,
}

impl Operand {
    const ALL: [Operand; 2] = [Operand::A, Operand::B];
}

/// The two counters. Each counts its own reads, which finish in the order of their issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Counter {
    Local,
    Global,
}

impl Counter {
    const ALL: [Counter; 2] = [Counter::Local, Counter::Global];

    fn name(self) -> &'static str {
        ["dscnt", "vlcnt"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Op {
    Mfma,
    /// From LDS to registers, for this loop's later MFMAs or the `next` one's first.
    LocalRead {
        operand: Operand,
        next: bool,
    },
    /// Puts what such reads have brought into the form that an MFMA takes.
    Pack {
        operand: Operand,
        next: bool,
    },
    /// From memory to LDS. The operand is that of the row's name, which a kernel can swap.
    GlobalRead(Operand),
    /// The instruction before each global read, which is dropped with it.
    Pointer,
    /// Part of moving an operand's address in memory on to the next tile.
    Increment(Operand),
    /// Turns the global reads to the other buffer in LDS.
    WriteSwap,
    /// Waits until at most this many reads are unfinished, by [`Counter`].
    Wait([Option<u32>; 2]),
    Barrier,
    /// Takes this many issue slots besides its own.
    Nop(u8),
    /// One of TensileLite's instructions that no rule concerns.
    Other,
    /// An instruction of a row that we do not know, which only takes an issue slot.
    Unknown,
}

impl Op {
    fn counter(self) -> Option<Counter> {
        match self {
            Op::LocalRead { .. } => Some(Counter::Local),
            Op::GlobalRead(_) => Some(Counter::Global),
            _ => None,
        }
    }

    fn wait_on(counter: Counter, count: u32) -> Op {
        Op::Wait(Counter::ALL.map(|other| (other == counter).then_some(count)))
    }

    fn issue_slots(self) -> u64 {
        if let Op::Nop(states) = self { 1 + u64::from(states) } else { 1 }
    }
}

/// The main loop, and the two copies of it that end a GEMM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Loop {
    Main,
    NoGlobalLoad,
    NoLocalLoad,
}

impl fmt::Display for Loop {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["main", "NGL", "NLL"][*self as usize])
    }
}

impl Schedule {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// The first row that has such an instruction, with its number.
    fn row_of(&self, op: Op) -> Option<(usize, &TableRow)> {
        self.rows.iter().enumerate().find(|(_, row)| row.ops.contains(&op))
    }

    /// How many instructions that row has.
    fn count(&self, op: Op) -> usize {
        self.row_of(op).map_or(0, |(_, row)| row.ops.len())
    }
}
