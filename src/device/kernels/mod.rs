//! Kernel bodies, run inside the cores of every rank.
//!
//! A *thread* is whatever works in order: one lane of a role, or one pipe. A role walks its code
//! and hands work to pipes. Threads at one instant run in the order in which they became ready.
//!
//! A block whose steps do not depend on their timing needs no threads, and follows a [`plan`] instead.

mod actor;
mod barrier;
mod block;
mod clock;
mod cluster;
mod compute;
mod context;
mod copy;
mod counter;
mod fifo;
mod flag;
mod flight;
mod grids;
mod hazard;
mod ids;
mod interpreter;
mod issuer;
mod journal;
mod mbarrier;
mod named;
mod order;
mod plan;
mod remote;
mod site;
mod spans;
mod stuck;
mod sync;
mod tensor;
mod thread;
mod threads;
mod turns;
mod usage;
mod values;

use super::backlog::Backlog;
use super::causes::Causes;
use super::fabric::collective::Call;
use super::fabric::{Notice, RequestId};
use super::flow::CopyId;
use super::uncore::Uncore;
use crate::context::commands::{Completion, Launch, Reply, Token};
use crate::context::{Diagnostics, Env};
use crate::engine::Time;
use crate::trace::{ChipUse, Diagnostic};
use crate::workload::ProgramError;
use crate::workload::body::Pipe;
use barrier::Mbarriers;
use cluster::ClusterBarriers;
use context::Context;
use copy::Flights;
use flag::Flags;
use flight::{Copier, Stage};
use grids::{Grids, Vacancy};
use hazard::Hazards;
use ids::{BlockId, CoreId};
use journal::Journal;
use named::NamedBarriers;
use plan::Plans;
use remote::Remote;
use sync::SyncBarriers;
use tensor::TensorCores;
use thread::RoleLane;
use threads::{Event, Threads};
use values::Values;

/// The parts that run kernel bodies. Each owns its state, and this type only passes work between them.
pub(super) struct Kernels<'p> {
    threads: Threads<'p>,
    grids: Grids,
    flags: Flags<'p>,
    mbarriers: Mbarriers<'p>,
    syncs: SyncBarriers,
    named: NamedBarriers<'p>,
    clusters: ClusterBarriers,
    tensor_cores: TensorCores<'p>,
    flights: Flights<'p>,
    plans: Plans<'p>,
    remote: Remote<'p>,
    hazards: Hazards<'p>,
    /// Values are kept only if the scenario gives, expects or dumps any.
    values: Option<Values>,
    /// The end of a plannable block, until its runtime has heard of it.
    reply: Option<Reply>,
    /// How many steps roles have taken.
    role_steps: u64,
}

impl<'p> Kernels<'p> {
    /// A body that the chip would refuse halts the run here, before it begins.
    pub fn new(env: &mut Env<'p>) -> Result<Kernels<'p>, ProgramError> {
        let (program, checks) = (env.program, env.settings.check);
        for flaw in program.bodies.iter().flat_map(|body| &body.flaws) {
            if !env.diagnostics.contains(flaw) {
                env.diagnostics.halt(flaw.clone());
            }
        }
        let mut hazards = Hazards::default();
        hazards.journal = (checks && program.communicates()).then(Journal::default);
        Ok(Kernels {
            threads: Threads::new(program, env.model, checks),
            grids: Grids::default(),
            flags: Flags::default(),
            mbarriers: Mbarriers::default(),
            syncs: SyncBarriers::default(),
            named: NamedBarriers::default(),
            clusters: ClusterBarriers::default(),
            tensor_cores: TensorCores::default(),
            flights: Flights::default(),
            plans: Plans::new(program, env.model),
            remote: Remote::new(program.ranks),
            hazards,
            values: Values::new(program, &env.settings.dump)?,
            reply: None,
            role_steps: 0,
        })
    }

    /// Starts a block on a core, now or later, and those of its task that share the core with it.
    pub fn launch(&mut self, launch: Launch, token: Token) {
        if launch.width == launch.call.blocks {
            return self.place(launch, token);
        }
        for block in self.grids.deal(&launch, &self.threads.program.bodies[launch.call.body as usize]) {
            self.place(Launch { block, ..launch.clone() }, token);
        }
    }

    /// Gives a block its place on a core. It holds that until the rest of its cluster can start too.
    fn place(&mut self, launch: Launch, token: Token) {
        let start = launch.start;
        let core = self.threads.blocks.launch(launch, token, self.threads.program, self.threads.model);
        if let Some(start) = self.threads.blocks.gather(core.block, start) {
            self.threads.schedule(start, Event::Start(core));
        }
    }

    /// The time of the next event, or [`Time::NEVER`].
    #[inline]
    pub fn next_time(&mut self) -> Time {
        self.threads.next_time()
    }

    /// Takes what a runtime must hear next. Call it until there is nothing, after each call that runs something.
    #[inline]
    pub fn pop_reply(&mut self, now: Time, diagnostics: &mut Diagnostics) -> Option<Reply> {
        // A block defers its conditions before it ends.
        let mut reply = self.remote.pop_reply().or_else(|| self.reply.take());
        while reply.is_none() {
            let core = self.threads.pop_ended()?;
            let block = &self.threads.blocks[core.block];
            if self.plans.is_plannable(block) {
                self.threads.schedule_last(now, block.serial, core, Pipe::Scalar);
            } else {
                reply = self.end(core, now, diagnostics);
            }
        }
        reply
    }

    /// Runs a thread that is ready, and returns whether there was one.
    #[inline]
    pub fn run_ready_thread(&mut self, uncore: &mut Uncore, env: &mut Env<'p>) -> Result<bool, ProgramError> {
        let Some(thread) = self.threads.pop_ready() else { return Ok(false) };
        self.run(thread, uncore, env)?;
        Ok(true)
    }

    /// Takes an event that is due, and returns whether there was one.
    #[inline]
    pub fn run_due_event(&mut self, uncore: &mut Uncore, env: &mut Env<'p>) -> Result<bool, ProgramError> {
        let Some(event) = self.threads.pop_event(env.clock.now) else { return Ok(false) };
        match event {
            Event::Start(core) => {
                self.clusters.add(&self.threads.blocks[core.block]);
                for block in self.threads.blocks[core.block].peers.clone() {
                    self.start(CoreId { block, ..core }, env);
                }
            }
            Event::Wake(thread) => self.threads.resume(thread, env.clock.now, &mut env.recorder),
            Event::Product(role, ticket) => {
                self.threads.end_product(role, ticket, env.clock.now, &mut env.recorder)
            }
            Event::Deadline(thread) => self.threads.make_ready(thread),
            Event::Copy(copy) => self.advance_copy(copy, uncore, env)?,
            Event::Sequel(sequel) => {
                let (tensor_cores, cx) = &mut self.split_for_products(uncore, env);
                tensor_cores.finish(sequel, cx)?;
            }
            Event::Depart(core, pipe) => self.depart(core, pipe, uncore, env),
            Event::End(core) => self.reply = self.end(core, env.clock.now, &mut env.diagnostics),
        }
        Ok(true)
    }

    /// Goes on with a copy whose flow or whose time has ended.
    #[inline]
    pub fn advance_copy(
        &mut self,
        copy: CopyId,
        uncore: &mut Uncore,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let (flights, remote, cx) = &mut self.split(uncore, env);
        let has_landed = match flights.advance(copy, cx.threads, cx.env.clock.now) {
            Stage::UnderWay => false,
            Stage::Read(own) => {
                own.read(cx)?;
                flights.after_read(copy, cx.threads, cx.env.clock.now)
            }
            Stage::Landed => true,
        };
        if has_landed {
            match flights.land(copy, cx.uncore) {
                Copier::Thread(own) => own.land(remote, cx)?,
                Copier::Plan(core, pipe) => self.plans.land(core, pipe, &mut self.threads, env),
            }
        }
        Ok(())
    }

    /// Starts the copy with which a pipe of a plannable body has waited for its turn.
    #[inline]
    fn depart(&mut self, core: CoreId, pipe: Pipe, uncore: &mut Uncore, env: &mut Env<'p>) {
        if self.plans.is_following(core.block) {
            let departure = self.plans.depart(core, pipe, &mut self.threads, uncore, env);
            return self.flights.start(
                Copier::Plan(core, pipe),
                departure,
                &mut self.threads,
                uncore,
                env.clock.now,
            );
        }
        let id =
            self.threads.blocks.core(core).pipes[pipe as usize].expect("a pipe with a copy has a thread");
        let (job, issue) = self.threads[id].departing.take().expect("the thread has kept its copy");
        let (flights, _, cx) = &mut self.split(uncore, env);
        copy::start_in_order(id, job, issue, flights, cx);
    }

    /// Hears from the fabric how far a request has got.
    #[inline(never)]
    pub fn handle_notice(
        &mut self,
        notice: Notice,
        request: RequestId,
        uncore: &mut Uncore,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let (_, remote, cx) = &mut self.split(uncore, env);
        remote.handle(notice, request, cx)
    }

    /// Hears that a runtime's post was the last call of a collective, whose other members may be bodies.
    pub fn collective_matched(
        &mut self,
        calls: &[Call],
        uncore: &mut Uncore,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let (_, remote, cx) = &mut self.split(uncore, env);
        remote.collective_matched(calls, cx)
    }

    /// Explains the requests between ranks that never complete, once nothing more can happen.
    pub fn stuck_requests(
        &mut self,
        backlogs: &[Option<&dyn Backlog>],
        uncore: &Uncore,
        env: &Env<'p>,
    ) -> Vec<Diagnostic> {
        self.remote.stuck(backlogs, uncore.fabric.rendezvous(), &self.threads, env)
    }

    /// Compares the tensors with the scenario's `expect`, after a run that finished.
    pub fn verify(&mut self, env: &mut Env<'p>) -> Result<(), ProgramError> {
        if let Some(values) = &mut self.values {
            env.diagnostics.extend(values.verify(env.program)?);
        }
        Ok(())
    }

    /// The tensors that the settings ask for, as they are now.
    pub fn dump(&mut self, env: &Env) -> Result<Vec<Vec<f64>>, ProgramError> {
        let Some(values) = &mut self.values else { return Ok(Vec::new()) };
        env.settings.dump.iter().map(|&tensor| values.tensor(env.program, tensor)).collect()
    }

    /// Records the waits that never ended, and reports what only the end of the run shows. Returns the order
    /// of events between ranks, if that was kept.
    pub fn close(&mut self, env: &mut Env<'p>) -> Option<Causes> {
        self.threads.record_blocked(env.clock.now, &mut env.recorder);
        self.remote.close(&self.threads, env);
        self.hazards.journal.take().map(|journal| journal.causes)
    }

    /// What each kernel did with the chip. Call it last.
    pub fn take_usage(&mut self) -> Option<ChipUse> {
        std::mem::take(&mut self.threads.blocks.usage).finish(self.threads.model)
    }

    /// A rough count of the work done: launches, the roles' steps, and elements that hold values. It is the same
    /// whether or not plans were followed.
    pub fn steps(&self) -> u64 {
        self.threads.blocks.launches() + self.role_steps + self.values.as_ref().map_or(0, Values::elements)
    }

    /// The two parts that move data, and what they borrow to do it.
    fn split<'a>(
        &'a mut self,
        uncore: &'a mut Uncore,
        env: &'a mut Env<'p>,
    ) -> (&'a mut Flights<'p>, &'a mut Remote<'p>, Context<'a, 'p>) {
        let Kernels { threads, mbarriers, hazards, values, flights, remote, .. } = self;
        (flights, remote, Context { threads, mbarriers, hazards, values: values.as_mut(), uncore, env })
    }

    fn split_for_products<'a>(
        &'a mut self,
        uncore: &'a mut Uncore,
        env: &'a mut Env<'p>,
    ) -> (&'a mut TensorCores<'p>, Context<'a, 'p>) {
        let Kernels { threads, mbarriers, hazards, values, tensor_cores, .. } = self;
        (tensor_cores, Context { threads, mbarriers, hazards, values: values.as_mut(), uncore, env })
    }

    /// Starts a block on one core.
    #[inline(never)]
    fn start(&mut self, core: CoreId, env: &mut Env<'p>) {
        let block = &self.threads.blocks[core.block];
        if !block.has_started() {
            // Only threads keep clocks and values, record spans, and write the counters that other ranks wait for.
            let needs_threads = self.threads.checks
                || self.values.is_some()
                || env.recorder.tally.is_some()
                || env.recorder.takes_spans();
            if let Some(steps) = (!needs_threads).then(|| self.plans.adopt(core.block, block, env)).flatten()
            {
                self.role_steps += steps;
            } else {
                self.flags.add_block(core.block, block.body);
                self.mbarriers.add_block(core.block);
            }
        }
        self.threads.blocks.enter(core, env.clock.now);
        if self.plans.is_following(core.block) {
            self.plans.start(core, &mut self.threads, env);
        } else {
            self.start_roles(core, env);
        }
    }

    fn start_roles(&mut self, core: CoreId, env: &mut Env<'p>) {
        let (threads, part) = (&mut self.threads, core.part);
        let body = threads.blocks[core.block].body;
        let is_plannable = self.plans.is_plannable(&threads.blocks[core.block]);
        if let Some(tally) = env.recorder.tally.as_mut().filter(|_| body.communicates) {
            tally.communicators.insert(threads.blocks[core.block].owner());
        }
        self.mbarriers.add_core(core, threads);
        if let Some(values) = &mut self.values {
            values.add_aliases(&threads.blocks[core.block], part);
        }
        // The core counts as active while it starts, so that it ends at once if no role runs on it.
        threads.blocks.core(core).active = 1;
        let set_up = env.model.local.setup.map(|cost| env.meter.pay(cost));
        for (index, role) in body.roles.iter().enumerate().filter(|(_, role)| role.parts.0 >> part & 1 == 1) {
            let earlier_cores = role.parts.iter().take_while(|&other| other < part).count() as u32;
            for number in (0..role.lanes).map(|lane| earlier_cores * role.lanes + lane) {
                let lane = RoleLane::new(&threads.blocks[core.block], index, number);
                let thread = threads.spawn(core, Some(Box::new(lane)), Pipe::Scalar, is_plannable);
                if let Some(time) = set_up {
                    threads.occupy(thread, env.clock.now + threads[thread].takes(time));
                }
            }
        }
        threads.release(core);
    }

    /// Ends a block on a core that has run out of work. Its peers may still name it, so it is kept until they end.
    /// The runtime hears of it only if the core has no other block to go on with.
    #[inline(never)]
    fn end(&mut self, core: CoreId, now: Time, diagnostics: &mut Diagnostics) -> Option<Reply> {
        self.threads.blocks.leave(core, now);
        let block = &self.threads.blocks[core.block];
        let (rank, peers) = (block.rank, block.peers.clone());
        let (index, token) = (block.cores[core.part].index, block.cores[core.part].token);
        let reply = match self.grids.vacate(block, index) {
            Vacancy::CoreFreed => Some(Reply { rank, token, completion: Completion::Ended }),
            Vacancy::Left => None,
            Vacancy::Filled { heir, width } => {
                let (part, task, call) = (core.part, block.task, block.call.clone());
                self.place(
                    Launch { rank, core: index, part, task, block: heir, width, call, start: now },
                    token,
                );
                None
            }
        };
        if peers.iter().all(|&peer| self.threads.blocks[peer].has_ended()) {
            if self.threads.checks {
                peers.iter().for_each(|&peer| self.judge_end(peer, diagnostics));
            }
            peers.iter().for_each(|&peer| self.forget(peer));
        }
        reply
    }

    /// Reports what a block has left unfinished.
    fn judge_end(&mut self, block: BlockId, diagnostics: &mut Diagnostics) {
        let threads = &mut self.threads;
        for part in threads.blocks[block].body.parts.iter() {
            let core = CoreId { block, part };
            let role =
                threads.blocks[block].threads.iter().copied().find(|&thread| threads[thread].core == core);
            if let Some(role) = role {
                self.mbarriers.judge_open_phases(role, threads, diagnostics);
            }
            self.flags.end_core(core, threads, diagnostics);
            self.hazards.end_core(core, threads, diagnostics);
        }
    }

    fn forget(&mut self, block: BlockId) {
        self.plans.end(block, &mut self.threads.blocks);
        let (block, is_last) = self.threads.remove_block(block);
        self.remote.forget(&block.threads);
        self.hazards.end_block(&block, is_last);
        if let Some(values) = &mut self.values {
            block.buffers().for_each(|site| values.forget(&site));
        }
    }
}
