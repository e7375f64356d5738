//! A graph with no timings, as a trace that has tasks and edges but no rows.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::assemble::joint_name;
use super::deps::{Graph, Listed};
use super::names::Names;
use super::outline::{self, Outlined, ScopeStats};
use super::run::{RUNTIMES, Run};
use crate::engine::units::count;
use crate::error::{Error, Result};
use crate::trace::{Layout, MAX_BLOCKS, Origin, Parts, Source, Task, TaskKind, Trace};

const NO_SCOPES: &str = "scopes are inferred from the tasks' rings, and no task takes any heap, so a run \
                         cannot tell whether given rings are large enough; simpler's `--enable-scope-stats` records both";

pub(super) fn trace(graph: &Graph, names: &Names, stats: Option<&ScopeStats>) -> Result<Trace> {
    check(graph, stats)?;
    let run = Run { runtime: graph.runtime.clone(), ..Run::default() };
    let usable = stats.filter(|stats| stats.flaw.is_none());
    let Outlined { order, outline, notes } = outline::outline(&run, graph, usable)?;
    let mut listed = vec![None; order.ids.len()];
    for (index, task) in graph.tasks().iter().enumerate() {
        if listed[order.index(task.task_id) as usize].replace(task).is_some() {
            return Err(error_at(graph, index, "an earlier task has the same id"));
        }
    }
    if let Some(edge) = order.edges.iter().find(|edge| listed[edge.to as usize].is_none()) {
        let label = crate::trace::task_label(order.ids[edge.to as usize].0);
        let cause =
            format!("an edge leads to task {label}, which `tasks` does not list, so the graph is incomplete");
        return Err(Error::new(graph.path.display(), cause));
    }
    let origin =
        Origin { source: Source::Captured, runtime: run.runtime, is_untimed: true, ..Origin::default() };
    let mut trace = Trace { origin, layout: Layout { ranks: 1, ..Layout::default() }, ..Trace::default() };
    let mut kernels = FxHashMap::default();
    for (id, listed) in order.ids.iter().zip(listed) {
        let mut task = listed
            .map_or(Task { kind: TaskKind::Allocation, blocks: 1, early: true, ..Task::default() }, task);
        task.id = id.0;
        task.kernel = *kernels.entry(listed.and_then(|listed| listed.kernel_ids)).or_insert_with_key(|ids| {
            let own = ids.iter().flatten().filter(|&&id| id >= 0).map(|&id| names.get(id));
            trace.kernels.push(joint_name(own.collect(), if ids.is_some() { "dummy" } else { "alloc" }));
            trace.kernels.len() as u32 - 1
        });
        trace.tasks.push(task);
    }
    trace.edges = order.edges;
    trace.notes = unrecorded(graph, stats);
    trace.notes.extend(notes.into_iter().chain(graph.notes(None)).chain(names.note.clone()));
    trace.outlines = vec![Some(Arc::new(outline))];
    Ok(trace)
}

fn task(listed: &Listed) -> Task {
    let (parts, early) = (listed.parts().unwrap_or_default(), listed.early_dispatch);
    if parts == Parts::default() {
        return Task { kind: TaskKind::Dummy, blocks: 1, early, ..Task::default() };
    }
    Task { parts, blocks: listed.block_num.unwrap_or(1).max(1), early, ..Task::default() }
}

fn error_at(graph: &Graph, task: usize, cause: impl ToString) -> Error {
    Error::new(format!("{} (tasks[{task}])", graph.path.display()), cause)
}

/// Refuses a graph that does not say what is to be run.
fn check(graph: &Graph, stats: Option<&ScopeStats>) -> Result<()> {
    const OLD: &str = "An older simpler wrote it: record it again, or put its run's timing records beside it";
    if let Some(stats) = stats.filter(|stats| stats.is_fatal) {
        let cause = "its run ended in a fatal error, so the graph holds only a part of the program. Record both \
                     again with rings that are large enough to finish";
        return Err(Error::new(stats.path.display(), cause));
    } else if !graph.has_list() {
        return Err(Error::new(graph.path.display(), format!("it has edges, but no list of tasks. {OLD}")));
    } else if graph.tasks().is_empty() {
        return Err(Error::new(graph.path.display(), "it lists no task, so there is nothing to run"));
    }
    for (index, task) in graph.tasks().iter().enumerate() {
        if task.kernel_ids.is_none() {
            return Err(error_at(
                graph,
                index,
                format!("no `kernel_ids` say which cores the task takes. {OLD}"),
            ));
        } else if let Some(blocks) = task.block_num.filter(|&blocks| blocks > MAX_BLOCKS) {
            let cause = format!(
                "it has {} blocks, and the limit is {}",
                count(blocks.into()),
                count(MAX_BLOCKS.into())
            );
            return Err(error_at(graph, index, cause));
        }
    }
    Ok(())
}

/// Notes on what the files leave out, and what is done instead.
fn unrecorded(graph: &Graph, stats: Option<&ScopeStats>) -> Vec<String> {
    let mut notes = vec![
        "a graph does not record `sync_start`, predicates or the orchestrator's own code, so every kernel runs, \
         each block starts by itself, and only submits take the orchestrator's time"
            .to_owned(),
    ];
    match stats.map(|stats| &stats.flaw) {
        None => notes.push(format!("there are no scope statistics: {NO_SCOPES}")),
        Some(Some(flaw)) => notes.push(format!("scope_stats.jsonl is not used, as {flaw}: {NO_SCOPES}")),
        Some(None) => {}
    }
    if graph.tasks().iter().all(|task| task.block_num.is_none()) {
        notes.push(
            "an older simpler wrote this graph, with no `block_num`, so a task has one block unless its times come \
             from a run of the same tasks"
                .to_owned(),
        );
    }
    if let Some(runtime) = graph.runtime.as_deref().filter(|runtime| !RUNTIMES.contains(runtime)) {
        notes.push(format!("the runtime `{runtime}` is unknown, so the model's own is used"));
    }
    notes
}
