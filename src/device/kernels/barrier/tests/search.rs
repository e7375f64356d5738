//! The reference: every interleaving of a small program, under the PTX rules for mbarriers.
//!
//! It shares nothing with the simulator, and knows no clocks.

use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Wait {
        barrier: usize,
        parity: u8,
    },
    /// With `bytes`, this is `arrive.expect_tx`.
    Arrive {
        barrier: usize,
        count: i16,
        bytes: i16,
        no_complete: bool,
    },
    Expect {
        barrier: usize,
        bytes: i16,
    },
    /// A TMA copy, which writes a slot at some time before it completes its bytes on the barrier.
    Load {
        barrier: usize,
        slot: usize,
    },
    Read(usize),
    Write(usize),
    /// A barrier among all the consumers.
    Sync,
}

#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    /// Each barrier's arrivals in a phase, and each slot's bytes.
    pub barriers: Vec<i16>,
    pub slots: Vec<i16>,
    pub threads: Vec<Vec<Op>>,
    /// The threads from this one on are the consumers.
    pub first_consumer: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Clean,
    Hang,
    Race,
    /// Too many arrivals, one before any wait has seen the last phase, or a `no_complete` that does.
    Undefined,
    ExitBeforeCopy,
    /// None of those, but a step falls in one phase on one schedule and in another on the next.
    /// Whichever phase it means, one of the two is wrong.
    EitherPhase,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Barrier {
    phase: u8,
    pending: i16,
    tx: i16,
    /// Whether a wait has passed since the last phase completed.
    is_seen: bool,
}

/// A thread, and the index of one of its steps.
type StepId = (u8, u8);

#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    next: Vec<u8>,
    barriers: Vec<Barrier>,
    /// The loads that have not completed, in order.
    flying: Vec<StepId>,
}

struct Search<'a> {
    pipeline: &'a Pipeline,
    phases: FxHashMap<StepId, u8>,
    is_ambiguous: bool,
}

pub fn verdict(pipeline: &Pipeline) -> Verdict {
    let fresh = |&pending: &i16| Barrier { phase: 0, pending, tx: 0, is_seen: true };
    let barriers = pipeline.barriers.iter().map(fresh).collect();
    let start = State { next: vec![0; pipeline.threads.len()], barriers, flying: Vec::new() };
    let mut search = Search { pipeline, phases: FxHashMap::default(), is_ambiguous: false };
    let (mut visited, mut stack) = (FxHashSet::default(), vec![start]);
    while let Some(state) = stack.pop() {
        match search.successors(&state) {
            Ok(states) => stack.extend(states.into_iter().filter(|state| visited.insert(state.clone()))),
            Err(error) => return error,
        }
    }
    if search.is_ambiguous { Verdict::EitherPhase } else { Verdict::Clean }
}

impl Search<'_> {
    fn op(&self, (thread, index): StepId) -> Option<Op> {
        self.pipeline.threads[usize::from(thread)].get(usize::from(index)).copied()
    }

    fn successors(&mut self, state: &State) -> Result<Vec<State>, Verdict> {
        let due: Vec<_> = (0..).zip(state.next.iter().copied()).filter(|&id| self.op(id).is_some()).collect();
        if due.is_empty() {
            return if state.flying.is_empty() { Ok(Vec::new()) } else { Err(Verdict::ExitBeforeCopy) };
        } else if self.has_race(due.iter().chain(&state.flying)) {
            return Err(Verdict::Race);
        }
        let mut states = Vec::new();
        for &id in &due {
            states.extend(self.step(state, id)?);
        }
        for (index, &id) in state.flying.iter().enumerate() {
            let Some(Op::Load { barrier, slot }) = self.op(id) else { unreachable!("only loads fly") };
            let mut landed = state.clone();
            landed.flying.remove(index);
            self.falls_in(id, &landed.barriers[barrier]);
            landed.barriers[barrier].tx -= self.pipeline.slots[slot];
            self.complete(&mut landed, barrier);
            states.push(landed);
        }
        if states.is_empty() { Err(Verdict::Hang) } else { Ok(states) }
    }

    /// Whether two of the steps that are due or under way use one slot, and not both to read it.
    fn has_race<'a>(&self, steps: impl Iterator<Item = &'a StepId>) -> bool {
        let mut uses = Vec::new();
        for &id in steps {
            let (slot, writes) = match self.op(id) {
                Some(Op::Read(slot)) => (slot, false),
                Some(Op::Write(slot) | Op::Load { slot, .. }) => (slot, true),
                _ => continue,
            };
            if uses.iter().any(|&(other, other_writes)| other == slot && (writes || other_writes)) {
                return true;
            }
            uses.push((slot, writes));
        }
        false
    }

    /// The state after a thread's next step, or none if that blocks.
    fn step(&mut self, before: &State, id: StepId) -> Result<Option<State>, Verdict> {
        let mut state = before.clone();
        state.next[usize::from(id.0)] += 1;
        match self.op(id).expect("it is due") {
            Op::Wait { barrier, parity } => {
                let barrier = &mut state.barriers[barrier];
                if barrier.phase % 2 == parity {
                    return Ok(None);
                }
                barrier.is_seen = true;
                self.falls_in(id, barrier);
            }
            Op::Arrive { barrier: number, count, bytes, no_complete } => {
                let barrier = &mut state.barriers[number];
                if !barrier.is_seen || count > barrier.pending {
                    return Err(Verdict::Undefined);
                }
                self.falls_in(id, barrier);
                barrier.tx += bytes;
                barrier.pending -= count;
                if self.complete(&mut state, number) && no_complete {
                    return Err(Verdict::Undefined);
                }
            }
            Op::Expect { barrier, bytes } => {
                self.falls_in(id, &state.barriers[barrier]);
                state.barriers[barrier].tx += bytes;
            }
            Op::Load { .. } => {
                state.flying.push(id);
                state.flying.sort_unstable();
            }
            Op::Read(_) | Op::Write(_) => {}
            Op::Sync => {
                for thread in self.pipeline.first_consumer..before.next.len() {
                    if self.op((thread as u8, before.next[thread])) != Some(Op::Sync) {
                        return Ok(None);
                    }
                    state.next[thread] = before.next[thread] + 1;
                }
            }
        }
        Ok(Some(state))
    }

    fn complete(&self, state: &mut State, number: usize) -> bool {
        let barrier = &mut state.barriers[number];
        let completes = barrier.pending == 0 && barrier.tx == 0;
        if completes {
            let pending = self.pipeline.barriers[number];
            *barrier = Barrier { phase: barrier.phase + 1, pending, tx: 0, is_seen: false };
        }
        completes
    }

    fn falls_in(&mut self, id: StepId, barrier: &Barrier) {
        self.is_ambiguous |= *self.phases.entry(id).or_insert(barrier.phase) != barrier.phase;
    }
}
