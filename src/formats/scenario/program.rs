//! A checked program: all that the simulator sees of a scenario.

use super::body::Body;
use super::domain::Domain;
use super::expr::Expr;
use super::flow::{Code, MAX_KERNEL_ITERATIONS, Walker};
use super::syntax::Subscript;
use super::{Arg, Contents, ProgramError, View};
use crate::engine::units::{Dimension, count};
use crate::error::Error;
use crate::io::{SourceSpan, SourceSpans};
use crate::trace::{Parts, TaskKind};

/// An index into [`Program::symbols`].
pub(crate) type Symbol = u32;

/// The most indices that an id or an allocated tensor's name can carry.
pub(super) const MAX_INDICES: usize = 4;
pub(super) const MAX_BLOCKS: i64 = 1 << 20;
const MAX_KERNEL_STEPS: u64 = 20_000_000_000;

#[derive(Debug)]
pub(crate) struct Program {
    pub name: String,
    pub ranks: u32,
    pub rounds: u32,
    /// Dummies and allocations have entries too, for their names.
    pub kernels: Vec<Kernel>,
    /// The external tensors.
    pub tensors: Vec<Tensor>,
    pub domains: Vec<Domain>,
    /// Their contents before the run, and those that they must have after it.
    pub init: Vec<Contents>,
    pub expect: Vec<Contents>,
    /// One for each `submit` step whose kernel's body is used.
    pub bodies: Vec<Body>,
    /// Every `scope` step, after the program's own scope at depth 0.
    pub scopes: Vec<Scope>,
    /// The names of tensors, ids and arguments.
    pub symbols: Vec<String>,
    pub places: SourceSpans,
    pub(super) code: Code<Action>,
    pub(super) slots: u32,
}

impl Program {
    pub fn error(&self, fault: ProgramError) -> Error {
        self.places.error(fault.0.0, fault.0.1)
    }

    /// Whether a run that finishes is sure to have more tasks and rows than this. Only the loops
    /// and branches are run, which is quick. As they do no work, a long search ends in a fault.
    pub fn has_more_records_than(&self, limit: u64) -> bool {
        let (mut walker, mut records) = (Walker::new(self.slots, 1), 0);
        for (rank, round) in (0..self.ranks)
            .flat_map(|rank| (0..self.rounds).map(move |round| (rank, round)))
            .take(limit as usize)
        {
            (walker.variables[RANK], walker.variables[ROUND]) = (rank.into(), round.into());
            walker.rewind();
            loop {
                match walker.next(&self.code) {
                    Ok(Some(Action::Submit(step))) => {
                        records += 1 + u64::from(step.kind == TaskKind::Kernel && step.when.is_none());
                    }
                    Ok(Some(_)) => {}
                    Ok(None) => break,
                    Err(_) => return false,
                }
                if records > limit {
                    return true;
                }
            }
        }
        false
    }

    /// Refuses kernels whose loops are each within bounds, but that are sure to run for days together.
    pub fn check_work(&self) -> Result<(), Error> {
        let each = self.code.at_least(|action| match action {
            // A kernel that is too long by itself is refused at its loop.
            Action::Submit(step) if let (Timing::Body(body), None) = (&step.timing, &step.when) => {
                self.bodies[*body as usize].least_steps().min(MAX_KERNEL_ITERATIONS as u64)
            }
            _ => 0,
        });
        let steps = each.saturating_mul(u64::from(self.ranks) * u64::from(self.rounds));
        if steps > MAX_KERNEL_STEPS {
            let (steps, limit) = (count(steps), count(MAX_KERNEL_STEPS));
            let cause =
                format!("its kernels would take at least {steps} steps in all, and the limit is {limit}");
            return Err(self.places.error(self.scopes[0].place, cause));
        }
        Ok(())
    }

    /// Whether any kernel reaches other ranks.
    pub fn communicates(&self) -> bool {
        self.bodies.iter().any(|body| body.communicates)
    }

    pub fn symbol(&self, symbol: Symbol) -> &str {
        &self.symbols[symbol as usize]
    }

    /// A scope's name, or else its place.
    pub fn scope_name(&self, scope: u32) -> String {
        let scope = &self.scopes[scope as usize];
        scope.name.clone().unwrap_or_else(|| self.places.trail(scope.place))
    }
}

#[derive(Debug)]
pub(crate) struct Kernel {
    pub name: String,
    pub parts: Parts,
    /// Whether its time is a guess.
    pub assumed: bool,
}

#[derive(Debug)]
pub(crate) struct Tensor {
    pub name: Symbol,
    pub view: View,
    pub manual_dep: bool,
}

#[derive(Debug)]
pub(crate) struct Scope {
    pub name: Option<String>,
    pub manual: bool,
    pub place: SourceSpan,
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

#[derive(Debug)]
#[repr(u8)]
pub(super) enum Action {
    Submit(Box<SubmitStep>),
    Open(u32),
    Close,
    /// A scalar read, or a write if the region's role is `InOut`.
    Access(Box<Region>),
    Delay(Expr),
    Abort(String, SourceSpan),
}

#[derive(Debug)]
pub(super) struct SubmitStep {
    pub kind: TaskKind,
    pub kernel: u32,
    pub parts: Parts,
    pub id: Option<Variable>,
    pub regions: Box<[Region]>,
    pub new: Box<[NewTensor]>,
    pub scalars: Box<[Scalar]>,
    pub deps: Box<[DepStep]>,
    pub grid: Grid,
    pub when: Option<Box<Expr>>,
    pub timing: Timing,
    pub place: SourceSpan,
}

/// A task's blocks, and how they may start.
#[derive(Debug)]
pub(super) enum Grid {
    Single {
        early: bool,
    },
    /// `blocks`, `sync_start` and `early`.
    Computed(Box<[Expr; 3]>),
}

/// A name with indices that the running program sets, such as `t[l % 2, j]`.
#[derive(Debug)]
pub(super) struct Variable<I = Expr> {
    pub name: Symbol,
    pub indices: Box<[I]>,
    pub place: SourceSpan,
}

#[derive(Debug)]
pub(super) struct DepStep {
    pub ids: Ids,
    pub optional: bool,
    pub wait: bool,
    pub retain: bool,
}

#[derive(Debug)]
pub(super) enum Ids {
    One(Variable),
    Ranges(Variable<Subscript<Expr>>),
}

#[derive(Debug)]
pub(super) struct Region {
    pub role: Role,
    /// What the kernel calls it.
    pub alias: Symbol,
    pub base: Base,
    pub subscripts: Vec<Subscript<Expr>>,
    pub place: SourceSpan,
}

#[derive(Debug)]
pub(super) enum Base {
    /// The argument, before its subscripts narrow it.
    External(Box<Arg>),
    Allocated(Variable),
}

#[derive(Debug)]
pub(super) struct NewTensor {
    pub alias: Symbol,
    pub variable: Variable,
    /// All that is known of it before the run, and its share of the heap.
    pub whole: Allocation,
    pub heap: u64,
    /// A shape that only the run can work out, which replaces that one's.
    pub shape: Option<Vec<Expr>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Allocation {
    /// All of the tensor, as a task's argument.
    pub arg: Arg,
    /// The depth of the scope that made it, and that scope's serial number.
    pub scope: (usize, u64),
}

/// What a new tensor takes from the heap, which rounds each up to 1 KiB.
pub(super) fn heap_block(tensor: &View) -> u64 {
    tensor.bytes().next_multiple_of(1024)
}

#[derive(Debug)]
pub(super) struct Scalar {
    pub name: Symbol,
    pub dimension: Dimension,
    /// Where the kernel's `time` finds it.
    pub slot: u32,
    pub value: Expr,
}

#[derive(Debug)]
#[repr(u8)]
pub(super) enum Timing {
    /// It runs on no core.
    None,
    /// One time for every block and core.
    Same(Expr),
    /// For each core of the cluster, one time or a list with one per block.
    ByBlock(Box<[Vec<Expr>; 3]>),
    /// As long as the body with this index takes.
    Body(u32),
}

/// The variables that every program has, in the order of their slots.
pub(super) const RANK: usize = 0;
pub(super) const ROUND: usize = 1;
pub(super) const BLOCK: usize = 2;
pub(super) const BLOCKS: usize = 3;
