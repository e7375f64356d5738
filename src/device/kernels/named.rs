//! Named barriers: `bar.sync` and `bar.arrive`.
//!
//! Such a barrier only counts threads, and starts again once it has enough. It has no parity to tell one
//! round from the next, so each arrival must come after all those of the round before.

use smallvec::SmallVec;

use super::clock::{Epoch, VectorClock};
use super::ids::{BlockId, ThreadId};
use super::thread::Wait;
use super::threads::{Blame, Event, Threads};
use crate::context::{Diagnostics, Env};
use crate::engine::Time;
use crate::engine::slab::SideTable;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
use crate::workload::body::{CompiledStep, NamedBarrier, Operation, WARP};

const IDS: i64 = 16;

/// The barriers of each running block, up to the highest id that it has used.
#[derive(Default)]
pub(super) struct NamedBarriers<'p>(SideTable<BlockId, Vec<Barrier<'p>>>);

#[derive(Default)]
struct Barrier<'p> {
    /// The threads that complete this round, and those that have arrived.
    expected: u32,
    threads: u32,
    arrivals: SmallVec<[Arrival<'p>; 4]>,
    /// The arrivals of the round before.
    earlier: SmallVec<[Arrival<'p>; 4]>,
    /// The join of the vector clocks of this round's arrivals.
    known: VectorClock,
}

#[derive(Clone, Copy)]
struct Arrival<'p> {
    role: ThreadId,
    step: &'p CompiledStep,
    waits: bool,
    epoch: Option<Epoch>,
}

impl<'p> NamedBarriers<'p> {
    pub fn arrive(
        &mut self,
        role: ThreadId,
        operation: &NamedBarrier,
        step: &'p CompiledStep,
        threads: &mut Threads<'p>,
        env: &mut Env,
    ) -> Result<(), ProgramError> {
        let id = operation.id.within(threads.variables(role), "a named barrier's id", 0..=IDS - 1)? as usize;
        let most = threads.block_of(role).body.threads().into();
        let expected = operation.threads.within(
            threads.variables(role),
            "in this block, `threads`",
            WARP.into()..=most,
        )? as u32;
        let barriers = self.0.get_or_default(threads[role].core.block);
        barriers.resize_with(barriers.len().max(id + 1), Barrier::default);
        let (barrier, own) = (&mut barriers[id], threads.lane(role).role.threads);
        if let Some(why) = barrier.objection(expected, own) {
            let message = format!("its `{}` on named barrier {id} is undefined: {why}", step.label);
            let misuse = Diagnostic::error("barrier_misuse", message).with("barrier", id);
            let fix =
                "give all who meet at one id the same `threads`, which is the sum of their lanes' threads";
            threads.fail(role, step, misuse.with("fix", fix), &mut env.diagnostics);
            return Ok(());
        }
        let arrival = Arrival { role, step, waits: operation.waits, epoch: threads.tick(role) };
        barrier.judge(id, arrival, barrier.threads + own == expected, threads, &mut env.diagnostics);
        (barrier.expected, barrier.threads) = (expected, barrier.threads + own);
        barrier.arrivals.push(arrival);
        barrier.known.join(&threads[role].clock);
        if operation.waits {
            threads.block_on(role, Wait::Named(id), step, env.clock.now);
        }
        if barrier.threads == expected {
            let cost = env.model.sync.block.map_or(Time::ZERO, |cost| env.meter.pay(cost));
            barrier.complete(env.clock.now + threads[role].takes(cost), threads);
        }
        Ok(())
    }

    /// A blocked lane that has not arrived at the barrier where `role` waits, and would go on to.
    pub fn latecomer(&self, role: ThreadId, id: usize, threads: &Threads) -> Option<ThreadId> {
        let arrivals = &self.0[threads[role].core.block][id].arrivals;
        let comes = |operation: &Operation, variables: &[i64]| match operation {
            Operation::Named(other) => other.id.value(variables).is_ok_and(|other| other == id as i64),
            _ => false,
        };
        let mut lanes = threads.block_of(role).threads.iter().copied();
        lanes.find(|&other| arrivals.iter().all(|one| one.role != other) && threads.would_reach(other, comes))
    }

    /// Says why a barrier never completes.
    pub fn explain(&self, role: ThreadId, id: usize, threads: &Threads) -> (Blame, Diagnostic) {
        let Barrier { expected, threads: arrived, .. } = &self.0[threads[role].core.block][id];
        let (blame, cause, fix) = match self.latecomer(role, id, threads) {
            Some(late) => (
                Blame::Circle,
                format!(": {}", threads.held_up(role, late, "come")),
                "let one of these waits pass first: the lane that goes second starts with a `bar_arrive` for the other",
            ),
            None => (
                Blame::Begun,
                ", and no other lane has such a step left".to_owned(),
                "check the id and `threads`, and give every round all its arrivals",
            ),
        };
        let message =
            format!("it waits at named barrier {id}, which has {arrived} of {expected} threads{cause}");
        let hang =
            Diagnostic::error("sync_deadlock", message).with("barrier", id).with("expected", *expected);
        (blame, hang.with("observed", *arrived).with("fix", fix))
    }
}

impl<'p> Barrier<'p> {
    /// What makes it undefined for `arriving` threads to come and say that the round takes `expected`.
    fn objection(&self, expected: u32, arriving: u32) -> Option<String> {
        if !expected.is_multiple_of(WARP) {
            Some(format!("{expected} threads are not whole warps"))
        } else if self.threads > 0 && expected != self.expected {
            Some(format!(
                "it counts to {expected} threads, and an earlier arrival of this round to {}",
                self.expected
            ))
        } else {
            let total = self.threads + arriving;
            (total > expected)
                .then(|| format!("the barrier takes {expected} threads, and this lane's make {total}"))
        }
    }

    /// Reports an arrival that counts towards the wrong round, or that could.
    fn judge(
        &self,
        id: usize,
        new: Arrival<'p>,
        is_last: bool,
        threads: &Threads<'p>,
        diagnostics: &mut Diagnostics,
    ) {
        let is_unordered =
            |old: &&Arrival| old.epoch.is_some_and(|epoch| !threads[new.role].clock.covers(epoch));
        // A lane may make up a whole round with an arrival and a sync, as FlashAttention-3's first warpgroup does.
        let lets_itself_pass =
            is_last && new.waits && matches!(self.arrivals[..], [only] if only.role == new.role);
        let own = self.arrivals.iter().find(|old| old.role == new.role && !lets_itself_pass);
        let (old, what) = if let Some(old) = own {
            (old, "a second time before the barrier has completed".to_owned())
        } else if let Some(old) = self.earlier.iter().find(is_unordered) {
            let (other, place) = (threads.actor(old.role), threads.program.places.trail(old.step.place));
            (
                old,
                format!("and on another schedule takes the place of {other} in the round before, at {place}"),
            )
        } else {
            return;
        };
        let hazard = Diagnostic::error("barrier_overrun", format!("it arrives at named barrier {id} {what}"));
        let fix =
            "use another id for the next round, or first wait for something that follows this round's end";
        threads.report(
            new.role,
            new.step,
            old.step,
            hazard.with("barrier", id).with("fix", fix),
            diagnostics,
        );
    }

    fn complete(&mut self, end: Time, threads: &mut Threads) {
        let known = std::mem::take(&mut self.known);
        for waiter in self.arrivals.iter().filter(|arrival| arrival.waits) {
            threads[waiter.role].clock.join(&known);
            threads.schedule(end, Event::Wake(waiter.role));
        }
        (self.earlier, self.threads) = (std::mem::take(&mut self.arrivals), 0);
    }
}
