//! An outline's tensor slices, as the arguments of a built graph's operations.
//!
//! The simulated tensor map infers the recorded edges again from them, at the real one's cost and with
//! its entries. Whether the program kept a tensor from the map is not recorded, so a tensor that would
//! give an edge that the graph lacks is taken to be `manual_dep`.

use std::iter::Zip;
use std::slice::Iter;
use std::vec::IntoIter;

use rustc_hash::FxHashMap;

use super::tasks::RecordedTasks;
use crate::io::SourceSpan;
use crate::trace::{Outline, OutlinedTask, Slice};
use crate::workload::graph::TensorMap;
use crate::workload::{Arg, GraphBuilder, Operation, OperationId, Submit, TaskId, View};

/// One rank's outline, part way through its replay.
pub(super) struct OutlinedRank<'a> {
    /// The trace's indices of the rank's tasks.
    indices: &'a [u32],
    /// The tasks that are still to be submitted.
    remaining: Zip<Iter<'a, OutlinedTask>, IntoIter<TaskArguments>>,
}

/// One task's arguments, and the earlier tasks of its rank that they make it wait for.
struct TaskArguments {
    args: Vec<Arg>,
    inferred: Vec<u32>,
}

impl<'a> OutlinedRank<'a> {
    /// Declares the rank's tensors in the graph.
    pub fn new(
        outline: &'a Outline,
        rank: u32,
        recorded: &'a RecordedTasks,
        graph: &mut GraphBuilder,
    ) -> OutlinedRank<'a> {
        let with_args = |task: &OutlinedTask| TaskArguments {
            args: task.slices.iter().map(|slice| argument(outline, task, slice)).collect(),
            inferred: Vec::new(),
        };
        let mut tasks: Vec<TaskArguments> = outline.tasks.iter().map(with_args).collect();
        let indices = recorded.of_rank(rank);
        infer_edges(outline, &mut tasks, |to, from| {
            recorded.waits_for(indices[to as usize], indices[from as usize])
        });
        let prefix = if rank == 0 { "tensor".to_owned() } else { format!("rank{rank}_tensor") };
        name_tensors(outline, &mut tasks, &prefix, graph);
        OutlinedRank { indices, remaining: outline.tasks.iter().zip(tasks) }
    }

    /// Gives the rank's next task its tensors. `ids` has the operations of the trace's earlier tasks.
    pub fn furnish(&mut self, operation: Operation, ids: &[OperationId]) -> Operation {
        let (task, TaskArguments { args, inferred }) =
            self.remaining.next().expect("an outline has every task");
        let id = |&task: &u32| ids[self.indices[task as usize] as usize];
        let inferred: Vec<OperationId> = inferred.iter().map(id).collect();
        operation.retain(task.retained.iter().map(id)).with_tensors(task.heap, args, &inferred)
    }
}

/// Until it is named, an argument's buffer is its tensor's index in the outline.
fn argument(outline: &Outline, task: &OutlinedTask, slice: &Slice) -> Arg {
    let elements = outline.tensors[slice.tensor as usize].bytes / slice.dtype.bytes();
    Arg {
        role: slice.role,
        tensor: 0,
        view: View::strided(slice.tensor.into(), slice.dtype, elements, slice.offset, &slice.axes),
        creator: None,
        // Where no scope says so, the arguments themselves must keep a manual task from the map.
        manual_dep: task.is_manual && outline.scopes.is_none(),
        outlives_scope: false,
        place: SourceSpan::ROOT,
    }
}

/// Runs the tensor map over the tasks. Tensors do not affect one another there, so each is judged alone.
fn infer_edges(outline: &Outline, tasks: &mut [TaskArguments], waits_for: impl Fn(u32, u32) -> bool) {
    let (mut map, mut probe) = (TensorMap::default(), Submit { recorded: 1, ..Submit::default() });
    let (mut is_untracked, mut edges) = (vec![false; outline.tensors.len()], Vec::new());
    for (index, task) in (0..).zip(&*tasks).filter(|(index, _)| !outline.tasks[*index as usize].is_manual) {
        for arg in &task.args {
            probe.args.clear();
            probe.args.push(*arg);
            probe.deps.clear();
            map.add_producers(&mut probe, true);
            for producer in probe.deps.iter().map(|dep| dep.producer.local()) {
                is_untracked[arg.view.buffer as usize] |= !waits_for(index, producer);
                edges.push((index, producer, arg.view.buffer));
            }
        }
        probe.id = TaskId::new(0, index);
        probe.args.clone_from(&task.args);
        map.record(&probe, true);
    }
    for (consumer, producer, _) in edges.into_iter().filter(|edge| !is_untracked[edge.2 as usize]) {
        tasks[consumer as usize].inferred.push(producer);
    }
    for arg in tasks.iter_mut().flat_map(|task| &mut task.args) {
        arg.manual_dep |= is_untracked[arg.view.buffer as usize];
    }
}

/// Declares a tensor for each shape in which a buffer is used. The largest owns the memory.
fn name_tensors(outline: &Outline, tasks: &mut [TaskArguments], prefix: &str, graph: &mut GraphBuilder) {
    let form = |arg: &Arg| (arg.view.unsliced(), arg.manual_dep);
    let (mut forms, mut declared) = (Vec::new(), FxHashMap::default());
    for form in tasks.iter().flat_map(|task| &task.args).map(form) {
        if declared.insert(form, (0, 0)).is_none() {
            forms.push(form);
        }
    }
    forms.sort_by_key(|(view, _)| (view.buffer, std::cmp::Reverse(view.bytes())));
    let mut names_by_entry: FxHashMap<u32, u32> = FxHashMap::default();
    for forms in forms.chunk_by(|a, b| a.0.buffer == b.0.buffer) {
        let (entry, mut owner) = (outline.tensors[forms[0].0.buffer as usize].entry, None);
        for &(view, manual_dep) in forms {
            let nth = names_by_entry.entry(entry).and_modify(|nth| *nth += 1).or_insert(1);
            let name = if *nth == 1 { format!("{prefix}{entry}") } else { format!("{prefix}{entry}_{nth}") };
            let (symbol, buffer) = graph.tensor(name, view, owner, manual_dep);
            owner = Some(buffer);
            declared.insert((view, manual_dep), (symbol, buffer));
        }
    }
    for arg in tasks.iter_mut().flat_map(|task| &mut task.args) {
        (arg.tensor, arg.view.buffer) = declared[&form(arg)];
    }
}
