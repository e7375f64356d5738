//! The orchestrator's costs, from the time between the ends of its submits.

use super::Fit;
use super::regression::{self, Estimate, Observation};
use super::timeline::Timeline;
use crate::engine::Time;
use crate::model::{RuntimeKind, Wiring};
use crate::trace::{BlockExecution, Task, TaskKind, Trace};

const KEYS: [&str; 4] = ["submit", "cold_submit", "edge", "alloc"];

const COLD: usize = 1;

type Gap = Observation<{ KEYS.len() }>;

pub(super) fn fit(timelines: &[Timeline], fit: &mut Fit) {
    let (mut gaps, mut openings, mut host) = (Vec::new(), Vec::new(), Vec::new());
    let pays_edges = fit.model().runtime.wiring == Wiring::Orchestrator;
    for timeline in timelines {
        let (opening, rest) = submits(timeline, pays_edges);
        if is_hosted(timeline.trace) {
            host.extend(rest.iter().map(|gap| gap.time));
        } else {
            openings.extend(opening);
            gaps.extend(rest);
        }
    }
    // The first submit runs cold code, whose extra time would be mistaken for a cost of its edges.
    let (cold, warm): (Vec<Gap>, Vec<Gap>) = gaps.into_iter().partition(|gap| gap.counts[COLD] > 0.0);
    for (key, estimate) in KEYS.into_iter().zip(regression::fit(&warm, fit.costs("orchestrator", KEYS))) {
        fit.measured(
            &format!("orchestrator.{key}"),
            estimate,
            "time between submits, against their producers",
        );
    }
    let mut usual = fit.costs("orchestrator", KEYS);
    usual[COLD] = 0.0;
    let expected = cold.iter().map(|gap| gap.expected(&usual)).sum::<f64>() / cold.len() as f64;
    let whole = regression::mean(&cold.iter().map(|gap| gap.time).collect::<Vec<_>>());
    let excess = whole.map(|whole| Estimate { value: whole.value - expected, ..whole });
    fit.measured(
        "orchestrator.cold_submit",
        excess,
        "time before each kernel's first submit, less the usual",
    );
    if fit.has("orchestrator.submit") || (pays_edges && fit.has("orchestrator.edge")) {
        fit.condition("orchestrator.tensor", 0, "a trace does not count tensors, so `submit` includes them");
    }
    fit.measured("host.submit", regression::mean(&host), "time between submits");
    let costs = fit.costs("orchestrator", KEYS);
    let excess: Vec<f64> = openings.iter().map(|opening| opening.time - opening.expected(&costs)).collect();
    fit.measured(
        "orchestrator.start",
        regression::few(&excess),
        "the first kernel's submit, less the usual costs",
    );
    start(timelines, fit);
}

fn is_hosted(trace: &Trace) -> bool {
    trace.origin.runtime == Some(RuntimeKind::HostBuildGraph.to_string())
}

/// All that led up to the end of the first kernel's submit, and the gap before each later end.
fn submits(timeline: &Timeline, pays_edges: bool) -> (Option<Gap>, Vec<Gap>) {
    let trace = timeline.trace;
    // Every rank pays the same costs, so the first is evidence enough.
    let rank = trace.tasks[0].rank;
    let zero = timeline.zero(rank);
    let stalls = trace.simpler.phases.iter().filter(|phase| phase.thread.is_none() && phase.rank == rank);
    let mut stalls: Vec<Time> = stalls.map(|phase| phase.end).collect();
    stalls.sort_unstable();
    let (mut opening, mut gaps) = (None, Vec::new());
    let (mut is_warm, mut counts) = (vec![false; trace.kernels.len()], [0.0; KEYS.len()]);
    let mut before = Some(zero);
    for (index, task) in trace.tasks.iter().enumerate().filter(|(_, task)| task.rank == rank) {
        let is_cold = !std::mem::replace(&mut is_warm[task.kernel as usize], true);
        let edges = if pays_edges { timeline.index.producers(index as u32).len() } else { 0 };
        let own = match task.kind {
            TaskKind::Allocation => [0.0, 0.0, 0.0, 1.0],
            _ => [1.0, f64::from(is_cold), edges as f64, 0.0],
        };
        counts.iter_mut().zip(own).for_each(|(count, own)| *count += own);
        let is_opening = before == Some(zero) && opening.is_none();
        if is_opening && task.kind != TaskKind::Kernel {
            continue;
        }
        let end = task.submit.map(|submit| submit.end);
        let is_stalled = |&(from, to): &(Time, Time)| {
            stalls.get(stalls.partition_point(|&end| end <= from)).is_some_and(|&end| end <= to)
        };
        let gap = before
            .zip(end)
            .filter(|span| !is_stalled(span))
            .map(|(from, to)| Gap { counts, time: (to - from).0 as f64 });
        if is_opening {
            opening = gap
        } else {
            gaps.extend(gap)
        }
        (before, counts) = (end, [0.0; KEYS.len()]);
    }
    (opening, gaps)
}

/// Fits when the schedulers began. A trace shows that only if a task was already waiting for them.
fn start(timelines: &[Timeline], fit: &mut Fit) {
    let model = fit.model();
    let (mut starts, mut held) = (Vec::new(), 0);
    for timeline in timelines.iter().filter(|timeline| !is_hosted(timeline.trace)) {
        let (trace, rank) = (timeline.trace, timeline.trace.tasks[0].rank);
        let zero = timeline.zero(rank);
        let submitted = |task: &Task| Some(task.submit?.end - zero);
        let dispatched = |row: &BlockExecution| Some(row.dispatch? - zero);
        let rows = timeline.runs.iter().filter(|run| run.rank == rank).map(|run| run.row);
        let Some(first) = rows.clone().filter_map(dispatched).min() else { continue };
        let mut batch: Vec<_> = rows.filter(|row| dispatched(row) == Some(first)).collect();
        // Two threads can publish at the same instant, and each paid only for its own rows.
        let thread = trace.layout.owner(batch[0].core);
        batch.retain(|row| trace.layout.owner(row.core) == thread);
        let Some(queued) = batch.iter().filter_map(|row| submitted(&trace.tasks[row.task as usize])).min()
        else {
            continue;
        };
        let batched = first - model.scheduler.batch.mean - model.scheduler.dispatch.mean * batch.len() as u64;
        // Where a scheduler wires tasks, that is its first work.
        let wired = timeline.wirings.iter().find(|(phase, _)| phase.rank == rank);
        let began = wired.map_or(batched, |(phase, _)| batched.min(phase.start - zero));
        let ended = trace
            .tasks
            .iter()
            .filter(|task| task.rank == rank)
            .filter_map(submitted)
            .max()
            .unwrap_or_default();
        if ended <= first && began - ended < ended.scaled(0.1) && queued < ended.scaled(0.5) {
            held += 1;
        } else {
            // If a thread took the first task at once, it may have started any time earlier, so this is
            // only a bound.
            starts.push(
                if began > queued.scaled(1.02) { began } else { began.min(model.scheduler.start.mean) }.0
                    as f64,
            );
        }
    }
    if held + starts.len() > 0 {
        let evidence = if held > starts.len() {
            "orchestration ended just before the first dispatch"
        } else {
            "the first dispatch did not wait for orchestration to end"
        };
        fit.condition("runtime.serial", held > starts.len(), evidence);
    }
    fit.measured(
        "scheduler.start",
        regression::few(&starts),
        "the start of orchestration to the first dispatch",
    );
}
