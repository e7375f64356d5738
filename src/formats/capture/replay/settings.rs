//! The model keys by which a replay keeps its recorded layout, and has rings that are large enough.

use std::collections::BTreeMap;

use serde_json::Value;

use super::tasks::{RecordedTasks, SCOPE_TASKS, ring};
use crate::formats::capture::run::{HOST_BUILD_GRAPH, RUNTIMES};
use crate::model::{Capacity, Model};
use crate::trace::{Layout, PhaseKind, RINGS, RecordedSizes, Trace};

/// simpler takes any power of two in this range, for a task window and for a pool alike.
const RING_SIZES: (usize, usize) = (4, 1 << 30);

pub(super) fn layout_keys(trace: &Trace) -> BTreeMap<String, Value> {
    let Layout { clusters, unit, schedulers, owners, .. } = &trace.layout;
    let mut distinct = owners.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let threads = if owners.is_empty() { usize::from(*schedulers) } else { distinct.len() };
    let ownership = match owners {
        _ if distinct.len() < 2 => None,
        owners if owners.iter().zip(&owners[threads..]).all(|(a, b)| a == b) => Some("interleaved"),
        owners => owners.is_sorted().then_some("contiguous"),
    };
    let known = |kind: &&str| RUNTIMES.contains(kind);
    let has_wire_phases = trace.simpler.phases.iter().any(|phase| phase.kind == PhaseKind::Wire);
    let wiring =
        if trace.layout.wiring_thread { Some("thread") } else { has_wire_phases.then_some("scheduler") };
    let keys = [
        ("cores.clusters", (*clusters > 0).then(|| (*clusters).into())),
        ("cores.unit", unit.as_deref().map(Value::from)),
        ("runtime.kind", trace.origin.runtime.as_deref().filter(known).map(Value::from)),
        ("runtime.schedulers", (threads > 0).then(|| threads.into())),
        ("runtime.ownership", ownership.map(Value::from)),
        ("runtime.wiring", wiring.map(Value::from)),
        ("orchestrator.recorded_wiring", wiring.map(Value::from)),
        ("profiler.level", trace.origin.profiler_level.map(Value::from)),
    ];
    keys.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

/// The recorded sizes that are not `model`'s. Where none are recorded, it enlarges each of `model`'s rings
/// that would deadlock, since those of the recorded run did not.
pub(super) fn ring_keys(trace: &Trace, recorded: &RecordedTasks, model: &Model) -> Vec<(String, Value)> {
    if trace.is_outlined(|outline| outline.ring_sizes.is_some()) {
        return recorded_ring_keys(trace, model);
    }
    let (mut tasks, mut edges) = ([0; RINGS], [0; RINGS]);
    // The rings are emptied between rounds.
    for round in (0..trace.layout.ranks).flat_map(|rank| recorded.rounds_of(rank)) {
        let mut fan_ins: [Vec<usize>; RINGS] = Default::default();
        for &index in round {
            fan_ins[ring(trace, &trace.tasks[index as usize])].push(recorded.fan_in(index));
        }
        for (ring, fan_ins) in fan_ins.iter().enumerate() {
            // Ring 0 holds its tasks to the end. Others hold an open scope, and reclaim late.
            let held = if ring == 0 { fan_ins.len() } else { fan_ins.len().min(2 * SCOPE_TASKS) };
            tasks[ring] = tasks[ring].max(held + 1);
            edges[ring] = edges[ring].max(largest_sum(fan_ins, held) + 1);
        }
    }
    let rings = &model.rings;
    let needs = [("rings.task_window", tasks, rings.task_window), ("rings.dep_pool", edges, rings.dep_pool)];
    let grown = needs.into_iter().filter_map(|(key, needed, usual)| {
        let sizes: Vec<u32> =
            needed.into_iter().zip(usual).map(|(needed, usual)| enlarged(usual, needed)).collect();
        (sizes != usual).then(|| (key.to_owned(), sizes.into()))
    });
    let is_hosted = trace.origin.runtime.as_deref() == Some(HOST_BUILD_GRAPH);
    let queue = (is_hosted && tasks[0] > rings.ready_queue as usize)
        .then(|| ("rings.ready_queue".to_owned(), tasks[0].min(RING_SIZES.1).into()));
    grown.chain(queue).collect()
}

/// A model has one size for all ranks, so it is the largest of theirs.
fn recorded_ring_keys(trace: &Trace, model: &Model) -> Vec<(String, Value)> {
    let key = |capacity: Capacity, of: fn(RecordedSizes) -> [u64; RINGS]| {
        let ranks = trace.outlines.iter().flatten().filter_map(|outline| outline.ring_sizes.map(of));
        let sizes = ranks.reduce(|a, b| std::array::from_fn(|ring| a[ring].max(b[ring])))?;
        (sizes != model.sizes(capacity)).then(|| (capacity.key().to_owned(), sizes.to_vec().into()))
    };
    let keys = [
        key(Capacity::TaskWindow, |sizes| sizes.task_window),
        key(Capacity::Heap, |sizes| sizes.heap),
        key(Capacity::DepPool, |sizes| sizes.dep_pool),
    ];
    keys.into_iter().flatten().collect()
}

/// `usual` if it will do, and otherwise the least legal size that holds `needed`, or the largest.
fn enlarged(usual: u32, needed: usize) -> u32 {
    if needed <= usual as usize {
        return usual;
    }
    needed.clamp(RING_SIZES.0, RING_SIZES.1).next_power_of_two() as u32
}

/// The largest sum of `length` neighbours.
fn largest_sum(values: &[usize], length: usize) -> usize {
    let first: usize = values[..length].iter().sum();
    let slides = values.iter().zip(&values[length..]);
    slides.fold((first, first), |(sum, most), (old, new)| (sum + new - old, most.max(sum + new - old))).1
}

#[cfg(test)]
mod tests {
    use super::enlarged;

    #[test]
    fn an_enlarged_ring_has_a_size_that_simpler_takes() {
        let cases =
            [(16_384, 1), (16_384, 16_384), (16_384, 16_385), (1, 2), (4, (1 << 30) + 1), (4, usize::MAX)];
        let sizes = cases.map(|(usual, needed)| enlarged(usual, needed));
        assert_eq!(sizes, [16_384, 16_384, 32_768, 4, 1 << 30, 1 << 30]);
    }
}
