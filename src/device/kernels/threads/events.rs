//! The events of running blocks, and the order of those that share an instant.

use super::Threads;
use crate::device::flow::CopyId;
use crate::device::kernels::ids::{CoreId, SequelId, ThreadId};
use crate::device::kernels::thread::Wait;
use crate::device::kernels::turns::Ticket;
use crate::engine::{Precedence, Time};
use crate::workload::body::Pipe;

#[derive(Clone, Copy)]
pub(in crate::device::kernels) enum Event {
    /// A block starts on a core, and so do the other blocks of its cluster.
    Start(CoreId),
    Wake(ThreadId),
    /// The product that a role waits for is done, unless other roles have held it up since.
    Product(ThreadId, Ticket),
    /// The deadline of a thread's wait has come.
    Deadline(ThreadId),
    /// One of the things that a copy waits for is over.
    Copy(CopyId),
    /// The product that something waited for is done.
    Sequel(SequelId),
    /// A pipe of a plannable body starts its copy to or from global memory.
    Depart(CoreId, Pipe),
    /// A block of such a body ends on a core.
    End(CoreId),
}

impl Threads<'_> {
    pub fn schedule(&mut self, at: Time, event: Event) {
        self.has_deadlines |= matches!(event, Event::Deadline(_));
        self.events.push(at.within_reach(), event);
    }

    /// What puts an event behind those of its instant that have been scheduled so far.
    #[inline]
    pub fn next_precedence(&mut self) -> Precedence {
        self.events.next_precedence()
    }

    #[inline]
    pub fn schedule_with(&mut self, at: Time, precedence: Precedence, event: Event) {
        self.events.push_with(at.within_reach(), precedence, event);
    }

    /// Schedules what a plannable body does to the rest of the chip: a pipe's copy, or for the scalar pipe the
    /// core's end. A plan knows of those sooner than threads do. So they go last in their instant, and in the
    /// order of their blocks' launches, whenever they were scheduled.
    #[inline]
    pub fn schedule_last(&mut self, at: Time, serial: u64, core: CoreId, pipe: Pipe) {
        let event = if pipe == Pipe::Scalar { Event::End(core) } else { Event::Depart(core, pipe) };
        self.schedule_with(at, Precedence::last(serial << 5 | (core.part as u64) << 3 | pipe as u64), event);
    }

    /// Takes the next event that is due by `now`.
    #[inline]
    pub fn pop_event(&mut self, now: Time) -> Option<Event> {
        self.events.pop(now)
    }

    /// The time of the next event, or [`Time::NEVER`].
    #[inline]
    pub fn next_time(&mut self) -> Time {
        if self.has_deadlines {
            self.drop_stale_deadlines();
        }
        self.events.next_time()
    }

    /// The deadline of a wait that has passed must not prolong the run.
    fn drop_stale_deadlines(&mut self) {
        while let Some((at, &Event::Deadline(thread))) = self.events.peek()
            && !self.has_deadline(thread, at)
        {
            self.events.pop(at);
        }
    }

    /// Whether a thread is in a wait that gives up at this time.
    fn has_deadline(&self, id: ThreadId, at: Time) -> bool {
        let wait = self.blocked(id).map(|blocked| blocked.wait);
        matches!(wait, Some(Wait::Barrier { deadline, .. }) if deadline.within_reach() == at)
    }
}
