//! TensileLite's custom main-loop schedules: whether their waits suffice, and what they cost.

mod file;
mod fix;
mod rules;
mod stream;
#[cfg(test)]
mod tests;
mod timing;

use std::fmt;

use serde::Deserialize;

use crate::io::Document;
pub(crate) use timing::Iteration;

/// Where the instructions of one GEMM loop iteration sit among its matrix instructions (MFMAs).
#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    document: Document,
    name: String,
    rules: Vec<Rule>,
    /// Wave tiles, by [`Operand`].
    tiles: [i64; 2],
    mfmas: i64,
    swap_global_read_order: bool,
    ngl_shift: u32,
    nll_shift: u32,
    nll_zero_dscnt: bool,
    /// In table order, which breaks ties at one index.
    rows: Vec<TableRow>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rule {
    LocalRead,
    GlobalRead,
}

#[derive(Clone, Debug)]
struct TableRow {
    name: String,
    /// Each instruction, and the MFMA that it follows; -1 is before the first.
    entries: Vec<(i64, Op)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operand {
    A,
    B,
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
    /// From LDS to registers, for this loop's second half or the `next` one's first.
    LocalRead {
        operand: Operand,
        next: bool,
    },
    /// From memory to LDS.
    GlobalRead(Operand),
    /// The instruction before each global read, which is dropped with it.
    Pointer,
    /// Waits until at most this many reads are unfinished, by [`Counter`].
    Wait([Option<u32>; 2]),
    Barrier,
    /// It only takes an issue slot.
    Other,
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

    /// What its rules look at, in words.
    pub fn checked(&self) -> String {
        let names = self.rules.iter().map(|&rule| ["local reads", "global reads"][rule as usize]);
        names.collect::<Vec<_>>().join(" and ")
    }

    /// The first row whose instructions are `op`.
    fn row_of(&self, op: Op) -> Option<&TableRow> {
        self.rows.iter().find(|row| row.entries.iter().any(|entry| entry.1 == op))
    }

    /// The local read that takes from LDS what the global reads of `operand` put there.
    fn consumer(&self, operand: Operand) -> Op {
        let other = if operand == Operand::A { Operand::B } else { Operand::A };
        Op::LocalRead { operand: if self.swap_global_read_order { other } else { operand }, next: true }
    }
}
