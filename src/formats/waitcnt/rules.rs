//! Judging a schedule with no clock: a read is finished only where a wait forces it to be.

use std::collections::VecDeque;

use super::stream::Instruction;
use super::{Counter, Loop, Op, Operand, Rule, Schedule};
use crate::trace::Diagnostic;

/// Two main loops show every way in which one iteration can rely on the last.
pub(super) const LOOPS: [Loop; 4] = [Loop::Main, Loop::Main, Loop::NoGlobalLoad, Loop::NoLocalLoad];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ProgramError {
    NeverGuaranteed,
    NoBarrier,
    GuaranteedLate,
    NoBarrierBetween,
}

/// An instruction in one of [`LOOPS`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Issued {
    pub lap: usize,
    pub instruction: Instruction,
}

/// A read that is not safe. The numbers are positions in [`Unrolled::all`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Failure {
    pub fault: ProgramError,
    pub counter: Counter,
    pub read: usize,
    /// The first wait that covers it.
    pub guarantee: Option<usize>,
    /// The MFMA or the local read that needs it.
    pub consumer: usize,
}

/// The four loops, back to back.
pub(super) struct Unrolled<'a> {
    pub schedule: &'a Schedule,
    pub all: Vec<Issued>,
}

impl<'a> Unrolled<'a> {
    pub fn new(schedule: &'a Schedule) -> Unrolled<'a> {
        let lap = |(lap, kind)| {
            schedule.stream(kind).into_iter().map(move |instruction| Issued { lap, instruction })
        };
        Unrolled { schedule, all: LOOPS.into_iter().enumerate().flat_map(lap).collect() }
    }

    /// Every read that is not safe, in order of issue.
    pub fn failures(&self) -> Vec<Failure> {
        let (barriers, mfmas) = (self.positions(Op::Barrier), self.positions(Op::Mfma));
        let barrier_after = |at| barriers.get(barriers.partition_point(|&barrier| barrier < at)).copied();
        let consumers =
            [Operand::A, Operand::B].map(|operand| self.positions(self.schedule.consumer(operand)));
        let applies = |rule| self.schedule.rules.contains(&rule);
        let failures =
            self.all.iter().zip(self.guarantees()).enumerate().filter_map(|(read, (issued, guarantee))| {
                let (counter, consumer) = match issued.instruction.op {
                    Op::LocalRead { operand, next } if applies(Rule::LocalRead) => {
                        (Counter::Local, *mfmas.get(self.first_user(issued, operand, next)?)?)
                    }
                    Op::GlobalRead(operand) if applies(Rule::GlobalRead) => {
                        let reads = &consumers[operand as usize];
                        (
                            Counter::Global,
                            *reads.get(reads.partition_point(|&at| self.all[at].lap <= issued.lap))?,
                        )
                    }
                    _ => return None,
                };
                // A wait speaks only for its own wave, and the other waves read the same LDS.
                let shared = counter == Counter::Global;
                let fault = match guarantee {
                    None => ProgramError::NeverGuaranteed,
                    Some(_) if shared && barrier_after(read).is_none() => ProgramError::NoBarrier,
                    Some(wait) if wait > consumer => ProgramError::GuaranteedLate,
                    Some(wait) if shared && barrier_after(wait).is_none_or(|barrier| barrier > consumer) => {
                        ProgramError::NoBarrierBetween
                    }
                    Some(_) => return None,
                };
                Some(Failure { fault, counter, read, guarantee, consumer })
            });
        failures.collect()
    }

    fn positions(&self, op: Op) -> Vec<usize> {
        (0..self.all.len()).filter(|&at| self.all[at].instruction.op == op).collect()
    }

    /// For each read, the first wait that covers it.
    fn guarantees(&self) -> Vec<Option<usize>> {
        let mut guarantees = vec![None; self.all.len()];
        let mut unfinished: [VecDeque<usize>; 2] = Default::default();
        for (at, issued) in self.all.iter().enumerate() {
            if let Some(counter) = issued.instruction.op.counter() {
                unfinished[counter as usize].push_back(at);
            } else if let Op::Wait(counts) = issued.instruction.op {
                for (reads, count) in unfinished.iter_mut().zip(counts) {
                    let covered = count.map_or(0, |count| reads.len().saturating_sub(count as usize));
                    reads.drain(..covered).for_each(|read| guarantees[read] = Some(at));
                }
            }
        }
        guarantees
    }

    /// The first MFMA to use a local read, counted over all loops. A's tiles vary fastest, and the
    /// rows for the next loop split their tiles as the rows for this one do.
    fn first_user(&self, read: &Issued, operand: Operand, next: bool) -> Option<usize> {
        let Schedule { tiles, mfmas, .. } = *self.schedule;
        let reads = self.schedule.row_of(Op::LocalRead { operand, next: false })?.entries.len() as i64;
        let tile = read.instruction.entry?.1 as i64 * tiles[operand as usize] / reads;
        let within = if operand == Operand::A { tile } else { tiles[0] * tile };
        Some((read.lap as i64 * mfmas + if next { mfmas } else { mfmas / 2 } + within) as usize)
    }

    pub fn row_name(&self, at: usize) -> &str {
        self.all[at].instruction.entry.map_or("MFMA", |(row, _)| &self.schedule.rows[row].name)
    }

    /// "at 3", and in which loop if that is not the read's own.
    fn place(&self, at: usize, read: usize) -> String {
        let Issued { lap, instruction } = self.all[at];
        match lap - self.all[read].lap {
            0 => format!("at {}", instruction.index),
            1 => format!("at {} of the next loop", instruction.index),
            _ => format!("at {} of the {} loop", instruction.index, LOOPS[lap]),
        }
    }

    fn describe(&self, &Failure { fault, counter, read, guarantee, consumer }: &Failure) -> Diagnostic {
        let wait = guarantee.map(|wait| self.place(wait, read)).unwrap_or_default();
        let (kind, why) = match fault {
            ProgramError::NeverGuaranteed => {
                ("never_guaranteed", format!("no `{}` wait ever covers it", counter.name()))
            }
            ProgramError::NoBarrier => {
                ("no_barrier", "no barrier follows it, so other waves may read the LDS too soon".to_owned())
            }
            ProgramError::GuaranteedLate => {
                ("guaranteed_late", format!("the first wait that covers it comes later, {wait}"))
            }
            ProgramError::NoBarrierBetween => {
                ("no_barrier_between", format!("no barrier lies between there and its wait {wait}"))
            }
        };
        let (row, user, index) =
            (self.row_name(read), self.row_name(consumer), |at: usize| self.all[at].instruction.index);
        let own = LOOPS[self.all[read].lap];
        let needed = self.place(consumer, read);
        let message = format!(
            "{row} issued at {} of the {own} loop is needed by the {user} {needed}, but {why}",
            index(read)
        );
        let mut diagnostic = Diagnostic::error(kind, message)
            .with("verdict", "invalid")
            .with("row", row)
            .with("issued_at", index(read))
            .with("loop", own.to_string())
            .with("needed_at", index(consumer))
            .with("place", self.schedule.document.locate(&["schedule"]));
        if let Some(wait) = guarantee {
            diagnostic = diagnostic.with("guaranteed_at", index(wait));
        }
        match counter {
            Counter::Local => {
                diagnostic.with("needed_in_next_loop", self.all[consumer].lap > self.all[read].lap)
            }
            Counter::Global => diagnostic.with("consumer", user),
        }
    }
}

impl Schedule {
    /// The first read that may be used before it has finished, and then any warnings.
    pub fn check(&self) -> Vec<Diagnostic> {
        let unrolled = Unrolled::new(self);
        let failure = unrolled.failures().first().map(|failure| match unrolled.fix(failure) {
            Some(fix) => unrolled.describe(failure).with("fix", fix.words),
            None => unrolled.describe(failure),
        });
        failure.into_iter().chain(self.warnings()).collect()
    }
}
