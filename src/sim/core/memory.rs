//! One device's HBM, and the cache in front of it.

use rustc_hash::FxHashMap;

use super::Flow;
use crate::engine::Time;
use crate::model::{Model, Rate};
use crate::scenario::View;
use crate::sim::fabric::flows::{Flows, Resource, Route};

/// The cache's table is swept when it has grown by this many regions, or doubled.
const SWEEP: usize = 4096;

pub(super) struct Memory {
    pub hbm: Option<Resource>,
    pub l2: Option<Resource>,
    routes: Vec<(Resource, u64, Route)>,
    /// The bytes of the cores' copies that HBM has yet to finish.
    pub backlog: u64,
    pub cache: Cache,
}

impl Memory {
    pub fn new(model: &Model, flows: &mut Flows<Flow>) -> Memory {
        let [hbm, l2] =
            [model.memory.hbm, model.memory.l2_rate].map(|rate| Some(flows.resource(rate?.bytes_per_second)));
        Memory { hbm, l2, routes: Vec::new(), backlog: 0, cache: Cache::new(model.memory.l2.unwrap_or(0)) }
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
