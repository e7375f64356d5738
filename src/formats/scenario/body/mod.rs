//! Kernel bodies, compiled: what each role of a block does, and to which buffers and barriers.
//!
//! Nothing here has a duration or a state, so a simulator and a real device can both run it.

pub(crate) mod arithmetic;
mod compile;
pub(crate) mod fabric;
pub(crate) mod file;
mod operation;
mod tma;

use super::program::Symbol;
use super::syntax::Subscript;
use super::{ProgramError, View};
pub(crate) use super::{expr::Expr, flow::Code, flow::Walker};
use crate::io::SourceSpan;
use crate::model::Space;
use crate::trace::{Diagnostic, Parts};
pub(super) use compile::{Signature, compile, is_used};
pub(crate) use operation::{
    Arrive, BarrierOp, Completion, CopyOp, Function, Operation, Phase, Pipe, Reach, Real, Step, Work,
    WorkKind,
};
pub(crate) use tma::Form;

/// The counter of TMA store groups, which every role has.
pub(crate) const STORE_GROUPS: usize = 0;

/// An mbarrier's counts have 20 bits, and its transaction count a sign as well.
pub(crate) const MAX_BARRIER_COUNT: i64 = (1 << 20) - 1;

/// The slot of `lane`, after those that every program has. A call's scalars follow it.
const LANE: usize = super::program::BLOCKS + 1;

/// A kernel's body, for the arguments of one `submit` step.
#[derive(Debug, Default)]
pub(crate) struct Body {
    pub kernel: String,
    pub parts: Parts,
    pub roles: Vec<Role>,
    pub buffers: Vec<Buffer>,
    pub barriers: Vec<Barrier>,
    pub flags: Vec<Flag>,
    pub fifos: Vec<Fifo>,
    /// The names of the in-order counters.
    pub counters: Vec<String>,
    /// The arguments that it may write.
    pub written: Vec<usize>,
    /// Whether it has a step between ranks.
    pub communicates: bool,
    /// Why the chip would refuse it or fault, as far as that shows before it runs.
    pub flaws: Vec<Diagnostic>,
    slots: u32,
}

#[derive(Debug)]
pub(crate) struct Role {
    pub name: String,
    /// The cores that run it.
    pub parts: Parts,
    /// How many times each of them runs it at once.
    pub lanes: u32,
    pub code: Code<Step>,
}

#[derive(Debug)]
pub(crate) struct Buffer {
    pub name: String,
    /// A FIFO's slots are a buffer in [`Space::Gm`], which the block's cores share.
    pub space: Space,
    /// All of it. Stages are the first axis.
    pub view: View,
    pub stages: Option<u32>,
    pub offset: u64,
    /// The next offset that suits any TMA copy, and that no buffer with an `offset` of its own takes.
    pub aligned_offset: u64,
    pub swizzle: Option<u64>,
    pub place: SourceSpan,
}

/// A name for one barrier or flag, or for `stages` of them.
#[derive(Debug)]
pub(crate) struct Row {
    pub name: String,
    pub stages: Option<u32>,
    /// The number of its first one, among all of a core's barriers or flags.
    pub first: usize,
}

impl Row {
    pub fn numbers(&self) -> std::ops::Range<usize> {
        self.first..self.first + self.stages.unwrap_or(1) as usize
    }

    /// `full[2]`, if the row holds the barrier or flag with this number.
    fn label(&self, number: usize) -> Option<String> {
        self.numbers().contains(&number).then(|| match self.stages {
            Some(_) => format!("{}[{}]", self.name, number - self.first),
            None => self.name.clone(),
        })
    }
}

#[derive(Debug)]
pub(crate) struct Barrier {
    pub row: Row,
    /// None where the body initialises it.
    pub arrivals: Option<i64>,
}

#[derive(Debug)]
pub(crate) struct Flag {
    pub row: Row,
    pub from: Pipe,
    pub to: Pipe,
    pub set: bool,
}

#[derive(Debug)]
pub(crate) struct Fifo {
    /// An index into the body's buffers, which has its name, and a stage for each slot.
    pub buffer: usize,
    pub slots: u32,
    /// The flags of each vector core that say "a tile is ready" and "there is room".
    pub ready: usize,
    pub room: usize,
}

/// One barrier or flag of a [`Row`].
#[derive(Debug)]
pub(crate) struct Member {
    first: usize,
    stages: u32,
    index: Expr,
}

impl Member {
    #[inline]
    pub fn number(&self, variables: &[i64]) -> Result<usize, ProgramError> {
        Ok(self.first + self.index.within(variables, "the index", 0..=i64::from(self.stages) - 1)? as usize)
    }
}

/// A region of an argument or of a buffer.
#[derive(Debug)]
pub(crate) struct Operand {
    pub base: Base,
    pub space: Space,
    pub name: String,
    subscripts: Vec<Subscript<Expr>>,
    pub place: SourceSpan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    /// An index into [`Call::args`].
    Argument(usize),
    /// An index into [`Body::buffers`].
    Buffer(usize),
}

impl Operand {
    #[inline]
    pub fn view(&self, body: &Body, call: &Call, variables: &[i64]) -> Result<View, ProgramError> {
        let mut view = match self.base {
            Base::Argument(index) => call.args[index].1,
            Base::Buffer(index) => body.buffers[index].view,
        };
        self.narrow(&mut view, variables)?;
        Ok(view)
    }

    /// Turns all of its argument or buffer into its own region.
    #[inline(always)]
    pub fn narrow(&self, view: &mut View, variables: &[i64]) -> Result<(), ProgramError> {
        if self.subscripts.is_empty() {
            Ok(())
        } else {
            view.slice(|| &self.name, &self.subscripts, variables, self.place)
        }
    }
}

/// What one task passes to its body.
#[derive(Debug)]
pub(crate) struct Call {
    /// An index into the program's bodies.
    pub body: u32,
    /// Each argument's tensor and region.
    pub args: Box<[(Symbol, View)]>,
    pub scalars: Box<[i64]>,
    pub round: u32,

    pub blocks: u32,
    pub sync_start: bool,
}

impl Body {
    /// The start of one lane's run through a role.
    pub fn walker(&self, call: &Call, rank: u32, block: u32, lane: u32) -> Walker {
        let mut walker = Walker::in_kernel(self.slots, i64::from(call.blocks) * i64::from(self.lanes()));
        walker.variables[..=LANE]
            .copy_from_slice(&[rank, call.round, block, call.blocks, lane].map(i64::from));
        walker.variables[LANE + 1..][..call.scalars.len()].copy_from_slice(&call.scalars);
        walker
    }

    /// The steps that each of its tasks is sure to take.
    pub(super) fn least_steps(&self) -> u64 {
        let steps = |role: &Role| role.code.at_least(|_| 1).saturating_mul(role.lanes.into());
        self.roles.iter().map(steps).fold(0, u64::saturating_add)
    }

    /// How many lanes run in a block, over all its roles and cores.
    pub fn lanes(&self) -> u32 {
        self.roles.iter().map(|role| role.lanes * role.parts.count()).sum()
    }

    pub fn barrier_name(&self, number: usize) -> String {
        self.barriers.iter().find_map(|barrier| barrier.row.label(number)).unwrap_or_default()
    }

    pub fn flag_name(&self, number: usize) -> String {
        self.flags.iter().find_map(|flag| flag.row.label(number)).unwrap_or_default()
    }
}
