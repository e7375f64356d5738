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

mod message;
mod remote;
mod role;
mod spans;
mod stuck;
mod thread;
mod values;
mod work;

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use slotmap::SlotMap;

use super::flow::{CopyId, Flow};
use super::uncore::Uncore;
use crate::context::Env;
use crate::context::commands::{Launch, Reply};
use crate::engine::{EventQueue, Time};
use crate::io::SourceSpan;
use crate::workload::{ProgramError, TaskId};
use block::{Block, Task};
use copy::Flight;

use spans::Spans;
use thread::{Order, Thread};
use values::Values;

slotmap::new_key_type! {
    struct BlockId;
    struct ThreadId;

}

#[derive(Clone, Copy)]
enum Event {
    Start(BlockId, usize),
    Wake(ThreadId),
    /// A wait's deadline may have come.
    Deadline(ThreadId),
    /// One of the things that a copy waits for is over.
    Copy(CopyId),
}

pub(super) struct Machine<'p> {
    events: EventQueue<Event>,
    /// Counts events, orders and blocks, to give each its place in line.
    serial: u64,
    /// Threads that may be able to go on at this instant.
    ready: VecDeque<ThreadId>,
    signals: VecDeque<Reply>,
    tasks: FxHashMap<(u32, TaskId), Task<'p>>,
    blocks: SlotMap<BlockId, Block<'p>>,
    threads: SlotMap<ThreadId, Thread<'p>>,
    /// The empty queues of threads that have ended, which new ones take over.
    spare_queues: Vec<VecDeque<Order<'p>>>,
    flights: SlotMap<CopyId, Flight<'p>>,
    pub uncore: Uncore,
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
    pub fn new(uncore: Uncore, env: &mut Env<'p>) -> Result<Machine<'p>, ProgramError> {
        let program = env.program;
        for flaw in program.bodies.iter().flat_map(|body| &body.flaws) {
            if !env.diagnostics.contains(flaw) {
                env.diagnostics.halt(flaw.clone());
            }
        }
        Ok(Machine {
            events: EventQueue::default(),
            serial: 0,
            ready: VecDeque::new(),
            signals: VecDeque::new(),
            tasks: FxHashMap::default(),
            blocks: SlotMap::default(),
            threads: SlotMap::default(),
            spare_queues: Vec::new(),
            flights: SlotMap::default(),
            remote: remote::Remote::new(env),
            uncore,
            values: Values::new(program, &env.settings.dump)?,
            spans: Spans::default(),
            checks: env.settings.check,
            agents: 0,
            reported: FxHashSet::default(),
        })
    }

    pub fn next_time(&mut self) -> Time {
        // The deadline of a wait that has passed must not prolong the run.
        while let Some((at, &Event::Deadline(thread))) = self.events.peek()
            && !self.has_deadline(thread, at)
        {
            self.events.pop(at);
        }
        self.events.next_time()
    }

    pub fn has_reply(&self) -> bool {
        !self.signals.is_empty()
    }

    pub fn pop_reply(&mut self) -> Option<Reply> {
        self.signals.pop_front()
    }

    pub fn run_ready_thread(&mut self, env: &mut Env<'p>) -> Result<bool, ProgramError> {
        let Some(thread) = self.ready.pop_front() else { return Ok(false) };
        self.run(thread, env)?;
        Ok(true)
    }

    pub fn run_due_event(&mut self, env: &mut Env<'p>) -> Result<bool, ProgramError> {
        let Some(event) = self.events.pop(env.clock.now) else { return Ok(false) };
        match event {
            Event::Start(block, part) => self.start(block, part, env),
            Event::Wake(thread) => self.resume(thread, env),
            Event::Deadline(thread) => self.ready.push_back(thread),
            Event::Copy(flight) => self.advance_copy(flight, env)?,
        }
        Ok(true)
    }

    pub fn close_run(&mut self, env: &mut Env<'p>) {
        self.record_blocked(env);
        self.close_fabric(env);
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
        self.serial + self.events.added() + self.values.as_ref().map_or(0, Values::elements)
    }

    fn schedule(&mut self, at: Time, event: Event) {
        self.events.push(at.min(Time::LIMIT + Time(1)), event);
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
