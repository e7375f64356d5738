//! mbarriers in use: who has done what in the current phase.

mod order;
mod stuck;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

use super::clock::{Epoch, VectorClock};
use super::ids::{BlockId, CoreId, ThreadId};
use super::mbarrier::{Mbarrier, Outcome};
use super::thread::Wait;
use super::threads::{Event, Threads};
use crate::context::Diagnostics;
use crate::engine::Time;
use crate::engine::slab::SideTable;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
use crate::workload::body::{Arrive, BarrierOp, Body, CompiledStep, Phase};
use order::{Obligation, PhaseOrder, Releases};

const ARRIVE_WITH_BYTES: &str = "arrive after the `expect_tx` in the same role, or use `arrive` with `bytes`";

#[derive(Default)]
struct Barrier<'p> {
    /// The barrier has no state before `init` and after `inval`.
    state: Option<Mbarrier>,
    /// In vector clocks, event n of this agent is the completion of n phases, and of the copies in them.
    agent: u32,
    /// The `init` step, unless the barrier was ready at the launch.
    initialised_by: Option<(Epoch, &'p CompiledStep)>,
    /// The most phases that any wait has seen complete.
    seen: u32,
    /// The join of the vector clocks of the last phase's arrivals, and of the steps that started its copies.
    completed: VectorClock,
    /// The steps that together completed each of the last two phases, unless a copy engine had a part.
    /// The index is the parity of the number of completed phases.
    completers: [Option<VectorClock>; 2],
    /// The last phase's arrivals, if they were all that it had, and all alike.
    releases: Option<Releases>,
    /// Each role's latest arrival, wait or `expect_tx`, which an `inval` must follow.
    uses: VectorClock,
    /// When the last phase's arrivals from other blocks have all got here.
    heard: Time,
    ledger: Ledger<'p>,
}

/// The current phase so far.
#[derive(Default)]
struct Ledger<'p> {
    expected: i64,
    /// The bytes of the copies that were started, the latest of them, and how many are in flight.
    promised: i64,
    copy: Option<&'p CompiledStep>,
    in_flight: u32,
    /// The roles that have arrived (true), or started copies (false).
    contributors: SmallVec<[(ThreadId, bool); 2]>,
    /// The roles that have seen the phase before complete.
    waiters: SmallVec<[ThreadId; 2]>,
    /// When its arrivals from other blocks will have got here.
    heard: Time,
    order: PhaseOrder<'p>,
}

impl Barrier<'_> {
    fn phase(&self) -> u32 {
        self.state.map_or(0, |state| state.phase)
    }
}

/// Adds to a small set.
fn include<T: Copy + PartialEq>(set: &mut SmallVec<[T; 2]>, item: T) {
    if !set.contains(&item) {
        set.push(item);
    }
}

/// One step's use of one barrier.
#[derive(Clone, Copy)]
pub(super) struct Use<'p> {
    role: ThreadId,
    core: CoreId,
    body: &'p Body,
    number: usize,
    step: &'p CompiledStep,
}

impl<'p> Use<'p> {
    pub fn new(role: ThreadId, number: usize, step: &'p CompiledStep, threads: &Threads<'p>) -> Use<'p> {
        Use { role, core: threads[role].core, body: threads.block_of(role).body, number, step }
    }

    /// The same use, of the barrier that another block of the cluster has.
    pub fn on(self, core: CoreId) -> Use<'p> {
        Use { core, ..self }
    }

    fn name(self) -> String {
        self.body.barrier_name(self.number)
    }

    /// Says whose barrier it is, if that is not the role's own block.
    fn owner(self, threads: &Threads) -> String {
        let is_own = self.core == threads[self.role].core;
        if is_own { String::new() } else { format!(" of block {}", threads.blocks[self.core.block].number) }
    }
}

/// The mbarriers of each running block, by part and number.
#[derive(Default)]
pub(super) struct Mbarriers<'p>(SideTable<BlockId, [Vec<Barrier<'p>>; 3]>);

impl<'p> Mbarriers<'p> {
    pub fn add_block(&mut self, block: BlockId) {
        self.0.insert(block, Default::default());
    }

    /// Makes the barriers of a core that starts.
    pub fn add_core(&mut self, core: CoreId, threads: &mut Threads<'p>) {
        let body = threads.blocks[core.block].body;
        let each = body.barriers.iter().flat_map(|barrier| barrier.row.numbers().map(|_| barrier.arrivals));
        let states = each.map(|arrivals| arrivals.and_then(|arrivals| Mbarrier::new(arrivals).ok()));
        let barriers =
            states.map(|state| Barrier { state, agent: threads.new_agents(1), ..Barrier::default() });
        self.0[core.block][core.part] = barriers.collect();
    }

    fn barrier(&mut self, at: Use) -> &mut Barrier<'p> {
        &mut self.0[at.core.block][at.core.part][at.number]
    }

    fn barrier_of(&self, at: Use) -> &Barrier<'p> {
        &self.0[at.core.block][at.core.part][at.number]
    }

    /// Keeps the current phase's waiters from going on before an arrival from another block gets here.
    pub fn delay(&mut self, at: Use, until: Time) {
        let heard = &mut self.barrier(at).ledger.heard;
        *heard = until.max(*heard);
    }

    /// The earliest time at which a waiter can know that the last phase is complete.
    pub fn heard(&self, at: Use) -> Time {
        self.barrier_of(at).heard
    }

    pub fn execute(
        &mut self,
        at: Use<'p>,
        operation: &BarrierOp,
        now: Time,
        threads: &mut Threads<'p>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), ProgramError> {
        let Use { role, number, step, .. } = at;
        let variables = threads.variables(role);
        match operation {
            BarrierOp::Init(arrivals) => self.init(at, arrivals.value(variables)?, threads, diagnostics),
            BarrierOp::Arrive(arrive) => self.arrive(at, arrive, threads, diagnostics)?,
            BarrierOp::ExpectTx(bytes) => {
                let bytes = bytes.value(variables)?;
                self.expect_tx(at, bytes, threads, diagnostics);
                if bytes > 0 {
                    self.check_bytes(at, threads, diagnostics);
                    self.note_expectation(at, bytes, threads);
                }
            }
            BarrierOp::CompleteTx(bytes) => {
                let bytes = bytes.value(variables)?;
                self.add_copy(at, bytes, false, threads, diagnostics);
                self.deliver(at, bytes, threads, diagnostics);
            }
            BarrierOp::Wait { phase, timeout, passed } => {
                let phase = match phase {
                    Phase::Parity(parity) => {
                        Phase::Parity(parity.within(variables, "`parity`", 0..=1)? as u32)
                    }
                    Phase::Token(token) => {
                        Phase::Token(token.within(variables, "`token`", 0..=u32::MAX.into())? as u32)
                    }
                };
                let deadline = now + timeout.as_ref().map_or(Ok(Time::NEVER), |time| time.time(variables))?;
                if timeout.is_some() {
                    threads.schedule(deadline, Event::Deadline(role));
                }
                self.check_initialised(at, false, threads, diagnostics);
                threads.block_on(role, Wait::Barrier { number, phase, deadline, passed: *passed }, step, now);
            }
            BarrierOp::Inval => self.inval(at, threads, diagnostics),
        }
        Ok(())
    }

    fn init(&mut self, at: Use<'p>, arrivals: i64, threads: &mut Threads<'p>, diagnostics: &mut Diagnostics) {
        match (self.barrier(at).state, Mbarrier::new(arrivals)) {
            (Some(_), _) => self.misuse(at, "it is live already; `inval` it first", threads, diagnostics),
            (None, Err(why)) => self.misuse(at, &why, threads, diagnostics),
            (None, Ok(state)) => {
                let (agent, initialised_by) =
                    (threads.new_agents(1), threads.tick(at.role).map(|epoch| (epoch, at.step)));
                *self.barrier(at) =
                    Barrier { state: Some(state), agent, initialised_by, ..Barrier::default() };
            }
        }
    }

    fn inval(&mut self, at: Use<'p>, threads: &mut Threads<'p>, diagnostics: &mut Diagnostics) {
        let is_awaited = self.barrier(at).ledger.in_flight > 0;
        self.apply(
            at,
            |_| {
                if is_awaited { Err("a copy has yet to complete on it".to_owned()) } else { Ok(false) }
            },
            threads,
            diagnostics,
        );
        self.check_initialised(at, false, threads, diagnostics);
        let uses = std::mem::take(self.barrier(at)).uses;
        if !threads[at.role].clock.covers_all(&uses) {
            let name = at.name();
            let message =
                format!("it ends the life of `{name}`, and on another schedule another role still uses it");
            let hazard = Diagnostic::error("uninitialised_barrier", message).with("barrier", name);
            threads.report(
                at.role,
                at.step,
                at.step,
                hazard.with("fix", "put a `sync` before `inval`"),
                diagnostics,
            );
        }
        threads.nudge(at.role, |wait| matches!(wait, Wait::Barrier { .. }));
    }

    fn arrive(
        &mut self,
        at: Use<'p>,
        arrive: &Arrive,
        threads: &mut Threads<'p>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), ProgramError> {
        let arrivals = arrive.arrivals.value(threads.variables(at.role))?;
        match &arrive.bytes {
            Some(bytes) => self.expect_tx(at, bytes.value(threads.variables(at.role))?, threads, diagnostics),
            None => self.check_initialised(at, false, threads, diagnostics),
        }
        let plain = arrive.is_plain().then_some(arrivals);
        if !plain.is_some_and(|arrivals| self.may_come_early(at, arrivals, threads)) {
            self.check_arrival(at, &threads[at.role].clock, threads, diagnostics);
        }
        if let Some(slot) = arrive.token {
            threads.lane(at.role).walker.variables[slot] = self.barrier(at).phase().into();
        }
        include(&mut self.barrier(at).ledger.contributors, (at.role, true));
        self.note_arrival(at, plain, threads);
        if arrive.no_complete {
            self.add_obligation(at, Obligation::NoComplete, threads);
        }
        self.apply(at, |state| state.arrive(arrivals, arrive.drop, arrive.no_complete), threads, diagnostics);
        Ok(())
    }

    /// Makes the arrival of a `tcgen05_commit`, whose products are done. It follows all that `known` covers.
    pub fn arrive_for_products(
        &mut self,
        at: Use<'p>,
        known: &VectorClock,
        threads: &mut Threads<'p>,
        diagnostics: &mut Diagnostics,
    ) {
        self.check_arrival(at, known, threads, diagnostics);
        let ledger = &mut self.barrier(at).ledger;
        include(&mut ledger.contributors, (at.role, true));
        ledger.order.add_asynchronous_arrival(known);
        self.apply(at, |state| state.arrive(1, false, false), threads, diagnostics);
    }

    fn expect_tx(
        &mut self,
        at: Use<'p>,
        bytes: i64,
        threads: &mut Threads<'p>,
        diagnostics: &mut Diagnostics,
    ) {
        self.check_initialised(at, false, threads, diagnostics);
        self.apply(at, |state| state.expect_tx(bytes), threads, diagnostics);
        let ledger = &mut self.barrier(at).ledger;
        ledger.expected = ledger.expected.saturating_add(bytes);
    }

    /// Notes a copy that will complete `bytes` on a barrier. Returns the event that stands for it.
    pub fn start_copy(
        &mut self,
        at: Use<'p>,
        bytes: i64,
        threads: &mut Threads<'p>,
        diagnostics: &mut Diagnostics,
    ) -> Epoch {
        self.add_copy(at, bytes, true, threads, diagnostics);
        let barrier = self.barrier(at);
        Epoch { agent: barrier.agent, count: barrier.phase() + 1 }
    }

    fn add_copy(
        &mut self,
        at: Use<'p>,
        bytes: i64,
        is_asynchronous: bool,
        threads: &mut Threads<'p>,
        diagnostics: &mut Diagnostics,
    ) {
        self.check_initialised(at, true, threads, diagnostics);
        self.apply(at, |_| Ok(false), threads, diagnostics);
        self.check_bytes(at, threads, diagnostics);
        self.note_copy(at, bytes, is_asynchronous, threads);
        let ledger = &mut self.barrier(at).ledger;
        (ledger.promised, ledger.copy) = (ledger.promised.saturating_add(bytes), Some(at.step));
        ledger.in_flight += 1;
        include(&mut ledger.contributors, (at.role, false));
    }

    /// Completes the bytes of a copy that has landed.
    pub fn deliver(
        &mut self,
        at: Use<'p>,
        bytes: i64,
        threads: &mut Threads<'p>,
        diagnostics: &mut Diagnostics,
    ) {
        let ledger = &mut self.barrier(at).ledger;
        ledger.in_flight = ledger.in_flight.saturating_sub(1);
        self.apply(at, |state| state.complete_tx(bytes), threads, diagnostics);
    }

    /// Makes one transition, and sees to what follows from it.
    fn apply(
        &mut self,
        at: Use<'p>,
        change: impl FnOnce(&mut Mbarrier) -> Outcome,
        threads: &mut Threads<'p>,
        diagnostics: &mut Diagnostics,
    ) {
        match self.barrier(at).state.as_mut().map(change) {
            None => self.misuse(at, "it is not initialised", threads, diagnostics),
            Some(Err(why)) => self.misuse(at, &why, threads, diagnostics),
            Some(Ok(true)) => self.complete_phase(at, threads, diagnostics),
            Some(Ok(false)) => {}
        }
    }

    fn complete_phase(&mut self, at: Use<'p>, threads: &mut Threads<'p>, diagnostics: &mut Diagnostics) {
        let phase = self.barrier(at).phase() - 1;
        if self.barrier(at).ledger.in_flight > 0 {
            let mismatch = self.mismatch(at, phase, "completes too early", threads);
            return threads.fail(at.role, at.step, mismatch, diagnostics);
        }
        if threads.checks {
            self.judge_phase(at, phase, threads, diagnostics);
        }
        let barrier = self.barrier(at);
        barrier.heard = barrier.ledger.heard;
        barrier.ledger = Ledger::default();
        threads.nudge_block(
            at.core.block,
            |wait| matches!(wait, Wait::Barrier { number, .. } if number == at.number),
        );
    }

    /// Whether a wait passes. The waiter is ordered only after the earliest phase that could have let it pass.
    pub fn test_phase(
        &mut self,
        at: Use<'p>,
        phase: Phase<u32>,
        threads: &mut Threads<'p>,
        diagnostics: &mut Diagnostics,
    ) -> bool {
        let (role, mut passes) = (at.role, false);
        self.apply(
            at,
            |state| state.test(phase).map(|complete| passes = complete).map(|()| false),
            threads,
            diagnostics,
        );
        if !passes {
            return false;
        }
        let barrier = self.barrier(at);
        let phases = barrier.phase();
        barrier.seen = phases;
        include(&mut barrier.ledger.waiters, role);
        if threads.checks
            && (matches!(phase, Phase::Token(_)) || self.check_parity(at, phases, threads, diagnostics))
        {
            let completed = self.barrier(at).completed.clone();
            threads[role].clock.join(&completed);
        }
        self.add_obligation(at, Obligation::Wait, threads);
        true
    }

    /// Every use must be ordered after `init`, and that of a copy engine after a proxy fence too.
    pub fn check_initialised(
        &mut self,
        at: Use<'p>,
        by_engine: bool,
        threads: &mut Threads<'p>,
        diagnostics: &mut Diagnostics,
    ) {
        if let Some(epoch) = threads.tick(at.role).filter(|_| !by_engine) {
            self.barrier(at).uses.raise(epoch);
        }
        let Some((epoch, init)) = self.barrier(at).initialised_by else { return };
        if !threads[at.role].clock.covers(Epoch { agent: epoch.agent + u32::from(by_engine), ..epoch }) {
            let name = at.name();
            let message = format!(
                "it uses `{name}`{}, and on another schedule would find it uninitialised",
                at.owner(threads)
            );
            let hazard = Diagnostic::error("uninitialised_barrier", message).with("barrier", name);
            let meeting = if at.core == threads[at.role].core { "sync" } else { "cluster_sync" };
            let fix = format!("follow `init` with a `fence` and a `{meeting}`");
            threads.report(at.role, at.step, init, hazard.with("fix", fix), diagnostics);
        }
    }

    fn misuse(&mut self, at: Use<'p>, why: &str, threads: &mut Threads<'p>, diagnostics: &mut Diagnostics) {
        let name = at.name();
        let message = format!("its `{}` on `{name}`{} is undefined: {why}", at.step.label, at.owner(threads));
        threads.fail(
            at.role,
            at.step,
            Diagnostic::error("barrier_misuse", message).with("barrier", name),
            diagnostics,
        );
    }
}
