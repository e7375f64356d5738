//! The address of the heap, which no file states.
//!
//! The rings' heaps lie one after another in one allocation, so one address places them all.

use std::ops::RangeInclusive;

use super::{RingFacts, TensorUse};
use crate::workload::script::HEAP_GRAIN;

/// More candidates than this would mean that the addresses say next to nothing.
const MAX_CANDIDATES: usize = 8;

/// The addresses at which the heap may start. There are none if the tensors do not show it.
pub(super) fn candidates(rings: &[RingFacts], uses: &[TensorUse]) -> Vec<u64> {
    let allowed = allowed_by_creators(rings, uses);
    if let Some(allowed) = allowed.as_ref().filter(|allowed| allowed.start() == allowed.end()) {
        return vec![*allowed.start()];
    }
    let mut tensors: Vec<(u64, u64)> =
        uses.iter().map(|used| (used.address, used.first_bytes.next_multiple_of(HEAP_GRAIN))).collect();
    tensors.sort_unstable();
    tensors.dedup_by_key(|tensor| tensor.0);
    let mut bytes_before = vec![0_u64];
    tensors
        .iter()
        .for_each(|tensor| bytes_before.push(bytes_before[bytes_before.len() - 1].saturating_add(tensor.1)));
    let bytes_within = |start: u64, length: u64| {
        let [first, past] =
            [start, start.saturating_add(length)].map(|at| tensors.partition_point(|tensor| tensor.0 < at));
        bytes_before[past] - bytes_before[first]
    };
    // The bytes of the tensors that a base puts in the heap. No tensor lies where the top never went.
    let explained = |base: u64| {
        let in_ring = |ring: &RingFacts| {
            let (start, inside) = (base.saturating_add(ring.offset), ring.used());
            (bytes_within(start.saturating_add(inside), ring.size - inside) == 0)
                .then(|| bytes_within(start, inside))
        };
        rings.iter().map(in_ring).try_fold(0_u64, |sum, bytes| Some(sum.saturating_add(bytes?)))
    };
    // Unless it was never used, some tensor starts a ring's heap, and some tensor ends its first scope.
    let mut bases = Vec::new();
    for ring in rings.iter().filter(|ring| ring.used() > 0) {
        let first_end = ring.marks.iter().map(|mark| mark.1).find(|&top| top > 0).unwrap_or(0);
        for &(address, bytes) in &tensors {
            bases.extend(address.checked_sub(ring.offset));
            bases.extend(address.saturating_add(bytes).checked_sub(ring.offset + first_end));
        }
    }
    bases.retain(|base| allowed.as_ref().is_none_or(|allowed| allowed.contains(base)));
    bases.sort_unstable();
    bases.dedup();
    let most = bases.iter().filter_map(|&base| explained(base)).max().unwrap_or(0);
    bases.retain(|&base| explained(base) == Some(most));
    // With no creator to vouch for them, a few tensors that fit might as well be the caller's own.
    let is_vouched = allowed.is_some() || most >= rings.iter().map(RingFacts::used).sum::<u64>() / 2;
    if is_vouched && bases.len() <= MAX_CANDIDATES { bases } else { Vec::new() }
}

/// The bases that put each tensor with a known creator among the bytes of its creator's scope.
fn allowed_by_creators(rings: &[RingFacts], uses: &[TensorUse]) -> Option<RangeInclusive<u64>> {
    let allowed = uses.iter().filter_map(|used| {
        let creator = used.creator?;
        let (ring, task) = (&rings[creator.ring()], creator.local() as usize);
        let (start, end) = (ring.recorded.low[task], ring.recorded.high[task + 1]);
        // After a wrap the entry's size may be that of an earlier tensor.
        let address = used.address.checked_sub(ring.offset).filter(|_| end <= ring.size)?;
        let past = address.saturating_add(used.first_bytes.next_multiple_of(HEAP_GRAIN));
        Some(past.saturating_sub(end)..=address.checked_sub(start)?)
    });
    allowed.reduce(|a, b| *a.start().max(b.start())..=*a.end().min(b.end()))
}
