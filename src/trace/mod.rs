//! The record of a run. Simulated, measured and imported runs all become one [`Trace`].

mod check;
mod diagnostic;
mod file;
mod layout;
mod summary;
mod traffic;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::Time;
pub(crate) use check::{MAX_BLOCKS, MAX_CLUSTERS};
pub use diagnostic::Diagnostic;
pub(crate) use file::schema;
pub use layout::Shape;
pub(crate) use layout::{CoreKind, Layout, Parts};
pub(crate) use summary::{RingUse, Summary};
pub(crate) use traffic::{LinkUse, Traffic};

/// Scope depths beyond the last ring share it.
pub(crate) const RINGS: usize = 4;

/// Everything that is known about one run. Indices refer to its own lists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Trace {
    /// The workload's name.
    pub name: String,
    pub origin: Origin,
    /// What a reader should know, such as that the graph is incomplete.
    pub notes: Vec<String>,
    /// What went wrong. With an error among them, the records stop where the run did.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diagnostics: Vec<Diagnostic>,
    pub layout: Layout,
    pub kernels: Vec<String>,
    /// In submission order within a rank, so every edge points forward.
    pub tasks: Vec<Task>,
    pub edges: Vec<Edge>,
    /// In no particular order.
    pub rows: Vec<BlockExecution>,
    pub phases: Vec<Phase>,
    pub scopes: Vec<Scope>,
    /// In time order. Empty for a single round whose tasks could run as they were submitted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rounds: Vec<Round>,
    /// In time order within a rank.
    pub ring_samples: Vec<RingSample>,
    /// Each ring's capacities; empty where they were not recorded.
    pub ring_limits: Vec<RingLevel>,
    /// Lanes below or beside the cores: pipes, roles, engines and links.
    pub tracks: Vec<Track>,
    pub spans: Vec<Span>,
    pub transfers: Vec<Transfer>,
    /// The names of spans and transfers.
    pub labels: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic: Option<Traffic>,
    /// Of a simulated run: how far its times moved when it was repeated with noise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scatter: Option<Scatter>,
}

/// The standard deviations of the logarithms of some runs' times.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scatter {
    pub runs: u32,
    pub latency: f64,
    pub makespan: f64,
}

/// Where a trace came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Origin {
    pub source: Source,
    /// The model that was simulated, or the built-in one that describes the hardware.
    pub model: String,
    /// The runtime's name, as `runtime.kind` has it, where it is known.
    pub runtime: Option<String>,
    pub seed: Option<u64>,
    /// The device that ran it, in words.
    pub device: Option<String>,
    /// Whether a capture's times look like those of simpler's own CPU simulator, and not a chip's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cpu_simulator: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    #[default]
    Simulated,
    /// Imported from another tool's profile.
    Captured,
    /// Run on a device by `measure`.
    Measured,
}

/// A stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Interval {
    pub start: Time,
    pub end: Time,
}

impl Interval {
    pub fn length(self) -> Time {
        self.end - self.start
    }

    /// The shortest interval that holds both.
    pub fn hull(self, other: Interval) -> Interval {
        Interval { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TaskKind {
    #[default]
    Kernel,
    /// Only relays dependencies. A scheduler completes it.
    Dummy,
    /// Only holds heap. Complete as soon as it is submitted.
    Allocation,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Task {
    /// The runtime's own id: the ring in the high half, a count within the ring in the low half.
    pub id: u64,
    pub rank: u32,
    pub kind: TaskKind,
    /// An index into `kernels`, which also names dummies and allocations.
    pub kernel: u32,
    pub parts: Parts,
    pub blocks: u32,
    pub sync_start: bool,
    /// Whether its consumers may be dispatched early.
    pub early: bool,
    /// The orchestrator's time on it, stalls included.
    pub submit: Option<Interval>,
    /// When the runtime queued it, knowing that its producers were done.
    pub ready: Option<Time>,
    /// When the runtime knew that it was done.
    pub completed: Option<Time>,
}

impl Task {
    /// The runtime's name for it: `r2t7`, or `t7` in ring 0.
    pub fn label(&self) -> String {
        task_label(self.id)
    }
}

/// Names a task id, those of `host_build_graph`'s sub-tasks and parameters too.
pub(crate) fn task_label(id: u64) -> String {
    match label_parts(id) {
        (Some((outer, high)), letter, index) => format!("{outer}{high}{letter}{index}"),
        (None, letter, index) => format!("{letter}{index}"),
    }
}

/// A label's letters and numbers: its ring or parent, if it names one, and then its own.
#[inline]
pub(crate) fn label_parts(id: u64) -> (Option<(char, u64)>, char, u32) {
    let (high, index) = (id >> 32 & 0xf_ffff, id as u32);
    match (id >> 62, high) {
        (1, parent) => (Some(('g', parent)), 't', index),
        (2, _) => (None, 'p', index),
        (_, 0) => (None, 't', index),
        (_, ring) => (Some(('r', ring)), 't', index),
    }
}

/// Every block of `from` precedes every block of `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Edge {
    pub from: u32,
    pub to: u32,
    /// Whether `to` only waits for `from`. Otherwise it also holds `from` in its ring until it ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wait_only: bool,
}

impl Edge {
    /// An edge that both waits for its producer and holds it.
    pub fn new(from: u32, to: u32) -> Edge {
        Edge::data(from, to, true)
    }

    /// A data dependency, which `retains` its producer or only waits for it.
    pub fn data(from: u32, to: u32, retains: bool) -> Edge {
        Edge { from, to, wait_only: !retains }
    }
}

/// One block's run on one core.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BlockExecution {
    pub task: u32,
    pub block: u32,
    /// A core of the task's rank, numbered as in [`Layout`].
    pub core: u32,
    /// When the scheduler posted it.
    pub dispatch: Option<Time>,
    /// When the core saw it.
    pub receive: Option<Time>,
    pub start: Time,
    pub end: Time,
    /// When the scheduler noticed its end.
    pub finish: Option<Time>,
}

/// A stretch of work, or a stall, on an AICPU thread. Submits are on their tasks instead.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Phase {
    pub rank: u32,
    /// A scheduler thread (the resolver is the last one), or none for the orchestrator.
    pub thread: Option<u16>,
    pub kind: PhaseKind,
    pub start: Time,
    pub end: Time,
    /// How many rows or tasks it handled; for a stall on a ring, which ring.
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PhaseKind {
    Complete,
    /// A fan-out walk. In a capture it may lie inside a `Complete` or a `Dummy`.
    Resolve,
    Dispatch,
    EarlyDispatch,
    Release,
    Dummy,
    Drain,
    AsyncPoll,
    /// A scheduler thread joins a submitted task to its producers.
    Wire,
    /// Start-up, a boot scan, and whatever else a capture records.
    Other,
    /// The orchestrator waits for room. These lie inside a submit.
    WindowStall,
    HeapStall,
    PoolStall,
    TensorMapStall,
    /// The orchestrator waits for a tensor's producers.
    ScalarWait,
}

impl PhaseKind {
    pub fn name(self) -> &'static str {
        match self {
            PhaseKind::Complete => "complete",
            PhaseKind::Resolve => "resolve",
            PhaseKind::Dispatch => "dispatch",
            PhaseKind::EarlyDispatch => "early dispatch",
            PhaseKind::Release => "release",
            PhaseKind::Dummy => "dummy",
            PhaseKind::Drain => "drain",
            PhaseKind::AsyncPoll => "async poll",
            PhaseKind::Wire => "wire",
            PhaseKind::Other => "other",
            PhaseKind::WindowStall => "task window full",
            PhaseKind::HeapStall => "heap full",
            PhaseKind::PoolStall => "dependency pool full",
            PhaseKind::TensorMapStall => "tensor map full",
            PhaseKind::ScalarWait => "scalar wait",
        }
    }

    /// Whether it is the orchestrator waiting for room.
    pub fn is_ring_stall(self) -> bool {
        (PhaseKind::WindowStall..=PhaseKind::TensorMapStall).contains(&self)
    }
}

/// What the runs of one `scope` step asked of their ring, on one rank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Scope {
    pub rank: u32,
    /// Its name, or its place in the scenario.
    pub name: String,
    pub ring: u8,
    /// How many times it was opened.
    pub runs: u64,
    /// The most that one run of it took.
    pub most: RingLevel,
    /// The ring's highest level while it was the innermost scope.
    pub peak: RingLevel,
    pub stalled: Time,
}

/// One run of the program on one rank. The next starts when all its tasks have completed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Round {
    pub rank: u32,
    /// When the orchestrator reached the program's end and, on a host, had uploaded the graph.
    pub orchestrated: Time,
    /// How many tasks had been submitted by then, on all ranks.
    pub submitted: u32,
    /// Whether the schedulers dispatched nothing of it until then.
    pub serial: bool,
}

/// An amount of each of a ring's three resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RingLevel {
    pub tasks: u32,
    pub heap: u64,
    pub deps: u32,
}

impl RingLevel {
    /// The larger amount of each resource.
    pub fn max(self, other: RingLevel) -> RingLevel {
        RingLevel {
            tasks: self.tasks.max(other.tasks),
            heap: self.heap.max(other.heap),
            deps: self.deps.max(other.deps),
        }
    }
}

/// A ring's level from `at` until its next sample.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RingSample {
    pub at: Time,
    pub rank: u16,
    pub ring: u8,
    pub level: RingLevel,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Track {
    pub rank: u32,
    /// The core that it opens up; none for an engine or a link.
    pub core: Option<u32>,
    pub name: String,
}

impl Track {
    /// A pipe, a role or a copy queue within a core.
    pub fn pipe(rank: u32, core: u32, name: String) -> Track {
        Track { rank, core: Some(core), name }
    }

    /// A copy engine that belongs to no core.
    pub fn engine(rank: u32, name: String) -> Track {
        Track { rank, core: None, name }
    }

    /// One direction of a link.
    pub fn link(rank: u32, name: String) -> Track {
        Track { rank, core: None, name }
    }
}

/// Something that happened on a track. Spans of one track may overlap.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Span {
    pub track: u32,
    pub label: u32,
    pub kind: SpanKind,
    pub task: Option<u32>,
    pub start: Time,
    pub end: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SpanKind {
    Compute,
    Copy,
    /// Blocked on a barrier, a flag or a counter.
    Wait,
}

/// Bytes moved between two ranks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Transfer {
    pub label: u32,
    /// The task that posted it.
    pub task: Option<u32>,
    pub from_rank: u32,
    pub to_rank: u32,
    pub bytes: u64,
    pub start: Time,
    pub end: Time,
}

impl Trace {
    /// Whether the run hung or failed, so that it has no latency. It may have, with every task complete.
    pub fn failed(&self) -> bool {
        self.failure().is_some()
    }

    /// Its first error.
    pub fn failure(&self) -> Option<&Diagnostic> {
        self.diagnostics.iter().find(|diagnostic| diagnostic.is_error())
    }

    pub fn has_several_rounds(&self) -> bool {
        let mut seen = std::collections::BTreeSet::new();
        !self.rounds.iter().all(|round| seen.insert(round.rank))
    }

    /// From the first kernel's start to the last one's end.
    pub fn makespan(&self) -> Option<Interval> {
        self.rows.iter().map(|row| Interval { start: row.start, end: row.end }).reduce(Interval::hull)
    }

    /// From each task's first start to its last end; none for a task that ran on no core.
    pub fn task_spans(&self) -> Vec<Option<Interval>> {
        let mut spans = vec![None; self.tasks.len()];
        for row in &self.rows {
            let run = Interval { start: row.start, end: row.end };
            let span: &mut Option<Interval> = &mut spans[row.task as usize];
            *span = Some(span.map_or(run, |span| span.hull(run)));
        }
        spans
    }

    pub fn kernel_name(&self, task: &Task) -> &str {
        &self.kernels[task.kernel as usize]
    }
}
