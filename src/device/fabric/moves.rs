//! Gets, puts and notifications: what each costs, and the stages that it goes through.

use super::engines::{Action, QueueId, Stage};
use super::lanes::Caption;
use super::wire::{Ends, Message, News, PathId};
use super::{Fabric, Notice, Owner, Port, PostKey};
use crate::engine::Time;
use crate::model::fabric::Engine;
use crate::model::{Cost, Rate};

/// Bytes to take from ranks to ranks.
pub(crate) struct Move {
    pub ends: Ends,
    pub bytes: u64,
    /// Whether a request has to reach the source first.
    pub is_get: bool,
    pub carrier: Carrier,
    pub caption: Option<Caption>,
}

#[derive(Clone, Copy)]
pub(crate) enum Carrier {
    /// A core's loads or stores. They overlap their own latency, so their rate includes it.
    Core(Rate),
    /// One store, which takes the core this long.
    Store(Cost),
    Engine(QueueId, Engine),
    /// A fabric operation, which is complete when the answer is back.
    Endpoint,
}

pub(super) struct Moving {
    path: PathId,
    bytes: u64,
    carrier: Carrier,
    caption: Option<Caption>,
    /// The latencies before its data leaves, on the way, and after it lands.
    before: Time,
    during: Time,
    after: Time,
    /// What its next timer ends.
    step: Step,
    admitted: Time,
}

#[derive(Clone, Copy)]
enum Step {
    Posting,
    Starting,
    Answering,
}

impl Fabric {
    pub(crate) fn post(&mut self, post: PostKey, work: Move, port: &mut Port) {
        let Move { ends, bytes, is_get, carrier, caption } = work;
        let (cap, cost) = match carrier {
            Carrier::Core(rate) => (Some(rate), None),
            Carrier::Store(cost) => (None, Some(cost)),
            Carrier::Engine(_, engine) => (Some(engine.bandwidth), Some(engine.post)),
            Carrier::Endpoint => (None, None),
        };
        cap.inspect(|rate| port.env.meter.note(rate.key));
        let path = self.wire.path(ends, cap.map(|rate| rate.bytes_per_second), port);
        let way = self.wire.latency(path, port);
        let request = if is_get { way } else { Time::ZERO };
        let (before, during, after) = match carrier {
            Carrier::Core(rate) => (Time::ZERO, request + way - rate.time(bytes), Time::ZERO),
            Carrier::Store(_) => (Time::ZERO, way, Time::ZERO),
            Carrier::Engine(_, engine) => (port.env.meter.pay(engine.start) + request, way, Time::ZERO),
            Carrier::Endpoint => (request, way, way - request),
        };
        let (step, admitted) = (Step::Posting, port.env.clock.now);
        self.moves
            .insert(post, Moving { path, bytes, carrier, caption, before, during, after, step, admitted });
        let posted = port.env.clock.now + cost.map_or(Time::ZERO, |cost| port.env.meter.pay(cost));
        self.wire.remind(posted, Owner::Move(post));
    }

    pub(super) fn advance(&mut self, post: PostKey, news: News, port: &mut Port) {
        let Moving { carrier, step, bytes, after, .. } = self.moves[post];
        match news {
            News::Sent => self.notices.push_back((Notice::Sent, post)),
            News::Landed => self.notices.push_back((Notice::Landed, post)),
            News::Due => {}
        }
        let Carrier::Engine(queue, engine) = carrier else {
            return match (news, step) {
                (News::Sent, _) => {}
                (News::Landed, _) => {
                    self.moves[post].step = Step::Answering;
                    self.wire.remind(port.env.clock.now + after, Owner::Move(post));
                }
                (News::Due, Step::Posting) => self.admit(post, port),
                (News::Due, Step::Starting) => self.send(post, port),
                (News::Due, Step::Answering) => self.complete(post, port),
            };
        };
        match (news, step) {
            (News::Sent, _) => self.engines.reached(queue, post, Stage::Sent),
            (News::Landed, _) => self.engines.reached(queue, post, Stage::Landed),
            (News::Due, Step::Posting) => {
                self.engines.post(queue, post, engine.entries(bytes).min(engine.depth))
            }
            (News::Due, _) => self.engines.reached(queue, post, Stage::Ready),
        }
        while let Some((action, post)) = self.engines.next(queue, engine.depth) {
            match action {
                Action::Admit => self.admit(post, port),
                Action::Move => self.send(post, port),
                Action::Complete => self.complete(post, port),
            }
        }
    }

    fn admit(&mut self, post: PostKey, port: &mut Port) {
        let moving = &mut self.moves[post];
        (moving.step, moving.admitted) = (Step::Starting, port.env.clock.now);
        self.notices.push_back((Notice::Accepted, post));
        self.wire.remind(port.env.clock.now + moving.before, Owner::Move(post));
    }

    fn send(&mut self, post: PostKey, port: &mut Port) {
        let Moving { path, bytes, caption, during: latency, .. } = self.moves[post];
        self.wire.send(
            Message { path, bytes, floor: Time::ZERO, latency, owner: Owner::Move(post), caption },
            port,
        );
    }

    fn complete(&mut self, post: PostKey, port: &mut Port) {
        if let Some(Moving {
            carrier: Carrier::Engine(queue, engine),
            caption: Some(caption),
            admitted,
            ..
        }) = self.moves.remove(post)
        {
            let joint = if engine.channels.is_some() { "" } else { " to" };
            let name = format!("{}{joint} {}", queue.engine.name().to_uppercase(), queue.number);
            self.wire.lanes.span((queue.rank, name), caption, admitted, port.env);
        }
        self.notices.push_back((Notice::Complete, post));
    }
}
