//! Matching the members' calls, and explaining those that do not match. In a message, "it" is the caller.

use std::collections::{BTreeMap, VecDeque};

use crate::context::collective::{Communicator, Descriptor, Member};
use crate::device::fabric::ranks::name_ranks;
use crate::device::fabric::request::Requester;
use crate::device::fabric::tracks::Caption;
use crate::engine::Time;
use crate::engine::units::{count, size};
use crate::trace::Diagnostic;
use crate::workload::Program;

const SAME_CALLS: &str = "make the same calls in the same order on every member";

/// One member's call of a collective.
#[derive(Clone, Copy, Debug)]
pub(in crate::device) struct Call {
    pub requester: Requester,
    pub member: Member,
    pub descriptor: Descriptor,
    pub caption: Option<Caption>,
    /// When the call was made.
    pub since: Time,
}

/// The calls that wait for those of other members.
#[derive(Default)]
pub(in crate::device) struct Rendezvous(BTreeMap<Communicator, Waiting>);

/// The unmatched calls of one communicator.
struct Waiting {
    /// By group rank, oldest first.
    calls: Vec<VecDeque<Call>>,
    /// How many members have none.
    absent: usize,
}

/// What sets a descriptor apart from another one, which differs from it.
fn difference(own: &Descriptor, other: &Descriptor, ranks: &[u32]) -> String {
    let detail = if own.pattern != other.pattern || own.bytes != other.bytes {
        format!("of {} bytes", count(own.bytes))
    } else if let Some(dtype) = own.dtype.filter(|_| own.dtype != other.dtype) {
        format!("of {dtype:?}")
    } else if own.root != other.root {
        format!("from rank {}", ranks[own.root as usize])
    } else if own.reduce != other.reduce {
        format!("by `{:?}`", own.reduce)
    } else {
        format!("by `{}`", own.algorithm)
    };
    detail.to_lowercase()
}

impl Call {
    pub(super) fn mismatch(&self, other: &Call, ranks: &[u32]) -> Diagnostic {
        let (own, theirs) = (self.describe(other, ranks), other.describe(self, ranks));
        let peer = other.member.rank;
        let message = format!("its {own} is matched with rank {peer}'s {theirs}");
        Diagnostic::error("collective_mismatch", message).with("peer", peer).with("fix", SAME_CALLS)
    }

    fn describe(&self, other: &Call, ranks: &[u32]) -> String {
        format!("{} {}", self.name(), difference(&self.descriptor, &other.descriptor, ranks))
    }

    fn name(&self) -> String {
        match (self.member.communicator, self.member.group_rank) {
            (Communicator::Pair { .. }, 1) => "receive".to_owned(),
            _ => self.descriptor.pattern.to_string(),
        }
    }

    /// Names the call, and with whom it is made.
    fn title(&self, program: &Program) -> String {
        let (name, bytes) = (self.name(), size(self.descriptor.bytes));
        match self.member.communicator {
            Communicator::Pair { to, tag, .. } if self.member.group_rank == 0 => {
                format!("{name} of {bytes} to rank {to} with tag {tag}")
            }
            Communicator::Pair { from, tag, .. } => {
                format!("{name} of {bytes} from rank {from} with tag {tag}")
            }
            Communicator::Group { domain, .. } => {
                format!("{name} of {bytes} in domain `{}`", program.domains[domain].name)
            }
        }
    }
}

/// A communicator's oldest call, which some members have not matched.
pub(in crate::device) struct Unmatched {
    pub requester: Requester,
    pub communicator: Communicator,
    /// The ranks of those members, in order.
    pub absent: Vec<u32>,
    pub why: Diagnostic,
    /// Whether `why` names another call in which one of them waits.
    pub names_other_call: bool,
}

impl Unmatched {
    /// Orders the calls of a hang, with the likeliest cause first. That is a call whose absent members
    /// wait in no other. Where calls wait for one another, it is the one that the fewest ranks have missed.
    pub fn precedence(&self) -> usize {
        if self.names_other_call { self.absent.len() } else { 0 }
    }
}

impl Rendezvous {
    /// Adds a call. Once each member has one, takes and returns every member's oldest.
    pub(super) fn join(&mut self, call: Call, program: &Program) -> Option<Vec<Call>> {
        let Member { communicator, group_rank, .. } = call.member;
        let waiting = self.0.entry(communicator).or_insert_with(|| {
            let absent = communicator.ranks(program).len();
            Waiting { calls: vec![VecDeque::new(); absent], absent }
        });
        waiting.absent -= usize::from(waiting.calls[group_rank].is_empty());
        waiting.calls[group_rank].push_back(call);
        if waiting.absent > 0 {
            return None;
        }
        let calls: Vec<_> = waiting.calls.iter_mut().filter_map(VecDeque::pop_front).collect();
        waiting.absent = waiting.calls.iter().filter(|calls| calls.is_empty()).count();
        if waiting.absent == calls.len() {
            self.0.remove(&communicator);
        }
        Some(calls)
    }

    /// The communicators that have a call that is not matched.
    pub fn communicators(&self) -> impl Iterator<Item = Communicator> {
        self.0.keys().copied()
    }

    /// Explains one unmatched call of each communicator that has any, in order of precedence.
    pub fn unmatched(&self, program: &Program) -> Vec<Unmatched> {
        let mut waiting = BTreeMap::new();
        for queues in self.0.values() {
            waiting
                .extend(queues.calls.iter().filter_map(VecDeque::front).map(|call| (call.member.rank, call)));
        }
        let explain = |call: &Call, absent: Vec<u32>, group: Vec<u32>| {
            // An absent rank is often in another call, which the user must see too.
            let elsewhere = absent.iter().find_map(|rank| waiting.get_key_value(rank));
            let elsewhere = elsewhere.map_or(String::new(), |(rank, call)| {
                format!("; rank {rank} waits in its {}", call.title(program))
            });
            let title = call.title(program);
            let why = match call.member.communicator {
                Communicator::Pair { tag, .. } => {
                    let (kind, other) =
                        [("unmatched_send", "recv"), ("unmatched_receive", "send")][call.member.group_rank];
                    let (peer, message) =
                        (absent[0], format!("its {title} has no `{other}` to match it{elsewhere}"));
                    let fix = format!("add the `{other}` on rank {peer}, or post it before that rank waits");
                    Diagnostic::error(kind, message).with("peer", peer).with("tag", tag).with("fix", fix)
                }
                Communicator::Group { domain, .. } => {
                    let message = format!(
                        "its {title} ({}) lacks {}{elsewhere}",
                        name_ranks(&group),
                        name_ranks(&absent)
                    );
                    let why = Diagnostic::error("absent_member", message)
                        .with("domain", program.domains[domain].name.as_str());
                    why.with("group", group).with("absent", absent.clone()).with("fix", SAME_CALLS)
                }
            };
            let why = why.with("bytes", call.descriptor.bytes);
            Unmatched {
                requester: call.requester,
                communicator: call.member.communicator,
                absent,
                why,
                names_other_call: !elsewhere.is_empty(),
            }
        };
        let stuck = self.0.iter().filter_map(|(communicator, queues)| {
            let (call, group) =
                (queues.calls.iter().find_map(|calls| calls.front())?, communicator.ranks(program));
            let absent = group.iter().zip(&queues.calls).filter(|member| member.1.is_empty());
            Some(explain(call, absent.map(|member| *member.0).collect(), group.to_vec()))
        });
        let mut stuck: Vec<_> = stuck.collect();
        stuck.sort_by_key(Unmatched::precedence);
        stuck
    }
}
