//! A calibrated model: a small file over its base, which remembers the runs that it was fitted on.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::key::Reader;
use super::{Cost, Entry, Model, Origin};
use crate::engine::Time;
use crate::error::Result;

/// The section that maps each such run's fingerprint to its name.
pub(super) const SECTION: &str = "fitted_on";
/// The same for the runs from which only a few of its costs were taken.
pub(super) const PARTIAL_SECTION: &str = "partly_fitted_on";

/// A recorded step includes its waits for other threads, so `calibrate` takes the costs of this section out of it.
const NETTED_SECTION: &str = "contention.";

/// The profiler's lowest level at which both cores and schedulers record every block.
const EVERY_BLOCK: u32 = 2;

/// Whether a run was used to fit a model, so that matching it is no prediction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fitted {
    No,
    Yes,
    /// A model that this one extends was, so the costs that it inherits have seen the run.
    Base,
    /// A few of its costs were taken from the run.
    Partly,
}

impl Fitted {
    /// Whether some costs have seen the run, though this model was not fitted to it as a whole.
    pub fn is_partial(self) -> bool {
        matches!(self, Fitted::Base | Fitted::Partly)
    }

    /// Whether the model or its base describes the hardware of the run, having been fitted to all of it.
    pub fn describes_hardware(self) -> bool {
        matches!(self, Fitted::Yes | Fitted::Base)
    }

    /// What agreement with the run is.
    pub fn standing(self) -> &'static str {
        match self {
            Fitted::No => "prediction",
            Fitted::Yes => "fit",
            Fitted::Base | Fitted::Partly => "partly a fit",
        }
    }
}

impl Model {
    pub(crate) fn fitted(&self, fingerprint: &str) -> Fitted {
        match self.entry(&format!("{SECTION}.{fingerprint}")).map(|entry| &entry.origin) {
            None if self.entry(&format!("{PARTIAL_SECTION}.{fingerprint}")).is_some() => Fitted::Partly,
            None => Fitted::No,
            Some(Origin::File(file, _))
                if Path::new(file.name()).file_stem().is_some_and(|stem| stem != self.name()) =>
            {
                Fitted::Base
            }
            Some(_) => Fitted::Yes,
        }
    }

    /// Whether `calibrate` wrote one of its files, other than a built-in one.
    pub(crate) fn is_calibrated_by_user(&self) -> bool {
        self.entries().any(|(_, entry)| !entry.is_built_in && entry.interval.is_some())
    }

    /// Whether `calibrate` wrote any of its files.
    pub(crate) fn is_calibrated(&self) -> bool {
        self.entries().any(|(_, entry)| entry.interval.is_some())
    }

    /// Whether the profiler slows each block as it did in the fitted runs, as far as the model says. The levels
    /// above [`EVERY_BLOCK`] add little.
    pub(crate) fn is_profiled_as_fitted(&self) -> bool {
        self.profiler
            .fitted_level
            .is_none_or(|level| level.min(EVERY_BLOCK) == self.profiler.level.min(EVERY_BLOCK))
    }

    /// Whether this is a cost of the profiler's that both this run and the fitted ones pay. A fitted cost is a
    /// measured total less that share, so their sum is known.
    pub(crate) fn is_in_fitted_total(&self, key: &str) -> bool {
        let level = self.profiler.fitted_level.unwrap_or(0).min(self.profiler.level);
        super::PROFILER_COSTS.iter().any(|&(cost, lowest)| cost == key && lowest <= level)
    }

    /// Whether `calibrate` fitted the other costs net of this one, so that they make up for its error.
    pub(crate) fn is_netted(&self, key: &str) -> bool {
        key.starts_with(NETTED_SECTION) && self.entry(key).is_some_and(|entry| entry.is_built_in)
    }

    /// A key's entry as the files have it, before any `set`.
    pub(crate) fn filed_entry(&self, key: &str) -> Option<&Entry> {
        self.filed_entries.as_deref().unwrap_or(&self.entries).get(key)
    }

    /// Whether a calibration saw the schedulers wait for orchestration to end.
    pub(crate) fn is_measured_as_serial(&self) -> bool {
        self.runtime.serial
            && self.entry("runtime.serial").is_some_and(|entry| entry.basis == super::Basis::Measured)
    }

    /// A key's time, if it holds one.
    pub(crate) fn cost(&self, key: &str) -> Option<Time> {
        super::keys().find(|known| known.name == key && known.form == "time")?;
        Reader::new(&self.file, &self.entries)
            .and_then(|reader| reader.get::<Cost>(key, None, None))
            .ok()
            .map(|cost| cost.mean)
    }

    /// A key's bandwidth in bytes a second, if it holds one.
    pub(crate) fn rate(&self, key: &str) -> Option<u64> {
        let reader = Reader::new(&self.file, &self.entries).ok()?;
        reader.get::<super::Rate>(key, None, None).ok().map(|rate| rate.bytes_per_second)
    }

    pub(crate) fn with_entries(&self, entries: &BTreeMap<String, Entry>) -> Result<Model> {
        Model::resolve(self.file.clone(), self.entries.clone().into_iter().chain(entries.clone()).collect())
    }
}

/// The text of a model file with one entry a line. `runs` are fingerprints and names.
pub(crate) fn fitted_file(
    base: &str,
    description: &str,
    runs: &BTreeMap<String, String>,
    entries: &BTreeMap<String, Entry>,
) -> String {
    let mut sections: BTreeMap<&str, Vec<(&str, Value)>> = BTreeMap::new();
    for (key, entry) in entries {
        let (section, name) = key.split_once('.').unwrap_or_default();
        sections.entry(section).or_default().push((name, json!(entry)));
    }
    sections.insert(
        SECTION,
        runs.iter().map(|(fingerprint, name)| (fingerprint.as_str(), json!(name))).collect(),
    );
    let head =
        [("version", json!(super::VERSION)), ("extends", json!(base)), ("description", json!(description))];
    let sections = sections.iter().map(|(section, entries)| {
        let lines: Vec<String> =
            entries.iter().map(|(name, value)| format!("    {}: {value}", json!(name))).collect();
        format!("  \"{section}\": {{\n{}\n  }}", lines.join(",\n"))
    });
    let parts: Vec<String> =
        head.iter().map(|(key, value)| format!("  \"{key}\": {value}")).chain(sections).collect();
    format!("{{\n{}\n}}\n", parts.join(",\n"))
}
