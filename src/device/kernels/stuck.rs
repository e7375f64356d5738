//! Kernels that hang: who waits for what, and which wait is the cause of the others.

use rustc_hash::FxHashMap;
use serde_json::json;

use super::barrier::Use;
use super::thread::{Blocked, State, Wait};
use super::{Machine, ThreadId};
use crate::context::Env;
use crate::engine::units::counted;
use crate::io::SourceSpan;
use crate::trace::Diagnostic;
use crate::workload::body::Operation;

const MAX_HANGS: usize = 8;
/// The key that only a hang in a kernel has: how many blocks it stands for.
const STUCK_BLOCKS: &str = "stuck_blocks";
const MAX_BYSTANDERS: usize = 4;
/// How many of a blocked role's further steps are looked through for what another waits for.
const MAX_STEPS_AHEAD: usize = 1 << 16;

/// How directly a wait shows the cause of a hang, the most direct first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Blame {
    /// A number is wrong: of bytes, of phases or of blocks.
    Count,
    /// Its phase has had some of its arrivals, and nobody is left to make the rest.
    Begun,
    /// Nobody is left to do what it waits for.
    Orphan,
    /// Whoever would do that is itself blocked.
    Circle,
    /// It is at a `sync`, which is right in itself, and another lane is blocked on its way there.
    Bystander,
}

/// A thread that will never go on.
struct Stuck<'p> {
    id: ThreadId,
    blocked: Blocked<'p>,
    blame: Blame,
    why: Diagnostic,
}

impl<'p> Machine<'p> {
    /// Once nothing more can happen: a diagnostic for each step at which kernels hang.
    pub(in crate::device) fn stuck(&mut self, env: &Env<'p>) -> Vec<Diagnostic> {
        let mut blocks: Vec<_> =
            self.blocks.values().map(|block| (block.serial, block.threads.clone())).collect();
        blocks.sort_unstable_by_key(|block| block.0);
        let mut hangs: Vec<(SourceSpan, Blame, Diagnostic, u64)> = Vec::new();
        // Blocks that are stuck at the same steps have one story, and working it out is not cheap.
        let mut stories: FxHashMap<Vec<Option<SourceSpan>>, Option<usize>> = FxHashMap::default();
        for (_, threads) in blocks {
            let steps = threads.iter().map(|&id| self.blocked(id).map(|blocked| blocked.step.place));
            let story = *stories.entry(steps.collect()).or_insert_with(|| {
                let mut waits: Vec<_> = threads.iter().filter_map(|&id| self.explain(id, env)).collect();
                waits.sort_by_key(|wait| (wait.blame, wait.blocked.since));
                let Stuck { id, blocked, blame, why } = waits.first()?;
                hangs.iter().position(|hang| hang.0 == blocked.step.place).or_else(|| {
                    let why = why.clone().reworded(|message| format!("{message}{}", self.bystanders(&waits)));
                    hangs.push((blocked.step.place, *blame, self.located(*id, blocked.step, why, env), 0));
                    Some(hangs.len() - 1)
                })
            });
            story.into_iter().for_each(|story| hangs[story].3 += 1);
        }
        hangs.sort_by_key(|hang| hang.1);
        let tell = |(.., hang, blocks): (_, _, Diagnostic, u64)| {
            let others = if blocks > 1 {
                format!("; {} hang at the same step", counted(blocks, "block"))
            } else {
                String::new()
            };
            hang.reworded(|message| format!("{message}{others}")).with(STUCK_BLOCKS, blocks)
        };
        let hangs = hangs.into_iter().take(MAX_HANGS).map(tell).collect();
        self.with_missed_phases(env).unwrap_or(hangs)
    }

    /// The hangs as a second run with checks explains them, if a wait may have missed its phase.
    /// It takes clocks to tell that from a wait that skips phases on purpose.
    fn with_missed_phases(&self, env: &Env) -> Option<Vec<Diagnostic>> {
        let is_suspect = |id| self.blocked(id).is_some_and(|blocked| self.may_have_missed(id, blocked.wait));
        if self.checks || !self.threads.keys().any(is_suspect) {
            return None;
        }
        let mut hangs = env.trials.run(env.model, true)?;
        hangs.retain(|found| json!(found).get(STUCK_BLOCKS).is_some());
        Some(hangs).filter(|hangs| !hangs.is_empty())
    }

    fn blocked(&self, id: ThreadId) -> Option<Blocked<'p>> {
        match self.threads[id].state {
            State::Blocked(blocked) => Some(blocked),
            _ => None,
        }
    }

    /// Whether a role is blocked, and would otherwise go on to a step that is `wanted`.
    pub(super) fn would_reach(&self, id: ThreadId, wanted: impl Fn(&Operation, &[i64]) -> bool) -> bool {
        let Some(lane) = self.blocked(id).and(self.threads[id].lane.as_ref()) else { return false };
        let mut walker = lane.walker.clone();
        for _ in 0..MAX_STEPS_AHEAD {
            let Ok(Some(step)) = walker.next(&lane.role.code) else { return false };
            walker.worked();
            if wanted(&step.operation, &walker.variables) {
                return true;
            }
        }
        false
    }

    /// Tells `id` where `other` is blocked on its way to do a `deed`.
    pub(super) fn held_up(&self, id: ThreadId, other: ThreadId, deed: &str, env: &Env) -> String {
        let step = self.blocked(other).expect("only a blocked role is held up").step;
        if id == other {
            return format!("it would {deed} only after this wait");
        }
        let (name, place) = (self.actor(other).beside(&self.actor(id)), env.program.places.trail(step.place));
        format!("{name} would {deed}, but is itself blocked in `{}`, at {place}", step.label)
    }

    fn bystanders(&self, waits: &[Stuck]) -> String {
        let first = self.actor(waits[0].id);
        let describe = |&Stuck { id, blocked, .. }: &Stuck| {
            format!("{} waits for `{}`", self.actor(id).beside(&first), self.wait_name(id, blocked.wait))
        };
        let others: Vec<_> = waits[1..].iter().take(MAX_BYSTANDERS).map(describe).collect();
        if others.is_empty() { String::new() } else { format!("; meanwhile {}", others.join(", ")) }
    }

    /// None unless the thread waits for something that another should do.
    fn explain(&mut self, id: ThreadId, env: &Env) -> Option<Stuck<'p>> {
        let blocked = self.blocked(id)?;
        let (blame, why) = match blocked.wait {
            Wait::Barrier { number, .. } => {
                self.explain_barrier(Use { role: id, number, step: blocked.step }, blocked.wait, env)
            }
            Wait::Meeting(reach) => self.explain_meeting(id, reach, env),
            Wait::Flag { part, number } => {
                let (block, name) = (self.block_of(id), self.wait_name(id, blocked.wait));
                let taken = block.cores[part].flags[number].taken;
                let is_fifo = block.body.fifos.first().is_some_and(|fifo| number >= fifo.ready);
                let (cause, fix) = if !is_fifo {
                    (
                        "",
                        "give each `wait_flag` a `set_flag` that does not depend on it, or start the flag `set`",
                    )
                } else if block.is_launched() {
                    ("", "give each `pop` a `push` and a `free`, on every core")
                } else {
                    (
                        ": another core of its block cannot start it, being held by an earlier block",
                        "mend what that block waits for",
                    )
                };
                let message = format!(
                    "it waits for `{name}`, which needs signal number {} and has had {taken}{cause}",
                    taken + 1
                );
                let hang = Diagnostic::error("flag_deadlock", message).with("flag", name);
                (Blame::Circle, hang.with("expected", taken + 1).with("observed", taken).with("fix", fix))
            }
            Wait::Pipes(_) | Wait::Queue(_) | Wait::Count { .. } | Wait::Remote => return None,
        };
        Some(Stuck { id, blocked, blame, why })
    }

    /// A wait with nowhere else to go has reached its deadline.
    pub(super) fn time_out(&mut self, id: ThreadId, blocked: Blocked<'p>, env: &mut Env<'p>) {
        let Some(Stuck { why, .. }) = self.explain(id, env).filter(|_| !env.diagnostics.is_halted()) else {
            return;
        };
        let message = format!("it gives up after {}: {}", env.clock.now - blocked.since, why.message());
        let timeout =
            Diagnostic::error("barrier_timeout", message).with("barrier", self.wait_name(id, blocked.wait));
        self.fail(id, blocked.step, timeout, env);
    }

    /// What a swimlane or a message calls the thing that is waited for.
    pub(super) fn wait_name(&self, id: ThreadId, wait: Wait) -> String {
        let body = self.block_of(id).body;
        match wait {
            Wait::Flag { number, .. } => body.flag_name(number),
            Wait::Barrier { number, .. } => body.barrier_name(number),
            Wait::Count { counter, .. } => body.counters[counter].clone(),
            Wait::Pipes(_) | Wait::Queue(_) => "pipes".to_owned(),
            Wait::Remote => "another rank".to_owned(),
            Wait::Meeting(_) => "sync".to_owned(),
        }
    }
}
