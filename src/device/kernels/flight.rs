//! The time of a copy, from its start to the moment when it lands.
//!
//! A load lands when its latency and its time on the core's own path are over, and HBM or L2 has
//! given it its share of bytes. A store's latency comes last, after its source has been read.

use super::ids::CoreId;
use super::threads::{Event, Threads};
use crate::device::flow::CopyId;
use crate::device::memory::Service;
use crate::device::uncore::Uncore;
use crate::engine::slab::Slab;
use crate::engine::{Precedence, Time};
use crate::workload::body::Pipe;

/// The copies in flight on all cores. A thread's carries a `T`, which says what it is.
pub(super) struct Flights<T>(Slab<CopyId, Flight<T>>);

impl<T> Default for Flights<T> {
    fn default() -> Flights<T> {
        Flights(Slab::default())
    }
}

/// Who has started a copy.
pub(super) enum Copier<T> {
    Thread(T),
    /// A pipe of a block that follows a plan.
    Plan(CoreId, Pipe),
}

struct Flight<T> {
    copier: Copier<T>,
    rank: u32,
    core: u32,
    /// The bytes that it moves to or from HBM.
    missed: u64,
    /// When the core's own path is done with it.
    path_end: Time,
    /// The time from when the source has been read until the copy lands.
    tail: Time,
    has_read: bool,
    /// Its events have the precedence that one scheduled at its start would.
    precedence: Precedence,
}

/// A copy that starts now.
pub(super) struct Departure {
    pub rank: u32,
    pub core: u32,
    pub service: Service,
    pub is_store: bool,
    /// Whether it takes turns at the memory with the core's other copies. A pipe works in order anyway.
    pub shares_port: bool,
    pub path_end: Time,
    pub tail: Time,
}

impl Departure {
    /// `latency` is what the copy pays of its service's, and `on_path` its time on a path that is free.
    #[inline]
    pub fn new(
        (rank, core): (u32, u32),
        service: Service,
        is_store: bool,
        latency: Time,
        on_path: Time,
        now: Time,
    ) -> Departure {
        let (head, tail) = if is_store { (Time::ZERO, latency) } else { (latency, Time::ZERO) };
        let path_end = service.available.max(now + head) + on_path;
        Departure { rank, core, service, is_store, shares_port: false, path_end, tail }
    }
}

/// How far a copy has come.
pub(super) enum Stage<'a, T> {
    UnderWay,
    /// A thread's copy has just read its source. [`Flights::after_read`] goes on from there.
    Read(&'a mut T),
    Landed,
}

impl<T> Flights<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn start(
        &mut self,
        copier: Copier<T>,
        Departure { rank, core, service, is_store, shares_port, path_end, tail }: Departure,
        threads: &mut Threads,
        uncore: &mut Uncore,
        now: Time,
    ) {
        let (missed, precedence) = (service.split.missed, threads.next_precedence());
        let id = self.0.insert_with(|_| Flight {
            copier,
            rank,
            core,
            missed,
            path_end,
            tail,
            has_read: false,
            precedence,
        });
        match service.request {
            // The path needs an event only if it turns out to be slower than the memory.
            Some(request) => {
                let port = shares_port.then_some((core, is_store));
                uncore.memories[rank as usize].queue(request, id, port, now, &mut uncore.flows);
            }
            None => self.0[id].await_path(id, path_end, threads),
        }
    }

    /// Goes on with a copy that has had its bytes from the memory, or whose event has come.
    #[inline]
    pub fn advance(&mut self, id: CopyId, threads: &mut Threads, now: Time) -> Stage<'_, T> {
        let flight = &mut self.0[id];
        let is_silent_store = flight.tail > Time::ZERO && matches!(flight.copier, Copier::Plan(..));
        if flight.has_read {
            return Stage::Landed;
        } else if flight.path_end > now || is_silent_store {
            flight.await_path(id, flight.path_end.max(now), threads);
            return Stage::UnderWay;
        }
        flight.has_read = true;
        match &mut flight.copier {
            Copier::Thread(copy) => Stage::Read(copy),
            Copier::Plan(..) => Stage::Landed,
        }
    }

    /// Returns whether a copy that has just read its source lands at once.
    #[inline]
    pub fn after_read(&mut self, id: CopyId, threads: &mut Threads, now: Time) -> bool {
        let Flight { tail, precedence, .. } = self.0[id];
        if tail > Time::ZERO {
            threads.schedule_with(now + tail, precedence, Event::Copy(id));
        }
        tail == Time::ZERO
    }

    /// Takes out a copy that has landed.
    #[inline]
    pub fn land(&mut self, id: CopyId, uncore: &mut Uncore) -> Copier<T> {
        let Flight { copier, rank, core, missed, .. } = self.0.remove(id).expect("a copy lands once");
        if missed > 0 {
            uncore.memories[rank as usize].landed(core, missed);
        }
        copier
    }
}

impl<T> Flight<T> {
    /// Schedules the copy's next event, given that it will have read its source at `read`.
    #[inline]
    fn await_path(&mut self, id: CopyId, read: Time, threads: &mut Threads) {
        // Nothing in a plan hears of the read, so its copy goes straight to its landing.
        self.has_read = matches!(self.copier, Copier::Plan(..));
        let at = if self.has_read { read + self.tail } else { read };
        threads.schedule_with(at, self.precedence, Event::Copy(id));
    }
}
