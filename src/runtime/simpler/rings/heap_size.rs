//! The least heap with which one ring's blocks always find room.
//!
//! A block goes to the same offset whether it waits or not, so one pass covers every schedule. In it the
//! heap is empty at the start of each group of blocks that are kept together, and its whole state there is
//! its top. The pass follows every top that is possible, so it can try a range of sizes at once, and blocks
//! whose sizes are only bounded.

use std::ops::RangeInclusive;

use crate::trace::HeapBound;
use crate::workload::script::HEAP_GRAIN;

/// The search takes about this many steps at most. If it stops there, its answer is safe but may be
/// larger than needed.
const SEARCH_STEPS: usize = 20_000_000;

/// A task's heap block.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub bytes: u64,
    pub bound: Option<HeapBound>,
    /// The oldest task that cannot retire while this one waits for room.
    pub kept: usize,
}

/// A block among those that are kept together, in grains from the start of the first.
struct Placed {
    /// The least and the most that it can start at.
    starts: [u64; 2],
    latest_end: u64,
}

/// The least size from which every heap has room for these blocks.
///
/// A larger heap can fail where a smaller one works, since it wraps at other blocks. So the search
/// starts from a size that is sure to work, and comes down until one may fail.
pub(super) fn least_safe_heap(blocks: &[Block]) -> u64 {
    let groups: Vec<Vec<Placed>> = blocks.chunk_by(|a, b| a.kept == b.kept).map(place).collect();
    let (mut safe, mut stride, mut steps) = (sure_size(&groups), 1, 0);
    let has_exact_totals = blocks.iter().all(|block| block.bound.is_none_or(|bound| bound.is_total_exact));
    while has_exact_totals && stride > 0 && safe > 0 && steps < SEARCH_STEPS {
        let least = safe.saturating_sub(stride);
        if always_fits(&groups, least..=safe - 1, &mut steps) {
            (safe, stride) = (least, stride.saturating_mul(2));
        } else {
            stride /= 2;
        }
    }
    safe.saturating_mul(HEAP_GRAIN)
}

fn place(together: &[Block]) -> Vec<Placed> {
    let mut end = 0;
    let placed = |block: &Block| {
        let start = end;
        end += block.bytes / HEAP_GRAIN;
        let most = block.bound.map_or(block.bytes, |bound| bound.at_most) / HEAP_GRAIN;
        Placed { starts: [end.saturating_sub(most).min(start), start], latest_end: end }
    };
    together.iter().map(placed).collect()
}

fn total(group: &[Placed]) -> u64 {
    group.last().map_or(0, |last| last.latest_end)
}

/// A size from which every heap has room, wherever its top stands.
fn sure_size(groups: &[Vec<Placed>]) -> u64 {
    let (mut sure, mut taken) = (0, 0u64);
    for group in groups {
        taken = taken.saturating_add(total(group));
        // A skipped end is shorter than the block that skipped it. A lone block finds an empty heap.
        let sizes = group.iter().map(|block| block.latest_end - block.starts[0]);
        let skipped = sizes.max().filter(|_| group.len() > 1).unwrap_or(0);
        // Nothing is skipped before the heap first wraps.
        sure = total(group).saturating_add(skipped).min(taken).max(sure);
    }
    sure
}

/// Whether the blocks surely find room in each of these sizes, by the rules of `Heap::take`. For one size
/// and exact blocks the answer is exact.
fn always_fits(groups: &[Vec<Placed>], sizes: RangeInclusive<u64>, steps: &mut usize) -> bool {
    let (least, most) = sizes.into_inner();
    let (mut tops, mut next) = (vec![[0, 0]], Vec::new());
    for group in groups {
        let total = total(group);
        if total > least {
            return false;
        }
        for &[low, high] in &tops {
            next.extend((low + total <= most).then(|| [low + total, (high + total).min(most)]));
            let first = group.partition_point(|block| high + block.latest_end <= least);
            for (index, block) in group.iter().enumerate().skip(first) {
                let ([earliest, latest], end) = (block.starts, block.latest_end);
                *steps += 1;
                if low + earliest > most {
                    break;
                }
                // These are the tops from which this block is the one that wraps. Such a top stays as the
                // tail, and the rest of the group must end short of it.
                let (low, high) = (low.max((least + 1).saturating_sub(end)), high.min(most - earliest));
                let may_fail = if index == 0 {
                    // A first block that does not end short of the tail makes the heap start again.
                    let earliest_end = group.get(1).map_or(end, |second| second.starts[0]);
                    low.max(earliest_end + 1) <= high.min(total)
                } else {
                    low + earliest <= total
                };
                if may_fail && low <= high {
                    return false;
                }
                next.extend((low <= high).then_some([total - latest, total - earliest]));
            }
        }
        *steps += tops.len();
        next.sort_unstable();
        next.dedup_by(|later, kept| {
            let is_joined = later[0] <= kept[1] + 1;
            kept[1] = if is_joined { kept[1].max(later[1]) } else { kept[1] };
            is_joined
        });
        tops.clear();
        std::mem::swap(&mut tops, &mut next);
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simpler::rings::heap::Heap;

    /// The blocks of these scopes, whose sizes are in KiB.
    fn blocks(scopes: &[impl AsRef<[u64]>]) -> Vec<Block> {
        let block = |kept| move |kib: &u64| Block { bytes: kib * 1024, bound: None, kept };
        scopes.iter().enumerate().flat_map(|(kept, scope)| scope.as_ref().iter().map(block(kept))).collect()
    }

    /// Whether the ring's own heap fails, if it is emptied after each scope.
    fn fails(scopes: &[Vec<u64>], kib: u64) -> bool {
        let mut heap = Heap::new(kib);
        !scopes.iter().all(|scope| {
            heap.tail = heap.top;
            scope.iter().all(|&kib| heap.take(kib).is_some())
        })
    }

    fn draws() -> impl FnMut(u64) -> u64 {
        let mut stream = crate::engine::Stream::named(1, "blocks", 0);
        move |most| 1 + (stream.normal().abs() * 1e6) as u64 % most
    }

    /// simpler's own verdict on benchmark_bgemm: 767 KiB deadlocks, and 768 KiB finishes.
    #[test]
    fn scopes_of_two_blocks_need_room_for_three() {
        assert_eq!(least_safe_heap(&blocks(&[[256, 256]; 5])), 768 * 1024);
    }

    #[test]
    fn one_scope_needs_only_its_own_bytes() {
        assert_eq!(least_safe_heap(&blocks(&[[5, 1, 9]])), 15 * 1024);
        assert_eq!(least_safe_heap(&[]), 0);
    }

    #[test]
    fn the_answer_lies_just_above_the_largest_heap_that_fails() {
        let (mut draw, mut work_by_luck) = (draws(), 0);
        for _ in 0..500 {
            let scopes: Vec<Vec<u64>> = (0..6).map(|_| (0..draw(3)).map(|_| draw(9)).collect()).collect();
            let largest_failure = (0..200).rfind(|&kib| fails(&scopes, kib)).unwrap();
            assert_eq!(least_safe_heap(&blocks(&scopes)), (largest_failure + 1) * 1024, "{scopes:?}");
            work_by_luck += usize::from(!(0..largest_failure).all(|kib| fails(&scopes, kib)));
        }
        assert!(work_by_luck > 0, "no case had a smaller heap that works");
    }

    #[test]
    fn the_answer_holds_wherever_bounded_blocks_truly_end() {
        let mut draw = draws();
        for _ in 0..500 {
            let scopes: Vec<Vec<u64>> =
                (0..6).map(|_| (0..=draw(2)).map(|_| 3 + draw(9)).collect()).collect();
            let (mut bounded, mut first) = (blocks(&scopes), 0);
            // Each scope's first block may end up to 3 KiB earlier.
            for scope in &scopes {
                for (block, slack) in bounded[first..].iter_mut().zip([0, 3 * 1024]) {
                    block.bound = Some(HeapBound { at_most: block.bytes + slack, is_total_exact: true });
                }
                first += scope.len();
            }
            let advised = least_safe_heap(&bounded) / 1024;
            for _ in 0..10 {
                let mut truth = scopes.clone();
                for (scope, moved) in truth.iter_mut().map(|scope| (scope, draw(4) - 1)) {
                    (scope[0], scope[1]) = (scope[0] - moved, scope[1] + moved);
                }
                assert!(!(advised..advised + 15).any(|kib| fails(&truth, kib)), "{advised} for {truth:?}");
            }
        }
    }
}
