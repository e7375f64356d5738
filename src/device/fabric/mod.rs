//! What lies between chips: links, DMA engines, endpoints and collectives.
//!
//! Nothing here knows of kernels or of data. A caller asks for work under an id of its own, and hears by
//! [`Notice`]s how far that work has got.

pub(crate) mod collective;
pub(super) mod endpoint;
mod engines;
mod moves;
mod ranks;
mod request;
mod topology;
mod tracks;
mod wire;

use super::flow::{Flows, MessageId};
use crate::engine::Time;
use crate::engine::flows::Resource;
use crate::model::Model;
use crate::trace::LinkUse;
use collective::{Call, Collectives, Refusal, Rendezvous};
pub(super) use engines::QueueId;
use moves::Moves;
pub(super) use moves::{Carrier, Move};
pub(crate) use ranks::name_ranks;
use request::Notices;
pub(super) use request::{Notice, PostId, RequestId, Requester};
pub(super) use tracks::Caption;
pub(super) use wire::Port;
use wire::{Owner, Wire, WireEvent};

pub(super) struct Fabric {
    wire: Wire,
    moves: Moves,
    collectives: Collectives,
    /// The notices that the caller has yet to take, oldest first.
    notices: Notices,
}

impl Fabric {
    /// `hbm` has each rank's memory, which a message crosses at both of its ends.
    pub fn new(model: &Model, hbm: Vec<Option<Resource>>) -> Fabric {
        Fabric {
            wire: Wire::new(model, hbm),
            moves: Moves::default(),
            collectives: Collectives::default(),
            notices: Notices::new(),
        }
    }

    /// Starts a get, a put or a notification.
    pub fn start_move(&mut self, request: RequestId, work: Move, port: &mut Port) {
        self.moves.start(request, work, &mut self.wire, port);
    }

    /// Takes one rank's call of a collective. The last member's call gets every member's, by group rank.
    pub fn call(&mut self, call: Call, port: &mut Port) -> Result<Option<Vec<Call>>, Refusal> {
        self.collectives.call(call, &mut self.wire, port)
    }

    /// The calls of collectives that are not matched yet.
    pub fn rendezvous(&self) -> &Rendezvous {
        &self.collectives.rendezvous
    }

    /// Arranges for a [`Notice::Due`] at a time.
    pub fn remind(&mut self, at: Time, request: RequestId) {
        self.wire.remind(at, Owner::Reminder(request));
    }

    #[inline]
    pub fn pop_notice(&mut self) -> Option<(Notice, Requester)> {
        if self.notices.is_empty() { None } else { self.notices.pop_front() }
    }

    /// When [`Fabric::tick`] is next due.
    #[inline]
    pub fn next_time(&self) -> Time {
        self.wire.next_timer()
    }

    /// Takes the timers that are due, until one has brought a notice.
    pub fn tick(&mut self, port: &mut Port) {
        while self.notices.is_empty()
            && let Some((event, owner)) = self.wire.pop(port)
        {
            self.handle(event, owner, port);
        }
    }

    /// Goes on with a message that has had its share of the links.
    pub fn flowed(&mut self, message: MessageId, port: &mut Port) {
        if let Some((event, owner)) = self.wire.flowed(message, port) {
            self.handle(event, owner, port);
        }
    }

    #[inline]
    fn handle(&mut self, event: WireEvent, owner: Owner, port: &mut Port) {
        let Fabric { wire, moves, collectives, notices } = self;
        match owner {
            Owner::Move(request) => moves.handle(event, request, wire, port, notices),
            Owner::Reminder(request) => notices.push_back((Notice::Due, Requester::Kernel(request))),
            Owner::Launch(run) => collectives.launch(run, wire, port, notices),
            Owner::Collective(hop) => collectives.handle(event, hop, wire, port, notices),
        }
    }

    /// Every link that was used, with what it has carried.
    pub fn usage(&self, flows: &Flows) -> Vec<LinkUse> {
        self.wire.usage(flows)
    }
}
