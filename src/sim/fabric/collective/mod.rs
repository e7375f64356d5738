//! Collectives, and matched sends and receives: which calls belong together, and their runs.

mod plan;
mod run;
mod tuner;

use std::collections::{BTreeMap, VecDeque};

use slotmap::{SlotMap, new_key_type};

use super::wire::{News, Wire};
use super::{Caption, Notice, Notices, Owner, Port, PostKey};
use crate::engine::units::{count, size};
use crate::model::collective::Algorithm;
use crate::scenario::Program;
use crate::scenario::body::fabric::{Pattern, Reduction};
use crate::trace::Diagnostic;
use plan::{Job, Plan};
pub(super) use run::Hop;
use run::{Member, Run};

/// More would take minutes to simulate.
const MAX_MESSAGES: u64 = 1 << 28;

new_key_type! { pub(super) struct RunKey; }

/// Who takes part. The calls of one party match in the order in which each member made them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::sim) enum Party {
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
pub(in crate::sim) struct Terms {
    pub pattern: Pattern,
    /// The whole buffer, as nccl-tests counts it.
    pub bytes: u64,
    /// A member.
    pub root: u32,
    pub algorithm: Algorithm,
    pub reduce: Reduction,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::sim) struct Call {
    pub post: PostKey,
    pub party: Party,
    pub member: usize,
    pub terms: Terms,
    pub caption: Option<Caption>,
}

/// A party's calls that are not yet matched.
struct Gathering {
    /// By member, oldest first.
    calls: Vec<VecDeque<Call>>,
    /// How many members have none.
    absent: usize,
}

#[derive(Default)]
pub(in crate::sim) struct Collectives {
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

impl Terms {
    fn describe(&self) -> String {
        let root = if self.pattern == Pattern::Broadcast {
            format!(" from member {}", self.root)
        } else {
            String::new()
        };
        format!(
            "{} of {} bytes{root} ({:?}, by `{}`)",
            self.pattern,
            count(self.bytes),
            self.reduce,
            self.algorithm
        )
        .to_lowercase()
    }
}

impl Collectives {
    pub(super) fn call(
        &mut self,
        call: Call,
        wire: &mut Wire,
        port: &mut Port,
    ) -> Result<Option<Vec<PostKey>>, Diagnostic> {
        let (program, model) = (port.env.program, port.env.model);
        let gathering = self.gatherings.entry(call.party).or_insert_with(|| {
            let absent = call.party.ranks(program).len();
            Gathering { calls: vec![VecDeque::new(); absent], absent }
        });
        gathering.absent -= usize::from(gathering.calls[call.member].is_empty());
        gathering.calls[call.member].push_back(call);
        if gathering.absent > 0 {
            return Ok(None);
        }
        let calls: Vec<_> = gathering.calls.iter_mut().filter_map(VecDeque::pop_front).collect();
        gathering.absent = gathering.calls.iter().filter(|calls| calls.is_empty()).count();
        if gathering.absent == calls.len() {
            self.gatherings.remove(&call.party);
        }
        let (ranks, terms) = (call.party.ranks(program), call.terms);
        if let Some(other) = calls.iter().find(|other| other.terms != terms) {
            let (own, rank, theirs) = (terms.describe(), ranks[other.member], other.terms.describe());
            let mismatch = Diagnostic::error(
                "collective_mismatch",
                format!("its {own} is matched with rank {rank}'s {theirs}"),
            );
            return Err(mismatch.with("fix", "make the same calls in the same order on every member"));
        }
        let library = model.collectives.0.expect("the body was checked against the model");
        let nodes: Vec<_> = ranks.iter().map(|&rank| wire.topology.node(rank)).collect();
        let job = Job { pattern: terms.pattern, bytes: terms.bytes, nodes: &nodes, root: terms.root };
        let refuse = |cause| Diagnostic::error("collective_unsupported", cause);
        let tuner::Choice { algorithm, protocol } =
            tuner::choose(model, &library, job, terms.algorithm).map_err(refuse)?;
        let [buffer, least] = [protocol.chunk, protocol.channel_share].map(|bytes| bytes * protocol.channels);
        let plan = Plan::new(job, algorithm, buffer, least);
        if plan.messages() > MAX_MESSAGES {
            let (messages, limit) = (count(plan.messages()), count(MAX_MESSAGES));
            return Err(refuse(format!("it would take {messages} messages, and the limit is {limit}")));
        }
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
            lanes: 0,
        });
        let run = self.runs.insert_with_key(|key| Run::new(key, plan, protocol, members.collect()));
        wire.remind(port.env.now + launch, Owner::Launch(run));
        Ok(Some(calls.iter().map(|call| call.post).collect()))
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

    /// For each party whose oldest call is not matched: one such call, and why. "It" is the caller.
    pub fn unmatched<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = (PostKey, Diagnostic)> + 'a {
        self.gatherings.iter().filter_map(|(&party, gathering)| {
            let Call { post, member, terms, .. } = *gathering.calls.iter().find_map(VecDeque::front)?;
            let (ranks, bytes) = (party.ranks(program), size(terms.bytes));
            let why = match party {
                Party::Pair { tag, .. } => {
                    let peer = ranks[1 - member];
                    let (kind, what, other) = [
                        ("unmatched_send", "send to", "recv"),
                        ("unmatched_receive", "receive from", "send"),
                    ][member];
                    let message = format!(
                        "its {what} rank {peer}, of {bytes} with tag {tag}, has no `{other}` to match it"
                    );
                    let why = Diagnostic::error(kind, message).with("peer", peer).with("tag", tag);
                    why.with(
                        "fix",
                        format!("add the `{other}` on rank {peer}, or see what holds that rank up"),
                    )
                }
                Party::Group { domain, .. } => {
                    let absent = ranks.iter().zip(&gathering.calls).filter(|member| member.1.is_empty());
                    let absent: Vec<_> = absent.map(|member| *member.0).collect();
                    let (name, pattern) = (program.domains[domain].name.as_str(), terms.pattern);
                    let message = format!(
                        "its {pattern} of {bytes} in domain `{name}` ({}) lacks {}",
                        super::name_ranks(&ranks),
                        super::name_ranks(&absent)
                    );
                    let why =
                        Diagnostic::error("absent_member", message).with("domain", name).with("group", ranks);
                    why.with("absent", absent)
                        .with("fix", "make the same calls in the same order on every member")
                }
            };
            Some((post, why.with("bytes", terms.bytes)))
        })
    }
}
