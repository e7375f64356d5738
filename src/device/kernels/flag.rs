//! Flags between the pipes of a core, and the TPUSH/TPOP FIFO that is built from them.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::block::Site;
use super::clock::Clock;
use super::copy::Transfer;
use super::thread::{Job, Wait};
use super::{Machine, ThreadId};
use crate::context::Env;
use crate::engine::units::count;
use crate::model::Space;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
use crate::workload::body::{Body, Fifo, Operand, Pipe, Step};

/// Far more than any ring of slots needs.
const MAX_SETS: usize = 1 << 16;

/// The nth wait takes the nth set, and learns what its setter knew.
#[derive(Default)]
pub(super) struct Flag {
    sets: VecDeque<Clock>,
    pub taken: u32,
    /// How many threads are blocked on it.
    waiters: u32,
}

impl Flag {
    /// One core's flags.
    pub fn all(body: &Body) -> Vec<Flag> {
        let new =
            |set: bool| Flag { sets: set.then(Clock::default).into_iter().collect(), taken: 0, waiters: 0 };
        body.flags.iter().flat_map(|flag| flag.row.numbers().map(|_| new(flag.set))).collect()
    }
}

/// What one role has done with one FIFO.
#[derive(Clone, Copy, Default)]
pub(super) struct FifoCounts {
    pushed: u32,
    popped: u32,
    freed: u32,
}

/// How many slots one signal of room stands for.
fn batch(fifo: &Fifo) -> u32 {
    if fifo.slots <= 2 { fifo.slots } else { fifo.slots / 2 }
}

impl<'p> Machine<'p> {
    pub(super) fn set_flag(
        &mut self,
        id: ThreadId,
        part: usize,
        number: usize,
        step: &Step,
    ) -> Result<(), ProgramError> {
        let thread = &self.threads[id];
        let Flag { sets, waiters, .. } = &mut self.blocks[thread.block].cores[part].flags[number];
        if sets.len() >= MAX_SETS {
            let limit = count(MAX_SETS as u64);
            return Err(ProgramError::new(
                step.place,
                format!("this flag has had {limit} signals that no wait has taken"),
            ));
        }
        sets.push_back(thread.clock.clone());
        if *waiters > 0 {
            self.nudge(id, |wait| wait == Wait::Flag { part, number });
        }
        Ok(())
    }

    pub(super) fn wait_for_flag(
        &mut self,
        id: ThreadId,
        part: usize,
        number: usize,
        step: &'p Step,
        env: &Env,
    ) {
        self.blocks[self.threads[id].block].cores[part].flags[number].waiters += 1;
        self.block_on(id, Wait::Flag { part, number }, step, env);
    }

    /// Whether a blocked thread finds its flag set.
    pub(super) fn end_flag_wait(&mut self, id: ThreadId, part: usize, number: usize) -> bool {
        let is_taken = self.take_flag(id, part, number);
        self.blocks[self.threads[id].block].cores[part].flags[number].waiters -= u32::from(is_taken);
        is_taken
    }

    #[inline(always)]
    pub(super) fn take_flag(&mut self, id: ThreadId, part: usize, number: usize) -> bool {
        let thread = &mut self.threads[id];
        let flag = &mut self.blocks[thread.block].cores[part].flags[number];
        let Some(clock) = flag.sets.pop_front() else { return false };
        flag.taken += 1;
        thread.clock.join(&clock);
        true
    }

    pub(super) fn push(
        &mut self,
        id: ThreadId,
        index: usize,
        from: &Operand,
        step: &'p Step,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let (fifo, from) = (&self.block_of(id).body.fifos[index], self.site(id, from, env)?);
        let (nth, pipe) = (self.lane(id).fifos[index].pushed, Pipe::between(from.space, Space::Gm));
        self.lane(id).fifos[index].pushed += 1;
        if nth >= fifo.slots && nth.is_multiple_of(batch(fifo)) {
            self.signal(id, pipe, |part| Job::Wait { part, number: fifo.room }, step, env);
        }
        let transfer = Transfer::new(from, self.slot(id, fifo, nth, &from, true, step)?, false);
        self.order(id, pipe, Job::Copy(transfer), step, env);
        self.signal(id, pipe, |part| Job::Set { part, number: fifo.ready }, step, env);
        Ok(())
    }

    pub(super) fn pop(
        &mut self,
        id: ThreadId,
        index: usize,
        to: &Operand,
        step: &'p Step,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let (fifo, to) = (&self.block_of(id).body.fifos[index], self.site(id, to, env)?);
        let nth = self.lane(id).fifos[index].popped;
        self.lane(id).fifos[index].popped += 1;
        self.signal(id, Pipe::Mte2, |part| Job::Wait { part, number: fifo.ready }, step, env);
        let transfer = Transfer::new(self.slot(id, fifo, nth, &to, false, step)?, to, false);
        self.order(id, Pipe::Mte2, Job::Copy(transfer), step, env);
        Ok(())
    }

    pub(super) fn free(&mut self, id: ThreadId, index: usize, step: &'p Step, env: &mut Env<'p>) {
        let fifo = &self.block_of(id).body.fifos[index];
        let counts = &mut self.lane(id).fifos[index];
        counts.freed += 1;
        let FifoCounts { popped, freed, .. } = *counts;
        if freed > popped {
            let message = format!("it frees tile {} of a FIFO before it has popped it", freed - 1);
            self.fail(
                id,
                step,
                Diagnostic::error("fifo_misuse", message).with("fix", "`pop` each tile before its `free`"),
                env,
            );
        } else if freed.is_multiple_of(batch(fifo)) {
            self.signal(id, Pipe::Mte2, |part| Job::Set { part, number: fifo.room }, step, env);
        }
    }

    /// The vector cores whose flags a role uses: its own, or for the cube all of them.
    fn partners(&self, id: ThreadId) -> SmallVec<[usize; 2]> {
        let own = self.threads[id].part;
        self.block_of(id).body.parts.iter().filter(|&part| part > 0 && (own == 0 || own == part)).collect()
    }

    fn signal(
        &mut self,
        id: ThreadId,
        pipe: Pipe,
        job: impl Fn(usize) -> Job<'p>,
        step: &'p Step,
        env: &Env,
    ) {
        for part in self.partners(id) {
            self.order(id, pipe, job(part), step, env);
        }
    }

    /// The part of tile `nth`'s slot that `tile` fills or takes: all of it, or a vector core's half.
    fn slot(
        &self,
        id: ThreadId,
        fifo: &Fifo,
        nth: u32,
        tile: &Site,
        writes: bool,
        step: &Step,
    ) -> Result<Site<'p>, ProgramError> {
        let (block, part) = (self.block_of(id), self.threads[id].part);
        let buffer = &block.body.buffers[fifo.buffer];
        let whole = buffer.view.share(0, nth % fifo.slots, fifo.slots).unwrap_or(buffer.view);
        let half = whole
            .share(1, part.saturating_sub(1) as u32, 2)
            .filter(|_| part > 0 && block.body.parts.count() == 3);
        let must_halve = writes && part > 0 && block.body.parts.count() == 3;
        let fits = [Some(whole).filter(|_| !must_halve), half].into_iter().flatten();
        match fits.into_iter().find(|slot| slot.elements() == tile.view.elements()) {
            Some(slot) => Ok(block.local(part, slot)),
            None => Err(ProgramError::new(
                step.place,
                format!(
                    "`{}` has {} elements here, and a tile of `{}` has {}; of two vector cores, each pushes half of the rows, and pops half or all",
                    tile.name,
                    tile.view.elements(),
                    buffer.name,
                    whole.elements()
                ),
            )),
        }
    }
}
