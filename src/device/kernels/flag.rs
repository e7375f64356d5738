//! Flags between the pipes of a core.

use std::collections::VecDeque;

use slotmap::SecondaryMap;

use super::clock::VectorClock;
use super::ids::{BlockId, ThreadId};
use super::thread::Wait;
use super::threads::{Blame, Threads};
use crate::engine::Time;
use crate::engine::units::count;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
use crate::workload::body::{Body, CompiledStep};

/// No ring of slots needs nearly this many sets that no wait has taken.
const MAX_SETS: usize = 1 << 16;

/// The flags of each running block, by part and number.
#[derive(Default)]
pub(super) struct Flags(SecondaryMap<BlockId, [Vec<Flag>; 3]>);

/// The nth wait takes the nth set, and then comes after all that preceded that set.
struct Flag {
    sets: VecDeque<VectorClock>,
    taken: u32,
    /// How many threads are blocked on the flag.
    waiters: u32,
}

/// Whether a flag belongs to a FIFO, and so crosses from one core to another.
pub(super) fn is_of_fifo(body: &Body, number: usize) -> bool {
    body.fifos.first().is_some_and(|fifo| number >= fifo.ready)
}

impl Flags {
    /// Makes the flags of all of a block's cores, since one core may set those of another that has not started.
    pub fn add_block(&mut self, block: BlockId, body: &Body) {
        let new = |set: bool| Flag {
            sets: set.then(VectorClock::default).into_iter().collect(),
            taken: 0,
            waiters: 0,
        };
        let mut cores: [Vec<Flag>; 3] = Default::default();
        for part in body.parts.iter() {
            cores[part] =
                body.flags.iter().flat_map(|flag| flag.row.numbers().map(|_| new(flag.set))).collect();
        }
        self.0.insert(block, cores);
    }

    pub fn set(
        &mut self,
        id: ThreadId,
        part: usize,
        number: usize,
        step: &CompiledStep,
        threads: &mut Threads,
    ) -> Result<(), ProgramError> {
        let thread = &threads[id];
        let Flag { sets, waiters, .. } = &mut self.0[thread.core.block][part][number];
        if sets.len() >= MAX_SETS {
            let limit = count(MAX_SETS as u64);
            return Err(ProgramError::limit(
                step.place,
                format!("this flag has had {limit} signals that no wait has taken"),
            ));
        }
        sets.push_back(thread.clock.clone());
        if *waiters > 0 {
            threads.nudge(id, |wait| wait == Wait::Flag { part, number });
        }
        Ok(())
    }

    /// Takes a flag if it is set, and otherwise blocks the thread on it.
    pub fn wait<'p>(
        &mut self,
        id: ThreadId,
        part: usize,
        number: usize,
        step: &'p CompiledStep,
        threads: &mut Threads<'p>,
        now: Time,
    ) {
        let thread = &mut threads[id];
        let flag = &mut self.0[thread.core.block][part][number];
        if !flag.take(&mut thread.clock) {
            flag.waiters += 1;
            threads.block_on(id, Wait::Flag { part, number }, step, now);
        }
    }

    /// Takes the flag that a thread is blocked on, if it has been set.
    pub fn end_wait(&mut self, id: ThreadId, part: usize, number: usize, threads: &mut Threads) -> bool {
        let thread = &mut threads[id];
        let flag = &mut self.0[thread.core.block][part][number];
        let is_taken = flag.take(&mut thread.clock);
        flag.waiters -= u32::from(is_taken);
        is_taken
    }

    /// Says why a wait for a flag never ends.
    pub fn explain(
        &self,
        id: ThreadId,
        part: usize,
        number: usize,
        threads: &Threads,
    ) -> (Blame, Diagnostic) {
        let block = threads.block_of(id);
        let (name, taken) =
            (block.body.flag_name(number), self.0[threads[id].core.block][part][number].taken);
        let (cause, fix) = if !is_of_fifo(block.body, number) {
            ("", "give each `wait_flag` a `set_flag` that does not depend on it, or start the flag `set`")
        } else if block.is_launched() {
            ("", "give each `pop` a `push` and a `free`, on every core")
        } else {
            (
                ": another core of its block cannot start it, being held by an earlier block",
                "mend what that block waits for",
            )
        };
        let message = format!(
            "it waits for `{name}`, which needs signal number {} and has had {taken}{cause}",
            taken + 1
        );
        let hang = Diagnostic::error("flag_deadlock", message).with("flag", name);
        (Blame::Circle, hang.with("expected", taken + 1).with("observed", taken).with("fix", fix))
    }
}

impl Flag {
    fn take(&mut self, clock: &mut VectorClock) -> bool {
        let Some(set) = self.sets.pop_front() else { return false };
        self.taken += 1;
        clock.join(&set);
        true
    }
}
