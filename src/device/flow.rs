//! The users of bandwidth. Copies and messages share HBM, so one solver serves them all.

use crate::engine::slab::ids;

ids! {
    /// A kernel's copy that is in flight.
    pub(super) struct CopyId;
    /// A copy's request for the bandwidth of its rank's memory.
    pub(super) struct AccessId;
    /// The bytes of a timed block.
    pub(super) struct TransferId;
    /// A message between ranks.
    pub(super) struct MessageId;
}

/// Whose bytes a flow carries.
#[derive(Clone, Copy)]
pub(super) enum Flow {
    /// A copy crosses the memory of this rank.
    Access(u32, AccessId),
    Transfer(TransferId),
    /// The L2 of this rank passes earlier stores on to HBM.
    WriteBack(u32),
    Message(MessageId),
}

pub(super) type Flows = crate::engine::flows::Flows<Flow>;
