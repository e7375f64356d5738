//! Roles: walking a body's code, and sending each step where it belongs.

use super::block::Block;
use super::counter::Counter;
use super::flag::FifoCounts;
use super::thread::{Job, Wait};
use super::{Machine, ThreadId};
use crate::context::Env;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
use crate::workload::body::{Operation, Role, Step, Walker};

/// One run through a role's code.
pub(super) struct Lane<'p> {
    pub role: &'p Role,
    /// The role's place in the body.
    pub index: usize,
    pub number: u32,
    pub walker: Walker,
    /// Whether it has paid for its next step.
    has_fetched: bool,
    /// Made as they are first used.
    pub counters: Vec<Counter>,
    pub fifos: Vec<FifoCounts>,
}

impl<'p> Lane<'p> {
    pub fn new(block: &Block<'p>, index: usize, number: u32) -> Lane<'p> {
        let body = block.body;
        Lane {
            role: &body.roles[index],
            index,
            number,
            walker: body.walker(&block.call, block.rank, block.number, number),
            has_fetched: false,
            counters: Vec::new(),
            fifos: vec![FifoCounts::default(); body.fifos.len()],
        }
    }
}

impl<'p> Machine<'p> {
    pub(super) fn lane(&mut self, role: ThreadId) -> &mut Lane<'p> {
        self.threads[role].lane.as_mut().expect("only roles run steps")
    }

    pub(super) fn variables(&self, role: ThreadId) -> &[i64] {
        self.threads[role].lane.as_ref().map_or(&[], |lane| &lane.walker.variables)
    }

    /// Whether a role is now busy fetching its next step.
    #[inline]
    pub(super) fn fetch(&mut self, id: ThreadId, env: &mut Env) -> bool {
        let Some(cost) = env.model.local.step else { return false };
        let Some(lane) = &mut self.threads[id].lane else { return false };
        lane.has_fetched = !lane.has_fetched;
        let is_fetching = lane.has_fetched;
        if is_fetching {
            self.occupy(id, env.clock.now + env.meter.pay(cost));
        }
        is_fetching
    }

    /// None at a role's end.
    pub(super) fn next_step(&mut self, id: ThreadId) -> Result<Option<&'p Step>, ProgramError> {
        let lane = self.lane(id);
        lane.walker.next(&lane.role.code)
    }

    pub(super) fn execute(
        &mut self,
        id: ThreadId,
        step: &'p Step,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let part = self.threads[id].part;
        match &step.operation {
            Operation::Copy(copy) => self.copy(id, copy, step, env)?,
            Operation::Work(work) => self.work(id, work, step, env)?,
            Operation::SetFlag(flag, pipe) => {
                let number = flag.number(self.variables(id))?;
                self.order(id, *pipe, Job::Set { part, number }, step, env);
            }
            Operation::WaitFlag(flag, pipe) => {
                let number = flag.number(self.variables(id))?;
                self.order(id, *pipe, Job::Wait { part, number }, step, env);
            }
            Operation::PipeBarrier(pipe) => self.block_on(id, Wait::Pipes(*pipe), step, env),
            Operation::Push(fifo, from) => self.push(id, *fifo, from, step, env)?,
            Operation::Pop(fifo, to) => self.pop(id, *fifo, to, step, env)?,
            Operation::Free(fifo) => self.free(id, *fifo, step, env),
            Operation::Barrier(barrier, operation) => {
                let number = barrier.number(self.variables(id))?;
                self.on_barrier(id, number, operation, step, env)?;
            }
            Operation::Commit => self.commit(id),
            Operation::WaitCount { counter, pending, read } => {
                let pending = pending.within(self.variables(id), "the count", 0..=u32::MAX.into())?;
                self.wait_count(id, *counter, pending as u32, *read, step, env);
            }
            Operation::Fabric(operation) => self.communicate(id, operation, step, env)?,
            Operation::Fence => self.fence(id),
            Operation::Sync(reach) => self.meet(id, *reach, step, env),
            Operation::Abort(message) => self.fail(id, step, Diagnostic::error("kernel_abort", message), env),
        }
        Ok(())
    }
}
