//! In-order counters. TMA's store groups and AMD's wait counts are both this: copies are sealed
//! into numbered groups, and a wait covers all but the newest few.

use std::collections::VecDeque;

use super::clock::Epoch;
use super::thread::Wait;
use super::{Machine, ThreadId};
use crate::context::Env;
use crate::workload::body::{STORE_GROUPS, Step};

pub(super) struct Counter {
    /// Groups count from 1. Copies join the one after the last sealed.
    pub sealed: u32,
    /// The group of each copy that has not read its source yet, and of each that has not landed.
    unread: VecDeque<u32>,
    unlanded: VecDeque<u32>,
    /// Stands for the reads of its groups. The next agent stands for their writes.
    agent: u32,
}

impl<'p> Machine<'p> {
    fn counter(&mut self, role: ThreadId, counter: usize) -> &mut Counter {
        while self.lane(role).counters.len() <= counter {
            let agent = self.new_agents(2);
            self.lane(role).counters.push(Counter {
                sealed: 0,
                unread: VecDeque::new(),
                unlanded: VecDeque::new(),
                agent,
            });
        }
        &mut self.lane(role).counters[counter]
    }

    /// Adds a copy to the open group. Returns the events of its read and of its write.
    pub(super) fn count(&mut self, role: ThreadId, counter: usize) -> [Epoch; 2] {
        let own = self.counter(role, counter);
        let group = own.sealed + 1;
        own.unread.push_back(group);
        own.unlanded.push_back(group);
        if counter != STORE_GROUPS {
            own.sealed = group;
        }
        [own.agent, own.agent + 1].map(|agent| Epoch { agent, count: group })
    }

    /// A copy of this group has read its source, or `landed`.
    pub(super) fn count_off(&mut self, role: ThreadId, counter: usize, group: u32, landed: bool) {
        let own = self.counter(role, counter);
        let groups = if landed { &mut own.unlanded } else { &mut own.unread };
        if let Some(at) = groups.iter().position(|&other| other == group) {
            groups.remove(at);
        }
        self.ready.push_back(role);
    }

    pub(super) fn commit(&mut self, role: ThreadId) {
        self.counter(role, STORE_GROUPS).sealed += 1;
    }

    pub(super) fn wait_count(
        &mut self,
        role: ThreadId,
        counter: usize,
        pending: u32,
        read: bool,
        step: &'p Step,
        env: &Env,
    ) {
        let through = self.counter(role, counter).sealed.saturating_sub(pending);
        self.block_on(role, Wait::Count { counter, through, read }, step, env);
    }

    /// Whether the groups up to `through` are done. If so, the role knows it.
    pub(super) fn counted(&mut self, role: ThreadId, counter: usize, through: u32, read: bool) -> bool {
        let own = self.counter(role, counter);
        let is_done =
            if read { &own.unread } else { &own.unlanded }.front().is_none_or(|&oldest| oldest > through);
        let agents = own.agent..=own.agent + u32::from(!read);
        if is_done && self.checks {
            agents.for_each(|agent| self.threads[role].clock.raise(Epoch { agent, count: through }));
        }
        is_done
    }
}
