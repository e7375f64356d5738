//! A task as a running program asks for it: its id, its tensors, its edges and its times.

use std::sync::Arc;

use super::body::Call;
use super::{Role, Symbol, View};
use crate::engine::Time;
use crate::engine::units::Dimension;
use crate::io::SourceSpan;
use crate::trace::{Parts, RINGS, TaskKind};

/// A task of one rank: its ring, and its number among that ring's tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TaskId(u32);

impl TaskId {
    #[inline]
    pub fn new(ring: usize, local: u32) -> TaskId {
        TaskId(local << 2 | ring as u32)
    }

    #[inline]
    pub fn ring(self) -> usize {
        self.0 as usize % RINGS
    }

    #[inline]
    pub fn local(self) -> u32 {
        self.0 >> 2
    }

    /// As the runtime and its traces write it.
    pub fn wide(self) -> u64 {
        (self.ring() as u64) << 32 | u64::from(self.local())
    }
}

impl std::fmt::Display for TaskId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(&crate::trace::task_label(self.wide()))
    }
}

/// A task as the program asks for it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Submit {
    pub id: TaskId,
    /// A kernel whose predicate is false arrives as a dummy.
    pub kind: TaskKind,
    pub kernel: u32,
    pub parts: Parts,
    pub blocks: u32,
    pub sync_start: bool,
    pub early: bool,
    /// Whether it has a predicate, which rules out early dispatch.
    pub predicated: bool,
    pub durations: Durations,
    pub args: Vec<Arg>,
    /// How many of those the tensor map looks up or records, and how many it records.
    pub mapped: u32,
    pub recorded: u32,
    /// Whether any of them [`Arg::outlives_scope`].
    pub has_outlived: bool,
    pub scalars: Vec<(Symbol, i64, Dimension)>,
    /// The explicit edges, until the tensor map adds those that it infers.
    pub deps: Deps,
    /// What its new tensors take from the heap ring.
    pub heap: u64,
    pub place: SourceSpan,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Arg {
    pub role: Role,
    /// What the program calls its tensor.
    pub tensor: Symbol,
    pub view: View,
    /// The task that allocated it; none for an external tensor.
    pub creator: Option<TaskId>,
    pub manual_dep: bool,
    /// Whether the scope that allocated it has closed, so that its memory may be reused.
    pub outlives_scope: bool,
    pub place: SourceSpan,
}

impl Arg {
    /// Whether the tensor map looks for its writers.
    #[inline]
    pub fn is_looked_up(&self) -> bool {
        matches!(self.role, Role::In | Role::InOut) && !self.manual_dep
    }

    /// Whether the tensor map records its task as a writer.
    #[inline]
    pub fn is_recorded(&self) -> bool {
        matches!(self.role, Role::InOut | Role::Out) && !self.manual_dep
    }
}

/// An edge from an earlier task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dep {
    pub producer: TaskId,
    /// Whether it orders execution.
    pub wait: bool,
    /// Whether it keeps the producer's slot and heap until the consumer is done.
    pub retain: bool,
}

impl Dep {
    #[inline]
    fn merge(&mut self, other: Dep) {
        self.wait |= other.wait;
        self.retain |= other.retain;
    }
}

/// One edge for each producer, in the order of their ids, with the flags of all that were added.
#[derive(Clone, Debug, Default)]
pub(crate) struct Deps(Vec<Dep>);

impl Deps {
    /// Up to this length the list is kept in order. A longer one is sorted once, by [`Deps::finish`].
    const SHORT: usize = 32;

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline(always)]
    pub fn add(&mut self, dep: Dep) {
        let mut at = self.0.len();
        if at < Self::SHORT {
            for known in self.0.iter_mut().rev().take_while(|known| known.producer >= dep.producer) {
                if known.producer == dep.producer {
                    return known.merge(dep);
                }
                at -= 1;
            }
        }
        // `Vec::insert` would make a call to move an edge or two.
        let last = self.0[at..].iter_mut().fold(dep, |carried, known| std::mem::replace(known, carried));
        self.0.push(last);
    }

    /// Must follow the last [`Deps::add`].
    #[inline]
    pub fn finish(&mut self) {
        if self.0.len() > Self::SHORT {
            self.0.sort_unstable_by_key(|dep| dep.producer);
            self.0.dedup_by(|later, kept| {
                let is_same = later.producer == kept.producer;
                if is_same {
                    kept.merge(*later);
                }
                is_same
            });
        }
    }
}

impl std::ops::Deref for Deps {
    type Target = [Dep];

    #[inline]
    fn deref(&self) -> &[Dep] {
        &self.0
    }
}

/// How long a task's blocks run.
#[derive(Clone, Debug)]
pub(crate) enum Durations {
    Same(Time),
    /// By block, then by core of the cluster.
    ByBlock(Arc<Vec<[Time; 3]>>),
    /// Only running the kernel's body can tell. Until then they count as zero.
    Body(Arc<Call>),
}

impl Default for Durations {
    fn default() -> Durations {
        Durations::Same(Time::ZERO)
    }
}

impl Durations {
    #[inline]
    pub fn get(&self, block: u32, part: usize) -> Time {
        match self {
            Durations::Same(time) => *time,
            Durations::ByBlock(times) => times[block as usize][part],
            Durations::Body(_) => Time::ZERO,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_come_sorted_and_merged_in_a_list_of_any_length() {
        for count in [1, 2, 5, 31, 32, 33, 100] {
            let dep = |local, wait, retain| Dep { producer: TaskId::new(1, local), wait, retain };
            let mut deps = Deps::default();
            // 37 shares no factor with any count, so each producer comes once in a round.
            (0..count).for_each(|step| deps.add(dep(step * 37 % count, true, false)));
            (0..count).step_by(2).for_each(|local| deps.add(dep(local, false, true)));
            deps.finish();
            assert_eq!(*deps, *(0..count).map(|local| dep(local, true, local % 2 == 0)).collect::<Vec<_>>());
        }
    }
}
