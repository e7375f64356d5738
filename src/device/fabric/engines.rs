//! The queues of the DMA engines. Each moves one transfer at a time and completes them in order.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::request::RequestId;
use crate::workload::body::fabric::Mover;

/// One queue: a channel of an engine, or the queue that it keeps for one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::device) struct QueueId {
    pub rank: u32,
    pub engine: Mover,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    /// The request's issuer waits for room.
    Stalled,
    /// The request is in the queue, and the engine is getting ready for it.
    Starting,
    Ready,
    Moving,
    Sent,
    Landed,
}

/// What the engine does next about a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Admit,
    Move,
    Complete,
}

#[derive(Default)]
struct Queue {
    /// Each request with its entries, oldest first.
    requests: VecDeque<(RequestId, u64, Stage)>,
    /// How many of them have been admitted and how many sent, and the entries of the admitted.
    admitted: usize,
    sent: usize,
    entries: u64,
}

#[derive(Default)]
pub(super) struct Engines(FxHashMap<QueueId, Queue>);

impl Engines {
    pub fn enqueue(&mut self, queue: QueueId, request: RequestId, entries: u64) {
        self.0.entry(queue).or_default().requests.push_back((request, entries, Stage::Stalled));
    }

    pub fn reached(&mut self, queue: QueueId, request: RequestId, stage: Stage) {
        let queue = self.0.entry(queue).or_default();
        if let Some(found) = queue.requests.iter_mut().find(|found| found.0 == request) {
            found.2 = stage;
            queue.sent += usize::from(stage == Stage::Sent);
        }
    }

    /// The next thing that a queue of `depth` entries can do now.
    pub fn next(&mut self, queue: QueueId, depth: u64) -> Option<(Action, RequestId)> {
        let queue = self.0.get_mut(&queue)?;
        if let Some((request, entries, _)) = queue.requests.pop_front_if(|front| front.2 == Stage::Landed) {
            (queue.admitted, queue.sent, queue.entries) =
                (queue.admitted - 1, queue.sent - 1, queue.entries - entries);
            return Some((Action::Complete, request));
        }
        if let Some((request, _, stage @ Stage::Ready)) = queue.requests.get_mut(queue.sent) {
            *stage = Stage::Moving;
            return Some((Action::Move, *request));
        }
        let (request, entries, stage) =
            queue.requests.get_mut(queue.admitted).filter(|next| queue.entries + next.1 <= depth)?;
        (queue.admitted, queue.entries, *stage) =
            (queue.admitted + 1, queue.entries + *entries, Stage::Starting);
        Some((Action::Admit, *request))
    }
}
