//! A program as flat tables, built before the clock starts. What a device cannot run is refused.

use super::protocol::{BlockEntry, Count, Machine, Queue, TaskEntry, entry};
use crate::engine::Time;
use crate::engine::units::{count, counted};
use crate::error::{Error, Result};
use crate::graph;
use crate::io::Place;
use crate::model::Model;
use crate::scenario::{Op, Program, Submit};
use crate::trace::{Edge, Layout, Task, TaskKind, Trace};

/// Blocks and dummies together. Each run's trace is kept in memory.
const MAX_BLOCKS: usize = 1 << 22;
const MAX_EDGES: usize = 1 << 26;

pub(super) struct Plan {
    pub machine: Machine,
    pub tasks: Vec<TaskEntry>,
    pub blocks: Vec<BlockEntry>,
    pub consumers: Vec<u32>,
    /// The state at the start, with the roots queued.
    pub state: Vec<u64>,
    /// All of a trace but its times.
    pub trace: Trace,
}

impl Plan {
    pub fn new(program: &Program, model: &Model, layout: Layout, timeout: Time) -> Result<Plan> {
        let kernels = program.kernels.iter().map(|kernel| kernel.name.clone()).collect();
        let trace = Trace { name: program.name.clone(), layout, kernels, ..Trace::default() };
        let mut builder = Builder { program, model, timeout, trace, tasks: Vec::new(), blocks: Vec::new() };
        for rank in 0..program.ranks {
            builder.rank(rank)?;
        }
        Ok(builder.finish())
    }
}

struct Builder<'a> {
    program: &'a Program,
    model: &'a Model,
    timeout: Time,
    trace: Trace,
    tasks: Vec<TaskEntry>,
    blocks: Vec<BlockEntry>,
}

impl Builder<'_> {
    fn refuse(&self, place: Place, what: &str, why: &str) -> Error {
        self.program.places.error(place, format!("a device cannot run {what}: {why}"))
    }

    fn rank(&mut self, rank: u32) -> Result<()> {
        const PREBUILT: &str = "the whole graph is built before the clock starts";
        // Each submit's task, the current round with its first task, and the dummy that opens it.
        let (mut submitted, mut round, mut gate) = (Vec::new(), (0, self.tasks.len() as u32), None);
        let mut work = Time::ZERO;
        graph::walk(self.program, rank, |step| match step.op {
            Op::Submit => {
                if step.round != round.0 {
                    gate = Some(self.gate(rank, round.1));
                    round = (step.round, self.tasks.len() as u32 - 1);
                }
                let to = self.tasks.len() as u32;
                submitted.push(to);
                work += self.submit(rank, step.submit)?;
                self.check_size(step.submit.place, work)?;
                let producers = step.deps.iter().filter(|dep| dep.wait);
                let producers = producers.map(|dep| submitted[step.index_of(dep.producer) as usize]);
                let producers = producers.chain(gate.filter(|_| step.submit.kind != TaskKind::Allocation));
                self.trace.edges.extend(producers.map(|from| Edge { from, to }));
                Ok(())
            }
            Op::Access { write } if !step.deps.is_empty() => {
                let what = format!("a `{}` that waits for a task", if write { "set" } else { "get" });
                Err(self.refuse(step.submit.place, &what, PREBUILT))
            }
            Op::Delay(time) if time > Time::ZERO => Err(self.refuse(Place::ROOT, "`delay`", PREBUILT)),
            Op::Abort(message, place) => Err(self.refuse(place, "a program that reaches `abort`", message)),
            _ => Ok(()),
        })
    }

    /// A dummy that waits for every task from `first` on.
    fn gate(&mut self, rank: u32, first: u32) -> u32 {
        let to = self.tasks.len() as u32;
        if self.trace.kernels.len() == self.program.kernels.len() {
            self.trace.kernels.push("end of round".to_owned());
        }
        let kernel = self.program.kernels.len() as u32;
        // The runtime's parameter space of ids is the one that no submit uses.
        self.push(Task {
            id: 2 << 62 | u64::from(to),
            rank,
            kind: TaskKind::Dummy,
            kernel,
            blocks: 1,
            ..Task::default()
        });
        self.trace.edges.extend((first..to).map(|from| Edge { from, to }));
        to
    }

    fn push(&mut self, task: Task) {
        let (queue, blocks) = match task.kind {
            TaskKind::Kernel if task.sync_start => (Queue::SyncStart, task.blocks),
            TaskKind::Kernel => (Queue::Ordinary, task.blocks),
            _ => (Queue::Dummies, 0),
        };
        self.tasks.push(TaskEntry {
            queue,
            first_block: self.blocks.len() as u32,
            blocks,
            first_consumer: 0,
            consumers: 0,
        });
        self.trace.tasks.push(task);
    }

    /// Returns how long the task's blocks spin.
    fn submit(&mut self, rank: u32, submit: &Submit) -> Result<Time> {
        let &Submit { kind, kernel, parts, blocks, sync_start, early, place, .. } = submit;
        let (task, workers) = (self.tasks.len() as u32, self.trace.layout.clusters);
        self.push(Task {
            id: submit.id.wide(),
            rank,
            kind,
            kernel,
            parts,
            blocks,
            sync_start,
            early,
            ..Task::default()
        });
        if kind != TaskKind::Kernel {
            return Ok(Time::ZERO);
        } else if early && self.model.runtime.early_dispatch {
            return Err(self.refuse(place, "`early` dispatch", "set `runtime.early_dispatch` to false"));
        } else if sync_start && blocks > workers {
            let why = format!("a rank has {} here", counted(workers.into(), "worker"));
            return Err(self.refuse(place, &format!("`sync_start` with {blocks} blocks"), &why));
        }
        let times = (0..blocks).map(|block| submit.durations.get(block, 0));
        self.blocks
            .extend(times.clone().map(|time| BlockEntry { nanoseconds: time.ps().div_ceil(1000), task }));
        Ok(times.sum())
    }

    fn check_size(&self, place: Place, work: Time) -> Result<()> {
        let workers = u64::from(self.trace.layout.clusters);
        if self.blocks.len().max(self.tasks.len()) > MAX_BLOCKS || self.trace.edges.len() > MAX_EDGES {
            let what =
                format!("more than {} blocks or {} edges", count(MAX_BLOCKS as u64), count(MAX_EDGES as u64));
            Err(self.refuse(place, &what, "make the workload smaller"))
        } else if work > self.timeout * workers {
            let why = format!("they keep {} busy for longer; raise --timeout", counted(workers, "worker"));
            Err(self.refuse(place, &format!("these kernels within {}", self.timeout), &why))
        } else {
            Ok(())
        }
    }

    fn finish(self) -> Plan {
        let Builder { model, mut trace, mut tasks, blocks, .. } = self;
        trace
            .tasks
            .iter_mut()
            .filter(|task| task.kind == TaskKind::Allocation)
            .for_each(|task| task.completed = Some(Time::ZERO));
        let is_live = |task: u32| trace.tasks[task as usize].completed.is_none();
        let mut edges: Vec<Edge> = trace.edges.iter().copied().filter(|edge| is_live(edge.from)).collect();
        edges.sort_unstable_by_key(|edge| (edge.from, std::cmp::Reverse(edge.to)));
        for (position, edge) in edges.iter().enumerate().rev() {
            let task = &mut tasks[edge.from as usize];
            (task.first_consumer, task.consumers) = (position as u32, task.consumers + 1);
        }
        let most = trace.tasks.chunk_by(|a, b| a.rank == b.rank).map(<[Task]>::len).max().unwrap_or(0);
        let machine = Machine {
            ranks: trace.layout.ranks,
            schedulers: trace.layout.schedulers.into(),
            workers: trace.layout.clusters,
            capacity: most.next_power_of_two().max(16) as u32,
            pending_slot: model.runtime.pending_slot.into(),
            control_before_drain: model.runtime.control_before_drain.into(),
        };
        let consumers = edges.into_iter().map(|edge| edge.to).collect();
        let mut plan = Plan { machine, tasks, blocks, consumers, state: Vec::new(), trace };
        plan.state = first_state(&plan);
        plan
    }
}

fn first_state(plan: &Plan) -> Vec<u64> {
    let machine = &plan.machine;
    let mut state = vec![0; machine.count(plan.tasks.len() as u32, Count::Waiting)];
    plan.consumers.iter().for_each(|&consumer| state[machine.count(consumer, Count::Waiting)] += 1);
    for ((index, task), traced) in
        (0..).zip(&plan.tasks).zip(&plan.trace.tasks).filter(|task| task.1.completed.is_none())
    {
        state[machine.unfinished(traced.rank)] += 1;
        state[machine.count(index, Count::Left)] = task.blocks.into();
        if state[machine.count(index, Count::Waiting)] == 0 {
            let tail = machine.tail(traced.rank, task.queue);
            let position = state[tail];
            state[machine.slot(traced.rank, task.queue, position)] = entry(position, index);
            state[tail] += 1;
        }
    }
    state
}
