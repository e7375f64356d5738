//! Collectives that were matched, and that cannot have met.
//!
//! Each rank's own tasks follow their causes. But where a record is damaged or missing, two ranks can seem to run
//! two collectives in opposite orders, and a replay would then report a hang that the job never had.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::engine::units::counted;
use crate::io::text::shortened;
use crate::trace::{Groups, Trace};

/// Removes meetings until the rest can all take place, and gives a note if it removed any. A meeting is its members'
/// tasks, and a task's index is also its execution's.
pub(super) fn remove(trace: &Trace, meetings: &mut Vec<Vec<u32>>) -> Option<String> {
    if meetings.is_empty() {
        return None;
    }
    let impossible = impossible(trace, meetings);
    let members = impossible.iter().flat_map(|&meeting| &meetings[meeting]);
    let first = members.map(|&task| &trace.executions[task as usize]).min_by_key(|own| own.start)?;
    let task = &trace.tasks[first.task as usize];
    let note = format!(
        "the ranks' records contradict one another, so some are damaged or missing: as recorded, the members of {} \
         would wait for each other for ever. The first is `{}` of rank {} at {}. A replay gives each member its \
         recorded time, with its waiting",
        counted(impossible.len() as u64, "collective"),
        shortened(trace.kernel_name(task)),
        task.rank,
        first.start
    );
    impossible.iter().rev().for_each(|&meeting| drop(meetings.remove(meeting)));
    Some(note)
}

/// Plays the tasks with no clock. Whenever all are stuck, it gives up the meeting of the one that really ended first.
fn impossible(trace: &Trace, meetings: &[Vec<u32>]) -> BTreeSet<usize> {
    let consumers = Groups::new(trace.tasks.len(), trace.edges.iter().map(|edge| (edge.from, edge.to)));
    let mut unfinished = vec![0_u32; trace.tasks.len()];
    trace.edges.iter().for_each(|edge| unfinished[edge.to as usize] += 1);
    let mut meeting_of = FxHashMap::default();
    for (meeting, members) in meetings.iter().enumerate() {
        meeting_of.extend(members.iter().map(|&member| (member, meeting)));
    }
    let mut absent: Vec<usize> = meetings.iter().map(Vec::len).collect();
    let mut ready: Vec<u32> = (0..).zip(&unfinished).filter(|own| *own.1 == 0).map(|own| own.0).collect();
    // The members that have come to their meetings, by their recorded ends.
    let (mut waiting, mut impossible) = (BTreeSet::new(), BTreeSet::new());
    let by_end = |task: u32| (trace.executions[task as usize].end, task);
    loop {
        let over = match ready.pop().map(|task| (task, meeting_of.get(&task).copied())) {
            Some((task, None)) => {
                for &consumer in consumers.get(task) {
                    unfinished[consumer as usize] -= 1;
                    ready.extend((unfinished[consumer as usize] == 0).then_some(consumer));
                }
                continue;
            }
            Some((task, Some(meeting))) => {
                waiting.insert(by_end(task));
                absent[meeting] -= 1;
                if absent[meeting] > 0 {
                    continue;
                }
                meeting
            }
            None => {
                let Some((_, task)) = waiting.first() else { return impossible };
                impossible.insert(meeting_of[task]);
                meeting_of[task]
            }
        };
        // From here on its members are tasks like any other.
        for &member in &meetings[over] {
            meeting_of.remove(&member);
            ready.extend(waiting.remove(&by_end(member)).then_some(member));
        }
    }
}
