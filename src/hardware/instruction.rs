//! A body's steps as a device runs them: loops unrolled, and every expression a number.
//!
//! `cuda/device/instruction.h` declares the same types.

use std::ops::Range;

use crate::workload::Dtype;
use crate::workload::body::Function;
use crate::workload::body::fabric::Reduction;

/// The lanes of a block. On a GPU each needs a warp.
pub(super) const MAX_LANES: u32 = 16;
/// What a worker keeps for itself at the end of its shared memory, above the barriers.
pub(super) const CONTROL_BYTES: u64 = 256;
/// The most store groups that a wait may leave unfinished.
pub(super) const MAX_PENDING_GROUPS: i64 = 7;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Op {
    /// Ends a lane, once its stores have landed.
    #[default]
    End,
    /// Copies with loads and stores, combining as `function` says.
    Copy,
    /// Its last operand is `value` with [`flag::SCALAR`].
    Vector,
    /// The inner axis has `count` elements.
    Matmul,
    /// Takes `value` nanoseconds.
    Spin,
    /// A TMA load of `count` bytes, which complete on `barrier`.
    Load,
    /// A TMA store of `count` bytes, which adds unless `function` is [`REPLACE`].
    Store,
    Commit,
    /// Waits for all but the newest `count` store groups.
    WaitGroup,
    Fence,
    /// These act on `barrier`, with `count` arrivals or bytes.
    Init,
    /// Expects `value` bytes first, if that is not 0.
    Arrive,
    ExpectTx,
    CompleteTx,
    /// Waits for parity `count`, and with [`flag::TIMED`] gives up after `value` nanoseconds.
    Wait,
    /// Adds 1 to the block's counter number `barrier`, and waits until that has reached `count`.
    Meet,
    /// The same, with the counter of `task`.
    MeetTask,
    /// Combines `value` with one element, as `function` says.
    Notify,
    /// Waits until one element is at least `value`.
    WaitSignal,
    /// Waits until the engine has done all that the lane posted.
    Flush,
}

pub(super) mod flag {
    /// The lane hands it to its rank's engine, and goes on.
    pub const POSTED: u16 = 1;
    /// `task` is not complete until the engine has done it.
    pub const DEFERRED: u16 = 2;
    /// It is the plan's transfer number `count`.
    pub const TRANSFER: u16 = 4;
    /// A copy whose regions are of one type, in aligned runs of 16 bytes.
    pub const WIDE: u16 = 8;
    /// A TMA copy through the tensor map `map`, of the box at `corner`.
    pub const MAPPED: u16 = 16;
    /// That map has five axes. Otherwise it has two.
    pub const FIVE_AXES: u16 = 32;
    pub const SCALAR: u16 = 64;
    pub const TRANSPOSE: u16 = 128;
    /// A product adds to its destination.
    pub const ADDS: u16 = 256;
    pub const DROP: u16 = 512;
    pub const TIMED: u16 = 1024;
    /// A wait needs only the sources to have been read.
    pub const READ: u16 = 2048;
}

/// What the `function` of a vector instruction stands for, and that of a copy or a notification.
pub(super) const FUNCTIONS: [Function; 10] = {
    use Function::*;
    [Add, Sub, Mul, Div, Max, Exp, Convert, Fill, Sum, RowMax]
};
pub(super) const REDUCTIONS: [Reduction; 6] = {
    use Reduction::*;
    [Add, Min, Max, And, Or, Xor]
};
/// The `function` of one that overwrites.
pub(super) const REPLACE: u8 = u8::MAX;

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct Instruction {
    pub value: f64,
    pub count: u32,
    pub task: u32,
    pub op: Op,
    pub function: u8,
    pub flags: u16,
    pub barrier: u16,
    pub map: u16,
    /// The destination, and then the sources.
    pub regions: [Region; 3],
    /// Innermost axis first.
    pub corner: [u32; 5],
}

const _: () = assert!(size_of::<Instruction>() == 128 && size_of::<Dtype>() == 1);

impl Instruction {
    pub fn new(op: Op) -> Instruction {
        Instruction { op, ..Instruction::default() }
    }

    pub fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    pub fn with(self, flag: u16, is_set: bool) -> Instruction {
        Instruction { flags: self.flags | if is_set { flag } else { 0 }, ..self }
    }
}

/// Planes of `rows` runs of `run` adjacent elements. Addresses and strides are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub(super) struct Region {
    /// From the start of the worker's shared memory, or of all tensors.
    pub address: u32,
    pub row_stride: u32,
    pub plane_stride: u32,
    pub run: u32,
    pub rows: u32,
    pub elements: u32,
    pub dtype: Dtype,
    pub is_shared: bool,
    /// Which of an address's bits 7 to 9 flip its bits 4 to 6, as TMA's swizzles have it.
    pub swizzle: u16,
}

impl Region {
    /// Where its element number `nth` lies before any swizzle.
    pub fn address_of(&self, nth: u32) -> usize {
        let (row, column) = (nth / self.run, nth % self.run);
        let start = self.address + row / self.rows * self.plane_stride + row % self.rows * self.row_stride;
        start as usize + column as usize * self.dtype.bytes() as usize
    }

    /// The bytes of each run, in order.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let bytes = self.run as usize * self.dtype.bytes() as usize;
        let starts = (0..self.elements).step_by(self.run as usize).map(|nth| self.address_of(nth));
        starts.map(move |start| start..start + bytes)
    }

    /// Whether it can be moved 16 bytes at a time.
    pub fn is_wide(&self) -> bool {
        let run = self.run * self.dtype.bytes() as u32;
        (self.address | self.row_stride | self.plane_stride | run).is_multiple_of(16)
    }
}

/// What `cuTensorMapEncodeTiled` needs. Axes go from the innermost.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct TensorMap {
    pub address: u32,
    pub dtype: Dtype,
    pub sizes: Vec<u64>,
    /// The bytes between neighbours on each axis but the innermost.
    pub strides: Vec<u64>,
    pub tile: Vec<u32>,
    pub swizzle: Option<u64>,
}
