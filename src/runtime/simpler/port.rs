//! What the device and the event loop see of this runtime.

use super::SimplerRuntime;
use crate::context::Env;
use crate::context::commands::{Command, Completion, Launch, Token};
use crate::device::Backlog;
use crate::runtime::Runtime;
use crate::trace::Diagnostic;
use crate::workload::{ProgramError, TaskId};

/// Hands a block with a body to the device. Its token names the core and the task.
pub(super) fn launch(block: Launch, env: &mut Env) {
    let token = pack(block.core, block.task);
    env.command(Command::Launch(block), token);
}

/// A token holds the core in its top 24 bits, the task's ring in the next 8, and its number in the rest.
fn pack(core: u32, task: TaskId) -> Token {
    Token(u64::from(core) << 40 | (task.ring() as u64) << 32 | u64::from(task.local()))
}

fn unpack(Token(bits): Token) -> (u32, TaskId) {
    ((bits >> 40) as u32, TaskId::new(usize::from((bits >> 32) as u8), bits as u32))
}

impl SimplerRuntime<'_> {
    /// Turns launches that have no token yet into commands.
    fn flush_launches(env: &mut Env) {
        for block in std::mem::take(&mut env.launches) {
            launch(block, env);
        }
    }
}

impl<'a> Runtime<'a> for SimplerRuntime<'a> {
    #[inline(always)]
    fn wake(&mut self, actor: usize, env: &mut Env<'a>) -> Result<(), ProgramError> {
        SimplerRuntime::wake(self, actor, env)?;
        if !env.launches.is_empty() {
            Self::flush_launches(env);
        }
        Ok(())
    }

    fn on_complete(&mut self, token: Token, completion: Completion, env: &mut Env<'a>) {
        let (core, task) = unpack(token);
        match completion {
            Completion::Ended => self.kernel_ended(core, env),
            Completion::ConditionDeferred => self.register_condition(task, env),
            Completion::ConditionMet => self.condition_met(task, env),
        }
        Self::flush_launches(env);
    }

    fn is_done(&self) -> bool {
        SimplerRuntime::is_done(self)
    }

    fn blocked_on(&self, env: &Env<'a>) -> Diagnostic {
        self.diagnose_hang(env)
    }

    fn backlog(&self) -> Option<&dyn Backlog> {
        Some(self)
    }

    fn close(&mut self, env: &mut Env<'a>) {
        SimplerRuntime::close(self, env);
    }
}

impl Backlog for SimplerRuntime<'_> {
    fn unstarted(&self, task: TaskId, order: u32, blocks: u32) -> Vec<(u32, Option<usize>)> {
        SimplerRuntime::unstarted(self, task, order, blocks).into_iter().collect()
    }

    fn why_unstarted(&self, task: TaskId, env: &Env) -> String {
        SimplerRuntime::why_unstarted(self, task, env)
    }

    fn pending_slot_fix(&self, task: TaskId, env: &Env) -> Option<String> {
        SimplerRuntime::pending_slot_fix(self, task, env)
    }
}
