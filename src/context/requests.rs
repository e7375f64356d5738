//! What a runtime asks of the device.

use std::sync::Arc;

use crate::engine::Time;
use crate::workload::TaskId;
use crate::workload::body::Call;

/// One block's start on one core.
pub(crate) struct Launch {
    pub rank: u32,
    pub core: u32,
    /// The core's place in its cluster.
    pub part: usize,
    pub task: TaskId,
    pub block: u32,
    pub call: Arc<Call>,
    pub start: Time,
}
