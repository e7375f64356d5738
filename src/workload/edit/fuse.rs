//! Making one task of a producer and its consumer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::{self, Draft, Step, Task};
use super::setting::listed;
use crate::engine::Time;
use crate::trace::{HeapBound, Parts, Shape};
use crate::workload::program::{Kernel, Program};
use crate::workload::submit::{Durations, MAX_BLOCKS, MAX_TASK_BYTES, RemoteTask, Submit, TaskId};
use crate::workload::task_edit::share;

/// What a fusion did.
#[derive(Default)]
pub(super) struct Fused {
    /// How many tasks went in, and how many came out.
    pub parts: u64,
    pub wholes: u64,
    pub kernels: BTreeSet<u32>,
    /// Whether the work of one side had to be spread over the other's blocks.
    pub is_spread: bool,
}

/// Fuses each task of `consumers` with the tasks of `producers` that it waits for. No kernel is in both lists.
pub(super) fn fuse(
    draft: &mut Draft,
    program: &mut Program,
    producers: &[u32],
    consumers: &[u32],
) -> Result<Fused, String> {
    let tasks = draft.rounds().flatten().filter_map(Step::task);
    let awaited: FxHashSet<RemoteTask> =
        tasks.flat_map(|task| task.submit.remote_deps.iter().copied()).collect();
    let (mut fused, mut others) = (Fused::default(), BTreeSet::new());
    for (rank, own) in (0..).zip(&mut draft.ranks) {
        for steps in &mut own.rounds {
            let is_awaited = |id| awaited.contains(&RemoteTask { rank, id });
            let round = Round::new(steps, program, &is_awaited);
            let groups = round.groups(producers, consumers, &mut others);
            let mut wholes = FxHashMap::default();
            for group in &groups {
                let mut whole = round.merge(group, &mut fused)?;
                let [first, last] = [group.producers[0], group.last()]
                    .map(|at| &program.kernels[round.submit(at).kernel as usize]);
                let assumed =
                    group.members().any(|at| program.kernels[round.submit(at).kernel as usize].assumed);
                let kernel =
                    Kernel { name: format!("{}+{}", first.name, last.name), parts: last.parts, assumed };
                whole.submit.kernel = draft::add_kernel(program, kernel);
                fused.kernels.insert(whole.submit.kernel);
                own.merged.extend(group.members().map(|at| (round.submit(at).id, whole.submit.id)));
                wholes.insert(group.last(), whole);
            }
            let order = round.order(&groups)?;
            let step = |at| {
                wholes.remove(&at).map_or_else(|| steps[at].clone(), |whole| Step::Task(Box::new(whole)))
            };
            *steps = order.into_iter().map(step).collect();
        }
    }
    if fused.wholes == 0 {
        let name = |&kernel: &u32| program.kernels[kernel as usize].name.as_str();
        let (from, to) = (listed(producers.iter().map(name)), listed(consumers.iter().map(name)));
        let hint = if others.is_empty() {
            "nothing does".to_owned()
        } else {
            format!("those of {} do", listed(others.iter().map(name)))
        };
        return Err(format!("no task of {to} waits directly for one of {from}; {hint}"));
    }
    Ok(fused)
}

/// The positions of the tasks that become one, in order.
#[derive(Default)]
struct Group {
    producers: Vec<usize>,
    consumers: Vec<usize>,
}

impl Group {
    fn members(&self) -> impl Iterator<Item = usize> {
        self.producers.iter().chain(&self.consumers).copied()
    }

    /// The position of its last consumer, whose place the fused task takes.
    fn last(&self) -> usize {
        self.consumers[self.consumers.len() - 1]
    }
}

/// One round of one rank, with what a fusion must know of each step.
struct Round<'a> {
    steps: &'a [Step],
    positions: FxHashMap<TaskId, usize>,
    names: Vec<String>,
    /// For each step: where its scope closes, and whether that is manual.
    scopes: Vec<(usize, bool)>,
    /// For each step: the last one that needs its heap block.
    needed_until: Vec<usize>,
    /// For each step: whether another rank may be waiting for it.
    is_seen_by_others: Vec<bool>,
}

impl<'a> Round<'a> {
    fn new(steps: &'a [Step], program: &Program, is_awaited: &dyn Fn(TaskId) -> bool) -> Round<'a> {
        let ids = steps.iter().enumerate().filter_map(|(at, step)| Some((step.task()?.submit.id, at)));
        let positions: FxHashMap<TaskId, usize> = ids.collect();
        let (mut all_scopes, mut open, mut scope_of) = (vec![(steps.len(), false)], vec![0], Vec::new());
        let mut needed_until = vec![0; steps.len()];
        for (at, step) in steps.iter().enumerate() {
            scope_of.push(open[open.len() - 1]);
            match step {
                Step::Open(scope) => {
                    open.push(all_scopes.len());
                    all_scopes.push((steps.len(), program.scopes[*scope as usize].manual));
                }
                Step::Close => all_scopes[open.pop().unwrap_or_default()].0 = at,
                _ => {}
            }
            if let Some(Task { submit, .. }) = step.call() {
                let retained = submit.deps.iter().filter(|dep| dep.retain).map(|dep| dep.producer);
                let needed = retained.chain(submit.args.iter().filter_map(|arg| arg.creator));
                needed.for_each(|id| needed_until[positions[&id]] = at);
            }
        }
        let is_seen = |task: &Task| match &task.submit.durations {
            Durations::Body(call) => program.bodies[call.body as usize].communicates,
            _ => is_awaited(task.submit.id),
        };
        Round {
            steps,
            positions,
            names: program.kernels.iter().map(|kernel| kernel.name.clone()).collect(),
            scopes: scope_of.into_iter().map(|scope| all_scopes[scope]).collect(),
            needed_until,
            is_seen_by_others: steps.iter().map(|step| step.task().is_some_and(is_seen)).collect(),
        }
    }

    fn call(&self, at: usize) -> &'a Task {
        self.steps[at].call().expect("only calls have edges")
    }

    fn submit(&self, at: usize) -> &'a Submit {
        &self.call(at).submit
    }

    /// How messages name a task.
    fn name(&self, at: usize) -> String {
        format!("`{}` ({})", self.names[self.submit(at).kernel as usize], self.submit(at).id)
    }

    /// The positions of the tasks that a step waits for.
    fn awaited(&self, at: usize) -> impl Iterator<Item = usize> {
        self.steps[at].call().into_iter().flat_map(Task::awaited).map(|id| self.positions[&id])
    }

    /// The sets of tasks that edges from producers to consumers tie together. The kernels of the producers'
    /// other consumers are added to `others`.
    fn groups(&self, producers: &[u32], consumers: &[u32], others: &mut BTreeSet<u32>) -> Vec<Group> {
        let is_among = |at: usize, kernels: &[u32]| {
            self.steps[at].kernel().is_some_and(|own| kernels.binary_search(&own).is_ok())
        };
        let mut neighbours = BTreeMap::<usize, Vec<usize>>::new();
        for at in 0..self.steps.len() {
            for producer in self.awaited(at).filter(|&producer| is_among(producer, producers)) {
                if is_among(at, consumers) {
                    neighbours.entry(at).or_default().push(producer);
                    neighbours.entry(producer).or_default().push(at);
                } else {
                    others.extend(self.steps[at].task().map(|task| task.submit.kernel));
                }
            }
        }
        let mut groups = Vec::new();
        while let Some((first, mut todo)) = neighbours.pop_first() {
            let mut members = vec![first];
            while let Some(at) = todo.pop() {
                if let Some(more) = neighbours.remove(&at) {
                    members.push(at);
                    todo.extend(more);
                }
            }
            members.sort_unstable();
            let (producers, consumers) = members.into_iter().partition(|&at| is_among(at, producers));
            groups.push(Group { producers, consumers });
        }
        groups
    }

    /// The one task that a group becomes. It still has its last consumer's kernel.
    fn merge(&self, group: &Group, fused: &mut Fused) -> Result<Task, String> {
        self.check(group)?;
        let ids: FxHashSet<TaskId> = group.members().map(|at| self.submit(at).id).collect();
        let mut whole = Submit {
            args: Vec::new(),
            scalars: Vec::new(),
            heap: 0,
            heap_bound: None,
            ..self.submit(group.last()).clone()
        };
        let (mut bytes, mut seen) = (0u64, FxHashSet::default());
        for part in group.members().map(|at| self.submit(at)) {
            // A tensor that the group creates is its argument once, as a new one.
            let outer =
                part.args.iter().filter(|arg| arg.creator.is_none_or(|creator| !ids.contains(&creator)));
            whole.args.extend(outer.filter(|arg| seen.insert((arg.role as u8, arg.view))));
            part.deps.iter().for_each(|&dep| whole.deps.add(dep));
            whole.remote_deps.extend(&part.remote_deps);
            if whole.heap_bound.or(part.heap_bound).is_some() {
                let most = |task: &Submit| task.heap_bound.map_or(task.heap, |bound| bound.at_most);
                let at_most = most(&whole).saturating_add(most(part));
                whole.heap_bound = Some(HeapBound { at_most, is_total_exact: false });
            }
            whole.heap = whole.heap.saturating_add(part.heap);
            if let (Some(all), Some(own), true) = (&mut whole.own_time, part.own_time, part.id != whole.id) {
                all.code += own.code;
            }
            whole.sync_start |= part.sync_start;
            bytes = bytes.saturating_add(part.durations.bytes());
        }
        draft::count_args(&mut whole);
        let [mut wide, mut narrow] = [self.rows(&group.producers)?, self.rows(&group.consumers)?];
        if wide.len() < narrow.len() {
            std::mem::swap(&mut wide, &mut narrow);
        }
        whole.blocks = wide.len() as u32;
        if narrow.len() < wide.len() {
            let work = |part: usize| narrow.iter().map(|row| u128::from(row[part].ps())).sum();
            narrow = vec![[0, 1, 2].map(|part| share(work(part), whole.blocks)); wide.len()];
            fused.is_spread = true;
        }
        let sums =
            wide.iter().zip(narrow).map(|(a, b)| [0, 1, 2].map(|part| (a[part] + b[part]).min(Time::LIMIT)));
        let times = Durations::ByBlock(Arc::new(sums.collect()));
        whole.durations = times.moving(bytes.min(MAX_TASK_BYTES), whole.blocks, whole.parts);
        (fused.parts, fused.wholes) = (fused.parts + ids.len() as u64, fused.wholes + 1);
        Ok(Task { submit: whole, inferred: Vec::new() })
    }

    /// The times of each block of some tasks.
    fn rows(&self, tasks: &[usize]) -> Result<Vec<[Time; 3]>, String> {
        if tasks.iter().map(|&at| u64::from(self.submit(at).blocks)).sum::<u64>() > MAX_BLOCKS.into() {
            return Err(format!("the task that {} joins would have too many blocks", self.name(tasks[0])));
        }
        let blocks = tasks
            .iter()
            .map(|&at| self.submit(at))
            .flat_map(|task| (0..task.blocks).map(move |block| (task, block)));
        Ok(blocks.map(|(task, block)| [0, 1, 2].map(|part| task.durations.get(block, part))).collect())
    }

    /// Refuses a group that cannot be one task, wherever it stands.
    fn check(&self, group: &Group) -> Result<(), String> {
        let last = self.submit(group.last());
        for at in group.members() {
            let (task, name) = (self.submit(at), || self.name(at));
            if task.parts != last.parts {
                let (own, other, consumer) = (cores(task.parts), cores(last.parts), self.name(group.last()));
                return Err(format!(
                    "{} runs on {own} and {consumer} on {other}, and a task has one kind of block",
                    name()
                ));
            } else if matches!(task.durations, Durations::Body(_)) {
                let kernel = &self.names[task.kernel as usize];
                return Err(format!(
                    "`{kernel}` has a body, and only times can be fused; give it one, with `kernels.{kernel}.time`"
                ));
            } else if task.predicated {
                return Err(format!("{} has a predicate, which would then decide for both kernels", name()));
            }
            let is_producer = group.producers.binary_search(&at).is_ok();
            let barred = |producer: &usize| {
                group.consumers.binary_search(producer).is_ok()
                    || is_producer && group.producers.binary_search(producer).is_ok()
            };
            if let Some(other) = self.awaited(at).find(barred) {
                let other = self.name(other);
                return Err(format!(
                    "{} waits for {other}, and both would become blocks of one task, which run at once",
                    name()
                ));
            }
        }
        Ok(())
    }

    /// The new order of the steps. A group stands where its last consumer did, and any step that needs it
    /// sooner is put off until then.
    fn order(&self, groups: &[Group]) -> Result<Vec<usize>, String> {
        let mut stands_at: Vec<usize> = (0..self.steps.len()).collect();
        let mut members = FxHashMap::default();
        for group in groups {
            group.members().for_each(|at| stands_at[at] = group.last());
            members.insert(group.last(), group.members().collect::<Vec<_>>());
        }
        let parts = |at: usize| members.get(&at).cloned().unwrap_or_else(|| vec![at]);
        let needs = |at: usize| -> BTreeSet<usize> {
            let named = parts(at).into_iter().flat_map(|part| self.named(part).collect::<Vec<_>>());
            named.map(|producer| stands_at[producer]).filter(|&producer| producer != at).collect()
        };
        let (mut order, mut is_placed) = (Vec::new(), vec![false; self.steps.len()]);
        // For each step that is put off, what it still lacks; and for each of those, who lacks it.
        let (mut lacks, mut lacked_by) = (BTreeMap::new(), FxHashMap::<usize, Vec<usize>>::default());
        for at in (0..self.steps.len()).filter(|&at| stands_at[at] == at) {
            let mut missing = needs(at);
            missing.retain(|&producer| !is_placed[producer]);
            // The orchestrator cannot go past a scalar access, or past a task whose result it awaits.
            let blocker = match self.steps[at].task() {
                Some(task) => task.submit.awaited.map(|id| stands_at[self.positions[&id]]),
                None => missing.first().copied(),
            };
            if let Some(producer) = blocker.filter(|&producer| !is_placed[producer]) {
                let name = self.name(parts(producer)[0]);
                return Err(format!("the orchestrator waits for {name} before it submits the consumer"));
            } else if !missing.is_empty() {
                missing.iter().for_each(|&producer| lacked_by.entry(producer).or_default().push(at));
                lacks.insert(at, missing);
                continue;
            }
            let mut ready = BTreeSet::from([at]);
            while let Some(next) = ready.pop_first() {
                parts(next).into_iter().try_for_each(|part| self.check_move(part, at))?;
                is_placed[next] = true;
                order.push(next);
                for waiter in lacked_by.remove(&next).unwrap_or_default() {
                    let missing = lacks.entry(waiter).or_default();
                    missing.remove(&next);
                    if missing.is_empty() {
                        lacks.remove(&waiter);
                        ready.insert(waiter);
                    }
                }
            }
        }
        let Some(mut at) = lacks.keys().next().copied() else { return Ok(order) };
        // Whatever is left lacks something that is left too, so a walk among them comes round to a cycle.
        let (mut path, mut seen) = (Vec::new(), FxHashSet::default());
        while seen.insert(at) {
            path.push(at);
            at = lacks[&at].first().copied().unwrap_or(at);
        }
        let cycle = &path[path.iter().position(|&step| step == at).unwrap_or(0)..];
        let group = cycle.iter().position(|step| members.contains_key(step)).unwrap_or(0);
        let (whole, between) = (cycle[group], cycle[(group + 1) % cycle.len()]);
        let (producer, consumer, between) =
            (self.name(parts(whole)[0]), self.name(whole), self.name(between));
        Err(format!(
            "fusing {producer} with {consumer} would make a cycle, as {between} must run between them"
        ))
    }

    /// The positions of all the tasks that a step names, and that must therefore be submitted before it.
    fn named(&self, at: usize) -> impl Iterator<Item = usize> {
        let own = self.steps[at].call().into_iter().flat_map(|task| {
            let creators = task.submit.args.iter().filter_map(|arg| arg.creator);
            task.submit.deps.iter().map(|dep| dep.producer).chain(creators)
        });
        own.map(|id| self.positions[&id]).chain(self.awaited(at))
    }

    /// Refuses to submit a task at a later position, if that would change more than when it is submitted.
    fn check_move(&self, from: usize, to: usize) -> Result<(), String> {
        if from == to {
            return Ok(());
        }
        let ((old_end, was_manual), (new_end, is_manual)) = (self.scopes[from], self.scopes[to]);
        let task = self.submit(from);
        let is_freed = |creator: TaskId| (from..to).contains(&self.scopes[self.positions[&creator]].0);
        // A recorded task names no creators, and retains them instead.
        let retained = task.deps.iter().filter(|dep| dep.retain).map(|dep| dep.producer);
        let retained = retained.filter(|id| self.submit(self.positions[id]).heap > 0);
        let mut creators = task.args.iter().filter_map(|arg| arg.creator).chain(retained);
        let cause = if self.is_seen_by_others[from] {
            "another rank may be waiting for it, which could then hang"
        } else if task.awaited.is_some() {
            "the orchestrator waits for a result before it submits that task"
        } else if was_manual != is_manual && !task.args.is_empty() {
            "only one of the two scopes is manual, so it would have other edges"
        } else if task.heap > 0 && new_end < old_end.min(self.needed_until[from]) {
            "that scope closes while its new tensors are still needed"
        } else if creators.any(is_freed) {
            "the scope of a tensor that it uses has closed by then"
        } else {
            return Ok(());
        };
        Err(format!("{} would be submitted where {} is, but {cause}", self.name(from), self.name(to)))
    }
}

fn cores(parts: Parts) -> String {
    match parts.shape() {
        Shape::Aic => "a cube core".to_owned(),
        Shape::Aiv => "a vector core".to_owned(),
        Shape::Mix => parts.iter().map(|part| Parts::NAMES[part]).collect::<Vec<_>>().join("+"),
    }
}
