//! The orchestrator's own time on each task: what was recorded, less what a simulation adds back.

use crate::engine::Time;
use crate::error::Result;
use crate::formats::capture::run::HOST_BUILD_GRAPH;
use crate::model::Model;
use crate::trace::{OrchestratorWork, Source, Trace};
use crate::workload::OwnTime;

/// The orchestrator's own time on a task, and the task that it waited for first.
pub(super) type Orchestrated = (OwnTime, Option<u32>);

/// The orchestrator's part in each task, where it was recorded.
///
/// A simulated trace states each submit's overhead. A capture's is taken from `chip`, the built-in model.
pub(super) fn own_times(trace: &Trace, chip: &Model) -> Result<Vec<Option<Orchestrated>>> {
    if trace.origin.runtime.as_deref() == Some(HOST_BUILD_GRAPH) || trace.has_fixed_scheduler() {
        return Ok(vec![None; trace.tasks.len()]);
    }
    let profiler = match trace.origin.profiler_level.filter(|_| trace.origin.source == Source::Captured) {
        Some(level) => chip.set("profiler.level", &level.to_string())?.profiler.submit.mean,
        None => Time::ZERO,
    };
    let own = |OrchestratorWork { code, awaited, submit }, overhead: Time| {
        // The profiler writes a submit's record after its end stamp, so that time lies in the next gap.
        let whole = code + submit - overhead - profiler;
        let code = (code - profiler).min(whole);
        (OwnTime { code, submit: whole - code }, awaited)
    };
    let tasks = trace.orchestrator_work().into_iter().zip(&trace.tasks);
    Ok(tasks.map(|(work, task)| Some(own(work?, task.submit_overhead.unwrap_or_default()))).collect())
}
