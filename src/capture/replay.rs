//! The blind replay of a trace: a scenario with its graph, its durations and its layout.
//!
//! Nothing here reads an instant, or where a block ran beyond which core of its cluster.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::run::HOST_BUILD_GRAPH;
use crate::engine::Time;
use crate::engine::units::exact_time;
use crate::error::Result;
use crate::model::{Model, builtin_names};
use crate::scenario::Scenario;
use crate::scenario::file::{self, Either, Formula, Kernel, List, On, ScenarioFile, Step, Times};
use crate::trace::{Layout, Parts, RINGS, Shape, Task, TaskKind, Trace};

/// A trace does not say where scopes closed. Closing them this often lets the rings drain.
const SCOPE_TASKS: usize = 1024;

/// Blocks and cores that have no row take the mean of those that do.
type Durations = Vec<[Option<Time>; 3]>;

/// The scenario that submits the trace's tasks, in the trace's order on each rank.
pub(crate) fn scenario(trace: &Trace) -> Result<Scenario> {
    let mut replay = Replay::new(trace);
    let mut ranks = vec![Vec::new(); trace.layout.ranks as usize];
    for (index, task) in trace.tasks.iter().enumerate() {
        ranks[task.rank as usize].push(index);
    }
    let mut programs: Vec<Vec<Step>> = ranks.iter().map(|tasks| replay.program(tasks)).collect();
    let on_rank = |(rank, steps)| Step {
        r#if: Some(Formula(format!("rank == {rank}"))),
        r#do: Some(steps),
        ..Step::default()
    };
    let model = builtin_names().into_iter().find(|name| *name == trace.origin.model).map(str::to_owned);
    let mut set = layout_keys(trace);
    set.extend(replay.ring_keys(&ranks, &Model::load(model.as_deref().unwrap_or("a2a3"))?));
    let file = ScenarioFile {
        version: file::VERSION,
        description: "A recorded run's graph and kernel times, for replay.".to_owned(),
        model,
        set,
        ranks: (ranks.len() > 1).then(|| Formula::from(&ranks.len())),
        kernels: replay.kernels,
        program: if ranks.len() == 1 {
            programs.remove(0)
        } else {
            programs.into_iter().enumerate().map(on_rank).collect()
        },
        ..ScenarioFile::default()
    };
    Ok(Scenario::from_file(&trace.name, file))
}

/// The ring that an id names. `host_build_graph` has only one.
fn ring(trace: &Trace, task: &Task) -> usize {
    let is_hosted = trace.origin.runtime.as_deref() == Some(HOST_BUILD_GRAPH);
    Some((task.id >> 32) as usize).filter(|&ring| ring < RINGS && !is_hosted).unwrap_or(0)
}

fn layout_keys(trace: &Trace) -> BTreeMap<String, Value> {
    let Layout { clusters, unit, schedulers, owners, .. } = &trace.layout;
    let mut distinct = owners.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let threads = if owners.is_empty() { usize::from(*schedulers) } else { distinct.len() };
    let ownership = match owners {
        _ if distinct.len() < 2 => None,
        owners if owners.iter().zip(&owners[threads..]).all(|(a, b)| a == b) => Some("interleaved"),
        owners => owners.is_sorted().then_some("contiguous"),
    };
    let known = |kind: &&str| [HOST_BUILD_GRAPH, "tensormap_and_ringbuffer"].contains(kind);
    let keys = [
        ("cores.clusters", Some((*clusters).into())),
        ("cores.unit", unit.as_deref().map(Value::from)),
        ("runtime.kind", trace.origin.runtime.as_deref().filter(known).map(Value::from)),
        ("runtime.schedulers", (threads > 0).then(|| threads.into())),
        ("runtime.ownership", ownership.map(Value::from)),
    ];
    keys.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

struct Replay<'a> {
    trace: &'a Trace,
    producers: Vec<Vec<u32>>,
    has_consumers: Vec<bool>,
    durations: Vec<Durations>,
    kernels: BTreeMap<String, Kernel>,
    names: FxHashMap<(u32, Parts), String>,
}

impl<'a> Replay<'a> {
    fn new(trace: &'a Trace) -> Replay<'a> {
        let mut replay = Replay {
            trace,
            producers: vec![Vec::new(); trace.tasks.len()],
            has_consumers: vec![false; trace.tasks.len()],
            durations: vec![Vec::new(); trace.tasks.len()],
            kernels: BTreeMap::new(),
            names: FxHashMap::default(),
        };
        for edge in &trace.edges {
            if trace.tasks[edge.from as usize].rank == trace.tasks[edge.to as usize].rank {
                replay.producers[edge.to as usize].push(edge.from);
                replay.has_consumers[edge.from as usize] = true;
            }
        }
        for row in &trace.rows {
            let (parts, own) = (trace.tasks[row.task as usize].parts, trace.layout.part(row.core));
            let part = parts.iter().min_by_key(|&part| (part.min(1) != own.min(1), part != own)).unwrap_or(0);
            let (blocks, block) = (&mut replay.durations[row.task as usize], row.block as usize);
            blocks.resize(blocks.len().max(block + 1), [None; 3]);
            blocks[block][part] = Some(row.end - row.start);
        }
        replay
    }

    /// Nests each task as deep as its ring.
    fn program(&mut self, tasks: &[usize]) -> Vec<Step> {
        let close = |open: &mut Vec<Vec<Step>>, depth: usize| {
            for inner in (depth + 1..open.len()).rev() {
                let scope = Step { scope: open.pop(), ..Step::default() };
                open[inner - 1].push(scope);
            }
        };
        let mut open = vec![Vec::new()];
        for chunk in tasks.chunks(SCOPE_TASKS) {
            for &index in chunk {
                let depth = ring(self.trace, &self.trace.tasks[index]);
                close(&mut open, depth);
                open.resize_with(depth + 1, Vec::new);
                open[depth].push(self.step(index));
            }
            close(&mut open, 0);
        }
        open.remove(0)
    }

    fn step(&mut self, index: usize) -> Step {
        let task = &self.trace.tasks[index];
        let id = self.has_consumers[index].then(|| format!("t[{index}]"));
        let flag = |is_set: bool| is_set.then(|| Formula::from(&true));
        self.producers[index].sort_unstable();
        let linked = Step { id, after: ranges(&self.producers[index]), ..Step::default() };
        match task.kind {
            TaskKind::Allocation if linked.after.items.is_empty() => {
                Step { alloc: Some(BTreeMap::new()), ..linked }
            }
            TaskKind::Allocation | TaskKind::Dummy => Step {
                dummy: Some(self.trace.kernel_name(task).to_owned()),
                early: flag(task.early),
                ..linked
            },
            TaskKind::Kernel => Step {
                submit: Some(self.kernel(task)),
                blocks: (task.blocks > 1).then(|| Formula::from(&task.blocks)),
                sync_start: flag(task.sync_start),
                early: flag(task.early),
                time: Some(times(task, &std::mem::take(&mut self.durations[index]))),
                ..linked
            },
        }
    }

    /// A scenario's kernel has one shape, so a name that ran in two shapes becomes two kernels.
    fn kernel(&mut self, task: &Task) -> String {
        let name = self.names.entry((task.kernel, task.parts)).or_insert_with(|| {
            let cores: Vec<String> = task.parts.iter().map(|part| Parts::NAMES[part].to_owned()).collect();
            let mut name = self.trace.kernel_name(task).to_owned();
            while self.kernels.contains_key(&name) {
                name = format!("{name} ({})", cores.join(", "));
            }
            let (on, cores) = match task.parts.shape() {
                _ if self.trace.layout.unit.is_some() => (On::Core, Vec::new()),
                Shape::Aic => (On::Aic, Vec::new()),
                Shape::Aiv => (On::Aiv, Vec::new()),
                Shape::Mix => (On::Mix, if task.parts == Parts::ALL { Vec::new() } else { cores }),
            };
            self.kernels.insert(name.clone(), Kernel { on, cores, ..Kernel::default() });
            name
        });
        name.clone()
    }

    /// The recorded run did not deadlock, so where `model`'s rings would, they were larger.
    fn ring_keys(&self, ranks: &[Vec<usize>], model: &Model) -> Vec<(String, Value)> {
        let (mut tasks, mut edges) = ([0; RINGS], [0; RINGS]);
        for rank in ranks {
            let mut fan_ins: [Vec<usize>; RINGS] = Default::default();
            for &index in rank {
                fan_ins[ring(self.trace, &self.trace.tasks[index])].push(self.producers[index].len());
            }
            for (ring, fan_ins) in fan_ins.iter().enumerate() {
                // Ring 0 holds its tasks to the end. Others hold an open scope, and reclaim late.
                let held = if ring == 0 { fan_ins.len() } else { fan_ins.len().min(2 * SCOPE_TASKS) };
                tasks[ring] = tasks[ring].max(held + 1);
                edges[ring] = edges[ring].max(largest_sum(fan_ins, held) + 1);
            }
        }
        let rings = &model.rings;
        let needs = [
            ("rings.task_window", tasks, rings.task_window),
            ("rings.dep_pool", edges, rings.dep_pool),
            ("rings.spill_pool", edges, rings.spill_pool),
        ];
        let grown = needs.into_iter().filter_map(|(key, needed, usual)| {
            let fit = |(needed, usual): (usize, u32)| {
                if needed > usual as usize { needed.next_power_of_two() as u32 } else { usual }
            };
            let sizes: Vec<u32> = needed.into_iter().zip(usual).map(fit).collect();
            (sizes != usual).then(|| (key.to_owned(), sizes.into()))
        });
        let is_hosted = self.trace.origin.runtime.as_deref() == Some(HOST_BUILD_GRAPH);
        let queue = (is_hosted && tasks[0] > rings.ready_queue as usize)
            .then(|| ("rings.ready_queue".to_owned(), tasks[0].into()));
        grown.chain(queue).collect()
    }
}

/// The largest sum of `length` neighbours.
fn largest_sum(values: &[usize], length: usize) -> usize {
    let first: usize = values[..length].iter().sum();
    let slides = values.iter().zip(&values[length..]);
    slides.fold((first, first), |(sum, most), (old, new)| (sum + new - old, most.max(sum + new - old))).1
}

/// Sorted ids, with each run of neighbours as one range.
fn ranges(ids: &[u32]) -> List {
    let runs = ids.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [one] => format!("t[{one}]"),
        _ => format!("t[{}:{}]", run[0], run[0] as usize + run.len()),
    });
    shortest(runs.collect())
}

fn shortest(list: List) -> List {
    List { bare: list.items.len() == 1, ..list }
}

fn times(task: &Task, blocks: &Durations) -> Times {
    let list = |part: usize| {
        let known: Vec<Time> = blocks.iter().filter_map(|block| block[part]).collect();
        let mean = Time(known.iter().copied().sum::<Time>().ps() / known.len().max(1) as u64);
        let listed = if known.iter().all(|&time| time == mean) { 1 } else { task.blocks as usize };
        let times = (0..listed).map(|block| blocks.get(block).and_then(|block| block[part]).unwrap_or(mean));
        shortest(times.map(exact_time).collect())
    };
    match task.parts.shape() {
        Shape::Mix => Either::Object(
            task.parts.iter().map(|part| (Parts::NAMES[part].to_owned(), list(part))).collect(),
        ),
        _ => Either::Short(list(task.parts.iter().next().unwrap_or(0))),
    }
}
