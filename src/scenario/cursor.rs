//! Running a program for one rank, one orchestrator call at a time.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::body::Call;
use super::expr::Expr;
use super::flow::Walker;
use super::program::{
    self, Action, Base, DepStep, MAX_INDICES, Region, SubmitStep, Symbol, Timing, Variable,
};
use super::syntax::Subscript;
use super::{Fault, Program, Role, View};
use crate::engine::Time;
use crate::engine::units::{Dimension, count};
use crate::io::Place;
use crate::trace::{Parts, RINGS, TaskKind};

const MAX_BLOCKS: i64 = 1 << 20;
const MAX_TASKS: u32 = 1_000_000_000;
/// Blocks of all of a rank's tasks together.
const MAX_RUN_BLOCKS: u64 = 2_000_000_000;
const MAX_DEPS: usize = 1 << 20;
/// The runtime rounds each new tensor up to this.
const HEAP_ALIGNMENT: u64 = 1024;

/// A task of one rank: its ring, and its number among that ring's tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TaskId(u32);

impl TaskId {
    #[inline]
    pub fn new(ring: usize, local: u32) -> TaskId {
        TaskId(local << 2 | ring as u32)
    }

    #[inline]
    pub fn ring(self) -> usize {
        self.0 as usize % RINGS
    }

    #[inline]
    pub fn local(self) -> u32 {
        self.0 >> 2
    }

    /// As the runtime and its traces write it.
    pub fn wide(self) -> u64 {
        (self.ring() as u64) << 32 | u64::from(self.local())
    }
}

impl std::fmt::Display for TaskId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(&crate::trace::task_label(self.wide()))
    }
}

/// One call of the orchestrator.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op<'p> {
    /// The task is in [`Cursor::submit`].
    Submit,
    /// Opens the scope with this index in [`Program::scopes`].
    Open(u32),
    Close,
    /// A scalar read or write of the one argument in [`Cursor::submit`].
    Access {
        write: bool,
    },
    Delay(Time),
    Abort(&'p str, Place),
}

/// A task as the program asks for it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Submit {
    pub id: TaskId,
    /// A kernel whose predicate is false arrives as a dummy.
    pub kind: TaskKind,
    pub kernel: u32,
    pub parts: Parts,
    pub blocks: u32,
    pub sync_start: bool,
    pub early: bool,
    /// Whether it has a predicate, which rules out early dispatch.
    pub predicated: bool,
    pub durations: Durations,
    pub args: Vec<Arg>,
    pub scalars: Vec<(Symbol, i64, Dimension)>,
    /// The explicit edges. The same task may appear twice.
    pub deps: Vec<Dep>,
    /// What its new tensors take from the heap ring.
    pub heap: u64,
    pub place: Place,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Arg {
    pub role: Role,
    /// What the program calls its tensor.
    pub tensor: Symbol,
    pub view: View,
    /// The task that allocated it; none for an external tensor.
    pub creator: Option<TaskId>,
    pub manual_dep: bool,
    /// Whether the scope that allocated it has closed, so that its memory may be reused.
    pub outlives_scope: bool,
    pub place: Place,
}

/// An edge from an earlier task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dep {
    pub producer: TaskId,
    /// Whether it orders execution.
    pub wait: bool,
    /// Whether it keeps the producer's slot and heap until the consumer is done.
    pub retain: bool,
}

/// How long a task's blocks run.
#[derive(Clone, Debug)]
pub(crate) enum Durations {
    Same(Time),
    /// By block, then by core of the cluster.
    ByBlock(Arc<[[Time; 3]]>),
    /// Only running the kernel's body can tell. Until then they count as zero.
    Body(Arc<Call>),
}

impl Default for Durations {
    fn default() -> Durations {
        Durations::Same(Time::ZERO)
    }
}

impl Durations {
    #[inline]
    pub fn get(&self, block: u32, part: usize) -> Time {
        match self {
            Durations::Same(time) => *time,
            Durations::ByBlock(times) => times[block as usize][part],
            Durations::Body(_) => Time::ZERO,
        }
    }
}

/// A variable's name and indices, packed for a quick hash.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key(Symbol, u128);

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let rest = ((self.1 >> 64) as u64).rotate_left(16) ^ u64::from(self.0);
        state.write_u64(self.1 as u64 ^ rest.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    }
}

#[derive(Clone, Copy)]
struct Allocation {
    view: View,
    creator: TaskId,
    manual_dep: bool,
    /// The depth of the scope that made it, and that scope's serial number.
    scope: (usize, u64),
}

pub(crate) struct Cursor<'p> {
    program: &'p Program,
    walker: Walker,
    ids: FxHashMap<Key, TaskId>,
    allocations: FxHashMap<Key, Allocation>,
    next_buffer: u64,
    blocks: u64,
    next_local: [u32; RINGS],
    /// The serial numbers of the open scopes.
    scopes: Vec<u64>,
    opened: u64,
    /// The task of the latest [`Op::Submit`].
    pub submit: Submit,
}

impl<'p> Cursor<'p> {
    pub fn new(program: &'p Program, rank: u32) -> Cursor<'p> {
        let mut walker = Walker::new(program.slots, i64::from(program.ranks) * i64::from(program.rounds));
        walker.variables[program::RANK] = rank.into();
        Cursor {
            program,
            walker,
            ids: FxHashMap::default(),
            allocations: FxHashMap::default(),
            next_buffer: program.tensors.len() as u64,
            blocks: 0,
            next_local: [0; RINGS],
            scopes: vec![0],
            opened: 0,
            submit: Submit::default(),
        }
    }

    pub fn round(&self) -> u32 {
        self.walker.variables[program::ROUND] as u32
    }

    /// Starts the program again, with no ids or allocations, if it has another round.
    pub fn next_round(&mut self) -> bool {
        let again = self.round() + 1 < self.program.rounds;
        if again {
            self.walker.variables[program::ROUND] += 1;
            self.walker.rewind();
            self.ids.clear();
            self.allocations.clear();
        }
        again
    }

    /// The next call; none at the end of the round.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Op<'p>>, Fault> {
        let Some(action) = self.walker.next(&self.program.code)? else { return Ok(None) };
        Ok(Some(match action {
            Action::Submit(step) => {
                self.walker.worked();
                self.fill(step)?;
                Op::Submit
            }
            Action::Open(scope) => {
                self.opened += 1;
                self.scopes.push(self.opened);
                Op::Open(*scope)
            }
            Action::Close => {
                self.scopes.pop();
                Op::Close
            }
            Action::Access(region) => {
                self.submit.args = vec![self.arg(region)?];
                self.submit.deps.clear();
                self.submit.place = region.place;
                Op::Access { write: region.role == Role::InOut }
            }
            Action::Delay(time) => Op::Delay(time.time(&self.walker.variables)?),
            Action::Abort(message, place) => Op::Abort(message, *place),
        }))
    }

    fn fill(&mut self, step: &SubmitStep) -> Result<(), Fault> {
        let ring = (self.scopes.len() - 1).min(RINGS - 1);
        let id = TaskId::new(ring, self.next_local[ring]);
        self.next_local[ring] += 1;
        if self.next_local[ring] > MAX_TASKS {
            return Err(Fault::new(
                step.place,
                format!("the run went past the limit of {} tasks", count(MAX_TASKS.into())),
            ));
        }
        self.submit.deps.clear();
        for dep in &step.deps {
            self.depend(dep, 0, 0, 1)?;
        }
        self.submit.args.clear();
        for region in &step.regions {
            let arg = self.arg(region)?;
            self.submit.args.push(arg);
        }
        self.allocate(step, id)?;
        if let Some(variable) = &step.id {
            self.ids.insert(self.key(variable)?, id);
        }
        let (submit, variables) = (&mut self.submit, &mut self.walker.variables);
        submit.id = id;
        submit.kind = if step.when.as_ref().map_or(Ok(1), |when| when.value(variables))? == 0 {
            TaskKind::Dummy
        } else {
            step.kind
        };
        submit.predicated = step.when.is_some();
        submit.kernel = step.kernel;
        submit.parts = if submit.kind == TaskKind::Kernel {
            self.program.kernels[step.kernel as usize].parts
        } else {
            Parts::default()
        };
        submit.blocks = step.blocks.within(variables, "`blocks`", 1..=MAX_BLOCKS)? as u32;
        self.blocks += u64::from(submit.blocks);
        if self.blocks > MAX_RUN_BLOCKS {
            return Err(Fault::new(
                step.place,
                format!("the run went past the limit of {} blocks", count(MAX_RUN_BLOCKS)),
            ));
        }
        submit.sync_start = step.sync_start.value(variables)? != 0 && submit.blocks > 1;
        submit.early = step.early.value(variables)? != 0;
        submit.place = step.place;
        submit.scalars.clear();
        for scalar in &step.scalars {
            variables[scalar.slot as usize] = scalar.value.value(variables)?;
            submit.scalars.push((scalar.name, variables[scalar.slot as usize], scalar.dimension));
        }
        variables[program::BLOCKS] = submit.blocks.into();
        submit.durations = match &step.timing {
            Timing::None => Durations::default(),
            Timing::Same(time) => Durations::Same(time.time(variables)?),
            Timing::ByBlock(times) => by_block(times, submit.blocks as usize, variables)?,
            Timing::Body(body) => Durations::Body(Arc::new(Call {
                body: *body,
                args: submit.args.iter().map(|arg| (arg.tensor, arg.view)).collect(),
                scalars: submit.scalars.iter().map(|scalar| scalar.1).collect(),
                round: variables[program::ROUND] as u32,
                blocks: submit.blocks,
                sync_start: submit.sync_start,
            })),
        };
        Ok(())
    }

    fn allocate(&mut self, step: &SubmitStep, creator: TaskId) -> Result<(), Fault> {
        self.submit.heap = 0;
        for new in &step.new {
            let (place, manual_dep) = (new.variable.place, new.manual_dep);
            let view = View::whole(self.next_buffer, new.dtype, &new.shape, &self.walker.variables, place)?;
            self.next_buffer += 1;
            let depth = self.scopes.len() - 1;
            self.allocations.insert(
                self.key(&new.variable)?,
                Allocation { view, creator, manual_dep, scope: (depth, self.scopes[depth]) },
            );
            self.submit.heap = self.submit.heap.saturating_add(view.bytes().next_multiple_of(HEAP_ALIGNMENT));
            let (role, tensor) = (Role::New, new.variable.name);
            self.submit.args.push(Arg {
                role,
                tensor,
                view,
                creator: None,
                manual_dep,
                outlives_scope: false,
                place,
            });
        }
        Ok(())
    }

    fn arg(&self, region: &Region) -> Result<Arg, Fault> {
        let (role, place) = (region.role, region.place);
        let mut arg = match &region.base {
            Base::External(index) => {
                let &program::Tensor { name: tensor, view, manual_dep, .. } = &self.program.tensors[*index];
                Arg { role, tensor, view, creator: None, manual_dep, outlives_scope: false, place }
            }
            Base::Allocated(variable) => {
                let key = self.key(variable)?;
                let Some(&Allocation { view, creator, manual_dep, scope }) = self.allocations.get(&key)
                else {
                    return Err(Fault::new(
                        place,
                        format!(
                            "`{}` is used before any step has allocated it",
                            self.describe(key, variable)
                        ),
                    ));
                };
                let outlives_scope = self.scopes.get(scope.0) != Some(&scope.1);
                Arg {
                    role,
                    tensor: variable.name,
                    view,
                    creator: Some(creator),
                    manual_dep,
                    outlives_scope,
                    place,
                }
            }
        };
        if !region.subscripts.is_empty() {
            arg.view.slice(
                self.program.symbol(arg.tensor),
                &region.subscripts,
                &self.walker.variables,
                place,
            )?;
        }
        Ok(arg)
    }

    #[inline(always)]
    fn index(&self, index: &Expr) -> Result<i32, Fault> {
        Ok(index.within(&self.walker.variables, "an index", i32::MIN.into()..=i32::MAX.into())? as i32)
    }

    #[inline]
    fn key(&self, variable: &Variable) -> Result<Key, Fault> {
        let mut packed = 0;
        for subscript in &variable.indices {
            if let Subscript::At(index) = subscript {
                packed = pack(packed, self.index(index)?);
            }
        }
        Ok(Key(variable.name, packed))
    }

    /// Adds an edge for each id that `dep` names, given its first `done` indices, whose ranges
    /// name `around` ids.
    #[inline(always)]
    fn depend(&mut self, dep: &DepStep, done: usize, mut packed: u128, around: usize) -> Result<(), Fault> {
        for (position, subscript) in dep.id.indices.iter().enumerate().skip(done) {
            match subscript {
                Subscript::At(index) => packed = pack(packed, self.index(index)?),
                Subscript::Range(start, end) => {
                    return self.depend_on_range(dep, [start, end], position + 1, packed, around);
                }
            }
        }
        let key = Key(dep.id.name, packed);
        match self.ids.get(&key) {
            Some(&producer) => self.submit.deps.push(Dep { producer, wait: dep.wait, retain: dep.retain }),
            None if dep.optional => {}
            None => return Err(self.no_such_id(key, dep)),
        }
        Ok(())
    }

    #[inline(never)]
    fn depend_on_range(
        &mut self,
        dep: &DepStep,
        [start, end]: [&Option<Expr>; 2],
        done: usize,
        packed: u128,
        around: usize,
    ) -> Result<(), Fault> {
        let bound = |given: &Option<Expr>| given.as_ref().map_or(Ok(0), |given| self.index(given));
        let mut range = bound(start)?..bound(end)?;
        let ids = range.len() * around;
        if ids > MAX_DEPS {
            return Err(Fault::new(
                dep.id.place,
                format!("a range names at most {} ids", count(MAX_DEPS as u64)),
            ));
        }
        range.try_for_each(|index| self.depend(dep, done, pack(packed, index), ids))
    }

    #[cold]
    fn no_such_id(&self, key: Key, dep: &DepStep) -> Fault {
        let id = self.describe(key, &dep.id);
        let cause = format!(
            "no earlier task has the id `{id}`; a task can wait only for earlier ones, so a graph cannot have a cycle"
        );
        Fault::new(dep.id.place, cause)
    }

    fn describe(&self, key: Key, variable: &Variable) -> String {
        let name = self.program.symbol(key.0);
        let indices: Vec<String> = (0..variable.indices.len())
            .rev()
            .map(|index| ((key.1 >> (32 * index)) as i32).to_string())
            .collect();
        if indices.is_empty() { name.to_owned() } else { format!("{name}[{}]", indices.join(", ")) }
    }
}

#[inline]
fn pack(packed: u128, index: i32) -> u128 {
    const { assert!(MAX_INDICES * 32 <= 128) };
    packed << 32 | u128::from(index as u32)
}

fn by_block(times: &[Vec<Expr>; 3], blocks: usize, variables: &mut [i64]) -> Result<Durations, Fault> {
    if let Some(list) = times.iter().find(|list| list.len() > 1 && list.len() != blocks) {
        return Err(Fault::new(
            list[0].place,
            format!("the list has {} times, and `blocks` is {blocks}", list.len()),
        ));
    }
    let mut all = vec![[Time::ZERO; 3]; blocks];
    for (block, row) in all.iter_mut().enumerate() {
        variables[program::BLOCK] = block as i64;
        for (time, list) in row.iter_mut().zip(times).filter(|(_, list)| !list.is_empty()) {
            *time = list[block % list.len()].time(variables)?;
        }
    }
    Ok(Durations::ByBlock(all.into()))
}
