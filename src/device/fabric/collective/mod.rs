//! Collectives, and matched sends and receives: which calls belong together, and their runs.

mod diagnose;
mod pipeline;
mod plan;
mod rounds;
mod run;
#[cfg(test)]
mod tests;
mod tuner;

use std::collections::{BTreeMap, VecDeque};

use slotmap::{SlotMap, new_key_type};

use super::wire::{News, Wire};
use super::{Caption, Notice, Notices, Owner, Port, PostKey};
use crate::model::collective::Algorithm;
use crate::trace::Diagnostic;
use crate::workload::body::fabric::{Pattern, Reduction};
use crate::workload::{Dtype, Program};
use plan::{Job, Plan};
pub(super) use run::Hop;
use run::{Member, Run};
use tuner::Choice;

new_key_type! { pub(super) struct RunKey; }

/// Who takes part. The calls of one party match in the order in which each member made them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Party {
    Group {
        domain: usize,
        group: usize,
    },
    /// The sender is member 0, and the receiver member 1.
    Pair {
        from: u32,
        to: u32,
        tag: i64,
    },
}

/// What all members must agree on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Terms {
    pub pattern: Pattern,
    /// The whole buffer, as nccl-tests counts it.
    pub bytes: u64,
    /// None for a barrier.
    pub dtype: Option<Dtype>,
    /// A member.
    pub root: u32,
    pub algorithm: Algorithm,
    pub reduce: Reduction,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub post: PostKey,
    pub party: Party,
    pub member: usize,
    pub terms: Terms,
    pub caption: Option<Caption>,
}

/// Why a matched call does not run.
pub(crate) enum Refusal {
    /// The simulated library would fail.
    Failure(Diagnostic),
    /// It passes a limit of the simulator.
    Limit(String),
}

/// A party's calls that are not yet matched.
struct Gathering {
    /// By member, oldest first.
    calls: Vec<VecDeque<Call>>,
    /// How many members have none.
    absent: usize,
}

#[derive(Default)]
pub(crate) struct Collectives {
    gatherings: BTreeMap<Party, Gathering>,
    runs: SlotMap<RunKey, Run>,
}

impl Party {
    /// Each member's rank.
    fn ranks(self, program: &Program) -> Vec<u32> {
        match self {
            Party::Group { domain, group } => program.domains[domain].groups[group].clone(),
            Party::Pair { from, to, .. } => vec![from, to],
        }
    }
}

impl Collectives {
    /// Takes one member's call. The last member's starts the run, and gets every member's post.
    pub(super) fn call(
        &mut self,
        call: Call,
        wire: &mut Wire,
        port: &mut Port,
    ) -> Result<Option<Vec<PostKey>>, Refusal> {
        let (program, model) = (port.env.program, port.env.model);
        let Some(calls) = self.gather(call, program) else { return Ok(None) };
        let (ranks, terms) = (call.party.ranks(program), call.terms);
        if let Some(other) = calls.iter().find(|other| other.terms != terms) {
            return Err(Refusal::Failure(call.mismatch(other, &ranks)));
        }
        let library = model.collectives.0.expect("the body was checked against the model");
        let nodes: Vec<_> = ranks.iter().map(|&rank| wire.topology.node(rank)).collect();
        let job = Job { pattern: terms.pattern, bytes: terms.bytes, nodes: &nodes, root: terms.root };
        let refuse = |cause| Refusal::Failure(Diagnostic::error("collective_unsupported", cause));
        let Choice { algorithm, protocol } =
            tuner::choose(model, &library, job, terms.algorithm).map_err(refuse)?;
        let plan = Plan::new(job, algorithm, &protocol).map_err(Refusal::Limit)?;
        let meter = &mut port.env.meter;
        let launch = meter.pay(library.launch)
            + match terms.pattern.is_pairwise() {
                true => meter.pay_each(library.peer, ranks.len() as u64 - 1),
                false => meter.pay(protocol.setup),
            };
        let members = calls.iter().zip(ranks).map(|(call, rank)| Member {
            rank,
            post: call.post,
            caption: call.caption,
        });
        let run = self.runs.insert_with_key(|key| Run::new(key, plan, protocol, members.collect()));
        wire.remind(port.env.clock.now + launch, Owner::Launch(run));
        Ok(Some(calls.iter().map(|call| call.post).collect()))
    }

    /// Every member's oldest call, once each has one.
    fn gather(&mut self, call: Call, program: &Program) -> Option<Vec<Call>> {
        let gathering = self.gatherings.entry(call.party).or_insert_with(|| {
            let absent = call.party.ranks(program).len();
            Gathering { calls: vec![VecDeque::new(); absent], absent }
        });
        gathering.absent -= usize::from(gathering.calls[call.member].is_empty());
        gathering.calls[call.member].push_back(call);
        if gathering.absent > 0 {
            return None;
        }
        let calls: Vec<_> = gathering.calls.iter_mut().filter_map(VecDeque::pop_front).collect();
        gathering.absent = gathering.calls.iter().filter(|calls| calls.is_empty()).count();
        if gathering.absent == calls.len() {
            self.gatherings.remove(&call.party);
        }
        Some(calls)
    }

    pub(super) fn launch(&mut self, run: RunKey, wire: &mut Wire, port: &mut Port, notices: &mut Notices) {
        self.runs[run].start(wire, port);
        self.report(run, notices);
    }

    #[inline]
    pub(super) fn hear(
        &mut self,
        news: News,
        hop: Hop,
        wire: &mut Wire,
        port: &mut Port,
        notices: &mut Notices,
    ) {
        let Some(run) = self.runs.get_mut(hop.run) else { return };
        run.hear(news, hop, wire, port);
        if !run.finished.is_empty() {
            self.report(hop.run, notices);
        }
    }

    fn report(&mut self, key: RunKey, notices: &mut Notices) {
        let run = &mut self.runs[key];
        notices.extend(run.finished.drain(..).map(|post| (Notice::Complete, post)));
        if run.is_done() {
            self.runs.remove(key);
        }
    }
}
