//! Steps that reach other ranks. Each becomes a *request*, which can outlive its kernel.

mod collective;
mod debts;
mod endpoint;
mod operation;
mod peer;
mod requests;
mod signal;
mod stuck;
mod transfer;

use super::context::Context;
use super::ids::ThreadId;
use super::order::{Issue, TransferJob};
use super::site::Site;
use super::threads::Threads;
use crate::context::Env;
use crate::context::commands::Reply;
use crate::device::fabric::collective::Call;
use crate::device::fabric::{Notice, RequestId};
use crate::io::SourceSpan;
use crate::trace::Interval;
use crate::workload::ProgramError;
use crate::workload::body::CompiledStep;
use crate::workload::body::fabric::FabricOp;
use endpoint::Endpoints;
use operation::RemoteOperation;
use requests::Requests;
use signal::Counters;

pub(super) struct Remote<'p> {
    requests: Requests<'p>,
    counters: Counters<'p>,
    endpoints: Endpoints<'p>,
}

impl<'p> Remote<'p> {
    pub fn new(ranks: u32) -> Remote<'p> {
        Remote {
            requests: Requests::new(ranks),
            counters: Counters::default(),
            endpoints: Endpoints::default(),
        }
    }

    /// Takes a role's step.
    pub fn execute(
        &mut self,
        role: ThreadId,
        operation: &'p FabricOp,
        step: &'p CompiledStep,
        cx: &mut Context<'_, 'p>,
    ) -> Result<(), ProgramError> {
        let Remote { requests, counters, endpoints } = self;
        match operation {
            FabricOp::Transfer(transfer) => transfer::start(requests, role, transfer, step, cx)?,
            FabricOp::Notify(notify) => counters.notify(role, notify, step, requests, cx)?,
            FabricOp::WaitSignal { counter, at_least, ending } => {
                let at_least = at_least.value(cx.threads.variables(role))?;
                counters.wait_signal(role, (counter, at_least), *ending, step, requests, cx)?;
            }
            FabricOp::Flush => requests.flush(role, step, cx),
            FabricOp::Collective(collective) => collective::call(requests, role, collective, step, cx)?,
            FabricOp::Host(id, call) => endpoints.host_call(role, id, call, step, requests, cx)?,
            FabricOp::Endpoint(operation) => {
                endpoints.fabric_operation(role, operation, step, requests, cx)?
            }
            FabricOp::Submit => endpoint::fabric_submit(requests, role, cx),
        }
        Ok(())
    }

    /// Starts a transfer that a pipe has come to. It holds the pipe until it is complete.
    pub fn start_on_pipe(
        &mut self,
        pipe: ThreadId,
        job: &TransferJob<'p>,
        issue: Issue<'p>,
        cx: &mut Context<'_, 'p>,
    ) {
        cx.threads[pipe].is_streaming = false;
        transfer::carry_out(&mut self.requests, pipe, job, issue, None, cx);
    }

    /// Hears from the fabric how far a request has got.
    pub fn handle(
        &mut self,
        notice: Notice,
        key: RequestId,
        cx: &mut Context<'_, 'p>,
    ) -> Result<(), ProgramError> {
        let Remote { requests, counters, endpoints } = self;
        let Some(request) = requests.open.get(key) else { return Ok(()) };
        match (notice, &request.operation) {
            (Notice::Accepted, _) | (Notice::Due, RemoteOperation::Transfer(_)) => requests.let_go(key, cx),
            (Notice::Due, _) => endpoints.poll_host(key, requests, cx),
            (Notice::Sent, _) => transfer::read_source(requests, key, cx)?,
            (Notice::Landed, _) => transfer::write_destination(requests, key, counters, cx)?,
            (Notice::Complete, &RemoteOperation::Notify(notification)) => {
                counters.arrive_at_counter(key, notification, requests, cx)?;
                requests.close(key, cx);
            }
            (Notice::Complete, RemoteOperation::Collective(_)) => {
                collective::write_result(requests, key, cx)?;
                requests.close(key, cx);
            }
            (Notice::Complete, _) => {
                if let Some(tally) = &mut cx.env.recorder.tally {
                    tally.communicates(
                        request.origin.rank,
                        Interval { start: request.since, end: cx.env.clock.now },
                    );
                }
                if !request.is_lost {
                    requests.close(key, cx);
                }
            }
        }
        Ok(())
    }

    /// Hears that all calls of a collective have been made.
    pub fn collective_matched(
        &mut self,
        calls: &[Call],
        cx: &mut Context<'_, 'p>,
    ) -> Result<(), ProgramError> {
        collective::matched(&mut self.requests, calls, cx)
    }

    /// Updates the counters in a region that a copy has written.
    pub fn overwrite_counters(
        &mut self,
        site: &Site,
        place: SourceSpan,
        cx: &mut Context<'_, 'p>,
    ) -> Result<(), ProgramError> {
        self.counters.overwrite_counters(site, &[], place, &mut self.requests, cx)
    }

    /// Takes the oldest change to a deferred condition that a runtime has yet to hear.
    #[inline]
    pub fn pop_reply(&mut self) -> Option<Reply> {
        if self.requests.replies.is_empty() { None } else { self.requests.replies.pop_front() }
    }

    /// Forgets the roles of a block that has ended. Their requests go on.
    pub fn forget(&mut self, threads: &[ThreadId]) {
        if !self.requests.issuers.is_empty() {
            for thread in threads {
                self.requests.issuers.remove(thread);
            }
        }
    }

    /// Reports what only the end of the run shows.
    pub fn close(&self, threads: &Threads, env: &mut Env) {
        self.report_unsubmitted(threads, &mut env.diagnostics);
        self.counters.report_stale_waits(env.program, &mut env.diagnostics);
        self.requests.report_nothing_lost(env.model, &mut env.diagnostics);
    }
}
