//! One rank's task runtime: an orchestrator, its rings, and scheduler threads that feed cores.
//!
//! Each thread is a state machine. A step acts at one instant and returns what it costs; the
//! thread's next step comes that much later. Cores have no events: a timed kernel's start and end
//! are known when it is posted, and a poll compares them with the clock.

mod batch;
mod bits;
mod capacity;
mod complete;
mod cores;
mod deferred;
mod diagnose;
mod dispatch;
mod drain;
mod early;
mod heap;
mod host;
mod migrate;
mod orchestrator;
pub(crate) mod policy;
mod polling;
mod port;
mod remedy;
mod ring;
pub(crate) mod sizing;
mod submit;
mod task;
mod thread;
mod wiring;

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::rc::Rc;

use crate::context::Env;
use crate::engine::Time;
use crate::error::Error;
use crate::model::RuntimeKind;
use crate::trace::{Diagnostic, Layout, PhaseKind, RINGS};
use crate::workload::{ProgramError, TaskId};
use cores::Core;
use dispatch::Queued;
use orchestrator::Orchestrator;
use policy::{Context, Fifo, Graph, Policies, Policy, Request};
use remedy::Remedy;
use ring::Ring;
use task::Tasks;
use thread::Thread;

pub(crate) struct SimplerRuntime<'a> {
    rank: u32,
    /// The agenda's number for thread 0. The other threads and then the orchestrator follow.
    first_actor: usize,
    layout: Layout,
    /// Whether this is `host_build_graph`.
    on_host: bool,
    orchestrator: Orchestrator<'a>,
    tasks: Tasks,
    /// Tasks that are not yet completed.
    unfinished: u64,
    rings: [Ring; RINGS],
    threads: Vec<Thread>,
    cores: Vec<Core>,

    /// None for the runtime's own, whose queues are `fifo`.
    policy: Option<Box<dyn Policy>>,
    kernel_names: std::sync::Arc<[String]>,
    fifo: [VecDeque<TaskId>; Request::QUEUES],
    /// Whether the policy moves pending blocks to idle cores.
    migrates: bool,
    /// Whether it is known to take the lowest free place, as every built-in one does.
    takes_lowest: bool,
    /// How many tasks the policy holds.
    ready: Queued,
    /// Tasks that may be staged early, and how many.
    candidates: Fifo,
    early: Queued,
    dummies: VecDeque<TaskId>,
    unwired: wiring::Unwired,
    /// Finished tasks on their way to the resolver.
    unresolved: VecDeque<TaskId>,
    waits: deferred::WaitList,
    drain: Option<drain::Drain>,
    /// Whether the threads wait for orchestration to end.
    paused: bool,
    /// Whether any thread has handled a finish.
    has_finished: bool,
    /// Counts changes to what threads share. Until it moves, a pass that did nothing would repeat.
    version: u64,
    /// A list of free places, kept for its memory.
    scratch: Vec<u32>,
    /// The sizes that mend a capacity error. All ranks share it, as the sizes are the same for each.
    remedy: Rc<OnceCell<Remedy>>,
}

impl<'a> SimplerRuntime<'a> {
    /// How many actors each rank has: its scheduler threads, and then its orchestrator.
    pub fn actors(layout: &Layout) -> usize {
        usize::from(layout.threads()) + 1
    }

    /// A runtime for each rank, whose actors follow one another on the agenda from `first_actor`.
    pub fn for_all_ranks(
        first_actor: usize,
        layout: &Layout,
        policies: &Policies,
        env: &mut Env<'a>,
    ) -> Result<Vec<SimplerRuntime<'a>>, Error> {
        let (remedy, ranks) = (Rc::default(), env.program.ranks);
        let on_rank = |rank: u32| {
            let first_actor = first_actor + rank as usize * Self::actors(layout);
            Self::new(rank, first_actor, layout.clone(), policies, Rc::clone(&remedy), env)
        };
        (0..ranks).map(on_rank).collect()
    }

    fn new(
        rank: u32,
        first_actor: usize,
        layout: Layout,
        policies: &Policies,
        remedy: Rc<OnceCell<Remedy>>,
        env: &mut Env<'a>,
    ) -> Result<SimplerRuntime<'a>, Error> {
        let model = env.model;
        let mut policy = policies.chosen_by(model)?;
        policy.plan(&Graph { program: env.program, rank });
        let on_host = model.runtime.kind == RuntimeKind::HostBuildGraph;
        let late = model.inject.lateness(rank);
        let start = late + if on_host { Time::ZERO } else { env.meter.pay(model.scheduler.start) };
        env.meter.note(model.scheduler.pass.key);
        let is_built_in = policies.is_built_in(&model.runtime.policy);
        let mut runtime = SimplerRuntime {
            rank,
            first_actor,
            on_host,
            orchestrator: Orchestrator::new(env, rank),
            tasks: Tasks::default(),
            unfinished: 0,
            rings: std::array::from_fn(|ring| Ring::new(model, ring)),
            threads: (0..layout.threads()).map(|thread| Thread::new(&layout, thread, start)).collect(),
            cores: (0..layout.cores()).map(|core| Core::new(&layout, core)).collect(),

            migrates: policy.migrates(),
            takes_lowest: is_built_in,
            policy: (!is_built_in || model.runtime.policy != "fifo").then_some(policy),
            kernel_names: env.program.kernels.iter().map(|kernel| kernel.name.clone()).collect(),
            fifo: Default::default(),
            ready: Queued::default(),
            candidates: Fifo::default(),
            early: Queued::default(),
            dummies: VecDeque::new(),
            unwired: wiring::Unwired::default(),
            unresolved: VecDeque::new(),
            waits: deferred::WaitList::default(),
            drain: None,
            paused: on_host || model.runtime.serial,
            has_finished: false,
            version: 0,
            scratch: Vec::new(),
            remedy,
            layout,
        };
        for thread in 0..runtime.threads.len() {
            for (turn, core) in (0..).zip(runtime.threads[thread].sweep.clone()) {
                runtime.cores[core as usize].turn = turn;
                runtime.refresh(core, env);
            }
            runtime.sleep(thread, env);
        }
        let first_step = if on_host { Time::ZERO } else { env.meter.pay(model.orchestrator.start) };
        env.clock.agenda.set(runtime.orchestrator_actor(), late + first_step);
        Ok(runtime)
    }

    /// Runs one of this rank's actors at the present instant, and on until another's turn comes.
    #[inline(always)]
    pub fn wake(&mut self, actor: usize, env: &mut Env<'a>) -> Result<(), ProgramError> {
        loop {
            let version = self.version;
            let next =
                if actor < self.threads.len() { self.run_thread(actor, env) } else { self.orchestrate(env)? };
            if self.version != version && self.has_shared_work() {
                self.rouse_threads(env);
            }
            if !env.run_ahead(self.first_actor + actor, next) {
                env.clock.agenda.set(self.first_actor + actor, next);
                return Ok(());
            }
        }
    }

    pub fn is_done(&self) -> bool {
        self.unfinished == 0 && self.orchestrator.has_ended()
    }

    /// Records what a failed run left under way.
    pub fn close(&mut self, env: &mut Env) {
        self.record_running(env);
        self.record_open_scopes(env);
    }

    fn orchestrator_actor(&self) -> usize {
        self.first_actor + self.threads.len()
    }

    fn is_resolver(&self, thread: usize) -> bool {
        thread == usize::from(self.layout.schedulers)
    }

    /// For a policy call by `thread`, or by the orchestrator.
    #[inline]
    fn context(&self, thread: Option<usize>, now: Time) -> Context {
        let threads = usize::from(self.layout.schedulers);
        let thread = thread.filter(|&thread| thread < threads);
        let clusters = thread.map_or(0, |thread| self.threads[thread].clusters.len());
        let kernel_names = self.kernel_names.clone();
        Context { thread, threads, clusters, now, kernel_names, spent: Time::ZERO, owed: [0; 3] }
    }

    /// Records that a thread works for `cost` from now, and returns the cost.
    #[inline(always)]
    fn work(&self, thread: usize, kind: PhaseKind, cost: Time, count: u32, env: &mut Env) -> Time {
        env.recorder.work(self.rank, thread, kind, env.clock.now, cost, count);
        cost
    }
}

/// The kind of the warning that a wait was longer than the real runtime would have allowed.
pub(crate) const RUNTIME_TIMEOUT: &str = "runtime_timeout";

/// Why the real runtime would not finish: an error, or else a wait that outlasts its timer.
pub(crate) fn failure_on_chip(diagnostics: &[Diagnostic]) -> Option<&Diagnostic> {
    let error = diagnostics.iter().find(|found| found.is_error());
    error.or_else(|| diagnostics.iter().find(|found| found.kind() == RUNTIME_TIMEOUT))
}
