//! Gets, puts and notifications: what each costs, and the stages that it goes through.

use super::engines::{Action, Engines, QueueId, Stage};
use super::request::{Notice, Notices, RequestId, Requester};
use super::tracks::Caption;
use super::wire::{Ends, Limits, Message, Owner, PathId, Port, Wire, WireEvent};

use crate::engine::Time;
use crate::engine::slab::SideTable;
use crate::model::fabric::Engine;
use crate::model::{Cost, Rate};
use crate::trace::Track;

/// Bytes to take from ranks to ranks.
pub(in crate::device) struct Move {
    pub ends: Ends,
    pub bytes: u64,
    /// Whether a request has to reach the source first.
    pub is_get: bool,
    pub carrier: Carrier,
    pub caption: Option<Caption>,
}

#[derive(Clone, Copy)]
pub(in crate::device) enum Carrier {
    /// A core's loads or stores. They overlap their own latency, so their rate includes it.
    Core(Rate),
    /// One store, which takes the core this long.
    Store(Cost),
    Engine(QueueId, Engine),
    /// A fabric operation, which is complete when the answer is back.
    Endpoint,
}

struct Moving {
    path: PathId,
    bytes: u64,
    carrier: Carrier,
    caption: Option<Caption>,
    /// The latencies before its data leaves, on the way, and after it lands.
    before: Time,
    during: Time,
    after: Time,
    /// The delay that the move's next timer ends.
    delay: Delay,
    admitted: Time,
}

#[derive(Clone, Copy)]
enum Delay {
    Posting,
    Starting,
    Answering,
}

/// The moves under way, and the engines that carry some of them.
#[derive(Default)]
pub(super) struct Moves {
    moves: SideTable<RequestId, Moving>,
    engines: Engines,
}

impl Moves {
    pub fn start(&mut self, request: RequestId, work: Move, wire: &mut Wire, port: &mut Port) {
        let Move { ends, bytes, is_get, carrier, caption } = work;
        let (cap, cost) = match carrier {
            Carrier::Core(rate) => (Some(rate), None),
            Carrier::Store(cost) => (None, Some(cost)),
            Carrier::Engine(_, engine) => (Some(engine.bandwidth), Some(engine.post)),
            Carrier::Endpoint => (None, None),
        };
        cap.inspect(|rate| port.env.meter.note(rate.key));
        let limits = Limits { cap: cap.map(|rate| rate.bytes_per_second), gates: None };
        let path = wire.path(ends, limits, port);
        let way = wire.latency(path, port);
        let outward = if is_get { way } else { Time::ZERO };
        let (before, during, after) = match carrier {
            Carrier::Core(rate) => (Time::ZERO, outward + way - rate.time(bytes), Time::ZERO),
            Carrier::Store(_) => (Time::ZERO, way, Time::ZERO),
            Carrier::Engine(_, engine) => (port.env.meter.pay(engine.start) + outward, way, Time::ZERO),
            Carrier::Endpoint => (outward, way, way - outward),
        };
        let (delay, admitted) = (Delay::Posting, port.env.clock.now);
        self.moves.insert(
            request,
            Moving { path, bytes, carrier, caption, before, during, after, delay, admitted },
        );
        let posted = port.env.clock.now + cost.map_or(Time::ZERO, |cost| port.env.meter.pay(cost));
        wire.remind(posted, Owner::Move(request));
    }

    pub fn handle(
        &mut self,
        event: WireEvent,
        request: RequestId,
        wire: &mut Wire,
        port: &mut Port,
        notices: &mut Notices,
    ) {
        let Moving { carrier, delay, bytes, after, .. } = self.moves[request];
        match event {
            WireEvent::Sent => notices.push_back((Notice::Sent, Requester::Kernel(request))),
            WireEvent::Landed => notices.push_back((Notice::Landed, Requester::Kernel(request))),
            WireEvent::Due => {}
        }
        let Carrier::Engine(queue, engine) = carrier else {
            return match (event, delay) {
                (WireEvent::Sent, _) => {}
                (WireEvent::Landed, _) => {
                    self.moves[request].delay = Delay::Answering;
                    wire.remind(port.env.clock.now + after, Owner::Move(request));
                }
                (WireEvent::Due, Delay::Posting) => self.admit(request, wire, port, notices),
                (WireEvent::Due, Delay::Starting) => self.send(request, wire, port),
                (WireEvent::Due, Delay::Answering) => self.complete(request, wire, port, notices),
            };
        };
        match (event, delay) {
            (WireEvent::Sent, _) => self.engines.reached(queue, request, Stage::Sent),
            (WireEvent::Landed, _) => self.engines.reached(queue, request, Stage::Landed),
            (WireEvent::Due, Delay::Posting) => {
                self.engines.enqueue(queue, request, engine.entries(bytes).min(engine.depth))
            }
            (WireEvent::Due, _) => self.engines.reached(queue, request, Stage::Ready),
        }
        while let Some((action, request)) = self.engines.next(queue, engine.depth) {
            match action {
                Action::Admit => self.admit(request, wire, port, notices),
                Action::Move => self.send(request, wire, port),
                Action::Complete => self.complete(request, wire, port, notices),
            }
        }
    }

    fn admit(&mut self, request: RequestId, wire: &mut Wire, port: &mut Port, notices: &mut Notices) {
        let moving = &mut self.moves[request];
        (moving.delay, moving.admitted) = (Delay::Starting, port.env.clock.now);
        notices.push_back((Notice::Accepted, Requester::Kernel(request)));
        wire.remind(port.env.clock.now + moving.before, Owner::Move(request));
    }

    fn send(&mut self, request: RequestId, wire: &mut Wire, port: &mut Port) {
        let Moving { path, bytes, caption, during: latency, .. } = self.moves[request];
        wire.send(
            Message { path, bytes, floor: Time::ZERO, latency, owner: Owner::Move(request), caption },
            port,
        );
    }

    fn complete(&mut self, request: RequestId, wire: &mut Wire, port: &mut Port, notices: &mut Notices) {
        if let Some(Moving {
            carrier: Carrier::Engine(queue, engine),
            caption: Some(caption),
            admitted,
            ..
        }) = self.moves.remove(request)
        {
            let joint = if engine.channels.is_some() { "" } else { " to" };
            let name = format!("{}{joint} {}", queue.engine.name().to_uppercase(), queue.number);
            wire.tracks.span((queue.rank, name), Track::engine, caption, admitted, port.env);
        }
        notices.push_back((Notice::Complete, Requester::Kernel(request)));
    }
}
