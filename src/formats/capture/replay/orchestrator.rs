//! The orchestrator's own time on each task: what was recorded, less what a simulation adds back.

use crate::engine::Time;
use crate::error::Result;
use crate::formats::capture::run::HOST_BUILD_GRAPH;
use crate::model::{Model, Override, builtin};
use crate::sim;
use crate::trace::{Source, Trace};
use crate::workload::program::DEFAULT_MODEL;
use crate::workload::{OwnTime, TaskGraph};

/// The orchestrator's own time on a task, and the task that it waited for first.
pub(super) type Orchestrated = (OwnTime, Option<u32>);

type Times = [Option<Orchestrated>];

/// The orchestrator's part in each task, where it was recorded. `build` makes a replay with given times.
pub(super) fn own_times(
    trace: &Trace,
    is_serial: bool,
    build: &dyn Fn(&Times) -> Result<TaskGraph>,
) -> Result<Vec<Option<Orchestrated>>> {
    if trace.origin.runtime.as_deref() == Some(HOST_BUILD_GRAPH) || trace.has_fixed_scheduler() {
        return Ok(vec![None; trace.tasks.len()]);
    }
    let work = trace.orchestrator_work().into_iter();
    let mut times: Vec<_> = work
        .map(|work| work.map(|work| (OwnTime { code: work.code, submit: work.submit }, work.awaited)))
        .collect();
    if trace.origin.source == Source::Captured && times.iter().any(Option::is_some) {
        let trial = trial_run(trace, &build(&times)?, is_serial)?;
        subtract_overheads(&mut times, trace, &trial);
    } else {
        subtract_overheads(&mut times, trace, trace);
    }
    Ok(times)
}

/// A capture does not say what contention and the profiler added to each submit, so a replay finds out.
///
/// It runs on the chip's base model, so that one capture is one workload on any model, and a model with
/// more contention shows more. Only whether the schedulers ran at all comes from a calibration.
fn trial_run(trace: &Trace, graph: &TaskGraph, is_serial: bool) -> Result<Trace> {
    let base = |chip: &str| format!("base/{chip}");
    let name = Some(base(&trace.origin.model)).filter(|name| builtin(name).is_some());
    let model = graph.model_with(
        Some(Model::load(&name.unwrap_or_else(|| base(DEFAULT_MODEL)))?),
        [Override::flag("runtime.serial", &is_serial.to_string())],
    )?;
    let options = sim::Options { partial_trace: Some(usize::MAX), skip_advice: true, ..Default::default() };
    Ok(sim::run(&graph.compile(&model)?, &model, &options)?.trace.unwrap_or_default())
}

/// Takes out of each task's time the overhead that it has in `simulated`, whose ranks have the same tasks.
/// What one task is too short to give comes out of the next, so that the sum is right.
fn subtract_overheads(times: &mut Times, trace: &Trace, simulated: &Trace) {
    let mut overheads = vec![Vec::new(); trace.layout.ranks as usize];
    for task in simulated.tasks.iter().rev() {
        overheads[task.rank as usize].push(task.submit_overhead.unwrap_or_default());
    }
    let mut owed = vec![Time::ZERO; overheads.len()];
    for (task, time) in trace.tasks.iter().zip(times) {
        let overhead = overheads[task.rank as usize].pop().unwrap_or_default();
        let Some((OwnTime { code, submit }, _)) = time else { continue };
        let owed = &mut owed[task.rank as usize];
        *owed += overhead;
        for part in [submit, code] {
            (*part, *owed) = (*part - *owed, *owed - *part);
        }
    }
}
