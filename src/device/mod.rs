//! The chips and what lies between them. Nothing here knows a runtime.
//!
//! A runtime launches kernels and posts collectives, each with a token, and gets that token back in every
//! [`Reply`]. The memory and the fabric know nothing of kernels.

mod backlog;
pub(crate) mod causes;
pub(crate) mod fabric;
mod flow;
mod kernels;
mod memory;
mod posts;
mod uncore;

use crate::context::Env;
use crate::context::commands::{Launch, Post, Reply, Token};
use crate::engine::Time;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
pub(crate) use backlog::Backlog;
use causes::Causes;
use fabric::{Fabric, Requester};
use flow::Flow;
use kernels::Machine;
use posts::Posts;
use uncore::Uncore;

/// The hardware of all ranks.
pub(crate) struct Device<'p> {
    kernels: Machine<'p>,
    posts: Posts,
}

/// What the device leaves behind after a run.
pub(crate) struct Remains {
    /// The order of events between ranks, if the run was checked and communicated.
    pub causes: Option<Causes>,
    /// The values of each tensor that the settings ask for, rank after rank.
    pub tensors: Vec<Vec<f64>>,
    /// A rough count of the work that it simulated.
    pub steps: u64,
}

impl<'p> Device<'p> {
    /// A body that the chip would refuse halts the run here, before it begins.
    pub fn new(env: &mut Env<'p>) -> Result<Device<'p>, ProgramError> {
        let uncore = Uncore::new(env.model, env.program.ranks);
        Ok(Device { kernels: Machine::new(uncore, env)?, posts: Posts::default() })
    }

    /// Starts one block of a kernel with a body on one core, now or later.
    pub fn launch(&mut self, kernel: Launch, token: Token, env: &Env<'p>) {
        self.kernels.launch(kernel, token, env.program);
    }

    /// Makes one rank's call of a collective, now. The collective begins once every member has made its call.
    pub fn post(&mut self, collective: Post, token: Token, env: &mut Env<'p>) -> Result<(), ProgramError> {
        match self.posts.post(collective, token, &mut self.kernels.uncore, env)? {
            Some(calls) => self.kernels.collective_matched(&calls, env),
            None => Ok(()),
        }
    }

    /// When [`Device::advance`] is next due, or [`Time::NEVER`].
    pub fn next_time(&mut self) -> Time {
        self.kernels
            .next_time()
            .min(self.kernels.uncore.flows.next_end())
            .min(self.kernels.uncore.fabric.next_time())
    }

    /// Runs what is due now, up to the next reply to a runtime. Call it until there is none.
    ///
    /// What an event has set off is finished before the next event is taken. At equal times the sources of
    /// events go in this order: the kernels, the flows, and the fabric's timers.
    pub fn advance(&mut self, env: &mut Env<'p>) -> Result<Option<Reply>, ProgramError> {
        let now = env.clock.now;
        while !self.kernels.has_reply() && !env.diagnostics.is_halted() {
            if self.kernels.run_ready_thread(env)? {
                continue;
            }
            if let Some((notice, requester)) = self.kernels.uncore.fabric.pop_notice() {
                match requester {
                    Requester::Kernel(request) => self.kernels.handle_notice(notice, request, env)?,
                    Requester::Runtime(post) => return Ok(Some(self.posts.complete(post))),
                }
                continue;
            }
            if self.kernels.run_due_event(env)? {
                continue;
            }
            let uncore = &mut self.kernels.uncore;
            match uncore.flows.pop(now) {
                Some(Flow::Copy(copy)) => self.kernels.advance_copy(copy, env)?,
                Some(Flow::WriteBack(rank)) => {
                    uncore.memories[rank as usize].wrote_back(now, &mut uncore.flows)
                }
                Some(Flow::Message(message)) => {
                    uncore.with_fabric(env, |fabric, port| fabric.flowed(message, port))
                }
                None if uncore.fabric.next_time() <= now => uncore.with_fabric(env, Fabric::tick),
                None => break,
            }
        }
        Ok(self.kernels.pop_reply())
    }

    /// Explains the operations between ranks that never complete, once nothing more can happen.
    /// `backlogs` has an entry for each rank.
    pub fn stuck_operations(&mut self, backlogs: &[Option<&dyn Backlog>], env: &Env<'p>) -> Vec<Diagnostic> {
        let mut hangs = self.kernels.stuck_requests(backlogs, env);
        hangs.extend(self.posts.unmatched(&self.kernels.uncore.fabric, env.program));
        hangs
    }

    /// Explains the kernels that hang on their own barriers and flags, once nothing more can happen.
    pub fn stuck_kernels(&mut self, env: &Env<'p>) -> Vec<Diagnostic> {
        self.kernels.stuck(env)
    }

    /// Compares the tensors with the scenario's `expect`, after a run that finished.
    pub fn verify(&mut self, env: &mut Env<'p>) -> Result<(), ProgramError> {
        self.kernels.verify(env)
    }

    /// Records what is still under way, and what the links have carried.
    pub fn close(mut self, env: &mut Env<'p>) -> Result<Remains, ProgramError> {
        self.kernels.close_run(env);
        if let Some(tally) = &mut env.recorder.tally {
            tally.links = self.kernels.uncore.fabric.usage(&self.kernels.uncore.flows);
        }
        let tensors = self.kernels.dump(env)?;
        let steps = self.kernels.steps() + self.kernels.uncore.flows.started();
        Ok(Remains { causes: self.kernels.causes(), tensors, steps })
    }
}
