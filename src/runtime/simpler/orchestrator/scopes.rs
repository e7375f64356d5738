//! The stack of open scopes, each of which holds its tasks until it closes.

use crate::context::Env;
use crate::engine::Time;
use crate::trace::{self, RingLevel};
use crate::workload::TaskId;

pub(super) struct OpenScope {
    /// Its number among the program's scopes.
    pub index: u32,
    pub is_manual: bool,
    pub ring: usize,
    /// Where its tasks start in [`Scopes::tasks`].
    first_task: usize,
    /// What its own tasks have taken from the ring.
    pub taken: RingLevel,
    /// The ring's highest level while it was the innermost scope.
    pub peak: RingLevel,
    pub stalled: Time,
}

impl OpenScope {
    fn record(&self, rank: u32, env: &mut Env) {
        if env.recorder.trace.is_some() {
            let &OpenScope { taken: most, peak, stalled, .. } = self;
            let ring = self.ring as u8;
            env.recorder.scope(
                self.index,
                trace::Scope { rank, ring, most, peak, stalled, ..trace::Scope::default() },
            );
        }
    }
}

#[derive(Default)]
pub(super) struct Scopes {
    open: Vec<OpenScope>,
    /// The tasks of the open scopes, oldest first.
    tasks: Vec<TaskId>,
}

impl Scopes {
    /// How many scopes are open, the program's own included.
    pub fn count(&self) -> usize {
        self.open.len()
    }

    #[inline]
    pub fn innermost(&self) -> &OpenScope {
        self.open.last().expect("a running program has a scope")
    }

    #[inline]
    pub fn innermost_mut(&mut self) -> &mut OpenScope {
        self.open.last_mut().expect("a running program has a scope")
    }

    /// The ring of the innermost scope, or the first ring between rounds.
    #[inline]
    pub fn ring(&self) -> usize {
        self.open.last().map_or(0, |scope| scope.ring)
    }

    pub fn open(&mut self, index: u32, is_manual: bool, ring: usize) {
        self.open.push(OpenScope {
            index,
            is_manual,
            ring,
            first_task: self.tasks.len(),
            taken: RingLevel::default(),
            peak: RingLevel::default(),
            stalled: Time::ZERO,
        });
    }

    /// Gives the innermost scope a task, whose heap block has `bytes`.
    #[inline]
    pub fn add_task(&mut self, task: TaskId, bytes: u64) {
        self.tasks.push(task);
        let taken = &mut self.innermost_mut().taken;
        taken.tasks += 1;
        taken.heap += bytes;
    }

    pub fn innermost_tasks(&self) -> &[TaskId] {
        &self.tasks[self.innermost().first_task..]
    }

    /// Records the innermost scope, and forgets it and its tasks.
    pub fn close(&mut self, rank: u32, env: &mut Env) {
        if let Some(scope) = self.open.pop() {
            scope.record(rank, env);
            self.tasks.truncate(scope.first_task);
        }
    }

    /// The open scope that holds a task.
    pub fn holder_of(&self, task: TaskId) -> Option<&OpenScope> {
        let position = self.tasks.iter().position(|&held| held == task)?;
        self.open.iter().rfind(|scope| scope.first_task <= position)
    }
}
