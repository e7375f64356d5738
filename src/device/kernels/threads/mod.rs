//! The threads of all running blocks: which of them can go on, and when the others wake.

mod events;
mod message;
mod record;

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use super::block::{Block, Blocks, Core};
use super::clock::{Epoch, VectorClock};
use super::counter::Counter;
use super::ids::{BlockId, CoreId, ThreadId};
use super::issuer::Issuer;
use super::order::{BATCH, Issue, Job, Jobs, Order};
use super::site::Site;
use super::spans::Spans;
use super::thread::{Blocked, KernelThread, RoleLane, Scale, State, Wait};
use super::turns::Ticket;
use crate::context::recorder::Recorder;
use crate::engine::slab::Slab;
use crate::engine::{EventQueue, Time};
use crate::model::Model;
use crate::workload::body::{CompiledStep, Operand, Pipe};
use crate::workload::{Program, ProgramError};
pub(super) use events::Event;
pub(super) use message::Blame;

pub(super) struct Threads<'p> {
    pub program: &'p Program,
    pub model: &'p Model,
    /// Whether vector clocks are kept and accesses are judged.
    pub checks: bool,
    pub blocks: Blocks<'p>,
    threads: Slab<ThreadId, KernelThread<'p>>,
    /// The threads that may be able to go on at this instant, in the order in which they became ready.
    ready: VecDeque<ThreadId>,
    events: EventQueue<Event>,
    /// Whether any event so far has been a deadline.
    has_deadlines: bool,
    /// The cores that have just run out of work.
    ended: Vec<CoreId>,
    /// The empty queues of threads that have ended, which new ones take over.
    spare_queues: Vec<VecDeque<Order<'p>>>,
    /// How many steps have been issued, and how many agents the vector clocks know.
    issued: u64,
    agents: u32,
    spans: Spans<'p>,
}

impl<'p> Threads<'p> {
    pub fn new(program: &'p Program, model: &'p Model, checks: bool) -> Threads<'p> {
        Threads {
            program,
            model,
            checks,
            blocks: Blocks::default(),
            threads: Slab::default(),
            ready: VecDeque::new(),
            events: EventQueue::default(),
            has_deadlines: false,
            ended: Vec::new(),
            spare_queues: Vec::new(),
            issued: 0,
            agents: 0,
            spans: Spans::default(),
        }
    }

    /// A thread, unless its block has ended.
    #[inline]
    pub fn get(&self, id: ThreadId) -> Option<&KernelThread<'p>> {
        self.threads.get(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = ThreadId> {
        self.threads.ids()
    }

    #[inline]
    pub fn block_of(&self, id: ThreadId) -> &Block<'p> {
        &self.blocks[self[id].core.block]
    }

    #[inline]
    pub fn core_of(&mut self, id: ThreadId) -> &mut Core {
        self.blocks.core(self.threads[id].core)
    }

    /// The core of the block with this rank in a role's cluster.
    #[inline]
    pub fn peer(&self, role: ThreadId, rank: u32) -> CoreId {
        CoreId { block: self.block_of(role).peers[rank as usize], part: self[role].core.part }
    }

    /// The threads of all blocks in a thread's cluster.
    pub fn of_cluster(&self, id: ThreadId) -> impl Iterator<Item = ThreadId> {
        self.block_of(id).peers.iter().flat_map(|&peer| self.blocks[peer].threads.iter().copied())
    }

    #[inline]
    pub fn lane(&mut self, role: ThreadId) -> &mut RoleLane<'p> {
        self[role].lane.as_mut().expect("only roles run steps")
    }

    #[inline]
    pub fn variables(&self, role: ThreadId) -> &[i64] {
        self[role].lane.as_ref().map_or(&[], |lane| &lane.walker.variables)
    }

    pub fn blocked(&self, id: ThreadId) -> Option<Blocked<'p>> {
        match self.get(id)?.state {
            State::Blocked(blocked) => Some(blocked),
            _ => None,
        }
    }

    /// One of a role's in-order counters.
    pub fn counter(&mut self, role: ThreadId, counter: usize) -> &mut Counter {
        while self.lane(role).counters.len() <= counter {
            let agent = self.new_agents(3);
            self.lane(role).counters.push(Counter::new(agent));
        }
        &mut self.lane(role).counters[counter]
    }

    /// Where an operand lies, as a role sees it now.
    pub fn site(&self, role: ThreadId, operand: &Operand) -> Result<Site<'p>, ProgramError> {
        let mut site = self.whole(role, operand);
        operand.narrow(&mut site.view, self.variables(role))?;
        Ok(site)
    }

    /// All of an operand's tensor or buffer. Hot paths narrow the result in place, since moving it is slow.
    #[inline(always)]
    pub fn whole(&self, role: ThreadId, operand: &Operand) -> Site<'p> {
        self.block_of(role).whole(self[role].core.part, operand, self.program)
    }

    /// What a role sees as it takes a step.
    #[inline(always)]
    pub fn issuer(&mut self, role: ThreadId) -> Issuer<'_, 'p> {
        let KernelThread { core, lane, .. } = &mut self.threads[role];
        let lane = lane.as_mut().expect("only roles run steps");
        Issuer {
            program: self.program,
            model: self.model,
            block: &self.blocks[core.block],
            part: core.part,
            lane,
        }
    }

    /// Reserves `count` new agents for the vector clocks, and returns the first.
    pub fn new_agents(&mut self, count: u32) -> u32 {
        self.agents = self.agents.wrapping_add(count);
        self.agents.wrapping_sub(count)
    }

    /// Gives a thread a new event on its vector clock, in a run with checks.
    #[inline]
    pub fn tick(&mut self, id: ThreadId) -> Option<Epoch> {
        let thread = &mut self.threads[id];
        self.checks.then(|| thread.clock.tick(thread.agent))
    }

    /// Adds a thread, which will run at this instant.
    pub fn spawn(
        &mut self,
        core: CoreId,
        lane: Option<Box<RoleLane<'p>>>,
        pipe: Pipe,
        is_plannable: bool,
    ) -> ThreadId {
        let agent = self.new_agents(3);
        let id = self.threads.insert(KernelThread {
            core,
            pipe,
            lane,
            state: State::Idle,
            orders: self.spare_queues.pop().unwrap_or_default(),
            taken: 0,
            departing: None,
            is_streaming: false,
            copied_until: Time::NEVER,
            clock: VectorClock::default(),
            agent,
            scale: Scale(self.blocks[core.block].body.scale),
            is_plannable,
        });
        self.blocks[core.block].threads.push(id);
        self.activate(id);
        id
    }

    /// Sets an idle thread going.
    fn activate(&mut self, id: ThreadId) {
        self[id].state = State::Ready;
        self.core_of(id).active += 1;
        self.ready.push_back(id);
    }

    /// Idles a role that has finished, or a pipe that has nothing left to do.
    #[inline]
    pub fn rest(&mut self, id: ThreadId) {
        let thread = &mut self.threads[id];
        let core = thread.core;
        thread.state = State::Idle;
        match thread.pipe {
            Pipe::Scalar => self.blocks.core(core).known.join(&thread.clock),
            _ => self.nudge(id, |wait| matches!(wait, Wait::Pipes(_))),
        }
        self.release(core);
    }

    /// Counts off one of the things that keep a kernel running on a core.
    pub fn release(&mut self, core: CoreId) {
        let active = &mut self.blocks.core(core).active;
        *active -= 1;
        if *active == 0 {
            self.ended.push(core);
        }
    }

    /// Takes a core on which the kernel has just ended.
    #[inline]
    pub fn pop_ended(&mut self) -> Option<CoreId> {
        self.ended.pop()
    }

    /// Takes out an ended block with its threads. Also returns whether it was its task's last.
    pub fn remove_block(&mut self, id: BlockId) -> (Block<'p>, bool) {
        let (block, is_last) = self.blocks.remove(id);
        for &thread in &block.threads {
            self.spare_queues.extend(self.threads.remove(thread).map(|thread| thread.orders));
        }
        (block, is_last)
    }

    #[inline]
    pub fn issue(&mut self, role: ThreadId, step: &'p CompiledStep) -> Issue<'p> {
        self.issued += 1;
        Issue { step, role, serial: self.issued }
    }

    /// Hands a job from a role to one of its core's pipes, or to the role itself for the scalar pipe.
    #[inline(always)]
    pub fn order(&mut self, role: ThreadId, pipe: Pipe, job: Job<'p>, step: &'p CompiledStep, now: Time) {
        let issue = self.issue(role, step);
        let (core, clock) = (self[role].core, self[role].clock.clone());
        let (id, is_own) = match self.blocks.core(core).pipes.get(pipe as usize) {
            None => (role, true),
            Some(&Some(id)) => (id, false),
            Some(None) => (self.spawn_pipe(role, pipe), false),
        };
        let thread = &mut self.threads[id];
        let earlier = thread.taken + thread.orders.len() as u64;
        thread.orders.push_back(Order { job, issue, clock });
        if is_own {
            return;
        }
        if matches!(thread.state, State::Idle) {
            self.activate(id);
        }
        if earlier > 0 && earlier.is_multiple_of(BATCH) {
            self.block_on(role, Wait::Queue { pipe: id, taken: earlier - BATCH }, step, now);
        }
    }

    /// Hands a pipe all the jobs of one step.
    pub fn order_all(&mut self, role: ThreadId, (pipe, jobs): Jobs<'p>, step: &'p CompiledStep, now: Time) {
        for job in jobs {
            self.order(role, pipe, job, step, now);
        }
    }

    #[cold]
    fn spawn_pipe(&mut self, role: ThreadId, pipe: Pipe) -> ThreadId {
        let KernelThread { core, is_plannable, .. } = self[role];
        let id = self.spawn(core, None, pipe, is_plannable);
        *self.blocks.core(core).pipes[pipe as usize].insert(id)
    }

    /// Takes a thread's next order, and lets a role go on that waits for room in its queue.
    #[inline(always)]
    pub fn take_order(&mut self, id: ThreadId) -> Option<(Job<'p>, Issue<'p>)> {
        let thread = &mut self.threads[id];
        let Order { job, issue, clock } = thread.orders.pop_front()?;
        thread.clock.join(&clock);
        let taken = thread.taken;
        thread.taken += 1;
        if taken.is_multiple_of(BATCH) && thread.orders.len() as u64 >= BATCH {
            self.nudge(id, |wait| wait == Wait::Queue { pipe: id, taken });
        }
        Some((job, issue))
    }

    /// Whether a role's pipes are done. If so, the role comes after all that they did.
    pub fn drained(&mut self, role: ThreadId, which: Option<Pipe>) -> bool {
        let all = self.core_of(role).pipes;
        let pipes = which.map_or(&all[..], |pipe| &all[pipe as usize..=pipe as usize]).iter().flatten();
        if !pipes.clone().all(|&pipe| matches!(self.threads[pipe].state, State::Idle)) {
            return false;
        }
        for &pipe in pipes {
            let clock = self.threads[pipe].clock.clone();
            self.threads[role].clock.join(&clock);
        }
        true
    }

    /// Whether a counter's groups up to `through` are done. If so, the role comes after them.
    pub fn counted(&mut self, role: ThreadId, counter: usize, through: u32, read: bool) -> bool {
        let counter = self.counter(role, counter);
        let (is_done, [reads, writes]) = (counter.has_passed(through, read), counter.events(through));
        if is_done && self.checks {
            self[role].clock.raise(reads);
            if !read {
                self[role].clock.raise(writes);
            }
        }
        is_done
    }

    /// Notes that a role's copy has read its source or has `landed`, and lets the role test its wait again.
    pub fn count_off(&mut self, role: ThreadId, counter: usize, group: u32, landed: bool) {
        self.counter(role, counter).count_off(group, landed);
        self.make_ready(role);
    }

    pub fn block_on(&mut self, id: ThreadId, wait: Wait, step: &'p CompiledStep, now: Time) {
        self[id].state = State::Blocked(Blocked { wait, step, since: now });
    }

    /// Keeps a thread busy until `end`.
    pub fn occupy(&mut self, id: ThreadId, end: Time) {
        self[id].state = State::Busy;
        self.schedule(end, Event::Wake(id));
    }

    /// Lets a busy or blocked thread go on.
    pub fn resume(&mut self, id: ThreadId, now: Time, recorder: &mut Recorder) {
        if let State::Blocked(blocked) = std::mem::replace(&mut self[id].state, State::Ready) {
            self.record_wait(id, blocked, now, now, recorder);
        }
        self.ready.push_back(id);
    }

    /// When a role's product is done, as things stand.
    pub fn product_end(&mut self, role: ThreadId, ticket: Ticket) -> Time {
        self.blocks.shared(self.threads[role].core).turns.end(ticket)
    }

    /// Lets a role go on if the product that it waits for is done, and otherwise looks again at its new end.
    pub fn end_product(&mut self, role: ThreadId, ticket: Ticket, now: Time, recorder: &mut Recorder) {
        match self.product_end(role, ticket) {
            end if end > now => self.schedule(end, Event::Product(role, ticket)),
            _ => self.resume(role, now, recorder),
        }
    }

    /// Lets a blocked thread test its wait again.
    pub fn make_ready(&mut self, id: ThreadId) {
        self.ready.push_back(id);
    }

    /// Lets each thread in the block of `id` test its wait again, if a change `concerns` that wait.
    pub fn nudge(&mut self, id: ThreadId, concerns: impl Fn(Wait) -> bool) {
        self.nudge_block(self.threads[id].core.block, concerns);
    }

    pub fn nudge_block(&mut self, block: BlockId, concerns: impl Fn(Wait) -> bool) {
        for &other in &self.blocks[block].threads {
            if matches!(self.threads[other].state, State::Blocked(blocked) if concerns(blocked.wait)) {
                self.ready.push_back(other);
            }
        }
    }

    #[inline]
    pub fn pop_ready(&mut self) -> Option<ThreadId> {
        if self.ready.is_empty() { None } else { self.ready.pop_front() }
    }
}

impl<'p> Index<ThreadId> for Threads<'p> {
    type Output = KernelThread<'p>;

    #[inline]
    fn index(&self, id: ThreadId) -> &KernelThread<'p> {
        &self.threads[id]
    }
}

impl IndexMut<ThreadId> for Threads<'_> {
    #[inline]
    fn index_mut(&mut self, id: ThreadId) -> &mut Self::Output {
        &mut self.threads[id]
    }
}
