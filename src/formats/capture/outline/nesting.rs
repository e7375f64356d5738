//! One program order for a graph's tasks, its allocations and its scopes.
//!
//! The graph orders the tasks, and the scope statistics order the scopes and count each ring's slots.
//! A slot that no task took is an allocation. It goes as early as its ring allows, and so before every use.

use rustc_hash::FxHashMap;

use super::scope_stats::{Record, ScopeStats};
use crate::engine::units::count;
use crate::formats::capture::deps::Link;
use crate::formats::capture::fields::Id;
use crate::trace::{RINGS, ScopeMark, ScopeSite, task_label};

/// A counter that claims more allocations than this is damaged, and would only exhaust the memory.
const MAX_ALLOCATIONS: u64 = 1 << 22;

pub(in super::super) struct Nesting {
    /// Every task and allocation, in the order of submission.
    pub ids: Vec<Id>,
    /// No scope is marked manual yet.
    pub marks: Vec<ScopeMark>,
}

fn id_of(ring: usize, local: u32) -> Id {
    Id((ring as u64) << 32 | u64::from(local))
}

/// Fits the tasks, whose order is `stated`, into the scopes. It fails with the reason why they do not fit.
pub(in super::super) fn nest(stats: &ScopeStats, stated: &[Id], links: &[Link]) -> Result<Nesting, String> {
    let mut slots = [0; RINGS];
    stats.records.iter().for_each(|record| slots[record.ring] = record.tasks);
    let total: u64 = slots.iter().copied().map(u64::from).sum();
    if total > stated.len() as u64 + MAX_ALLOCATIONS {
        return Err(format!(
            "it counts {} tasks, and the graph {}",
            count(total),
            count(stated.len() as u64)
        ));
    }
    let named = stated.iter().copied().chain(links.iter().flat_map(|link| [link.pred, link.succ]));
    for id in named {
        if slots.get((id.0 >> 32) as usize).is_none_or(|&slots| id.0 as u32 >= slots) {
            return Err(format!("no scope holds the graph's task {}", task_label(id.0)));
        }
    }
    let mut merge = Merge {
        stated,
        is_stated: slots.map(|slots| vec![false; slots as usize]),
        needs: FxHashMap::default(),
        taken: [0; RINGS],
        nesting: Nesting { ids: Vec::with_capacity(total as usize), marks: Vec::new() },
    };
    stated.iter().for_each(|id| merge.is_stated[(id.0 >> 32) as usize][id.0 as u32 as usize] = true);
    for Link { pred, succ, .. } in links {
        let needed = &mut merge.needs.entry(*succ).or_default()[(pred.0 >> 32) as usize];
        *needed = (pred.0 as u32 + 1).max(*needed);
    }
    merge.run(&stats.records)?;
    Ok(merge.nesting)
}

struct Merge<'a> {
    /// The stated tasks that are still to be placed.
    stated: &'a [Id],
    /// For each slot of each ring, whether it is one of the stated tasks.
    is_stated: [Vec<bool>; RINGS],
    /// For each consumer, how many slots each ring must have taken before it.
    needs: FxHashMap<Id, [u32; RINGS]>,
    taken: [u32; RINGS],
    nesting: Nesting,
}

impl Merge<'_> {
    fn run(&mut self, records: &[Record]) -> Result<(), String> {
        // For each record that opens a scope, its ring's count when that scope closes.
        let (mut ends, mut open) = (vec![0; records.len()], Vec::new());
        for (index, record) in records.iter().enumerate() {
            match record.opens {
                Some(_) => open.push(index),
                None => open.pop().into_iter().for_each(|start| ends[start] = record.tasks),
            }
        }
        for (index, record) in records.iter().enumerate() {
            if let Some(&scope) = open.last() {
                let ring = records[scope].ring;
                // A record of another ring does not say how far this one has come.
                let is_counted = record.ring == ring;
                self.take_up_to(ring, if is_counted { record.tasks } else { ends[scope] });
                if is_counted && self.taken[ring] < record.tasks {
                    let label = task_label(id_of(ring, self.taken[ring]).0);
                    return Err(format!("the graph has task {label} later than the scopes do"));
                }
            }
            match record.opens {
                Some(_) => open.push(index),
                None => drop(open.pop()),
            }
            if index > 0 && !open.is_empty() {
                let opens = record.opens.clone().map(|name| ScopeSite { name, is_manual: false });
                self.nesting.marks.push(ScopeMark { tasks: self.nesting.ids.len() as u32, opens });
            }
        }
        Ok(())
    }

    /// Places a ring's slots below `end`, until one is a task whose turn has not come.
    fn take_up_to(&mut self, ring: usize, end: u32) {
        while self.taken[ring] < end {
            let id = id_of(ring, self.taken[ring]);
            if self.is_stated[ring][self.taken[ring] as usize] {
                let needs = self.needs.get(&id).copied().unwrap_or_default();
                if self.stated.first() != Some(&id) || (0..RINGS).any(|ring| needs[ring] > self.taken[ring]) {
                    return;
                }
                self.stated = &self.stated[1..];
            }
            self.nesting.ids.push(id);
            self.taken[ring] += 1;
        }
    }
}
