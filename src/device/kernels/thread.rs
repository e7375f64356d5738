//! Threads: their queues of orders, and how they block and go on.

use std::collections::VecDeque;

use super::clock::Clock;
use super::copy::Transfer;
use super::role::Lane;
use super::work::Labour;
use super::{BlockId, Event, Machine, ThreadId};
use crate::context::Env;
use crate::engine::Time;
use crate::workload::ProgramError;
use crate::workload::body::{Phase, Pipe, Reach, Step};

/// A role runs this far ahead of a pipe, and then waits until half of the queue is done.
const QUEUE: usize = 512;

pub(super) struct Thread<'p> {
    pub block: BlockId,
    pub part: usize,
    /// `Scalar` for a role.
    pub pipe: Pipe,
    pub lane: Option<Box<Lane<'p>>>,
    pub state: State<'p>,
    pub orders: VecDeque<Order<'p>>,
    /// Whether its last instruction ran straight into this one, so that its pipeline is full.
    pub is_streaming: bool,
    /// When it last ended a copy and had more to do.
    pub copied_until: Time,
    pub clock: Clock,
    /// The agent after this one stands for those of its writes that a proxy fence has covered.
    pub agent: u32,
}

#[derive(Clone, Copy)]
pub(super) enum State<'p> {
    Ready,
    /// Until an event wakes it.
    Busy,
    Blocked(Blocked<'p>),
    /// A pipe with no orders, or a role that has finished.
    Idle,
}

#[derive(Clone, Copy)]
pub(super) struct Blocked<'p> {
    pub wait: Wait,
    pub step: &'p Step,
    pub since: Time,
}

/// What a thread waits for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    Flag {
        part: usize,
        number: usize,
    },
    /// For one pipe to drain, or all.
    Pipes(Option<Pipe>),
    /// For room in a pipe's queue.
    Queue(ThreadId),
    Barrier {
        number: usize,
        phase: Phase<u32>,
        deadline: Time,
        passed: Option<usize>,
    },
    /// For a counter's groups up to `through`.
    Count {
        counter: usize,
        through: u32,
        read: bool,
    },
    /// Only [`Machine::resume`] ends this one.
    Meeting(Reach),
    /// For a step between ranks. The same holds.
    Remote,
}

/// A step that a role has handed to a pipe, or to itself.
pub(super) struct Order<'p> {
    pub job: Job<'p>,
    pub issue: Issue<'p>,
    /// What the role knew.
    clock: Clock,
}

/// Which step, from which role, and when in that role's program.
#[derive(Clone, Copy)]
pub(super) struct Issue<'p> {
    pub step: &'p Step,
    pub role: ThreadId,
    pub serial: u64,
}

pub(super) enum Job<'p> {
    Copy(Box<Transfer<'p>>),
    /// A copy within a core, of which only the time matters.
    Move(Time),
    Work(Labour<'p>),
    Set {
        part: usize,
        number: usize,
    },
    Wait {
        part: usize,
        number: usize,
    },
}

impl<'p> Machine<'p> {
    /// Adds a thread, which will run at this instant.
    pub(super) fn spawn(
        &mut self,
        block: BlockId,
        part: usize,
        lane: Option<Box<Lane<'p>>>,
        pipe: Pipe,
    ) -> ThreadId {
        let (state, orders, clock, agent) =
            (State::Idle, self.spare_queues.pop().unwrap_or_default(), Clock::default(), self.new_agents(2));
        let id = self.threads.insert(Thread {
            block,
            part,
            pipe,
            lane,
            state,
            orders,
            is_streaming: false,
            copied_until: Time::NEVER,
            clock,
            agent,
        });
        self.blocks[block].threads.push(id);
        self.activate(id);
        id
    }

    /// Sets an idle thread going.
    fn activate(&mut self, id: ThreadId) {
        self.threads[id].state = State::Ready;
        self.core_of(id).active += 1;
        self.ready.push_back(id);
    }

    /// Runs a thread as far as it gets at this instant.
    pub(super) fn run(&mut self, id: ThreadId, env: &mut Env<'p>) -> Result<(), ProgramError> {
        while let Some(thread) = self.threads.get_mut(id).filter(|_| !env.diagnostics.is_halted()) {
            match thread.state {
                State::Busy | State::Idle => break,
                State::Blocked(blocked) => {
                    if !self.try_to_pass(id, blocked, env) {
                        break;
                    }
                }
                State::Ready if !thread.orders.is_empty() => self.perform(id, env)?,
                State::Ready if thread.lane.is_none() => self.rest(id, env),
                State::Ready => {
                    if !self.fetch(id, env) {
                        match self.next_step(id)? {
                            Some(step) => self.execute(id, step, env)?,
                            None => self.rest(id, env),
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Carries out a thread's next order.
    #[inline(always)]
    fn perform(&mut self, id: ThreadId, env: &mut Env<'p>) -> Result<(), ProgramError> {
        let thread = &mut self.threads[id];
        let Some(Order { job, issue, clock }) = thread.orders.pop_front() else { return Ok(()) };
        thread.clock.join(&clock);
        if thread.orders.len() == QUEUE / 2 {
            self.nudge(id, |wait| wait == Wait::Queue(id));
        }
        match job {
            Job::Copy(transfer) => self.copy_in_order(id, transfer, issue, env),
            Job::Move(time) => self.take_time(id, time, issue.step, env),
            Job::Work(labour) => self.labour(id, labour, issue, env)?,
            Job::Set { part, number } => self.set_flag(id, part, number, issue.step)?,
            Job::Wait { part, number } if self.take_flag(id, part, number) => {}
            Job::Wait { part, number } => self.wait_for_flag(id, part, number, issue.step, env),
        }
        Ok(())
    }

    /// A role has finished, or a pipe has nothing left to do.
    fn rest(&mut self, id: ThreadId, env: &mut Env<'p>) {
        let thread = &mut self.threads[id];
        let (block, part) = (thread.block, thread.part);
        thread.state = State::Idle;
        match thread.pipe {
            Pipe::Scalar => self.blocks[block].cores[part].known.join(&thread.clock),
            _ => self.nudge(id, |wait| matches!(wait, Wait::Pipes(_))),
        }
        self.retire(block, part, env);
    }

    #[inline(always)]
    pub(super) fn issue(&mut self, role: ThreadId, step: &'p Step) -> Issue<'p> {
        Issue { step, role, serial: self.next_serial() }
    }

    /// Hands a job from a role to one of its core's pipes.
    #[inline(always)]
    pub(super) fn order(&mut self, role: ThreadId, pipe: Pipe, job: Job<'p>, step: &'p Step, env: &Env) {
        let (issue, issuer) = (self.issue(role, step), &self.threads[role]);
        let (block, part, clock) = (issuer.block, issuer.part, issuer.clock.clone());
        let core = &mut self.blocks[block].cores[part];
        let (id, is_own) = match core.pipes.get(pipe as usize) {
            None => (role, true),
            Some(&Some(id)) => (id, false),
            Some(None) => (self.spawn_pipe(block, part, pipe), false),
        };
        let thread = &mut self.threads[id];
        thread.orders.push_back(Order { job, issue, clock });
        let is_full = thread.orders.len() >= QUEUE;
        if matches!(thread.state, State::Idle) && !is_own {
            self.activate(id);
        }
        if is_full && !is_own {
            self.block_on(role, Wait::Queue(id), step, env);
        }
    }

    #[inline(never)]
    fn spawn_pipe(&mut self, block: BlockId, part: usize, pipe: Pipe) -> ThreadId {
        let id = self.spawn(block, part, None, pipe);
        *self.blocks[block].cores[part].pipes[pipe as usize].insert(id)
    }

    pub(super) fn block_on(&mut self, id: ThreadId, wait: Wait, step: &'p Step, env: &Env) {
        self.threads[id].state = State::Blocked(Blocked { wait, step, since: env.clock.now });
    }

    /// Keeps a thread busy until `end`.
    #[inline(always)]
    pub(super) fn occupy(&mut self, id: ThreadId, end: Time) {
        self.threads[id].state = State::Busy;
        self.schedule(end, Event::Wake(id));
    }

    /// Lets a busy or blocked thread go on.
    pub(super) fn resume(&mut self, id: ThreadId, env: &mut Env<'p>) {
        if let State::Blocked(blocked) = std::mem::replace(&mut self.threads[id].state, State::Ready) {
            self.record_wait(id, blocked, env.clock.now, env);
        }
        self.ready.push_back(id);
    }

    /// Has those threads of `id`'s block look again whose wait may be over.
    #[inline(never)]
    pub(super) fn nudge(&mut self, id: ThreadId, concerns: impl Fn(Wait) -> bool) {
        for &other in &self.blocks[self.threads[id].block].threads {
            if matches!(self.threads[other].state, State::Blocked(blocked) if concerns(blocked.wait)) {
                self.ready.push_back(other);
            }
        }
    }

    /// Ends a thread's wait if it is over. One that really waited pays for waking up.
    fn try_to_pass(&mut self, id: ThreadId, blocked: Blocked<'p>, env: &mut Env<'p>) -> bool {
        let (passes, waking) = match blocked.wait {
            Wait::Flag { part, number } => {
                let crosses = self.block_of(id).body.fifos.first().is_some_and(|fifo| number >= fifo.ready);
                (self.end_flag_wait(id, part, number), env.model.sync.fifo.filter(|_| crosses))
            }
            Wait::Pipes(pipe) => (self.drained(id, pipe), None),
            Wait::Queue(pipe) => (self.threads[pipe].orders.len() <= QUEUE / 2, None),
            Wait::Barrier { number, phase, deadline, passed } => {
                let is_complete = self.test_phase(id, number, phase, blocked.step, env);
                if !is_complete && env.clock.now < deadline {
                    return false;
                }
                match passed {
                    Some(slot) => self.lane(id).walker.variables[slot] = is_complete.into(),
                    None if is_complete => {}
                    None => self.time_out(id, blocked, env),
                }
                (true, env.model.sync.barrier.filter(|_| is_complete))
            }
            Wait::Count { counter, through, read } => (self.counted(id, counter, through, read), None),
            Wait::Meeting(_) | Wait::Remote => (false, None),
        };
        if passes {
            let end = env.clock.now
                + waking
                    .filter(|_| blocked.since < env.clock.now)
                    .map_or(Time::ZERO, |cost| env.meter.pay(cost));
            self.record_wait(id, blocked, end, env);
            self.threads[id].state = State::Ready;
            if end > env.clock.now {
                self.occupy(id, end);
            }
        }
        passes
    }

    /// Whether a role's pipes are done. If so, the role knows all that they did.
    fn drained(&mut self, role: ThreadId, which: Option<Pipe>) -> bool {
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
}
