//! The totals of a run. The simulator adds them up as it goes, so they need no trace.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{
    ContentionWaits, CoreKind, Interval, IntervalSet, Layout, Phase, PhaseKind, RingLevel, Source, SpanKind,
    Trace, TrackKind, Traffic,
};
use crate::engine::Time;

/// Times of threads and cores are summed over ranks; peaks are the highest on any rank.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Summary {
    pub layout: Layout,
    /// As [`Trace::has_fixed_scheduler`]. Any rings then stand only for a launch queue, and are not shown.
    pub fixed_scheduler: bool,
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
    /// The orchestrator waiting for room in any ring.
    stalled: Time,
    /// Scheduler threads doing anything but poll. From profiler level 3, all of a sweep that finds a finish counts.
    pub scheduler_busy: Option<Time>,
    /// The part of that, and of the orchestration, that went on waiting for one another.
    pub contention: ContentionWaits,
    /// Kernel time, by [`CoreKind`].
    pub core_busy: [Time; 2],
    /// The tracks that run tasks.
    pub tracks: BTreeMap<TrackKind, TrackUse>,
    /// How many TMA copies were 1-D, and how many used a tensor map.
    pub tma_copies: [u64; 2],
    /// Empty where rings were not recorded.
    pub rings: Vec<RingUse>,
    /// None unless ranks communicate.
    pub traffic: Option<Traffic>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct RingUse {
    pub peak: RingLevel,
    pub limit: RingLevel,
    /// Back-pressure: the orchestrator waiting for room in this ring.
    pub stalled: Time,
}

/// All the tracks of one kind, on all ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct TrackUse {
    pub count: u64,
    /// The time of their executions, other than waits.
    pub busy: Time,
}

/// A [`Summary`] in the making. The recorder feeds it during a run, and [`Summary::of`] from a trace.
pub(crate) struct Totals {
    summary: Summary,
    /// From the first start to the last end of work on a device. It is empty until there is some.
    device_work: Interval,
}

impl Totals {
    pub fn new(layout: Layout, fixed_scheduler: bool) -> Totals {
        let summary = Summary { layout, fixed_scheduler, ..Summary::default() };
        Totals { summary, device_work: Interval { start: Time::NEVER, end: Time::ZERO } }
    }

    pub fn tasks(&self) -> u64 {
        self.summary.tasks
    }

    pub fn device_work(&self) -> Interval {
        self.device_work
    }

    pub fn add_tasks(&mut self, count: u64) {
        self.summary.tasks += count;
    }

    pub fn add_edges(&mut self, count: u64) {
        self.summary.edges += count;
    }

    #[inline]
    pub fn add_block(&mut self, kind: CoreKind, time: Interval) {
        self.summary.rows += 1;
        self.summary.core_busy[kind as usize] += time.length();
        self.device_work = self.device_work.hull(time);
    }

    pub fn add_track(&mut self, kind: TrackKind) {
        if matches!(kind, TrackKind::HostThread | TrackKind::Stream | TrackKind::Core) {
            self.summary.tracks.entry(kind).or_default().count += 1;
        }
    }

    pub fn add_execution(&mut self, track: TrackKind, kind: SpanKind, time: Interval) {
        if kind != SpanKind::Wait {
            self.summary.tracks.entry(track).or_default().busy += time.length();
        }
        if track != TrackKind::HostThread {
            self.device_work = self.device_work.hull(time);
        }
        self.add_completion(time.end);
    }

    #[inline]
    pub fn add_completion(&mut self, at: Time) {
        self.summary.latency = self.summary.latency.max(at);
    }

    pub fn add_tma_copy(&mut self, form: usize) {
        self.summary.tma_copies[form] += 1;
    }

    /// A rank took this long to submit its tasks.
    pub fn add_orchestration(&mut self, length: Time) {
        self.summary.orchestration = self.summary.orchestration.max(Some(length));
    }

    #[inline]
    pub fn add_scheduler_work(&mut self, length: Time) {
        *self.summary.scheduler_busy.get_or_insert_default() += length;
    }

    pub fn add_contention(&mut self, waits: &ContentionWaits) {
        self.summary.contention.merge(waits);
    }

    pub fn add_ring(&mut self, limit: RingLevel) {
        self.summary.rings.push(RingUse { limit, ..RingUse::default() });
    }

    #[inline]
    pub fn add_ring_level(&mut self, ring: usize, level: RingLevel) {
        if let Some(ring) = self.summary.rings.get_mut(ring) {
            ring.peak = ring.peak.max(level);
        }
    }

    /// Counts a phase of the orchestrator, if it is a stall or a wait for a tensor.
    pub fn add_orchestrator_phase(&mut self, phase: &Phase) {
        let length = phase.end - phase.start;
        if phase.kind == PhaseKind::ScalarWait {
            self.summary.scalar_wait += length;
        } else if phase.kind.is_ring_stall() {
            self.summary.stalled += length;
            if let Some(ring) = self.summary.rings.get_mut(phase.count as usize) {
                ring.stalled += length;
            }
        }
    }

    pub fn finish(self, traffic: Option<Traffic>) -> Summary {
        let Totals { summary, device_work } = self;
        Summary {
            makespan: device_work.length(),
            latency: summary.latency.max(device_work.end),
            scheduler_busy: summary.scheduler_busy.filter(|_| !summary.fixed_scheduler),
            traffic,
            ..summary
        }
    }
}

impl Summary {
    pub fn of(trace: &Trace) -> Summary {
        let mut totals = Totals::new(trace.layout.clone(), trace.has_fixed_scheduler());
        totals.add_tasks(trace.tasks.len() as u64);
        totals.add_edges(trace.edges.len() as u64);
        for task in &trace.tasks {
            totals.add_completion(task.completed.unwrap_or_default());
        }
        for row in &trace.rows {
            totals.add_block(trace.layout.kind(row.core), row.interval());
            totals.add_completion(row.finish.unwrap_or_default());
        }
        for track in &trace.tracks {
            totals.add_track(track.kind);
        }
        for execution in &trace.executions {
            if let Some(track) = trace.track_of(execution.task) {
                totals.add_execution(track.kind, execution.kind, execution.interval());
            }
        }
        add_orchestration(&mut totals, trace);
        add_simpler_section(&mut totals, trace);
        totals.add_contention(&trace.simpler.contention);
        if let Some(end) = trace.simpler.orchestrated {
            totals.add_orchestration(end);
        }
        totals.finish(trace.traffic.clone())
    }

    /// The share of the time that tracks of this kind were busy: of the latency for host threads, and
    /// of the makespan for the device's.
    pub fn track_utilisation(&self, kind: TrackKind) -> f64 {
        let whole = if kind == TrackKind::HostThread { self.latency } else { self.makespan };
        self.tracks.get(&kind).map_or(0.0, |used| used.busy.share_of(whole) / used.count.max(1) as f64)
    }

    /// The share of the makespan that cores of this kind spent in kernels.
    pub fn utilisation(&self, kind: CoreKind) -> f64 {
        let cores = u64::from(self.layout.count(kind)) * u64::from(self.layout.ranks);
        self.core_busy[kind as usize].share_of(self.makespan) / cores.max(1) as f64
    }

    /// The orchestrator waiting for room in any ring.
    pub fn ring_stall(&self) -> Time {
        self.stalled
    }
}

/// Captured ranks are launched apart, so each of several counts from its own first submit.
fn add_orchestration(totals: &mut Totals, trace: &Trace) {
    let are_apart = trace.origin.source == Source::Captured && trace.layout.ranks > 1;
    let mut by_rank: FxHashMap<u32, Interval> = FxHashMap::default();
    for (rank, submit) in trace.tasks.iter().filter_map(|task| Some((task.rank, task.submit?))) {
        by_rank.entry(rank).and_modify(|all| *all = all.hull(submit)).or_insert(submit);
    }
    for submits in by_rank.into_values() {
        totals.add_orchestration(if are_apart { submits.length() } else { submits.end });
    }
}

fn add_simpler_section(totals: &mut Totals, trace: &Trace) {
    for &limit in &trace.simpler.ring_limits {
        totals.add_ring(limit);
    }
    for sample in &trace.simpler.ring_samples {
        totals.add_ring_level(sample.ring.into(), sample.level);
    }
    let mut by_thread: FxHashMap<(u32, u16), Vec<Interval>> = FxHashMap::default();
    for phase in &trace.simpler.phases {
        let time = Interval { start: phase.start, end: phase.end };
        match phase.thread {
            Some(thread) => by_thread.entry((phase.rank, thread)).or_default().push(time),
            None => totals.add_orchestrator_phase(phase),
        }
    }
    // A capture's phases may lie inside one another, and that time counts once.
    for phases in by_thread.into_values() {
        totals.add_scheduler_work(IntervalSet::union(phases).length());
    }
}
