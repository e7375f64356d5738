//! One rank's HBM, and the cache in front of it.
//!
//! Each byte of a load is one of three kinds. A *miss* crosses HBM and then L2. A *hit* crosses only L2. A byte
//! that an earlier load is still fetching is *merged* with that load: it takes no bandwidth of theirs, and
//! arrives no sooner than that load's does.

mod backlog;
mod cache;
mod grid;
mod requests;

use super::flow::{AccessId, CopyId, Flow, Flows};
use crate::context::meter::Meter;
use crate::engine::Time;
use crate::engine::flows::{Resource, Route};
use crate::model::{Model, Rate};
use crate::workload::View;
use backlog::Backlog;
use cache::Cache;
use requests::{Port, Requests};

/// L2 passes stores on to HBM in pieces of this size, one at a time.
const WRITE_BACK: u64 = 1 << 20;

pub(super) struct Memory {
    rank: u32,
    hbm: Option<Resource>,
    l2: Option<Resource>,
    /// By the rate of a core's own path: the routes of its hits and of its misses.
    routes: Vec<(u64, [Option<Route>; 2])>,
    /// It is kept only if it lengthens the latency.
    backlog: Option<Backlog>,
    cache: Cache<Fetch>,
    requests: Requests,
    /// The earlier requests with which the access in hand is merged.
    leaders: Vec<AccessId>,
    /// The bytes that stores have left in L2, and that HBM does not have yet.
    dirty: u64,
}

/// The latest load of a region in the cache.
#[derive(Clone, Copy, Default)]
struct Fetch {
    /// When its first byte reaches the cache.
    arrival: Time,
    request: Option<AccessId>,
}

/// A core's load from global memory, or its store to it.
pub(super) struct Access<'a> {
    pub target: Target<'a>,
    pub size: u64,
    /// The bandwidth that it takes, which is its size unless its kernel is scaled.
    pub bytes: u64,
    pub core: u32,
    /// The rate of the core's own path.
    pub path: Rate,
    pub is_store: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    Tensor(&'a View),
    /// A slot of a FIFO. Those are few, and never leave the cache. The noise of the latency goes by this number.
    Slot(u64),
}

/// Whether the copies of a FIFO's slots share nothing, so that their times need not be worked out in order.
pub(super) fn slots_share_nothing(model: &Model) -> bool {
    model.memory.l2_rate.is_none()
}

/// The latency of an access to [`Target::Slot`].
#[inline]
pub(super) fn slot_latency(occasion: u64, model: &Model, meter: &mut Meter) -> Time {
    model.memory.l2_latency.or(model.memory.latency).map_or(Time::ZERO, |cost| meter.pay_for(cost, occasion))
}

/// What the memory system gives one access.
#[derive(Default)]
pub(super) struct Service {
    pub latency: Time,
    /// When the region starts to be in the cache, if an earlier load is still bringing it in.
    pub available: Time,
    /// What the copy must [`Memory::queue`] and wait for, unless no bandwidth limits it.
    pub request: Option<AccessId>,
    pub split: Split,
}

/// An access's bytes, by their kind. A store's are hits if L2 has room for them.
#[derive(Clone, Copy, Default)]
pub(super) struct Split {
    pub missed: u64,
    pub hit: u64,
}

impl Memory {
    pub fn new(rank: u32, model: &Model, flows: &mut Flows) -> Memory {
        let [hbm, l2] =
            [model.memory.hbm, model.memory.l2_rate].map(|rate| Some(flows.resource(rate?.bytes_per_second)));
        let (cache, requests) = (Cache::new(model.memory.l2.unwrap_or(0)), Requests::new(rank));
        let backlog = model.memory.queueing.map(|_| Backlog::default());
        Memory { rank, hbm, l2, routes: Vec::new(), backlog, dirty: 0, cache, requests, leaders: Vec::new() }
    }

    pub fn hbm(&self) -> Option<Resource> {
        self.hbm
    }

    /// Looks an access up in the cache, which holds its region from then on.
    pub fn serve(
        &mut self,
        access: Access,
        now: Time,
        model: &Model,
        meter: &mut Meter,
        flows: &mut Flows,
    ) -> Service {
        let (Access { target, size, bytes, core, path, is_store }, keys) = (access, &model.memory);
        if let Target::Slot(occasion) = target
            && slots_share_nothing(model)
        {
            let (latency, split) = (slot_latency(occasion, model, meter), Split { missed: 0, hit: bytes });
            return Service { latency, available: now, request: None, split };
        }
        let [hit_route, miss_route] = self.routes(path, flows);
        let region = if let Target::Tensor(region) = target { Some(region) } else { None };
        let is_at_hand = region.is_none() || is_store && self.absorb(bytes, now, flows);
        let (mut held, mut merged, mut available) = (if is_at_hand { size } else { 0 }, 0, now);
        let Memory { leaders, requests, .. } = self;
        leaders.clear();
        let note_hit = |bytes, fetch: Fetch| {
            if !is_store {
                (held, available) = (held + bytes, available.max(fetch.arrival));
                if let Some(leader) = fetch.request.filter(|&leader| requests.is_open(leader)) {
                    leaders.push(leader);
                    merged += bytes;
                }
            }
        };
        let own_fetch = region.and_then(|region| self.cache.touch(region, Fetch::default(), note_hit));
        let split = Split::new(bytes, size, held, merged);

        let flow = |route: Option<Route>, bytes| route.filter(|_| bytes > 0).map(|route| (route, bytes));
        let request = requests.add([flow(miss_route, split.missed), flow(hit_route, split.hit)], leaders);
        let misses = held < size;
        if let Some(fetch) = own_fetch.filter(|_| !is_store) {
            let from_hbm = keys.latency.filter(|_| misses).map_or(Time::ZERO, |cost| cost.mean);
            *fetch = Fetch { arrival: available.max(now + from_hbm), request };
        }

        let hbm = keys.hbm.filter(|_| misses);
        keys.l2_rate.inspect(|rate| meter.note(rate.key));
        hbm.inspect(|rate| meter.note(rate.key));
        let latency = if misses { keys.latency } else { keys.l2_latency.or(keys.latency) };
        let mut latency = match target {
            Target::Tensor(_) => latency.map_or(Time::ZERO, |cost| meter.pay(cost)),
            Target::Slot(occasion) => slot_latency(occasion, model, meter),
        };
        if let (Some(backlog), Some(share)) = (&mut self.backlog, keys.queueing) {
            let ahead = backlog.join(core, split.missed);
            latency += hbm.map_or(Time::ZERO, |hbm| hbm.time(ahead).scaled(share));
        }
        Service { latency, available, request, split }
    }

    /// Queues a copy's request behind the earlier ones on its `port`. [`Memory::pop_served`] gives the copy back.
    #[inline]
    pub fn queue(&mut self, id: AccessId, copy: CopyId, port: Option<Port>, now: Time, flows: &mut Flows) {
        self.requests.queue(id, copy, port, now, flows);
    }

    /// Notes that one of a request's flows has ended.
    #[inline]
    pub fn flowed(&mut self, id: AccessId, now: Time, flows: &mut Flows) {
        self.requests.advance(id, now, flows);
    }

    /// Takes a copy that has had all of its bytes. Call it after [`Memory::flowed`], until there is none.
    #[inline]
    pub fn pop_served(&mut self) -> Option<CopyId> {
        self.requests.pop_served()
    }

    /// Notes that a copy has landed, so that later ones no longer queue behind the bytes that it `missed`.
    #[inline]
    pub fn landed(&mut self, core: u32, missed: u64) {
        if let Some(backlog) = &mut self.backlog {
            backlog.leave(core, missed);
        }
    }

    /// Takes a store into L2, unless too much there still waits for HBM.
    fn absorb(&mut self, bytes: u64, now: Time, flows: &mut Flows) -> bool {
        let fits = self.dirty + bytes <= self.cache.capacity;
        if fits && self.hbm.is_some() {
            let was_idle = self.dirty < WRITE_BACK;
            self.dirty += bytes;
            if was_idle {
                self.write_back(now, flows);
            }
        }
        fits
    }

    /// Notes that a piece of the stores has reached HBM, and starts the next.
    pub fn wrote_back(&mut self, now: Time, flows: &mut Flows) {
        self.dirty -= WRITE_BACK;
        self.write_back(now, flows);
    }

    fn write_back(&mut self, now: Time, flows: &mut Flows) {
        if let Some(hbm) = self.hbm.filter(|_| self.dirty >= WRITE_BACK) {
            let route = flows.route(&[hbm], None);
            flows.start(now, route, WRITE_BACK, Flow::WriteBack(self.rank));
        }
    }

    /// The routes of the hits and the misses of a core whose own path has this rate. Bytes that cross nothing
    /// with a bandwidth have none.
    fn routes(&mut self, path: Rate, flows: &mut Flows) -> [Option<Route>; 2] {
        let cap = path.bytes_per_second;
        if let Some(known) = self.routes.iter().find(|known| known.0 == cap) {
            return known.1;
        }
        let routes = [[self.l2, None], [self.l2, self.hbm]].map(|crossed| {
            let crossed: Vec<_> = crossed.into_iter().flatten().collect();
            (!crossed.is_empty()).then(|| flows.route(&crossed, Some(cap)))
        });
        self.routes.push((cap, routes));
        routes
    }
}

impl Split {
    /// Divides `bytes` as a region of `size` divides, of which `held` are in the cache or `merged` on their way.
    fn new(bytes: u64, size: u64, held: u64, merged: u64) -> Split {
        let share = |part: u64| match bytes == size {
            true => part,
            false => (u128::from(part) * u128::from(bytes) / u128::from(size)) as u64,
        };
        let (held, merged) = (share(held), share(merged));
        Split { missed: bytes - held, hit: held - merged }
    }
}
