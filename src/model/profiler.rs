//! The Ascend profiler: its level, and what each level adds to the runtime's own costs.

use super::key::{Reader, section};
use super::setting::Cost;
use super::{Key, Model};
use crate::engine::Time;
use crate::error::Result;

section! {
    ProfilerKeys "profiler" {
        /// 0 is off, 1 times kernels, 2 adds dispatches and finishes, 3 scheduler phases, and 4 submits.
        level: u32 [0..=4] = 0,
        /// The level of the runs that `calibrate` fitted the model to. Their profiler's costs were taken out.
        fitted_level: Option<u32> [0..=4],
        /// From level 1: a core reads the counter and reserves a record before each kernel.
        start: Cost = 0,
        /// From level 1: a core writes that record back after the kernel, before it takes the next.
        record: Cost = 0,
        /// From level 2: a scheduler stamps and records each finished block.
        finish: Cost = 0,
        /// From level 3: a scheduler samples the queues and records one phase.
        phase: Cost = 0,
        /// At level 4: the orchestrator stamps and records one submit.
        submit: Cost = 0,
    }
}

/// Each of the profiler's costs, with the lowest level that pays it.
pub(crate) const PROFILER_COSTS: [(&str, u32); 5] = [
    ("profiler.start", 1),
    ("profiler.record", 1),
    ("profiler.finish", 2),
    ("profiler.phase", 3),
    ("profiler.submit", 4),
];

/// What a run pays for the profiler. The costs of the levels above its own are zero.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Profiler {
    pub level: u32,
    pub fitted_level: Option<u32>,
    pub start: Cost,
    pub record: Cost,
    pub finish: Cost,
    pub phase: Cost,
    pub submit: Cost,
}

impl Profiler {
    pub(super) const KEYS: &[Key] = ProfilerKeys::KEYS;

    pub(super) fn read(reader: &Reader) -> Result<Profiler> {
        let keys = ProfilerKeys::read(reader)?;
        let level = keys.level;
        let costs = [keys.start, keys.record, keys.finish, keys.phase, keys.submit];
        let [start, record, finish, phase, submit] = std::array::from_fn(|index| {
            let is_paid = level >= PROFILER_COSTS[index].1;
            if is_paid { costs[index] } else { Cost { mean: Time::ZERO, ..costs[index] } }
        });
        Ok(Profiler { level, fitted_level: keys.fitted_level, start, record, finish, phase, submit })
    }

    /// Whether the schedulers' phases are recorded, which also decides what counts as their busy time.
    pub fn records_phases(&self) -> bool {
        self.level >= 3
    }
}

impl Model {
    /// Whether the profiler's level can change anything.
    pub(crate) fn has_profiler_costs(&self) -> bool {
        PROFILER_COSTS.iter().any(|(key, _)| self.cost(key).is_some_and(|time| time > Time::ZERO))
    }
}
