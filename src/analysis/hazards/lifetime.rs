//! Uses of allocated tensors whose heap block may already belong to another.
//!
//! A ring frees its tasks in order. So a block is safe while its creator, or any earlier task of
//! that ring, is held: by an open scope, or by an unfinished task.

use super::history::Access;
use super::order::{Event, Order};
use crate::trace::RINGS;
use crate::workload::{Submit, TaskId};

/// A use of a tensor that may have been freed.
#[derive(Clone, Copy)]
pub(super) struct Stale {
    pub access: Access,
    pub creator: TaskId,
    /// Whether its scope had closed when the user was submitted. If not, nothing holds it afterwards.
    pub outlived: bool,
}

#[derive(Default)]
pub(super) struct Lifetimes {
    /// Each ring's next task, on the rank being recorded.
    next: [u32; RINGS],
    /// The first task of each open scope below the program's own.
    scopes: Vec<TaskId>,
    /// Uses that do not hold their tensor's creator, by the creator's ring, while its scope is open.
    open: [Vec<Stale>; RINGS],
    /// The same uses after that scope has closed. They are at risk once their ring allocates again.
    closed: [Vec<Stale>; RINGS],
    /// The uses that are stale unless some hold outlasts them.
    exposed: Vec<Stale>,
    /// Each of these tasks cannot be freed before its event ends.
    holds: Vec<(Event, TaskId)>,
}

impl Lifetimes {
    pub fn begin(&mut self) {
        self.next = [0; RINGS];
        self.scopes.clear();
        self.next_round();
    }

    pub fn next_round(&mut self) {
        self.open.iter_mut().chain(&mut self.closed).for_each(Vec::clear);
    }

    pub fn open(&mut self) {
        let ring = (self.scopes.len() + 1).min(RINGS - 1);
        self.scopes.push(TaskId::new(ring, self.next[ring]));
    }

    /// Closes the innermost scope, which is some time after the event `orchestrator`.
    pub fn close(&mut self, orchestrator: Event) {
        let Some(first) = self.scopes.pop() else { return };
        let ring = first.ring();
        let (freed, kept) =
            self.open[ring].drain(..).partition(|stale| stale.creator.local() >= first.local());
        self.open[ring] = kept;
        self.closed[ring].extend::<Vec<_>>(freed);
        self.holds.push((orchestrator, first));
    }

    pub fn submitted(&mut self, submit: &Submit) {
        let ring = submit.id.ring();
        self.next[ring] = submit.id.local() + 1;
        if submit.heap > 0 {
            self.exposed.append(&mut self.closed[ring]);
        }
    }

    /// A hold counts only if it is taken while an open scope still keeps the task alive.
    pub fn hold(&mut self, event: Event, task: TaskId) {
        if self.scopes.iter().any(|first| first.ring() == task.ring() && first.local() <= task.local()) {
            self.holds.push((event, task));
        }
    }

    pub fn outlived(&mut self, access: Access, creator: TaskId) {
        self.exposed.push(Stale { access, creator, outlived: true });
    }

    /// Notes a use by a task that does not hold the creator.
    pub fn borrowed(&mut self, access: Access, creator: TaskId) {
        if creator.ring() > 0 {
            self.open[creator.ring()].push(Stale { access, creator, outlived: false });
        }
    }

    /// The uses that no hold outlasts.
    pub fn stale(mut self, order: &Order) -> Vec<Stale> {
        for ring in 1..RINGS {
            let mut oldest = vec![u32::MAX; order.len()];
            for &(event, task) in self.holds.iter().filter(|hold| hold.1.ring() == ring) {
                if let Some(at) = order.position(event) {
                    oldest[at as usize] = oldest[at as usize].min(task.local());
                }
            }
            order.spread_back(&mut oldest);
            self.exposed.retain(|&Stale { access, creator, outlived }| {
                let is_safe = |at| oldest[at as usize] <= creator.local();
                outlived || creator.ring() != ring || !order.position(access.event).is_none_or(is_safe)
            });
        }
        self.exposed
    }
}
