//! Kernels that hang: who waits for what, and which wait is the cause of the others.

use rustc_hash::FxHashMap;
use serde_json::json;

use super::barrier::Use;
use super::ids::ThreadId;
use super::thread::{Blocked, Wait};
use super::threads::Blame;
use super::{Kernels, cluster};
use crate::context::{Diagnostics, Env};
use crate::engine::Time;
use crate::engine::units::counted;
use crate::io::SourceSpan;
use crate::trace::Diagnostic;

const MAX_HANGS: usize = 8;
/// This key says how many blocks a diagnostic stands for. Only a hang in a kernel has it.
const STUCK_BLOCKS: &str = "stuck_blocks";
const MAX_BYSTANDERS: usize = 4;

/// A thread that will never go on.
struct Stuck<'p> {
    id: ThreadId,
    blocked: Blocked<'p>,
    blame: Blame,
    why: Diagnostic,
}

impl<'p> Kernels<'p> {
    /// Gives a diagnostic for each step at which kernels hang, once nothing more can happen.
    pub fn stuck(&self, env: &Env<'p>) -> Vec<Diagnostic> {
        // The blocks of a cluster wait for one another, so they are diagnosed together.
        let firsts = self.threads.blocks.all().filter(|block| block.seat().rank == 0);
        let mut blocks: Vec<(_, Vec<_>)> = firsts
            .filter_map(|block| {
                Some((block.serial, self.threads.of_cluster(*block.threads.first()?).collect()))
            })
            .collect();
        blocks.sort_unstable_by_key(|block| block.0);
        let mut hangs: Vec<(SourceSpan, Blame, Diagnostic, u64)> = Vec::new();
        // Blocks that are stuck at the same steps have one diagnosis, and working it out is not cheap.
        let mut diagnoses: FxHashMap<Vec<Option<SourceSpan>>, Option<usize>> = FxHashMap::default();
        for (_, threads) in blocks {
            let steps = threads.iter().map(|&id| self.threads.blocked(id).map(|blocked| blocked.step.place));
            let diagnosis = *diagnoses.entry(steps.collect()).or_insert_with(|| {
                let mut waits: Vec<_> = threads.iter().filter_map(|&id| self.explain(id)).collect();
                let holders: FxHashMap<_, _> =
                    waits.iter().filter_map(|wait| Some((wait.id, self.holder(wait)?))).collect();
                let is_in_circle = |id: ThreadId| {
                    let chain = std::iter::successors(holders.get(&id), |holder| holders.get(holder));
                    chain.take(holders.len()).any(|&holder| holder == id)
                };
                waits.sort_by_cached_key(|wait| (wait.blame, !is_in_circle(wait.id), wait.blocked.since));
                let Stuck { id, blocked, blame, why } = waits.first()?;
                hangs.iter().position(|hang| hang.0 == blocked.step.place).or_else(|| {
                    let why = why.clone().reworded(|message| format!("{message}{}", self.bystanders(&waits)));
                    hangs.push((blocked.step.place, *blame, self.threads.located(*id, blocked.step, why), 0));
                    Some(hangs.len() - 1)
                })
            });
            if let Some(diagnosis) = diagnosis {
                let (place, .., blocks) = &mut hangs[diagnosis];
                let is_there = |&&id: &&ThreadId| {
                    self.threads.blocked(id).is_some_and(|blocked| blocked.step.place == *place)
                };
                let mut there: Vec<_> =
                    threads.iter().filter(is_there).map(|&id| self.threads[id].core.block).collect();
                there.dedup();
                *blocks += there.len() as u64;
            }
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
        let mut hangs: Vec<_> = hangs.into_iter().take(MAX_HANGS).map(tell).collect();
        // Blocks that hang keep their cores, so they are the cause of a cluster that finds none.
        if hangs.is_empty() {
            hangs.extend(cluster::incomplete(&self.threads));
        }
        self.with_missed_phases(env).unwrap_or(hangs)
    }

    /// The hangs as a second run with checks explains them, if a wait may have missed its phase.
    /// It takes clocks to tell that from a wait that skips phases on purpose.
    fn with_missed_phases(&self, env: &Env) -> Option<Vec<Diagnostic>> {
        let is_suspect = |id| {
            self.threads
                .blocked(id)
                .is_some_and(|blocked| self.mbarriers.may_have_missed(id, blocked.wait, &self.threads))
        };
        if self.threads.checks || !self.threads.ids().any(is_suspect) {
            return None;
        }
        let mut hangs = env.trials.run(env.model, true)?;
        hangs.retain(|found| json!(found).get(STUCK_BLOCKS).is_some());
        Some(hangs).filter(|hangs| !hangs.is_empty())
    }

    fn bystanders(&self, waits: &[Stuck]) -> String {
        let first = self.threads.actor(waits[0].id);
        let describe = |&Stuck { id, blocked, .. }: &Stuck| {
            format!(
                "{} waits for `{}`",
                self.threads.actor(id).beside(&first),
                self.threads.wait_name(id, blocked.wait)
            )
        };
        let others: Vec<_> = waits[1..].iter().take(MAX_BYSTANDERS).map(describe).collect();
        if others.is_empty() { String::new() } else { format!("; meanwhile {}", others.join(", ")) }
    }

    /// The blocked role that would end a wait on a barrier, if that wait is one of a chain.
    fn holder(&self, &Stuck { id, blocked, blame, .. }: &Stuck<'p>) -> Option<ThreadId> {
        match blocked.wait {
            _ if blame != Blame::Circle => None,
            Wait::Barrier { number, .. } => {
                self.mbarriers.supplier(Use::new(id, number, blocked.step, &self.threads), &self.threads)
            }
            Wait::Named(barrier) => self.named.latecomer(id, barrier, &self.threads),
            _ => None,
        }
    }

    /// Explains a wait, if the thread waits for something that another should do.
    fn explain(&self, id: ThreadId) -> Option<Stuck<'p>> {
        let (threads, blocked) = (&self.threads, self.threads.blocked(id)?);
        let (blame, why) = match blocked.wait {
            Wait::Barrier { number, .. } => {
                self.mbarriers.explain(Use::new(id, number, blocked.step, threads), blocked.wait, threads)
            }
            Wait::Sync(reach) => self.syncs.explain(id, reach, threads),
            Wait::Flag { part, number } => self.flags.explain(id, part, number, threads),
            Wait::Named(barrier) => self.named.explain(id, barrier, threads),
            Wait::Cluster(_) => self.clusters.explain(id, threads),
            Wait::Pipes(_) | Wait::Queue { .. } | Wait::Count { .. } | Wait::Products | Wait::Remote => {
                return None;
            }
        };
        Some(Stuck { id, blocked, blame, why })
    }

    /// Fails the run, because a wait has reached its deadline and has no variable to report that in.
    pub(super) fn time_out(
        &self,
        id: ThreadId,
        blocked: Blocked<'p>,
        now: Time,
        diagnostics: &mut Diagnostics,
    ) {
        let Some(Stuck { why, .. }) = self.explain(id).filter(|_| !diagnostics.is_halted()) else {
            return;
        };
        let message = format!("it gives up after {}: {}", now - blocked.since, why.message());
        let timeout = Diagnostic::error("barrier_timeout", message)
            .with("barrier", self.threads.wait_name(id, blocked.wait));
        self.threads.fail(id, blocked.step, timeout, diagnostics);
    }
}
