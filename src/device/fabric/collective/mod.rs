//! Collectives, and matched sends and receives: which calls belong together, and how they run.

mod benchmark;
mod channels;
mod choice;
mod crossing;
mod job;
mod pipeline;
mod plan;
mod rating;
mod rendezvous;
mod rounds;
mod run;
#[cfg(test)]
mod tests;
mod tuner;

use super::request::{Notice, Notices};
use super::wire::{Hop, Owner, Port, RunId, Wire, WireEvent};
use crate::engine::slab::Slab;
use crate::model::Model;
use crate::model::collective::Collectives as Library;
use crate::trace::{Diagnostic, Interval};
use crate::workload::body::fabric::Pattern;
pub(crate) use benchmark::{Benchmark, Exchange, Timed};
use choice::Choice;
use job::Job;
use plan::Plan;
pub(in crate::device) use rendezvous::{Call, Rendezvous};
use run::Run;

/// Why a matched call does not run.
pub(in crate::device) enum Refusal {
    /// The simulated library would fail.
    Failure(Diagnostic),
    /// The call makes no sense, or the model has no costs for it.
    Invalid(String),
    /// It is too large to simulate.
    Limit(String),
}

/// The model's collective library, if it has one and links for it.
fn library(model: &Model) -> Result<Library, String> {
    let lacks =
        || format!("a collective needs `links` and `collectives`, which model `{}` lacks", model.name());
    model.links.0.and(model.collectives.0).ok_or_else(lacks)
}

#[derive(Default)]
pub(super) struct Collectives {
    pub rendezvous: Rendezvous,
    runs: Slab<RunId, Run>,
}

impl Collectives {
    /// Takes one member's call. The last member's call starts the run, and gets every member's.
    pub fn call(
        &mut self,
        call: Call,
        wire: &mut Wire,
        port: &mut Port,
    ) -> Result<Option<Vec<Call>>, Refusal> {
        let (program, model, now) = (port.env.program, port.env.model, port.env.clock.now);
        let library = library(model).map_err(Refusal::Invalid)?;
        let Some(calls) = self.rendezvous.join(call, program) else { return Ok(None) };
        let (ranks, descriptor) = (call.member.communicator.ranks(program), call.descriptor);
        if calls.iter().any(|call| call.descriptor.root as usize >= ranks.len()) {
            return Err(Refusal::Invalid(format!(
                "the root is not among the collective's {} members",
                ranks.len()
            )));
        }
        if let Some(other) = calls.iter().find(|other| other.descriptor != descriptor) {
            return Err(Refusal::Failure(call.mismatch(other, &ranks)));
        }
        let nodes: Vec<_> = ranks.iter().map(|&rank| wire.topology.node(rank)).collect();
        let job = Job {
            pattern: descriptor.pattern,
            bytes: descriptor.bytes,
            nodes: &nodes,
            root: descriptor.root,
        };
        // A send and its receive are calls on the communicator of all ranks.
        let is_pair = descriptor.pattern == Pattern::SendReceive;
        let extent = if is_pair { wire.topology.extent() } else { job.extent() };
        let refuse = |cause| Refusal::Failure(Diagnostic::error("collective_unsupported", cause));
        let choice = tuner::choose(model, &library, job, extent, descriptor.algorithm).map_err(refuse)?;
        let plan = Plan::new(job, choice.algorithm, &choice.protocol);
        plan.check(job.pattern).map_err(Refusal::Limit)?;
        if let Some(tally) = &mut port.env.recorder.tally {
            tally.held_up[call.member.rank as usize] += calls.iter().map(|call| now - call.since).sum();
        }
        self.begin(plan, &choice, &library, calls.clone(), wire, port);
        Ok(Some(calls))
    }

    /// Starts the launch of a collective whose members have all called.
    fn begin(
        &mut self,
        plan: Plan,
        choice: &Choice,
        library: &Library,
        calls: Vec<Call>,
        wire: &mut Wire,
        port: &mut Port,
    ) {
        let meter = &mut port.env.meter;
        let launch = meter.pay(library.launch)
            + match calls[0].descriptor.pattern.is_pairwise() {
                true => meter.pay_each(library.peer, calls.len() as u64 - 1),
                false => meter.pay(choice.protocol.setup),
            };
        let run = self.runs.insert_with(|id| Run::new(id, plan, choice, calls, port));
        wire.remind(port.env.clock.now + launch, Owner::Launch(run));
    }

    pub fn launch(&mut self, run: RunId, wire: &mut Wire, port: &mut Port, notices: &mut Notices) {
        self.runs[run].start(wire, port);
        self.report_finished(run, port, notices);
    }

    #[inline]
    pub fn handle(
        &mut self,
        event: WireEvent,
        hop: Hop,
        wire: &mut Wire,
        port: &mut Port,
        notices: &mut Notices,
    ) {
        let Some(run) = self.runs.get_mut(hop.run) else { return };
        run.handle(event, hop, wire, port);
        if !run.finished.is_empty() {
            self.report_finished(hop.run, port, notices);
        }
    }

    fn report_finished(&mut self, id: RunId, port: &mut Port, notices: &mut Notices) {
        let run = &mut self.runs[id];
        for call in run.finished.drain(..) {
            if let Some(tally) = &mut port.env.recorder.tally {
                tally
                    .communicates(call.member.rank, Interval { start: run.matched, end: port.env.clock.now });
            }
            notices.push_back((Notice::Complete, call.requester));
        }
        if run.is_done() {
            self.runs.remove(id);
        }
    }
}
