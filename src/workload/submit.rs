//! A task as a running program asks for it: its id, its tensors, its edges and its times.

use std::sync::Arc;

use super::body::Call;
use super::error::ProgramError;
use super::streams::StreamCall;
use super::symbol::Symbol;
use super::view::View;
use crate::engine::Time;
use crate::engine::units::{Dimension, count};
use crate::io::SourceSpan;
pub(crate) use crate::trace::Role;
use crate::trace::{HeapBound, Parts, RINGS, TaskKind};

pub(crate) const MAX_BLOCKS: u32 = 1 << 20;
/// The most tasks that a rank may submit to one ring.
const MAX_TASKS: u32 = 1_000_000_000;
/// The most blocks of all of a rank's tasks together.
pub(super) const MAX_RUN_BLOCKS: u64 = 2_000_000_000;
/// The most bytes that a timed task may state.
pub(super) const MAX_TASK_BYTES: u64 = 1 << 48;

/// One call that a launching thread makes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op<'p> {
    /// The task is in the cursor's `submit`.
    Submit,
    /// Opens the scope with this index in the program's `scopes`.
    Open(u32),
    Close,
    /// A scalar read or write of the one argument in the cursor's `submit`.
    Access {
        write: bool,
    },
    Delay(Time),
    Abort(&'p str, SourceSpan),
}

/// A task of one rank: its ring, and its number among that ring's tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TaskId(u32);

impl TaskId {
    pub fn new(ring: usize, local: u32) -> TaskId {
        TaskId(local << 2 | ring as u32)
    }

    pub fn ring(self) -> usize {
        self.0 as usize % RINGS
    }

    pub fn local(self) -> u32 {
        self.0 >> 2
    }

    /// The id in the 64-bit form that the runtime and its traces use.
    pub fn wide(self) -> u64 {
        (self.ring() as u64) << 32 | u64::from(self.local())
    }
}

impl std::fmt::Display for TaskId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(&crate::trace::task_label(self.wide()))
    }
}

/// Gives one rank's tasks their ids, and holds them to the limits of a run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TaskCounter {
    next_local: [u32; RINGS],
    blocks: u64,
}

impl TaskCounter {
    /// The id of the next task, which is submitted inside `depth` scopes besides the program's own.
    #[inline]
    pub fn next_id(&mut self, depth: usize, place: SourceSpan) -> Result<TaskId, ProgramError> {
        let ring = depth.min(RINGS - 1);
        if self.next_local[ring] == MAX_TASKS {
            return Err(past_limit(place, MAX_TASKS.into(), "tasks"));
        }
        self.next_local[ring] += 1;
        Ok(TaskId::new(ring, self.next_local[ring] - 1))
    }

    #[inline]
    pub fn add_blocks(&mut self, blocks: u32, place: SourceSpan) -> Result<(), ProgramError> {
        self.blocks += u64::from(blocks);
        if self.blocks > MAX_RUN_BLOCKS { Err(past_limit(place, MAX_RUN_BLOCKS, "blocks")) } else { Ok(()) }
    }

    pub fn has_counted(&self, id: TaskId) -> bool {
        id.local() < self.next_local[id.ring()]
    }
}

#[cold]
fn past_limit(place: SourceSpan, limit: u64, what: &str) -> ProgramError {
    ProgramError::limit(place, format!("the run went past the limit of {} {what}", count(limit)))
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
    /// How many arguments the tensor map looks up or records.
    pub mapped: u32,
    /// How many arguments the tensor map records.
    pub recorded: u32,
    /// Whether any argument has [`Arg::outlives_scope`] set.
    pub has_outlived: bool,
    pub scalars: Vec<(Symbol, i64, Dimension)>,
    /// The explicit edges, until the tensor map adds those that it infers.
    pub deps: Deps,
    /// What its new tensors take from the heap ring.
    pub heap: u64,
    /// What is known of `heap`, where a recording only bounds it.
    pub heap_bound: Option<HeapBound>,
    /// The stream that it is launched on. Its `deps` include the stream's previous task.
    pub stream: Option<u32>,
    /// What else the stream runtime is told of it.
    pub call: Option<StreamCall>,
    /// The collective that it calls in place of a kernel, as an index into the program's `collectives`.
    pub collective: Option<u32>,
    /// The tasks of other ranks that it waits for.
    pub remote_deps: Vec<RemoteTask>,
    /// The orchestrator's time on it, where the workload gives that in place of the model.
    pub own_time: Option<OwnTime>,
    /// An earlier task whose result the orchestrator waits for before it submits this one.
    pub awaited: Option<TaskId>,
    pub place: SourceSpan,
}

impl Submit {
    /// The bytes of its tensor slices. One that is read and written counts twice.
    pub fn slice_bytes(&self) -> u64 {
        let bytes = self.args.iter().map(|arg| arg.view.bytes() << u32::from(arg.role == Role::InOut));
        bytes.fold(0, u64::saturating_add).min(MAX_TASK_BYTES)
    }
}

/// The orchestrator's work on one task, without stalls, contention or the profiler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct OwnTime {
    /// The program's own code, since the previous submit.
    pub code: Time,
    pub submit: Time,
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
    pub place: SourceSpan,
}

impl Arg {
    /// Whether the tensor map looks for its writers.
    pub fn is_looked_up(&self) -> bool {
        matches!(self.role, Role::In | Role::InOut) && !self.manual_dep
    }

    /// Whether the tensor map records its task as a writer.
    pub fn is_recorded(&self) -> bool {
        matches!(self.role, Role::InOut | Role::Out) && !self.manual_dep
    }
}

/// A task of another rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct RemoteTask {
    pub rank: u32,
    pub id: TaskId,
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

impl Dep {
    fn merge(&mut self, other: Dep) {
        self.wait |= other.wait;
        self.retain |= other.retain;
    }
}

/// One edge for each producer, in the order of their ids, with the flags of all that were added.
#[derive(Clone, Debug, Default)]
pub(crate) struct Deps(Vec<Dep>);

impl Deps {
    /// Up to this length the list is kept in order. A longer one is sorted once, by [`Deps::finish`].
    const SHORT: usize = 32;

    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline(always)]
    pub fn add(&mut self, dep: Dep) {
        let mut at = self.0.len();
        if at < Self::SHORT {
            while at > 0 && self.0[at - 1].producer >= dep.producer {
                at -= 1;
                if self.0[at].producer == dep.producer {
                    return self.0[at].merge(dep);
                }
            }
        }
        // `Vec::insert` would make a call to move an edge or two.
        self.0.push(dep);
        for later in (at + 1..self.0.len()).rev() {
            self.0.swap(later - 1, later);
        }
    }

    /// Must follow the last [`Deps::add`].
    #[inline]
    pub fn finish(&mut self) {
        if self.0.len() > Self::SHORT {
            self.sort_and_merge();
        }
    }

    fn sort_and_merge(&mut self) {
        self.0.sort_unstable_by_key(|dep| dep.producer);
        self.0.dedup_by(|later, kept| {
            let is_same = later.producer == kept.producer;
            if is_same {
                kept.merge(*later);
            }
            is_same
        });
    }

    /// Replaces the edges with a copy of another list's.
    #[inline]
    pub fn assign(&mut self, deps: &[Dep]) {
        self.0.clear();
        // `extend_from_slice` would make two calls to copy an edge or three.
        deps.iter().for_each(|&dep| self.0.push(dep));
    }
}

impl std::ops::Deref for Deps {
    type Target = [Dep];

    fn deref(&self) -> &[Dep] {
        &self.0
    }
}

/// How long a task's blocks run.
#[derive(Clone, Debug)]
pub(crate) enum Durations {
    Same(Time),
    /// By block, then by core of the cluster. A single row stands for every block.
    ByBlock(Arc<Vec<[Time; 3]>>),
    /// The times come from running the kernel's body. [`Durations::get`] gives zero for them.
    Body(Arc<Call>),
    /// The blocks also move bytes, and run longer than their times if HBM is too slow for that.
    Moving(Arc<Moving>),
}

/// The times of a task that states its bytes. Its blocks move those in proportion to their times.
#[derive(Debug)]
pub(crate) struct Moving {
    times: Durations,
    bytes: u64,
    /// How many times one of its blocks runs on a core, and the sum of those times in picoseconds.
    executions: u64,
    work: u128,
}

impl Moving {
    /// The bytes of one block on one core, where it runs for `time`.
    pub fn bytes_in(&self, time: Time) -> u64 {
        let share = (u128::from(self.bytes) * u128::from(time.ps())).checked_div(self.work);
        share.map_or(self.bytes / self.executions, |bytes| bytes as u64)
    }
}

impl Default for Durations {
    fn default() -> Durations {
        Durations::Same(Time::ZERO)
    }
}

impl Durations {
    /// These times, each `factor` times as long, with no bytes. A body has no times to scale.
    pub fn scaled(&self, factor: f64) -> Durations {
        let scaled = |time: Time| time.scaled(factor).min(Time::LIMIT);
        match self.times() {
            Durations::Same(time) => Durations::Same(scaled(*time)),
            Durations::ByBlock(rows) => {
                Durations::ByBlock(Arc::new(rows.iter().map(|row| row.map(scaled)).collect()))
            }
            body => body.clone(),
        }
    }

    #[inline]
    pub fn get(&self, block: u32, part: usize) -> Time {
        match self {
            Durations::Same(time) => *time,
            Durations::ByBlock(times) => times[(block as usize).min(times.len() - 1)][part],
            Durations::Body(_) => Time::ZERO,
            Durations::Moving(moving) => moving.times.get(block, part),
        }
    }

    /// The times of a block, by core of its cluster.
    #[inline]
    pub fn of_block(&self, block: u32) -> [Time; 3] {
        match self.times() {
            Durations::ByBlock(times) => times[(block as usize).min(times.len() - 1)],
            same => [same.get(0, 0); 3],
        }
    }

    /// These times, for a task whose `blocks` on `parts` move `bytes` in all. With none, it needs no events.
    pub fn moving(self, bytes: u64, blocks: u32, parts: Parts) -> Durations {
        if bytes == 0 {
            return self;
        }
        let work = parts.iter().map(|part| self.work(blocks, part)).sum();
        let executions = u64::from(blocks * parts.count()).max(1);
        Durations::Moving(Arc::new(Moving { times: self, bytes, executions, work }))
    }

    /// The times alone, without any bytes.
    pub fn times(&self) -> &Durations {
        if let Durations::Moving(moving) = self { &moving.times } else { self }
    }

    /// The bytes that the task states, or zero.
    pub fn bytes(&self) -> u64 {
        if let Durations::Moving(moving) = self { moving.bytes } else { 0 }
    }

    /// Whether the times hold however busy the memory is.
    pub fn ignores_bandwidth(&self) -> bool {
        matches!(self, Durations::Same(_) | Durations::ByBlock(_))
    }

    /// The picoseconds that `blocks` blocks take together, on one core of their clusters.
    pub fn work(&self, blocks: u32, part: usize) -> u128 {
        match self.times() {
            Durations::ByBlock(rows) if rows.len() > 1 => {
                rows.iter().map(|row| u128::from(row[part].ps())).sum()
            }
            same => u128::from(same.get(0, part).ps()) * u128::from(blocks),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_come_sorted_and_merged_in_a_list_of_any_length() {
        for count in [1, 2, 5, 31, 32, 33, 100] {
            let dep = |local, wait, retain| Dep { producer: TaskId::new(1, local), wait, retain };
            let mut deps = Deps::default();
            // 37 shares no factor with any count, so each producer comes once in a round.
            (0..count).for_each(|step| deps.add(dep(step * 37 % count, true, false)));
            (0..count).step_by(2).for_each(|local| deps.add(dep(local, false, true)));
            deps.finish();
            assert_eq!(*deps, *(0..count).map(|local| dep(local, true, local % 2 == 0)).collect::<Vec<_>>());
        }
    }
}
