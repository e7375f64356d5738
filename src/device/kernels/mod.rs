//! Kernel bodies, run inside the cores of every rank by one event-driven machine.
//!
//! A *thread* is whatever works in order: one lane of a role, or one pipe. A role walks its code
//! and hands work to pipes. Threads at one instant run in the order in which they became ready.

mod barrier;
mod block;
mod clock;
mod copy;
mod counter;
mod flag;
mod footprint;
mod hazard;
mod mbarrier;
mod meeting;
mod memory;
mod message;
mod remote;
mod role;
mod spans;
mod stuck;
mod thread;
mod values;
mod work;

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};
use slotmap::SlotMap;

use super::fabric::flows::Flows;
use crate::context::Env;
use crate::context::commands::{Completion, Launch, Token};
use crate::engine::Time;
use crate::io::SourceSpan;
use crate::workload::{ProgramError, TaskId};
use block::{Block, Task};
use copy::Flight;
use memory::Memory;
use spans::Spans;
use thread::{Order, Thread};
use values::Values;

slotmap::new_key_type! {
    struct BlockId;
    struct ThreadId;
    pub(crate) struct FlightId;
}

/// What the runtime of `rank` needs to hear, at the instant when it happens.
pub(crate) struct Signal {
    pub rank: u32,
    pub token: Token,
    pub completion: Completion,
}

#[derive(Clone, Copy)]
enum Event {
    Start(BlockId, usize),
    Wake(ThreadId),
    /// A wait's deadline may have come.
    Deadline(ThreadId),
    /// One of the things that a copy waits for is over.
    Copy(FlightId),
}

/// An event in the heap, whose top is the earliest, and at equal times the one that was set first.
#[derive(Clone, Copy)]
struct Due {
    at: Time,
    serial: u64,
    event: Event,
}

impl Ord for Due {
    #[inline]
    fn cmp(&self, other: &Due) -> Ordering {
        // One wide comparison takes no branch.
        let key = |due: &Due| u128::from(due.at.0) << 64 | u128::from(due.serial);
        key(other).cmp(&key(self))
    }
}

impl PartialOrd for Due {
    #[inline]
    fn partial_cmp(&self, other: &Due) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Due {
    fn eq(&self, other: &Due) -> bool {
        self.serial == other.serial
    }
}

impl Eq for Due {}

/// Whose bytes a flow carries.
#[derive(Clone, Copy)]
pub(crate) enum Flow {
    Copy(FlightId),
    /// A rank's L2, passing earlier stores on to HBM.
    WriteBack(u32),
    Message(super::fabric::MessageKey),
}

pub(crate) struct Machine<'p> {
    events: BinaryHeap<Due>,
    /// Counts events, orders and blocks, to give each its place in line.
    serial: u64,
    /// Threads that may be able to go on at this instant.
    ready: VecDeque<ThreadId>,
    signals: VecDeque<Signal>,
    tasks: FxHashMap<(u32, TaskId), Task<'p>>,
    blocks: SlotMap<BlockId, Block<'p>>,
    threads: SlotMap<ThreadId, Thread<'p>>,
    /// The empty queues of threads that have ended, which new ones take over.
    spare_queues: Vec<VecDeque<Order<'p>>>,
    flights: SlotMap<FlightId, Flight<'p>>,
    flows: Flows<Flow>,
    /// Each rank's HBM and L2.
    memories: Vec<Memory>,
    /// None unless the scenario gives or expects any.
    values: Option<Values>,
    spans: Spans<'p>,
    remote: remote::Remote<'p>,
    /// Whether clocks are kept and accesses judged.
    checks: bool,
    /// How many agents the clocks know.
    agents: u32,
    /// What has been said already: a kind of diagnostic, and the steps on its two sides.
    reported: FxHashSet<(String, SourceSpan, SourceSpan)>,
}

impl<'p> Machine<'p> {
    /// A body that the chip would refuse halts the run here, before it begins.
    pub fn new(env: &mut Env<'p>) -> Result<Machine<'p>, ProgramError> {
        let program = env.program;
        for flaw in program.bodies.iter().flat_map(|body| &body.flaws) {
            if !env.diagnostics.contains(flaw) {
                env.diagnostics.halt(flaw.clone());
            }
        }
        let mut flows = Flows::default();
        let memories: Vec<_> = (0..program.ranks).map(|_| Memory::new(env.model, &mut flows)).collect();
        Ok(Machine {
            events: BinaryHeap::new(),
            serial: 0,
            ready: VecDeque::new(),
            signals: VecDeque::new(),
            tasks: FxHashMap::default(),
            blocks: SlotMap::default(),
            threads: SlotMap::default(),
            spare_queues: Vec::new(),
            flights: SlotMap::default(),
            remote: remote::Remote::new(&memories, env),
            memories,
            flows,
            values: Values::new(program, &env.settings.dump)?,
            spans: Spans::default(),
            checks: env.settings.check,
            agents: 0,
            reported: FxHashSet::default(),
        })
    }

    /// When [`Machine::advance`] is next due, or [`Time::NEVER`].
    pub fn next_time(&mut self) -> Time {
        // The deadline of a wait that has passed must not prolong the run.
        while let Some(&Due { at, event: Event::Deadline(thread), .. }) = self.events.peek()
            && !self.has_deadline(thread, at)
        {
            self.events.pop();
        }
        self.events
            .peek()
            .map_or(Time::NEVER, |due| due.at)
            .min(self.flows.next_end())
            .min(self.remote.fabric.next_time())
    }

    /// Runs what is due now, up to the next signal. Call it until there is none.
    pub fn advance(&mut self, env: &mut Env<'p>) -> Result<Option<Signal>, ProgramError> {
        while self.signals.is_empty() && !env.diagnostics.is_halted() {
            if let Some(thread) = self.ready.pop_front() {
                self.run(thread, env)?;
            } else if let Some((notice, post)) = self.remote.fabric.notices.pop_front() {
                self.heed(notice, post, env)?;
            } else if let Some(&Due { at, event, .. }) = self.events.peek()
                && at <= env.clock.now
            {
                self.events.pop();
                match event {
                    Event::Start(block, part) => self.start(block, part, env),
                    Event::Wake(thread) => self.resume(thread, env),
                    Event::Deadline(thread) => self.ready.push_back(thread),
                    Event::Copy(flight) => self.progress(flight, env)?,
                }
            } else {
                match self.flows.pop(env.clock.now) {
                    Some(Flow::Copy(flight)) => self.progress(flight, env)?,
                    Some(Flow::WriteBack(rank)) => {
                        self.memories[rank as usize].wrote_back(rank, env.clock.now, &mut self.flows)
                    }
                    Some(Flow::Message(message)) => self.message_flowed(message, env),
                    None if self.remote.fabric.next_time() <= env.clock.now => self.tick_fabric(env),
                    None => break,
                }
            }
        }
        Ok(self.signals.pop_front())
    }

    /// Compares the tensors with the scenario's `expect`, after a run that finished.
    pub fn verify(&mut self, env: &mut Env<'p>) -> Result<(), ProgramError> {
        if let Some(values) = &mut self.values {
            env.diagnostics.extend(values.verify(env.program)?);
        }
        Ok(())
    }

    /// The tensors that the options ask for, as they are now.
    pub fn dump(&mut self, env: &Env) -> Result<Vec<Vec<f64>>, ProgramError> {
        let Some(values) = &mut self.values else { return Ok(Vec::new()) };
        env.settings.dump.iter().map(|&tensor| values.tensor(env.program, tensor)).collect()
    }

    /// A rough count of its work: events, orders, blocks, flows, and elements that hold values.
    pub fn steps(&self) -> u64 {
        self.serial + self.flows.started() + self.values.as_ref().map_or(0, Values::elements)
    }

    fn schedule(&mut self, at: Time, event: Event) {
        let serial = self.next_serial();
        self.events.push(Due { at: at.min(Time::LIMIT + Time(1)), serial, event });
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// The first of `count` new agents for the clocks.
    fn new_agents(&mut self, count: u32) -> u32 {
        self.agents = self.agents.wrapping_add(count);
        self.agents.wrapping_sub(count)
    }
}
