//! Writing down [`Causes`]. Within a task, they follow from the threads' vector clocks.

use rustc_hash::FxHashMap;

use crate::device::causes::{Causes, Event, EventId, How, Touch};
use crate::device::fabric::RequestId;
use crate::device::kernels::block::Site;
use crate::device::kernels::clock::{Clock, Epoch};
use crate::device::kernels::hazard::Mode;
use crate::device::kernels::{Machine, ThreadId};
use crate::workload::TaskId;
use crate::workload::body::Step;
use crate::workload::body::fabric::Ending;

#[derive(Default)]
pub(super) struct Journal {
    pub causes: Causes,
    /// By agent: the event that stands for each of its counts, in rising order.
    agents: FxHashMap<u32, Vec<(u32, EventId)>>,
}

impl Journal {
    pub fn event(
        &mut self,
        (rank, task): (u32, TaskId),
        is_awaited: bool,
        after: impl IntoIterator<Item = EventId>,
    ) -> EventId {
        let event = self.causes.events.len() as EventId;
        self.causes.events.push(Event { rank, task, is_awaited });
        self.causes.edges.extend(after.into_iter().map(|earlier| (earlier, event)));
        event
    }

    /// An event that follows `after`, and that whoever knows of `epoch` follows.
    pub fn stand_for(
        &mut self,
        epoch: Epoch,
        owner: (u32, TaskId),
        after: impl IntoIterator<Item = EventId>,
    ) -> EventId {
        let before = self.latest(epoch);
        let event = self.event(owner, true, after.into_iter().chain(before));
        self.agents.entry(epoch.agent).or_default().push((epoch.count, event));
        event
    }

    fn latest(&self, epoch: Epoch) -> Option<EventId> {
        let events = self.agents.get(&epoch.agent)?;
        events[..events.partition_point(|event| event.0 <= epoch.count)].last().map(|event| event.1)
    }

    fn known(&self, clock: &Clock) -> Vec<EventId> {
        clock.epochs().iter().filter_map(|&epoch| self.latest(epoch)).collect()
    }

    fn touch(
        &mut self,
        (start, end): (EventId, EventId),
        site: &Site,
        how: How,
        is_remote: bool,
        step: &Step,
    ) {
        let (rank, view, tensor, label) = (site.rank, site.view, site.name.to_owned(), step.label.clone());
        self.causes.touches.push(Touch {
            start,
            end,
            rank,
            view,
            tensor,
            how,
            is_remote,
            label,
            place: step.place,
        });
    }
}

impl<'p> Machine<'p> {
    /// A new event of a role, after all that it knows of and after `also`.
    pub(super) fn mark(
        &mut self,
        role: ThreadId,
        also: impl IntoIterator<Item = EventId>,
    ) -> Option<EventId> {
        let mut after = self.remote.journal.as_ref()?.known(&self.threads[role].clock);
        after.extend(also);
        let (epoch, block) = (self.tick(role)?, self.block_of(role));
        let owner = (block.rank, block.task);
        Some(self.remote.journal.as_mut()?.stand_for(epoch, owner, after))
    }

    /// Gives a post its end, after its start and after `also`.
    pub(super) fn mark_end(
        &mut self,
        key: RequestId,
        also: impl IntoIterator<Item = EventId>,
    ) -> Option<EventId> {
        let (post, journal) = (&mut self.remote.posts[key], self.remote.journal.as_mut()?);
        let owner = (post.origin.rank, post.origin.task);
        post.end =
            Some(journal.event(owner, post.ending != Ending::None, also.into_iter().chain(post.start)));
        post.end
    }

    /// Notes that a post uses a tensor from its start to its end.
    pub(super) fn note_use(&mut self, key: RequestId, site: &Site, how: How) {
        let post = &self.remote.posts[key];
        if let (Some(journal), Some(life), true) =
            (&mut self.remote.journal, post.start.zip(post.end), site.is_tensor())
        {
            journal.touch(life, site, how, true, post.origin.step);
        }
    }

    /// Notes a kernel's ordinary access, which is over by `epoch`.
    pub(in crate::device::kernels) fn note_access(
        &mut self,
        id: ThreadId,
        site: &Site,
        (mode, epoch): (Mode, Epoch),
        step: &Step,
    ) {
        let (thread, block) = (&self.threads[id], &self.blocks[self.threads[id].block]);
        let Some(journal) = self.remote.journal.as_mut().filter(|_| site.is_tensor()) else { return };
        let owner = (block.rank, block.task);
        let start = journal.event(owner, true, journal.known(&thread.clock));
        let end = journal.stand_for(epoch, owner, [start]);
        let how = match mode {
            Mode::Read => How::Read,
            Mode::Write => How::Write,
            Mode::Add => How::Update,
        };
        journal.touch((start, end), site, how, false, step);
    }

    pub(in crate::device) fn causes(&mut self) -> Option<Causes> {
        self.remote.journal.take().map(|journal| journal.causes)
    }
}
