//! Where ready blocks waited, summed over the whole run.

use serde::Serialize;

use super::ns;
use super::vacancies::Vacancies;
use crate::engine::Time;
use crate::trace::{Interval, TraceIndex};

/// Sums over rows, so they can exceed the latency.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Waiting {
    /// In a busy core's pending slot, while a core that would have suited had nothing to run.
    #[serde(rename = "stranded_ns", serialize_with = "ns")]
    pub stranded: Time,
    pub stranded_rows: u64,
    /// In a busy core's pending slot, with nowhere better to be.
    #[serde(rename = "pending_ns", serialize_with = "ns")]
    pub pending: Time,
    /// Ready but not dispatched, while a core that would have suited had nothing to run.
    #[serde(rename = "undispatched_ns", serialize_with = "ns")]
    pub undispatched: Time,
    /// Ready but not dispatched, with no such core.
    #[serde(rename = "queued_ns", serialize_with = "ns")]
    pub queued: Time,
}

/// None for a trace without dispatch times.
pub(super) fn waiting(index: &TraceIndex, vacancies: &Vacancies) -> Option<Waiting> {
    let trace = index.trace;
    let mut sum: Option<Waiting> = None;
    for (row, previous) in index.cores().flat_map(|(rank, core)| index.turns(rank, core)) {
        let Some(dispatch) = row.dispatch else { continue };
        let ready = match index.ready[row.task as usize] {
            Time::ZERO if trace.tasks[row.task as usize].submit.is_none() => dispatch,
            ready => ready,
        };
        let in_queue = Interval { start: ready, end: dispatch };
        let in_slot = Interval { start: ready.max(dispatch), end: previous.unwrap_or_default() };
        let [undispatched, stranded] = [in_queue, in_slot].map(|wait| vacancies.for_row(row).overlap(wait));
        let sum = sum.get_or_insert_default();
        sum.stranded += stranded;
        sum.stranded_rows += u64::from(stranded > Time::ZERO);
        sum.pending += in_slot.length() - stranded;
        sum.undispatched += undispatched;
        sum.queued += in_queue.length() - undispatched;
    }
    sum
}
