//! The totals of a run. The simulator keeps them as it goes, so they need no trace.

use std::collections::BTreeMap;

use super::{CoreKind, Interval, Layout, PhaseKind, RINGS, RingLevel, Source, Trace};
use crate::engine::Time;

/// Times of threads and cores are summed over ranks; peaks are the highest on any rank.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Summary {
    pub layout: Layout,
    /// From the start of orchestration to the last completion.
    pub latency: Time,
    /// From the first kernel's start to the last one's end.
    pub makespan: Time,
    /// Kernels, dummies and allocations.
    pub tasks: u64,
    /// Runs of one block on one core.
    pub rows: u64,
    pub edges: u64,
    /// From the start of orchestration to its end, on the slowest rank.
    pub orchestration: Option<Time>,
    /// The orchestrator waiting for a tensor's producers.
    pub scalar_wait: Time,
    /// Scheduler threads doing anything but poll.
    pub scheduler_busy: Option<Time>,
    /// Kernel time, by [`CoreKind`].
    pub core_busy: [Time; 2],
    /// How many TMA copies were 1-D, and how many used a tensor map.
    pub tma_copies: [u64; 2],
    /// Empty where rings were not recorded.
    pub rings: Vec<RingUse>,
    /// None unless ranks communicate.
    pub traffic: Option<super::Traffic>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct RingUse {
    pub peak: RingLevel,
    pub limit: RingLevel,
    /// Back-pressure: the orchestrator waiting for room in this ring.
    pub stalled: Time,
}

impl Summary {
    pub fn of(trace: &Trace) -> Summary {
        let mut summary = Summary {
            layout: trace.layout.clone(),
            makespan: trace.makespan().unwrap_or_default().length(),
            tasks: trace.tasks.len() as u64,
            rows: trace.rows.len() as u64,
            edges: trace.edges.len() as u64,
            traffic: trace.traffic.clone(),
            rings: trace.ring_limits.iter().map(|&limit| RingUse { limit, ..RingUse::default() }).collect(),
            ..Summary::default()
        };
        summary.orchestration = orchestration(trace);
        let completions = trace.tasks.iter().filter_map(|task| task.completed);
        let finishes = trace.rows.iter().map(|row| row.finish.unwrap_or_default().max(row.end));
        summary.latency = completions.chain(finishes).max().unwrap_or_default();
        for row in &trace.rows {
            summary.core_busy[trace.layout.kind(row.core) as usize] += row.end - row.start;
        }
        for sample in &trace.ring_samples {
            if let Some(ring) = summary.rings.get_mut(usize::from(sample.ring)) {
                ring.peak = ring.peak.max(sample.level);
            }
        }
        let mut work = Vec::new();
        for phase in &trace.phases {
            let length = phase.end - phase.start;
            match (phase.thread, summary.rings.get_mut((phase.count as usize).min(RINGS - 1))) {
                (Some(thread), _) => work.push(((phase.rank, thread), phase.start, phase.end)),
                (None, Some(ring)) if phase.kind.is_ring_stall() => ring.stalled += length,
                (None, _) if phase.kind == PhaseKind::ScalarWait => summary.scalar_wait += length,
                (None, _) => {}
            }
        }
        summary.scheduler_busy = (!work.is_empty()).then(|| covered(work));
        summary
    }

    /// The share of the makespan that cores of this kind spent in kernels.
    pub fn utilisation(&self, kind: CoreKind) -> f64 {
        let cores = u64::from(self.layout.count(kind)) * u64::from(self.layout.ranks);
        self.core_busy[kind as usize].share_of(self.makespan) / cores.max(1) as f64
    }

    /// The orchestrator waiting for room in any ring.
    pub fn ring_stall(&self) -> Time {
        self.rings.iter().map(|ring| ring.stalled).sum()
    }
}

/// The slowest rank's time to submit its tasks. Captured ranks are launched apart, so each of several
/// counts from its own first submit.
fn orchestration(trace: &Trace) -> Option<Time> {
    let are_apart = trace.origin.source == Source::Captured && trace.layout.ranks > 1;
    let mut by_rank: BTreeMap<u32, Interval> = BTreeMap::new();
    for (rank, submit) in trace.tasks.iter().filter_map(|task| Some((task.rank, task.submit?))) {
        by_rank.entry(rank).and_modify(|all| *all = all.hull(submit)).or_insert(submit);
    }
    by_rank.into_values().map(|submits| if are_apart { submits.length() } else { submits.end }).max()
}

/// The time that spans cover on their lanes, counting a nested span once.
fn covered<L: Ord + Copy>(mut spans: Vec<(L, Time, Time)>) -> Time {
    spans.sort_unstable();
    let mut total = Time::ZERO;
    for lane in spans.chunk_by(|a, b| a.0 == b.0) {
        let mut reached = Time::ZERO;
        for &(_, start, end) in lane {
            total += end - start.max(reached);
            reached = reached.max(end);
        }
    }
    total
}
