//! What each scope asked of its ring.

use serde::Serialize;

use super::ns;
use crate::engine::Time;
use crate::trace::{RingLevel, Trace};

/// One `scope` step on all ranks: counts and times are summed, and levels are the highest.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct ScopeUse {
    pub name: String,
    pub ring: u8,
    pub runs: u64,
    /// The most that one run of it took, which the ring must be able to hold.
    pub most: RingLevel,
    /// The ring's highest level while it was the innermost scope.
    pub peak: RingLevel,
    pub limit: Option<RingLevel>,
    #[serde(rename = "stalled_ns", serialize_with = "ns")]
    pub stalled: Time,
}

/// In the order in which the trace first has them.
pub(super) fn scopes(trace: &Trace) -> Vec<ScopeUse> {
    let mut places = rustc_hash::FxHashMap::default();
    let mut uses: Vec<ScopeUse> = Vec::new();
    for scope in &trace.simpler.scopes {
        let place = *places.entry((&scope.name, scope.ring)).or_insert_with(|| {
            let limit = trace.simpler.ring_limits.get(usize::from(scope.ring)).copied();
            uses.push(ScopeUse { name: scope.name.clone(), ring: scope.ring, limit, ..ScopeUse::default() });
            uses.len() - 1
        });
        let sum = &mut uses[place];
        sum.runs = sum.runs.saturating_add(scope.runs);
        (sum.most, sum.peak) = (sum.most.max(scope.most), sum.peak.max(scope.peak));
        sum.stalled += scope.stalled;
    }
    uses
}
