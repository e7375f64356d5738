//! The TPUSH/TPOP FIFO between a cube core and its vector cores, which is built from flags and copies.

use smallvec::SmallVec;

use super::issuer::Issuer;
use super::order::{CopyJob, Job, Jobs};
use super::site::Site;
use super::thread::{FifoCounts, Scale};
use crate::context::Env;
use crate::engine::{Time, mix};
use crate::model::Space;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
use crate::workload::body::{CompiledStep, Fifo, Operand, Pipe};

/// How many slots one signal of room stands for.
fn batch(fifo: &Fifo) -> u32 {
    if fifo.slots <= 2 { fifo.slots } else { fifo.slots / 2 }
}

pub(super) fn push<'p>(
    issuer: &mut Issuer<'_, 'p>,
    index: usize,
    from: &Operand,
    step: &CompiledStep,
    now: Time,
) -> Result<Jobs<'p>, ProgramError> {
    let (fifo, from) = (&issuer.block.body.fifos[index], issuer.site(from)?);
    let (nth, mut jobs) = (issuer.lane.fifos[index].pushed, SmallVec::new());
    issuer.lane.fifos[index].pushed += 1;
    if nth >= fifo.slots && nth.is_multiple_of(batch(fifo)) {
        partners(issuer).for_each(|part| jobs.push(Job::Wait { part, number: fifo.room }));
    }
    jobs.push(Job::Copy(CopyJob::new(from, slot(issuer, fifo, nth, &from, true, step)?, false, now)));
    partners(issuer).for_each(|part| jobs.push(Job::Set { part, number: fifo.ready }));
    Ok((Pipe::between(from.space, Space::Gm), jobs))
}

pub(super) fn pop<'p>(
    issuer: &mut Issuer<'_, 'p>,
    index: usize,
    to: &Operand,
    step: &CompiledStep,
    now: Time,
) -> Result<Jobs<'p>, ProgramError> {
    let (fifo, to) = (&issuer.block.body.fifos[index], issuer.site(to)?);
    let (nth, mut jobs) = (issuer.lane.fifos[index].popped, SmallVec::new());
    issuer.lane.fifos[index].popped += 1;
    partners(issuer).for_each(|part| jobs.push(Job::Wait { part, number: fifo.ready }));
    jobs.push(Job::Copy(CopyJob::new(slot(issuer, fifo, nth, &to, false, step)?, to, false, now)));
    Ok((Pipe::Mte2, jobs))
}

/// The error is a misuse of the FIFO, which ends the run.
pub(super) fn free<'p>(issuer: &mut Issuer<'_, 'p>, index: usize) -> Result<Jobs<'p>, Diagnostic> {
    let (fifo, counts) = (&issuer.block.body.fifos[index], &mut issuer.lane.fifos[index]);
    counts.freed += 1;
    let (FifoCounts { popped, freed, .. }, mut jobs) = (*counts, SmallVec::new());
    if freed > popped {
        let message = format!("it frees tile {} of a FIFO before it has popped it", freed - 1);
        return Err(
            Diagnostic::error("fifo_misuse", message).with("fix", "`pop` each tile before its `free`")
        );
    }
    if freed.is_multiple_of(batch(fifo)) {
        partners(issuer).for_each(|part| jobs.push(Job::Set { part, number: fifo.room }));
    }
    Ok((Pipe::Mte2, jobs))
}

/// Tells the `nth` signal of one of a FIFO's flags from the block's others.
pub(super) fn signal(part: usize, number: usize, nth: u32) -> u64 {
    (number as u64) << 34 | (part as u64) << 32 | u64::from(nth)
}

/// Tells the copy of a slot that is a pipe's `nth` order, counted from 1, from all other copies.
#[inline]
pub(super) fn slot_occasion(serial: u64, part: usize, pipe: Pipe, nth: u64) -> u64 {
    mix(!serial, nth << 5 | (part as u64) << 3 | pipe as u64)
}

/// How long a pipe takes to wake for a [`signal`] of the block with this serial number. Its noise goes by the
/// signal, since a plan works out its waits before their time.
#[inline(never)]
pub(super) fn waking(serial: u64, signal: u64, scale: Scale, env: &mut Env) -> Time {
    env.model.sync.fifo.map_or(Time::ZERO, |cost| scale.takes(env.meter.pay_for(cost, mix(serial, signal))))
}

/// The vector cores whose flags a role uses: its own, or for the cube all of them.
fn partners(issuer: &Issuer) -> impl Iterator<Item = usize> + use<> {
    let own = issuer.part;
    issuer.block.body.parts.iter().filter(move |&part| part > 0 && (own == 0 || own == part))
}

/// The part of tile `nth`'s slot that `tile` fills or takes: all of it, or a vector core's half.
fn slot<'p>(
    &Issuer { block, part, .. }: &Issuer<'_, 'p>,
    fifo: &Fifo,
    nth: u32,
    tile: &Site,
    writes: bool,
    step: &CompiledStep,
) -> Result<Site<'p>, ProgramError> {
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
