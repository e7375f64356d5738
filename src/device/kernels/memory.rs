//! One device's HBM, and the cache in front of it.

use rustc_hash::FxHashMap;

use super::Flow;
use super::block::Site;
use crate::context::Env;
use crate::device::fabric::flows::{Flows, Resource, Route};
use crate::engine::Time;
use crate::model::{Model, Rate};
use crate::workload::View;

/// The cache's table is swept when it has grown by this many regions, or doubled.
const SWEEP: usize = 4096;
/// L2 passes stores on to HBM in pieces of this size, one at a time.
const WRITE_BACK: u64 = 1 << 20;

pub(super) struct Memory {
    pub hbm: Option<Resource>,
    pub l2: Option<Resource>,
    routes: Vec<(Resource, u64, Route)>,
    /// The bytes of the cores' copies that use HBM and have not landed.
    pub backlog: u64,
    pub cache: Cache,
    /// The bytes that stores have left in L2, and that HBM does not have yet.
    dirty: u64,
}

/// What the memory system gives one copy.
pub(super) struct Service {
    pub latency: Time,
    /// When the load that it shares its region with has brought that in.
    pub there: Time,
    /// The bandwidth that it shares with other cores.
    pub shared: Option<Resource>,
}

impl Memory {
    pub fn new(model: &Model, flows: &mut Flows<Flow>) -> Memory {
        let [hbm, l2] =
            [model.memory.hbm, model.memory.l2_rate].map(|rate| Some(flows.resource(rate?.bytes_per_second)));
        Memory {
            hbm,
            l2,
            routes: Vec::new(),
            backlog: 0,
            dirty: 0,
            cache: Cache::new(model.memory.l2.unwrap_or(0)),
        }
    }

    /// L2 serves a load whose region it holds, and a store for which it has room. HBM serves the rest.
    pub fn serve(&mut self, site: &Site, is_store: bool, flows: &mut Flows<Flow>, env: &mut Env) -> Service {
        let (keys, now) = (&env.model.memory, env.clock.now);
        let arrival = now + keys.latency.filter(|_| !is_store).map_or(Time::ZERO, |cost| cost.mean);
        // A FIFO's few slots never leave the cache.
        let mut hit = if site.is_tensor() { self.cache.touch(&site.view, arrival) } else { Some(now) };
        if is_store && site.is_tensor() {
            hit = self.absorb(site, now, flows).then_some(now);
        }
        let (latency, queue, rate, shared) = match hit {
            Some(_) => (keys.l2_latency.or(keys.latency), None, keys.l2_rate, self.l2),
            None => {
                let queue =
                    keys.hbm.zip(keys.queueing).map(|(hbm, share)| hbm.time(self.backlog).scaled(share));
                (keys.latency, queue, keys.hbm, self.hbm)
            }
        };
        rate.into_iter().for_each(|rate| env.meter.note(rate.key));
        let latency = latency.map_or(Time::ZERO, |cost| env.meter.pay(cost)) + queue.unwrap_or_default();
        Service { latency, there: hit.unwrap_or(now), shared }
    }

    /// Takes a store into L2, unless too much there still waits for HBM.
    fn absorb(&mut self, site: &Site, now: Time, flows: &mut Flows<Flow>) -> bool {
        let fits = self.dirty + site.view.bytes() <= self.cache.capacity;
        if fits && self.hbm.is_some() {
            let was_idle = self.dirty < WRITE_BACK;
            self.dirty += site.view.bytes();
            if was_idle {
                self.write_back(site.rank, now, flows);
            }
        }
        fits
    }

    /// A piece has reached HBM.
    pub fn wrote_back(&mut self, rank: u32, now: Time, flows: &mut Flows<Flow>) {
        self.dirty -= WRITE_BACK;
        self.write_back(rank, now, flows);
    }

    fn write_back(&mut self, rank: u32, now: Time, flows: &mut Flows<Flow>) {
        if let Some(hbm) = self.hbm.filter(|_| self.dirty >= WRITE_BACK) {
            let route = flows.route(&[hbm], None);
            flows.start(now, route, WRITE_BACK, Flow::WriteBack(rank));
        }
    }

    /// The way through `resource` for a core whose own path has this rate.
    pub fn route(&mut self, resource: Resource, path: Rate, flows: &mut Flows<Flow>) -> Route {
        let cap = path.bytes_per_second;
        let known = self.routes.iter().find(|route| (route.0, route.1) == (resource, cap));
        known.map(|route| route.2).unwrap_or_else(|| {
            let route = flows.route(&[resource], Some(cap));
            self.routes.push((resource, cap, route));
            route
        })
    }
}

/// A region stays until the cache's capacity in other bytes has come in since its last use.
/// Only the very same region hits.
pub(super) struct Cache {
    capacity: u64,
    filled: u64,
    /// By buffer and extent: `filled` at its last use, and when it arrives.
    regions: FxHashMap<(u64, u64, u64), (u64, Time)>,
    sweep_at: usize,
}

impl Cache {
    fn new(capacity: u64) -> Cache {
        Cache { capacity, filled: 0, regions: FxHashMap::default(), sweep_at: SWEEP }
    }

    /// On a hit, from when the region is there. A miss brings it in, to arrive at `arrival`.
    pub fn touch(&mut self, view: &View, arrival: Time) -> Option<Time> {
        if view.bytes() > self.capacity {
            self.filled = self.filled.wrapping_add(self.capacity);
            return None;
        }
        let (extent, capacity, filled) = (view.extent(), self.capacity, self.filled);
        let key = (view.buffer, extent.start, extent.end);
        if let Some((used, arrival)) = self.regions.get_mut(&key)
            && filled.wrapping_sub(*used) <= capacity
        {
            *used = filled.wrapping_sub(view.bytes());
            return Some(*arrival);
        }
        if self.regions.len() >= self.sweep_at {
            self.regions.retain(|_, (used, _)| filled.wrapping_sub(*used) <= capacity);
            self.sweep_at = 2 * self.regions.len() + SWEEP;
        }
        self.regions.insert(key, (filled, arrival));
        self.filled = filled.wrapping_add(view.bytes());
        None
    }
}
