//! The table as a stream of instructions, in the order of their issue.

use super::{Loop, Op, Schedule};

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub op: Op,
    pub index: i64,
    /// Its row, and its place in that row; none for an MFMA.
    pub entry: Option<(usize, usize)>,
}

impl Schedule {
    /// One loop. At one index the MFMA is first, then the rows from the top, each in its own order.
    pub(super) fn stream(&self, kind: Loop) -> Vec<Instruction> {
        let mut stream: Vec<_> =
            (0..self.mfmas).map(|index| Instruction { op: Op::Mfma, index, entry: None }).collect();
        for (number, row) in self.rows.iter().enumerate() {
            for (place, &(index, op)) in row.entries.iter().enumerate() {
                stream.extend(self.adapt(op, kind).map(|op| Instruction {
                    op,
                    index,
                    entry: Some((number, place)),
                }));
            }
        }
        stream.sort_by_key(|instruction| instruction.index);
        stream
    }

    /// The tail loops drop the reads that nothing would use, and tighten their waits to match.
    fn adapt(&self, op: Op, kind: Loop) -> Option<Op> {
        let last = kind == Loop::NoLocalLoad;
        match op {
            _ if kind == Loop::Main => Some(op),
            Op::GlobalRead(_) | Op::Pointer => None,
            Op::LocalRead { next: true, .. } if last => None,
            Op::Wait([local, global]) => Some(Op::Wait([
                local.map(|count| if last && self.nll_zero_dscnt { 0 } else { count }),
                global.map(|count| count.saturating_sub(if last { self.nll_shift } else { self.ngl_shift })),
            ])),
            _ => Some(op),
        }
    }
}
