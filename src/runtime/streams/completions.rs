//! What the ranks know of one another: which operations have ended, and who waits for them.

use rustc_hash::FxHashMap;

use super::operation::{CollectiveId, GlobalTask};
use crate::context::Env;
use crate::context::recorder::OperationRef;
use crate::trace::{Interval, SpanKind};

/// An operation that has ended.
#[derive(Clone, Copy)]
pub(super) struct Ended {
    pub record: OperationRef,
    /// None for an allocation, which runs on the host thread.
    pub stream: Option<u32>,
}

pub(super) struct Completions {
    /// Rank 0's actor on the agenda. The other ranks' follow it.
    first_actor: usize,
    ended: FxHashMap<GlobalTask, Ended>,
    /// The other ranks that are to be woken when a task ends.
    waiters: FxHashMap<GlobalTask, Vec<u32>>,
    /// The runs of the members that have left a collective, until its last member has.
    leaving: FxHashMap<CollectiveId, Vec<(OperationRef, Interval)>>,
}

impl Completions {
    pub fn new(first_actor: usize) -> Completions {
        let (ended, waiters, leaving) = Default::default();
        Completions { first_actor, ended, waiters, leaving }
    }

    pub fn get(&self, task: GlobalTask) -> Option<Ended> {
        self.ended.get(&task).copied()
    }

    /// Wakes `rank` when `task` ends. A rank is awake already when one of its own tasks ends.
    pub fn wake_at_end(&mut self, rank: u32, task: GlobalTask) {
        if task.rank != rank && !self.ended.contains_key(&task) {
            self.waiters.entry(task).or_default().push(rank);
        }
    }

    pub fn end(&mut self, task: GlobalTask, ended: Ended, env: &mut Env) {
        self.ended.insert(task, ended);
        for rank in self.waiters.remove(&task).unwrap_or_default() {
            env.clock.agenda.set(self.first_actor + rank as usize, env.clock.now);
        }
    }

    /// Keeps one member's run of a collective. The recorder takes all members' together.
    pub fn leave_collective(
        &mut self,
        id: CollectiveId,
        record: OperationRef,
        time: Interval,
        env: &mut Env,
    ) {
        let members = self.leaving.entry(id).or_default();
        members.push((record, time));
        if members.len() == env.program.domains[id.domain].groups[0].len() {
            env.recorder.collective(members);
            self.leaving.remove(&id);
        }
    }

    /// Records the members of any collective that the run's end has cut short for the others.
    pub fn close(&mut self, env: &mut Env) {
        let mut members: Vec<_> = self.leaving.drain().flat_map(|(_, members)| members).collect();
        members.sort_unstable_by_key(|&(record, _)| record);
        for (record, time) in members {
            env.recorder.executed(record, SpanKind::Collective, time);
        }
    }
}
