//! Messages on links: each shares bandwidth while it is sent, and lands a latency later.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::request::RequestId;
use super::topology::{Link, SWITCH, Topology};
use super::tracks::{Caption, LinkTracks};
use crate::context::Env;
use crate::device::flow::{Flow, Flows, MessageId};
use crate::engine::flows::{Resource, Route};
use crate::engine::slab::{Slab, ids};
use crate::engine::{EventQueue, Time};
use crate::model::Model;
use crate::trace::{LinkUse, Track, Transfer};

/// What the fabric borrows from the rest of a simulation while it acts.
pub(in crate::device) struct Port<'a, 'p> {
    pub env: &'a mut Env<'p>,
    pub flows: &'a mut Flows,
}

ids! {
    /// A collective under way.
    pub(super) struct RunId;
}

/// Whom a message or a timer belongs to.
#[derive(Clone, Copy, Debug)]
pub(super) enum Owner {
    Move(RequestId),
    Reminder(RequestId),
    Launch(RunId),
    Collective(Hop),
}

/// A message or a timer of one lane of a collective. A message is for step `step` of lane `to`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hop {
    pub run: RunId,
    pub lane: u32,
    pub to: u32,
    pub step: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PathId(u32);

/// Each source and destination. A multicast has several, and crosses a link that they share once.
pub(in crate::device) type Ends = SmallVec<[(u32, u32); 1]>;

/// Some of a node's network ports, in one direction. All messages that are confined to them share them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Gate {
    pub first_port: u32,
    pub bytes_per_second: u64,
}

/// What holds a path's messages back, besides its links.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Limits {
    /// The most bytes a second that one message moves.
    pub cap: Option<u64>,
    /// On a path between two nodes, the ports that it leaves by and those that it arrives by.
    pub gates: Option<[Gate; 2]>,
}

struct Path {
    route: Route,
    /// The most hops within a node, and whether it crosses the network.
    hops: u64,
    is_remote: bool,
    ends: Ends,
}

#[derive(Clone, Copy)]
pub(super) struct Message {
    pub path: PathId,
    pub bytes: u64,
    /// The message is not sent before this, however fast the links are.
    pub floor: Time,
    /// The time from when the message is sent until it lands.
    pub latency: Time,
    pub owner: Owner,
    pub caption: Option<Caption>,
}

enum Timer {
    Sent(MessageId),
    Landed(MessageId),
    Due(Owner),
}

/// What has happened to an owner's message or timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WireEvent {
    Sent,
    Landed,
    Due,
}

pub(super) struct Wire {
    pub topology: Topology,
    /// Each rank's memory.
    hbm: Vec<Option<Resource>>,
    /// Links are made as they are first used, since a mesh has far more links than most runs need.
    links: BTreeMap<Link, Resource>,
    gates: FxHashMap<(Link, Gate), Resource>,
    paths: Vec<Path>,
    known: FxHashMap<(Ends, Limits), PathId>,
    /// The messages under way, each with the time when it was started.
    messages: Slab<MessageId, (Message, Time)>,
    timers: EventQueue<Timer>,
    pub tracks: LinkTracks,
}

impl Wire {
    pub fn new(model: &Model, hbm: Vec<Option<Resource>>) -> Wire {
        Wire {
            topology: Topology::new(model, hbm.len() as u32),
            hbm,
            links: BTreeMap::new(),
            gates: FxHashMap::default(),
            paths: Vec::new(),
            known: FxHashMap::default(),
            messages: Slab::default(),
            timers: EventQueue::default(),
            tracks: LinkTracks::default(),
        }
    }

    /// The path between ranks' memories.
    pub fn path(&mut self, ends: Ends, limits: Limits, port: &mut Port) -> PathId {
        let key = (ends, limits);
        if let Some(&path) = self.known.get(&key) {
            return path;
        }
        let (ends, topology) = (key.0.clone(), self.topology);
        let hops = |&(from, to): &(u32, u32)| {
            let links = topology.links(from, to).into_iter();
            links.filter(|link| matches!(link, Link::Direct { .. } | Link::ToSwitch { .. })).count() as u64
        };
        let links = self.links_of(&ends);
        let mut resources: Vec<_> = links.iter().map(|&link| self.resource(link, port)).collect();
        for (&link, gate) in links.iter().zip(limits.gates.into_iter().flatten()) {
            let new = || port.flows.resource(gate.bytes_per_second);
            resources.push(*self.gates.entry((link, gate)).or_insert_with(new));
        }
        for side in [|ends: &(u32, u32)| ends.0, |ends: &(u32, u32)| ends.1] {
            let mut ranks: Vec<_> = ends.iter().map(side).filter(|&rank| rank != SWITCH).collect();
            ranks.dedup();
            resources.extend(ranks.into_iter().filter_map(|rank| self.hbm[topology.image(rank) as usize]));
        }
        self.paths.push(Path {
            route: port.flows.route(&resources, limits.cap),
            hops: ends.iter().map(hops).max().unwrap_or(0),
            is_remote: links.iter().any(|link| link.is_network()),
            ends,
        });
        *self.known.entry(key).or_insert(PathId(self.paths.len() as u32 - 1))
    }

    fn links_of(&self, ends: &Ends) -> Vec<Link> {
        let mut links: Vec<_> = ends.iter().flat_map(|&(from, to)| self.topology.links(from, to)).collect();
        links.sort_unstable();
        links.dedup();
        links
    }

    fn resource(&mut self, link: Link, port: &mut Port) -> Resource {
        *self.links.entry(link).or_insert_with(|| {
            let model = port.env.model;
            let rate = match link.is_network() {
                true => model.network.0.map(|network| network.bandwidth),
                false => model.links.0.map(|links| links.bandwidth),
            };
            let rate = rate.expect("a link is used only where the model has its kind");
            port.env.meter.note(rate.key);
            let slowed = model.inject.slow_link.iter();
            let slowed = slowed.filter(|slow| self.topology.links(slow.from, slow.to).first() == Some(&link));
            let factor = slowed.fold(1.0, |factor: f64, slow| factor.max(slow.factor));
            port.flows.resource((rate.bytes_per_second as f64 / factor) as u64)
        })
    }

    /// The latency of a path, one way.
    #[inline]
    pub fn latency(&self, path: PathId, port: &mut Port) -> Time {
        let (path, model) = (&self.paths[path.0 as usize], port.env.model);
        match (&model.network.0, &model.links.0) {
            (Some(network), _) if path.is_remote => port.env.meter.pay(network.latency),
            (_, Some(links)) => port.env.meter.pay_each(links.latency, path.hops),
            _ => Time::ZERO,
        }
    }

    #[inline]
    pub fn send(&mut self, message: Message, port: &mut Port) {
        let (now, route) = (port.env.clock.now, self.paths[message.path.0 as usize].route);
        port.flows.start(now, route, message.bytes, Flow::Message(self.messages.insert((message, now))));
    }

    /// Arranges for `owner` to get a [`WireEvent::Due`] at a time.
    pub fn remind(&mut self, at: Time, owner: Owner) {
        self.timers.push(at, Timer::Due(owner));
    }

    #[inline]
    pub fn next_timer(&self) -> Time {
        self.timers.next_time()
    }

    /// Goes on with a message whose last byte has had its share of the links.
    #[inline]
    pub fn flowed(&mut self, key: MessageId, port: &mut Port) -> Option<(WireEvent, Owner)> {
        let (message, start) = self.messages[key];
        if let Some(caption) = message.caption.filter(|_| !self.tracks.is_full()) {
            self.draw_on_links(message.path, start, caption, port);
        }
        if message.floor > port.env.clock.now {
            self.timers.push(message.floor, Timer::Sent(key));
            return None;
        }
        Some(self.sent(key, port.env.clock.now))
    }

    /// Takes the next timer that is due by now.
    #[inline]
    pub fn pop(&mut self, port: &mut Port) -> Option<(WireEvent, Owner)> {
        match self.timers.pop(port.env.clock.now)? {
            Timer::Due(owner) => Some((WireEvent::Due, owner)),
            Timer::Sent(key) => Some(self.sent(key, port.env.clock.now)),
            Timer::Landed(key) => {
                let (message, start) = self.messages.remove(key).expect("a message lands once");
                if let Some(caption) = message.caption.filter(|_| !self.tracks.is_full()) {
                    self.draw_arrows(&message, start, caption, port);
                }
                Some((WireEvent::Landed, message.owner))
            }
        }
    }

    #[inline]
    fn sent(&mut self, key: MessageId, now: Time) -> (WireEvent, Owner) {
        let message = &self.messages[key].0;
        self.timers.push(now + message.latency, Timer::Landed(key));
        (WireEvent::Sent, message.owner)
    }

    #[cold]
    fn draw_on_links(&mut self, path: PathId, start: Time, caption: Caption, port: &mut Port) {
        for link in self.links_of(&self.paths[path.0 as usize].ends) {
            self.tracks.span((self.topology.owner(link), link.lane()), Track::link, caption, start, port.env);
        }
    }

    #[cold]
    fn draw_arrows(
        &mut self,
        message: &Message,
        start: Time,
        Caption { label, task }: Caption,
        port: &mut Port,
    ) {
        let (end, bytes) = (port.env.clock.now, message.bytes);
        let ends = self.paths[message.path.0 as usize].ends.iter();
        for &(from_rank, to_rank) in ends.filter(|&&(from, to)| from != to && from != SWITCH && to != SWITCH)
        {
            self.tracks.arrow(Transfer { label, task, from_rank, to_rank, bytes, start, end }, port.env);
        }
    }

    /// Every link that was used, with what it has carried.
    pub fn usage(&self, flows: &Flows) -> Vec<LinkUse> {
        let usage = |(link, &resource): (&Link, &Resource)| LinkUse {
            name: link.to_string(),
            bytes: flows.carried(resource),
            bytes_per_second: flows.capacity(resource),
        };
        self.links.iter().map(usage).collect()
    }
}
