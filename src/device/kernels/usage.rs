//! Adding up what each kernel does with the chip, for its explanation.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::device::memory::Split;
use crate::engine::Time;
use crate::io::SourceSpan;
use crate::model::Model;
use crate::trace::{ChipUse, CoreKind, KernelUse, Shape, WaitUse};
use crate::workload::body::Body;

/// A kernel's position among those that have been launched. All bodies of one name share it.
pub(super) type KernelIndex = usize;

#[derive(Default)]
pub(super) struct Usage<'p> {
    kernels: Vec<KernelUse>,
    /// By kernel: the time from each block's start to its end, on each of its cores.
    block_time: Vec<Time>,
    by_name: FxHashMap<&'p str, KernelIndex>,
    /// By kernel and rank.
    running: FxHashMap<(KernelIndex, u32), Presence>,
    /// By kernel and by the step that waits.
    waits: FxHashMap<(KernelIndex, SourceSpan, u8), (Waiter<'p>, Time)>,
}

/// How long something has any blocks on it.
#[derive(Clone, Copy, Default)]
pub(super) struct Presence {
    blocks: u32,
    since: Time,
}

/// Who waits at a step, and for what.
pub(super) struct Waiter<'p> {
    pub role: &'p str,
    pub on: String,
    /// The lanes that take the step, for each core of a block.
    pub lanes: f64,
}

/// Counts a copy to or from global memory that moves `bytes`, and holds a core's path for `on_path`.
#[inline]
pub(super) fn count_copy(used: &mut KernelUse, is_load: bool, bytes: u64, on_path: Time, split: Split) {
    if is_load {
        used.load_path += on_path;
        used.loaded = used.loaded.saturating_add(bytes);
        used.missed = used.missed.saturating_add(split.missed);
        used.merged = used.merged.saturating_add(bytes - split.missed - split.hit);
    } else {
        used.store_path += on_path;
        used.stored = used.stored.saturating_add(bytes);
    }
}

/// Adds the instructions and the copies of one block.
pub(super) fn add_work(used: &mut KernelUse, block: &KernelUse) {
    used.matrix += block.matrix;
    used.vector += block.vector;
    used.special += block.special;
    used.flops += block.flops;
    used.load_path += block.load_path;
    used.store_path += block.store_path;
    used.loaded = used.loaded.saturating_add(block.loaded);
    used.stored = used.stored.saturating_add(block.stored);
}

impl Presence {
    fn enter(&mut self, now: Time) {
        if self.blocks == 0 {
            self.since = now;
        }
        self.blocks += 1;
    }

    /// Returns the length of the stretch that this ends, if it ends one.
    fn leave(&mut self, now: Time) -> Time {
        self.blocks -= 1;
        if self.blocks == 0 { now - self.since } else { Time::ZERO }
    }
}

impl<'p> Usage<'p> {
    /// Counts a new block.
    pub fn launch(&mut self, body: &'p Body, model: &Model) -> KernelIndex {
        let kernel = *self.by_name.entry(&body.kernel).or_insert_with(|| {
            let layout = model.layout(1);
            let cores = match body.parts.shape() {
                Shape::Aic => layout.count(CoreKind::Aic),
                Shape::Aiv => layout.count(CoreKind::Aiv),
                Shape::Mix => layout.cores(),
            };
            let (name, resident) = (body.kernel.clone(), body.resident);
            self.kernels.push(KernelUse { name, cores, resident, ..KernelUse::default() });
            self.block_time.push(Time::ZERO);
            self.kernels.len() - 1
        });
        self.kernels[kernel].blocks += 1;
        kernel
    }

    /// Notes that a block starts on a core.
    pub fn start(&mut self, kernel: KernelIndex, rank: u32, core: &mut Presence, now: Time) {
        core.enter(now);
        self.running.entry((kernel, rank)).or_default().enter(now);
    }

    /// Notes that a block which began at `start` leaves its core.
    pub fn end(&mut self, kernel: KernelIndex, rank: u32, core: &mut Presence, start: Time, now: Time) {
        self.block_time[kernel] += now - start;
        self.kernels[kernel].core_time += core.leave(now);
        self.kernels[kernel].elapsed += self.running.entry((kernel, rank)).or_default().leave(now);
    }

    #[inline]
    pub fn of(&mut self, kernel: KernelIndex) -> &mut KernelUse {
        &mut self.kernels[kernel]
    }

    /// Adds to the time that a pipe's threads have waited at a step. `describe` is asked only the first time.
    pub fn wait(
        &mut self,
        at: (KernelIndex, SourceSpan, u8),
        time: Time,
        describe: impl FnOnce() -> Waiter<'p>,
    ) {
        self.waits.entry(at).or_insert_with(|| (describe(), Time::ZERO)).1 += time;
    }

    /// The kernels that have moved or computed anything, if there are any.
    pub fn finish(mut self, model: &Model) -> Option<ChipUse> {
        let mut waits: BTreeMap<_, (Time, f64)> = BTreeMap::new();
        for ((kernel, ..), (Waiter { role, on, lanes }, time)) in self.waits {
            let sum = waits.entry((kernel, role, on)).or_default();
            *sum = (sum.0 + time, sum.1.max(lanes));
        }
        for ((kernel, role, on), (time, lanes)) in waits {
            let out_of = self.block_time[kernel].scaled(lanes);
            self.kernels[kernel].waits.push(WaitUse { role: role.to_owned(), on, time, out_of });
        }
        let mut kernels = self.kernels;
        let has_computed = |used: &KernelUse| used.matrix + used.vector + used.special > Time::ZERO;
        kernels.retain(|used| used.loaded > 0 || used.stored > 0 || has_computed(used));
        kernels.sort_by_key(|used| Reverse(used.elapsed));
        let [hbm_rate, l2_rate] =
            [model.memory.hbm, model.memory.l2_rate].map(|rate| Some(rate?.bytes_per_second));
        (!kernels.is_empty()).then_some(ChipUse { hbm_rate, l2_rate, kernels })
    }
}
