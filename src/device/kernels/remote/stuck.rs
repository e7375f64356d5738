//! Requests that never complete: who waits, for what, and who still owes it.

use serde_json::{Value, json};

use super::Remote;
use super::debts::{Awaited, Cause, Debt, Debts};
use super::operation::{RemoteOperation, Watch};
use super::requests::Request;
use super::signal::address;
use crate::context::{Diagnostics, Env};
use crate::device::backlog::Backlog;
use crate::device::fabric::collective::Rendezvous;
use crate::device::fabric::{RequestId, Requester, name_ranks};
use crate::device::kernels::thread::State;
use crate::device::kernels::threads::Threads;
use crate::trace::Diagnostic;
use crate::workload::body::Operation;
use crate::workload::body::fabric::Ending;

const MAX_HANGS: usize = 64;
const MAX_NAMED: usize = 3;

impl<'p> Remote<'p> {
    /// Says what each rank's requests wait for, once nothing more can happen.
    pub fn stuck(
        &mut self,
        ranks: &[Option<&dyn Backlog>],
        rendezvous: &Rendezvous,
        threads: &Threads<'p>,
        env: &Env<'p>,
    ) -> Vec<Diagnostic> {
        let (debts, mut hangs) = (self.debts(ranks, rendezvous, threads, env), Vec::new());
        for call in rendezvous.unmatched(env.program) {
            let Requester::Kernel(request) = call.requester else { continue };
            let mut debts = ranked(&debts, Awaited::Call(call.communicator));
            // The message already tells of a rank that is blocked in another call.
            let is_repeated = |debt: &Debt| call.names_other_call && debt.cause == Cause::Blocked;
            debts.retain(|debt| call.absent.binary_search(&debt.rank).is_ok() && !is_repeated(debt));
            let precedence = call.precedence();
            hangs.push((request, with_debts(call.why, &debts, "its call"), precedence));
        }
        for key in self.requests.open.ids().collect::<Vec<_>>() {
            let request = &self.requests.open[key];
            let why = match request.operation {
                RemoteOperation::Wait(watch) => {
                    self.explain_wait(request, watch, &ranked(&debts, Awaited::Signal(address(&watch.site))))
                }
                RemoteOperation::Host(pending) => {
                    let mut debts = ranked(&debts, Awaited::Setup);
                    debts.retain(|debt| debt.cause == Cause::PendingSlot);
                    with_debts(
                        self.endpoints.explain_host(request.origin.rank, pending, env),
                        &debts,
                        "calls on endpoints",
                    )
                }
                RemoteOperation::Transfer(_)
                    if request.is_lost
                        && (request.ending != Ending::None || threads.get(request.role).is_some()) =>
                {
                    let message =
                        format!("it {}: the data has landed, and the completion was lost", waits(request));
                    Diagnostic::error("lost_completion", message).with("fix", "drop `inject.lost_completion`")
                }
                _ => continue,
            };
            // A request that waits for a rank that itself waits is only a consequence.
            let precedence = if why.kind() == "sender_blocked" { usize::MAX } else { 0 };
            hangs.push((key, why, precedence));
        }
        let place = |hang: &(RequestId, _, _)| {
            let origin = self.requests.open[hang.0].origin;
            (origin.rank, origin.step.place)
        };
        hangs.sort_by_key(|hang| (place(hang), hang.2, self.requests.open[hang.0].since));
        hangs.dedup_by_key(|hang| place(hang));
        hangs.sort_by_key(|&(.., precedence)| precedence);
        let located =
            hangs.into_iter().map(|(key, why, _)| self.requests.open[key].origin.locate(why, env.program));
        located.take(MAX_HANGS).collect()
    }

    fn explain_wait(
        &self,
        request: &Request,
        Watch { counter, site, at_least }: Watch,
        debts: &[&Debt],
    ) -> Diagnostic {
        let (counter, name) = (&self.counters.all[counter], format!("{}{}", site.name, site.view));
        let heard: Vec<_> = counter.senders.keys().copied().collect();
        let heard = if heard.is_empty() {
            "no rank has signalled".to_owned()
        } else {
            format!("signals came from {}", name_ranks(&heard))
        };
        let kind = match debts.first().map(|debt| debt.cause) {
            Some(Cause::Lost) => "lost_signal",
            Some(Cause::PendingSlot) => "sender_not_started",
            Some(Cause::NeverDispatched) => "sender_not_dispatched",
            Some(Cause::Blocked) => "sender_blocked",
            None => "missing_signal",
        };
        let value = counter.value().clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        let nobody = if debts.is_empty() { "; no unfinished task is known to send another" } else { "" };
        let message = format!(
            "it {} until `{name}` is at least {at_least}, and it is {value}; {heard}{nobody}",
            waits(request)
        );
        let hang = Diagnostic::error(kind, message)
            .with("counter", name)
            .with("expected", at_least)
            .with("observed", value)
            .with("state", if request.holds_role { "running" } else { "deferred" });
        let fix = match debts.first() {
            Some(debt) => &debt.fix,
            None => "signal from every rank that is counted, those with no data too, or lower `at_least`",
        };
        with_debts(hang, debts, "a signal").with("fix", fix)
    }

    /// Reports fabric operations whose role has stopped with no `fabric_submit` after them.
    pub(super) fn report_unsubmitted(&self, threads: &Threads, diagnostics: &mut Diagnostics) {
        let has_stopped = |role| {
            threads.get(role).is_some_and(|thread| match thread.state {
                State::Blocked(blocked) => !matches!(blocked.step.operation, Operation::Fabric(_)),
                State::Ready => diagnostics.last().is_some_and(|last| last.kind() == "barrier_timeout"),
                state => matches!(state, State::Idle),
            })
        };
        let is_unsubmitted = |(key, request): &(RequestId, &Request)| {
            has_stopped(request.role)
                && self
                    .requests
                    .issuers
                    .get(&request.role)
                    .is_some_and(|issuer| issuer.unsubmitted.contains(key))
        };
        if let Some((_, Request { origin, .. })) = self.requests.open.iter().find(is_unsubmitted) {
            let message = format!("its `{}` is never submitted, so it never completes", origin.step.label);
            let error = Diagnostic::error("fabric_not_submitted", message)
                .with("fix", "add a `fabric_submit` before the barrier's `arrive`");
            diagnostics.push_first(origin.locate(error, threads.program));
        }
    }
}

/// What a request's task is doing, to follow "it".
fn waits(request: &Request) -> String {
    match request.ending {
        Ending::Deferred => format!("defers its completion on `{}`", request.origin.step.label),
        _ => format!("holds its core for `{}`", request.origin.step.label),
    }
}

/// The debts of one thing, the most telling first.
fn ranked(debts: &Debts, awaited: Awaited) -> Vec<&Debt> {
    let mut debts: Vec<_> = debts[&awaited].values().collect();
    debts.sort_by_key(|debt| debt.cause);
    debts
}

/// Adds to a hang who owes `what`. A task that sits in a pending slot also decides the fix.
fn with_debts(hang: Diagnostic, debts: &[&Debt], what: &str) -> Diagnostic {
    let mut reasons = String::new();
    for debt in debts.iter().take(MAX_NAMED) {
        reasons += &format!("; rank {} owes {what}: {}", debt.rank, debt.reason);
    }
    let mut others: Vec<_> = debts.iter().skip(MAX_NAMED).map(|debt| debt.rank).collect();
    others.sort_unstable();
    if !others.is_empty() {
        reasons += &format!("; so also {}", name_ranks(&others));
    }
    let owed = |debt: &&Debt| json!({ "rank": debt.rank, "task": debt.task.to_string(), "cause": debt.cause.name() });
    let hang = hang.reworded(|message| format!("{message}{reasons}"));
    let hang = hang.with("owed", debts.iter().map(owed).collect::<Value>());
    match debts.first() {
        Some(debt) if debt.cause == Cause::PendingSlot => hang.with("fix", debt.fix.as_str()),
        Some(debt) if debt.cause == Cause::NeverDispatched => hang.with(
            "fix",
            "let that task run first: it may not depend on one that waits, nor need a core that one holds",
        ),
        _ => hang,
    }
}
