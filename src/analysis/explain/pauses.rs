//! When each rank's orchestrator was waiting, and for what.

use crate::engine::Time;
use crate::trace::{Interval, PhaseKind, TraceIndex};

#[derive(Clone, Copy)]
pub(super) struct Pause {
    pub interval: Interval,
    pub awaits: Awaits,
}

#[derive(Clone, Copy)]
pub(super) enum Awaits {
    /// Room in a ring.
    Room,
    /// A tensor's producers, or the whole of a round. This task was the last to be done, if any was.
    Task(Option<u32>),
}

/// By rank, in time order.
pub(super) fn pauses(index: &TraceIndex) -> Vec<Vec<Pause>> {
    let trace = index.trace;
    let ranks = trace.layout.ranks as usize;
    let mut completions: Vec<Vec<(Time, u32)>> = vec![Vec::new(); ranks];
    let mut last_of_round: Vec<Option<(Time, u32)>> = vec![None; trace.simpler.rounds.len()];
    for (number, task) in (0..).zip(&trace.tasks) {
        let Some(known) = index.known[number as usize] else { continue };
        completions[task.rank as usize].push((known, number));
        if let Some(round) = index.round_of(number) {
            last_of_round[round] = last_of_round[round].max(Some((known, number)));
        }
    }
    completions.iter_mut().for_each(|rank| rank.sort_unstable());

    let mut pauses = vec![Vec::new(); ranks];
    for phase in &trace.simpler.phases {
        let interval = Interval { start: phase.start, end: phase.end };
        let awaits = match phase.kind {
            PhaseKind::ScalarWait => Awaits::Task(last_within(&completions[phase.rank as usize], interval)),
            kind if kind.is_ring_stall() => Awaits::Room,
            _ => continue,
        };
        pauses[phase.rank as usize].push(Pause { interval, awaits });
    }
    for (round, last) in trace.simpler.rounds.iter().zip(last_of_round) {
        if let Some((end, task)) = last.filter(|&(end, _)| end > round.orchestrated) {
            let interval = Interval { start: round.orchestrated, end };
            pauses[round.rank as usize].push(Pause { interval, awaits: Awaits::Task(Some(task)) });
        }
    }
    pauses.iter_mut().for_each(|rank| rank.sort_by_key(|pause| pause.interval.start));
    pauses
}

fn last_within(completions: &[(Time, u32)], window: Interval) -> Option<u32> {
    let done = completions.partition_point(|&(known, _)| known <= window.end);
    let &(known, task) = completions[..done].last()?;
    (known > window.start).then_some(task)
}
