//! One collective under way: its lanes take their steps as messages leave and land.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::job::Send;
use super::plan::Plan;
use super::rendezvous::Call;
use crate::device::fabric::topology::SWITCH;
use crate::device::fabric::tracks::Caption;
use crate::device::fabric::wire::{Hop, Message, Owner, PathId, Port, RunId, Wire, WireEvent};
use crate::engine::{Hertz, Time};
use crate::model::collective::Protocol;

/// How far one lane of the plan has got.
#[derive(Default)]
struct LaneProgress {
    /// The step that it is taking or waiting to take.
    step: u32,
    /// The messages of that step that are not yet sent, or 1 while it only works.
    busy: u32,
    /// How many messages have landed for that step, and for each later one.
    landed: u32,
    landed_early: VecDeque<u32>,
    /// The last lane that it sent to, which is usually the next one too.
    destination: Option<Destination>,
}

#[derive(Clone, Copy)]
struct Destination {
    to: u32,
    path: PathId,
    from_switch: bool,
    caption: Option<Caption>,
}

pub(super) struct Run {
    id: RunId,
    plan: Plan,
    protocol: Protocol,
    /// Each member's call, by group rank.
    members: Vec<Call>,
    /// When the last member made its call.
    pub matched: Time,
    /// How many members each node has.
    on_node: FxHashMap<u32, u64>,
    lanes: Vec<LaneProgress>,
    /// How many lanes are not done, for each member and in all.
    open: Vec<u32>,
    live: u32,
    sends: Vec<Send>,
    /// The last work that was timed, as bytes and peers, and its time.
    timed: ((u64, u32), Time),
    /// The calls of members that have finished, for the caller to take.
    pub finished: Vec<Call>,
}

impl Run {
    pub fn new(id: RunId, plan: Plan, protocol: Protocol, members: Vec<Call>, matched: Time) -> Run {
        let mut open = vec![0; members.len()];
        (0..plan.lanes()).filter_map(|lane| plan.member(lane)).for_each(|member| open[member as usize] += 1);
        Run {
            id,
            matched,
            protocol,
            members,
            on_node: FxHashMap::default(),
            lanes: (0..plan.lanes()).map(|_| LaneProgress::default()).collect(),
            open,
            live: plan.lanes(),
            sends: Vec::new(),
            timed: ((0, 0), Time::ZERO),
            finished: Vec::new(),
            plan,
        }
    }

    pub fn start(&mut self, wire: &mut Wire, port: &mut Port) {
        self.protocol.channel_bandwidth.iter().for_each(|rate| port.env.meter.note(rate.key));
        for Call { member, .. } in &self.members {
            *self.on_node.entry(wire.topology.node(member.rank)).or_default() += 1;
        }
        (0..self.plan.lanes()).for_each(|lane| self.advance(lane, wire, port));
    }

    pub fn is_done(&self) -> bool {
        self.live == 0
    }

    #[inline]
    pub fn handle(&mut self, event: WireEvent, hop: Hop, wire: &mut Wire, port: &mut Port) {
        let index = if event == WireEvent::Landed { hop.to } else { hop.lane };
        let lane = &mut self.lanes[index as usize];
        match event {
            WireEvent::Sent | WireEvent::Due => lane.busy -= 1,
            WireEvent::Landed if hop.step == lane.step => lane.landed += 1,
            WireEvent::Landed => {
                let ahead = (hop.step - lane.step) as usize;
                lane.landed_early.resize(lane.landed_early.len().max(ahead), 0);
                lane.landed_early[ahead - 1] += 1;
            }
        }
        if lane.busy == 0 {
            self.advance(index, wire, port);
        }
    }

    /// Takes an idle lane's next step, if its messages are there.
    #[inline]
    fn advance(&mut self, index: u32, wire: &mut Wire, port: &mut Port) {
        let lane = &self.lanes[index as usize];
        match self.plan.inputs(index, lane.step) {
            Some(inputs) if lane.landed < inputs => {}
            Some(inputs) => self.take_step(index, inputs, wire, port),
            None => self.close(index),
        }
    }

    #[inline]
    fn take_step(&mut self, index: u32, inputs: u32, wire: &mut Wire, port: &mut Port) {
        let lane = &mut self.lanes[index as usize];
        self.sends.clear();
        let work = self.plan.step(index, lane.step, &mut self.sends);
        let sends = self.sends.len() as u32;
        (lane.step, lane.busy) = (lane.step + 1, sends.max(1));
        lane.landed = lane.landed_early.pop_front().unwrap_or(0);
        let floor = port.env.clock.now + self.time(work, sends.max(inputs));
        if sends == 0 {
            wire.remind(floor, Owner::Collective(Hop { run: self.id, lane: index, to: index, step: 0 }));
        }
        for position in 0..self.sends.len() {
            let Send { lane: to, step, bytes } = self.sends[position];
            let Destination { path, from_switch, caption, .. } = match self.lanes[index as usize].destination
            {
                Some(destination) if destination.to == to => destination,
                _ => self.find_destination(index, to, wire, port),
            };
            let payload = self.protocol.payload;
            let bytes = if payload < 100.0 { (bytes as f64 * 100.0 / payload) as u64 } else { bytes };
            let handshake = if from_switch { Time::ZERO } else { port.env.meter.pay(self.protocol.step) };
            let latency = wire.latency(path, port) + handshake;
            let owner = Owner::Collective(Hop { run: self.id, lane: index, to, step });
            wire.send(Message { path, bytes, floor, latency, owner, caption }, port);
        }
    }

    /// How long the channels take to copy or reduce `work` bytes. Each peer has at least one channel.
    fn time(&mut self, work: u64, peers: u32) -> Time {
        let Protocol { channel_bandwidth: Some(rate), channel_share, channels, .. } = self.protocol else {
            return Time::ZERO;
        };
        if self.timed.0 != (work, peers) {
            let channels = work.div_ceil(channel_share).max(peers.into()).clamp(1, channels);
            self.timed = ((work, peers), Hertz(rate.bytes_per_second * channels).time(work));
        }
        self.timed.1
    }

    fn find_destination(&mut self, from: u32, to: u32, wire: &mut Wire, port: &mut Port) -> Destination {
        let [sender, receiver] =
            [from, to].map(|lane| self.plan.member(lane).map(|member| &self.members[member as usize]));
        let cap = sender.zip(receiver).and_then(|(from, to)| self.ports_between(from, to, wire, port));
        let rank = |call: Option<&Call>| call.map_or(SWITCH, |call| call.member.rank);
        let path = wire.path(smallvec![(rank(sender), rank(receiver))], cap, port);
        let caption = sender.or(receiver).and_then(|member| member.caption);
        *self.lanes[from as usize].destination.insert(Destination {
            to,
            path,
            from_switch: sender.is_none(),
            caption,
        })
    }

    /// Between two nodes, a group has only the network ports of its own members there.
    fn ports_between(&self, from: &Call, to: &Call, wire: &Wire, port: &Port) -> Option<u64> {
        let node = |call: &Call| wire.topology.node(call.member.rank);
        let network = port.env.model.network.0.filter(|_| node(from) != node(to))?;
        let ports = self.on_node[&node(from)].min(self.on_node[&node(to)]);
        Some(network.bandwidth.bytes_per_second / u64::from(network.ranks_per_node) * ports)
    }

    #[cold]
    fn close(&mut self, lane: u32) {
        self.live -= 1;
        let Some(member) = self.plan.member(lane).map(|member| member as usize) else { return };
        self.open[member] -= 1;
        self.finished.extend((self.open[member] == 0).then_some(self.members[member]));
    }
}
