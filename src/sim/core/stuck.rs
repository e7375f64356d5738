//! Kernels that hang: who waits for what, and which wait is the cause of the others.

use super::barrier::Use;
use super::thread::{Blocked, State, Wait};
use super::{Machine, ThreadId};
use crate::engine::units::counted;
use crate::io::Place;
use crate::sim::world::Env;
use crate::trace::Diagnostic;

const MAX_HANGS: usize = 8;
const MAX_BYSTANDERS: usize = 4;

impl<'p> Machine<'p> {
    /// Once nothing more can happen: a diagnostic for each step at which kernels hang.
    pub(in crate::sim) fn stuck(&mut self, env: &Env<'p>) -> Vec<Diagnostic> {
        let mut blocks: Vec<_> =
            self.blocks.values().map(|block| (block.serial, block.threads.clone())).collect();
        blocks.sort_unstable_by_key(|block| block.0);
        let mut hangs: Vec<(Place, Diagnostic, u64)> = Vec::new();
        for (_, threads) in blocks {
            let mut waits: Vec<_> = threads.iter().filter_map(|&id| self.explain(id, env)).collect();
            // A wrong byte count or a half-made phase is a cause; the other waits follow from it.
            waits.sort_by_key(|(id, blocked, why)| {
                (why.kind() != "tx_mismatch", !self.is_begun(*id, blocked.wait), blocked.since)
            });
            let Some((id, blocked, why)) = waits.first().cloned() else { continue };
            match hangs.iter().position(|hang| hang.0 == blocked.step.place) {
                Some(known) => hangs[known].2 += 1,
                None if hangs.len() < MAX_HANGS => {
                    let why = why.reworded(|message| format!("{message}{}", self.bystanders(&waits)));
                    hangs.push((blocked.step.place, self.located(id, blocked.step, why, env), 0));
                }
                None => {}
            }
        }
        let tell = |(_, hang, others): (_, Diagnostic, u64)| match others {
            0 => hang,
            _ => hang.reworded(|message| {
                format!("{message}; {} hang at the same step", counted(others + 1, "block"))
            }),
        };
        hangs.into_iter().map(tell).collect()
    }

    fn bystanders(&self, waits: &[(ThreadId, Blocked, Diagnostic)]) -> String {
        let first = self.actor(waits[0].0);
        let others = waits[1..].iter().take(MAX_BYSTANDERS);
        let others: Vec<_> = others
            .map(|(id, blocked, _)| {
                format!(
                    "{} waits for `{}`",
                    self.actor(*id).beside(&first),
                    self.wait_name(*id, blocked.wait)
                )
            })
            .collect();
        match waits[0].1.wait {
            _ if !others.is_empty() => format!("; meanwhile {}", others.join(", ")),
            Wait::Barrier { .. } if waits[0].2.kind() == "missing_arrival" => {
                ", and no role is left to arrive".to_owned()
            }
            _ => String::new(),
        }
    }

    /// None unless the thread waits for something that another should do.
    fn explain(&mut self, id: ThreadId, env: &Env) -> Option<(ThreadId, Blocked<'p>, Diagnostic)> {
        let State::Blocked(blocked) = self.threads[id].state else { return None };
        let why = match blocked.wait {
            Wait::Barrier { number, .. } => {
                self.explain_barrier(Use { role: id, number, step: blocked.step }, env)
            }
            Wait::Meeting(reach) => self.explain_meeting(id, reach, env),
            Wait::Flag { part, number } => {
                let (block, name) = (self.block_of(id), self.wait_name(id, blocked.wait));
                let taken = block.cores[part].flags[number].taken;
                let fix = match block.body.fifos.first() {
                    Some(fifo) if number >= fifo.ready => {
                        "give each `pop` a `push` and a `free`, on every core"
                    }
                    _ => {
                        "give each `wait_flag` a `set_flag` that does not depend on it, or start the flag `set`"
                    }
                };
                let message = format!(
                    "it waits for `{name}`, which needs signal number {} and has had {taken}",
                    taken + 1
                );
                let hang = Diagnostic::error("flag_deadlock", message).with("flag", name);
                hang.with("expected", taken + 1).with("observed", taken).with("fix", fix)
            }
            Wait::Pipes(_) | Wait::Queue(_) | Wait::Count { .. } | Wait::Remote => return None,
        };
        Some((id, blocked, why))
    }

    /// A wait with nowhere else to go has reached its deadline.
    pub(super) fn time_out(&mut self, id: ThreadId, blocked: Blocked<'p>, env: &mut Env<'p>) {
        let Some((.., why)) = self.explain(id, env).filter(|_| !env.is_halted()) else { return };
        let message = format!("it gives up after {}: {}", env.now - blocked.since, why.message());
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
