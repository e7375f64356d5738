//! Running a program for one rank, one orchestrator call at a time.

use std::sync::Arc;

use super::body::Call;
use super::expr::Expr;
use super::flow::Walker;
use super::program::{
    self, Action, Allocation, Base, DepStep, Grid, Ids, MAX_BLOCKS, NewTensor, Region, SubmitStep, Timing,
    Variable,
};
use super::syntax::Subscript;
use super::table::{self, Key, Tables};
use super::{Arg, Dep, Deps, Durations, Program, ProgramError, Role, Submit, TaskId, View};
use crate::engine::Time;
use crate::engine::units::count;
use crate::io::SourceSpan;
use crate::trace::{Parts, RINGS, TaskKind};

const MAX_TASKS: u32 = 1_000_000_000;
/// Blocks of all of a rank's tasks together.
const MAX_RUN_BLOCKS: u64 = 2_000_000_000;
const MAX_DEPS: usize = 1 << 20;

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
    Abort(&'p str, SourceSpan),
}

pub(crate) struct Cursor<'p> {
    program: &'p Program,
    walker: Walker,
    ids: Tables<TaskId>,
    allocations: Tables<Allocation>,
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
            ids: Tables::new(),
            allocations: Tables::new(),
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
            (self.ids, self.allocations) = (Tables::new(), Tables::new());
        }
        again
    }

    /// The next call; none at the end of the round.
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Op<'p>>, ProgramError> {
        match self.walker.next(&self.program.code)? {
            Some(Action::Submit(step)) => self.fill(step).map(|()| Some(Op::Submit)),
            Some(other) => self.act(other).map(Some),
            None => Ok(None),
        }
    }

    #[inline(never)]
    fn act(&mut self, action: &'p Action) -> Result<Op<'p>, ProgramError> {
        Ok(match action {
            Action::Submit(_) => unreachable!("`next` takes submits itself, with no call"),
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
                self.take_args(std::slice::from_ref(&**region))?;
                self.submit.deps.clear();
                self.submit.place = region.place;
                Op::Access { write: region.role == Role::InOut }
            }
            Action::Delay(time) => Op::Delay(time.time(&self.walker.variables)?),
            Action::Abort(message, place) => Op::Abort(message, *place),
        })
    }

    #[inline(always)]
    fn fill(&mut self, step: &SubmitStep) -> Result<(), ProgramError> {
        self.walker.worked();
        let ring = (self.scopes.len() - 1).min(RINGS - 1);
        let id = TaskId::new(ring, self.next_local[ring]);
        self.next_local[ring] += 1;
        if self.next_local[ring] > MAX_TASKS {
            return Err(past_limit(step.place, MAX_TASKS.into(), "tasks"));
        }
        self.submit.deps.clear();
        if !step.deps.is_empty() {
            self.depend(&step.deps)?;
        }
        self.take_args(&step.regions)?;
        self.submit.heap = 0;
        if !step.new.is_empty() {
            self.allocate(&step.new, id)?;
        }
        let (submit, variables) = (&mut self.submit, &mut self.walker.variables[..]);
        if let Some(variable) = &step.id {
            self.ids.set(variable, variables, &id)?;
        }
        (submit.id, submit.kernel, submit.place) = (id, step.kernel, step.place);
        (submit.kind, submit.parts, submit.predicated) = (step.kind, step.parts, step.when.is_some());
        if let Some(when) = &step.when
            && when.value(variables)? == 0
        {
            (submit.kind, submit.parts) = (TaskKind::Dummy, Parts::default());
        }
        (submit.blocks, submit.sync_start, submit.early) = match &step.grid {
            &Grid::Single { early } => (1, false, early),
            Grid::Computed(grid) => {
                let [blocks, sync_start, early] = &**grid;
                let blocks = blocks.within(variables, "`blocks`", 1..=MAX_BLOCKS)? as u32;
                (blocks, sync_start.value(variables)? != 0 && blocks > 1, early.value(variables)? != 0)
            }
        };
        self.blocks += u64::from(submit.blocks);
        if self.blocks > MAX_RUN_BLOCKS {
            return Err(past_limit(step.place, MAX_RUN_BLOCKS, "blocks"));
        }
        submit.scalars.clear();
        for scalar in &step.scalars {
            variables[scalar.slot as usize] = scalar.value.value(variables)?;
            submit.scalars.push((scalar.name, variables[scalar.slot as usize], scalar.dimension));
        }
        variables[program::BLOCKS] = submit.blocks.into();
        match (&step.timing, &mut submit.durations) {
            (Timing::Same(time), Durations::Same(old)) => *old = time.time(variables)?,
            (timing, _) => submit.durations = durations(timing, submit, variables)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn allocate(&mut self, tensors: &[NewTensor], creator: TaskId) -> Result<(), ProgramError> {
        let (submit, variables) = (&mut self.submit, &self.walker.variables[..]);
        let scope = (self.scopes.len() - 1, self.scopes[self.scopes.len() - 1]);
        for new in tensors {
            let (mut shaped, mut whole, mut bytes) = (None, &new.whole, new.heap);
            if let Some(shape) = &new.shape {
                let view = View::whole(0, whole.arg.view.dtype, shape, variables, whole.arg.place)?;
                whole = shaped.insert(Allocation { arg: Arg { view, ..whole.arg }, scope });
                bytes = program::heap_block(&view);
            }
            submit.heap = submit.heap.saturating_add(bytes);
            // Each copy is made first and changed after: copying what has just been written is slow.
            push(&mut submit.args, &whole.arg).view.buffer = self.next_buffer;
            let kept = self.allocations.set(&new.variable, variables, whole)?;
            (kept.arg.view.buffer, kept.arg.creator, kept.scope) = (self.next_buffer, Some(creator), scope);
            self.next_buffer += 1;
        }
        Ok(())
    }

    #[inline(always)]
    fn take_args(&mut self, regions: &[Region]) -> Result<(), ProgramError> {
        let submit = &mut self.submit;
        submit.args.clear();
        (submit.mapped, submit.recorded, submit.has_outlived) = (0, 0, false);
        if regions.is_empty() { Ok(()) } else { self.add_args(regions) }
    }

    #[inline(never)]
    fn add_args(&mut self, regions: &[Region]) -> Result<(), ProgramError> {
        let (submit, variables) = (&mut self.submit, &self.walker.variables[..]);
        for region in regions {
            let arg = match &region.base {
                Base::External(whole) => push(&mut submit.args, whole),
                Base::Allocated(variable) => {
                    let Some(Allocation { arg, scope }) = self.allocations.get(variable, variables)? else {
                        let name = describe(self.program, variable, table::key(variable, variables)?);
                        let cause = format!("`{name}` is used before any step has allocated it");
                        return Err(ProgramError::new(region.place, cause));
                    };
                    let arg = push(&mut submit.args, arg);
                    (arg.role, arg.place) = (region.role, region.place);
                    if self.scopes.get(scope.0) != Some(&scope.1) {
                        (arg.outlives_scope, submit.has_outlived) = (true, true);
                    }
                    arg
                }
            };
            if !region.subscripts.is_empty() {
                arg.view.slice(
                    || self.program.symbol(arg.tensor),
                    &region.subscripts,
                    variables,
                    region.place,
                )?;
            }
            if !arg.manual_dep {
                submit.mapped += u32::from(region.role != Role::NoDep);
                submit.recorded += u32::from(arg.is_recorded());
            }
        }
        Ok(())
    }

    /// Adds an edge for each id that the steps name.
    #[inline(never)]
    fn depend(&mut self, steps: &[DepStep]) -> Result<(), ProgramError> {
        let (variables, deps) = (&self.walker.variables[..], &mut self.submit.deps);
        for step in steps {
            match &step.ids {
                Ids::One(id) => match self.ids.get(id, variables)? {
                    Some(&producer) => deps.add(Dep { producer, wait: step.wait, retain: step.retain }),
                    None if step.optional => {}
                    None => return Err(no_such_id(self.program, id, table::key(id, variables)?)),
                },
                Ids::Ranges(ids) => {
                    let ranges = Ranges { program: self.program, known: &self.ids, variables, step, ids };
                    ranges.add(Key::default(), 0, 1, deps)?;
                }
            }
        }
        Ok(())
    }
}

/// The ids of one step that has a range among its indices, such as `t[i, 0:4]`.
struct Ranges<'a> {
    program: &'a Program,
    known: &'a Tables<TaskId>,
    variables: &'a [i64],
    step: &'a DepStep,
    ids: &'a Variable<Subscript<Expr>>,
}

impl Ranges<'_> {
    /// Adds those that start with the first `done` indices of `key`, whose ranges name `around` ids.
    fn add(&self, mut key: Key, done: usize, around: usize, deps: &mut Deps) -> Result<(), ProgramError> {
        let index = |index| table::index(index, self.variables);
        match self.ids.indices.get(done) {
            Some(Subscript::At(given)) => {
                key[done] = index(given)?;
                self.add(key, done + 1, around, deps)
            }
            Some(Subscript::Range(start, end)) => {
                let mut range = start.as_ref().map_or(Ok(0), index)?..end.as_ref().map_or(Ok(0), index)?;
                let ids = range.len() * around;
                if ids > MAX_DEPS {
                    let cause = format!("a range names at most {} ids", count(MAX_DEPS as u64));
                    return Err(ProgramError::new(self.ids.place, cause));
                }
                range.try_for_each(|index| {
                    key[done] = index;
                    self.add(key, done + 1, ids, deps)
                })
            }
            None => {
                let &DepStep { wait, retain, optional, .. } = self.step;
                match self.known.by_key(self.ids.name, key) {
                    Some(&producer) => deps.add(Dep { producer, wait, retain }),
                    None if optional => {}
                    None => return Err(no_such_id(self.program, self.ids, key)),
                }
                Ok(())
            }
        }
    }
}

/// Unlike `Vec::push`, this copies the argument only once.
#[inline(always)]
fn push<'a>(args: &'a mut Vec<Arg>, arg: &Arg) -> &'a mut Arg {
    let at = args.len();
    args.extend_from_slice(std::slice::from_ref(arg));
    &mut args[at]
}

#[cold]
fn past_limit(place: SourceSpan, limit: u64, what: &str) -> ProgramError {
    ProgramError::new(place, format!("the run went past the limit of {} {what}", count(limit)))
}

#[cold]
fn no_such_id<I>(program: &Program, id: &Variable<I>, key: Key) -> ProgramError {
    let name = describe(program, id, key);
    let cause = format!(
        "no earlier task has the id `{name}`; a task can wait only for earlier ones, so a graph cannot have a cycle"
    );
    ProgramError::new(id.place, cause)
}

fn describe<I>(program: &Program, variable: &Variable<I>, key: Key) -> String {
    let name = program.symbol(variable.name);
    let indices: Vec<String> = key[..variable.indices.len()].iter().map(i32::to_string).collect();
    if indices.is_empty() { name.to_owned() } else { format!("{name}[{}]", indices.join(", ")) }
}

#[inline(never)]
fn durations(timing: &Timing, submit: &Submit, variables: &mut [i64]) -> Result<Durations, ProgramError> {
    Ok(match timing {
        Timing::None => Durations::default(),
        Timing::Same(time) => Durations::Same(time.time(variables)?),
        Timing::ByBlock(times) => by_block(times, submit.blocks as usize, variables)?,
        Timing::Body(body) => call(*body, submit, variables),
    })
}

fn call(body: u32, submit: &Submit, variables: &[i64]) -> Durations {
    Durations::Body(Arc::new(Call {
        body,
        args: submit.args.iter().map(|arg| (arg.tensor, arg.view)).collect(),
        scalars: submit.scalars.iter().map(|scalar| scalar.1).collect(),
        round: variables[program::ROUND] as u32,
        blocks: submit.blocks,
        sync_start: submit.sync_start,
    }))
}

fn by_block(times: &[Vec<Expr>; 3], blocks: usize, variables: &mut [i64]) -> Result<Durations, ProgramError> {
    if let Some(list) = times.iter().find(|list| list.len() > 1 && list.len() != blocks) {
        return Err(ProgramError::new(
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
