//! How long a simulated runtime's threads waited for the state that they share.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SharedState {
    /// The queues of tasks, and whatever a policy declares.
    Queues,
    /// Tasks' locks, counters and fan-out lists.
    Tasks,
    /// The rings' heads, locks and watermarks.
    Rings,
    /// The count and the flags of completed tasks, and the wait list's lock.
    Completions,
    /// The bus that the schedulers' polls keep busy.
    Polling,
}

impl SharedState {
    pub const ALL: [SharedState; 5] = [
        SharedState::Queues,
        SharedState::Tasks,
        SharedState::Rings,
        SharedState::Completions,
        SharedState::Polling,
    ];

    pub fn name(self) -> &'static str {
        ["queues", "tasks", "rings", "completions", "polling"][self as usize]
    }
}

/// Summed over ranks. A kind of state for which no thread waited is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ContentionWaits {
    pub orchestrator: BTreeMap<SharedState, Time>,
    pub schedulers: BTreeMap<SharedState, Time>,
}

impl ContentionWaits {
    pub fn add(side: &mut BTreeMap<SharedState, Time>, state: SharedState, wait: Time) {
        if wait > Time::ZERO {
            *side.entry(state).or_default() += wait;
        }
    }

    pub fn merge(&mut self, other: &ContentionWaits) {
        for (side, more) in
            [(&mut self.orchestrator, &other.orchestrator), (&mut self.schedulers, &other.schedulers)]
        {
            more.iter().for_each(|(&state, &wait)| ContentionWaits::add(side, state, wait));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.orchestrator.is_empty() && self.schedulers.is_empty()
    }
}
