//! An operation, as a host thread hands it to a stream.

use crate::context::recorder::OperationRef;
use crate::engine::Time;
use crate::io::SourceSpan;
use crate::workload::TaskId;

/// A task of any rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct GlobalTask {
    pub rank: u32,
    pub id: TaskId,
}

/// What all members call one run of a collective: their group's domain, and how many it ran before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct CollectiveId {
    pub domain: usize,
    pub sequence: u64,
}

pub(super) struct Operation {
    pub task: GlobalTask,
    pub stream: u32,
    /// An index into the program's kernels, which gives its name.
    pub kernel: u32,
    pub work: Work,
    /// The tasks that must end before it starts.
    pub producers: Vec<GlobalTask>,
    /// The host thread's call that launched it.
    pub launch: OperationRef,
    pub place: SourceSpan,
}

#[derive(Clone, Copy)]
pub(super) enum Work {
    /// A kernel, or a dummy, which takes no time.
    Timed(Time),
    /// A kernel that states its bytes, and so shares HBM.
    Moving { time: Time, bytes: u64 },
    /// `call` is an index into the program's collectives.
    Collective { call: u32, id: CollectiveId },
}
