//! The counters in which the profiler reports the records that it lost.

use serde::Deserialize;

use super::fields::word;
use crate::engine::units::counted;

/// The counters of one scheduler's stream of phases.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct StreamLosses {
    pub dropped: u64,
    pub truncated: bool,
}

/// `metadata.host_capture`, which counts the submits that the host timed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct HostLosses {
    status: Option<String>,
    expected_records: Option<u64>,
    recorded_records: Option<u64>,
    dropped_records: Option<u64>,
    error: Option<String>,
}

/// `metadata.collection`, which counts the buffers that the host fetched from the chip.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CollectionLosses {
    processing_complete: Option<bool>,
    not_received_buffers: Option<u64>,
    unpublished_loss: Option<u64>,
    transport_retired_records: Option<u64>,
}

impl HostLosses {
    pub fn note(&self) -> Option<String> {
        let missing =
            self.expected_records.zip(self.recorded_records).map(|(all, kept)| all.saturating_sub(kept));
        let lost = missing.max(self.dropped_records).unwrap_or(0);
        if lost == 0 && self.status.as_deref().is_none_or(|status| word(status) == "complete") {
            return None;
        }
        let what = match lost {
            0 => "did not record the host's submits completely".to_owned(),
            lost => format!("dropped {} on the host", counted(lost, "record")),
        };
        let cause = self.error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
        Some(format!("the profiler {what}{cause}, so submits may be missing and their time too low"))
    }
}

impl CollectionLosses {
    pub fn note(&self) -> Option<String> {
        let counters = [
            ("not_received_buffers", self.not_received_buffers),
            ("unpublished_loss", self.unpublished_loss),
            ("transport_retired_records", self.transport_retired_records),
        ];
        let mut signs = Vec::new();
        for (key, lost) in counters {
            signs.extend(lost.filter(|&lost| lost > 0).map(|lost| format!("`{key}` is {lost}")));
        }
        if self.processing_complete == Some(false) {
            signs.push("`processing_complete` is false".to_owned());
        }
        (!signs.is_empty())
            .then(|| format!("the profiler dropped records, so rows may be missing: {}", signs.join(", ")))
    }
}
