//! Running a thread: walking a role's code, and passing each step or order to the part that takes it.

use super::barrier::Use;
use super::hazard::{Fence, Guard};
use super::ids::ThreadId;
use super::order::{Issue, Job};
use super::thread::{Blocked, State, Wait};
use super::{Kernels, cluster, compute, copy, fifo, flag, hazard};
use crate::context::Env;
use crate::device::uncore::Uncore;
use crate::engine::Time;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
use crate::workload::body::{BarrierOp, ClusterOp, CompiledStep, Member, Operation, STORE_GROUPS};

impl<'p> Kernels<'p> {
    /// Runs a thread as far as it gets at this instant.
    #[inline(never)]
    pub(super) fn run(
        &mut self,
        id: ThreadId,
        uncore: &mut Uncore,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        while let Some(thread) = self.threads.get(id).filter(|_| !env.diagnostics.is_halted()) {
            let is_role = thread.lane.is_some();
            match thread.state {
                State::Busy | State::Idle => break,
                State::Blocked(blocked) => {
                    if !self.try_to_pass(id, blocked, env) {
                        break;
                    }
                }
                State::Ready => match self.threads.take_order(id) {
                    Some((job, issue)) => self.perform(id, job, issue, uncore, env)?,
                    None if is_role => self.take_step(id, uncore, env)?,
                    None => self.threads.rest(id),
                },
            }
        }
        Ok(())
    }

    /// Carries out an order.
    #[inline(always)]
    fn perform(
        &mut self,
        id: ThreadId,
        job: Job<'p>,
        issue: Issue<'p>,
        uncore: &mut Uncore,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let threads = &mut self.threads;
        match job {
            Job::Copy(job) if threads[id].is_plannable && job.global().is_some() => {
                let thread = &mut threads[id];
                (thread.state, thread.departing) = (State::Busy, Some((job, issue)));
                let (core, pipe) = (thread.core, thread.pipe);
                threads.schedule_last(env.clock.now, threads.blocks[core.block].serial, core, pipe);
            }
            Job::Copy(job) => {
                let (flights, _, cx) = &mut self.split(uncore, env);
                copy::start_in_order(id, job, issue, flights, cx);
            }
            Job::Move(time) => copy::take_time(id, time, issue.step, threads, env),
            Job::Compute(job) => {
                compute::run(id, job, issue, threads, &mut self.hazards, self.values.as_mut(), env)?
            }
            Job::Transfer(job) => {
                let (_, remote, cx) = &mut self.split(uncore, env);
                remote.start_on_pipe(id, &job, issue, cx);
            }
            Job::Set { part, number } => self.flags.set(id, (part, number), issue, threads, env)?,
            Job::Wait { part, number } => self.flags.wait(id, (part, number), issue, threads, env),
        }
        Ok(())
    }

    /// Executes a role's next step. Where fetching a step has a cost, every other call only pays that.
    fn take_step(
        &mut self,
        role: ThreadId,
        uncore: &mut Uncore,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let lane = self.threads.lane(role);
        if let Some(cost) = env.model.local.step {
            lane.has_fetched = !lane.has_fetched;
            if lane.has_fetched {
                let end = env.clock.now + self.threads[role].takes(env.meter.pay(cost));
                self.threads.occupy(role, end);
                return Ok(());
            }
        }
        match lane.walker.next(&lane.role.code)? {
            Some(step) => {
                if !matches!(step.operation, Operation::Barrier(_, BarrierOp::Arrive(_))) {
                    lane.first_arrival = None;
                }
                self.role_steps += 1;
                self.execute(role, step, uncore, env)?;
            }
            None if lane.products.end > env.clock.now => {
                let end = lane.products.end;
                self.threads.occupy(role, end);
            }
            None => {
                self.clusters.leave(role, &mut self.threads, env);
                self.threads.rest(role);
            }
        }
        Ok(())
    }

    fn execute(
        &mut self,
        role: ThreadId,
        step: &'p CompiledStep,
        uncore: &mut Uncore,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let (threads, now) = (&mut self.threads, env.clock.now);
        let part = threads[role].core.part;
        match &step.operation {
            Operation::Copy(copy) => {
                let (flights, _, cx) = &mut self.split(uncore, env);
                copy::issue(role, copy, step, flights, cx)?;
            }
            Operation::Fabric(operation) => {
                let (_, remote, cx) = &mut self.split(uncore, env);
                remote.execute(role, operation, step, cx)?;
            }
            Operation::Work(work) => {
                let needs_operands = threads.checks || self.values.is_some();
                let (job, flops) = compute::job(&mut threads.issuer(role), work, step, needs_operands)?;
                threads.blocks.used(threads[role].core.block).flops += flops;
                threads.order(role, work.pipe, Job::Compute(job), step, now);
            }
            Operation::SetFlag(flag, pipe) => {
                let number = flag.number(threads.variables(role))?;
                threads.order(role, *pipe, Job::Set { part, number }, step, now);
            }
            Operation::WaitFlag(flag, pipe) => {
                let number = flag.number(threads.variables(role))?;
                threads.order(role, *pipe, Job::Wait { part, number }, step, now);
            }
            Operation::PipeBarrier(pipe) => threads.block_on(role, Wait::Pipes(*pipe), step, now),
            Operation::Push(fifo, from) => {
                let jobs = fifo::push(&mut threads.issuer(role), *fifo, from, step, now)?;
                threads.order_all(role, jobs, step, now);
            }
            Operation::Pop(fifo, to) => {
                let jobs = fifo::pop(&mut threads.issuer(role), *fifo, to, step, now)?;
                threads.order_all(role, jobs, step, now);
            }
            Operation::Free(fifo) => match fifo::free(&mut threads.issuer(role), *fifo) {
                Ok(jobs) => threads.order_all(role, jobs, step, now),
                Err(misuse) => threads.fail(role, step, misuse, &mut env.diagnostics),
            },
            Operation::Barrier(barrier, operation) => {
                self.use_barrier(role, barrier, operation, step, env)?
            }
            Operation::Tensor(operation) => {
                let (tensor_cores, cx) = &mut self.split_for_products(uncore, env);
                tensor_cores.execute(role, operation, step, cx)?;
            }
            Operation::Named(barrier) => self.named.arrive(role, barrier, step, threads, env)?,
            Operation::Cluster(ClusterOp::Arrive) => self.clusters.arrive(role, step, threads, env),
            Operation::Cluster(ClusterOp::Wait) => cluster::wait(role, step, threads, env),
            Operation::Commit => threads.counter(role, STORE_GROUPS).sealed += 1,
            &Operation::WaitCount { counter, ref pending, read } => {
                let pending = pending.within(threads.variables(role), "the count", 0..=u32::MAX.into())?;
                let through = threads.counter(role, counter).sealed.saturating_sub(pending as u32);
                threads.block_on(role, Wait::Count { counter, through, read }, step, now);
            }
            Operation::Fence => hazard::fence(role, Fence::Proxy, threads),
            Operation::Sync(reach) => self.syncs.arrive(role, *reach, step, threads, env),
            Operation::Abort(message) => {
                threads.fail(role, step, Diagnostic::error("kernel_abort", message), &mut env.diagnostics)
            }
        }
        Ok(())
    }

    /// Takes a step on an mbarrier. An arrival in another block counts at once, and its waiters pay for the way.
    #[inline]
    fn use_barrier(
        &mut self,
        role: ThreadId,
        barrier: &Member,
        operation: &BarrierOp,
        step: &'p CompiledStep,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let (threads, now) = (&mut self.threads, env.clock.now);
        let mut at = Use::new(role, barrier.number(threads.variables(role))?, step, threads);
        if let BarrierOp::Arrive(arrive) = operation
            && !arrive.block.is_own()
        {
            let core = threads
                .peer(role, arrive.block.rank(threads.variables(role), threads.block_of(role).seat())?);
            if core != threads[role].core {
                at = at.on(core);
                self.mbarriers.delay(at, now + cluster::crossing(role, threads, env));
                let until = threads.tick(role).map(|epoch| (epoch, Guard::InOrder));
                self.hazards.occupy_block(core, role, step, until, threads, &mut env.diagnostics);
            }
        }
        self.mbarriers.execute(at, operation, now, threads, &mut env.diagnostics)
    }

    /// Ends a thread's wait if it is over. A thread that really waited pays for waking up.
    fn try_to_pass(&mut self, id: ThreadId, blocked: Blocked<'p>, env: &mut Env<'p>) -> bool {
        let (threads, now) = (&mut self.threads, env.clock.now);
        // The news that the wait is over may still be on its way from another block.
        let mut heard = now;
        let mut fifo_signal = None;
        let (passes, waking) = match blocked.wait {
            Wait::Flag { part, number } => {
                let Some(nth) = self.flags.end_wait(id, part, number, threads) else { return false };
                if flag::is_of_fifo(threads.block_of(id).body, number) {
                    fifo_signal = Some(fifo::signal(part, number, nth));
                }
                (true, None)
            }
            Wait::Pipes(pipe) => (threads.drained(id, pipe), None),
            Wait::Queue { pipe, taken } => (threads[pipe].taken > taken, None),
            Wait::Barrier { number, phase, deadline, passed } => {
                let at = Use::new(id, number, blocked.step, threads);
                let is_complete = self.mbarriers.test_phase(at, phase, threads, &mut env.diagnostics);
                if !is_complete && now < deadline {
                    return false;
                }
                if is_complete {
                    heard = now.max(self.mbarriers.heard(at));
                }
                match passed {
                    Some(slot) => threads.lane(id).walker.variables[slot] = is_complete.into(),
                    None if is_complete => {}
                    None => self.time_out(id, blocked, now, &mut env.diagnostics),
                }
                (true, env.model.sync.barrier.filter(|_| is_complete))
            }
            Wait::Count { counter, through, read } => (threads.counted(id, counter, through, read), None),
            Wait::Cluster(phase) => {
                let Some(end) = self.clusters.pass(id, phase, threads) else { return false };
                heard = now.max(end);
                (true, None)
            }
            Wait::Sync(_) | Wait::Named(_) | Wait::Products | Wait::Remote => (false, None),
        };
        if passes {
            let scale = self.threads[id].scale;
            let waking = match fifo_signal {
                _ if blocked.since >= heard => Time::ZERO,
                Some(signal) => fifo::waking(self.threads.block_of(id).serial, signal, scale, env),
                None => waking.map_or(Time::ZERO, |cost| scale.takes(env.meter.pay(cost))),
            };
            let end = heard + waking;
            self.threads.record_wait(id, blocked, end, now, &mut env.recorder);
            self.threads[id].state = State::Ready;
            if end > now {
                self.threads.occupy(id, end);
            }
        }
        passes
    }
}
