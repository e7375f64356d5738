//! From a device's events to a trace.

use super::plan::Plan;
use super::protocol::{Event, EventKind};
use crate::engine::Time;
use crate::engine::units::{count, counted};
use crate::trace::{Diagnostic, Phase, PhaseKind, Row, Trace};

/// Fills in the times of `trace`, which is the plan's.
pub(super) fn trace(plan: &Plan, mut trace: Trace, events: &[Event]) -> Trace {
    let events = events.iter().filter_map(|event| Some((EventKind::from_number(event.kind)?, event)));
    let zero = events.clone().map(|(_, event)| event.start).min().unwrap_or(0);
    let mut rows: Vec<(Row, bool)> = vec![Default::default(); plan.blocks.len()];
    let (workers, schedulers) = (plan.machine.workers, plan.machine.schedulers);
    for (kind, event) in events {
        let [start, end] = [event.start, event.end.max(event.start)].map(|stamp| Time::from_ns(stamp - zero));
        let (subject, actor) = (event.subject as usize, u32::from(event.actor));
        let (kind, count) = match kind {
            EventKind::Begin => continue,
            EventKind::Served => {
                (rows[subject].0.dispatch, rows[subject].0.finish) = (Some(start), Some(end));
                continue;
            }
            EventKind::Ran => {
                let task = plan.blocks[subject].task;
                let block = event.subject - plan.tasks[task as usize].first_block;
                rows[subject] =
                    (Row { task, block, core: actor % workers, start, end, ..rows[subject].0 }, true);
                continue;
            }
            EventKind::Resolve => {
                trace.tasks[subject].completed = Some(start);
                (PhaseKind::Resolve, plan.tasks[subject].consumers)
            }
            EventKind::Complete => (PhaseKind::Complete, event.subject),
            EventKind::Dispatch => (PhaseKind::Dispatch, event.subject),
            EventKind::Dummy => (PhaseKind::Dummy, event.subject),
            EventKind::Drain => (PhaseKind::Drain, event.subject),
        };
        let (rank, thread) = (actor / schedulers, Some((actor % schedulers) as u16));
        trace.phases.push(Phase { rank, thread, kind, start, end, count });
    }
    trace.rows = rows.into_iter().filter_map(|(row, ran)| ran.then_some(row)).collect();
    trace
}

/// What is wrong with a run that did not complete every task.
pub(super) fn timeout(trace: &Trace, timeout: Time) -> Option<Diagnostic> {
    let mut unfinished = trace.tasks.iter().filter(|task| task.completed.is_none());
    let first = unfinished.next()?;
    let (left, all) = (1 + unfinished.count() as u64, counted(trace.tasks.len() as u64, "task"));
    let name = format!("{}({}) on rank {}", trace.kernel_name(first), first.label(), first.rank);
    let message =
        format!("after {timeout} the device had not completed {} of {all}; the first is {name}", count(left));
    Some(Diagnostic::error("device_timeout", message).with("unfinished", left).with("fix", "raise --timeout"))
}
