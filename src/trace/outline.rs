//! What simpler's graph and scope statistics tell of a program, beyond its tasks and their edges.
//!
//! A task is named here by its position among those of its rank.

use smallvec::SmallVec;

use super::dtype::Dtype;
use super::simpler::RINGS;

/// One rank's scopes, heap blocks and tensor arguments. A trace file does not keep it.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Outline {
    pub tasks: Vec<OutlinedTask>,
    pub tensors: Vec<OutlinedTensor>,
    /// Where scopes open and close, in program order. It is none without scope statistics.
    pub scopes: Option<Vec<ScopeMark>>,
    /// The sizes that the rings had when the scope statistics were recorded.
    pub ring_sizes: Option<RecordedSizes>,
    /// Whether the tasks' heap blocks are known.
    pub has_heap: bool,
    /// Whether the graph is from before tasks stated their number of blocks.
    pub lacks_blocks: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct OutlinedTask {
    pub is_manual: bool,
    /// Its arguments, but for the tensors that it creates, of which nothing is recorded.
    pub slices: Vec<Slice>,
    pub heap: HeapBlock,
    /// The earlier tasks that it retains without waiting for them.
    pub retained: Vec<u32>,
}

/// What a task takes from its ring's heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct HeapBlock {
    /// Where the size is only bounded, this is one that fits the records. A scope's blocks then still
    /// add up to no less than it took.
    pub bytes: u64,
    /// There is none if the size is exact.
    pub bound: Option<HeapBound>,
}

/// What is known of a block whose size is not. It may start earlier than its `bytes` say, but ends no later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct HeapBound {
    pub at_most: u64,
    /// Whether its scope's blocks add up to just what it took. An end of the heap that was skipped may
    /// otherwise be among them.
    pub is_total_exact: bool,
}

/// One tensor. Those that follow one another at an address are told apart as far as the records allow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct OutlinedTensor {
    /// The index of its entry in the `tensors` of `deps.json`.
    pub entry: u32,
    pub bytes: u64,
}

/// A strided view of a tensor. Offsets and strides count elements.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Slice {
    /// An index into the outline's tensors.
    pub tensor: u32,
    pub role: Role,
    pub dtype: Dtype,
    pub offset: u64,
    /// The length and the stride of each axis.
    pub axes: SmallVec<[(u32, u32); 3]>,
}

impl Slice {
    /// The offset just past its last element.
    pub fn end(&self) -> u64 {
        let reach = |&(length, stride): &(u32, u32)| u64::from(length.saturating_sub(1)) * u64::from(stride);
        self.axes.iter().map(reach).fold(self.offset.saturating_add(1), u64::saturating_add)
    }
}

/// How a task uses a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    In,
    InOut,
    /// Overwrites part of an existing tensor.
    Out,
    /// Creates the tensor.
    New,
    NoDep,
}

/// The start or the end of a scope other than the program's own.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ScopeMark {
    /// How many tasks were submitted before it.
    pub tasks: u32,
    /// The scope that opens here. If there is none, the innermost one closes.
    pub opens: Option<ScopeSite>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ScopeSite {
    /// The file and line that open it.
    pub name: String,
    pub is_manual: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RecordedSizes {
    pub task_window: [u64; RINGS],
    pub heap: [u64; RINGS],
    pub dep_pool: [u64; RINGS],
}
