//! How well a model's evidence fits a workload: whether it runs on the set-up that the costs were fitted on.
//!
//! This only widens ranges. It changes no prediction, so a replay stays blind.

use crate::model::{ASSUMED_TIME, Basis, Model, SetUp};
use crate::trace::{BlockExecution, Trace};

/// A kernel of a recorded graph that nobody gave a time lies within this factor of the default.
const DEFAULT_TIME: f64 = 10.0;

/// Only so many of a recording's rows are searched for one that waited in a pending slot.
const SEARCHED_ROWS: usize = 4096;
/// If this many rows followed another on their core and none waited, the run had no pending slots.
const TELLING_ROWS: usize = 100;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Footing {
    pub set_up: SetUp,
    /// An assumed kernel time lies within this factor of its value, either way.
    pub kernel_factor: f64,
}

/// What a recording shows of its set-up, besides what a replay sets in the model.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RecordedSetUp {
    is_timed: bool,
    /// Whether it used pending slots, if it shows that. The PMU turns them off.
    has_pending_slots: Option<bool>,
}

impl RecordedSetUp {
    pub fn of(trace: &Trace) -> RecordedSetUp {
        let stamped = |row: &&BlockExecution| row.dispatch.is_some() && row.finish.is_some();
        let core = |row: &BlockExecution| (trace.tasks[row.task as usize].rank, row.core);
        let mut rows: Vec<_> = trace.rows.iter().take(SEARCHED_ROWS).filter(stamped).collect();
        rows.sort_unstable_by_key(|row| (core(row), row.start));
        let followers = || rows.windows(2).filter(|pair| core(pair[0]) == core(pair[1]));
        let has_waited = followers().any(|pair| pair[1].dispatch < pair[0].finish);
        RecordedSetUp {
            is_timed: !trace.origin.is_untimed,
            has_pending_slots: (has_waited || followers().count() >= TELLING_ROWS).then_some(has_waited),
        }
    }
}

impl Footing {
    /// `model` has the workload's own settings, such as a recording's profiler level.
    pub fn of(model: &Model, recorded: Option<RecordedSetUp>) -> Footing {
        let kernel_factor = if recorded.is_some() { DEFAULT_TIME } else { ASSUMED_TIME };
        Footing { set_up: set_up(model, recorded.filter(|recorded| recorded.is_timed)), kernel_factor }
    }
}

fn set_up(model: &Model, recorded: Option<RecordedSetUp>) -> SetUp {
    let is_users = model.is_calibrated_by_user();
    let fitted = model.filed_entry("runtime.pending_slot");
    let fitted = fitted.filter(|entry| entry.basis == Basis::Measured && entry.is_built_in != is_users);
    let slots =
        fitted.and_then(|entry| entry.value.as_bool()).zip(recorded.and_then(|run| run.has_pending_slots));
    if slots.is_some_and(|(fitted, seen)| fitted != seen) {
        SetUp::Other
    } else if model.is_calibrated() && (is_users || recorded.is_some()) && model.is_profiled_as_fitted() {
        SetUp::Same
    } else {
        SetUp::Unknown
    }
}
