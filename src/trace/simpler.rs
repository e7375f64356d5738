//! The part of a trace that only the simpler runtime has: phases, scopes, rounds and rings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ContentionWaits;
use crate::engine::Time;

/// Scope depths beyond the last ring share it.
pub(crate) const RINGS: usize = 4;

/// Empty in a trace of another runtime.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SimplerSection {
    pub phases: Vec<Phase>,
    pub scopes: Vec<Scope>,
    /// In time order. Empty for a single round whose tasks could run as they were submitted.
    pub rounds: Vec<Round>,
    /// In time order within a rank.
    pub ring_samples: Vec<RingSample>,
    /// Each ring's capacities; empty where they were not recorded.
    pub ring_limits: Vec<RingLevel>,
    pub contention: ContentionWaits,
    /// When the last orchestrator had closed its last scope, which is after its last submit. Only a simulation knows.
    pub orchestrated: Option<Time>,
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
    /// Its name, or its position in the scenario.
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
    #[inline]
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
