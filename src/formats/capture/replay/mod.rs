//! The blind replay of a trace: a built graph with its edges, its durations and its layout.
//!
//! It takes durations of work, a kernel's and the orchestrator's. It takes no instant, and of where a
//! block ran only which core of its cluster.

mod arguments;
mod given;
mod orchestrator;
mod settings;
mod tasks;

use crate::error::Result;
use crate::io::{SourceSpan, SourceSpans};
use crate::model::{Model, Origin, Override, builtin_names};
use crate::trace::{ScopeMark, Trace};
use crate::workload::program::DEFAULT_MODEL;
use crate::workload::{GraphBuilder, TaskGraph};
use arguments::OutlinedRank;
use given::GivenTimes;
pub(crate) use given::{BlockTimes, GivenTask};
use orchestrator::Orchestrated;
use tasks::{RecordedTasks, SCOPE_TASKS, ring};

/// The graph that submits the trace's tasks, in the trace's order on each rank.
///
/// Its places are the paths that its steps have in the scenario that `import` writes.
/// `is_serial` says that the schedulers are known to have waited for the recorded orchestrator to end.
pub(crate) fn replay(trace: &Trace, given: &GivenTimes, is_serial: bool) -> Result<TaskGraph> {
    let own_times = orchestrator::own_times(trace, is_serial, &|own_times| build(trace, given, own_times))?;
    build(trace, given, &own_times)
}

fn build(trace: &Trace, given: &GivenTimes, own_times: &[Option<Orchestrated>]) -> Result<TaskGraph> {
    let recorded = RecordedTasks::new(trace, given);
    let mut places = SourceSpans::without_text(&trace.name);
    let program = places.key(SourceSpan::ROOT, "program");
    let mut graph = GraphBuilder::with_places(&trace.name, places, program);
    describe_set_up(trace, &recorded, &mut graph)?;

    let has_rounds = (0..trace.tasks.len() as u32).any(|task| recorded.round_of(task) > 0);
    let (mut ranks, mut outlined) = (Vec::new(), Vec::new());
    for rank in 0..trace.layout.ranks {
        graph.on_rank_at(rank, program)?;
        let list = if trace.layout.ranks > 1 { branch(&mut graph, program, rank) } else { program };
        let first_round = if has_rounds { branch(&mut graph, list, 0) } else { list };
        let marks = trace.outline(rank).and_then(|outline| outline.scopes.as_deref());
        ranks.push(Position { list, round: 0, tasks: 0, open: vec![(first_round, 0)], marks });
        outlined
            .push(trace.outline(rank).map(|outline| OutlinedRank::new(outline, rank, &recorded, &mut graph)));
    }
    let mut ids = Vec::with_capacity(trace.tasks.len());
    for (index, task) in (0..).zip(&trace.tasks) {
        let position = &mut ranks[task.rank as usize];
        graph.on_rank_at(task.rank, program)?;
        position.advance_to_round(recorded.round_of(index), &mut graph)?;
        let place = position.place_task(ring(trace, task), &mut graph)?;
        let mut operation = recorded.operation(index, &ids);
        if let Some((time, awaited)) = own_times[index as usize] {
            operation = operation.orchestrated(time, awaited.map(|task| ids[task as usize]));
        }
        if let Some(rank) = &mut outlined[task.rank as usize] {
            operation = rank.furnish(operation, &ids);
        }
        ids.push(graph.add_at(&operation, place)?);
    }
    for (rank, position) in (0..).zip(&mut ranks) {
        graph.on_rank_at(rank, program)?;
        position.follow_marks(&mut graph)?;
        position.nest(0, &mut graph)?;
    }
    graph.build()
}

/// Gives the graph its model, its settings and its kernels.
fn describe_set_up(trace: &Trace, recorded: &RecordedTasks, graph: &mut GraphBuilder) -> Result<()> {
    let [model_at, set_at, kernels_at] =
        ["model", "set", "kernels"].map(|key| graph.places().key(SourceSpan::ROOT, key));
    let model = builtin_names().into_iter().find(|name| *name == trace.origin.model);
    if let Some(model) = model {
        graph.model_at(model, model_at);
    }
    let rings = settings::ring_keys(trace, recorded, &Model::load(model.unwrap_or(DEFAULT_MODEL))?);
    for (key, value) in settings::layout_keys(trace).into_iter().chain(rings) {
        let place = graph.places().key(set_at, &key);
        let origin = Origin::Flag(graph.places().describe(place));
        graph.set_override(Override { key, value, origin });
    }
    for (name, &parts) in &recorded.kernels {
        let place = graph.places().key(kernels_at, name);
        let kernel = graph.kernel_at(name, parts, place)?;
        if recorded.assumed.contains(name) {
            graph.assume_time(kernel);
        }
    }
    Ok(())
}

/// The place of the steps under the nth `if` of a list.
fn branch(graph: &mut GraphBuilder, list: SourceSpan, nth: u32) -> SourceSpan {
    let step = graph.places().index(list, nth as usize);
    graph.places().key(step, "do")
}

/// How far one rank's program has been built.
struct Position<'a> {
    /// The place of all of the rank's steps.
    list: SourceSpan,
    round: u32,
    /// How many tasks the round has so far.
    tasks: usize,
    /// For the round and then each open scope: the place of its steps, and how many it has so far.
    open: Vec<(SourceSpan, usize)>,
    /// The recorded starts and ends of scopes that are still to come, if there is such a record.
    marks: Option<&'a [ScopeMark]>,
}

impl Position<'_> {
    fn advance_to_round(&mut self, round: u32, graph: &mut GraphBuilder) -> Result<()> {
        while self.round < round {
            self.nest(0, graph)?;
            graph.next_round_at(self.list)?;
            (self.round, self.tasks) = (self.round + 1, 0);
            self.open = vec![(branch(graph, self.list, self.round), 0)];
        }
        Ok(())
    }

    /// Puts the next task in its recorded scope, or else as deep as its ring, and returns its place.
    fn place_task(&mut self, ring: usize, graph: &mut GraphBuilder) -> Result<SourceSpan> {
        if self.marks.is_some() {
            self.follow_marks(graph)?;
        } else {
            if self.tasks.is_multiple_of(SCOPE_TASKS) {
                self.nest(0, graph)?;
            }
            self.nest(ring, graph)?;
        }
        self.tasks += 1;
        Ok(self.next_place(graph))
    }

    /// Opens and closes the recorded scopes that do so before the next task.
    fn follow_marks(&mut self, graph: &mut GraphBuilder) -> Result<()> {
        while let Some([mark, later @ ..]) = self.marks
            && mark.tasks as usize == self.tasks
        {
            self.marks = Some(later);
            let Some(site) = &mark.opens else {
                self.nest(self.open.len() - 2, graph)?;
                continue;
            };
            let step = self.next_place(graph);
            graph.open_named_scope_at(&site.name, site.is_manual, step)?;
            self.open.push((graph.places().key(step, "scope"), 0));
        }
        Ok(())
    }

    /// Closes or opens scopes until `depth` of them are open.
    fn nest(&mut self, depth: usize, graph: &mut GraphBuilder) -> Result<()> {
        for (steps, _) in self.open.drain((depth + 1).min(self.open.len())..) {
            graph.close_scope_at(steps)?;
        }
        while self.open.len() <= depth {
            let step = self.next_place(graph);
            graph.open_scope_at(step)?;
            self.open.push((graph.places().key(step, "scope"), 0));
        }
        Ok(())
    }

    fn next_place(&mut self, graph: &mut GraphBuilder) -> SourceSpan {
        let (steps, count) = self.open.last_mut().expect("the round's own steps are always open");
        *count += 1;
        graph.places().index(*steps, *count - 1)
    }
}
