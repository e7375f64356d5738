//! One collective under way: its lanes take their steps as messages leave and land.

use std::collections::VecDeque;

use smallvec::smallvec;

use super::RunKey;
use super::plan::{Plan, Send};
use crate::engine::{Hertz, Time};
use crate::model::collective::Protocol;
use crate::sim::fabric::topology::SWITCH;
use crate::sim::fabric::wire::{Message, News, PathId, Wire};
use crate::sim::fabric::{Caption, Owner, Port, PostKey};

/// A message or a timer of a lane. `to` and `step` say which step a message is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::sim::fabric) struct Hop {
    pub run: RunKey,
    lane: u32,
    to: u32,
    step: u64,
}

#[derive(Default)]
struct Lane {
    /// The step that it is taking or waiting to take.
    step: u64,
    /// The messages of that step that are not yet sent, or 1 while it only works.
    busy: u32,
    /// How many messages have landed for that step, and for each later one.
    landed: u32,
    landed_early: VecDeque<u32>,
    /// Its last destination, which is usually its next one too.
    path: Option<((u32, u32), PathId)>,
}

pub(super) struct Member {
    pub rank: u32,
    pub post: PostKey,
    pub caption: Option<Caption>,
    /// Its lanes that are not done.
    pub lanes: u32,
}

pub(super) struct Run {
    key: RunKey,
    plan: Plan,
    protocol: Protocol,
    /// The bytes per second of all the channels in use.
    throughput: Hertz,
    members: Vec<Member>,
    lanes: Vec<Lane>,
    /// The halves of messages that the switch has had for the present step.
    at_switch: u32,
    sends: Vec<Send>,
    /// Lanes that are not done.
    live: u32,
    /// The last work that was timed, and its time.
    timed: (u64, Time),
    /// The posts of members that have finished, for the caller to take.
    pub finished: Vec<PostKey>,
}

impl Run {
    pub fn new(key: RunKey, plan: Plan, protocol: Protocol, mut members: Vec<Member>) -> Run {
        let wanted = plan.step_bytes().div_ceil(protocol.channel_share).max(plan.fan_out());
        let throughput = protocol.channel_bandwidth.bytes_per_second * wanted.clamp(1, protocol.channels);
        (0..plan.lanes()).for_each(|lane| members[plan.member(lane) as usize].lanes += 1);
        Run {
            key,
            protocol,
            throughput: Hertz(throughput),
            members,
            lanes: (0..plan.lanes()).map(|_| Lane::default()).collect(),
            at_switch: 0,
            sends: Vec::new(),
            live: plan.lanes(),
            timed: (0, Time::ZERO),
            finished: Vec::new(),
            plan,
        }
    }

    pub fn start(&mut self, wire: &mut Wire, port: &mut Port) {
        port.env.meter.note(self.protocol.channel_bandwidth.key);
        (0..self.plan.lanes()).for_each(|lane| self.advance(lane, wire, port));
    }

    pub fn is_done(&self) -> bool {
        self.live == 0
    }

    #[inline]
    pub fn hear(&mut self, news: News, hop: Hop, wire: &mut Wire, port: &mut Port) {
        match news {
            News::Landed if hop.to == SWITCH => {
                self.at_switch += 1;
                if self.at_switch == 2 * self.plan.lanes() {
                    self.at_switch = 0;
                    (0..self.plan.lanes()).for_each(|lane| self.deliver(lane, hop.step, wire, port));
                }
            }
            News::Landed => self.deliver(hop.to, hop.step, wire, port),
            News::Sent | News::Due => {
                let lane = &mut self.lanes[hop.lane as usize];
                lane.busy -= 1;
                if lane.busy == 0 {
                    self.advance(hop.lane, wire, port);
                }
            }
        }
    }

    #[inline]
    fn deliver(&mut self, index: u32, step: u64, wire: &mut Wire, port: &mut Port) {
        let lane = &mut self.lanes[index as usize];
        match (step - lane.step).checked_sub(1) {
            None => lane.landed += 1,
            Some(ahead) => {
                lane.landed_early.resize(lane.landed_early.len().max(ahead as usize + 1), 0);
                lane.landed_early[ahead as usize] += 1;
            }
        }
        if lane.busy == 0 {
            self.advance(index, wire, port);
        }
    }

    /// Takes an idle lane's next step, if its messages are there.
    #[inline]
    fn advance(&mut self, index: u32, wire: &mut Wire, port: &mut Port) {
        let lane = &mut self.lanes[index as usize];
        match self.plan.inputs(index, lane.step) {
            Some(inputs) if lane.landed < inputs => {}
            Some(_) => {
                let mut sends = std::mem::take(&mut self.sends);
                let work = self.plan.step(index, lane.step, &mut sends);
                (lane.step, lane.landed) = (lane.step + 1, lane.landed_early.pop_front().unwrap_or(0));
                self.take(index, work, &sends, wire, port);
                self.sends = sends;
            }
            None => {
                let member = &mut self.members[self.plan.member(index) as usize];
                (self.live, member.lanes) = (self.live - 1, member.lanes - 1);
                self.finished.extend((member.lanes == 0).then_some(member.post));
            }
        }
    }

    #[inline]
    fn take(&mut self, lane: u32, work: u64, sends: &[Send], wire: &mut Wire, port: &mut Port) {
        if self.timed.0 != work {
            self.timed = (work, self.throughput.time(work));
        }
        let (floor, run) = (port.env.now + self.timed.1, self.key);
        let rank = self.members[self.plan.member(lane) as usize].rank;
        for &send in sends {
            match send {
                Send::Lane { lane: to, step, bytes } => {
                    let ends = (rank, self.members[self.plan.member(to) as usize].rank);
                    self.send(Hop { run, lane, to, step }, ends, bytes, floor, wire, port);
                }
                Send::Switch { step, up, down } => {
                    let hop = Hop { run, lane, to: SWITCH, step };
                    self.send(hop, (rank, SWITCH), up, floor, wire, port);
                    self.send(hop, (SWITCH, rank), down, floor, wire, port);
                }
            }
        }
        if sends.is_empty() {
            self.lanes[lane as usize].busy = 1;
            wire.remind(floor, Owner::Collective(Hop { run, lane, to: lane, step: 0 }));
        }
    }

    #[inline]
    fn send(&mut self, hop: Hop, ends: (u32, u32), data: u64, floor: Time, wire: &mut Wire, port: &mut Port) {
        let lane = &mut self.lanes[hop.lane as usize];
        let path = match lane.path {
            Some((known, path)) if known == ends => path,
            _ => lane.path.insert((ends, wire.path(smallvec![ends], None, port))).1,
        };
        lane.busy += 1;
        let bytes = if self.protocol.payload < 100.0 {
            (data as f64 * 100.0 / self.protocol.payload) as u64
        } else {
            data
        };
        let latency = wire.latency(path, port) + port.env.meter.pay(self.protocol.step);
        let caption = self.members[self.plan.member(hop.lane) as usize].caption;
        wire.send(Message { path, bytes, floor, latency, owner: Owner::Collective(hop), caption }, port);
    }
}
