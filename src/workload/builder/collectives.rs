//! The collectives that a builder has taken, and whether the members of each group agree on them.

use rustc_hash::FxHashMap;

use super::operation::Collective;
use crate::error::Result;
use crate::io::{SourceSpan, SourceSpans};
use crate::workload::program::CollectiveCall;
use crate::workload::submit::{Submit, TaskId};

#[derive(Default)]
pub(super) struct Collectives {
    /// The ranks of each group, and each distinct call, in the order of their first use.
    groups: Vec<Vec<u32>>,
    calls: Vec<CollectiveCall>,
    group_numbers: FxHashMap<Vec<u32>, usize>,
    call_numbers: FxHashMap<CollectiveCall, u32>,
    /// By group and rank, that member's calls in order.
    made: FxHashMap<(usize, u32), Vec<MadeCall>>,
}

struct MadeCall {
    /// An index into [`Collectives::calls`].
    call: u32,
    task: TaskId,
    place: SourceSpan,
}

impl Collectives {
    /// Makes `task` the part of `rank` in a collective. Returns the rank's previous task in that group.
    pub fn join(
        &mut self,
        collective: Collective,
        bytes: u64,
        group: &[u32],
        rank: u32,
        task: &mut Submit,
    ) -> Option<TaskId> {
        let domain = *self.group_numbers.entry(group.to_vec()).or_insert_with(|| {
            self.groups.push(group.to_vec());
            self.groups.len() - 1
        });
        let (pattern, _, root) = collective.describe();
        let call = CollectiveCall { pattern, bytes, domain, root };
        let call = *self.call_numbers.entry(call).or_insert_with(|| {
            self.calls.push(call);
            self.calls.len() as u32 - 1
        });
        task.collective = Some(call);
        let made = self.made.entry((domain, rank)).or_default();
        let previous = made.last().map(|earlier| earlier.task);
        made.push(MadeCall { call, task: task.id, place: task.place });
        previous
    }

    /// The groups and the distinct calls, if the members of each group make the same calls in the same order.
    pub fn finish(self, places: &SourceSpans) -> Result<(Vec<Vec<u32>>, Vec<CollectiveCall>)> {
        for group in 0..self.groups.len() {
            self.check_members_agree(group, places)?;
        }
        Ok((self.groups, self.calls))
    }

    fn check_members_agree(&self, group: usize, places: &SourceSpans) -> Result<()> {
        let calls_of = |rank: u32| self.made.get(&(group, rank)).map_or(&[][..], Vec::as_slice);
        let members = &self.groups[group];
        // All members are compared with the first of those that make the most calls.
        let busiest =
            members.iter().copied().rev().max_by_key(|&rank| calls_of(rank).len()).unwrap_or_default();
        for &rank in members {
            for (nth, expected) in calls_of(busiest).iter().enumerate() {
                let Some(made) = calls_of(rank).get(nth) else {
                    let cause = format!("rank {rank} is in this collective's group, and never adds it");
                    return Err(places.error(expected.place, cause));
                };
                if made.call != expected.call {
                    let (number, other) = (nth + 1, places.describe(expected.place));
                    let cause = format!(
                        "collective {number} of this group differs between rank {rank} and rank {busiest}, which adds it at {other}"
                    );
                    return Err(places.error(made.place, cause));
                }
            }
        }
        Ok(())
    }
}
