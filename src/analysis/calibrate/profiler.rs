//! Telling the profiler's costs from the runtime's.
//!
//! At one level, each of the profiler's costs always comes with one of the runtime's, and the data give
//! only their sum. The profiler's then keeps its base value, and the runtime's is the rest.

use super::Fit;
use super::timeline::Timeline;
use crate::engine::Time;
use crate::model::PROFILER_COSTS;

pub(super) const EVIDENCE: &str = "the difference between runs with and without it";

/// The level from which a key is paid. That is 0 for all but the profiler's.
fn first_level(key: &str) -> u32 {
    PROFILER_COSTS.iter().find(|(name, _)| *name == key).map_or(0, |&(_, level)| level)
}

fn level(timeline: &Timeline) -> u32 {
    timeline.trace.origin.profiler_level.unwrap_or(0)
}

/// 1 if the run paid this cost, and otherwise 0.
pub(super) fn count(timeline: &Timeline, key: &str) -> f64 {
    f64::from(level(timeline) >= first_level(key))
}

/// Whether the runs could show a cost apart from the others. For one of the profiler's, some must have
/// paid it and some not. Two captures differ by more than such a cost anyway, so each side needs several.
pub(super) fn can_tell(timelines: &[Timeline], key: &str) -> bool {
    let has_enough = |pays: bool| {
        let side = timelines.iter().filter(|timeline| (level(timeline) >= first_level(key)) == pays);
        side.map(|timeline| if timeline.is_capture { 1 } else { 2 }).sum::<u32>() >= 2
    };
    first_level(key) == 0 || (has_enough(true) && has_enough(false))
}

/// Records the runs' level. Returns the profiler's costs that they paid and that were not fitted.
pub(super) fn conclude(timelines: &[Timeline], fit: &mut Fit) -> Vec<&'static str> {
    let highest = timelines.iter().map(level).max().unwrap_or(0);
    if fit.base.has_profiler_costs() || highest > 0 {
        fit.condition("profiler.fitted_level", highest, "the highest level of the runs");
    }
    let paid = PROFILER_COSTS.into_iter().filter(|&(_, level)| level <= highest).map(|(key, _)| key);
    paid.filter(|key| !fit.has(key) && fit.base.cost(key) > Some(Time::ZERO)).collect()
}
