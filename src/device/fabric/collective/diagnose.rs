//! Calls that do not match, or that nothing matches. In a message, "it" is the caller's task.

use std::collections::BTreeMap;

use super::{Call, Collectives, Party, Terms};
use crate::device::fabric::{PostKey, name_ranks};
use crate::engine::units::{count, size};
use crate::trace::Diagnostic;
use crate::workload::Program;

const SAME_CALLS: &str = "make the same calls in the same order on every member";

impl Terms {
    /// What sets it apart from `other`, which differs from it.
    fn beside(&self, other: &Terms, ranks: &[u32]) -> String {
        let detail = if self.pattern != other.pattern || self.bytes != other.bytes {
            format!("of {} bytes", count(self.bytes))
        } else if let Some(dtype) = self.dtype.filter(|_| self.dtype != other.dtype) {
            format!("of {dtype:?}")
        } else if self.root != other.root {
            format!("from rank {}", ranks[self.root as usize])
        } else if self.reduce != other.reduce {
            format!("by `{:?}`", self.reduce)
        } else {
            format!("by `{}`", self.algorithm)
        };
        detail.to_lowercase()
    }
}

impl Call {
    pub(super) fn mismatch(&self, other: &Call, ranks: &[u32]) -> Diagnostic {
        let (own, theirs) = (self.describe(other, ranks), other.describe(self, ranks));
        let peer = ranks[other.member];
        let message = format!("its {own} is matched with rank {peer}'s {theirs}");
        Diagnostic::error("collective_mismatch", message).with("peer", peer).with("fix", SAME_CALLS)
    }

    fn describe(&self, other: &Call, ranks: &[u32]) -> String {
        format!("{} {}", self.name(), self.terms.beside(&other.terms, ranks))
    }

    fn name(&self) -> String {
        match (self.party, self.member) {
            (Party::Pair { .. }, 1) => "receive".to_owned(),
            _ => self.terms.pattern.to_string(),
        }
    }

    /// The call, with whom it is made.
    fn title(&self, program: &Program) -> String {
        let (name, bytes) = (self.name(), size(self.terms.bytes));
        match self.party {
            Party::Pair { to, tag, .. } if self.member == 0 => {
                format!("{name} of {bytes} to rank {to} with tag {tag}")
            }
            Party::Pair { from, tag, .. } => format!("{name} of {bytes} from rank {from} with tag {tag}"),
            Party::Group { domain, .. } => {
                format!("{name} of {bytes} in domain `{}`", program.domains[domain].name)
            }
        }
    }
}

/// A party's oldest call, which some members have not matched.
pub(crate) struct Unmatched {
    pub post: PostKey,
    pub party: Party,
    /// Their ranks, in order.
    pub absent: Vec<u32>,
    pub why: Diagnostic,
    /// Whether `why` names another call in which one of them waits.
    pub is_told: bool,
}

impl Collectives {
    /// The parties that have a call that is not matched.
    pub fn parties(&self) -> impl Iterator<Item = Party> {
        self.gatherings.keys().copied()
    }

    /// For each party whose oldest call is not matched: one such call, and why.
    pub fn unmatched(&self, program: &Program) -> Vec<Unmatched> {
        let mut waiting = BTreeMap::new();
        for (party, gathering) in &self.gatherings {
            let calls = party.ranks(program).into_iter().zip(&gathering.calls);
            waiting.extend(calls.filter_map(|(rank, calls)| Some((rank, calls.front()?))));
        }
        let explain = |call: &Call, absent: Vec<u32>, group: Vec<u32>| {
            // An absent rank is often in another call, which is the other half of the story.
            let elsewhere = absent.iter().find_map(|rank| waiting.get_key_value(rank));
            let elsewhere = elsewhere.map_or(String::new(), |(rank, call)| {
                format!("; rank {rank} waits in its {}", call.title(program))
            });
            let title = call.title(program);
            let why = match call.party {
                Party::Pair { tag, .. } => {
                    let (kind, other) =
                        [("unmatched_send", "recv"), ("unmatched_receive", "send")][call.member];
                    let (peer, message) =
                        (absent[0], format!("its {title} has no `{other}` to match it{elsewhere}"));
                    let fix = format!("add the `{other}` on rank {peer}, or post it before that rank waits");
                    Diagnostic::error(kind, message).with("peer", peer).with("tag", tag).with("fix", fix)
                }
                Party::Group { domain, .. } => {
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
            let why = why.with("bytes", call.terms.bytes);
            Unmatched { post: call.post, party: call.party, absent, why, is_told: !elsewhere.is_empty() }
        };
        let stuck = self.gatherings.iter().filter_map(|(party, gathering)| {
            let (call, group) =
                (gathering.calls.iter().find_map(|calls| calls.front())?, party.ranks(program));
            let absent = group.iter().zip(&gathering.calls).filter(|member| member.1.is_empty());
            Some(explain(call, absent.map(|member| *member.0).collect(), group))
        });
        stuck.collect()
    }
}
