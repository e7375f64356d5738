//! Max-min fair sharing of bandwidth, for memory, links and engines alike.
//!
//! Flows that cross the same resources under the same cap always get the same rate. So rates are
//! kept per [`Route`], which counts the service that each of its flows has had, and a flow is only
//! the count at which it ends. A change reaches other routes only through oversubscribed
//! resources. All arithmetic is in integers: rates round down and completions round up.

mod ends;

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::engine::Time;
use ends::Ends;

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
    ends: Ends,
    /// Routes whose flows changed at `now`. Rates are worked out once for all of them.
    changed: Vec<u32>,
    now: Time,
    started: u64,
    /// The routes and the resources that share with one another, while their rates are worked out.
    sharers: Vec<u32>,
    contended: Vec<u32>,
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
    /// The routes that have a load on it.
    users: SmallVec<[u32; 4]>,
    visited: bool,
    /// While sharing: the capacity not yet given out, and the crossings that wait for a rate.
    left: u64,
    waiting: u64,
    is_full: bool,
}

/// The state of a route.
struct Class<T> {
    crossings: Crossings,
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

/// A route's flows. Most routes have one, which then costs no visit to another cache line.
struct Queue<T> {
    first: Option<Flow<T>>,
    rest: BinaryHeap<Flow<T>>,
}

struct Flow<T> {
    /// The route's service at which it ends.
    end: u128,
    order: u64,
    bytes: u64,
    tag: T,
}

impl<T> Default for Flows<T> {
    fn default() -> Flows<T> {
        Flows {
            pools: Vec::new(),
            classes: Vec::new(),
            routes: FxHashMap::default(),
            ends: Ends::new(),
            changed: Vec::new(),
            now: Time::ZERO,
            started: 0,
            sharers: Vec::new(),
            contended: Vec::new(),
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
        self.ends.add_route();
        let widths = key.0.iter().map(|&(at, times)| self.pools[at.0 as usize].capacity / u64::from(times));
        self.classes.push(Class {
            crossings: key.0.clone(),
            cap: key.1,
            width: widths.min().unwrap_or(u64::MAX),
            load: 0,
            rate: 0,
            served: 0,
            since: Time::ZERO,
            flows: Queue { first: None, rest: BinaryHeap::new() },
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
        let class = self.change(index);
        let flow = class.flows.pop()?;
        if class.flows.peek().is_none_or(|next| next.end > class.served) {
            self.ends.set(index, Time::NEVER);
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

    #[inline]
    fn change(&mut self, index: u32) -> &mut Class<T> {
        let class = &mut self.classes[index as usize];
        if !class.changed {
            class.changed = true;
            class.serve(self.now);
            self.changed.push(index);
        }
        class
    }

    /// Gives new rates to the changed routes, and to those that share with them.
    #[inline]
    fn settle(&mut self) {
        for position in 0..self.changed.len() {
            self.reload(self.changed[position]);
        }
        for position in 0..self.changed.len() {
            let index = self.changed[position];
            let class = &self.classes[index as usize];
            if !class.changed {
                continue;
            }
            if class.crossings.iter().any(|&(at, _)| self.pools[at.0 as usize].couples()) {
                self.gather(index);
                self.share();
            } else {
                self.set_rate(index, class.ceiling());
            }
        }
        self.changed.clear();
    }

    /// Brings a route's load, and its resources' demand, up to date.
    #[inline]
    fn reload(&mut self, index: u32) {
        let class = &mut self.classes[index as usize];
        let load = class.cap.saturating_mul(class.flows.len() as u64).min(class.width);
        let before = std::mem::replace(&mut class.load, load);
        if load == before {
            return;
        }
        for &(at, times) in &class.crossings {
            let (pool, times) = (&mut self.pools[at.0 as usize], u128::from(times));
            pool.demand = pool.demand + u128::from(load) * times - u128::from(before) * times;
            if before == 0 {
                pool.users.push(index);
            } else if load == 0
                && let Some(position) = pool.users.iter().position(|&user| user == index)
            {
                pool.users.swap_remove(position);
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
                if !pool.couples() {
                    continue;
                }
                pool.waiting += class.flows.len() as u64 * u64::from(times);
                if !std::mem::replace(&mut pool.visited, true) {
                    pool.left = pool.capacity;
                    self.contended.push(at.0);
                    for &user in &pool.users {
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
            // Decided before any grant, whose remainder would give equal flows rates that differ by one.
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
        for at in self.contended.drain(..) {
            let pool = &mut self.pools[at as usize];
            (pool.visited, pool.is_full, pool.tight) =
                (false, false, pool.demand > u128::from(pool.capacity));
        }
    }

    fn grant(&mut self, index: u32, rate: u64) {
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

    #[inline]
    fn set_rate(&mut self, index: u32, rate: u64) {
        let (class, rate) = (&mut self.classes[index as usize], rate.max(1));
        if !std::mem::take(&mut class.changed) && class.rate == rate {
            return;
        }
        class.serve(self.now);
        class.rate = rate;
        if let Some(next) = class.flows.peek() {
            let wait = next.end.saturating_sub(class.served).div_ceil(rate.into());
            // Past the limit, so that the run is refused as too long and does not look hung.
            let wait = Time::from_ps(wait.min(u128::from(Time::LIMIT.ps()) + 1) as u64);
            self.ends.set(index, self.now + wait);
        }
    }
}

impl Pool {
    /// Whether it ties its routes' rates together, or did until now.
    #[inline]
    fn couples(&self) -> bool {
        self.tight || self.demand > u128::from(self.capacity)
    }

    fn fair_share(&self) -> Option<u64> {
        self.left.checked_div(self.waiting)
    }
}

impl<T> Class<T> {
    #[inline]
    fn serve(&mut self, now: Time) {
        self.served += u128::from(self.rate) * u128::from((now - self.since).ps());
        self.since = now;
    }

    /// Each flow's rate if no other route were in use.
    #[inline]
    fn ceiling(&self) -> u64 {
        match self.flows.len() {
            0 | 1 => self.load,
            count => self.load / count as u64,
        }
    }
}

impl<T> Queue<T> {
    #[inline]
    fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.rest.len()
    }

    #[inline]
    fn peek(&self) -> Option<&Flow<T>> {
        self.first.as_ref()
    }

    #[inline]
    fn push(&mut self, flow: Flow<T>) {
        match &mut self.first {
            None => self.first = Some(flow),
            Some(first) if flow > *first => self.rest.push(std::mem::replace(first, flow)),
            Some(_) => self.rest.push(flow),
        }
    }

    #[inline]
    fn pop(&mut self) -> Option<Flow<T>> {
        std::mem::replace(&mut self.first, if self.rest.is_empty() { None } else { self.rest.pop() })
    }
}

/// Reversed, so that a heap yields the first flow to end.
impl<T> Ord for Flow<T> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (other.end, other.order).cmp(&(self.end, self.order))
    }
}

impl<T> PartialOrd for Flow<T> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Flow<T> {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl<T> Eq for Flow<T> {}

#[cfg(test)]
mod tests;
