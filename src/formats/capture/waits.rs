//! The orchestrator's waits, which a capture does not record, inferred from its timestamps.
//!
//! Cold code and page faults also make a step slow. So a slow step counts as a wait only if it is far
//! longer than the usual, and ends just after something that could have held it up.

use crate::engine::Time;
use crate::engine::units::counted;
use crate::trace::{Interval, Phase, PhaseKind, RINGS, Trace};

/// A wait makes its step at least this many times as long as the median.
const UNUSUAL: u64 = 10;
/// Cold code has taken 16 us between two submits in the captures that we have.
const SHORTEST_PAUSE: Time = Time::from_us(20);
/// From the finish stamp of an awaited task to the next submit. The captures that we have show about 1.4 us.
const RESUMING: [Time; 2] = [Time::from_ns(200), Time::from_us(3)];
const SHORTEST_STALL: Time = Time::from_us(5);
/// A scheduler drops its holds only on an idle pass, so room comes some time after the finish stamp.
const RECLAIMING: Time = Time::from_us(10);

/// Adds the waits to the trace of one chip's run, with a note that they are inferred.
pub(super) fn infer(trace: &mut Trace) {
    let submits: Vec<(usize, Interval)> =
        trace.tasks.iter().enumerate().filter_map(|(index, task)| Some((index, task.submit?))).collect();
    let (pauses, stalls) = (pauses(trace, &submits), stalls(trace, &submits));
    if let Some(&(_, task)) = pauses.first() {
        let task = &trace.tasks[task];
        let what = match pauses.len() {
            1 => "the result of".to_owned(),
            count => format!("{count} results, the first of"),
        };
        trace.notes.push(format!(
            "inferred from the timestamps: the orchestrator waited for {what} {} (`{}`), and so does a replay",
            task.label(),
            trace.kernel_name(task)
        ));
    }
    if !stalls.is_empty() {
        trace.notes.push(format!(
            "inferred from the timestamps: {} stalled on a full ring, for {} in all. A replay leaves that time \
             out, and stalls only if its own rings fill",
            counted(stalls.len() as u64, "submit"),
            stalls.iter().map(|stall| stall.end - stall.start).sum::<Time>()
        ));
    }
    trace.simpler.phases.extend(pauses.into_iter().map(|(pause, _)| pause).chain(stalls));
}

fn wait(kind: PhaseKind, start: Time, end: Time, ring: usize) -> Phase {
    Phase { rank: 0, thread: None, kind, start, end, count: ring as u32 }
}

fn median(times: impl Iterator<Item = Time>) -> Time {
    let mut times: Vec<Time> = times.collect();
    let middle = times.len() / 2;
    if times.is_empty() { Time::ZERO } else { *times.select_nth_unstable(middle).1 }
}

/// The gaps between submits that are waits for a result, each with the task that gave it.
fn pauses(trace: &Trace, submits: &[(usize, Interval)]) -> Vec<(Phase, usize)> {
    let gaps = || {
        submits.windows(2).map(|pair| (pair[1].0, Interval { start: pair[0].1.end, end: pair[1].1.start }))
    };
    let shortest = SHORTEST_PAUSE.max(median(gaps().map(|(_, gap)| gap.length())) * UNUSUAL);
    let long: Vec<_> = gaps().filter(|(_, gap)| gap.length() >= shortest).collect();
    if long.is_empty() {
        return Vec::new();
    }
    let tasks = trace.tasks.iter().enumerate();
    let mut completions: Vec<(Time, usize)> =
        tasks.filter_map(|(index, task)| Some((task.completed?, index))).collect();
    completions.sort_unstable();
    let pause = |(next, gap): (usize, Interval)| {
        let done = &completions[..completions.partition_point(|&(at, _)| at + RESUMING[0] <= gap.end)];
        let mut recent = done.iter().rev().take_while(|&&(at, _)| at + RESUMING[1] >= gap.end);
        let &(at, task) = recent.find(|&&(_, task)| task < next)?;
        Some((wait(PhaseKind::ScalarWait, gap.start, at, 0), task))
    };
    long.into_iter().filter_map(pause).collect()
}

/// The parts of submits that are waits for room in a ring.
fn stalls(trace: &Trace, submits: &[(usize, Interval)]) -> Vec<Phase> {
    let usual = median(submits.iter().map(|(_, submit)| submit.length()));
    let shortest = SHORTEST_STALL.max(usual * UNUSUAL);
    if submits.iter().all(|(_, submit)| submit.length() < shortest) {
        return Vec::new();
    }
    let mut unheld: Vec<Time> = trace.tasks.iter().map(|task| task.completed.unwrap_or_default()).collect();
    for edge in trace.edges.iter().filter(|edge| !edge.wait_only) {
        let done = trace.tasks[edge.to as usize].completed.unwrap_or_default();
        unheld[edge.from as usize] = unheld[edge.from as usize].max(done);
    }
    // For each ring's tasks so far, the earliest that they could retire, which they do in order.
    let mut retired: [Vec<Time>; RINGS] = Default::default();
    let (mut is_warm, mut stalls) = (vec![false; trace.kernels.len()], Vec::new());
    for (task, unheld) in trace.tasks.iter().zip(unheld) {
        let is_cold = !std::mem::replace(&mut is_warm[task.kernel as usize], true);
        // Ring 0 frees nothing before orchestration ends.
        let ring = (task.id >> 32) as usize;
        let Some(retired) = retired.get_mut(ring).filter(|_| ring > 0) else { continue };
        if let Some(submit) = task.submit.filter(|submit| submit.length() >= shortest && !is_cold) {
            let gone = |by: Time| retired.partition_point(|&at| at <= by);
            let (before, after) = (gone(submit.start), gone(submit.end));
            if after > before && retired[after - 1] + RECLAIMING >= submit.end {
                // One slot of a window always stays free.
                let is_full = (retired.len() - before + 1).is_power_of_two();
                let kind = if is_full { PhaseKind::WindowStall } else { PhaseKind::HeapStall };
                stalls.push(wait(kind, submit.start, submit.end - usual, ring));
            }
        }
        retired.push(unheld.max(retired.last().copied().unwrap_or_default()));
    }
    stalls
}
