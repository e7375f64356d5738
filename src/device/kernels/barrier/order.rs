//! Whether each use of an mbarrier falls in the same phase on every schedule.
//!
//! A phase completes after all of its arrivals and copies, and a copy after all that preceded its
//! issue. If that alone keeps every use in the phase where one run saw it, all schedules agree.

use std::collections::BTreeSet;

use super::{Barrier, Use};
use crate::context::Env;
use crate::device::kernels::clock::{Clock, Epoch};
use crate::device::kernels::{Machine, ThreadId};
use crate::trace::Diagnostic;
use crate::workload::body::Step;

/// Every subset of so many loose `expect_tx` steps is tried. More in one phase are taken as a fault.
const MAX_LOOSE: usize = 8;

/// What is known of the order of the current phase's uses. Empty in a run with no checks.
#[derive(Default)]
pub(super) struct Order<'p> {
    /// What its arrivals knew, and what those who started its copies knew.
    arrivals: Clock,
    issuers: Clock,
    /// The arrivals themselves, and the `complete_tx` steps.
    makers: Clock,
    /// Steps that must come before it completes: each role's latest of each kind.
    duties: Vec<(Epoch, &'p Step, Duty)>,
    /// Its `expect_tx` steps that are no part of an arrival.
    expectations: Vec<Expectation<'p>>,
    /// Each copy's bytes, and what its issuer knew if an `expect_tx` had come before.
    copies: Vec<(i64, Clock)>,
    /// Whether a copy engine completes some of its bytes, so that only a wait can tell its end.
    is_asynchronous: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Duty {
    /// A wait for the phase before.
    Wait,
    /// An arrival that may not be the last.
    NoComplete,
}

struct Expectation<'p> {
    epoch: Epoch,
    step: &'p Step,
    bytes: i64,
    known: Clock,
}

impl<'p> Order<'p> {
    /// An `expect_tx` without which the phase can complete, if it expects `expected` bytes in all.
    fn dispensable_expectation(&self, expected: i64) -> Option<&'p Step> {
        let loose: Vec<_> = self.expectations.iter().filter(|one| !self.arrivals.covers(one.epoch)).collect();
        if loose.len() > MAX_LOOSE {
            return Some(loose[0].step);
        }
        // Each mask is a choice of the loose ones that have yet to happen when the arrivals are in.
        for mask in 1..1u32 << loose.len() {
            let is_late = |index: usize| mask >> index & 1 == 1;
            let late: Vec<_> = (0..loose.len()).filter(|&index| is_late(index)).map(|at| loose[at]).collect();
            let is_possible = |known: &Clock| late.iter().all(|one| !known.covers(one.epoch));
            if !(0..loose.len()).all(|index| is_late(index) || is_possible(&loose[index].known)) {
                continue;
            }
            let outstanding = expected - late.iter().map(|one| one.bytes).sum::<i64>();
            let mut landed = BTreeSet::from([0]);
            for (bytes, _) in self.copies.iter().filter(|(_, known)| is_possible(known)) {
                let more: Vec<_> = landed.range(..=outstanding - bytes).map(|sum| sum + bytes).collect();
                landed.extend(more);
            }
            if landed.contains(&outstanding) {
                return Some(late[0].step);
            }
        }
        None
    }

    /// An `expect_tx` that can come after all else. It completes nothing, so the phase never ends.
    fn trailing_expectation(&self) -> Option<&'p Step> {
        self.expectations.iter().find(|one| !self.precedes_end(one.epoch)).map(|one| one.step)
    }

    fn precedes_end(&self, epoch: Epoch) -> bool {
        self.arrivals.covers(epoch) || self.issuers.covers(epoch)
    }
}

impl Barrier<'_> {
    /// Whether `phases` phases are complete for whoever holds this clock, on every schedule. A wait
    /// tells that, and so does coming after every arrival of a phase that has no copies.
    pub(super) fn is_sure(&self, phases: u32, clock: &Clock) -> bool {
        let makers = &self.makers[phases as usize % 2];
        clock.get(self.agent) >= phases
            || makers.as_ref().is_some_and(|makers| makers.epochs().iter().all(|&one| clock.covers(one)))
    }
}

impl<'p> Machine<'p> {
    /// Lends the current phase's order, with the role's clock after a new event, in a run with checks.
    fn note(&mut self, at: Use<'p>, note: impl FnOnce(&mut Order<'p>, Epoch, Clock)) {
        if let Some(epoch) = self.tick(at.role) {
            let clock = self.threads[at.role].clock.clone();
            note(&mut self.barrier(at).ledger.order, epoch, clock);
        }
    }

    pub(super) fn note_arrival(&mut self, at: Use<'p>) {
        self.note(at, |order, epoch, known| {
            order.arrivals.join(&known);
            order.makers.raise(epoch);
        });
    }

    pub(super) fn note_expectation(&mut self, at: Use<'p>, bytes: i64) {
        self.note(at, |order, epoch, known| {
            order.expectations.push(Expectation { epoch, step: at.step, bytes, known });
        });
    }

    pub(super) fn note_copy(&mut self, at: Use<'p>, bytes: i64, is_asynchronous: bool) {
        self.note(at, |order, epoch, known| {
            order.issuers.join(&known);
            order.makers.raise(epoch);
            order.is_asynchronous |= is_asynchronous;
            order.copies.push((bytes, if order.expectations.is_empty() { Clock::default() } else { known }));
        });
    }

    pub(super) fn add_duty(&mut self, at: Use<'p>, duty: Duty) {
        if let Some(epoch) = self.tick(at.role) {
            let duties = &mut self.barrier(at).ledger.order.duties;
            duties.retain(|other| other.0.agent != epoch.agent || other.2 != duty);
            duties.push((epoch, at.step, duty));
        }
    }

    /// Judges a phase that has just completed, and keeps what its waiters will learn.
    pub(super) fn judge_phase(&mut self, at: Use<'p>, phase: u32, env: &mut Env<'p>) {
        let ledger = &mut self.barrier(at).ledger;
        let (order, expected) = (std::mem::take(&mut ledger.order), ledger.expected);
        for &(_, step, duty) in order.duties.iter().filter(|duty| !order.precedes_end(duty.0)) {
            let name = self.barrier_name(at);
            let hazard = match duty {
                Duty::Wait => {
                    let message = format!(
                        "it can complete phase {phase} of `{name}` before a wait that passes only until then, so on another schedule that wait blocks"
                    );
                    let fix = "take the parity from the barrier's own number of uses, and let its waiters signal before it is used again";
                    Diagnostic::error("parity_alias", message).with("fix", fix)
                }
                Duty::NoComplete => {
                    let message = format!(
                        "on another schedule a `no_complete` arrival completes phase {phase} of `{name}`, which is undefined"
                    );
                    Diagnostic::error("barrier_misuse", message).with("fix", "drop `no_complete`")
                }
            };
            self.report(at.role, step, step, hazard.with("barrier", name).with("phase", phase), env);
        }
        if let Some(step) = order.dispensable_expectation(expected).or(order.trailing_expectation()) {
            self.report_expectation(Use { step, ..at }, phase, env);
        }
        let Order { arrivals: mut completed, issuers, makers, is_asynchronous, .. } = order;
        let barrier = self.barrier(at);
        completed.join(&issuers);
        completed.raise(Epoch { agent: barrier.agent, count: phase + 1 });
        barrier.completed = completed;
        barrier.makers[(phase + 1) as usize % 2] = (!is_asynchronous).then_some(makers);
    }

    /// Judges the phases that a core's roles leave with all their arrivals, and bytes outstanding.
    pub(in crate::device::kernels) fn judge_open_phases(&mut self, role: ThreadId, env: &mut Env<'p>) {
        for number in 0..self.core_of(role).barriers.len() {
            let Barrier { state, ledger, .. } = &self.core_of(role).barriers[number];
            if let Some(state) = state.filter(|state| state.pending == 0)
                && let Some(step) = ledger.order.dispensable_expectation(ledger.expected)
            {
                self.report_expectation(Use { role, number, step }, state.phase, env);
            }
        }
    }

    fn report_expectation(&mut self, at: Use<'p>, phase: u32, env: &mut Env<'p>) {
        let name = self.barrier_name(at);
        let message = format!(
            "phase {phase} of `{name}` can have all its arrivals before an `expect_tx`, so on another schedule it completes with no data, or never"
        );
        let hazard = Diagnostic::error("unordered_expect_tx", message).with("barrier", name);
        let hazard = hazard.with("phase", phase).with("fix", super::ARRIVE_WITH_BYTES);
        self.report(at.role, at.step, at.step, hazard, env);
    }

    /// A parity wait has passed with `phases` complete. Returns whether it cannot have passed sooner.
    pub(super) fn check_parity(&mut self, at: Use<'p>, phases: u32, env: &mut Env<'p>) -> bool {
        if phases < 2 || self.barrier_of(at).is_sure(phases - 1, &self.threads[at.role].clock) {
            return true;
        }
        let (name, stale) = (self.barrier_name(at), phases - 2);
        let message = format!(
            "its wait on `{name}` passes in phase {phases}, but nothing keeps it from passing in phase {stale}, which has the same parity"
        );
        let hazard = Diagnostic::error("parity_alias", message).with("barrier", name);
        let fix = "wait for every phase in turn, toggling the parity each time";
        self.report(at.role, at.step, at.step, hazard.with("fix", fix), env);
        false
    }

    /// PTX allows an arrival only once a wait has seen the phase before complete.
    pub(super) fn check_arrival(&mut self, at: Use<'p>, env: &mut Env<'p>) {
        let barrier = self.barrier_of(at);
        let seen = if self.checks { self.threads[at.role].clock.get(barrier.agent) } else { barrier.seen };
        if barrier.phase() > seen {
            self.report_early_use(at, env);
        }
    }

    /// Bytes that are expected or copied before the last phase is complete would count towards it.
    pub(super) fn check_bytes(&mut self, at: Use<'p>, env: &mut Env<'p>) {
        let barrier = self.barrier_of(at);
        if self.checks && !barrier.is_sure(barrier.phase(), &self.threads[at.role].clock) {
            self.report_early_use(at, env);
        }
    }

    fn report_early_use(&mut self, at: Use<'p>, env: &mut Env<'p>) {
        let (name, phase) = (self.barrier_name(at), self.barrier_of(at).phase());
        let message = format!(
            "it uses phase {phase} of `{name}`, and no wait is sure to have seen phase {} complete by then",
            phase - 1
        );
        let fix = format!(
            "wait first until `{name}`'s waiter says that it is done, as on a ring's `empty` barrier"
        );
        let hazard = Diagnostic::error("early_arrival", message).with("barrier", name).with("phase", phase);
        self.report(at.role, at.step, at.step, hazard.with("fix", fix), env);
    }
}
