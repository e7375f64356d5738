//! From a device's events to a trace.

use super::plan::Plan;
use super::protocol::{Event, EventKind};
use crate::engine::Time;
use crate::engine::units::{count, counted};
use crate::trace::{BlockExecution, Diagnostic, Phase, PhaseKind, TaskKind, Trace, Transfer};
use crate::workload::Program;

/// Fills in the times of `trace`, which is the plan's.
pub(super) fn trace(plan: &Plan, mut trace: Trace, events: &[Event]) -> Trace {
    let events = events.iter().filter_map(|event| Some((EventKind::from_number(event.kind)?, event)));
    let zero = events.clone().map(|(_, event)| event.start).min().unwrap_or(0);
    let mut rows: Vec<(BlockExecution, bool)> = vec![Default::default(); plan.blocks.len()];
    let (workers, schedulers) = (plan.machine.workers, plan.machine.schedulers);
    for (kind, event) in events {
        let [start, end] = [event.start, event.end.max(event.start)].map(|stamp| Time::from_ns(stamp - zero));
        let (subject, actor) = (event.subject as usize, u32::from(event.actor));
        let (kind, count) = match kind {
            EventKind::Begin | EventKind::Stuck | EventKind::GaveUp => continue,
            EventKind::Moved => {
                trace.transfers.push(Transfer { start, end, ..plan.transfers[subject] });
                continue;
            }
            EventKind::Served => {
                (rows[subject].0.dispatch, rows[subject].0.finish) = (Some(start), Some(end));
                continue;
            }
            EventKind::Ran => {
                let task = plan.blocks[subject].task;
                let block = event.subject - plan.tasks[task as usize].first_block;
                rows[subject] = (
                    BlockExecution { task, block, core: actor % workers, start, end, ..rows[subject].0 },
                    true,
                );
                continue;
            }
            EventKind::Resolve => {
                trace.tasks[subject].completed = Some(start);
                (PhaseKind::Resolve, plan.tasks[subject].consumers)
            }
            EventKind::Complete => (PhaseKind::Complete, event.subject),
            EventKind::Dispatch => (PhaseKind::Dispatch, event.subject),
            EventKind::Dummy if trace.tasks[subject].kind == TaskKind::Kernel => (PhaseKind::AsyncPoll, 1),
            EventKind::Dummy => (PhaseKind::Dummy, 1),
            EventKind::Drain => (PhaseKind::Drain, event.subject),
        };
        let (rank, thread) = (actor / schedulers, Some((actor % schedulers) as u16));
        trace.simpler.phases.push(Phase { rank, thread, kind, start, end, count });
    }
    trace.rows = rows.into_iter().filter_map(|(row, ran)| ran.then_some(row)).collect();
    trace.simpler.phases.sort_by_key(|phase| (phase.rank, phase.thread, phase.start, phase.end));
    trace
}

/// Says so if a run lost much of its time to stalls that no step of the protocol explains.
pub(super) fn disturbance(trace: &Trace) -> Option<String> {
    const STALL: Time = Time::from_us(500);
    let makespan = trace.makespan()?;
    let mut rows: Vec<_> =
        trace.rows.iter().map(|row| ((trace.tasks[row.task as usize].rank, row.core), row)).collect();
    rows.sort_unstable_by_key(|&(core, row)| (core, row.start));
    let lost = |rows: &[((u32, u32), &BlockExecution)]| {
        let free = [makespan.start].into_iter().chain(rows.iter().map(|(_, row)| row.end));
        let waits = rows.iter().zip(free).flat_map(|((_, row), free)| {
            [
                row.start - free.max(row.dispatch.unwrap_or(row.start)),
                row.finish.unwrap_or(row.end).min(makespan.end) - row.end,
            ]
        });
        waits.filter(|&wait| wait > STALL).sum::<Time>()
    };
    let worst = rows.chunk_by(|a, b| a.0 == b.0).map(lost).max()?;
    (worst * 5 > makespan.length()).then(|| {
        format!(
            "a core stalled for {worst}, as when other programs share the device, so the times say little"
        )
    })
}

/// What is wrong with a run that did not complete every task.
pub(super) fn failure(
    program: &Program,
    plan: &Plan,
    trace: &Trace,
    events: &[Event],
    timeout: Time,
) -> Option<Diagnostic> {
    let mut unfinished = trace.tasks.iter().filter(|task| task.completed.is_none());
    let first = unfinished.next()?;
    let (left, all) = (1 + unfinished.count() as u64, counted(trace.tasks.len() as u64, "task"));
    let first = format!("{}({}) on rank {}", trace.kernel_name(first), first.label(), first.rank);
    let earliest = |kind: EventKind| {
        let event =
            events.iter().filter(|event| event.kind == kind as u16).min_by_key(|event| event.subject)?;
        let step = plan.steps[event.subject as usize]?;
        Some((format!("`{}` on rank {}", step.label, event.actor), program.places.describe(step.place)))
    };
    if let Some((step, place)) = earliest(EventKind::GaveUp) {
        let message = format!("{step} did not pass within its `timeout`");
        return Some(Diagnostic::error("wait_timeout", message).with("place", place));
    }
    let message = format!(
        "after {timeout} the device had not completed {} of {all}; the first is {first}",
        count(left)
    );
    let diagnostic = Diagnostic::error("device_timeout", message).with("unfinished", left);
    Some(match earliest(EventKind::Stuck) {
        Some((step, place)) => {
            let diagnostic =
                diagnostic.reworded(|message| format!("{message}, and {step} was still waiting"));
            diagnostic
                .with("place", place)
                .with("fix", "`tickmesh run` explains a hang; if there is none, raise --timeout")
        }
        None => diagnostic.with("fix", "raise --timeout"),
    })
}
