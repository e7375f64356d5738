//! Moving a block from the pending slots of busy cores to idle ones, for a policy that asks for it.

use smallvec::SmallVec;

use super::SimplerRuntime;
use super::cores::Slot;
use super::dispatch::Slots;
use crate::context::Env;
use crate::engine::Time;
use crate::trace::Shape;

/// The cores whose pending slots hold one block.
type Holders = SmallVec<[u32; 3]>;

impl SimplerRuntime<'_> {
    /// Whether a thread might find a block to take over. It looks only when it has nothing else.
    #[inline]
    pub(super) fn may_migrate(&self, t: usize) -> bool {
        self.migrates && self.drain.is_none() && self.threads[t].idle.iter().any(|idle| idle.len() > 0)
    }

    /// Takes over the block that has been pending longest among those that fit this thread's idle
    /// cores, and returns the cost.
    #[inline(never)]
    pub(super) fn migrate(&mut self, t: usize, env: &mut Env) -> Option<Time> {
        let stranded = (0..self.layout.cores()).filter_map(|core| self.stranded(core, env.clock.now));
        let fitting = stranded.filter(|(slot, _)| self.room(t, self.tasks[slot.task].parts, Slots::Idle) > 0);
        let (slot, holders) = fitting.min_by_key(|(slot, _)| slot.dispatch)?;
        for &core in &holders {
            self.disturb(self.cores[core as usize].thread, env, |runtime, env| {
                runtime.cores[core as usize].pending = None;
                runtime.refresh(core, env);
            });
        }
        self.version += 1;
        let cost = env.meter.pay_each(env.model.policy.migrate, holders.len() as u64);
        Some(self.repost(t, slot.task, slot.block, cost, env))
    }

    /// The block that is pending on `core`, if every part of it still waits behind a kernel.
    fn stranded(&self, core: u32, now: Time) -> Option<(Slot, Holders)> {
        let slot = self.cores[core as usize].pending?;
        let task = &self.tasks[slot.task];
        let holders: Holders = match task.parts.shape() {
            Shape::Mix => {
                task.parts.iter().map(|part| self.layout.core(self.layout.cluster(core), part)).collect()
            }
            _ => [core].into_iter().collect(),
        };
        let waits = |&core: &u32| {
            let core = &self.cores[core as usize];
            core.running.is_some_and(|running| running.end > now)
                && core.pending.is_some_and(|other| {
                    other.is_revocable() && (other.task, other.block) == (slot.task, slot.block)
                })
        };
        (!task.sync_start && holders.iter().all(waits)).then_some((slot, holders))
    }
}
