//! How far replays are from a recorded run.
//!
//! Matching makespans alone lets one error hide another. So a replay must also match each task's
//! wait after its producers, its span, and the schedulers' busy time where that is recorded.

use super::timeline::Timeline;
use crate::analysis::validate::first_starts;
use crate::trace::{Summary, Task};

/// A task's wait or span that is off by this share costs about half a unit, as do such a makespan and
/// such a busy time.
const TASK_MISS: f64 = 0.3;
const MAKESPAN_MISS: f64 = 0.015;
const BUSY_MISS: f64 = 0.05;
/// The tasks of one run are far from independent, so a long run counts as this many times.
const MOST_TIMES: f64 = 64.0;

/// A run's makespan, and each task's wait after its producers and its span, in picoseconds.
pub(super) struct Profile {
    makespan: f64,
    scheduler_busy: Option<f64>,
    times: Vec<f64>,
    pub rows: usize,
}

impl Profile {
    /// Tasks that `is_recorded` refuses are left out, so that a replay lines up with its run.
    pub fn of(timeline: &Timeline, is_recorded: &dyn Fn(&Task) -> bool) -> Profile {
        let whole = timeline.trace.makespan().unwrap_or_default();
        let (tasks, spans) = (&timeline.trace.tasks, timeline.trace.task_spans());
        let began = first_starts(timeline.trace, is_recorded);
        // A simulation lists the tasks of its ranks as they come, so two runs agree only rank by rank.
        let mut order: Vec<usize> = (0..tasks.len()).filter(|&task| is_recorded(&tasks[task])).collect();
        order.sort_by_key(|&task| tasks[task].rank);
        let mut times = Vec::new();
        for task in order {
            let Some(span) = spans[task] else { continue };
            let ready = timeline.ended[task].unwrap_or(began[tasks[task].rank as usize]);
            times.extend([span.start - ready, span.length()].map(|time| time.0 as f64));
        }
        let scheduler_busy = Summary::of(timeline.trace).scheduler_busy.map(|time| time.0 as f64);
        Profile { makespan: whole.length().0 as f64, scheduler_busy, times, rows: timeline.runs.len() }
    }

    pub fn tasks(&self) -> usize {
        self.times.len() / 2
    }
}

/// How far replays are from a recording, in units of a negative log-likelihood.
#[derive(Clone, Copy, Default)]
pub(super) struct Mismatch {
    pub tasks: f64,
    pub makespan: f64,
}

impl Mismatch {
    pub fn total(self) -> f64 {
        self.tasks + self.makespan
    }
}

/// Compares the mean of `replays`. `cushion` is added to both sides of each ratio.
pub(super) fn between(replays: &[Profile], measured: &Profile, cushion: f64) -> Mismatch {
    let mean = |time: &dyn Fn(&Profile) -> f64| replays.iter().map(time).sum::<f64>() / replays.len() as f64;
    let square = |predicted: f64, measured: f64, unit: f64| {
        let miss = libm::log((predicted + cushion) / (measured + cushion)) / unit;
        miss * miss / 2.0
    };
    // The logarithm keeps the loss small for a task that merely took another's turn in a queue.
    let task = |(index, &time): (usize, &f64)| {
        libm::log1p(square(
            mean(&|replay| replay.times.get(index).copied().unwrap_or_default()),
            time,
            TASK_MISS,
        ))
    };
    let weight = (MOST_TIMES / measured.times.len() as f64).min(1.0);
    let busy = |time: f64| square(mean(&|replay| replay.scheduler_busy.unwrap_or_default()), time, BUSY_MISS);
    Mismatch {
        tasks: measured.times.iter().enumerate().map(task).sum::<f64>() * weight
            + measured.scheduler_busy.map_or(0.0, busy),
        makespan: square(mean(&|replay| replay.makespan), measured.makespan, MAKESPAN_MISS),
    }
}
