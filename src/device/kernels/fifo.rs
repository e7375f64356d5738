//! The TPUSH/TPOP FIFO between a cube core and its vector cores, which is built from flags and copies.

use smallvec::SmallVec;

use super::ids::ThreadId;
use super::order::{CopyJob, Job};
use super::site::Site;
use super::thread::FifoCounts;
use super::threads::Threads;
use crate::context::Diagnostics;
use crate::engine::Time;
use crate::model::Space;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
use crate::workload::body::{CompiledStep, Fifo, Operand, Pipe};

/// How many slots one signal of room stands for.
fn batch(fifo: &Fifo) -> u32 {
    if fifo.slots <= 2 { fifo.slots } else { fifo.slots / 2 }
}

pub(super) fn push<'p>(
    threads: &mut Threads<'p>,
    id: ThreadId,
    index: usize,
    from: &Operand,
    step: &'p CompiledStep,
    now: Time,
) -> Result<(), ProgramError> {
    let (fifo, from) = (&threads.block_of(id).body.fifos[index], threads.site(id, from)?);
    let (nth, pipe) = (threads.lane(id).fifos[index].pushed, Pipe::between(from.space, Space::Gm));
    threads.lane(id).fifos[index].pushed += 1;
    if nth >= fifo.slots && nth.is_multiple_of(batch(fifo)) {
        signal(threads, id, pipe, |part| Job::Wait { part, number: fifo.room }, step, now);
    }
    let copy = CopyJob::new(from, slot(threads, id, fifo, nth, &from, true, step)?, false);
    threads.order(id, pipe, Job::Copy(copy), step, now);
    signal(threads, id, pipe, |part| Job::Set { part, number: fifo.ready }, step, now);
    Ok(())
}

pub(super) fn pop<'p>(
    threads: &mut Threads<'p>,
    id: ThreadId,
    index: usize,
    to: &Operand,
    step: &'p CompiledStep,
    now: Time,
) -> Result<(), ProgramError> {
    let (fifo, to) = (&threads.block_of(id).body.fifos[index], threads.site(id, to)?);
    let nth = threads.lane(id).fifos[index].popped;
    threads.lane(id).fifos[index].popped += 1;
    signal(threads, id, Pipe::Mte2, |part| Job::Wait { part, number: fifo.ready }, step, now);
    let copy = CopyJob::new(slot(threads, id, fifo, nth, &to, false, step)?, to, false);
    threads.order(id, Pipe::Mte2, Job::Copy(copy), step, now);
    Ok(())
}

pub(super) fn free<'p>(
    threads: &mut Threads<'p>,
    id: ThreadId,
    index: usize,
    step: &'p CompiledStep,
    now: Time,
    diagnostics: &mut Diagnostics,
) {
    let fifo = &threads.block_of(id).body.fifos[index];
    let counts = &mut threads.lane(id).fifos[index];
    counts.freed += 1;
    let FifoCounts { popped, freed, .. } = *counts;
    if freed > popped {
        let message = format!("it frees tile {} of a FIFO before it has popped it", freed - 1);
        threads.fail(
            id,
            step,
            Diagnostic::error("fifo_misuse", message).with("fix", "`pop` each tile before its `free`"),
            diagnostics,
        );
    } else if freed.is_multiple_of(batch(fifo)) {
        signal(threads, id, Pipe::Mte2, |part| Job::Set { part, number: fifo.room }, step, now);
    }
}

/// The vector cores whose flags a role uses: its own, or for the cube all of them.
fn partners(threads: &Threads, id: ThreadId) -> SmallVec<[usize; 2]> {
    let own = threads[id].core.part;
    threads.block_of(id).body.parts.iter().filter(|&part| part > 0 && (own == 0 || own == part)).collect()
}

/// Orders a job on the flag of each vector core that the role uses.
fn signal<'p>(
    threads: &mut Threads<'p>,
    id: ThreadId,
    pipe: Pipe,
    job: impl Fn(usize) -> Job<'p>,
    step: &'p CompiledStep,
    now: Time,
) {
    for part in partners(threads, id) {
        threads.order(id, pipe, job(part), step, now);
    }
}

/// The part of tile `nth`'s slot that `tile` fills or takes: all of it, or a vector core's half.
fn slot<'p>(
    threads: &Threads<'p>,
    id: ThreadId,
    fifo: &Fifo,
    nth: u32,
    tile: &Site,
    writes: bool,
    step: &CompiledStep,
) -> Result<Site<'p>, ProgramError> {
    let (block, part) = (threads.block_of(id), threads[id].core.part);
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
