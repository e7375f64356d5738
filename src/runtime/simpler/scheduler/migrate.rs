//! Moving a block from the pending slots of busy cores to idle ones, for a policy that asks for it.

use smallvec::{SmallVec, smallvec};

use super::batch::Batch;
use crate::context::Env;
use crate::engine::Time;
use crate::runtime::simpler::cores::{Core, Slot, Slots};
use crate::runtime::simpler::shared::Shared;
use crate::trace::Shape;

/// A block that waits behind other kernels.
struct Stranded {
    slot: Slot,
    /// The cores whose pending slots hold it.
    cores: SmallVec<[u32; 3]>,
}

/// Whether a thread might find a block to take over.
#[inline]
pub(super) fn is_possible(thread: usize, shared: &Shared) -> bool {
    shared.queues.ready.migrates
        && shared.queues.drain.is_none()
        && (shared.cores.has_idle(thread, Shape::Aic) || shared.cores.has_idle(thread, Shape::Aiv))
}

/// Takes over the block that has been pending longest among those that fit a thread's idle cores.
/// Returns the cost, or none if there is no such block.
pub(super) fn take_over(
    thread: usize,
    batch: &mut Batch,
    shared: &mut Shared,
    env: &mut Env,
) -> Option<Time> {
    let fits =
        |block: &Stranded| shared.cores.room(thread, shared.tasks[block.slot.task].parts, Slots::Idle) > 0;
    let blocks = shared.cores.iter().filter_map(|core| stranded_on(core, shared, env.clock.now));
    let Stranded { slot, cores } = blocks.filter(fits).min_by_key(|block| block.slot.dispatch)?;
    for &core in &cores {
        shared.cores.revoke_pending(core);
    }
    shared.queues.note_change();
    let cost = env.meter.pay_each(env.model.policy.migrate, cores.len() as u64);
    Some(batch.repost(slot.task, slot.block, cost, shared, env))
}

/// The block that is pending on `core`, if every part of it still waits behind a kernel.
fn stranded_on(core: &Core, shared: &Shared, now: Time) -> Option<Stranded> {
    let slot = core.pending?;
    let (task, layout) = (&shared.tasks[slot.task], &shared.cores.layout);
    let cores: SmallVec<_> = match task.parts.shape() {
        Shape::Mix => task.parts.iter().map(|part| layout.core(layout.cluster(core.index), part)).collect(),
        _ => smallvec![core.index],
    };
    let still_waits = |&core: &u32| {
        let core = &shared.cores[core];
        let is_this_block = |other: Slot| other.task == slot.task && other.block == slot.block;
        core.running.is_some_and(|running| running.end > now)
            && core.pending.is_some_and(|pending| pending.is_revocable() && is_this_block(pending))
    };
    (!task.sync_start && cores.iter().all(still_waits)).then_some(Stranded { slot, cores })
}
