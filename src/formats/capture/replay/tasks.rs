//! All that a replay takes from a trace's tasks: their order, their edges and their durations.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::given::{BlockTimes, GivenTask, GivenTimes};
use crate::engine::Time;
use crate::formats::capture::run::HOST_BUILD_GRAPH;
use crate::trace::{Groups, Parts, RINGS, Shape, Task, TaskKind, Trace};
use crate::workload::{Operation, OperationId};

/// A trace does not say where scopes closed. Closing them this often lets the rings drain.
pub(super) const SCOPE_TASKS: usize = 1024;

/// The ring that a task's id names. `host_build_graph` has only one.
pub(super) fn ring(trace: &Trace, task: &Task) -> usize {
    let is_hosted = trace.origin.runtime.as_deref() == Some(HOST_BUILD_GRAPH);
    Some((task.id >> 32) as usize).filter(|&ring| ring < RINGS && !is_hosted).unwrap_or(0)
}

/// A trace's records, gathered by its own indices of tasks.
pub(super) struct RecordedTasks<'a> {
    trace: &'a Trace,
    given: &'a GivenTimes,
    /// Each rank's tasks, in order.
    ranks: Groups<u32>,
    /// For each rank, how many tasks all ranks had submitted at the end of each of its rounds.
    round_ends: Groups<u32>,
    /// The indices of the edges into each task, by producer.
    edges: Groups<u32>,
    /// The indices of each task's block executions.
    rows: Groups<u32>,
    /// A kernel has one shape, so a name that ran in two shapes becomes two kernels.
    names: FxHashMap<(u32, Parts), String>,
    /// The cores that each of those kernels is written for.
    pub kernels: BTreeMap<String, Parts>,
    /// Those of them whose times are a guess.
    pub assumed: BTreeSet<String>,
}

impl<'a> RecordedTasks<'a> {
    pub fn new(trace: &'a Trace, given: &'a GivenTimes) -> RecordedTasks<'a> {
        let (tasks, ranks) = (trace.tasks.len(), trace.layout.ranks as usize);
        let round_ends = trace.simpler.rounds.iter().map(|round| (round.rank, round.submitted));
        let mut recorded = RecordedTasks {
            trace,
            given,
            ranks: indices_by(ranks, &trace.tasks, |task| task.rank),
            round_ends: Groups::new(ranks, round_ends).sorted_by(|&end| end),
            edges: indices_by(tasks, &trace.edges, |edge| edge.to)
                .sorted_by(|&edge| trace.edges[edge as usize].from),
            rows: indices_by(tasks, &trace.rows, |row| row.task),
            names: FxHashMap::default(),
            kernels: BTreeMap::new(),
            assumed: BTreeSet::new(),
        };
        recorded.name_kernels();
        recorded
    }

    fn name_kernels(&mut self) {
        for &index in (0..self.trace.layout.ranks).flat_map(|rank| self.ranks.get(rank)) {
            let task = &self.trace.tasks[index as usize];
            if task.kind != TaskKind::Kernel || self.names.contains_key(&(task.kernel, task.parts)) {
                continue;
            }
            let cores: Vec<&str> = task.parts.iter().map(|part| Parts::NAMES[part]).collect();
            let mut name = self.trace.kernel_name(task).to_owned();
            while self.kernels.contains_key(&name) {
                name = format!("{name} ({})", cores.join(", "));
            }
            let parts = if self.shape(task) == Shape::Aiv { Parts::AIV } else { task.parts };
            if self.given(index).is_some_and(|given| given.is_assumed) {
                self.assumed.insert(name.clone());
            }
            self.kernels.insert(name.clone(), parts);
            self.names.insert((task.kernel, task.parts), name);
        }
    }

    /// A kernel from a device with one kind of core runs on the vector cores of a device with two.
    fn shape(&self, task: &Task) -> Shape {
        if self.trace.layout.unit.is_some() { Shape::Aiv } else { task.parts.shape() }
    }

    /// The round of its rank in which a task was submitted.
    pub fn round_of(&self, task: u32) -> u32 {
        let ends = self.round_ends.get(self.trace.tasks[task as usize].rank);
        ends.partition_point(|&end| end <= task) as u32
    }

    /// The tasks of each of a rank's rounds that has any.
    pub fn rounds_of(&self, rank: u32) -> impl Iterator<Item = &[u32]> {
        self.ranks.get(rank).chunk_by(|&a, &b| self.round_of(a) == self.round_of(b))
    }

    /// A rank's tasks, in order.
    pub fn of_rank(&self, rank: u32) -> &[u32] {
        self.ranks.get(rank)
    }

    pub fn waits_for(&self, task: u32, producer: u32) -> bool {
        self.edges
            .get(task)
            .binary_search_by_key(&producer, |&edge| self.trace.edges[edge as usize].from)
            .is_ok()
    }

    fn given(&self, task: u32) -> Option<&'a GivenTask> {
        self.given.get(task as usize)?.as_ref()
    }

    pub fn fan_in(&self, task: u32) -> usize {
        self.edges.get(task).len()
    }

    /// The operation for a task. `ids` has those of the tasks before it.
    pub fn operation(&self, index: u32, ids: &[OperationId]) -> Operation {
        let task = &self.trace.tasks[index as usize];
        let mut operation = match task.kind {
            TaskKind::Allocation if self.fan_in(index) == 0 => return Operation::allocation(0),
            TaskKind::Allocation | TaskKind::Dummy => Operation::dummy(self.trace.kernel_name(task)),
            TaskKind::Kernel if task.sync_start => self.kernel(index).sync_start(),
            TaskKind::Kernel => self.kernel(index),
        };
        for &edge in self.edges.get(index) {
            let edge = &self.trace.edges[edge as usize];
            let producer = [ids[edge.from as usize]];
            operation = if edge.wait_only { operation.wait(producer) } else { operation.after(producer) };
        }
        if task.early { operation.early() } else { operation }
    }

    fn kernel(&self, index: u32) -> Operation {
        let task = &self.trace.tasks[index as usize];
        let name = &self.names[&(task.kernel, task.parts)];
        let mut times: [BlockTimes; 3] = Default::default();
        let given = self.given(index);
        for part in task.parts.iter() {
            times[part] = given.map_or_else(|| self.times(index, part), |given| given.times[part].clone());
        }
        let kernel = match self.shape(task) {
            Shape::Mix => Operation::mix(name, &times[0], &times[1], &times[2]),
            shape => Operation::kernel_by_block(name, shape, &times[task.parts.iter().next().unwrap_or(0)]),
        };
        kernel.blocks(given.map_or(task.blocks, |given| given.blocks))
    }

    /// A task's times on one core of its cluster. Blocks that have no row take the mean of those that do.
    fn times(&self, index: u32, part: usize) -> BlockTimes {
        let task = &self.trace.tasks[index as usize];
        let mut recorded = SmallVec::<[Option<Time>; 4]>::new();
        for row in self.rows.get(index).iter().map(|&row| &self.trace.rows[row as usize]) {
            if task.parts.run_by(self.trace.layout.part(row.core)) == part {
                recorded.resize(recorded.len().max(row.block as usize + 1), None);
                recorded[row.block as usize] = Some(row.end - row.start);
            }
        }
        let mut known = recorded.iter().flatten().copied();
        let mean = Time(known.clone().sum::<Time>().ps() / known.clone().count().max(1) as u64);
        let listed = if known.all(|time| time == mean) { 1 } else { task.blocks as usize };
        (0..listed).map(|block| recorded.get(block).copied().flatten().unwrap_or(mean)).collect()
    }
}

/// The indices of `items`, gathered by a number below `count`.
fn indices_by<T>(count: usize, items: &[T], number: fn(&T) -> u32) -> Groups<u32> {
    Groups::new(count, items.iter().enumerate().map(|(index, item)| (number(item), index as u32)))
}
