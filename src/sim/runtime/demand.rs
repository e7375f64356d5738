//! What a program needs of its rings under any timing, found by running it with no clock.
//!
//! A ring can always drain up to the oldest task of an open scope, and never past it. So what the
//! tasks from there on take at once is what the ring must hold.

use std::collections::VecDeque;

use super::orchestrator::Resource;
use super::ring::POOL_RECLAIM_STEP;
use super::submit::INLINE_EDGES;
use crate::error::Error;
use crate::graph;
use crate::scenario::{Op, Program};
use crate::trace::RINGS;

/// Enough to size any ring that a device could have, and quick enough for an error message.
const MAX_TASKS: u32 = 2_000_000;

pub(super) struct Demand {
    /// The most that open scopes pin at once.
    pub pinned: u64,
    /// A capacity with which the resource never runs out for good.
    pub enough: u64,
    /// Whether the whole program was seen.
    pub is_complete: bool,
}

/// The demand on one resource of one ring. On the host, everything stays pinned in ring 0.
pub(super) fn demand(program: &Program, rank: u32, on_host: bool, ring: usize, resource: Resource) -> Demand {
    let (mut total, mut pinned, mut largest, mut with_backlog, mut round) = (0u64, 0, 0, 0, 0);
    // For each open scope: whether it is manual, and the total before its first task here.
    let mut scopes: Vec<(bool, Option<u64>)> = vec![(false, None)];
    // The totals before the latest tasks, which the dependency pool may not have reclaimed yet.
    let (mut recent, mut backlog) = (VecDeque::new(), 0);
    let walked = graph::walk(program, rank, |step| {
        if std::mem::replace(&mut round, step.round) != step.round {
            scopes[0].1 = None;
        }
        match step.op {
            Op::Open(scope) => scopes.push((program.scopes[scope as usize].manual, None)),
            Op::Close => drop(scopes.pop()),
            Op::Submit if on_host || resource == Resource::TensorMap || step.submit.id.ring() == ring => {
                let owner = if on_host { 0 } else { scopes.len() - 1 };
                let amount = match resource {
                    Resource::Window => 1,
                    Resource::Heap => step.submit.heap,
                    Resource::DepPool => step.deps.len() as u64,
                    Resource::SpillPool => step.deps.len().saturating_sub(INLINE_EDGES) as u64,
                    Resource::TensorMap if scopes[scopes.len() - 1].0 => 0,
                    Resource::TensorMap => step.submit.recorded.into(),
                };
                if scopes.iter().all(|scope| scope.1.is_none()) {
                    backlog = total - recent.front().unwrap_or(&total);
                }
                scopes[owner].1.get_or_insert(total);
                recent.push_back(total);
                if recent.len() >= POOL_RECLAIM_STEP as usize {
                    recent.pop_front();
                }
                total = total.saturating_add(amount);
                let now = total - scopes.iter().find_map(|scope| scope.1).unwrap_or(total);
                (pinned, largest, with_backlog) =
                    (now.max(pinned), amount.max(largest), with_backlog.max(now + backlog));
            }
            _ => {}
        }
        if step.index < MAX_TASKS { Ok(()) } else { Err(Error::new("", "")) }
    });
    let enough = match resource {
        Resource::Window => (pinned + 1).next_power_of_two().max(4),
        // Scopes that share the ring may start anywhere in it, and a block wastes the end it skips.
        Resource::Heap if !on_host && pinned != total => pinned.saturating_add(largest),
        Resource::DepPool => with_backlog,
        _ => pinned,
    };
    Demand { pinned, enough, is_complete: walked.is_ok() }
}

/// A `--set` value that changes one ring's capacity and keeps the others.
pub(super) fn with_ring(mut values: [String; RINGS], ring: usize, value: String) -> String {
    values[ring] = value;
    values.join(",")
}
