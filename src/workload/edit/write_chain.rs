//! Tasks of one kernel that run one at a time only because each updates the same tensor.
//!
//! The tensor map orders them even if they write parts of their own, as it sees only the regions that they name.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::{self, Draft, Step, Task, TensorUse};
use super::setting::Names;
use crate::error::Result;
use crate::workload::program::Program;
use crate::workload::submit::{Durations, Role, Submit, TaskId};
use crate::workload::symbol::Symbol;

/// The most edges that may take the place of a program's chains.
const MAX_EDGES: usize = 20_000_000;

/// The edges between the tasks of one kernel that their updates of tensors give.
#[derive(Clone, Debug, Default)]
pub(crate) struct WriteChain {
    pub kernel: String,
    pub tensors: BTreeSet<String>,
    pub edges: u64,
    /// The picoseconds that their producers take together, which bounds the gain. A body's are unknown.
    pub serial_ps: u64,
}

impl Program {
    /// Every write chain, the longest in time first.
    pub fn write_chains(&self, proceed: &dyn Fn() -> Result<()>) -> Result<Vec<WriteChain>> {
        let updates = |task: &Submit| task.args.iter().any(|arg| arg.role == Role::InOut);
        if !self.any_kernel_task(proceed, updates)? {
            return Ok(Vec::new());
        }
        let mut chains = find(&Draft::read(self, proceed)?, self, |_| true);
        chains.sort_by_key(|chain| std::cmp::Reverse((chain.serial_ps, chain.edges)));
        Ok(chains)
    }
}

/// The use by which an edge is part of a chain, if it is.
fn link(task: &Task, producer: &Submit, tensor: Option<TensorUse>) -> Option<TensorUse> {
    let tensor = tensor.filter(|tensor| tensor.updates && producer.kernel == task.submit.kernel)?;
    // A producer that has already joined a run no longer shows its update to the tensor map.
    let mut updates = producer.args.iter().filter(|arg| matches!(arg.role, Role::InOut | Role::NoDep));
    updates.any(|arg| arg.view.buffer == tensor.buffer).then_some(tensor)
}

fn find(draft: &Draft, program: &Program, is_wanted: impl Fn(u32) -> bool) -> Vec<WriteChain> {
    let mut chains = BTreeMap::<u32, WriteChain>::new();
    for round in draft.rounds() {
        let mut tasks = FxHashMap::default();
        for task in round.iter().filter(|step| step.kernel().is_some_and(&is_wanted)).filter_map(Step::task) {
            let mut linked = FxHashSet::default();
            for edge in &task.inferred {
                if let Some(&producer) = tasks.get(&edge.producer)
                    && let Some(tensor) = link(task, producer, edge.tensor)
                {
                    let chain = chains.entry(task.submit.kernel).or_default();
                    chain.tensors.insert(program.symbol(tensor.name).to_owned());
                    if linked.insert(edge.producer) {
                        chain.edges += 1;
                        chain.serial_ps = chain.serial_ps.saturating_add(length(producer));
                    }
                }
            }
            tasks.insert(task.submit.id, &task.submit);
        }
    }
    let named = |(kernel, chain): (u32, _)| WriteChain {
        kernel: program.kernels[kernel as usize].name.clone(),
        ..chain
    };
    chains.into_iter().map(named).collect()
}

/// The picoseconds that a task takes at most, once it is ready and has a core.
fn length(task: &Submit) -> u64 {
    let work = task.parts.iter().map(|part| task.durations.work(task.blocks, part)).max().unwrap_or(0);
    if matches!(task.durations, Durations::Body(_)) { u64::MAX } else { work.try_into().unwrap_or(u64::MAX) }
}

/// Lets the tasks of `kernels` update `tensors` side by side, and returns how many edges that removes. Each still
/// follows the earlier writers, and whatever uses the tensor next waits for them all.
pub(super) fn unchain(
    draft: &mut Draft,
    program: &Program,
    kernels: &[u32],
    tensors: &Names,
) -> Result<u64, String> {
    let is_named = |kernel: u32| kernels.binary_search(&kernel).is_ok();
    let chains = find(draft, program, is_named);
    if chains.is_empty() {
        return Err("no task of those kernels waits for another because both update one tensor".to_owned());
    }
    let known: Vec<&str> = chains.iter().flat_map(|chain| &chain.tensors).map(String::as_str).collect();
    tensors.check("tensor that they update in turn", &known)?;
    let chosen = known.iter().zip(tensors.matches(&known)).filter(|(_, is_match)| *is_match);
    let chosen: FxHashSet<&str> = chosen.map(|(name, _)| *name).collect();
    let is_chosen = |kernel, name: Symbol| is_named(kernel) && chosen.contains(program.symbol(name));
    let (mut removed, mut added) = (0, 0);
    for round in draft.ranks.iter_mut().flat_map(|rank| &mut rank.rounds) {
        let mut runs = Runs::default();
        for at in 0..round.len() {
            removed += runs.take(round, at, &is_chosen)?;
            if added + runs.added > MAX_EDGES {
                return Err("the tasks that follow those updates would need too many edges".to_owned());
            }
        }
        added += runs.added;
    }
    if removed == 0 {
        return Err(
            "another task reads each of those updates before the next one, so their order matters".to_owned()
        );
    }
    Ok(removed)
}

/// The runs of updates in one round. A run ends where another task uses the tensor.
#[derive(Default)]
struct Runs {
    /// Where each task so far stands in the round.
    positions: FxHashMap<TaskId, usize>,
    runs: Vec<Run>,
    /// The run of each task, by the buffer that it updates.
    run_of: FxHashMap<(TaskId, u64), usize>,
    /// The writes that some task waits for, other than as the next in a run.
    used: FxHashSet<(TaskId, u64)>,
    added: usize,
}

#[derive(Default)]
struct Run {
    members: Vec<TaskId>,
    /// The earlier writers that its members follow.
    writers: Vec<TaskId>,
}

impl Runs {
    /// Gives a step its new edges, and returns how many it has lost.
    fn take(
        &mut self,
        round: &mut [Step],
        at: usize,
        is_chosen: &dyn Fn(u32, Symbol) -> bool,
    ) -> Result<u64, String> {
        let Some(task) = round[at].call() else { return Ok(0) };
        let (id, is_task) = (task.submit.id, round[at].task().is_some());
        let (mut links, mut uses) = (Vec::new(), Vec::new());
        for edge in &task.inferred {
            let producer = round[self.positions[&edge.producer]].task().map(|task| &task.submit);
            let tensor = producer.filter(|_| is_task).and_then(|producer| link(task, producer, edge.tensor));
            match tensor.filter(|tensor| is_chosen(task.submit.kernel, tensor.name)) {
                Some(tensor) => links.push((edge.producer, tensor.buffer)),
                None => uses.extend(edge.tensor.map(|tensor| (edge.producer, tensor.buffer))),
            }
        }
        self.used.extend(&uses);
        uses.extend(links.extract_if(.., |write| self.used.contains(write)));
        let runs = uses.iter().filter_map(|write| self.run_of.get(write));
        let members: Vec<TaskId> = runs.flat_map(|&run| &self.runs[run].members).copied().collect();
        if !is_task && !members.is_empty() {
            return Err("the orchestrator reads or writes a value of that tensor, and waits only through it"
                .to_owned());
        }
        self.added += members.len();
        round[at].call_mut().into_iter().for_each(|task| task.wait_for(&members));

        for &(producer, buffer) in &links {
            if !self.run_of.contains_key(&(producer, buffer)) {
                self.runs.push(Run::default());
                self.join(&mut round[self.positions[&producer]], buffer, self.runs.len() - 1, &[]);
            }
            let run = self.run_of[&(producer, buffer)];
            self.join(&mut round[at], buffer, run, &links);
        }
        if is_task {
            self.positions.insert(id, at);
        }
        Ok(links.iter().map(|link| link.0).collect::<FxHashSet<_>>().len() as u64)
    }

    /// Makes a task a member of a run, which hides its update from the tensor map. `links` are the edges that go.
    fn join(&mut self, step: &mut Step, buffer: u64, run: usize, links: &[(TaskId, u64)]) {
        let Some(task) = step.call_mut() else { return };
        let is_link = |producer, tensor: Option<TensorUse>| {
            tensor.is_some_and(|tensor| links.contains(&(producer, tensor.buffer)))
        };
        for edge in task.inferred.iter().filter(|edge| !is_link(edge.producer, edge.tensor)) {
            if edge.tensor.is_some_and(|tensor| tensor.buffer == buffer) {
                let earlier = self.run_of.get(&(edge.producer, buffer));
                let writers = earlier.map_or(vec![edge.producer], |&run| self.runs[run].members.clone());
                self.runs[run].writers.extend(writers);
            }
        }
        let id = task.submit.id;
        // A task that follows several runs makes one of them.
        if let Some(other) = self.run_of.insert((id, buffer), run).filter(|&other| other != run) {
            let Run { members, writers } = &self.runs[other];
            let (members, writers) = (members.clone(), writers.clone());
            self.runs[run].members.extend(members);
            self.runs[run].writers.extend(writers);
        }
        let Run { members, writers } = &mut self.runs[run];
        if members.last() != Some(&id) {
            members.push(id);
        }
        writers.sort_unstable();
        writers.dedup();
        task.wait_for(writers);
        self.added += writers.len();
        for arg in
            task.submit.args.iter_mut().filter(|arg| arg.role == Role::InOut && arg.view.buffer == buffer)
        {
            arg.role = Role::NoDep;
        }
        draft::count_args(&mut task.submit);
    }
}
