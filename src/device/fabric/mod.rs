//! Between chips: shared bandwidth, links, DMA engines, endpoints and collectives.
//!
//! Nothing here knows of kernels or of data. A caller posts work under a key of its own, and
//! hears by [`Notice`]s how that work gets on.

pub(super) mod collective;
pub(super) mod endpoint;
mod engines;
pub(crate) mod flows;
mod lanes;
mod moves;
mod timers;
mod topology;
mod wire;

use std::collections::VecDeque;

use slotmap::{SecondaryMap, new_key_type};

use super::kernels::Flow;
use crate::context::Env;
use crate::engine::Time;
use crate::model::Model;
use crate::trace::LinkUse;
use collective::{Call, Collectives, Hop, RunKey};
use engines::Engines;
pub(crate) use engines::QueueId;
use flows::{Flows, Resource};
pub(crate) use lanes::Caption;
use moves::Moving;
pub(crate) use moves::{Carrier, Move};
pub(crate) use wire::MessageKey;
use wire::{News, Wire};

new_key_type! {
    /// Something that a kernel has asked of the fabric.
    pub(crate) struct PostKey;
}

/// What the fabric borrows from the rest of a simulation while it acts.
pub(crate) struct Port<'a, 'p> {
    pub env: &'a mut Env<'p>,
    pub flows: &'a mut Flows<Flow>,
    /// Each rank's HBM.
    pub memories: &'a [Option<Resource>],
}

/// How a post has got on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    /// Its poster need not stay any longer.
    Accepted,
    /// Its source has been read.
    Sent,
    Landed,
    Complete,
    /// The time that was given to [`Fabric::remind`] has come.
    Due,
}

type Notices = VecDeque<(Notice, PostKey)>;

/// Whose a message or a timer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Move(PostKey),
    Caller(PostKey),
    Launch(RunKey),
    Collective(Hop),
}

pub(crate) struct Fabric {
    wire: Wire,
    engines: Engines,
    moves: SecondaryMap<PostKey, Moving>,
    pub collectives: Collectives,
    /// For the caller to take, oldest first.
    pub notices: Notices,
}

impl Fabric {
    pub fn new(model: &Model, ranks: u32) -> Fabric {
        Fabric {
            wire: Wire::new(model, ranks),
            engines: Engines::default(),
            moves: SecondaryMap::new(),
            collectives: Collectives::default(),
            notices: Notices::new(),
        }
    }

    /// One rank's call of a collective. The last call of a group gets all its members' posts.
    pub fn call(&mut self, call: Call, port: &mut Port) -> Result<Option<Vec<PostKey>>, collective::Refusal> {
        self.collectives.call(call, &mut self.wire, port)
    }

    pub fn remind(&mut self, at: Time, post: PostKey) {
        self.wire.remind(at, Owner::Caller(post));
    }

    /// When [`Fabric::tick`] is next due.
    #[inline]
    pub fn next_time(&self) -> Time {
        self.wire.next_timer()
    }

    /// Takes the timers that are due, until one has brought a notice.
    #[inline]
    pub fn tick(&mut self, port: &mut Port) {
        while self.notices.is_empty() && self.next_time() <= port.env.clock.now {
            if let Some((news, owner)) = self.wire.pop(port) {
                self.hear(news, owner, port);
            }
        }
    }

    /// A message has had its share of the links.
    #[inline]
    pub fn flowed(&mut self, message: MessageKey, port: &mut Port) {
        if let Some((news, owner)) = self.wire.flowed(message, port) {
            self.hear(news, owner, port);
        }
    }

    #[inline]
    fn hear(&mut self, news: News, owner: Owner, port: &mut Port) {
        match owner {
            Owner::Move(post) => self.advance(post, news, port),
            Owner::Caller(post) => self.notices.push_back((Notice::Due, post)),
            Owner::Launch(run) => self.collectives.launch(run, &mut self.wire, port, &mut self.notices),
            Owner::Collective(hop) => {
                self.collectives.hear(news, hop, &mut self.wire, port, &mut self.notices)
            }
        }
    }

    /// Every link that was used, with what it has carried.
    pub fn usage(&self, flows: &Flows<Flow>) -> Vec<LinkUse> {
        self.wire.usage(flows)
    }
}

/// "rank 3" or "ranks 0-2, 7", for ranks in rising order.
pub(crate) fn name_ranks(ranks: &[u32]) -> String {
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, runs.collect::<Vec<_>>().join(", "))
}
