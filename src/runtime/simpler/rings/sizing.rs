//! Sizes with which a program's rings never run out for good, whatever the schedule.
//!
//! While the orchestrator waits for room, every task that it has submitted runs to its end. So a
//! ring drains up to its oldest task that the orchestrator itself keeps, and never past it. That
//! point follows from the program alone, and so the sizes can be worked out with no clock.
//!
//! Each size holds whatever the others are, and so does any larger one. The argument fails only if a
//! task waits for a later one, as through a signal, so callers also try the sizes.

use super::heap_size::{Block, least_safe_heap};
use super::ring::{INLINE_EDGES, POOL_RECLAIM_STEP};
use crate::error::{Error, Result};
use crate::model::{Capacity, Model, RuntimeKind};
use crate::trace::{RINGS, TaskKind};
use crate::workload::graph::{self, Visit};
use crate::workload::{Op, Program, TaskId};

/// When a task stops being kept by the orchestrator.
#[derive(Clone, Copy, PartialEq)]
#[expect(clippy::enum_variant_names, reason = "each reads as a phrase after `Release::`")]
pub(crate) enum Release {
    /// When its scope closes.
    WithScope,
    /// When a task goes to a shallower ring. That is the latest that a scope can have closed, for a
    /// program whose scopes were not recorded.
    WithShallowerTask,
    /// At the end of the round, so that the rings hold everything.
    WithRound,
}

/// A size for each capacity and ring.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Sizes([[u64; RINGS]; Capacity::ALL.len()]);

impl std::ops::Index<Capacity> for Sizes {
    type Output = [u64; RINGS];

    fn index(&self, capacity: Capacity) -> &[u64; RINGS] {
        &self.0[capacity as usize]
    }
}

impl std::ops::IndexMut<Capacity> for Sizes {
    fn index_mut(&mut self, capacity: Capacity) -> &mut [u64; RINGS] {
        &mut self.0[capacity as usize]
    }
}

impl Sizes {
    fn raise(&mut self, capacity: Capacity, ring: usize, size: u64) {
        let rings = if capacity.is_per_ring() { ring..ring + 1 } else { 0..RINGS };
        self[capacity][rings].iter_mut().for_each(|own| *own = size.max(*own));
    }
}

/// The sizes that a program needs on every rank. A capacity that it does not use has size 0.
///
/// The result is `None` if the program has more than `max_tasks` tasks.
pub(crate) fn needs(
    program: &Program,
    model: &Model,
    release: Release,
    max_tasks: u64,
) -> Result<Option<Sizes>> {
    let kind = model.runtime.kind;
    // Until the schedulers start, no task ends.
    let release = match kind {
        RuntimeKind::TensormapAndRingbuffer if !model.runtime.serial => release,
        _ => Release::WithRound,
    };
    let (mut sizes, mut tasks) = (Sizes::default(), 0);
    for rank in 0..program.ranks {
        let mut round = Round::new(0, release, kind);
        let walked = graph::walk(program, rank, |step| {
            if step.round != round.number {
                std::mem::replace(&mut round, Round::new(step.round, release, kind)).end(&mut sizes);
            }
            round.step(program, step, &mut sizes);
            tasks += u64::from(matches!(step.op, Op::Submit));
            // This error only stops the walk.
            if tasks > max_tasks { Err(Error::new("", "")) } else { Ok(()) }
        });
        if tasks > max_tasks {
            return Ok(None);
        }
        walked?;
        round.end(&mut sizes);
    }
    if model.rings.spill_pool.is_none() {
        for (ring, spills) in std::mem::take(&mut sizes[Capacity::SpillPool]).into_iter().enumerate() {
            sizes.raise(Capacity::DepPool, ring, spills);
        }
    }
    Ok(Some(sizes))
}

/// What the tasks before some point of a ring have taken in all.
#[derive(Clone, Copy, Default)]
struct Totals {
    allocations: u64,
    /// The most dependency entries that they can have taken.
    deps: u64,
    spills: u64,
    regions: u64,
}

/// One ring's tasks of one round.
struct RingUse {
    /// The totals before each task, and after the last.
    totals: Vec<Totals>,
    blocks: Vec<Block>,
    /// The number that the round's first task has in its id.
    first_id: Option<u32>,
    /// The oldest task that the orchestrator keeps.
    kept: Option<usize>,
}

impl RingUse {
    fn len(&self) -> usize {
        self.totals.len() - 1
    }

    /// The furthest that the watermark can move while the orchestrator waits.
    fn drained(&self) -> usize {
        self.kept.unwrap_or(self.len())
    }

    /// A task's number within the round, unless it is of an earlier one.
    fn position(&self, task: TaskId) -> Option<usize> {
        Some(task.local().checked_sub(self.first_id?)? as usize)
    }

    fn is_allocation(&self, task: usize) -> bool {
        self.totals[task + 1].allocations > self.totals[task].allocations
    }

    /// The most dependency entries that can be in use for good, if the watermark may come to rest
    /// anywhere from `held` to [`RingUse::drained`].
    ///
    /// The pool's last attempt to reclaim may have come just too recently for another. If that
    /// attempt can have landed on an allocation, it may have freed nothing, and so may any before it.
    fn stuck_deps(&self, held: usize) -> u64 {
        let (step, now) = (POOL_RECLAIM_STEP as usize, self.totals[self.len()]);
        if held < step {
            return now.deps;
        }
        let earliest_attempt = held + 1 - step;
        let landings = earliest_attempt.max(step) - 1..self.drained();
        if self.totals[landings.end].allocations > self.totals[landings.start].allocations {
            return now.deps;
        }
        now.deps - self.totals[earliest_attempt].deps
    }
}

/// One round of one rank, part way through. Each round starts with empty rings.
struct Round {
    number: u32,
    release: Release,
    kind: RuntimeKind,
    rings: [RingUse; RINGS],
    /// Whether each open scope is manual, the program's own first.
    scopes: Vec<bool>,
    /// The depth of the scope that holds the deepest ring's `kept`, which deeper scopes share.
    keeper_depth: usize,
}

impl Round {
    fn new(number: u32, release: Release, kind: RuntimeKind) -> Round {
        let ring =
            |_| RingUse { totals: vec![Totals::default()], blocks: Vec::new(), first_id: None, kept: None };
        Round {
            number,
            release,
            kind,
            rings: std::array::from_fn(ring),
            scopes: vec![false],
            keeper_depth: 0,
        }
    }

    fn step(&mut self, program: &Program, step: &Visit, sizes: &mut Sizes) {
        match step.op {
            Op::Open(scope) => self.scopes.push(program.scopes[scope as usize].manual),
            Op::Close => self.close_scope(),
            Op::Submit => self.submit(step, sizes),
            _ => {}
        }
    }

    fn close_scope(&mut self) {
        self.scopes.pop();
        let (depth, deepest) = (self.scopes.len(), RINGS - 1);
        if self.release == Release::WithScope && (depth < deepest || depth == self.keeper_depth) {
            self.rings[depth.min(deepest)].kept = None;
        }
    }

    fn submit(&mut self, step: &Visit, sizes: &mut Sizes) {
        let (submit, depth) = (step.submit, self.scopes.len() - 1);
        // The host has one ring, and its edges take nothing from any pool.
        let (index, pooled_deps) = match self.kind {
            RuntimeKind::HostBuildGraph => (0, &[][..]),
            _ => (submit.id.ring(), step.deps),
        };
        if self.release == Release::WithShallowerTask {
            self.rings[index + 1..].iter_mut().for_each(|deeper| deeper.kept = None);
        }
        let ring = &mut self.rings[index];
        let task = ring.len();
        if ring.kept.is_none() && index == RINGS - 1 {
            self.keeper_depth = depth;
        }
        let kept = *ring.kept.get_or_insert(task);
        ring.first_id.get_or_insert(submit.id.local());
        if submit.heap > 0 || submit.heap_bound.is_some() {
            ring.blocks.push(Block { bytes: submit.heap, bound: submit.heap_bound, kept });
        }
        // One slot of the window always stays free.
        sizes.raise(Capacity::TaskWindow, index, ((task - kept) as u64 + 2).next_power_of_two());

        let mut totals = ring.totals[task];
        totals.allocations += u64::from(submit.kind == TaskKind::Allocation);
        if !self.scopes[depth] {
            totals.regions += u64::from(submit.recorded);
        }
        // Until the task is wired it holds its producers, so no ring drains past those either.
        let mut held = self.rings.each_ref().map(RingUse::drained);
        let (mut waits, mut entries) = (0, 0);
        for dep in pooled_deps {
            let producers = &self.rings[dep.producer.ring()];
            let Some(producer) = producers.position(dep.producer) else { continue };
            held[dep.producer.ring()] = held[dep.producer.ring()].min(producer);
            waits += u64::from(dep.wait);
            entries += u64::from(dep.wait && !producers.is_allocation(producer));
        }
        let ring = &mut self.rings[index];
        if entries > 0 {
            // The runtime asks for room for every producer, though only unfinished ones take any.
            sizes.raise(Capacity::DepPool, index, ring.stuck_deps(held[index]) + waits);
            totals.deps += entries;
        }
        if pooled_deps.len() > INLINE_EDGES {
            totals.spills += (pooled_deps.len() - INLINE_EDGES) as u64;
            sizes.raise(Capacity::SpillPool, index, totals.spills - ring.totals[held[index]].spills);
        }
        ring.totals.push(totals);
        // Regions that a later write has erased are counted too, so this may be more than is needed.
        let regions =
            |(ring, held): (&RingUse, usize)| ring.totals[ring.len()].regions - ring.totals[held].regions;
        sizes.raise(Capacity::TensorMap, 0, self.rings.iter().zip(held).map(regions).sum());
    }

    fn end(self, sizes: &mut Sizes) {
        for (index, ring) in self.rings.iter().enumerate() {
            sizes.raise(Capacity::Heap, index, least_safe_heap(&ring.blocks));
        }
        if self.kind == RuntimeKind::HostBuildGraph {
            sizes.raise(Capacity::ReadyQueue, 0, (self.rings[0].len() as u64).next_power_of_two());
        }
    }
}
