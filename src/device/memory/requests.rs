//! Copies' turns at the bandwidth of L2 and HBM.
//!
//! The copies on one port of a core take their turns in order, so the oldest stage of a ring arrives first.
//! The ports share the bandwidth fairly.

use rustc_hash::FxHashMap;

use crate::device::flow::{AccessId, CopyId, Flow, Flows};
use crate::engine::Time;
use crate::engine::flows::Route;
use crate::engine::slab::Slab;

/// A core's number, and whether the copies are its stores.
pub(super) type Port = (u32, bool);

/// The route and the bytes of a request's misses, and then those of its hits.
pub(super) type OwnFlows = [Option<(Route, u64)>; 2];

pub(super) struct Requests {
    rank: u32,
    open: Slab<AccessId, Request>,
    /// The last request to have joined each port's queue.
    last: FxHashMap<Port, AccessId>,
    served: Vec<CopyId>,
    /// The requests that have just had one of the things that they wait for.
    relieved: Vec<AccessId>,
}

struct Request {
    copy: CopyId,
    /// The flows that it has yet to start.
    flows: OwnFlows,
    has_flowed: bool,
    /// The request that has the port next.
    next: Option<AccessId>,
    /// How many things it still waits for: its own flows, and each earlier request that fetches bytes for it.
    awaited: u32,
    followers: Vec<AccessId>,
}

impl Requests {
    pub fn new(rank: u32) -> Requests {
        Requests {
            rank,
            open: Slab::default(),
            last: FxHashMap::default(),
            served: Vec::new(),
            relieved: Vec::new(),
        }
    }

    pub fn is_open(&self, id: AccessId) -> bool {
        self.open.contains(id)
    }

    /// Adds a request that is over when its `flows` are, and the open requests in `leaders`. One that would
    /// wait for nothing is not added.
    #[inline]
    pub fn add(&mut self, flows: OwnFlows, leaders: &[AccessId]) -> Option<AccessId> {
        let awaited = leaders.len() as u32 + u32::from(!matches!(flows, [None, None]));
        if awaited == 0 {
            return None;
        }
        let id = self.open.insert_with(|_| Request {
            copy: CopyId::default(),
            flows,
            has_flowed: false,
            next: None,
            awaited,
            followers: Vec::new(),
        });
        leaders.iter().for_each(|&leader| self.open[leader].followers.push(id));
        Some(id)
    }

    /// Lets a copy's request take its turn, at once if it shares no port.
    #[inline]
    pub fn queue(&mut self, id: AccessId, copy: CopyId, port: Option<Port>, now: Time, flows: &mut Flows) {
        let request = &mut self.open[id];
        request.copy = copy;
        if matches!(request.flows, [None, None]) {
            return;
        }
        let ahead = port.and_then(|port| self.open.get_mut(self.last.insert(port, id)?));
        match ahead.filter(|ahead| !ahead.has_flowed) {
            Some(ahead) => ahead.next = Some(id),
            None => self.advance(id, now, flows),
        }
    }

    /// Starts a request's next flow. After its last, the port passes on.
    pub fn advance(&mut self, id: AccessId, now: Time, flows: &mut Flows) {
        let request = &mut self.open[id];
        if let Some((route, bytes)) = request.flows.iter_mut().find_map(Option::take) {
            return flows.start(now, route, bytes, Flow::Access(self.rank, id));
        }
        request.has_flowed = true;
        if let Some(next) = request.next {
            self.advance(next, now, flows);
        }
        self.relieved.push(id);
        while let Some(id) = self.relieved.pop() {
            let request = &mut self.open[id];
            request.awaited -= 1;
            if request.awaited == 0 {
                self.served.push(request.copy);
                request.followers.iter().for_each(|&follower| self.relieved.push(follower));
                self.open.remove(id);
            }
        }
    }

    /// Takes a copy that has had all of its bytes.
    #[inline]
    pub fn pop_served(&mut self) -> Option<CopyId> {
        self.served.pop()
    }
}
