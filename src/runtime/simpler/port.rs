//! The runtime as the event loop sees it: a rank whose scheduler threads sleep through idle polls.

use super::policy::Policies;
use super::rank::Rank;
use super::sleep::Sleep;
use crate::context::Env;
use crate::context::commands::{Completion, Token};
use crate::device::Backlog;
use crate::engine::Time;
use crate::error::Error;
use crate::runtime::Runtime;
use crate::trace::{Diagnostic, Layout};
use crate::workload::ProgramError;

pub(crate) struct SimplerRuntime<'a> {
    rank: Rank<'a>,
    /// By scheduler thread.
    sleeps: Vec<Sleep>,
    /// The version of the queues that the sleeping threads' alarms allow for.
    known_version: u64,
}

impl<'a> SimplerRuntime<'a> {
    /// How many actors each rank has: its scheduler threads, and then its orchestrator.
    pub fn actors(layout: &Layout) -> usize {
        Rank::actors(layout)
    }

    /// A runtime for each rank, whose actors follow one another on the agenda from `first_actor`.
    pub fn for_all_ranks(
        first_actor: usize,
        layout: &Layout,
        policies: &Policies,
        env: &mut Env<'a>,
    ) -> Result<Vec<SimplerRuntime<'a>>, Error> {
        let ranks = Rank::all(first_actor, layout, policies, env)?;
        Ok(ranks.into_iter().map(|rank| SimplerRuntime::new(rank, env)).collect())
    }

    fn new(rank: Rank<'a>, env: &mut Env) -> SimplerRuntime<'a> {
        let threads = 0..rank.scheduler.threads.len();
        let sleeps = threads.clone().map(|thread| Sleep::new(rank.first_actor + thread, env.model)).collect();
        let mut runtime = SimplerRuntime { known_version: rank.shared.queues.version(), rank, sleeps };
        for thread in threads {
            let alarm = runtime.fall_asleep(thread, runtime.rank.shared.schedulers_start, env);
            env.clock.agenda.set(runtime.rank.first_actor + thread, alarm);
        }
        runtime
    }

    /// Takes a thread's steps until one of them ends later than now, and returns when to go on.
    fn run_thread(&mut self, thread: usize, env: &mut Env) -> Time {
        loop {
            if self.sleeps[thread].is_asleep() {
                self.rank.scheduler.threads[thread].pass = self.sleeps[thread].end();
            }
            let mut next = self.rank.step_thread(thread, env);
            self.renew_invalidated_alarms(env);
            if self.rank.scheduler.threads[thread].is_polling() {
                next = self.fall_asleep(thread, next, env);
            }
            if next > env.clock.now || env.diagnostics.is_halted() {
                return next;
            }
        }
    }

    /// Puts a thread to sleep whose next poll is due `at`, and returns when it wakes.
    #[inline(always)]
    fn fall_asleep(&mut self, thread: usize, at: Time, env: &Env) -> Time {
        let shared = &self.rank.shared;
        let sleeper = &self.rank.scheduler.threads[thread];
        let has_work = || sleeper.may_have_work(shared, env);
        self.sleeps[thread].begin(sleeper.pass, at, shared.cores.owned_by(thread), has_work)
    }

    /// Sets the alarms of the sleeping threads whose cores another actor has changed.
    #[inline(always)]
    fn renew_invalidated_alarms(&mut self, env: &mut Env) {
        while let Some(thread) = self.rank.shared.cores.pop_invalidated() {
            if self.sleeps[thread].is_asleep() {
                let shared = &self.rank.shared;
                let cores = shared.cores.owned_by(thread);
                let has_work = || self.rank.scheduler.threads[thread].may_have_work(shared, env);
                let alarm = self.sleeps[thread].invalidate(&cores.polled_before, cores, has_work, env);
                env.clock.agenda.set(self.rank.first_actor + thread, alarm);
            }
        }
    }

    /// Wakes the sleeping threads to which a change in the queues has given work.
    #[inline(always)]
    fn wake_for_new_work(&mut self, env: &mut Env) {
        let shared = &self.rank.shared;
        let version = shared.queues.version();
        if version == self.known_version {
            return;
        }
        self.known_version = version;
        if !shared.queues.has_work() {
            return;
        }
        for (thread, sleep) in self.sleeps.iter_mut().enumerate() {
            if sleep.skips_queues() && self.rank.scheduler.threads[thread].may_have_work(shared, env) {
                let alarm = sleep.wake_for_queues(shared.cores.owned_by(thread), env);
                env.clock.agenda.set(self.rank.first_actor + thread, alarm);
            }
        }
    }
}

impl<'a> Runtime<'a> for SimplerRuntime<'a> {
    /// Runs the actor at the present instant, and on until another's turn comes.
    fn wake(&mut self, actor: usize, env: &mut Env<'a>) -> Result<(), ProgramError> {
        loop {
            let is_thread = actor < self.sleeps.len();
            let next =
                if is_thread { self.run_thread(actor, env) } else { self.rank.run_orchestrator(env)? };
            self.wake_for_new_work(env);
            if !env.run_ahead(self.rank.first_actor + actor, next) {
                env.clock.agenda.set(self.rank.first_actor + actor, next);
                return Ok(());
            }
        }
    }

    fn on_complete(&mut self, token: Token, completion: Completion, env: &mut Env<'a>) {
        self.rank.on_complete(token, completion, env);
        self.renew_invalidated_alarms(env);
        self.wake_for_new_work(env);
    }

    fn is_done(&self) -> bool {
        self.rank.is_done()
    }

    fn blocked_on(&self, env: &Env<'a>) -> Diagnostic {
        self.rank.diagnose_hang(env)
    }

    fn backlog(&self) -> Option<&dyn Backlog> {
        Some(&self.rank.shared)
    }

    fn close(&mut self, env: &mut Env<'a>) {
        self.rank.close(env);
    }
}
