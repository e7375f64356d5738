//! The reference that skipped polling must equal: every poll and every pass is an event.
//!
//! It drives the same rank as the real runtime, and uses nothing of `sleep`. A run that hangs would
//! poll for ever, so it is only for programs that finish.

use super::policy::Policies;
use super::rank::Rank;
use crate::context::Env;
use crate::context::commands::{Completion, Token};
use crate::engine::Time;
use crate::error::Error;
use crate::runtime::Runtime;
use crate::trace::{Diagnostic, Layout};
use crate::workload::ProgramError;

pub(crate) struct NaiveRuntime<'a> {
    rank: Rank<'a>,
}

impl<'a> NaiveRuntime<'a> {
    pub fn for_all_ranks(first_actor: usize, layout: &Layout, env: &mut Env<'a>) -> Result<Vec<Self>, Error> {
        let ranks = Rank::all(first_actor, layout, &Policies::default(), env)?;
        for rank in &ranks {
            for thread in 0..rank.scheduler.threads.len() {
                env.clock.agenda.set(rank.first_actor + thread, rank.shared.schedulers_start);
            }
        }
        Ok(ranks.into_iter().map(|rank| NaiveRuntime { rank }).collect())
    }

    /// Takes a thread's steps of this instant. The thread exits once the rank is done and a pass finds it with no work.
    fn run_thread(&mut self, thread: usize, env: &mut Env) -> Time {
        loop {
            let rank = &mut self.rank;
            if rank.is_done()
                && rank.scheduler.threads[thread].is_polling()
                && !rank.scheduler.threads[thread].pass.has_progressed
                && rank.shared.queues.unwired.is_empty()
                && rank.shared.holds[thread].is_empty()
            {
                return Time::NEVER;
            }
            let mut cost = rank.scheduler.threads[thread].step(&mut rank.shared, &*rank.build, env);
            if rank.scheduler.threads[thread].is_at_barrier() {
                cost = rank.scheduler.meet(thread, &mut rank.shared, env);
            }
            let next = env.clock.now + cost;
            if next > env.clock.now {
                return next;
            }
        }
    }
}

impl<'a> Runtime<'a> for NaiveRuntime<'a> {
    fn wake(&mut self, actor: usize, env: &mut Env<'a>) -> Result<(), ProgramError> {
        let is_thread = actor < self.rank.scheduler.threads.len();
        let next = if is_thread { self.run_thread(actor, env) } else { self.rank.run_orchestrator(env)? };
        env.clock.agenda.set(self.rank.first_actor + actor, next);
        Ok(())
    }

    fn on_complete(&mut self, token: Token, completion: Completion, env: &mut Env<'a>) {
        self.rank.on_complete(token, completion, env);
    }

    fn is_done(&self) -> bool {
        self.rank.is_done()
    }

    fn blocked_on(&self, env: &Env<'a>) -> Diagnostic {
        self.rank.diagnose_hang(env)
    }

    fn close(&mut self, env: &mut Env<'a>) {
        self.rank.close(env);
    }
}
