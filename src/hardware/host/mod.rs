//! The protocol on this machine's CPUs, with a thread for each scheduler and each worker.

mod affinity;
mod body;
mod data;
mod engine;
mod scheduler;
mod worker;

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::thread;
use std::time::Instant;

use super::Run;
use super::plan::Plan;
use super::protocol::{Event, EventKind, Queue, entry, entry_value};
use crate::engine::Time;
use crate::error::{Error, Result};
use data::Tensors;

pub(super) const MAX_THREADS: u32 = 1024;
pub(super) const SHARED_BYTES: u64 = 256 << 10;
/// Long enough for the system to move new threads apart, and for idle CPUs to wake.
const SETTLE_NS: u64 = 2_000_000;
/// A thread that has spun this long lets others run, in case it waits for one of them.
const PATIENCE_NS: u64 = 200_000;
const SPINS_PER_LOOK: u32 = 256;

/// The least difference between two readings of the clock.
pub(super) fn clock_step() -> Time {
    let step = |_| {
        let start = Instant::now();
        std::iter::repeat_with(|| start.elapsed()).find(|elapsed| !elapsed.is_zero()).unwrap_or_default()
    };
    Time::from_ns((0..64).map(step).min().unwrap_or_default().as_nanos() as u64)
}

/// Words that start on a cache line, as the state's layout assumes.
#[repr(align(128))]
struct Line([AtomicU64; 16]);

struct Shared<'a> {
    plan: &'a Plan<'a>,
    state: Vec<Line>,
    tensors: Tensors<'a>,
    /// Threads that are ready to start.
    arrived: AtomicU32,
    origin: Instant,
    timeout_ns: u64,
    /// Whether there are more threads than CPUs.
    is_crowded: bool,
}

/// `is_crowded` says that there are more threads than CPUs.
pub(super) fn run(plan: &Plan, timeout: Time, is_crowded: bool) -> Result<Run> {
    let line = |words: &[u64]| Line(std::array::from_fn(|at| words.get(at).copied().unwrap_or(0).into()));
    let state = plan.state.chunks(16).map(line).collect();
    let timeout_ns = timeout.ps() / 1000;
    let mut memory = plan.values.image.clone();
    let tensors = Tensors::new(&mut memory);
    let shared =
        &Shared { plan, state, tensors, arrived: 0.into(), origin: Instant::now(), timeout_ns, is_crowded };
    let logs = thread::scope(|scope| -> std::io::Result<Vec<_>> {
        let spawn = |actor| thread::Builder::new().spawn_scoped(scope, move || act(shared, actor));
        let actors = (0..plan.machine.actors()).map(spawn).collect::<std::io::Result<Vec<_>>>()?;
        Ok(actors
            .into_iter()
            .map(|actor| actor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect())
    });
    let logs =
        logs.map_err(|cause| Error::new("--device host", format!("cannot start a thread: {cause}")))?;
    Ok(Run { events: logs.concat(), memory })
}

fn act(shared: &Shared, actor: u32) -> Vec<Event> {
    if !shared.is_crowded {
        affinity::pin(actor);
    }
    let (plan, machine) = (shared.plan, &shared.plan.machine);
    let (rank, nth) = (actor % machine.ranks, actor / machine.ranks);
    match nth.checked_sub(machine.schedulers) {
        None => {
            let events = (3 * plan.blocks.len() + 2 * plan.tasks.len())
                / (machine.ranks * machine.schedulers) as usize;
            scheduler::run(ActorThread::new(shared, rank, events), nth)
        }
        Some(nth) if nth == machine.workers => {
            engine::run(ActorThread::new(shared, rank, plan.transfers.len()))
        }
        Some(worker) => {
            let events = plan.blocks.len() / (machine.ranks * machine.workers) as usize;
            worker::run(ActorThread::new(shared, rank, events), worker)
        }
    }
}

/// What all actors have alike: a clock, a log, and a way to wait.
struct ActorThread<'a> {
    shared: &'a Shared<'a>,
    plan: &'a Plan<'a>,
    rank: u32,
    log: Vec<Event>,
    deadline: u64,
    /// How many times in a row it has found nothing to do, and since when.
    spins: u32,
    spinning_since: Option<u64>,
}

impl<'a> ActorThread<'a> {
    /// The log is sized for twice the thread's share of events, and its pages are touched now.
    fn new(shared: &'a Shared, rank: u32, events: usize) -> ActorThread<'a> {
        let mut log = vec![Event { kind: 1, ..Event::default() }; 2 * events + 16];
        std::hint::black_box(&mut log).clear();
        ActorThread {
            shared,
            plan: shared.plan,
            rank,
            log,
            deadline: shared.timeout_ns,
            spins: 0,
            spinning_since: None,
        }
    }

    /// Waits for the other threads. The timeout counts from here.
    fn start(&mut self, settle_ns: u64) {
        self.shared.arrived.fetch_add(1, AcqRel);
        self.deadline += self.now();
        while self.shared.arrived.load(Acquire) < self.plan.machine.actors() && self.spin() {}
        let start = self.now() + settle_ns;
        self.deadline = start + self.shared.timeout_ns;
        while self.now() < start && self.spin() {}
        self.progress();
    }

    fn now(&self) -> u64 {
        let elapsed = self.shared.origin.elapsed();
        elapsed.as_secs() * 1_000_000_000 + u64::from(elapsed.subsec_nanos())
    }

    fn is_late(&self) -> bool {
        self.now() >= self.deadline
    }

    fn word(&self, index: usize) -> &'a AtomicU64 {
        &self.shared.state[index / 16].0[index % 16]
    }

    fn record(&mut self, kind: EventKind, actor: u32, subject: u32, start: u64, end: u64) {
        self.log.push(Event { start, end, subject, kind: kind as u16, actor: actor as u16 });
    }

    fn progress(&mut self) {
        (self.spins, self.spinning_since) = (0, None);
    }

    /// One turn of a wait. False once the deadline has passed, or someone has given up.
    fn spin(&mut self) -> bool {
        self.spins = self.spins.wrapping_add(1);
        if !self.shared.is_crowded && !self.spins.is_multiple_of(SPINS_PER_LOOK) {
            return true;
        }
        let now = self.now();
        if self.shared.is_crowded || now - *self.spinning_since.get_or_insert(now) > PATIENCE_NS {
            thread::yield_now();
        }
        now < self.deadline && self.word(self.plan.machine.halt()).load(Acquire) == 0
    }

    /// Returns the position that it took.
    fn push(&self, queue: Queue, value: u32) -> u64 {
        let machine = &self.plan.machine;
        let position = self.word(machine.tail(self.rank, queue)).fetch_add(1, AcqRel);
        self.word(machine.slot(self.rank, queue, position)).store(entry(position, value), Release);
        position
    }

    fn pop(&self, queue: Queue) -> Option<u32> {
        let machine = &self.plan.machine;
        let head = self.word(machine.head(self.rank, queue));
        loop {
            let position = head.load(Acquire);
            let value =
                entry_value(self.word(machine.slot(self.rank, queue, position)).load(Acquire), position)?;
            if head.compare_exchange(position, position + 1, AcqRel, Acquire).is_ok() {
                return Some(value);
            }
        }
    }
}
