//! One rank's operations, stored compactly so that many runs can share them.

use super::body::Call;
use super::streams::StreamCall;
use super::submit::{Arg, Dep, Durations, Op, OwnTime, RemoteTask, Submit, TaskId};
use super::symbol::Symbol;
use super::view::View;
use crate::engine::Time;
use crate::engine::units::Dimension;
use crate::io::SourceSpan;
use crate::trace::{HeapBound, Parts, TaskKind};

/// The calls that one launching thread makes, over all rounds.
#[derive(Debug, Default)]
pub(crate) struct OperationList {
    entries: Vec<Entry>,
    /// The edges of every task, one task after another.
    deps: Vec<Dep>,
    /// The stream and the call of each task that has a call. Replays have millions, so these are not boxed.
    calls: Vec<(Option<u32>, StreamCall)>,
    /// About how much memory the entries own outside this struct's vectors.
    boxed_bytes: usize,
}

#[derive(Debug)]
enum Entry {
    Submit(ListedTask),
    Open(u32),
    Close,
    Access { write: bool, place: SourceSpan, extras: Box<Extras> },
    Delay(Time),
    Abort(Box<str>, SourceSpan),
    EndOfRound,
}

/// What every task has. Its cores are not here, so that one list suits any model.
#[derive(Debug)]
struct ListedTask {
    id: TaskId,
    kind: TaskKind,
    kernel: u32,
    blocks: u32,
    sync_start: bool,
    early: bool,
    predicated: bool,
    has_call: bool,
    durations: Durations,
    dep_count: u32,
    own_time: Option<OwnTime>,
    extras: Option<Box<Extras>>,
    place: SourceSpan,
}

/// The fields of a [`Submit`] that many tasks leave empty.
#[derive(Debug, Default)]
struct Extras {
    args: Box<[Arg]>,
    mapped: u32,
    recorded: u32,
    has_outlived: bool,
    scalars: Box<[(Symbol, i64, Dimension)]>,
    heap: u64,
    heap_bound: Option<HeapBound>,
    stream: Option<u32>,
    collective: Option<u32>,
    remote_deps: Box<[RemoteTask]>,
    awaited: Option<TaskId>,
}

impl Extras {
    fn are_needed_by(submit: &Submit) -> bool {
        let has_lists =
            !submit.args.is_empty() || !submit.scalars.is_empty() || !submit.remote_deps.is_empty();
        has_lists
            || submit.heap > 0
            || submit.stream.is_some() && submit.call.is_none()
            || submit.collective.is_some()
            || submit.awaited.is_some()
            || submit.heap_bound.is_some()
    }

    fn of(submit: &Submit) -> Extras {
        Extras {
            args: submit.args[..].into(),
            mapped: submit.mapped,
            recorded: submit.recorded,
            has_outlived: submit.has_outlived,
            scalars: submit.scalars[..].into(),
            heap: submit.heap,
            heap_bound: submit.heap_bound,
            stream: submit.stream,
            collective: submit.collective,
            remote_deps: submit.remote_deps[..].into(),
            awaited: submit.awaited,
        }
    }

    #[inline]
    fn clear_in(submit: &mut Submit) {
        submit.args.clear();
        submit.scalars.clear();
        submit.remote_deps.clear();
        (submit.mapped, submit.recorded, submit.has_outlived) = (0, 0, false);
        (submit.heap, submit.stream, submit.collective) = (0, None, None);
        (submit.awaited, submit.heap_bound) = (None, None);
    }

    fn write_to(&self, submit: &mut Submit) {
        self.args[..].clone_into(&mut submit.args);
        self.scalars[..].clone_into(&mut submit.scalars);
        self.remote_deps[..].clone_into(&mut submit.remote_deps);
        (submit.mapped, submit.recorded, submit.has_outlived) =
            (self.mapped, self.recorded, self.has_outlived);
        (submit.heap, submit.stream, submit.collective) = (self.heap, self.stream, self.collective);
        submit.awaited = self.awaited;
        submit.heap_bound = self.heap_bound;
    }
}

impl OperationList {
    /// Adds a call. `submit` holds the task of an [`Op::Submit`] or the argument of an [`Op::Access`].
    pub fn push(&mut self, op: Op, submit: &Submit) {
        let entry = match op {
            Op::Submit => Entry::Submit(self.task(submit)),
            Op::Open(scope) => Entry::Open(scope),
            Op::Close => Entry::Close,
            Op::Access { write } => Entry::Access { write, place: submit.place, extras: self.extras(submit) },
            Op::Delay(time) => Entry::Delay(time),
            Op::Abort(message, place) => {
                self.boxed_bytes += message.len();
                Entry::Abort(message.into(), place)
            }
        };
        self.entries.push(entry);
    }

    /// Ends a round that another one follows.
    pub fn end_round(&mut self) {
        self.entries.push(Entry::EndOfRound);
    }

    fn task(&mut self, submit: &Submit) -> ListedTask {
        self.deps.extend_from_slice(&submit.deps);
        self.calls.extend(submit.call.map(|call| (submit.stream, call)));
        self.boxed_bytes += match submit.durations.times() {
            Durations::Same(_) | Durations::Moving(_) => 0,
            Durations::ByBlock(times) => size_of_val(&times[..]),
            Durations::Body(call) => size_of::<Call>() + call.args.len() * size_of::<(Symbol, View)>(),
        };
        ListedTask {
            id: submit.id,
            kind: submit.kind,
            kernel: submit.kernel,
            blocks: submit.blocks,
            sync_start: submit.sync_start,
            early: submit.early,
            predicated: submit.predicated,
            has_call: submit.call.is_some(),
            durations: submit.durations.clone(),
            dep_count: submit.deps.len() as u32,
            own_time: submit.own_time,
            extras: Extras::are_needed_by(submit).then(|| self.extras(submit)),
            place: submit.place,
        }
    }

    fn extras(&mut self, submit: &Submit) -> Box<Extras> {
        self.boxed_bytes +=
            size_of::<Extras>() + size_of_val(&submit.args[..]) + size_of_val(&submit.scalars[..]);
        Box::new(Extras::of(submit))
    }

    /// About how much memory the list takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.entries[..])
            + size_of_val(&self.deps[..])
            + size_of_val(&self.calls[..])
            + self.boxed_bytes
    }

    pub fn shrink_to_fit(&mut self) {
        self.entries.shrink_to_fit();
        self.deps.shrink_to_fit();
        self.calls.shrink_to_fit();
    }

    /// A run records each task, and at least one block execution for each kernel.
    pub fn least_records(&self) -> u64 {
        let records = |entry: &Entry| match entry {
            Entry::Submit(task) => 1 + u64::from(task.kind == TaskKind::Kernel),
            _ => 0,
        };
        self.entries.iter().map(records).sum()
    }

    pub fn reader(&self) -> ListReader<'_> {
        ListReader { entries: &self.entries, deps: &self.deps, calls: &self.calls }
    }
}

/// The part of a list that is still to be read.
pub(crate) struct ListReader<'p> {
    entries: &'p [Entry],
    deps: &'p [Dep],
    calls: &'p [(Option<u32>, StreamCall)],
}

impl<'p> ListReader<'p> {
    /// Moves past the end of a round. A rank whose list has ended has nothing to do in later rounds.
    pub fn start_round(&mut self) {
        self.entries = self.entries.get(1..).unwrap_or_default();
    }

    /// The next call, or none at the end of the round. `parts_of` gives a kernel's cores.
    #[inline]
    pub fn next(&mut self, submit: &mut Submit, parts_of: impl Fn(u32) -> Parts) -> Option<Op<'p>> {
        let (entry, rest) = self.entries.split_first()?;
        let op = match entry {
            Entry::Submit(task) => {
                let parts =
                    if task.kind == TaskKind::Kernel { parts_of(task.kernel) } else { Parts::default() };
                self.read_task(task, parts, submit);
                Op::Submit
            }
            Entry::Open(scope) => Op::Open(*scope),
            Entry::Close => Op::Close,
            Entry::Access { write, place, extras } => {
                extras.write_to(submit);
                submit.deps.clear();
                submit.place = *place;
                Op::Access { write: *write }
            }
            Entry::Delay(time) => Op::Delay(*time),
            Entry::Abort(message, place) => Op::Abort(message, *place),
            Entry::EndOfRound => return None,
        };
        self.entries = rest;
        Some(op)
    }

    #[inline(always)]
    fn read_task(&mut self, task: &ListedTask, parts: Parts, submit: &mut Submit) {
        let (deps, rest) = self.deps.split_at(task.dep_count as usize);
        self.deps = rest;
        submit.deps.assign(deps);
        (submit.id, submit.kind, submit.kernel, submit.parts) = (task.id, task.kind, task.kernel, parts);
        (submit.blocks, submit.sync_start, submit.early) = (task.blocks, task.sync_start, task.early);
        (submit.predicated, submit.own_time, submit.place) = (task.predicated, task.own_time, task.place);
        submit.durations = task.durations.clone();
        match &task.extras {
            Some(extras) => extras.write_to(submit),
            None => Extras::clear_in(submit),
        }
        submit.call = None;
        if task.has_call {
            let (stream, call) = self.calls[0];
            (submit.stream, submit.call, self.calls) = (stream, Some(call), &self.calls[1..]);
        }
    }
}
