//! Kernel times that a replay is given from elsewhere.

use smallvec::SmallVec;

use crate::engine::Time;

/// One time for every block, or one for each.
pub(crate) type BlockTimes = SmallVec<[Time; 2]>;

/// By the trace's indices of tasks. A task that has none here keeps its recorded times.
pub(crate) type GivenTimes = [Option<GivenTask>];

#[derive(Clone, Debug)]
pub(crate) struct GivenTask {
    pub blocks: u32,
    /// For each core of the cluster.
    pub times: [BlockTimes; 3],
    /// Whether they are only a guess.
    pub is_assumed: bool,
}
