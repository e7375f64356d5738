//! A program's operations in a form that can be rearranged, and the way back to lists.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::engine::Time;
use crate::engine::units::count;
use crate::error::{Error, ErrorKind, Result};
use crate::io::SourceSpan;
use crate::trace::TaskKind;
use crate::workload::cursor::Cursor;
use crate::workload::graph::TensorMap;
use crate::workload::list::OperationList;
use crate::workload::lower::POLL_PERIOD;
use crate::workload::program::{Kernel, Operations, Program};
use crate::workload::submit::{Dep, Deps, Op, Role, Submit, TaskCounter, TaskId};
use crate::workload::symbol::Symbol;

/// The most steps of a draft, which holds every one of them in memory.
pub(super) const MAX_STEPS: usize = 2_000_000;

/// While it is a draft, a task's id is only a name that is unique on its rank. Writing numbers them afresh.
pub(super) struct Draft {
    pub ranks: Vec<Rank>,
    /// How many ids [`Draft::fresh_ids`] has given out.
    fresh: u32,
}

#[derive(Default)]
pub(super) struct Rank {
    pub rounds: Vec<Vec<Step>>,
    /// The tasks that have become part of another, with that one's id.
    pub merged: FxHashMap<TaskId, TaskId>,
}

#[derive(Clone)]
pub(super) enum Step {
    Task(Box<Task>),
    Access { write: bool, access: Box<Task> },
    Open(u32),
    Close,
    Delay(Time),
    Abort(String, SourceSpan),
}

#[derive(Clone)]
pub(super) struct Task {
    pub submit: Submit,
    /// The edges that its tensors imply.
    pub inferred: Vec<Inferred>,
}

#[derive(Clone, Copy)]
pub(super) struct Inferred {
    pub producer: TaskId,
    /// The use that found the producer in the tensor map. An edge from a tensor's creator has none.
    pub tensor: Option<TensorUse>,
}

#[derive(Clone, Copy)]
pub(super) struct TensorUse {
    pub buffer: u64,
    pub name: Symbol,
    /// Whether the task writes the tensor as well as reading it.
    pub updates: bool,
}

impl Step {
    /// Its task, or the access that stands in for one.
    pub fn call(&self) -> Option<&Task> {
        match self {
            Step::Task(task) | Step::Access { access: task, .. } => Some(task),
            _ => None,
        }
    }

    pub fn call_mut(&mut self) -> Option<&mut Task> {
        match self {
            Step::Task(task) | Step::Access { access: task, .. } => Some(task),
            _ => None,
        }
    }

    pub fn task(&self) -> Option<&Task> {
        if let Step::Task(task) = self { Some(task) } else { None }
    }

    /// The kernel that it runs on cores, if it runs one.
    pub fn kernel(&self) -> Option<u32> {
        let submit = &self.task()?.submit;
        (submit.kind == TaskKind::Kernel && submit.collective.is_none()).then_some(submit.kernel)
    }
}

impl Task {
    /// The tasks of its rank that it waits for. One may come several times.
    pub fn awaited(&self) -> impl Iterator<Item = TaskId> {
        let explicit = self.submit.deps.iter().filter(|dep| dep.wait).map(|dep| dep.producer);
        explicit.chain(self.inferred.iter().map(|edge| edge.producer))
    }

    pub fn wait_for(&mut self, producers: &[TaskId]) {
        producers
            .iter()
            .for_each(|&producer| self.submit.deps.add(Dep { producer, wait: true, retain: false }));
    }
}

/// Gives other ids to the tasks of its own rank that a submit names. A task has no edge to itself.
pub(super) fn rename_producers(submit: &mut Submit, rename: impl Fn(TaskId) -> TaskId) {
    let mut deps = Deps::default();
    let renamed = submit.deps.iter().map(|dep| Dep { producer: rename(dep.producer), ..*dep });
    renamed.filter(|dep| dep.producer != submit.id).for_each(|dep| deps.add(dep));
    deps.finish();
    submit.deps = deps;
    submit.awaited = submit.awaited.map(&rename);
    submit.args.iter_mut().for_each(|arg| arg.creator = arg.creator.map(&rename));
}

/// Brings a submit's counts up to date with its arguments.
pub(super) fn count_args(submit: &mut Submit) {
    submit.mapped = submit.args.iter().filter(|arg| arg.is_looked_up() || arg.is_recorded()).count() as u32;
    submit.recorded = submit.args.iter().filter(|arg| arg.is_recorded()).count() as u32;
    submit.has_outlived = submit.args.iter().any(|arg| arg.outlives_scope);
}

/// The number of a kernel or a dummy, which is added unless the program has it.
pub(super) fn add_kernel(program: &mut Program, kernel: Kernel) -> u32 {
    let known =
        program.kernels.iter().position(|known| known.name == kernel.name && known.parts == kernel.parts);
    known.unwrap_or_else(|| {
        program.kernels.push(kernel);
        program.kernels.len() - 1
    }) as u32
}

pub(super) fn too_long() -> String {
    format!("this edit takes a workload of at most {} steps, before it and after", count(MAX_STEPS as u64))
}

impl Draft {
    /// Reads a program, with its `task_edits` made.
    pub fn read(program: &Program, proceed: &dyn Fn() -> Result<()>) -> Result<Draft> {
        let (mut ranks, mut steps) = (Vec::new(), 0);
        for rank in 0..program.ranks {
            let (mut cursor, mut rounds) = (Cursor::new(program, rank), Vec::new());
            loop {
                let mut round =
                    Round { program, steps: Vec::new(), map: TensorMap::default(), manual: Vec::new() };
                while !round.has_aborted()
                    && let Some(op) = cursor.next().map_err(|error| program.error(error))?
                {
                    round.push(op, &cursor.submit);
                    steps += 1;
                    if steps > MAX_STEPS {
                        return Err(Error::new(&program.name, too_long()).with_kind(ErrorKind::Limit));
                    } else if steps.is_multiple_of(POLL_PERIOD as usize) {
                        proceed()?;
                    }
                }
                let is_last = round.has_aborted() || !cursor.next_round();
                rounds.push(round.steps);
                if is_last {
                    break;
                }
            }
            ranks.push(Rank { rounds, ..Rank::default() });
        }
        Ok(Draft { ranks, fresh: 0 })
    }

    /// Reserves ids that no task has, and returns the function that gives each of them. They count down from
    /// the largest, which no program reaches.
    pub fn fresh_ids(&mut self, count: u32) -> impl Fn(u32) -> TaskId + use<> {
        let first = (u32::MAX >> 2) - self.fresh;
        self.fresh += count;
        move |nth| TaskId::new(0, first - nth)
    }

    pub fn rounds(&self) -> impl Iterator<Item = &Vec<Step>> {
        self.ranks.iter().flat_map(|rank| &rank.rounds)
    }

    /// Makes these the program's operations.
    pub fn write(self, program: &mut Program) -> Result<()> {
        let ids = self.ranks.iter().map(|rank| rank.new_ids(program)).collect::<Result<Vec<_>>>()?;
        let mut lists = Vec::new();
        for (rank, own) in self.ranks.into_iter().zip(&ids) {
            let mut list = OperationList::default();
            for (index, round) in rank.rounds.into_iter().enumerate() {
                if index > 0 {
                    list.end_round();
                }
                round.into_iter().for_each(|step| push(&mut list, step, own, &ids));
            }
            list.shrink_to_fit();
            lists.push(list);
        }
        program.operations = Operations::Listed(Arc::new(lists));
        program.task_edits.clear();
        Ok(())
    }
}

type NewIds = FxHashMap<TaskId, TaskId>;

impl Rank {
    /// The id that each task gets from its position and its depth.
    fn new_ids(&self, program: &Program) -> Result<NewIds> {
        let (mut ids, mut counter, mut depth) = (NewIds::default(), TaskCounter::default(), 0);
        for step in self.rounds.iter().flatten() {
            match step {
                Step::Task(task) => {
                    let Submit { id, blocks, place, .. } = task.submit;
                    ids.insert(id, counter.next_id(depth, place).map_err(|error| program.error(error))?);
                    counter.add_blocks(blocks, place).map_err(|error| program.error(error))?;
                }
                Step::Open(_) => depth += 1,
                Step::Close => depth -= 1,
                _ => {}
            }
        }
        for (&part, whole) in &self.merged {
            ids.insert(part, ids[whole]);
        }
        Ok(ids)
    }
}

fn push(list: &mut OperationList, step: Step, own: &NewIds, by_rank: &[NewIds]) {
    let none = Submit::default();
    match step {
        Step::Task(task) => {
            let mut submit = Submit { id: own[&task.submit.id], ..task.submit };
            rename_producers(&mut submit, |id| own[&id]);
            submit.remote_deps.iter_mut().for_each(|task| task.id = by_rank[task.rank as usize][&task.id]);
            submit.remote_deps.sort_unstable();
            submit.remote_deps.dedup();
            list.push(Op::Submit, &submit);
        }
        Step::Access { write, mut access } => {
            rename_producers(&mut access.submit, |id| own[&id]);
            list.push(Op::Access { write }, &access.submit);
        }
        Step::Open(scope) => list.push(Op::Open(scope), &none),
        Step::Close => list.push(Op::Close, &none),
        Step::Delay(time) => list.push(Op::Delay(time), &none),
        Step::Abort(message, place) => list.push(Op::Abort(&message, place), &none),
    }
}

/// One round of one rank, as far as it has been read.
struct Round<'p> {
    program: &'p Program,
    steps: Vec<Step>,
    map: TensorMap,
    /// Whether each open scope is manual.
    manual: Vec<bool>,
}

impl Round<'_> {
    fn has_aborted(&self) -> bool {
        matches!(self.steps.last(), Some(Step::Abort(..)))
    }

    fn push(&mut self, op: Op, submit: &Submit) {
        let step = match op {
            Op::Submit => Step::Task(Box::new(self.task(submit))),
            Op::Access { write } => {
                let mut probe = submit.clone();
                self.map.add_writers(&mut probe);
                let inferred = inferred_by(&probe, false).collect();
                Step::Access { write, access: Box::new(Task { submit: submit.clone(), inferred }) }
            }
            Op::Open(scope) => {
                self.manual.push(self.program.scopes[scope as usize].manual);
                Step::Open(scope)
            }
            Op::Close => {
                self.manual.pop();
                Step::Close
            }
            Op::Delay(time) => Step::Delay(time),
            Op::Abort(message, place) => Step::Abort(message.to_owned(), place),
        };
        self.steps.push(step);
    }

    fn task(&mut self, submit: &Submit) -> Task {
        let (infers, mut inferred) = (self.manual.last() != Some(&true), Vec::new());
        // The arguments are looked up one at a time, to learn which of them gives each edge.
        for &arg in submit.args.iter().filter(|_| infers) {
            let mut probe = Submit { args: vec![arg], ..Submit::default() };
            self.map.add_producers(&mut probe, true);
            inferred.extend(inferred_by(&probe, arg.role == Role::InOut));
        }
        self.map.record(submit, infers);
        Task { submit: submit.clone(), inferred }
    }
}

/// The edges that the tensor map has given a submit with one argument.
fn inferred_by(probe: &Submit, updates: bool) -> impl Iterator<Item = Inferred> {
    let arg = probe.args[0];
    let tensor = TensorUse { buffer: arg.view.buffer, name: arg.tensor, updates };
    probe.deps.iter().map(move |&Dep { producer, .. }| Inferred {
        producer,
        tensor: (arg.creator != Some(producer)).then_some(tensor),
    })
}
