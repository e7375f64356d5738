//! Flags between the pipes of a core.

use std::collections::VecDeque;

use super::clock::{Epoch, VectorClock};
use super::ids::{BlockId, CoreId, ThreadId};
use super::order::Issue;
use super::thread::Wait;
use super::threads::{Blame, Threads};
use crate::context::{Diagnostics, Env};
use crate::engine::slab::SideTable;
use crate::engine::units::count;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
use crate::workload::body::Body;

/// No ring of slots needs nearly this many sets that no wait has taken.
const MAX_SETS: usize = 1 << 16;

/// The flags of each running block, by part and number.
#[derive(Default)]
pub(super) struct Flags<'p>(SideTable<BlockId, [Vec<Flag<'p>>; 3]>);

/// The nth wait takes the nth set, and then comes after all that preceded that set.
struct Flag<'p> {
    sets: VecDeque<VectorClock>,
    taken: u32,
    /// How many threads are blocked on the flag.
    waiters: u32,
    turns: Turns<'p>,
}

/// What a run with checks knows of a flag's sets and waits. The chip's flag is one bit, so a set is lost unless
/// a wait has taken the one before. Each set but the first is therefore judged against the previous wait, once
/// both have come.
#[derive(Default)]
struct Turns<'p> {
    starts_set: bool,
    last_set: Option<Issue<'p>>,
    /// At most one of these two has entries.
    unpaired_sets: VecDeque<Issue<'p>>,
    unpaired_waits: VecDeque<(Issue<'p>, Epoch)>,
}

/// Whether a flag belongs to a FIFO, and so crosses from one core to another.
pub(super) fn is_of_fifo(body: &Body, number: usize) -> bool {
    body.fifos.first().is_some_and(|fifo| number >= fifo.ready)
}

impl<'p> Flags<'p> {
    /// Makes the flags of all of a block's cores, since one core may set those of another that has not started.
    pub fn add_block(&mut self, block: BlockId, body: &Body) {
        let new = |set: bool| Flag {
            sets: set.then(VectorClock::default).into_iter().collect(),
            taken: 0,
            waiters: 0,
            turns: Turns { starts_set: set, ..Turns::default() },
        };
        let mut cores: [Vec<Flag>; 3] = Default::default();
        for part in body.parts.iter() {
            cores[part] =
                body.flags.iter().flat_map(|flag| flag.row.numbers().map(|_| new(flag.set))).collect();
        }
        self.0.insert(block, cores);
    }

    pub fn set(
        &mut self,
        id: ThreadId,
        (part, number): (usize, usize),
        issue: Issue<'p>,
        threads: &mut Threads<'p>,
        env: &mut Env,
    ) -> Result<(), ProgramError> {
        let thread = &threads[id];
        let Flag { sets, waiters, turns, .. } = &mut self.0[thread.core.block][part][number];
        if sets.len() >= MAX_SETS {
            let limit = count(MAX_SETS as u64);
            return Err(ProgramError::limit(
                issue.step.place,
                format!("this flag has had {limit} signals that no wait has taken"),
            ));
        }
        sets.push_back(thread.clock.clone());
        if is_judged(id, number, threads) && (turns.last_set.replace(issue).is_some() || turns.starts_set) {
            match turns.unpaired_waits.pop_front() {
                Some((wait, epoch)) if thread.clock.covers(epoch) || is_issued_before(wait, issue) => {}
                Some(_) => report_set_twice(issue, number, threads, &mut env.diagnostics),
                None => turns.unpaired_sets.push_back(issue),
            }
        }
        if *waiters > 0 {
            threads.nudge(id, |wait| wait == Wait::Flag { part, number });
        }
        Ok(())
    }

    /// Takes a flag if it is set, and otherwise blocks the thread on it.
    pub fn wait(
        &mut self,
        id: ThreadId,
        (part, number): (usize, usize),
        issue: Issue<'p>,
        threads: &mut Threads<'p>,
        env: &mut Env,
    ) {
        let flag = &mut self.0[threads[id].core.block][part][number];
        if is_judged(id, number, threads) {
            match flag.turns.unpaired_sets.pop_front() {
                Some(set) if is_issued_before(issue, set) => {}
                Some(set) => report_set_twice(set, number, threads, &mut env.diagnostics),
                None => flag.turns.unpaired_waits.extend(threads.tick(id).map(|epoch| (issue, epoch))),
            }
        }
        if !flag.take(&mut threads[id].clock) {
            flag.waiters += 1;
            threads.block_on(id, Wait::Flag { part, number }, issue.step, env.clock.now);
        }
    }

    /// Reports the sets that no wait has taken when a kernel ends on a core. A flag that starts set stands for a
    /// set before the kernel's loops and a wait after them, so it may end so too.
    pub fn end_core(&self, core: CoreId, threads: &Threads, diagnostics: &mut Diagnostics) {
        for (number, Flag { sets, turns, .. }) in self.0[core.block][core.part].iter().enumerate() {
            if let Some(&set) = turns.unpaired_sets.front() {
                report_set_twice(set, number, threads, diagnostics);
            } else if let Some(set) = turns.last_set.filter(|_| !sets.is_empty() && !turns.starts_set) {
                let name = threads.block_of(set.role).body.flag_name(number);
                let message = format!(
                    "it sets `{name}`, and the kernel ends with no wait for that; the flag stays set on the core, so the next kernel's first wait for it passes too early"
                );
                let fix = format!(
                    "add a `wait_flag` for `{name}` before the end, or leave out the last `set_flag`"
                );
                let finding = Diagnostic::error("flag_left_set", message).with("flag", name).with("fix", fix);
                threads.report(set.role, set.step, set.step, finding, diagnostics);
            }
        }
    }

    /// Takes the flag that a thread is blocked on, if it has been set. Returns how often it was taken before.
    pub fn end_wait(
        &mut self,
        id: ThreadId,
        part: usize,
        number: usize,
        threads: &mut Threads,
    ) -> Option<u32> {
        let thread = &mut threads[id];
        let flag = &mut self.0[thread.core.block][part][number];
        let is_taken = flag.take(&mut thread.clock);
        flag.waiters -= u32::from(is_taken);
        is_taken.then(|| flag.taken - 1)
    }

    /// Says why a wait for a flag never ends.
    pub fn explain(
        &self,
        id: ThreadId,
        part: usize,
        number: usize,
        threads: &Threads,
    ) -> (Blame, Diagnostic) {
        let block = threads.block_of(id);
        let (name, taken) =
            (block.body.flag_name(number), self.0[threads[id].core.block][part][number].taken);
        let (cause, fix) = if !is_of_fifo(block.body, number) {
            ("", "give each `wait_flag` a `set_flag` that does not depend on it, or start the flag `set`")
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
}

/// A FIFO's flags count, so only those between pipes are judged.
fn is_judged(id: ThreadId, number: usize, threads: &Threads) -> bool {
    threads.checks && !is_of_fifo(threads.block_of(id).body, number)
}

/// Real kernels set and wait for one flag in turn in a loop, with nothing else to hold the setting pipe back.
/// So a wait that the same role has issued is taken to be in time.
fn is_issued_before(wait: Issue, set: Issue) -> bool {
    wait.role == set.role && wait.serial < set.serial
}

fn report_set_twice(set: Issue, number: usize, threads: &Threads, diagnostics: &mut Diagnostics) {
    let name = threads.block_of(set.role).body.flag_name(number);
    let message = format!(
        "it sets `{name}` while that may still be set; a flag is one bit, so one signal can be lost, and a later wait then hangs"
    );
    let fix =
        format!("wait for `{name}` between its sets, or give it `stages` and set another stage each time");
    let finding = Diagnostic::error("flag_set_twice", message).with("flag", name).with("fix", fix);
    threads.report(set.role, set.step, set.step, finding, diagnostics);
}

impl Flag<'_> {
    fn take(&mut self, clock: &mut VectorClock) -> bool {
        let Some(set) = self.sets.pop_front() else { return false };
        self.taken += 1;
        clock.join(&set);
        true
    }
}
