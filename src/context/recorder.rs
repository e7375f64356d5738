//! What a simulation keeps: totals always, and a trace when asked. It never steers the run.

use std::collections::BTreeMap;

use super::Settings;
use super::thinning::Thinning;
use super::traffic::Tally;
use crate::engine::{Time, mix};
use crate::model::{Model, RuntimeKind};
use crate::trace::{
    self, BlockExecution, CoreKind, Diagnostic, Edge, Interval, Origin, Phase, PhaseKind, RINGS, RingLevel,
    RingSample, RingUse, Round, Source, Summary, Trace,
};
use crate::workload::body::Form;
use crate::workload::{Program, Submit, TaskId};

/// The time that the orchestrator lost to one full ring that did drain.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BackPressure {
    pub ring: usize,
    /// Which of the ring's resources was full.
    pub kind: PhaseKind,
    pub stalls: u64,
    pub stalled: Time,
    pub longest: Time,
    /// The ring's oldest task when the longest stall began, and its kernel.
    pub head: Option<(TaskId, String)>,
}

/// What was kept of one simulation.
pub(crate) struct Recording {
    pub summary: Summary,
    pub back_pressure: Vec<BackPressure>,
    /// A hash of which block ran where and when.
    pub digest: u64,
    /// The kernels that it ran whose time is a guess.
    pub assumed_kernels: Vec<String>,
    pub trace: Option<Trace>,
}

pub(crate) struct Recorder {
    summary: Summary,
    kernels: Interval,
    scheduler_busy: Time,
    digest: u64,
    back_pressure: BTreeMap<(usize, PhaseKind), BackPressure>,
    submitted: Vec<bool>,
    pub trace: Option<Trace>,
    /// For a trace that is only to be explained: the most records that it may hold.
    outline: Option<usize>,
    thinning: Thinning,
    pub tally: Option<Tally>,
    /// While tracing: each task's index in the trace, by rank, ring and number.
    indices: Vec<[Vec<u32>; RINGS]>,
    scopes: BTreeMap<(u32, u32), trace::Scope>,
    /// Whether the schedulers wait for each round's orchestration to end.
    is_serial: bool,
    has_rounds: bool,
    /// The rank whose program has just closed its outermost scope.
    ending: Option<u32>,
    on_host: bool,
    /// Whether the host has just built a round, so that the next work is its boot scan.
    is_uploading: bool,
}

impl Recorder {
    pub fn new(program: &Program, model: &Model, options: &Settings) -> Recorder {
        let layout = model.layout(program.ranks);
        let on_host = model.runtime.kind == RuntimeKind::HostBuildGraph;
        let rings = if on_host { 1 } else { RINGS };
        let limit = |ring: usize| RingLevel {
            tasks: model.rings.task_window[ring],
            heap: model.rings.heap[ring],
            deps: model.rings.dep_pool[ring],
        };
        let may_fit = |limit: usize| limit == usize::MAX || !program.has_more_records_than(limit as u64);
        let trace = (options.trace || options.outline.is_some_and(may_fit)).then(|| Trace {
            name: program.name.clone(),
            origin: Origin {
                source: Source::Simulated,
                model: model.name().to_owned(),
                runtime: Some(model.runtime.kind.to_string()),
                seed: options.seed,
                ..Origin::default()
            },
            layout: layout.clone(),
            kernels: program.kernels.iter().map(|kernel| kernel.name.clone()).collect(),
            ring_limits: (0..rings).map(limit).collect(),
            ..Trace::default()
        });
        let rings = (0..rings).map(|ring| RingUse { limit: limit(ring), ..RingUse::default() }).collect();
        Recorder {
            summary: Summary { layout, rings, ..Summary::default() },
            kernels: Interval { start: Time::NEVER, end: Time::ZERO },
            scheduler_busy: Time::ZERO,
            digest: 0,
            back_pressure: BTreeMap::new(),
            submitted: vec![false; program.kernels.len()],
            indices: vec![Default::default(); if trace.is_some() { program.ranks as usize } else { 0 }],
            trace,
            outline: options.outline.filter(|_| !options.trace),
            thinning: Thinning::default(),
            scopes: BTreeMap::new(),
            is_serial: on_host || model.runtime.serial,
            has_rounds: program.rounds > 1,
            ending: None,
            on_host,
            is_uploading: false,
            tally: program.communicates().then(|| Tally::new(program.ranks)),
        }
    }

    /// Gives up an outline that has outgrown its limit.
    #[inline]
    fn shed(&mut self) {
        if let (Some(trace), Some(limit)) = (&self.trace, self.outline) {
            let Trace { tasks, edges, rows, phases, rounds, spans, transfers, .. } = trace;
            let of_runtime = tasks.len() + edges.len() + rows.len() + phases.len() + rounds.len();
            if of_runtime + spans.len() + transfers.len() > limit {
                (self.trace, self.indices) = (None, Vec::new());
            }
        }
    }

    /// Whether pipes and roles are recorded. An explanation needs them only to place transfers.
    #[inline]
    pub fn takes_spans(&mut self) -> bool {
        self.shed();
        self.trace.is_some() && (self.outline.is_none() || self.tally.is_some())
    }

    /// A task's index in the trace, if there is one.
    #[inline]
    pub fn index(&self, rank: u32, task: TaskId) -> Option<u32> {
        self.indices.get(rank as usize).map(|rings| rings[task.ring()][task.local() as usize])
    }

    /// Changes a task's record, if there is a trace.
    #[inline(always)]
    fn amend(&mut self, rank: u32, task: TaskId, change: impl FnOnce(&mut trace::Task)) {
        if self.trace.is_some() {
            self.task(rank, task).map(change);
        }
    }

    #[inline(never)]
    fn task(&mut self, rank: u32, task: TaskId) -> Option<&mut trace::Task> {
        let index = self.index(rank, task)?;
        self.trace.as_mut().map(|trace| &mut trace.tasks[index as usize])
    }

    /// A task that `waits` for so many others gets its slot, in a submit that began at `began`.
    #[inline(always)]
    pub fn admitted(&mut self, rank: u32, submit: &Submit, waits: u32, began: Time) {
        self.summary.tasks += 1;
        self.summary.edges += u64::from(waits);
        self.submitted[submit.kernel as usize] = true;
        if self.trace.is_some() {
            self.trace_task(rank, submit, began);
        }
    }

    #[inline(never)]
    fn trace_task(&mut self, rank: u32, submit: &Submit, began: Time) {
        let waits = submit.deps.iter().filter(|dep| dep.wait);
        self.shed();
        let Some(trace) = &mut self.trace else { return };
        let (to, indices) = (trace.tasks.len() as u32, &mut self.indices[rank as usize]);
        indices[submit.id.ring()].push(to);
        trace.edges.extend(waits.map(|dep| Edge {
            from: indices[dep.producer.ring()][dep.producer.local() as usize],
            to,
            wait_only: !dep.retain,
        }));
        trace.tasks.push(trace::Task {
            id: submit.id.wide(),
            rank,
            kind: submit.kind,
            kernel: submit.kernel,
            parts: submit.parts,
            blocks: submit.blocks,
            sync_start: submit.sync_start,
            early: submit.early,
            submit: Some(Interval { start: began, end: began }),
            ..trace::Task::default()
        });
    }

    #[inline(always)]
    pub fn submitted(&mut self, rank: u32, task: TaskId, now: Time) {
        self.amend(rank, task, |task| {
            task.submit = task.submit.map(|submit| Interval { end: now, ..submit })
        });
    }

    #[inline(always)]
    pub fn ready(&mut self, rank: u32, task: TaskId, now: Time) {
        self.amend(rank, task, |task| task.ready = Some(now));
    }

    #[inline(always)]
    pub fn completed(&mut self, rank: u32, task: TaskId, now: Time) {
        self.summary.latency = now;
        self.amend(rank, task, |task| task.completed = Some(now));
    }

    /// A block has left a core of this kind. The row's own `task` is filled in here.
    #[inline(always)]
    pub fn row(&mut self, rank: u32, task: TaskId, kind: CoreKind, row: BlockExecution) {
        self.summary.rows += 1;
        self.summary.core_busy[kind as usize] += row.end - row.start;
        self.kernels = self.kernels.hull(Interval { start: row.start, end: row.end });
        let place = u64::from(rank) << 48 ^ u64::from(row.core) << 24 ^ u64::from(row.block);
        self.digest = [task.wide(), place, row.start.0, row.end.0].into_iter().fold(self.digest, mix);
        if self.trace.is_some() || self.tally.is_some() {
            // Made here, so that a run with no trace never has to put the row in memory.
            self.trace_row(rank, task, BlockExecution { task: 0, ..row });
        }
    }

    #[inline(never)]
    fn trace_row(&mut self, rank: u32, task: TaskId, row: BlockExecution) {
        if let Some(tally) = self.tally.as_mut().filter(|tally| !tally.communicators.contains(&(rank, task)))
        {
            tally.computes(rank, Interval { start: row.start, end: row.end });
        }
        if let (Some(task), Some(trace)) = (self.index(rank, task), &mut self.trace) {
            trace.rows.push(BlockExecution { task, ..row });
            self.shed();
        }
    }

    /// A scheduler thread works for `cost`, on `count` rows or tasks.
    #[inline(always)]
    pub fn work(&mut self, rank: u32, thread: usize, kind: PhaseKind, start: Time, cost: Time, count: u32) {
        if kind == PhaseKind::Other && std::mem::take(&mut self.is_uploading) {
            self.uploaded(start);
        }
        if cost == Time::ZERO {
            return;
        }
        self.scheduler_busy += cost;
        if self.trace.is_some() && self.outline.is_none() {
            self.phase(Phase { rank, thread: Some(thread as u16), kind, start, end: start + cost, count });
        }
    }

    /// The orchestrator has waited for a scalar.
    pub fn scalar_wait(&mut self, phase: Phase) {
        self.summary.scalar_wait += phase.end - phase.start;
        self.phase(phase);
    }

    #[inline(never)]
    fn phase(&mut self, phase: Phase) {
        if let Some(trace) = self.trace.as_mut().filter(|_| phase.end > phase.start) {
            self.thinning.phase(trace, phase);
        }
    }

    /// The orchestrator has waited for room in the ring `phase.count`, whose head was `head`.
    pub fn stall(&mut self, phase: Phase, head: impl FnOnce() -> Option<(TaskId, String)>) {
        let (ring, kind, length) = (phase.count as usize, phase.kind, phase.end - phase.start);
        if length == Time::ZERO {
            return;
        }
        self.phase(phase);
        self.summary.rings[ring].stalled += length;
        let fresh =
            BackPressure { ring, kind, stalls: 0, stalled: Time::ZERO, longest: Time::ZERO, head: None };
        let total = self.back_pressure.entry((ring, kind)).or_insert(fresh);
        total.stalls += 1;
        total.stalled += length;
        if length > total.longest {
            (total.longest, total.head) = (length, head());
        }
    }

    #[inline(always)]
    pub fn level(&mut self, rank: u32, ring: usize, level: RingLevel, at: Time) {
        let peak = &mut self.summary.rings[ring].peak;
        *peak = peak.max(level);
        if let (Some(trace), None) = (&mut self.trace, self.outline) {
            self.thinning.level(trace, RingSample { at, rank: rank as u16, ring: ring as u8, level });
        }
    }

    /// One run of the program's scope number `index` has ended.
    pub fn scope(&mut self, index: u32, run: trace::Scope) {
        self.ending = (index == 0).then_some(run.rank);
        let total = self
            .scopes
            .entry((run.rank, index))
            .or_insert(trace::Scope { stalled: Time::ZERO, ..run.clone() });
        total.runs += 1;
        (total.most, total.peak) = (total.most.max(run.most), total.peak.max(run.peak));
        total.stalled += run.stalled;
    }

    /// How many tasks all ranks have submitted.
    pub fn tasks(&self) -> u64 {
        self.summary.tasks
    }

    pub fn tma(&mut self, form: Form) {
        self.summary.tma_copies[form as usize] += 1;
    }

    /// A rank has reached the end of a round's program.
    pub fn orchestrated(&mut self, now: Time) {
        self.summary.orchestration = self.summary.orchestration.max(Some(now));
        if let (Some(trace), Some(rank)) = (&mut self.trace, self.ending.take())
            && (self.has_rounds || self.is_serial)
        {
            let submitted = trace.tasks.len() as u32;
            trace.rounds.push(Round { rank, orchestrated: now, submitted, serial: self.is_serial });
            self.is_uploading = self.on_host;
            self.shed();
        }
    }

    /// The boot scan starts. Until then the host was sending the round that it had just built.
    fn uploaded(&mut self, at: Time) {
        if let Some(round) = self.trace.as_mut().and_then(|trace| trace.rounds.last_mut()) {
            round.orchestrated = at;
        }
    }

    pub fn finish(mut self, program: &Program, diagnostics: &[Diagnostic]) -> Recording {
        self.shed();
        self.summary.traffic = self.tally.map(|tally| tally.finish(self.kernels));
        if let Some(trace) = &mut self.trace {
            trace.diagnostics = diagnostics.to_vec();
            trace.traffic = self.summary.traffic.clone();
            self.thinning.finish(trace);
            let scopes = self.scopes.into_iter();
            trace.scopes = scopes
                .map(|((_, index), scope)| trace::Scope { name: program.scope_name(index), ..scope })
                .collect();
        }
        let guessed = program
            .kernels
            .iter()
            .zip(self.submitted)
            .filter(|(kernel, submitted)| kernel.assumed && *submitted);
        Recording {
            summary: Summary {
                makespan: self.kernels.length(),
                latency: self.summary.latency.max(self.kernels.end),
                scheduler_busy: Some(self.scheduler_busy),
                ..self.summary
            },
            back_pressure: self.back_pressure.into_values().collect(),
            digest: self.digest,
            assumed_kernels: guessed.map(|(kernel, _)| kernel.name.clone()).collect(),
            trace: self.trace,
        }
    }
}
