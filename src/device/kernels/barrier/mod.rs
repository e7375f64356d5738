//! mbarriers in use: who has done what in the current phase.

mod order;
mod stuck;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

use super::clock::{Clock, Epoch};
use super::mbarrier::{Mbarrier, Outcome};
use super::thread::{Blocked, State, Wait};
use super::{Event, Machine, ThreadId};
use crate::context::Env;
use crate::engine::Time;
use crate::trace::Diagnostic;
use crate::workload::ProgramError;
use crate::workload::body::{Arrive, BarrierOp, Body, Phase, Step};
use order::{Duty, Order};

const ARRIVE_WITH_BYTES: &str = "arrive after the `expect_tx` in the same role, or use `arrive` with `bytes`";

#[derive(Default)]
pub(super) struct Barrier<'p> {
    /// None before `init` and after `inval`.
    state: Option<Mbarrier>,
    /// Its event number n is the completion of n phases, and of the copies in them.
    agent: u32,
    /// The `init` step, unless it was ready at the launch.
    born: Option<(Epoch, &'p Step)>,
    /// The most phases that any wait has seen complete.
    seen: u32,
    /// What the last phase's arrivals knew, and those who started its copies.
    completed: Clock,
    /// For the last two counts of phases, by parity: the steps that together completed the phase,
    /// unless a copy engine had a part.
    makers: [Option<Clock>; 2],
    /// Each role's latest arrival, wait or `expect_tx`, which an `inval` must follow.
    uses: Clock,
    ledger: Ledger<'p>,
}

/// The current phase so far.
#[derive(Default)]
struct Ledger<'p> {
    expected: i64,
    /// The bytes of the copies that were started, the latest of them, and how many still fly.
    promised: i64,
    copy: Option<&'p Step>,
    flying: u32,
    /// The roles that have arrived (true), or started copies (false).
    helpers: SmallVec<[(ThreadId, bool); 2]>,
    /// The roles that have seen the phase before complete.
    waiters: SmallVec<[ThreadId; 2]>,
    order: Order<'p>,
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
    pub role: ThreadId,
    pub number: usize,
    pub step: &'p Step,
}

impl<'p> Machine<'p> {
    /// One core's barriers.
    pub(super) fn new_barriers(&mut self, body: &Body) -> Vec<Barrier<'p>> {
        let each = body.barriers.iter().flat_map(|barrier| barrier.row.numbers().map(|_| barrier.arrivals));
        let states = each.map(|arrivals| arrivals.and_then(|arrivals| Mbarrier::new(arrivals).ok()));
        states.map(|state| Barrier { state, agent: self.new_agents(1), ..Barrier::default() }).collect()
    }

    fn barrier(&mut self, at: Use) -> &mut Barrier<'p> {
        &mut self.core_of(at.role).barriers[at.number]
    }

    fn barrier_of(&self, at: Use) -> &Barrier<'p> {
        &self.block_of(at.role).cores[self.threads[at.role].part].barriers[at.number]
    }

    fn barrier_name(&self, at: Use) -> String {
        self.block_of(at.role).body.barrier_name(at.number)
    }

    pub(super) fn on_barrier(
        &mut self,
        role: ThreadId,
        number: usize,
        operation: &BarrierOp,
        step: &'p Step,
        env: &mut Env<'p>,
    ) -> Result<(), ProgramError> {
        let (at, variables) = (Use { role, number, step }, self.variables(role));
        match operation {
            BarrierOp::Init(arrivals) => self.init(at, arrivals.value(variables)?, env),
            BarrierOp::Arrive(arrive) => self.arrive(at, arrive, env)?,
            BarrierOp::ExpectTx(bytes) => {
                let bytes = bytes.value(variables)?;
                self.expect_tx(at, bytes, env);
                if bytes > 0 {
                    self.check_bytes(at, env);
                    self.note_expectation(at, bytes);
                }
            }
            BarrierOp::CompleteTx(bytes) => {
                let bytes = bytes.value(variables)?;
                self.add_copy(at, bytes, false, env);
                self.deliver(at, bytes, env);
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
                let deadline =
                    env.clock.now + timeout.as_ref().map_or(Ok(Time::NEVER), |time| time.time(variables))?;
                if timeout.is_some() {
                    self.schedule(deadline, Event::Deadline(role));
                }
                self.check_birth(at, false, env);
                self.block_on(role, Wait::Barrier { number, phase, deadline, passed: *passed }, step, env);
            }
            BarrierOp::Inval => self.inval(at, env),
        }
        Ok(())
    }

    fn init(&mut self, at: Use<'p>, arrivals: i64, env: &mut Env<'p>) {
        match (self.barrier(at).state, Mbarrier::new(arrivals)) {
            (Some(_), _) => self.misuse(at, "it is live already; `inval` it first", env),
            (None, Err(why)) => self.misuse(at, &why, env),
            (None, Ok(state)) => {
                let (agent, born) = (self.new_agents(1), self.tick(at.role).map(|epoch| (epoch, at.step)));
                *self.barrier(at) = Barrier { state: Some(state), agent, born, ..Barrier::default() };
            }
        }
    }

    fn inval(&mut self, at: Use<'p>, env: &mut Env<'p>) {
        let is_awaited = self.barrier(at).ledger.flying > 0;
        self.apply(at, env, |_| {
            if is_awaited { Err("a copy has yet to complete on it".to_owned()) } else { Ok(false) }
        });
        self.check_birth(at, false, env);
        let uses = std::mem::take(self.barrier(at)).uses;
        if !uses.epochs().iter().all(|&epoch| self.threads[at.role].clock.covers(epoch)) {
            let name = self.barrier_name(at);
            let message =
                format!("it ends the life of `{name}`, and on another schedule another role still uses it");
            let hazard = Diagnostic::error("uninitialised_barrier", message).with("barrier", name);
            self.report(at.role, at.step, at.step, hazard.with("fix", "put a `sync` before `inval`"), env);
        }
        self.nudge(at.role, |wait| matches!(wait, Wait::Barrier { .. }));
    }

    /// Whether a thread is in a wait that gives up at this time.
    pub(super) fn has_deadline(&self, id: ThreadId, at: Time) -> bool {
        let state = self.threads.get(id).map(|thread| thread.state);
        matches!(state, Some(State::Blocked(Blocked { wait: Wait::Barrier { deadline, .. }, .. })) if deadline.min(Time::LIMIT + Time(1)) == at)
    }

    fn arrive(&mut self, at: Use<'p>, arrive: &Arrive, env: &mut Env<'p>) -> Result<(), ProgramError> {
        let arrivals = arrive.arrivals.value(self.variables(at.role))?;
        match &arrive.bytes {
            Some(bytes) => self.expect_tx(at, bytes.value(self.variables(at.role))?, env),
            None => self.check_birth(at, false, env),
        }
        self.check_arrival(at, env);
        if let Some(slot) = arrive.token {
            self.lane(at.role).walker.variables[slot] = self.barrier(at).phase().into();
        }
        include(&mut self.barrier(at).ledger.helpers, (at.role, true));
        self.note_arrival(at);
        if arrive.no_complete {
            self.add_duty(at, Duty::NoComplete);
        }
        self.apply(at, env, |state| state.arrive(arrivals, arrive.drop, arrive.no_complete));
        Ok(())
    }

    fn expect_tx(&mut self, at: Use<'p>, bytes: i64, env: &mut Env<'p>) {
        self.check_birth(at, false, env);
        self.apply(at, env, |state| state.expect_tx(bytes));
        let ledger = &mut self.barrier(at).ledger;
        ledger.expected = ledger.expected.saturating_add(bytes);
    }

    /// Notes a copy that will complete `bytes` on a barrier. Returns the event that stands for it.
    pub(super) fn promise(&mut self, at: Use<'p>, bytes: i64, env: &mut Env<'p>) -> Epoch {
        self.add_copy(at, bytes, true, env);
        let barrier = self.barrier(at);
        Epoch { agent: barrier.agent, count: barrier.phase() + 1 }
    }

    fn add_copy(&mut self, at: Use<'p>, bytes: i64, is_asynchronous: bool, env: &mut Env<'p>) {
        self.check_birth(at, true, env);
        self.apply(at, env, |_| Ok(false));
        self.check_bytes(at, env);
        self.note_copy(at, bytes, is_asynchronous);
        let ledger = &mut self.barrier(at).ledger;
        (ledger.promised, ledger.copy) = (ledger.promised.saturating_add(bytes), Some(at.step));
        ledger.flying += 1;
        include(&mut ledger.helpers, (at.role, false));
    }

    /// The promised copy has landed.
    pub(super) fn deliver(&mut self, at: Use<'p>, bytes: i64, env: &mut Env<'p>) {
        let ledger = &mut self.barrier(at).ledger;
        ledger.flying = ledger.flying.saturating_sub(1);
        self.apply(at, env, |state| state.complete_tx(bytes));
    }

    /// Makes one transition, and sees to what follows from it.
    fn apply(&mut self, at: Use<'p>, env: &mut Env<'p>, change: impl FnOnce(&mut Mbarrier) -> Outcome) {
        match self.barrier(at).state.as_mut().map(change) {
            None => self.misuse(at, "it is not initialised", env),
            Some(Err(why)) => self.misuse(at, &why, env),
            Some(Ok(true)) => self.flip(at, env),
            Some(Ok(false)) => {}
        }
    }

    fn flip(&mut self, at: Use<'p>, env: &mut Env<'p>) {
        let phase = self.barrier(at).phase() - 1;
        if self.barrier(at).ledger.flying > 0 {
            let mismatch = self.mismatch(at, phase, "completes too early", env);
            return self.fail(at.role, at.step, mismatch, env);
        }
        if self.checks {
            self.judge_phase(at, phase, env);
        }
        self.barrier(at).ledger = Ledger::default();
        self.nudge(at.role, |wait| matches!(wait, Wait::Barrier { number, .. } if number == at.number));
    }

    /// Whether a wait passes. The waiter learns only what it would at the earliest moment when it could.
    pub(super) fn test_phase(
        &mut self,
        role: ThreadId,
        number: usize,
        phase: Phase<u32>,
        step: &'p Step,
        env: &mut Env<'p>,
    ) -> bool {
        let (at, mut passes) = (Use { role, number, step }, false);
        self.apply(at, env, |state| state.test(phase).map(|complete| passes = complete).map(|()| false));
        if !passes {
            return false;
        }
        let barrier = self.barrier(at);
        let phases = barrier.phase();
        barrier.seen = phases;
        include(&mut barrier.ledger.waiters, role);
        if self.checks && (matches!(phase, Phase::Token(_)) || self.check_parity(at, phases, env)) {
            let completed = self.barrier(at).completed.clone();
            self.threads[role].clock.join(&completed);
        }
        self.add_duty(at, Duty::Wait);
        true
    }

    /// Every use must be ordered after `init`, and that of a copy engine after a proxy fence too.
    fn check_birth(&mut self, at: Use<'p>, by_engine: bool, env: &mut Env<'p>) {
        if let Some(epoch) = self.tick(at.role).filter(|_| !by_engine) {
            self.barrier(at).uses.raise(epoch);
        }
        let Some((epoch, init)) = self.barrier(at).born else { return };
        if !self.threads[at.role].clock.covers(Epoch { agent: epoch.agent + u32::from(by_engine), ..epoch }) {
            let name = self.barrier_name(at);
            let message = format!("it uses `{name}`, and on another schedule would find it uninitialised");
            let hazard = Diagnostic::error("uninitialised_barrier", message).with("barrier", name);
            self.report(
                at.role,
                at.step,
                init,
                hazard.with("fix", "follow `init` with a `fence` and a `sync`"),
                env,
            );
        }
    }

    fn misuse(&mut self, at: Use<'p>, why: &str, env: &mut Env<'p>) {
        let name = self.barrier_name(at);
        let message = format!("its `{}` on `{name}` is undefined: {why}", at.step.label);
        self.fail(at.role, at.step, Diagnostic::error("barrier_misuse", message).with("barrier", name), env);
    }
}
