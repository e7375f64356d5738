//! Joins a run's timings with its graph.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::deps::{Graph, Listed};
use super::doubts::Oddities;
use super::names::Names;
use super::order::{self, Order};
use super::outline::{self, Outlined, ScopeStats};
use super::run::{CoreRow, Kernel, PICOSECONDS, Run, Tick};
use super::{cpu_simulator, layout, waits};
use crate::engine::{Hertz, Time};
use crate::error::{Error, Result};
use crate::trace::{
    BlockExecution, CoreKind, Interval, Layout, MAX_BLOCKS, Origin, Parts, Phase, Shape, Source, Task,
    TaskKind, Trace,
};

/// One run on one chip.
pub(super) struct ChipRun {
    pub trace: Trace,
    /// What the chip's counter read at the trace's zero. None where the file is in microseconds.
    pub counter: Option<Clock>,
}

pub(super) fn trace(
    path: &Path,
    mut run: Run,
    graph: Option<&Graph>,
    names: &Names,
    stats: Option<&Result<ScopeStats>>,
) -> Result<ChipRun> {
    let graph_error = |cause: String| match graph {
        Some(graph) => Error::new(graph.path.display(), cause),
        None => Error::new(path.display(), cause),
    };
    run.runtime = run.runtime.take().or_else(|| graph?.runtime.clone());
    let layout = layout::layout(&mut run).map_err(|cause| Error::new(path.display(), cause))?;
    let (order, outline) = match graph.zip(stats).and_then(|(graph, stats)| outlined(&mut run, graph, stats))
    {
        Some(Outlined { order, outline, .. }) => (order, Some(Arc::new(outline))),
        None => (order::order(&run, graph, None).map_err(graph_error)?, None),
    };
    let clock = Clock { zero: run.zero(), rate: run.clock.unwrap_or(PICOSECONDS) };
    let mut builder = Builder {
        trace: Trace { origin: origin(&run, &layout), layout, ..Trace::default() },
        run: &run,
        names,
        clock,
        kernels: FxHashMap::default(),
        by_name: FxHashMap::default(),
        oddities: Oddities::default(),
    };
    builder.tasks(&order, graph).map_err(graph_error)?;
    builder.threads(&order);
    let Builder { mut trace, oddities, .. } = builder;
    trace.edges = order.edges;
    if let Some(graph) = graph.filter(|graph| outline.is_none() && graph.arguments.is_some()) {
        let spare = outline::outline(&run, graph, None).ok();
        trace.spare_outlines.push(spare.map(|spare| Arc::new(spare.outline)));
    }
    trace.outlines.extend(outline.map(Some));
    oddities.check(&trace).map_err(graph_error)?;
    trace.check().map_err(|(_, cause)| Error::new(path.display(), cause))?;
    trace.notes = oddities.notes(&trace, graph, run.edges_complete);
    if !order.is_stated {
        trace
            .notes
            .push("the order of submission is not recorded, and is inferred from ids and edges".into());
    }
    if trace.tasks.iter().any(|task| task.blocks > 1) {
        trace.notes.push("sync_start is not recorded, so a replay starts each block by itself".into());
    }
    trace.notes.extend(run.all_notes());
    cpu_simulator::judge(&mut trace, run.platform.as_deref());
    waits::infer(&mut trace);
    Ok(ChipRun { trace, counter: run.clock.map(|_| clock) })
}

/// A capture can be replayed without its scope statistics, so a fault in those is only a note.
fn outlined(run: &mut Run, graph: &Graph, stats: &Result<ScopeStats>) -> Option<Outlined> {
    let outlined = match stats {
        Ok(ScopeStats { flaw: Some(flaw), .. }) => Err(flaw.clone()),
        Ok(stats) => outline::outline(run, graph, Some(stats)).map_err(|error| error.to_string()),
        Err(error) => Err(error.to_string()),
    };
    match &outlined {
        Ok(outlined) => run.notes.extend_from_slice(&outlined.notes),
        Err(cause) => run.notes.push(format!("the scope statistics are not used: {cause}")),
    }
    outlined.ok()
}

/// Most files do not name the chip, but a2a3 and a5 differ in their counter frequencies and core counts.
fn origin(run: &Run, layout: &Layout) -> Origin {
    let is_a5 = match (&run.platform, run.clock) {
        (Some(platform), _) => platform.starts_with("a5"),
        (None, Some(clock)) => clock.0 >= 1_000_000_000,
        (None, None) => layout.clusters > 25,
    };
    let model = if is_a5 { "a5" } else { "a2a3" }.to_owned();
    let (runtime, profiler_level) = (run.runtime.clone(), run.profiler_level());
    Origin { source: Source::Captured, model, runtime, profiler_level, ..Origin::default() }
}

#[derive(Clone, Copy)]
pub(super) struct Clock {
    pub zero: Tick,
    pub rate: Hertz,
}

impl Clock {
    fn between(self, start: Tick, end: Tick) -> Time {
        self.rate.time(end.saturating_sub(start).max(0).cast_unsigned())
    }

    pub fn at(self, stamp: Tick) -> Time {
        self.between(self.zero, stamp)
    }

    /// An interval's length is rounded apart from its start, so that equal lengths in ticks stay equal.
    fn span(self, start: Tick, end: Tick) -> Interval {
        Interval { start: self.at(start), end: self.at(start) + self.between(start, end) }
    }
}

/// What a task's name is made from: the kernel on each of its cores, or its kind if it has no kernel.
type Naming = ([Option<Kernel>; 3], &'static str);

struct Builder<'a> {
    trace: Trace,
    run: &'a Run,
    names: &'a Names,
    clock: Clock,
    kernels: FxHashMap<Naming, u32>,
    by_name: FxHashMap<String, u32>,
    oddities: Oddities,
}

impl Builder<'_> {
    fn tasks(&mut self, order: &Order, graph: Option<&Graph>) -> Result<(), String> {
        let mut listed: Vec<Option<&Listed>> = vec![None; order.ids.len()];
        for task in graph.iter().flat_map(|graph| graph.tasks()) {
            listed[order.index(task.task_id) as usize] = Some(task);
        }
        let mut is_relay = vec![false; order.ids.len()];
        let dummies = self.run.dummies.iter().map(|dummy| order.index(dummy.0));
        dummies.chain(order.edges.iter().map(|edge| edge.to)).for_each(|task| is_relay[task as usize] = true);
        let mut rows: Vec<(u32, &CoreRow)> =
            self.run.rows.iter().map(|row| (order.index(row.task), row)).collect();
        rows.sort_by_key(|&(task, row)| (task, row.core, row.turn));
        let mut groups = rows.chunk_by(|a, b| a.0 == b.0).peekable();
        self.trace.tasks.reserve_exact(order.ids.len());
        self.trace.rows.reserve_exact(rows.len());
        let has_list = graph.is_some_and(Graph::has_list);
        for (index, (id, listed)) in order.ids.iter().zip(listed).enumerate() {
            let rows = groups.next_if(|rows| rows[0].0 as usize == index).unwrap_or_default();
            let early = listed.is_some_and(|listed| listed.early_dispatch);
            let mut task = Task { id: id.0, blocks: 1, early, ..Task::default() };
            if !rows.is_empty() {
                self.oddities.timed += 1;
                self.oddities.unlisted += u64::from(has_list && listed.is_none());
                self.timed(&mut task, listed, rows)?;
            } else if listed.is_some() || is_relay[index] {
                self.oddities.untimed +=
                    u64::from(listed.and_then(Listed::parts).is_some_and(|parts| parts.0 != 0));
                (task.kind, task.kernel) = (TaskKind::Dummy, self.kernel((listed_kernels(listed), "dummy")));
            } else {
                (task.kind, task.kernel, task.early) =
                    (TaskKind::Allocation, self.kernel(([None; 3], "alloc")), true);
            }
            self.trace.tasks.push(task);
        }
        Ok(())
    }

    /// `rows` are sorted by core, then by turn.
    fn timed(
        &mut self,
        task: &mut Task,
        listed: Option<&Listed>,
        rows: &[(u32, &CoreRow)],
    ) -> Result<(), String> {
        let layout = &self.trace.layout;
        let seen = Parts(rows.iter().fold(0, |seen, (_, row)| seen | 1 << layout.part(row.core)));
        let inferred = if seen.0 & Parts::AIC.0 == 0 { Parts::AIV } else { seen };
        task.parts = listed.and_then(Listed::parts).unwrap_or(inferred);
        let mut kernels = listed_kernels(listed);
        let is_named =
            kernels != [None; 3] && rows.iter().all(|(_, row)| !matches!(row.kernel, Some(Kernel::Named(_))));
        if !is_named {
            kernels = [None; 3];
        }
        for (_, row) in rows {
            let kind = layout.kind(row.core);
            if (task.parts.0 & Parts::AIC.0 == 0 && kind == CoreKind::Aic)
                || (task.parts.0 <= 1 && kind == CoreKind::Aiv)
            {
                let (label, core) = (task.label(), layout.core_name(row.core));
                return Err(format!(
                    "task {label} ran on {core} and has no kernel for it; is the graph from another program?"
                ));
            } else if !is_named {
                kernels[kind as usize] = row.kernel;
            }
        }
        let blocks = number_blocks(layout, task.parts, rows);
        let recorded = blocks.iter().max().map_or(0, |last| last + 1);
        let stated = listed.and_then(|listed| listed.block_num).unwrap_or(recorded);
        task.blocks = stated.max(recorded);
        if task.blocks > MAX_BLOCKS {
            return Err(format!(
                "task {} has {} blocks, and the limit is {MAX_BLOCKS}",
                task.label(),
                task.blocks
            ));
        }
        self.oddities.miscounted +=
            u64::from(rows.len() as u64 != u64::from(stated) * u64::from(task.parts.count()));
        task.kernel = self.kernel((kernels, ["aic", "aiv", "mix"][task.parts.shape() as usize]));
        for (&(index, row), block) in rows.iter().zip(blocks) {
            let Interval { start, end } = self.clock.span(row.start, row.end);
            let [dispatch, receive, finish] =
                [row.dispatch, row.receive, row.finish].map(|stamp| Some(self.clock.at(stamp?)));
            task.completed = task.completed.max(finish);
            self.trace.rows.push(BlockExecution {
                task: index,
                block,
                core: row.core,
                dispatch,
                receive,
                start,
                end,
                finish,
            });
        }
        Ok(())
    }

    fn kernel(&mut self, naming: Naming) -> u32 {
        *self.kernels.entry(naming).or_insert_with(|| {
            let name = |kernel| match kernel {
                Kernel::Id(id) => self.names.get(id),
                Kernel::Named(index) => self.run.names[index as usize].clone(),
            };
            let name = joint_name(naming.0.into_iter().flatten().map(name).collect(), naming.1);
            *self.by_name.entry(name).or_insert_with_key(|name| {
                self.trace.kernels.push(name.clone());
                self.trace.kernels.len() as u32 - 1
            })
        })
    }

    fn threads(&mut self, order: &Order) {
        for submit in &self.run.submits {
            let Some(step) = submit.span.map(|(start, end)| self.clock.span(start, end)) else { continue };
            let task = &mut self.trace.tasks[order.index(submit.task) as usize];
            task.submit = Some(task.submit.map_or(step, |steps| steps.hull(step)));
            if task.kind == TaskKind::Allocation {
                task.completed = task.completed.max(Some(step.end));
            }
        }
        for (id, stamp) in &self.run.dummies {
            self.trace.tasks[order.index(*id) as usize].completed = Some(self.clock.at(*stamp));
        }
        for phase in &self.run.phases {
            let Interval { start, end } = self.clock.span(phase.start, phase.end);
            self.trace.simpler.phases.push(Phase {
                rank: 0,
                thread: phase.thread,
                kind: phase.kind,
                start,
                end,
                count: phase.count,
            });
        }
    }
}

fn listed_kernels(listed: Option<&Listed>) -> [Option<Kernel>; 3] {
    listed
        .and_then(|listed| listed.kernel_ids)
        .unwrap_or([-1; 3])
        .map(|id| (id >= 0).then_some(Kernel::Id(id)))
}

/// `attention` for the kernels `attention_aic` and `attention_aiv`; `a+b` for unrelated ones.
pub(super) fn joint_name(mut names: Vec<String>, unnamed: &str) -> String {
    names.dedup();
    if names.len() > 1 {
        for name in &mut names {
            name.truncate(name.trim_end_matches("_aic").trim_end_matches("_aiv").len());
        }
        names.dedup();
    }
    if names.is_empty() { unnamed.to_owned() } else { names.join("+") }
}

/// Numbers a task's blocks in dispatch order, or by start where dispatches were not recorded.
/// The cores of a MIX block start at different times, so it is the nth row on each core of a cluster.
fn number_blocks(layout: &Layout, parts: Parts, rows: &[(u32, &CoreRow)]) -> Vec<u32> {
    if rows.len() == 1 {
        return vec![0];
    }
    let mut visits = Vec::with_capacity(rows.len());
    for on_core in rows.chunk_by(|a, b| a.1.core == b.1.core) {
        let core = on_core[0].1.core;
        let place = if parts.shape() == Shape::Mix { layout.cluster(core) } else { core };
        for (nth, (_, row)) in on_core.iter().enumerate() {
            visits.push(((place, nth), row.dispatch.unwrap_or(row.start), visits.len()));
        }
    }
    visits.sort_unstable();
    let mut blocks: Vec<_> = visits.chunk_by(|a, b| a.0 == b.0).collect();
    blocks.sort_by_key(|block| block[0].1);
    let mut numbers = vec![0; rows.len()];
    for (number, block) in (0..).zip(blocks) {
        block.iter().for_each(|&(.., row)| numbers[row] = number);
    }
    numbers
}
