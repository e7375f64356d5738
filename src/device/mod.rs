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
mod timed;
mod uncore;

use crate::context::Env;
use crate::context::commands::{Launch, Post, Reply, Token, Transfer};
use crate::engine::Time;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
pub(crate) use backlog::Backlog;
use causes::Causes;
use fabric::{Fabric, Requester};
use flow::Flow;
use kernels::Kernels;
use posts::Posts;
use timed::TimedBlocks;
use uncore::Uncore;

/// The hardware of all ranks.
pub(crate) struct Device<'p> {
    kernels: Kernels<'p>,
    timed: TimedBlocks,
    posts: Posts,
    uncore: Uncore,
}

/// What the device leaves behind after a run.
pub(crate) struct Remains {
    /// The order of events between ranks, if the run was checked and communicated.
    pub causes: Option<Causes>,
    /// The values of each tensor that the settings ask for, rank after rank.
    pub tensors: Vec<Vec<f64>>,
    /// A rough count of the work that it simulated.
    pub steps: u64,
    /// For each kernel with a body, how long any of its blocks ran.
    pub kernel_times: Vec<(String, Time)>,
}

impl<'p> Device<'p> {
    /// A body that the chip would refuse halts the run here, before it begins.
    pub fn new(env: &mut Env<'p>) -> Result<Device<'p>, ProgramError> {
        let uncore = Uncore::new(env.model, env.program.ranks);
        Ok(Device {
            kernels: Kernels::new(env)?,
            timed: TimedBlocks::default(),
            posts: Posts::default(),
            uncore,
        })
    }

    /// Starts one block of a kernel with a body on one core, now or later.
    pub fn launch(&mut self, kernel: Launch, token: Token) {
        self.kernels.launch(kernel, token);
    }

    /// Starts timed work that shares HBM, now or later.
    pub fn transfer(&mut self, transfer: Transfer, token: Token) {
        self.timed.add(transfer, token);
    }

    /// Makes one rank's call of a collective, now. The collective begins once every member has made its call.
    pub fn post(&mut self, collective: Post, token: Token, env: &mut Env<'p>) -> Result<(), ProgramError> {
        match self.posts.post(collective, token, &mut self.uncore, env)? {
            Some(calls) => self.kernels.collective_matched(&calls, &mut self.uncore, env),
            None => Ok(()),
        }
    }

    /// When [`Device::advance`] is next due, or [`Time::NEVER`].
    #[inline]
    pub fn next_time(&mut self) -> Time {
        let cores = self.kernels.next_time().min(self.timed.next_time());
        cores.min(self.uncore.flows.next_end()).min(self.uncore.fabric.next_time())
    }

    /// Runs what is due now, up to the next reply to a runtime. Call it until there is none.
    ///
    /// What an event has set off is finished before the next event is taken. At equal times the sources of
    /// events go in this order: the kernels with bodies, the timed ones, the flows, and the fabric's timers.
    #[inline]
    pub fn advance(&mut self, env: &mut Env<'p>) -> Result<Option<Reply>, ProgramError> {
        let (Device { kernels, timed, posts, uncore }, now) = (self, env.clock.now);
        loop {
            let reply = kernels.pop_reply(now, &mut env.diagnostics);
            if reply.is_some() || env.diagnostics.is_halted() {
                return Ok(reply);
            }
            if kernels.run_ready_thread(uncore, env)? {
                continue;
            }
            if let Some((notice, requester)) = uncore.fabric.pop_notice() {
                match requester {
                    Requester::Kernel(request) => kernels.handle_notice(notice, request, uncore, env)?,
                    Requester::Runtime(post) => return Ok(Some(posts.complete(post))),
                }
                continue;
            }
            if kernels.run_due_event(uncore, env)? {
                continue;
            }
            if timed.next_time() <= now {
                match timed.run_due_event(uncore, env) {
                    None => continue,
                    reply => return Ok(reply),
                }
            }
            match uncore.flows.pop(now) {
                Some(Flow::Transfer(transfer)) => {
                    if let Some(reply) = timed.end_leg(transfer) {
                        return Ok(Some(reply));
                    }
                }
                Some(Flow::Access(rank, access)) => {
                    uncore.memories[rank as usize].flowed(access, now, &mut uncore.flows);
                    while let Some(copy) = uncore.memories[rank as usize].pop_served() {
                        kernels.advance_copy(copy, uncore, env)?;
                    }
                }
                Some(Flow::WriteBack(rank)) => {
                    uncore.memories[rank as usize].wrote_back(now, &mut uncore.flows)
                }
                Some(Flow::Message(message)) => {
                    uncore.with_fabric(env, |fabric, port| fabric.flowed(message, port))
                }
                None if uncore.fabric.next_time() <= now => uncore.with_fabric(env, Fabric::tick),
                None => return Ok(None),
            }
        }
    }

    /// Explains the operations between ranks that never complete, once nothing more can happen.
    /// `backlogs` has an entry for each rank.
    pub fn stuck_operations(&mut self, backlogs: &[Option<&dyn Backlog>], env: &Env<'p>) -> Vec<Diagnostic> {
        let mut hangs = self.kernels.stuck_requests(backlogs, &self.uncore, env);
        hangs.extend(self.posts.unmatched(&self.uncore.fabric, env.program));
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
        let causes = self.kernels.close(env);
        if let Some(tally) = &mut env.recorder.tally {
            tally.links = self.uncore.fabric.usage(&self.uncore.flows);
        }
        let tensors = self.kernels.dump(env)?;
        let steps = self.kernels.steps() + self.uncore.flows.steps();
        let chip_use = self.kernels.take_usage();
        let kernels = chip_use.iter().flat_map(|chip| &chip.kernels);
        let kernel_times = kernels.map(|kernel| (kernel.name.clone(), kernel.elapsed)).collect();
        if let Some(trace) = &mut env.recorder.trace {
            trace.chip_use = chip_use;
        }
        Ok(Remains { causes, tensors, steps, kernel_times })
    }
}
