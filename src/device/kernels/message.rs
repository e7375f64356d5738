//! Saying who did what, and where: the common parts of every diagnostic from inside a kernel.

use std::fmt;

use super::{Machine, ThreadId};
use crate::context::Env;
use crate::trace::{Diagnostic, Parts};
use crate::workload::body::{Pipe, Step};

/// After this many different findings, more would only be noise.
const MAX_FINDINGS: usize = 20;

/// A thread, in terms that outlive it.
#[derive(Clone, Copy)]
pub(super) struct Actor<'p> {
    pub block: u32,
    /// The core's place in its cluster.
    pub core: usize,
    pub pipe: Pipe,
    /// A role's name, or a pipe's.
    pub name: &'p str,
    /// None where a core runs the role only once.
    pub lane: Option<u32>,
}

impl Actor<'_> {
    /// Its name, with whatever it takes to tell it from `other`.
    pub fn beside(&self, other: &Actor) -> String {
        match self {
            _ if self.block != other.block => format!("{self} of block {}", self.block),
            _ if self.core != other.core => format!("{self} of {}", Parts::NAMES[self.core]),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Actor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.pipe, self.lane) {
            (Pipe::Scalar, Some(lane)) => write!(f, "lane {lane} of role `{}`", self.name),
            (Pipe::Scalar, None) => write!(f, "role `{}`", self.name),
            _ => write!(f, "pipe `{}`", self.name),
        }
    }
}

impl<'p> Machine<'p> {
    pub(super) fn actor(&self, id: ThreadId) -> Actor<'p> {
        let (thread, lane) = (&self.threads[id], self.threads[id].lane.as_deref());
        Actor {
            block: self.block_of(id).number,
            core: thread.part,
            pipe: thread.pipe,
            name: lane.map_or(thread.pipe.name(), |lane| &lane.role.name),
            lane: lane.filter(|lane| lane.role.lanes > 1).map(|lane| lane.number),
        }
    }

    /// "kernel `add` (task t0, block 3 on SM 3)".
    pub(super) fn context(&self, id: ThreadId, env: &Env) -> String {
        let block = self.block_of(id);
        let core = env.model.layout(1).core_name(block.cores[self.threads[id].part].index);
        let rank = if env.program.ranks > 1 { format!(" of rank {}", block.rank) } else { String::new() };
        format!(
            "kernel `{}` (task {}, block {} on {core}{rank})",
            block.body.kernel, block.task, block.number
        )
    }

    /// Leads a message in which "it" is this thread with the thread's name, and adds the step's place.
    pub(super) fn located(&self, id: ThreadId, step: &Step, diagnostic: Diagnostic, env: &Env) -> Diagnostic {
        let (block, lead) = (self.block_of(id), format!("{}, {}", self.context(id, env), self.actor(id)));
        let diagnostic = diagnostic.reworded(|message| format!("{lead}: {message}"));
        let diagnostic = diagnostic.with("kernel", block.body.kernel.as_str()).with("rank", block.rank);
        diagnostic.with("place", env.program.places.describe(step.place))
    }

    /// Ends the run, because of a step after which nothing is defined.
    pub(super) fn fail(&mut self, id: ThreadId, step: &Step, diagnostic: Diagnostic, env: &mut Env) {
        if !env.diagnostics.is_halted() {
            env.diagnostics.halt(self.located(id, step, diagnostic, env));
        }
    }

    /// Adds a finding about two steps, unless it has been made already, and lets the run go on.
    pub(super) fn report(
        &mut self,
        id: ThreadId,
        step: &Step,
        other: &Step,
        finding: Diagnostic,
        env: &mut Env,
    ) {
        if self.is_news(finding.kind(), step, other) {
            env.diagnostics.push(self.located(id, step, finding, env));
        }
    }

    pub(super) fn is_news(&mut self, kind: &str, step: &Step, other: &Step) -> bool {
        let (low, high) = (step.place.min(other.place), step.place.max(other.place));
        self.reported.len() < MAX_FINDINGS && self.reported.insert((kind.to_owned(), low, high))
    }
}
