//! Max-min fair sharing of bandwidth, for memory, links and engines alike.
//!
//! Flows that cross the same resources under the same cap always get the same rate. So rates are
//! kept per [`Route`], which counts the service that each of its flows has had, and a flow is only
//! the count at which it ends. A change reaches other routes only through oversubscribed
//! resources. All arithmetic is in integers: rates round down and completions round up.

mod queue;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::engine::{Agenda, Time};
use queue::{Flow, Queue};

/// Service is counted in picobytes, which is what bytes per second times picoseconds gives.
const PICO: u128 = 1_000_000_000_000;

/// Something with a bandwidth: a memory, one direction of a link, an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Resource(u32);

/// The resources that a flow crosses, and the rate that it cannot exceed by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Route(u32);

/// Each resource of a route, and how many times the route crosses it.
type Crossings = SmallVec<[(Resource, u32); 4]>;

/// Flows in progress. Each carries a `T`, which comes back when it ends.
pub(crate) struct Flows<T> {
    pools: Vec<Pool>,
    classes: Vec<Class<T>>,
    routes: FxHashMap<(Crossings, u64), Route>,
    /// When the next flow of each route ends. At equal times, the older route goes first.
    ends: Agenda,
    /// Routes whose flows changed at `now`. Rates are worked out once for all of them.
    changed: Vec<u32>,
    now: Time,
    started: u64,
    /// Counts the times that rates have been worked out.
    pass: u64,
    /// The routes and the resources that share with one another, while their rates are worked out.
    sharers: Vec<u32>,
    contended: Vec<u32>,
    #[cfg(test)]
    grants: usize,
}

/// The state of a resource.
#[derive(Default)]
struct Pool {
    capacity: u64,
    carried: u128,
    /// The sum of its routes' loads. Up to `capacity`, it slows nobody.
    demand: u128,
    /// Whether it was oversubscribed when rates were last worked out.
    tight: bool,
    /// The pass that last shared it out.
    shared_in: u64,
    /// The routes that have a load on it, each with its own index for this crossing.
    users: Vec<(u32, u32)>,
    visited: bool,
    /// While rates are worked out, these hold the capacity not yet given out and the crossings without a rate.
    left: u64,
    waiting: u64,
    is_full: bool,
}

/// The state of a route.
struct Class<T> {
    crossings: Crossings,
    /// The route's position among the users of each of its resources, while it has a load.
    positions: SmallVec<[u32; 4]>,
    cap: u64,
    /// What its narrowest resource gives to all of its flows together.
    width: u64,
    /// The total rate of its flows if no other route were in use.
    load: u64,
    /// The rate of each flow, and its service up to `since`.
    rate: u64,
    served: u128,
    since: Time,
    flows: Queue<T>,
    changed: bool,
    visited: bool,
}

impl<T> Default for Flows<T> {
    fn default() -> Flows<T> {
        Flows {
            pools: Vec::new(),
            classes: Vec::new(),
            routes: FxHashMap::default(),
            ends: Agenda::new(0),
            changed: Vec::new(),
            now: Time::ZERO,
            started: 0,
            pass: 0,
            sharers: Vec::new(),
            contended: Vec::new(),
            #[cfg(test)]
            grants: 0,
        }
    }
}

impl<T> Flows<T> {
    /// Adds a resource of so many bytes per second.
    pub fn resource(&mut self, capacity: u64) -> Resource {
        self.pools.push(Pool { capacity, ..Pool::default() });
        Resource(self.pools.len() as u32 - 1)
    }

    /// The route over `resources`, on which no flow exceeds `cap` bytes per second. A resource
    /// that is named twice is crossed twice. Equal arguments give the same route, by a hash
    /// look-up, so keep the answer where speed matters.
    pub fn route(&mut self, resources: &[Resource], cap: Option<u64>) -> Route {
        let mut sorted = SmallVec::<[Resource; 4]>::from_slice(resources);
        sorted.sort_unstable();
        let crossings = sorted.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as u32)).collect();
        let key: (Crossings, u64) = (crossings, cap.unwrap_or(u64::MAX));
        if let Some(&route) = self.routes.get(&key) {
            return route;
        }
        let count = self.classes.len();
        self.ends.add_source();
        let widths = key.0.iter().map(|&(at, times)| self.pools[at.0 as usize].capacity / u64::from(times));
        self.classes.push(Class {
            crossings: key.0.clone(),
            positions: SmallVec::from_elem(0, key.0.len()),
            cap: key.1,
            width: widths.min().unwrap_or(u64::MAX),
            load: 0,
            rate: 0,
            served: 0,
            since: Time::ZERO,
            flows: Queue::new(),
            changed: false,
            visited: false,
        });
        self.routes.insert(key, Route(count as u32));
        Route(count as u32)
    }

    /// Starts a flow. `now` never goes back, and never passes [`Flows::next_end`].
    #[inline]
    pub fn start(&mut self, now: Time, route: Route, bytes: u64, tag: T) {
        self.reach(now);
        self.started += 1;
        let order = self.started;
        let class = self.change(route.0);
        class.flows.push(Flow { end: class.served + u128::from(bytes) * PICO, order, bytes, tag });
    }

    /// When the next flow ends, or [`Time::NEVER`]. Ask after the last change of an instant.
    #[inline]
    pub fn next_end(&mut self) -> Time {
        self.settle();
        self.ends.first().map_or(Time::NEVER, |(at, _)| at)
    }

    /// Takes a flow that has ended by `now`: older routes first, then earlier starts.
    #[inline]
    pub fn pop(&mut self, now: Time) -> Option<T> {
        self.reach(now);
        let (_, index) = self.ends.first().filter(|&(at, _)| at <= now)?;
        self.end_first_flow(index as u32)
    }

    fn end_first_flow(&mut self, index: u32) -> Option<T> {
        let class = self.change(index);
        let flow = class.flows.pop()?;
        if class.flows.peek().is_none_or(|next| next.end > class.served) {
            self.ends.set(index as usize, Time::NEVER);
        }
        for &(at, times) in &self.classes[index as usize].crossings {
            self.pools[at.0 as usize].carried += u128::from(flow.bytes) * u128::from(times);
        }
        Some(flow.tag)
    }

    /// The bytes that ended flows have taken through a resource.
    pub fn carried(&self, resource: Resource) -> u64 {
        u64::try_from(self.pools[resource.0 as usize].carried).unwrap_or(u64::MAX)
    }

    /// A rough count of the work so far. A route costs about as much as ten flows on a known one.
    pub fn steps(&self) -> u64 {
        self.started + 10 * self.routes.len() as u64
    }

    /// A resource's bytes per second.
    pub fn capacity(&self, resource: Resource) -> u64 {
        self.pools[resource.0 as usize].capacity
    }

    #[inline]
    fn reach(&mut self, now: Time) {
        if now > self.now {
            self.settle();
            self.now = now;
        }
    }

    fn change(&mut self, index: u32) -> &mut Class<T> {
        let class = &mut self.classes[index as usize];
        if !class.changed {
            class.changed = true;
            class.serve(self.now);
            self.changed.push(index);
        }
        class
    }

    #[inline]
    fn settle(&mut self) {
        if !self.changed.is_empty() {
            self.rate_changed_routes();
        }
    }

    /// Gives new rates to the changed routes, and to those that share with them.
    fn rate_changed_routes(&mut self) {
        self.pass += 1;
        for position in 0..self.changed.len() {
            self.reload(self.changed[position]);
        }
        for position in 0..self.changed.len() {
            let index = self.changed[position];
            let class = &self.classes[index as usize];
            if !class.changed {
                continue;
            }
            if class.crossings.iter().any(|&(at, _)| self.pools[at.0 as usize].couples(self.pass)) {
                self.gather(index);
                self.share();
            } else {
                self.set_rate(index, class.ceiling());
            }
        }
        self.changed.clear();
    }

    /// Brings a route's load, and its resources' demand, up to date.
    fn reload(&mut self, index: u32) {
        let class = &mut self.classes[index as usize];
        let load = class.cap.saturating_mul(class.flows.len() as u64).min(class.width);
        let before = std::mem::replace(&mut class.load, load);
        if load == before {
            return;
        }
        for crossing in 0..class.crossings.len() {
            let class = &mut self.classes[index as usize];
            let ((at, times), position) = (class.crossings[crossing], &mut class.positions[crossing]);
            let (pool, times) = (&mut self.pools[at.0 as usize], u128::from(times));
            pool.demand = pool.demand + u128::from(load) * times - u128::from(before) * times;
            if before == 0 {
                *position = pool.users.len() as u32;
                pool.users.push((index, crossing as u32));
            } else if load == 0 {
                let position = *position;
                pool.users.swap_remove(position as usize);
                if let Some(&(moved, crossing)) = pool.users.get(position as usize) {
                    self.classes[moved as usize].positions[crossing as usize] = position;
                }
            }
        }
    }

    /// Finds everything that oversubscribed resources tie to a route.
    fn gather(&mut self, first: u32) {
        self.classes[first as usize].visited = true;
        self.sharers.push(first);
        let mut position = 0;
        while let Some(&index) = self.sharers.get(position) {
            position += 1;
            for crossing in 0..self.classes[index as usize].crossings.len() {
                let class = &self.classes[index as usize];
                let (at, times) = class.crossings[crossing];
                let pool = &mut self.pools[at.0 as usize];
                if !pool.couples(self.pass) {
                    continue;
                }
                pool.waiting += class.flows.len() as u64 * u64::from(times);
                if !std::mem::replace(&mut pool.visited, true) {
                    pool.left = pool.capacity;
                    self.contended.push(at.0);
                    for &(user, _) in &pool.users {
                        if !std::mem::replace(&mut self.classes[user as usize].visited, true) {
                            self.sharers.push(user);
                        }
                    }
                }
            }
        }
    }

    /// Progressive filling: all rates rise together, and each stops at its first limit.
    fn share(&mut self) {
        let mut sharers = std::mem::take(&mut self.sharers);
        while !sharers.is_empty() {
            let shares = self.contended.iter().filter_map(|&at| self.pools[at as usize].fair_share());
            let level = shares.min().unwrap_or(u64::MAX);
            let capped = sharers.iter().any(|&index| self.classes[index as usize].ceiling() <= level);
            // Fullness is decided before any grant, whose remainder would give equal flows rates that differ by one.
            for &at in &self.contended {
                let pool = &mut self.pools[at as usize];
                pool.is_full = pool.fair_share() == Some(level);
            }
            sharers.retain(|&index| {
                let class = &self.classes[index as usize];
                let is_full = |&(at, _): &(Resource, u32)| self.pools[at.0 as usize].is_full;
                let stops =
                    if capped { class.ceiling() <= level } else { class.crossings.iter().any(is_full) };
                if stops {
                    self.grant(index, class.ceiling().min(level));
                }
                !stops
            });
        }
        self.sharers = sharers;
        while let Some(at) = self.contended.pop() {
            let pool = &mut self.pools[at as usize];
            (pool.visited, pool.is_full, pool.shared_in) = (false, false, self.pass);
            pool.tight = pool.demand > u128::from(pool.capacity);
        }
    }

    fn grant(&mut self, index: u32, rate: u64) {
        #[cfg(test)]
        (self.grants += 1);
        let class = &mut self.classes[index as usize];
        class.visited = false;
        for &(at, times) in &class.crossings {
            let (pool, crossings) =
                (&mut self.pools[at.0 as usize], class.flows.len() as u64 * u64::from(times));
            if pool.visited {
                pool.left -= rate * crossings;
                pool.waiting -= crossings;
            }
        }
        self.set_rate(index, rate);
    }

    #[inline(always)]
    fn set_rate(&mut self, index: u32, rate: u64) {
        let (class, rate) = (&mut self.classes[index as usize], rate.max(1));
        if !std::mem::take(&mut class.changed) && class.rate == rate {
            return;
        }
        class.serve(self.now);
        class.rate = rate;
        if let Some(next) = class.flows.peek() {
            let wait = next.end.saturating_sub(class.served).div_ceil(rate.into());
            let wait = Time(wait.try_into().unwrap_or(u64::MAX)).within_reach();
            self.ends.set(index as usize, self.now + wait);
        }
    }
}

impl Pool {
    /// Whether the resource is or just was oversubscribed, which ties its routes' rates together, and this pass
    /// has not shared it out yet. Once is enough, however many of its routes have just emptied.
    fn couples(&self, pass: u64) -> bool {
        (self.tight || self.demand > u128::from(self.capacity)) && self.shared_in != pass
    }

    fn fair_share(&self) -> Option<u64> {
        self.left.checked_div(self.waiting)
    }
}

impl<T> Class<T> {
    fn serve(&mut self, now: Time) {
        self.served += u128::from(self.rate) * u128::from((now - self.since).ps());
        self.since = now;
    }

    /// Each flow's rate if no other route were in use.
    fn ceiling(&self) -> u64 {
        match self.flows.len() {
            0 | 1 => self.load,
            count => self.load / count as u64,
        }
    }
}

#[cfg(test)]
mod tests;
