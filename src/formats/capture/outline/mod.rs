//! A program's scopes, heap blocks and tensor arguments, from `deps.json` and the scope statistics.
//!
//! `nesting` orders the tasks among the scopes, and `heap` divides each scope's bytes among its tasks.

mod heap;
mod nesting;
mod scope_stats;

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::arguments::{Arguments, TaskArguments};
use super::deps::Graph;
use super::order::{self, Order};
use super::run::Run;
use crate::engine::units::counted;
use crate::error::{Error, Result};
use crate::trace::{Groups, Outline, OutlinedTask, OutlinedTensor, RINGS, ScopeMark, Slice};
use crate::workload::TaskId;
use heap::{Heap, RingFacts, TensorUse};
pub(super) use scope_stats::ScopeStats;

/// A run's tasks in order, with their outline.
pub(super) struct Outlined {
    pub order: Order,
    pub outline: Outline,
    /// What had to be inferred.
    pub notes: Vec<String>,
}

/// Joins a run's graph to its scope statistics, if it has any that can be used.
pub(super) fn outline(run: &Run, graph: &Graph, stats: Option<&ScopeStats>) -> Result<Outlined> {
    let arguments = graph.arguments.as_ref().expect("a graph to be outlined is read with its arguments");
    let arguments = arguments.as_ref().map_err(Error::clone)?;
    let graph_error = |cause| Error::new(graph.path.display(), cause);
    // A cycle is the graph's own fault, so it is looked for before the statistics can be blamed for it.
    let (mut order, mut marks) = (order::order(run, Some(graph), None).map_err(graph_error)?, None);
    if let Some(stats) = stats {
        let misfit =
            |cause| Error::new(stats.path.display(), format!("it is not of the graph's run: {cause}"));
        let nesting = nesting::nest(stats, &order::stated_ids(run, graph), &graph.edges).map_err(misfit)?;
        order = order::order(run, Some(graph), Some(&nesting.ids)).map_err(graph_error)?;
        if order.ids != nesting.ids {
            return Err(misfit("its scopes do not hold the tasks in the graph's order".to_owned()));
        }
        marks = Some(nesting.marks);
    }
    let mut listed = vec![None; order.ids.len()];
    for (task, arguments) in graph.tasks().iter().zip(&arguments.tasks) {
        listed[order.index(task.task_id) as usize] = Some(arguments);
    }
    let task = |listed: &Option<&TaskArguments>| OutlinedTask {
        is_manual: listed.is_some_and(|task| task.is_manual),
        slices: listed.map(|task| task.slices.clone()).unwrap_or_default(),
        ..OutlinedTask::default()
    };
    let mut outline = Outline { tasks: listed.iter().map(task).collect(), ..Outline::default() };
    order.holds.iter().for_each(|edge| outline.tasks[edge.to as usize].retained.push(edge.from));
    if let Some(marks) = &mut marks {
        mark_manual_scopes(marks, &mut outline.tasks);
    }
    (outline.scopes, outline.ring_sizes) = (marks, stats.and_then(|stats| stats.sizes));

    let heap = stats.filter(|stats| stats.has_heap).and_then(|stats| {
        heap::infer(&ring_facts(stats, &order, &listed)?, &tensor_uses(&order, &outline.tasks, arguments))
    });
    if let Some(heap) = &heap {
        for (task, id) in outline.tasks.iter_mut().zip(&order.ids) {
            task.heap = heap.blocks[(id.0 >> 32) as usize][id.0 as u32 as usize];
        }
    }
    outline.has_heap = heap.is_some();
    outline.lacks_blocks = graph.tasks().iter().all(|task| task.block_num.is_none());
    tell_tensors_apart(&mut outline, &order, arguments, heap.as_ref());
    Ok(Outlined { notes: notes(&outline), order, outline })
}

fn notes(outline: &Outline) -> Vec<String> {
    let bounded = outline.tasks.iter().filter(|task| task.heap.bound.is_some()).count() as u64;
    let note = if outline.scopes.is_some() && !outline.has_heap {
        Some("the scope statistics do not give the heap's use, so no task takes any".to_owned())
    } else {
        (bounded > 0).then(|| {
            format!(
                "each scope's use of the heap is recorded, but the share of {} is inferred, so a heap that is \
                 nearly full may fare otherwise",
                counted(bounded, "task")
            )
        })
    };
    note.into_iter().collect()
}

/// Only tasks say whether they are in a manual scope. All that lies inside such a scope is manual too.
fn mark_manual_scopes(marks: &mut [ScopeMark], tasks: &mut [OutlinedTask]) {
    for is_inheriting in [false, true] {
        let (mut open, mut start): (Vec<usize>, usize) = (Vec::new(), 0);
        for index in 0..marks.len() {
            let own = &mut tasks[start..marks[index].tasks as usize];
            start += own.len();
            let mut is_manual = false;
            if let Some(site) = open.last().and_then(|&scope| marks[scope].opens.as_mut()) {
                site.is_manual |= own.iter().any(|task| task.is_manual);
                is_manual = is_inheriting && site.is_manual;
            }
            own.iter_mut().for_each(|task| task.is_manual |= is_manual);
            match &mut marks[index].opens {
                Some(site) => {
                    site.is_manual |= is_manual;
                    open.push(index);
                }
                None => drop(open.pop()),
            }
        }
    }
}

fn ring_facts(
    stats: &ScopeStats,
    order: &Order,
    listed: &[Option<&TaskArguments>],
) -> Option<Vec<RingFacts>> {
    let sizes = stats.sizes?.heap;
    let mut outputs: [Vec<RangeInclusive<u32>>; RINGS] = Default::default();
    for (id, listed) in order.ids.iter().zip(listed) {
        outputs[(id.0 >> 32) as usize].push(match listed.map(|task| task.outputs) {
            Some(Some(count)) => count..=count,
            Some(None) => 0..=u32::MAX,
            // An allocation has at least one tensor.
            None => 1..=u32::MAX,
        });
    }
    let facts = |(ring, outputs)| {
        let records = stats.records.iter().filter(|record| record.ring == ring);
        let marks = [(0, 0)].into_iter().chain(records.map(|record| (record.tasks, record.heap)));
        RingFacts::new(sizes[..ring].iter().sum(), sizes[ring], marks.collect(), outputs)
    };
    Some(outputs.into_iter().enumerate().map(facts).collect())
}

/// Every slice of every task, in order. The slices still name entries of the graph.
fn tensor_uses(order: &Order, tasks: &[OutlinedTask], arguments: &Arguments) -> Vec<TensorUse> {
    let task_id = |id: u64| TaskId::new((id >> 32) as usize, id as u32);
    let holds = order.edges.iter().filter(|edge| !edge.wait_only).chain(&order.holds);
    let retained = Groups::new(tasks.len(), holds.map(|edge| (edge.to, edge.from)));
    let (mut uses, mut earlier) = (Vec::new(), [0; RINGS]);
    for ((index, task), &id) in (0..).zip(tasks).zip(&order.ids) {
        let retained = if task.is_manual { &[] } else { retained.get(index) };
        let creator =
            |slice: &Slice| arguments.creators.get(&(id, slice.tensor)).map(|creator| task_id(creator.0));
        let creators: SmallVec<[_; 8]> = task.slices.iter().map(creator).collect();
        uses.extend(task.slices.iter().enumerate().map(|(nth, slice)| {
            // An edge names the first argument that its producer created, so no earlier one is that producer's.
            let is_named_later =
                |&task: &TaskId| creators.iter().position(|&named| named == Some(task)) > Some(nth);
            let retained = retained.iter().map(|&task| task_id(order.ids[task as usize].0));
            let entry = &arguments.tensors[slice.tensor as usize];
            TensorUse {
                entry: slice.tensor,
                address: entry.address,
                first_bytes: entry.bytes,
                is_sized: entry.is_sized,
                reach: slice.end() * slice.dtype.bytes(),
                earlier,
                creator: creators[nth],
                retained: retained.filter(|task| !is_named_later(task)).collect(),
            }
        }));
        earlier[(id.0 >> 32) as usize] += 1;
    }
    uses
}

/// Makes each slice name a tensor of the outline. The graph has one entry for all tensors at an address,
/// so another lap of the heap, or else another creator, starts a new one.
fn tell_tensors_apart(outline: &mut Outline, order: &Order, arguments: &Arguments, heap: Option<&Heap>) {
    let mut newest = FxHashMap::default();
    let mut laps = heap.iter().flat_map(|heap| &heap.laps).copied();
    for (task, &id) in outline.tasks.iter_mut().zip(&order.ids) {
        for slice in &mut task.slices {
            let (entry, lap) = (slice.tensor, laps.next().unwrap_or(0));
            let creator = arguments.creators.get(&(id, entry)).copied();
            let unused = outline.tensors.len() as u32;
            let (tensor, known_creator) = newest.entry((entry, lap)).or_insert((unused, creator));
            if creator.zip(*known_creator).is_some_and(|(now, before)| now != before) {
                *tensor = unused;
            }
            *known_creator = creator.or(*known_creator);
            if *tensor == unused {
                outline
                    .tensors
                    .push(OutlinedTensor { entry, bytes: arguments.tensors[entry as usize].bytes });
            }
            slice.tensor = *tensor;
            let bytes = &mut outline.tensors[*tensor as usize].bytes;
            *bytes = (slice.end() * slice.dtype.bytes()).max(*bytes);
        }
    }
}
