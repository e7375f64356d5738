//! Running a layer several times, one copy after another.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::{self, Draft, MAX_STEPS, Step, Task};
use crate::trace::{Parts, TaskKind};
use crate::workload::body::fabric::FabricOp;
use crate::workload::body::{Body, Call, Operation};
use crate::workload::program::{Kernel, Program};
use crate::workload::submit::{Durations, RemoteTask, Role, Submit, TaskId};

/// Where two copies would need more edges between them than this, a dummy joins them.
const MAX_EDGES: usize = 1024;

/// Repeats the steps from the first task of `kernels` to the last, in each round of each rank. It returns how
/// many tasks one copy of them all has.
///
/// The last copy is the original, so whatever follows the layer already depends on the right tasks.
pub(super) fn repeat(
    draft: &mut Draft,
    program: &mut Program,
    kernels: &[u32],
    times: u32,
) -> Result<u64, String> {
    let layers: Vec<Vec<Range<usize>>> = draft
        .ranks
        .iter()
        .map(|rank| rank.rounds.iter().map(|round| layer(round, kernels)).collect())
        .collect();
    let repeated: usize =
        layers.iter().flatten().map(|layer| layer.len() + usize::from(!layer.is_empty())).sum();
    if draft.rounds().map(Vec::len).sum::<usize>() + repeated * (times as usize - 1) > MAX_STEPS {
        return Err(draft::too_long());
    }
    let (mut numbers, mut buffers) = (FxHashMap::default(), 0);
    for ((rank, own), layers) in (0..).zip(&draft.ranks).zip(&layers) {
        for task in own.rounds.iter().zip(layers).flat_map(|(round, layer)| tasks(&round[layer.clone()])) {
            refuse_signals(&task.submit, program)?;
            numbers.insert(RemoteTask { rank, id: task.submit.id }, numbers.len() as u32);
        }
        let args = own.rounds.iter().flat_map(|round| tasks(round)).flat_map(|task| &task.submit.args);
        buffers = args.map(|arg| arg.view.buffer + 1).fold(buffers, u64::max);
    }
    let count = numbers.len() as u32;
    // Each task of a copy has an id, and there is one more for each task, in case a dummy follows it.
    let fresh = draft.fresh_ids(2 * count * (times - 1));
    let copies = Copies { numbers, times, buffers, fresh: &fresh };
    for ((rank, own), layers) in (0..).zip(&mut draft.ranks).zip(layers) {
        for (round, layer) in own.rounds.iter_mut().zip(layers) {
            let steps = copies.of(&round[layer.clone()], &way_back(round, &layer), rank, program);
            round.splice(layer, steps);
        }
    }
    Ok(count.into())
}

fn tasks(steps: &[Step]) -> impl Iterator<Item = &Task> {
    steps.iter().filter_map(Step::task)
}

/// The steps from the first task of `kernels` to the last, with the whole of each scope whose kernels are all
/// among them. A scope that allocates before the first task is taken from its start, as each copy needs that memory.
fn layer(round: &[Step], kernels: &[u32]) -> Range<usize> {
    let is_named = |step: &Step| step.kernel().is_some_and(|kernel| kernels.binary_search(&kernel).is_ok());
    let Some((first, last)) = round.iter().position(is_named).zip(round.iter().rposition(is_named)) else {
        return 0..0;
    };
    // Scopes come in the order of their ends, so an inner one comes before those around it.
    let (mut open, mut scopes) = (Vec::new(), Vec::new());
    for (at, step) in round.iter().enumerate() {
        match step {
            Step::Open(_) => open.push(at),
            Step::Close => scopes.extend(open.pop().map(|start| start..at + 1)),
            _ => {}
        }
    }
    let has_kernel = |steps: &[Step]| steps.iter().any(|step| step.kernel().is_some());
    let mut layer = first..last + 1;
    for scope in scopes.into_iter().chain(Some(0..round.len())) {
        let (before, after) = (|| &round[scope.start..layer.start], || &round[layer.end..scope.end]);
        let allocates = || tasks(before()).any(|task| task.submit.heap > 0);
        layer = match (scope.contains(&first), scope.contains(&last)) {
            (true, true) if !has_kernel(before()) && !has_kernel(after()) => scope,
            (true, false) if !has_kernel(before()) || allocates() => scope.start..layer.end,
            (false, true) if !has_kernel(after()) => layer.start..scope.end,
            _ => layer,
        };
    }
    layer
}

/// The steps that lead from a layer's end back to its start: they close the scopes that it leaves open, and open
/// again those that it closes.
fn way_back(round: &[Step], layer: &Range<usize>) -> Vec<Step> {
    let open_at = |position: usize| {
        let mut open = Vec::new();
        for (at, step) in round[..position].iter().enumerate() {
            match step {
                Step::Open(_) => open.push(at),
                Step::Close => drop(open.pop()),
                _ => {}
            }
        }
        open
    };
    let (at_start, at_end) = (open_at(layer.start), open_at(layer.end));
    let shared = at_start.iter().zip(&at_end).take_while(|(a, b)| a == b).count();
    let closes = at_end[shared..].iter().map(|_| Step::Close);
    closes.chain(at_start[shared..].iter().map(|&at| round[at].clone())).collect()
}

/// A copy of a wait for a counter would find it raised already. A collective keeps its own count.
fn refuse_signals(submit: &Submit, program: &Program) -> Result<(), String> {
    let Durations::Body(call) = &submit.durations else { return Ok(()) };
    let Body { kernel, roles, communicates, .. } = &program.bodies[call.body as usize];
    let mut steps = roles.iter().flat_map(|role| role.code.actions());
    if *communicates
        && steps.any(|step| matches!(&step.operation, Operation::Fabric(op) if !matches!(**op, FabricOp::Collective(_))))
    {
        return Err(format!(
            "the layer has `{kernel}`, whose signals and transfers between ranks would be taken for those of the \
             copy before it; repeat it in the workload itself"
        ));
    }
    Ok(())
}

struct Copies<'a> {
    /// A number for each task in any rank's layer.
    numbers: FxHashMap<RemoteTask, u32>,
    times: u32,
    /// More than the number of any buffer.
    buffers: u64,
    fresh: &'a dyn Fn(u32) -> TaskId,
}

impl Copies<'_> {
    /// What a copy calls a task.
    fn id(&self, task: RemoteTask, copy: u32) -> TaskId {
        self.fresh_number(task, copy).map_or(task.id, self.fresh)
    }

    /// It is none outside the layers, and in the last copy. The next number is spare.
    fn fresh_number(&self, task: RemoteTask, copy: u32) -> Option<u32> {
        let number = self.numbers.get(&task).filter(|_| copy + 1 < self.times)?;
        Some(2 * (copy * self.numbers.len() as u32 + number))
    }

    /// Every copy of one layer. The first tasks of each wait for the last ones of the copy before.
    fn of(&self, layer: &[Step], way_back: &[Step], rank: u32, program: &mut Program) -> Vec<Step> {
        let timed = || tasks(layer).filter(|task| task.submit.kind != TaskKind::Allocation);
        let own: FxHashSet<TaskId> = timed().map(|task| task.submit.id).collect();
        let awaited: FxHashSet<TaskId> = timed().flat_map(Task::awaited).collect();
        let firsts = timed().filter(|task| !task.awaited().any(|producer| own.contains(&producer)));
        let firsts: FxHashSet<TaskId> = firsts.map(|task| task.submit.id).collect();
        let lasts: Vec<&Submit> =
            timed().map(|task| &task.submit).filter(|task| !awaited.contains(&task.id)).collect();
        let args = tasks(layer).flat_map(|task| &task.submit.args);
        let created: FxHashSet<u64> =
            args.filter(|arg| arg.role == Role::New).map(|arg| arg.view.buffer).collect();
        let needs_dummy = firsts.len().min(lasts.len()) > 1 && firsts.len() * lasts.len() > MAX_EDGES;

        let (mut steps, mut before) = (Vec::new(), Vec::new());
        for copy in 0..self.times {
            steps.extend_from_slice(if copy > 0 { way_back } else { &[] });
            for step in layer {
                let is_first = step.task().is_some_and(|task| firsts.contains(&task.submit.id));
                let mut step = step.clone();
                if let Some(task) = step.call_mut() {
                    self.rename(&mut task.submit, rank, copy, &created);
                    task.wait_for(if is_first { &before } else { &[] });
                }
                steps.push(step);
            }
            before = lasts.iter().map(|task| self.id(RemoteTask { rank, id: task.id }, copy)).collect();
            if needs_dummy && let Some(number) = self.fresh_number(RemoteTask { rank, id: lasts[0].id }, copy)
            {
                let name =
                    Kernel { name: "end of layer".to_owned(), parts: Parts::default(), assumed: false };
                let (id, kernel, place) =
                    ((self.fresh)(number + 1), draft::add_kernel(program, name), lasts[0].place);
                let submit =
                    Submit { id, kind: TaskKind::Dummy, kernel, blocks: 1, place, ..Submit::default() };
                let mut dummy = Task { submit, inferred: Vec::new() };
                dummy.wait_for(&std::mem::replace(&mut before, vec![id]));
                steps.push(Step::Task(Box::new(dummy)));
            }
        }
        steps
    }

    /// Makes a submit that of one copy, with that copy's tasks and its own `created` buffers.
    fn rename(&self, submit: &mut Submit, rank: u32, copy: u32, created: &FxHashSet<u64>) {
        submit.id = self.id(RemoteTask { rank, id: submit.id }, copy);
        draft::rename_producers(submit, |id| self.id(RemoteTask { rank, id }, copy));
        submit.remote_deps.iter_mut().for_each(|task| task.id = self.id(*task, copy));
        let shift = u64::from(self.times - 1 - copy) * self.buffers;
        for arg in submit.args.iter_mut().filter(|arg| created.contains(&arg.view.buffer)) {
            arg.view.buffer += shift;
        }
        if let Durations::Body(call) = &mut submit.durations {
            let mut args = call.args.clone();
            args.iter_mut()
                .filter(|(_, view)| created.contains(&view.buffer))
                .for_each(|(_, view)| view.buffer += shift);
            *call = Arc::new(Call { args, scalars: call.scalars.clone(), ..**call });
        }
    }
}
