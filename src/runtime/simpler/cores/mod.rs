//! One rank's cores: what each of them holds, and which of them are free for a thread to fill.

mod owned;
mod set;
mod slots;

use std::ops::Index;

use super::task::TaskTable;
use crate::context::Env;
use crate::engine::Time;
use crate::trace::{Layout, Parts, Shape};
use crate::workload::TaskId;
pub(super) use owned::OwnedCores;
pub(super) use set::CoreSet;
pub(super) use slots::{Core, Slot};

/// Which slots a block may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slots {
    /// The running slots of idle cores.
    Idle,
    /// The pending slots of busy cores. A MIX block also takes the idle cores of its cluster.
    Pending,
    Any,
}

pub(super) struct Cores {
    pub layout: Layout,
    cores: Vec<Core>,
    /// By thread. The resolver has an entry with no cores.
    owned: Vec<OwnedCores>,
    /// The threads whose cores have changed other than by their own polls and posts.
    invalidated: Vec<usize>,
    /// Whether any thread has handled a finish.
    has_finished: bool,
}

impl Cores {
    pub fn new(rank: u32, layout: Layout, has_pending_slots: bool) -> Cores {
        let mut cores: Vec<_> =
            (0..layout.cores()).map(|index| Core::new(rank, index, &layout, has_pending_slots)).collect();
        let mut owned: Vec<_> =
            (0..layout.threads()).map(|thread| OwnedCores::new(&layout, thread)).collect();
        for owned in &mut owned {
            for turn in 0..owned.sweep.len() {
                let core = &mut cores[owned.sweep[turn] as usize];
                core.turn = turn as u32;
                owned.refresh(core);
            }
        }
        Cores { layout, cores, owned, invalidated: Vec::new(), has_finished: false }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Core> {
        self.cores.iter()
    }

    pub fn owned_by(&self, thread: usize) -> &OwnedCores {
        &self.owned[thread]
    }

    /// How many scheduler threads there are, the resolver included.
    pub fn threads(&self) -> usize {
        self.owned.len()
    }

    /// Gives a block to a core that is idle or open.
    #[inline]
    pub fn post(&mut self, core: u32, slot: Slot, tasks: &TaskTable, env: &mut Env) {
        self.change(core, |core| core.post(slot, tasks, env));
    }

    /// Polls a core, and returns the tasks of the blocks that it saw end.
    #[inline]
    pub fn read(&mut self, core: u32, env: &mut Env) -> [Option<TaskId>; 2] {
        self.change(core, |core| core.read(env))
    }

    /// Opens the gate of `task` on a core, which may be another thread's.
    pub fn ring_doorbell(&mut self, core: u32, task: TaskId, at: Time, tasks: &TaskTable, env: &mut Env) {
        self.invalidate(core);
        self.change(core, |core| core.ring_doorbell(task, at, tasks, env));
    }

    /// Notes that the body which a core runs has ended now.
    pub fn end_body(&mut self, core: u32, tasks: &TaskTable, env: &mut Env) {
        self.invalidate(core);
        self.change(core, |core| core.end_body(tasks, env));
    }

    /// Empties the pending slot of a core, which may be another thread's.
    pub fn revoke_pending(&mut self, core: u32) {
        self.invalidate(core);
        self.change(core, |core| core.pending = None);
    }

    #[inline(always)]
    fn change<T>(&mut self, core: u32, change: impl FnOnce(&mut Core) -> T) -> T {
        let core = &mut self.cores[core as usize];
        let result = change(core);
        self.owned[core.thread].refresh(core);
        result
    }

    /// Notes that a core is about to change, perhaps while its owner sleeps.
    fn invalidate(&mut self, core: u32) {
        let thread = self.cores[core as usize].thread;
        if !self.invalidated.contains(&thread) {
            self.invalidated.push(thread);
            let owned = &mut self.owned[thread];
            owned.polled_before.copy_from(&owned.polled);
        }
    }

    /// Takes a thread whose cores have changed, other than by its own polls and posts, since it was last taken.
    pub fn pop_invalidated(&mut self) -> Option<usize> {
        self.invalidated.pop()
    }

    /// Returns what cold caches add to the handling of a finish on this core.
    #[inline]
    pub fn pay_for_cold_finish(&mut self, core: u32, env: &mut Env) -> Time {
        let core = &mut self.cores[core as usize];
        let mut cost = Time::ZERO;
        if !core.has_finished {
            core.has_finished = true;
            cost += env.meter.pay(env.model.scheduler.cold_core);
            if !self.has_finished {
                self.has_finished = true;
                cost += env.meter.pay(env.model.scheduler.cold_start);
            }
        }
        cost
    }

    /// A thread's clusters in which each of the cores `parts` has a free slot.
    pub fn free_clusters(&self, thread: usize, parts: Parts, slots: Slots) -> impl Iterator<Item = u32> {
        let is_free = move |core: &Core| core.is_idle() || (slots != Slots::Idle && core.is_open());
        let clusters = self.owned[thread].clusters.iter().copied();
        clusters
            .filter(move |&cluster| parts.iter().all(|part| is_free(&self[self.layout.core(cluster, part)])))
    }

    /// For how many blocks that use `parts` a thread has free cores or free clusters.
    #[inline]
    pub fn room(&self, thread: usize, parts: Parts, slots: Slots) -> u32 {
        match parts.shape() {
            Shape::Mix => self.free_clusters(thread, parts, slots).count() as u32,
            shape => self.free_cores(thread, shape, slots),
        }
    }

    /// How many of a thread's cores are free for a block of one core.
    pub fn free_cores(&self, thread: usize, shape: Shape, slots: Slots) -> u32 {
        let owned = &self.owned[thread];
        let idle = owned.idle[shape as usize].len();
        let open = owned.open[shape as usize].len();
        match slots {
            Slots::Idle => idle,
            Slots::Pending => open,
            Slots::Any => idle + open,
        }
    }

    /// Whether a thread has an idle core of this shape, or a wholly idle cluster for MIX.
    pub fn has_idle(&self, thread: usize, shape: Shape) -> bool {
        match shape {
            Shape::Mix => self.free_clusters(thread, Parts::ALL, Slots::Idle).next().is_some(),
            _ => self.free_cores(thread, shape, Slots::Idle) > 0,
        }
    }
}

impl Index<u32> for Cores {
    type Output = Core;

    fn index(&self, core: u32) -> &Core {
        &self.cores[core as usize]
    }
}
