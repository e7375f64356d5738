//! A replay's steps, made on demand from a few numbers for each task.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{SCOPE_TASKS, ring};
use crate::engine::Time;
use crate::formats::capture::groups::Groups;
use crate::formats::scenario::file::{Either, Kernel, On};
use crate::formats::scenario::plain::{BlockTimes, IdRanges, Plain, PlainSteps, PlainTask, Work};
use crate::formats::scenario::{Generator, Steps};
use crate::trace::{Parts, Shape, Task, TaskKind, Trace};

/// All that the steps take from a trace, by its own indices of tasks.
pub(super) struct Tasks {
    /// Each rank's tasks, in order.
    pub ranks: Groups<u32>,
    /// The producers that a task waits for and holds: in order, and only those of its own rank.
    held: Groups<u32>,
    /// Those that it only waits for.
    awaited: Groups<u32>,
    durations: Groups<Duration>,
    submits: Vec<Submit>,
    /// The trace's own names, and then the scenario's kernels.
    names: Vec<String>,
    pub kernels: BTreeMap<String, Kernel>,
}

#[derive(Clone, Copy)]
struct Submit {
    kind: TaskKind,
    ring: u8,
    name: u32,
    parts: Parts,
    blocks: u32,
    sync_start: bool,
    early: bool,
    has_consumers: bool,
}

/// How long one block ran on one core of its cluster.
#[derive(Clone, Copy, Default)]
struct Duration {
    block: u32,
    part: u8,
    time: Time,
}

impl Tasks {
    pub fn new(trace: &Trace) -> Tasks {
        let (count, rank) = (trace.tasks.len(), |task: u32| trace.tasks[task as usize].rank);
        let edges = trace.edges.iter().filter(|edge| rank(edge.from) == rank(edge.to));
        let durations = trace.rows.iter().map(|row| {
            let (parts, own) = (trace.tasks[row.task as usize].parts, trace.layout.part(row.core));
            let part = parts.run_by(own);
            (row.task, Duration { block: row.block, part: part as u8, time: row.end - row.start })
        });
        let submits = trace.tasks.iter().map(|task| Submit {
            kind: task.kind,
            ring: ring(trace, task) as u8,
            name: task.kernel,
            parts: task.parts,
            blocks: task.blocks,
            sync_start: task.sync_start,
            early: task.early,
            has_consumers: false,
        });
        let producers = |wait_only: bool| {
            let edges = edges.clone().filter(move |edge| edge.wait_only == wait_only);
            Groups::new(count, edges.map(|edge| (edge.to, edge.from))).sorted_by(|&producer| producer)
        };
        let mut tasks = Tasks {
            ranks: Groups::new(trace.layout.ranks as usize, (0..count as u32).map(|task| (rank(task), task))),
            held: producers(false),
            awaited: producers(true),
            durations: Groups::new(count, durations),
            submits: submits.collect(),
            names: trace.kernels.clone(),
            kernels: BTreeMap::new(),
        };
        edges.for_each(|edge| tasks.submits[edge.from as usize].has_consumers = true);
        tasks.name_kernels(trace);
        tasks
    }

    /// A scenario's kernel has one shape, so a name that ran in two shapes becomes two kernels.
    fn name_kernels(&mut self, trace: &Trace) {
        let mut known = FxHashMap::default();
        for &index in (0..trace.layout.ranks).flat_map(|rank| self.ranks.get(rank)) {
            let task = &trace.tasks[index as usize];
            if task.kind == TaskKind::Kernel {
                let name = known.entry((task.kernel, task.parts)).or_insert_with(|| {
                    self.names.push(add_kernel(&mut self.kernels, trace, task));
                    self.names.len() as u32 - 1
                });
                self.submits[index as usize].name = *name;
            }
        }
    }

    pub fn fan_in(&self, task: u32) -> usize {
        self.held.get(task).len() + self.awaited.get(task).len()
    }

    /// One rank's program.
    pub fn steps(self: &Arc<Tasks>, rank: u32) -> Steps {
        Steps::Generated(Arc::new(Rank { tasks: Arc::clone(self), rank }))
    }

    /// The steps at `depth`. Each task is nested as deep as its ring.
    fn nest<'a>(&'a self, tasks: &'a [u32], depth: u8) -> impl Iterator<Item = Plain<'a>> {
        let is_deeper = move |task: &u32| self.submits[*task as usize].ring > depth;
        tasks.chunk_by(move |a, b| is_deeper(a) && is_deeper(b)).map(move |run| {
            if is_deeper(&run[0]) { self.scope(run, depth + 1) } else { Plain::Task(self.task(run[0])) }
        })
    }

    fn scope<'a>(&'a self, tasks: &'a [u32], depth: u8) -> Plain<'a> {
        Plain::Scope(Box::new(self.nest(tasks, depth)))
    }

    fn task(&self, index: u32) -> PlainTask<'_> {
        let task = &self.submits[index as usize];
        let &Submit { blocks, sync_start, early, .. } = task;
        let name = &self.names[task.name as usize];
        let times = |part| times(self.durations.get(index), part, blocks);
        let work = match task.kind {
            TaskKind::Allocation if self.fan_in(index) == 0 => Work::Allocation,
            TaskKind::Allocation | TaskKind::Dummy => Work::Dummy { name, early },
            TaskKind::Kernel => {
                let time = match task.parts.shape() {
                    Shape::Mix => Either::Object(task.parts.iter().map(|part| (part, times(part))).collect()),
                    _ => Either::Short(times(task.parts.iter().next().unwrap_or(0))),
                };
                Work::Kernel { name, blocks, sync_start, early, time }
            }
        };
        let (after, wait) = (ranges(self.held.get(index)), ranges(self.awaited.get(index)));
        PlainTask { id: task.has_consumers.then_some(index), after, wait, work }
    }
}

struct Rank {
    tasks: Arc<Tasks>,
    rank: u32,
}

impl Generator for Rank {
    fn steps(&self) -> PlainSteps<'_> {
        let chunks = self.tasks.ranks.get(self.rank).chunks(SCOPE_TASKS);
        Box::new(chunks.flat_map(|chunk| self.tasks.nest(chunk, 0)))
    }
}

/// Each run of neighbours is one range.
fn ranges(ids: &[u32]) -> IdRanges {
    ids.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len() as u32).collect()
}

/// Adds the task's kernel under a name that no other has, and returns that name.
fn add_kernel(kernels: &mut BTreeMap<String, Kernel>, trace: &Trace, task: &Task) -> String {
    let cores: Vec<String> = task.parts.iter().map(|part| Parts::NAMES[part].to_owned()).collect();
    let mut name = trace.kernel_name(task).to_owned();
    while kernels.contains_key(&name) {
        name = format!("{name} ({})", cores.join(", "));
    }
    let (on, cores) = match task.parts.shape() {
        _ if trace.layout.unit.is_some() => (On::Core, Vec::new()),
        Shape::Aic => (On::Aic, Vec::new()),
        Shape::Aiv => (On::Aiv, Vec::new()),
        Shape::Mix => (On::Mix, if task.parts == Parts::ALL { Vec::new() } else { cores }),
    };
    kernels.insert(name.clone(), Kernel { on, cores, ..Kernel::default() });
    name
}

/// A task's times on one core of its cluster. Blocks that have no row take the mean of those that do.
fn times(durations: &[Duration], part: usize, blocks: u32) -> BlockTimes {
    let mut recorded = SmallVec::<[Option<Time>; 4]>::new();
    for duration in durations.iter().filter(|duration| usize::from(duration.part) == part) {
        recorded.resize(recorded.len().max(duration.block as usize + 1), None);
        recorded[duration.block as usize] = Some(duration.time);
    }
    let mut known = recorded.iter().flatten().copied();
    let mean = Time(known.clone().sum::<Time>().ps() / known.clone().count().max(1) as u64);
    let listed = if known.all(|time| time == mean) { 1 } else { blocks as usize };
    (0..listed).map(|block| recorded.get(block).copied().flatten().unwrap_or(mean)).collect()
}
