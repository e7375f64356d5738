//! The queues of the DMA engines. Each moves one transfer at a time and completes them in order.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::PostKey;
use crate::workload::body::fabric::Mover;

/// One queue: a channel of an engine, or the queue that it keeps for one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct QueueId {
    pub rank: u32,
    pub engine: Mover,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    /// Its poster waits for room.
    Stalled,
    /// It is in the queue, and the engine is getting ready for it.
    Starting,
    Ready,
    Moving,
    Sent,
    Landed,
}

/// What the engine does next about a post.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Admit,
    Move,
    Complete,
}

#[derive(Default)]
struct Queue {
    /// Each post with its entries, oldest first.
    posts: VecDeque<(PostKey, u64, Stage)>,
    /// How many of them have been admitted and how many sent, and the entries of the admitted.
    admitted: usize,
    sent: usize,
    entries: u64,
}

#[derive(Default)]
pub(super) struct Engines(FxHashMap<QueueId, Queue>);

impl Engines {
    pub fn post(&mut self, queue: QueueId, post: PostKey, entries: u64) {
        self.0.entry(queue).or_default().posts.push_back((post, entries, Stage::Stalled));
    }

    pub fn reached(&mut self, queue: QueueId, post: PostKey, stage: Stage) {
        let queue = self.0.entry(queue).or_default();
        if let Some(found) = queue.posts.iter_mut().find(|found| found.0 == post) {
            found.2 = stage;
            queue.sent += usize::from(stage == Stage::Sent);
        }
    }

    /// The next thing that a queue of `depth` entries can do now.
    pub fn next(&mut self, queue: QueueId, depth: u64) -> Option<(Action, PostKey)> {
        let queue = self.0.get_mut(&queue)?;
        if let Some((post, entries, _)) = queue.posts.pop_front_if(|front| front.2 == Stage::Landed) {
            (queue.admitted, queue.sent, queue.entries) =
                (queue.admitted - 1, queue.sent - 1, queue.entries - entries);
            return Some((Action::Complete, post));
        }
        if let Some((post, _, stage @ Stage::Ready)) = queue.posts.get_mut(queue.sent) {
            *stage = Stage::Moving;
            return Some((Action::Move, *post));
        }
        let (post, entries, stage) =
            queue.posts.get_mut(queue.admitted).filter(|next| queue.entries + next.1 <= depth)?;
        (queue.admitted, queue.entries, *stage) =
            (queue.admitted + 1, queue.entries + *entries, Stage::Starting);
        Some((Action::Admit, *post))
    }
}
