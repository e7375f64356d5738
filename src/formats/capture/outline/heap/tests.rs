//! Random programs whose blocks are known, recorded as simpler would record them.

use super::*;
use crate::engine::Stream;

const KIB: u64 = 1024;
const BASE: u64 = 0x7f00_0000_1400;

struct Recording {
    rings: Vec<RingFacts>,
    uses: Vec<TensorUse>,
    /// The true size of each block, and the task that ends each scope.
    blocks: Vec<u64>,
    scope_ends: Vec<usize>,
}

/// One ring of scopes, each of which is empty again before the next. `seen` percent of the tensors are used
/// by a later task, and that task names their creator only if the scopes are automatic.
fn record(seed: u64, size: u64, seen: u64, is_manual: bool) -> Recording {
    let mut stream = Stream::named(seed, "heap", 0);
    let mut draw = |below: u64| (stream.normal().abs() * 1e6) as u64 % below;
    let (mut top, mut marks, mut outputs) = (0, vec![(0, 0)], Vec::new());
    let (mut uses, mut blocks, mut scope_ends) = (Vec::new(), Vec::new(), Vec::new());
    let mut entries: Vec<(u64, u64)> = Vec::new();
    for _ in 0..6 {
        let mut created = Vec::new();
        for _ in 0..=draw(3) {
            let tensors: Vec<u64> = (0..=draw(3)).map(|_| KIB * (1 + draw(4))).collect();
            let (bytes, count) = (tensors.iter().sum(), tensors.len() as u32);
            if top % size + bytes > size {
                top = top.next_multiple_of(size);
            }
            for bytes in tensors {
                created.push((TaskId::new(0, blocks.len() as u32), BASE + top % size, bytes));
                top += bytes;
            }
            blocks.push(bytes);
            outputs.push(if draw(2) == 0 { count..=count } else { 1..=u32::MAX });
        }
        created.retain(|_| draw(100) < seen);
        let mut named = Vec::new();
        for (creator, address, bytes) in created {
            let entry = entries.iter().position(|entry| entry.0 == address).unwrap_or_else(|| {
                entries.push((address, bytes));
                entries.len() - 1
            });
            uses.push(TensorUse {
                entry: entry as u32,
                address,
                first_bytes: entries[entry].1,
                is_sized: true,
                reach: bytes,
                earlier: [blocks.len() as u32, 0, 0, 0],
                creator: Some(creator).filter(|creator| !is_manual && !named.contains(creator)),
                retained: named.iter().copied().chain([creator]).filter(|_| !is_manual).collect(),
            });
            named.push(creator);
        }
        // The task that uses them all creates nothing.
        blocks.push(0);
        outputs.push(0..=0);
        marks.push((blocks.len() as u32, top));
        scope_ends.push(blocks.len());
    }
    Recording { rings: vec![RingFacts::new(0, size, marks, outputs)], uses, blocks, scope_ends }
}

#[test]
fn a_block_is_exact_or_truly_bounded_and_no_scope_is_undercounted() {
    for seed in 0..600 {
        // A heap of 100 KiB wraps, and holds any scope with the end that it skips.
        let (size, seen) = ([1 << 20, 100 * KIB][seed as usize % 2], [100, 70, 30, 0][seed as usize / 2 % 4]);
        let Recording { rings, uses, blocks, scope_ends } = record(seed, size, seen, seed / 8 % 3 == 0);
        let found = infer(&rings, &uses).unwrap().blocks.remove(0);
        for (block, &bytes) in found.iter().zip(&blocks) {
            let holds = block.bound.map_or(block.bytes == bytes, |bound| bound.at_most >= bytes);
            assert!(holds, "seed {seed}: {found:?} for {blocks:?}");
        }
        for (start, end) in [0].into_iter().chain(scope_ends.clone()).zip(scope_ends) {
            let total: u64 = found[start..end].iter().map(|block| block.bytes).sum();
            assert!(total >= blocks[start..end].iter().sum(), "seed {seed}: {found:?} for {blocks:?}");
        }
    }
}

#[test]
fn every_block_is_exact_where_every_tensor_is_used_in_an_automatic_scope() {
    for seed in 0..50 {
        let Recording { rings, uses, blocks, .. } = record(seed, 1 << 20, 100, false);
        let found = infer(&rings, &uses).unwrap().blocks.remove(0);
        let exact: Vec<_> = blocks.iter().map(|&bytes| HeapBlock { bytes, bound: None }).collect();
        assert_eq!(found, exact, "seed {seed}");
    }
}

/// Upstream's `heap_empty_ring_rebase`: the second block of 1 MiB skips the last half MiB of the heap.
#[test]
fn a_skipped_end_belongs_to_no_block() {
    let marks = vec![(0, 0), (1, 1024 * KIB), (2, 2560 * KIB)];
    let rings = [RingFacts::new(0, 1536 * KIB, marks, vec![1..=1, 1..=1])];
    assert_eq!(infer(&rings, &[]).unwrap().blocks[0], [HeapBlock { bytes: 1024 * KIB, bound: None }; 2]);
}

#[test]
fn a_heap_that_grows_where_nothing_is_created_is_not_explained() {
    assert!(infer(&[RingFacts::new(0, 1 << 20, vec![(0, 0), (2, KIB)], vec![0..=0, 0..=0])], &[]).is_none());
}
