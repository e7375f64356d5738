//! Whether a graph and a run's rows belong together. They often come from separate runs.

use super::deps::Graph;
use super::run::HOST_BUILD_GRAPH;
use crate::engine::units::{count, counted};
use crate::trace::{Edge, Trace};

/// Counts of tasks on which the graph and the rows disagree.
#[derive(Default)]
pub(super) struct Oddities {
    pub timed: u64,
    /// The tasks that ran but are missing from the graph's list.
    pub unlisted: u64,
    pub untimed: u64,
    pub miscounted: u64,
}

impl Oddities {
    /// Refuses a graph that knows too little of the run to be its own. `host_build_graph` is spared,
    /// as its sub-tasks run without being submitted.
    pub fn check(&self, trace: &Trace) -> Result<(), String> {
        if 2 * self.unlisted <= self.timed || trace.origin.runtime.as_deref() == Some(HOST_BUILD_GRAPH) {
            return Ok(());
        }
        Err(format!(
            "it lists {} of the {} that ran, so it is empty, cut short or of another run. Record it again with \
             simpler's `--enable-dep-gen`, or remove it to read the timings without a graph",
            count(self.timed - self.unlisted),
            counted(self.timed, "task"),
        ))
    }

    /// `has_whole_graph` says whether a timing file's own edges, which stand in for `graph`, are complete.
    pub fn notes(&self, trace: &Trace, graph: Option<&Graph>, has_whole_graph: bool) -> Vec<String> {
        let tasks = |count| counted(count, "task");
        let mut notes = Vec::new();
        let incomplete = match (graph, trace.edges.is_empty()) {
            (None, true) => Some("there is no deps.json and no edge, so the tasks count as independent"),
            (None, false) if !has_whole_graph => Some(
                "there is no deps.json, and a swimlane omits an edge whose producer finished before its consumer \
                 was submitted",
            ),
            _ => None,
        };
        notes.extend(incomplete.map(|cause| format!("graph incomplete: {cause}")));
        if graph.is_some() && trace.edges.is_empty() && self.timed > 1 {
            notes.push("deps.json has no edge that waits, so the tasks count as independent".to_owned());
        }
        if self.unlisted > 0 {
            notes
                .push(format!("graph incomplete: deps.json does not list {} that ran", tasks(self.unlisted)));
        }
        if self.untimed > 0 {
            notes.push(format!(
                "{} with a kernel but no rows will pass for dummies: a predicate was false, the profiler dropped \
                 rows, or deps.json is of another run",
                tasks(self.untimed)
            ));
        }
        if self.miscounted > 0 {
            notes.push(format!(
                "the rows of {} do not match the number of blocks: the profiler dropped rows, or deps.json is of \
                 another run",
                tasks(self.miscounted)
            ));
        }
        if let Some(graph) = graph {
            notes.extend(broken_edges(trace));
            notes.extend(graph.notes(trace.origin.runtime.as_deref()));
        }
        notes
    }
}

/// The runtime starts no task before its producers have ended.
fn broken_edges(trace: &Trace) -> Option<String> {
    let spans = trace.task_spans();
    let is_broken = |edge: &&Edge| match (spans[edge.from as usize], spans[edge.to as usize]) {
        (Some(producer), Some(consumer)) => consumer.start < producer.end,
        _ => false,
    };
    let mut broken = trace.edges.iter().filter(is_broken);
    let first = broken.next()?;
    Some(format!(
        "deps.json may be of another run: the recorded times break {} of its {}, as {} started before {} ended",
        count(1 + broken.count() as u64),
        counted(trace.edges.len() as u64, "edge"),
        trace.tasks[first.to as usize].label(),
        trace.tasks[first.from as usize].label(),
    ))
}
