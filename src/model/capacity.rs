//! The runtime's sizes, which diagnoses and `size-rings` treat alike.

use std::ops::RangeInclusive;

use super::Model;
use crate::engine::units;
use crate::trace::RINGS;

/// Something that the runtime has a fixed amount of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Capacity {
    TaskWindow,
    Heap,
    DepPool,
    SpillPool,
    TensorMap,
    ReadyQueue,
    WaitList,
}

impl Capacity {
    pub const ALL: [Capacity; 7] = [
        Capacity::TaskWindow,
        Capacity::Heap,
        Capacity::DepPool,
        Capacity::SpillPool,
        Capacity::TensorMap,
        Capacity::ReadyQueue,
        Capacity::WaitList,
    ];

    /// Its model key.
    pub fn key(self) -> &'static str {
        match self {
            Capacity::TaskWindow => "rings.task_window",
            Capacity::Heap => "rings.heap",
            Capacity::DepPool => "rings.dep_pool",
            Capacity::SpillPool => "rings.spill_pool",
            Capacity::TensorMap => "rings.tensor_map",
            Capacity::ReadyQueue => "rings.ready_queue",
            Capacity::WaitList => "rings.wait_list",
        }
    }

    /// Its name in JSON results.
    pub fn name(self) -> &'static str {
        self.key().trim_start_matches("rings.")
    }

    /// Its name in a sentence.
    pub fn noun(self) -> &'static str {
        match self {
            Capacity::TaskWindow => "task window",
            Capacity::Heap => "heap",
            Capacity::DepPool => "dependency pool",
            Capacity::SpillPool => "spill pool",
            Capacity::TensorMap => "tensor map",
            Capacity::ReadyQueue => "ready queue",
            Capacity::WaitList => "wait list",
        }
    }

    /// Whether each ring has its own. One that the rings share has the same size listed for each.
    pub fn is_per_ring(self) -> bool {
        matches!(self, Capacity::TaskWindow | Capacity::Heap | Capacity::DepPool | Capacity::SpillPool)
    }

    /// The sizes that a model can state.
    pub fn range(self) -> RangeInclusive<u64> {
        match self {
            Capacity::TaskWindow => 4..=1 << 30,
            Capacity::Heap => 1024..=1 << 50,
            Capacity::WaitList => 1..=1 << 20,
            _ => 1..=1 << 30,
        }
    }

    /// A size for people to read, which may be rounded.
    pub fn amount(self, size: u64) -> String {
        if self == Capacity::Heap { units::size(size) } else { units::count(size) }
    }

    /// The exact value of its key that gives these sizes.
    pub fn value(self, sizes: [u64; RINGS]) -> String {
        let text =
            |size: u64| if self == Capacity::Heap { units::exact_size(size) } else { size.to_string() };
        if self.is_per_ring() { sizes.map(text).join(",") } else { text(sizes[0]) }
    }
}

impl Model {
    /// The size of a capacity in each ring.
    pub(crate) fn sizes(&self, capacity: Capacity) -> [u64; RINGS] {
        let rings = &self.rings;
        match capacity {
            Capacity::TaskWindow => rings.task_window.map(u64::from),
            Capacity::Heap => rings.heap,
            Capacity::DepPool => rings.dep_pool.map(u64::from),
            Capacity::SpillPool => rings.spill_pool.unwrap_or(rings.dep_pool).map(u64::from),
            Capacity::TensorMap => [rings.tensor_map.into(); RINGS],
            Capacity::ReadyQueue => [rings.ready_queue.into(); RINGS],
            Capacity::WaitList => [rings.wait_list.into(); RINGS],
        }
    }
}
