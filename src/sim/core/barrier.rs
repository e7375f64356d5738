//! mbarriers in use: who has done what in the current phase, and whether only luck made it work.

use super::clock::{Clock, Epoch};
use super::mbarrier::{Mbarrier, Outcome};
use super::thread::{Blocked, State, Wait};
use super::{Event, Machine, ThreadId};
use crate::engine::Time;
use crate::engine::units::{count, counted};
use crate::scenario::Fault;
use crate::scenario::body::{Arrive, BarrierOp, Body, Phase, Step};
use crate::sim::world::Env;
use crate::trace::Diagnostic;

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
    /// What the last phase's arrivals knew.
    completed: Clock,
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
    /// What its arrivals knew, and what those who started its copies knew.
    arrivals: Clock,
    issuers: Clock,
    /// Waits for the phase before, and `expect_tx` steps. Each must come before this one completes.
    duties: Vec<(Epoch, &'p Step, Duty)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Duty {
    Wait,
    Expect,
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
    ) -> Result<(), Fault> {
        let (at, variables) = (Use { role, number, step }, self.variables(role));
        match operation {
            BarrierOp::Init(arrivals) => self.init(at, arrivals.value(variables)?, env),
            BarrierOp::Arrive(arrive) => self.arrive(at, arrive, env)?,
            BarrierOp::ExpectTx(bytes) => {
                self.expect_tx(at, bytes.value(variables)?, env);
                self.add_duty(at, Duty::Expect);
            }
            BarrierOp::CompleteTx(bytes) => {
                let bytes = bytes.value(variables)?;
                self.promise(at, bytes, env);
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
                    env.now + timeout.as_ref().map_or(Ok(Time::NEVER), |time| time.time(variables))?;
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

    fn arrive(&mut self, at: Use<'p>, arrive: &Arrive, env: &mut Env<'p>) -> Result<(), Fault> {
        let arrivals = arrive.arrivals.value(self.variables(at.role))?;
        match &arrive.bytes {
            Some(bytes) => self.expect_tx(at, bytes.value(self.variables(at.role))?, env),
            None => self.check_birth(at, false, env),
        }
        let phase = self.check_turn(at, env);
        if let Some(slot) = arrive.token {
            self.lane(at.role).walker.variables[slot] = phase.into();
        }
        let clock = self.threads[at.role].clock.clone();
        self.barrier(at).ledger.arrivals.join(&clock);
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
        self.check_birth(at, true, env);
        self.apply(at, env, |_| Ok(false));
        let (phase, clock) = (self.check_turn(at, env), self.threads[at.role].clock.clone());
        let Barrier { agent, ledger, .. } = self.barrier(at);
        (ledger.promised, ledger.copy) = (ledger.promised.saturating_add(bytes), Some(at.step));
        ledger.flying += 1;
        ledger.issuers.join(&clock);
        Epoch { agent: *agent, count: phase + 1 }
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
        let barrier = self.barrier(at);
        let (agent, phases) = (barrier.agent, barrier.state.map_or(1, |state| state.phase));
        if barrier.ledger.flying > 0 {
            let mismatch = self.mismatch(at, phases - 1, "completes too early", env);
            return self.fail(at.role, at.step, mismatch, env);
        }
        let Ledger { mut arrivals, issuers, duties, .. } = std::mem::take(&mut barrier.ledger);
        for (epoch, step, duty) in duties {
            if !arrivals.covers(epoch) && (duty == Duty::Expect || !issuers.covers(epoch)) {
                self.report_duty(at, step, duty, phases - 1, env);
            }
        }
        if self.checks {
            arrivals.raise(Epoch { agent, count: phases });
            self.barrier(at).completed = arrivals;
        }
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
        let barrier = self.barrier(at);
        let (agent, Some(Mbarrier { phase: phases, .. })) = (barrier.agent, barrier.state.filter(|_| passes))
        else {
            return false;
        };
        barrier.seen = phases;
        let (completed, known) = (barrier.completed.clone(), self.threads[role].clock.get(agent));
        if self.checks && matches!(phase, Phase::Parity(_)) && phases - known >= 2 {
            let (name, stale) = (self.barrier_name(at), phases - 2);
            let message = format!(
                "its wait on `{name}` passes in phase {phases}, but nothing keeps it from passing in phase {stale}, which has the same parity"
            );
            let hazard = Diagnostic::error("parity_alias", message).with("barrier", name);
            self.report(
                role,
                step,
                step,
                hazard.with("fix", "wait for every phase in turn, toggling the parity each time"),
                env,
            );
        } else {
            self.threads[role].clock.join(&completed);
        }
        self.add_duty(at, Duty::Wait);
        true
    }

    fn add_duty(&mut self, at: Use<'p>, duty: Duty) {
        if let Some(epoch) = self.tick(at.role) {
            let duties = &mut self.barrier(at).ledger.duties;
            duties.retain(|other| other.0.agent != epoch.agent || other.2 != duty);
            duties.push((epoch, at.step, duty));
        }
    }

    fn report_duty(&mut self, at: Use<'p>, step: &'p Step, duty: Duty, phase: u32, env: &mut Env<'p>) {
        let name = self.barrier_name(at);
        let (kind, risk, fix) = match duty {
            Duty::Wait => (
                "parity_alias",
                "a wait that passes only until then, so on another schedule that wait blocks",
                "take the parity from the barrier's own number of uses, and let its waiters signal before it is used again",
            ),
            Duty::Expect => (
                "unordered_expect_tx",
                "an `expect_tx`, so on another schedule it completes with no data",
                "arrive after the `expect_tx` in the same role, or use `arrive` with `bytes`",
            ),
        };
        let message = format!("it can complete phase {phase} of `{name}` before {risk}");
        let hazard =
            Diagnostic::error(kind, message).with("barrier", name).with("phase", phase).with("fix", fix);
        self.report(at.role, step, step, hazard, env);
    }

    /// A phase may be used only once a wait has seen the one before it complete. Returns the phase.
    fn check_turn(&mut self, at: Use<'p>, env: &mut Env<'p>) -> u32 {
        let &mut Barrier { state, agent, seen, .. } = self.barrier(at);
        let phase = state.map_or(0, |state| state.phase);
        if phase > if self.checks { self.threads[at.role].clock.get(agent) } else { seen } {
            let (name, before) = (self.barrier_name(at), phase - 1);
            let message = format!(
                "it uses phase {phase} of `{name}`, and no wait is sure to have seen phase {before} complete by then"
            );
            let fix = format!(
                "wait first until `{name}`'s waiter says that it is done, as on a ring's `empty` barrier"
            );
            let hazard =
                Diagnostic::error("early_arrival", message).with("barrier", name).with("phase", phase);
            self.report(at.role, at.step, at.step, hazard.with("fix", fix), env);
        }
        phase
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

    fn mismatch(&mut self, at: Use<'p>, phase: u32, result: &str, env: &Env) -> Diagnostic {
        let name = self.barrier_name(at);
        let Ledger { expected, promised, copy, .. } = self.barrier(at).ledger;
        let last = copy.map_or(String::new(), |copy| {
            format!(" (the last is `{}`, at {})", copy.label, env.program.places.trail(copy.place))
        });
        let (wanted, given) = (count(expected as u64), count(promised as u64));
        let message = format!(
            "phase {phase} of `{name}` {result}: it expects {wanted} bytes, and its copies deliver {given}{last}"
        );
        let fix = match copy {
            Some(_) => format!("expect {promised} bytes before the phase's last arrival, or copy {expected}"),
            None => format!("start the copies that complete on `{name}` before waiting for it"),
        };
        let diagnostic = Diagnostic::error("tx_mismatch", message).with("barrier", name).with("phase", phase);
        diagnostic.with("expected", expected).with("observed", promised).with("fix", fix)
    }

    /// Whether a thread waits for a phase that already expects bytes or has had arrivals.
    pub(super) fn is_begun(&self, id: ThreadId, wait: Wait) -> bool {
        let Wait::Barrier { number, .. } = wait else { return false };
        let barrier = &self.block_of(id).cores[self.threads[id].part].barriers[number];
        barrier.ledger.expected > 0 || barrier.state.is_some_and(|state| state.pending < state.expected)
    }

    /// Why a wait on a barrier has not passed.
    pub(super) fn explain_barrier(&mut self, at: Use<'p>, env: &Env) -> Diagnostic {
        let name = self.barrier_name(at);
        let Barrier { state, ledger, .. } = self.barrier(at);
        let Mbarrier { phase, expected, pending, tx } =
            state.expect("a wait on a dead barrier fails at once");
        if pending == 0 && ledger.expected != ledger.promised {
            return self.mismatch(at, phase, "never completes", env);
        }
        let arrivals = counted(pending as u64, "arrival");
        let message = format!(
            "it waits for phase {phase} of `{name}`, which has {tx} bytes and {arrivals} outstanding"
        );
        let fix = match ledger.expected {
            1.. if pending == expected => "`expect_tx` does not arrive: use `arrive` with `bytes`".to_owned(),
            _ => format!(
                "make {} on `{name}` in each phase, and check the wait's parity",
                counted(expected as u64, "arrival")
            ),
        };
        let diagnostic =
            Diagnostic::error("missing_arrival", message).with("barrier", name).with("phase", phase);
        diagnostic.with("expected", expected).with("observed", expected - pending).with("fix", fix)
    }
}
