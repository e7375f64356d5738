//! The names of running blocks, cores and threads.

use crate::engine::slab::ids;

ids! {
    pub(super) struct BlockId;
    pub(super) struct ThreadId;
    /// Something that happens when the tensor cores finish a product.
    pub(super) struct SequelId;
}

/// One core's share of a running block. `part` is the core's position in its cluster.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct CoreId {
    pub block: BlockId,
    pub part: usize,
}
