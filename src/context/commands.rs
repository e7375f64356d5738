//! What a runtime tells the device to do, and what the device tells it in return.

use std::sync::Arc;

use crate::engine::Time;
use crate::workload::TaskId;
use crate::workload::body::Call;

/// A runtime's own name for a command. The device hands it back, and never looks inside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Token(pub u64);

pub(crate) enum Command {
    Launch(Launch),
}

/// The start of one block of a kernel with a body, on one core.
pub(crate) struct Launch {
    pub rank: u32,
    pub core: u32,
    /// The core's position in its cluster.
    pub part: usize,
    /// Blocks of one task share barriers, and messages name the task.
    pub task: TaskId,
    pub block: u32,
    pub call: Arc<Call>,
    pub start: Time,
}

/// What has become of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Completion {
    /// The block has left its core, or the collective is over on this rank.
    Ended,
    /// The block has deferred a condition, which its task's completion must wait for.
    ConditionDeferred,
    /// One of the deferred conditions is met. This can come after [`Completion::Ended`].
    ConditionMet,
}
