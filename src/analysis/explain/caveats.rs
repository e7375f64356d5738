//! What a trace did not record, and where that time went instead.

use super::{Cause, Segment};
use crate::trace::{Interval, IntervalSet, Source, TraceIndex};

/// A smaller share of the latency would not change what a reader concludes.
const NOTABLE: f64 = 0.05;

pub(super) fn caveats(index: &TraceIndex, path: &[Segment]) -> Vec<&'static str> {
    let trace = index.trace;
    let lacking = [
        (
            trace.tasks.iter().all(|task| task.submit.is_none()),
            "submits were not recorded, so a late submit counts as scheduler delay",
        ),
        (
            trace.rows.iter().all(|row| row.dispatch.is_none()),
            "dispatches were not recorded, so time stranded in a pending slot counts as waiting for a core",
        ),
        (
            // The first scope is the program's own, which runs once a round.
            trace.simpler.rounds.is_empty()
                && trace.simpler.scopes.first().is_some_and(|program| program.runs > 1),
            "rounds were not recorded, so every round but the last counts as orchestration",
        ),
        (
            trace.layout.ranks > 1 && trace.origin.source != Source::Simulated && trace.transfers.is_empty(),
            "communication was not recorded, so a kernel's waits for other ranks count as kernel time",
        ),
        (
            trace.traffic.is_some() && trace.notes.iter().any(|note| note.contains("recorded only up to")),
            "the run is too long for all its communication to be recorded, so the rest counts as kernel time",
        ),
        (
            trace.origin.source == Source::Captured && may_hide_a_wait(index, path),
            "much of the orchestration is one gap between submits, in which tasks completed. It may be a wait for a kernel's result, which was not recorded",
        ),
    ];
    lacking
        .into_iter()
        .filter(|(lacks, _)| *lacks && !trace.rows.is_empty())
        .map(|(_, caveat)| caveat)
        .chain(lacks_a_launch(index, path).then_some(NO_LAUNCH))
        .collect()
}

const NO_LAUNCH: &str =
    "the path starts at work whose launch was not recorded, so the time before it counts as dispatch delay";

fn lacks_a_launch(index: &TraceIndex, path: &[Segment]) -> bool {
    path.first().is_some_and(|first| {
        let is_on_track = index.execution(first.task).is_some();
        is_on_track && first.cause == Cause::Scheduler && index.producers(first.task).is_empty()
    })
}

/// Whether the path blames the orchestrator for a long gap between submits that a kernel could have ended.
fn may_hide_a_wait(index: &TraceIndex, path: &[Segment]) -> bool {
    let (trace, Some(last)) = (index.trace, path.last()) else { return false };
    let orchestration = path.iter().filter(|segment| segment.cause == Cause::Orchestration);
    let blamed = IntervalSet::union(orchestration.map(|segment| segment.interval));
    let mut previous_ends = vec![None; trace.layout.ranks as usize];
    for task in &trace.tasks {
        let Some(submit) = task.submit else { continue };
        let Some(start) = previous_ends[task.rank as usize].replace(submit.end) else { continue };
        let gap = Interval { start, end: submit.start };
        if blamed.overlap(gap).share_of(last.interval.end) < NOTABLE {
            continue;
        }
        let mut completions =
            trace.tasks.iter().zip(&index.known).filter(|(other, _)| other.rank == task.rank);
        if completions.any(|(_, known)| known.is_some_and(|known| gap.start < known && known <= gap.end)) {
            return true;
        }
    }
    false
}
