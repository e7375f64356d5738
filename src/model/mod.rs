//! Machine descriptions: load, extend, override, check.
//!
//! A model is a flat table of dotted keys. Files and `--set` fill the table in layers, and the
//! typed sections that the simulator reads are resolved from it.

mod capacity;
mod chip;
pub(crate) mod collective;
mod contention;
mod core;
mod device_name;
pub(crate) mod fabric;
mod file;
mod fitted;
mod inject;
mod key;
mod policy;
mod profiler;
mod range;
mod rate;
mod runtime;
mod setting;
mod streams;
mod wave;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::core::{Compute, Cycles, Registers, Space};
use crate::engine::Hertz;
use crate::error::{Error, Result, unknown};
use crate::trace::Layout;
pub(crate) use capacity::Capacity;
pub(crate) use device_name::{builtin_for_device, is_pcie_card};
use file::VERSION;
pub(crate) use file::{Basis, Entry, Origin, builtin, builtin_names, schema};
pub(crate) use fitted::{Fitted, fitted_file};
use key::Reader;
pub(crate) use key::{Key, KeyId};
pub(crate) use policy::PolicyCosts;
pub(crate) use profiler::PROFILER_COSTS;
pub(crate) use range::{ASSUMED_TIME, CostRange, Grounds, SetUp, three_digits};
pub(crate) use rate::Rate;
pub(crate) use runtime::{Orchestrator as OrchestratorCosts, Ownership, RuntimeKind, Wiring};
pub(crate) use setting::Cost;
pub(crate) use setting::LONGEST_COST;

/// Sections whose keys the file chooses.
const OPEN_SECTIONS: [&str; 3] = ["clocks", fitted::SECTION, fitted::PARTIAL_SECTION];

/// Enough noise to upset a chaotic schedule, and too little to matter to any other.
const LEAST_SPREAD: f64 = 0.01;

/// Kernels get less, since they are long, and the slowest of many noisy ones would bias the result.
const LEAST_KERNEL_SPREAD: f64 = 0.001;

macro_rules! sections {
    ($($name:ident: $section:ty,)*) => {
        /// A chip, its runtime and their costs.
        #[derive(Clone, Debug)]
        pub struct Model {
            file: String,
            entries: BTreeMap<String, Entry>,
            /// The entries before any `set`, if there has been one.
            filed_entries: Option<Arc<BTreeMap<String, Entry>>>,
            /// The core clock, which plain `cycles` count.
            pub(crate) clock: Hertz,
            /// The orchestrator's costs before any `set`. A recorded submit is taken to include them.
            pub(crate) orchestrator_as_filed: OrchestratorCosts,
            $(pub(crate) $name: $section,)*
        }

        /// Every key but the clocks, in the order of the reference.
        pub(crate) fn keys() -> impl Iterator<Item = &'static Key> {
            [$(<$section>::KEYS),*].into_iter().flatten()
        }

        impl Model {
            fn resolve(file: String, entries: BTreeMap<String, Entry>) -> Result<Model> {
                let reader = Reader::new(&file, &entries)?;
                let mut model = Model {
                    clock: reader.core_clock()?,
                    $($name: <$section>::read(&reader)?,)*
                    orchestrator_as_filed: OrchestratorCosts::read(&reader)?,
                    filed_entries: None,
                    file,
                    entries,
                };
                model.scheduler.apply_scale();
                model.check()?;
                model.check_ranges()?;
                Ok(model)
            }
        }
    };
}

sections! {
    chip: chip::Chip,
    cores: runtime::Cores,
    runtime: runtime::Runtime,
    rings: runtime::Rings,
    orchestrator: runtime::Orchestrator,
    scheduler: runtime::Scheduler,
    contention: contention::Contention,
    policy: policy::PolicyCosts,
    profiler: profiler::Profiler,
    host: runtime::Host,
    streams: streams::Streams,
    noise: runtime::Noise,
    local: core::Local,
    memory: core::Memory,
    paths: core::Paths,
    compute: core::Compute,
    registers: core::Registers,
    sync: core::Synchronisation,
    wave: wave::Wave,
    links: fabric::LinkKeys,
    network: fabric::NetworkKeys,
    sdma: fabric::SdmaKeys,
    urma: fabric::UrmaKeys,
    endpoints: fabric::EndpointKeys,
    collectives: collective::CollectiveKeys,
    ll: collective::LlKeys,
    ll128: collective::Ll128Keys,
    simple: collective::SimpleKeys,
    in_switch: collective::InSwitchKeys,
    inject: inject::Inject,
}

impl Model {
    /// Loads a built-in model by name, or a model file by path.
    pub fn load(name_or_path: &str) -> Result<Model> {
        Model::load_from(name_or_path, Path::new(""))
    }

    /// As [`Model::load`], with a relative path taken from `folder`.
    pub(crate) fn load_from(name_or_path: &str, folder: &Path) -> Result<Model> {
        let (file, entries) = file::load(name_or_path, folder)?;
        Model::resolve(file, entries)
    }

    /// This model with one key changed, as `--set key=value` does.
    pub fn set(&self, key: &str, value: &str) -> Result<Model> {
        self.set_all([Override::flag(key, value)])
    }

    /// Applies overrides in order, and checks only the result.
    pub(crate) fn set_all(&self, overrides: impl IntoIterator<Item = Override>) -> Result<Model> {
        let mut entries = self.entries.clone();
        for Override { key, value, origin } in overrides {
            file::insert(&mut entries, &key, value, origin)?;
        }
        self.changed_to(entries)
    }

    fn changed_to(&self, entries: BTreeMap<String, Entry>) -> Result<Model> {
        let orchestrator_as_filed = self.orchestrator_as_filed.clone();
        let filed_entries = self.filed_entries.clone().or_else(|| Some(Arc::new(self.entries.clone())));
        Ok(Model { orchestrator_as_filed, filed_entries, ..Model::resolve(self.file.clone(), entries)? })
    }

    /// This model with every cost spread by at least [`LEAST_SPREAD`], and kernel times a little too.
    pub(crate) fn with_least_noise(&self) -> Result<Model> {
        let mut entries = self.entries.clone();
        for key in keys().filter(|key| key.form == <Cost as setting::Setting>::FORM) {
            if let Some(entry) = entries.get_mut(key.name) {
                entry.spread = Some(entry.spread.unwrap_or_default().max(LEAST_SPREAD));
            }
        }
        let mut model = self.changed_to(entries)?;
        model.noise.kernel = model.noise.kernel.max(LEAST_KERNEL_SPREAD);
        Ok(model)
    }

    /// The built-in name, or the file's name without its extension.
    pub fn name(&self) -> &str {
        Path::new(&self.file).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
    }

    /// A key's value as it was written, with its source.
    pub(crate) fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries.get(key)
    }

    /// Whether the key has a value.
    pub(crate) fn has(&self, key: &str) -> bool {
        self.entry(key).is_some_and(|entry| !entry.value.is_null())
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.entries.iter().map(|(key, entry)| (key.as_str(), entry))
    }

    /// An error at the place where `key` got its value.
    pub(crate) fn error(&self, key: &str, cause: impl ToString) -> Error {
        Error::new(self.entry(key).map_or(self.file.clone(), |entry| entry.origin.describe()), cause)
    }

    /// Refuses `what`, which needs the simpler runtime's rings or scheduler threads, on any other runtime.
    pub(crate) fn require_simpler(&self, what: &str) -> Result<()> {
        if self.runtime.kind == RuntimeKind::Streams {
            let cause =
                format!("{what} needs rings and scheduler threads, and the stream runtime has neither");
            return Err(self.error("runtime.kind", cause));
        }
        Ok(())
    }

    /// Whether the schedulers run other code under `other`: another policy, or any other switch of the runtime.
    pub(crate) fn has_other_code_than(&self, other: &Model) -> bool {
        self.runtime != runtime::Runtime { schedulers: self.runtime.schedulers, ..other.runtime.clone() }
    }

    fn has_resolver(&self) -> bool {
        self.runtime.kind == RuntimeKind::HostBuildGraph && self.runtime.resolver
    }

    fn has_wiring_thread(&self) -> bool {
        self.runtime.kind == RuntimeKind::TensormapAndRingbuffer && self.runtime.wiring == Wiring::Thread
    }

    pub(crate) fn layout(&self, ranks: u32) -> Layout {
        let (clusters, threads) = (self.cores.clusters, self.runtime.schedulers);
        let owner = |cluster| match self.runtime.ownership {
            Ownership::Interleaved => cluster % threads,
            Ownership::Contiguous => cluster * threads / clusters,
        };
        Layout {
            ranks,
            clusters,
            unit: self.cores.unit.clone(),
            schedulers: threads as u16,
            resolver: self.has_resolver(),
            wiring_thread: self.has_wiring_thread(),
            owners: (0..clusters).map(|cluster| owner(cluster) as u16).collect(),
        }
    }

    /// The rules that a key's range cannot state.
    fn check(&self) -> Result<()> {
        self.check_placement()?;
        match self.rings.task_window.iter().find(|window| !window.is_power_of_two()) {
            Some(window) => Err(self.error(
                "rings.task_window",
                format!(
                    "a task window is a power of two, so not {window}; try {}",
                    window.next_power_of_two()
                ),
            )),
            None => Ok(()),
        }
    }
}

/// The start of a key that edits the workload, and is no key of a model.
pub(crate) const EDIT_PREFIX: &str = "kernels.";
/// The same for a key that edits a stream workload's named ranges, and the other keys that edit such a workload.
pub(crate) const RANGE_PREFIX: &str = "ranges.";
const STREAM_EDITS: [&str; 5] =
    ["host.scale", "cuda_graph", "copies.scale", "collectives.scale", "collectives.simulated"];

pub(crate) fn is_stream_edit(key: &str) -> bool {
    key.starts_with(RANGE_PREFIX) || STREAM_EDITS.contains(&key)
}

/// A new value for one key, and who asked for it.
#[derive(Clone, Debug)]
pub(crate) struct Override {
    pub key: String,
    pub value: Value,
    pub origin: Origin,
}

impl Override {
    /// From `--set key=value`. A value that is not JSON is text, so `4MiB` needs no quotes.
    pub fn flag(key: &str, value: &str) -> Override {
        Override {
            key: key.trim().to_owned(),
            value: serde_json::from_str(value).unwrap_or_else(|_| value.trim().into()),
            origin: Origin::Flag(format!("--set {key}={value}")),
        }
    }

    pub fn is_edit(&self) -> bool {
        self.key.starts_with(EDIT_PREFIX) || self.is_stream_edit()
    }

    pub fn is_stream_edit(&self) -> bool {
        is_stream_edit(&self.key)
    }

    /// Its value as a command line would give it.
    pub fn text(&self) -> String {
        self.value.as_str().map_or_else(|| self.value.to_string(), str::to_owned)
    }
}

fn check_key(key: &str) -> Result<(), String> {
    if key.split_once('.').is_some_and(|(section, _)| OPEN_SECTIONS.contains(&section))
        || keys().any(|known| known.name == key)
    {
        return Ok(());
    }
    if is_stream_edit(key) {
        return Err("an edit of the workload has no place here; give it to `run` or to a study with `--set`"
            .to_owned());
    } else if key.starts_with(EDIT_PREFIX) {
        return Err("an edit of the kernels has no place here; give it to `run` or to a study with `--set`"
            .to_owned());
    } else if key
        .split_once('.')
        .is_some_and(|(first, _)| ["kernel", "kernels"].contains(&&*first.to_lowercase()))
    {
        return Err(format!("unknown model key `{key}`; an edit starts with `{EDIT_PREFIX}`"));
    }
    // A right name under the wrong section, or under none, is nearer than any spelling.
    let leaf = |name: &'_ str| name.rsplit('.').next().map(str::to_owned);
    match keys().find(|known| !key.contains('.') && leaf(known.name) == leaf(key)) {
        Some(known) => Err(format!("unknown model key `{key}`; did you mean `{}`?", known.name)),
        None => Err(unknown("model key", key, keys().map(|known| known.name).chain(STREAM_EDITS))),
    }
}
