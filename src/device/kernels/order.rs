//! The work that a role hands to a pipe, or to itself.

use smallvec::SmallVec;

use super::block::Unit;
use super::clock::VectorClock;
use super::ids::{CoreId, ThreadId};
use super::site::Site;
use crate::engine::Time;
use crate::model::{KeyId, Space};
use crate::workload::body::fabric::TransferOp;
use crate::workload::body::{CompiledStep, Form, Pipe, Work};

/// A role gives a pipe its orders in batches of this many. After the first of a batch, it waits until the pipe
/// has begun on the batch before, so that a long loop does not fill the memory.
pub(super) const BATCH: u64 = 512;

pub(super) struct Order<'p> {
    pub job: Job<'p>,
    pub issue: Issue<'p>,
    /// The role's vector clock when it gave the order.
    pub clock: VectorClock,
}

/// Which step gave an order, in which role, and when in that role's program.
#[derive(Clone, Copy)]
pub(super) struct Issue<'p> {
    pub step: &'p CompiledStep,
    pub role: ThreadId,
    pub serial: u64,
}

pub(super) enum Job<'p> {
    Copy(Box<CopyJob<'p>>),
    /// A copy within a core, of which only the time matters.
    Move(Time),
    Compute(ComputeJob<'p>),
    /// A transfer between a buffer and another rank.
    Transfer(Box<TransferJob<'p>>),
    /// Sets a flag of the block's core `part`.
    Set {
        part: usize,
        number: usize,
    },
    /// Waits for such a flag.
    Wait {
        part: usize,
        number: usize,
    },
}

/// The work of one step, all of which goes to one pipe.
pub(super) type Jobs<'p> = (Pipe, SmallVec<[Job<'p>; 5]>);

pub(super) struct CopyJob<'p> {
    pub from: Site<'p>,
    pub to: Site<'p>,
    pub atomic: bool,
    pub form: Option<Form>,
    /// Where a copy that completes on a barrier lands. A multicast has several.
    pub deliveries: SmallVec<[Delivery; 2]>,
    /// Whether it goes from one block of a cluster to another.
    pub crosses: bool,
    /// When the role took its step.
    pub issued: Time,
}

/// A block that receives a copy's data, and the block whose barrier counts them.
#[derive(Clone, Copy)]
pub(super) struct Delivery {
    pub data: CoreId,
    pub barrier: CoreId,
}

impl<'p> CopyJob<'p> {
    pub fn new(from: Site<'p>, to: Site<'p>, atomic: bool, issued: Time) -> Box<CopyJob<'p>> {
        Box::new(CopyJob {
            from,
            to,
            atomic,
            form: None,
            deliveries: SmallVec::new(),
            crosses: false,
            issued,
        })
    }

    /// The copy's side in HBM, if it has one. That side's size is what moves.
    pub fn global(&self) -> Option<&Site<'p>> {
        [&self.from, &self.to].into_iter().find(|site| site.space == Space::Gm)
    }

    pub fn bytes(&self) -> u64 {
        self.global().unwrap_or(&self.from).view.bytes()
    }
}

pub(super) struct TransferJob<'p> {
    pub op: &'p TransferOp,
    pub local: Site<'p>,
    pub remote: Site<'p>,
}

pub(super) struct ComputeJob<'p> {
    pub work: &'p Work,
    pub price: Price,
    /// The operands are kept only if checks or values need them, since pipes queue many orders.
    pub operands: Option<Box<Operands<'p>>>,
}

pub(super) struct Operands<'p> {
    pub scalar: Option<f64>,
    /// The regions that the instruction reads, and then the one that it writes.
    pub sites: SmallVec<[Site<'p>; 4]>,
}

pub(super) enum Price {
    Time(Time),
    Cycles {
        unit: Unit,
        head: u16,
        busy: u64,
        tail: u16,
        key: KeyId,
        /// The KiB of registers that it works on, for which it competes with the tensor cores.
        register_kib: u16,
    },
}
