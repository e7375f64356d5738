//! One rank's HBM, and the cache in front of it.

mod cache;

use super::flow::{Flow, Flows};
use crate::context::meter::Meter;
use crate::engine::Time;
use crate::engine::flows::{Resource, Route};
use crate::model::{Model, Rate};
use crate::workload::View;
use cache::Cache;

/// L2 passes stores on to HBM in pieces of this size, one at a time.
const WRITE_BACK: u64 = 1 << 20;

pub(super) struct Memory {
    rank: u32,
    hbm: Option<Resource>,
    l2: Option<Resource>,
    routes: Vec<(Resource, u64, Route)>,
    /// The bytes of the cores' copies that use HBM and have not landed.
    backlog: u64,
    cache: Cache,
    /// The bytes that stores have left in L2, and that HBM does not have yet.
    dirty: u64,
}

/// A core's load from global memory, or its store to it.
pub(super) struct Access<'a> {
    pub view: &'a View,
    /// The bandwidth that it takes, which is the region's size unless its kernel is scaled.
    pub bytes: u64,
    pub is_store: bool,
    /// Whether the region never leaves the cache, as the few slots of a FIFO do not.
    pub is_resident: bool,
}

/// What the memory system gives one access.
pub(super) struct Service {
    pub latency: Time,
    /// When the region is in the cache, if an earlier load is still bringing it in.
    pub available: Time,
    /// The bandwidth that the access shares with other cores.
    pub shared: Option<Resource>,
}

impl Memory {
    pub fn new(rank: u32, model: &Model, flows: &mut Flows) -> Memory {
        let [hbm, l2] =
            [model.memory.hbm, model.memory.l2_rate].map(|rate| Some(flows.resource(rate?.bytes_per_second)));
        let cache = Cache::new(model.memory.l2.unwrap_or(0));
        Memory { rank, hbm, l2, routes: Vec::new(), backlog: 0, dirty: 0, cache }
    }

    pub fn hbm(&self) -> Option<Resource> {
        self.hbm
    }

    /// L2 serves a load whose region it holds, and a store for which it has room. HBM serves the rest.
    #[inline]
    pub fn serve(
        &mut self,
        access: Access,
        now: Time,
        model: &Model,
        meter: &mut Meter,
        flows: &mut Flows,
    ) -> Service {
        let (Access { view, bytes, is_store, is_resident }, keys) = (access, &model.memory);
        let arrival = now + keys.latency.filter(|_| !is_store).map_or(Time::ZERO, |cost| cost.mean);
        let mut hit = if is_resident { Some(now) } else { self.cache.touch(view, arrival) };
        if is_store && !is_resident {
            hit = self.absorb(bytes, now, flows).then_some(now);
        }
        let (latency, queue, rate, shared) = match hit {
            Some(_) => (keys.l2_latency.or(keys.latency), None, keys.l2_rate, self.l2),
            None => {
                let queue =
                    keys.hbm.zip(keys.queueing).map(|(hbm, share)| hbm.time(self.backlog).scaled(share));
                (keys.latency, queue, keys.hbm, self.hbm)
            }
        };
        rate.into_iter().for_each(|rate| meter.note(rate.key));
        let latency = latency.map_or(Time::ZERO, |cost| meter.pay(cost)) + queue.unwrap_or_default();
        Service { latency, available: hit.unwrap_or(now), shared }
    }

    /// Notes that a copy has begun to move bytes through a resource. Later accesses to HBM queue behind them.
    pub fn enqueue(&mut self, resource: Resource, bytes: u64) {
        if Some(resource) == self.hbm {
            self.backlog += bytes;
        }
    }

    /// Notes that such a copy has landed.
    pub fn dequeue(&mut self, resource: Resource, bytes: u64) {
        if Some(resource) == self.hbm {
            self.backlog -= bytes;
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

    /// The way through `resource` for a core whose own path has this rate.
    pub fn route(&mut self, resource: Resource, path: Rate, flows: &mut Flows) -> Route {
        let cap = path.bytes_per_second;
        let known = self.routes.iter().find(|route| (route.0, route.1) == (resource, cap));
        known.map(|route| route.2).unwrap_or_else(|| {
            let route = flows.route(&[resource], Some(cap));
            self.routes.push((resource, cap, route));
            route
        })
    }
}
