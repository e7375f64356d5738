//! The free cores, or the free clusters for MIX tasks, among which a policy places a batch's blocks.

use crate::runtime::simpler::cores::{self, CoreState, Cores, OwnedCores, Slots};
use crate::trace::{Parts, Shape};

/// Idle cores come before pending slots, and lower cores before higher ones.
#[derive(Default)]
pub(super) struct FreeList {
    all: Vec<u32>,
    /// How many at the front have been taken.
    taken: usize,
}

impl FreeList {
    /// Lists a thread's free cores of one shape. It stops at `limit` idle ones and as many open ones.
    #[inline(always)]
    pub fn list_cores(&mut self, thread: usize, shape: Shape, slots: Slots, limit: usize, cores: &Cores) {
        self.clear();
        let owned = cores.owned_by(thread);
        if slots != Slots::Pending {
            self.add(owned, shape, CoreState::Idle, limit);
        }
        if slots != Slots::Idle {
            self.add(owned, shape, CoreState::Open, limit);
        }
    }

    #[inline(always)]
    fn add(&mut self, owned: &OwnedCores, shape: Shape, state: CoreState, limit: usize) {
        for turn in owned.states.turns(cores::kind_for(shape), state).take(limit) {
            self.all.push(owned.sweep[turn as usize]);
        }
    }

    /// Lists a thread's clusters that have room for `parts`, less those that `is_claimed`.
    pub fn list_clusters(
        &mut self,
        thread: usize,
        parts: Parts,
        slots: Slots,
        is_claimed: impl Fn(u32) -> bool,
        cores: &Cores,
    ) {
        self.clear();
        self.all.extend(cores.free_clusters(thread, parts, slots).filter(|&cluster| !is_claimed(cluster)));
    }

    fn clear(&mut self) {
        self.all.clear();
        self.taken = 0;
    }

    #[inline]
    pub fn remaining(&self) -> &[u32] {
        &self.all[self.taken..]
    }

    /// Takes one of those that remain. Only the ones before it move, so taking the first is cheap.
    #[inline]
    pub fn take(&mut self, index: usize) -> u32 {
        let chosen = self.all[self.taken + index];
        for position in (self.taken..self.taken + index).rev() {
            self.all[position + 1] = self.all[position];
        }
        self.taken += 1;
        chosen
    }
}
