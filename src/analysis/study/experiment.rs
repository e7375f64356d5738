//! A workload with its model, which settings can vary, and what a reader must be told about the two.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::footing::{Footing, RecordedSetUp};
use super::prepared::Prepared;
use super::setting::Setting;
use crate::engine::mix;
use crate::error::Result;
use crate::formats::WorkloadSource;
use crate::formats::times::KernelTimes;
use crate::model::{Basis, Model, Origin, Override, is_stream_edit};
use crate::sim::Runner;
use crate::trace::{Source, Trace};
use crate::workload::Program;
use crate::workload::edit::Edit;

/// The keys by which a replay keeps the cores and threads that it was recorded with.
const LAYOUT_KEYS: [&str; 4] = ["cores.clusters", "cores.unit", "runtime.schedulers", "runtime.ownership"];

/// The starts of the model keys that bear only on what a recording does not hold.
const UNRECORDED: [&str; 17] = [
    "rings.heap",
    "local.",
    "memory.",
    "paths.",
    "compute.",
    "registers.",
    "sync.",
    "links.",
    "network.",
    "sdma.",
    "urma.",
    "endpoints.",
    "collectives.",
    "ll.",
    "ll128.",
    "simple.",
    "in_switch.",
];

/// What is known of a recorded run that a scenario replays.
#[derive(Clone, Copy)]
pub(crate) struct RecordedGraph {
    pub has_every_edge: bool,
    /// Whether a run was timed, and not only its graph recorded.
    pub is_timed: bool,
    /// Whether it says where its scopes closed, and what each task took from the heap.
    pub has_scopes: bool,
    pub has_heap: bool,
    pub set_up: RecordedSetUp,
}

impl RecordedGraph {
    pub fn of(trace: &Trace) -> RecordedGraph {
        // The simulator, like the runtime, infers no edge from a producer that has already retired.
        let is_incomplete = trace.origin.source == Source::Simulated
            || trace.notes.iter().any(|note| note.contains("graph incomplete"));
        RecordedGraph {
            has_every_edge: !is_incomplete,
            is_timed: !trace.origin.is_untimed,
            has_scopes: trace.is_outlined(|outline| outline.scopes.is_some()),
            has_heap: trace.is_outlined(|outline| outline.has_heap),
            set_up: RecordedSetUp::of(trace),
        }
    }
}

/// A workload, the model to run it on, and the changes that the user asked for.
#[derive(Clone)]
pub(crate) struct Experiment {
    pub source: WorkloadSource,
    /// Set if the workload replays a recorded run, or a recorded graph.
    pub replay: Option<RecordedGraph>,
    /// Kernel times for a workload that is no recording. They take the place of its own.
    pub times: Arc<KernelTimes>,
    /// Replaces the model that the workload names.
    pub model: Option<Model>,
    /// Changes to the model, and edits to the workload.
    pub overrides: Vec<Override>,
    pub runner: Runner,
}

impl Experiment {
    pub fn name(&self) -> &str {
        self.source.name()
    }

    pub fn with(&self, settings: &[Setting]) -> Result<Experiment> {
        let mut experiment = self.clone();
        for setting @ Setting { key, value } in settings {
            let change =
                |key| Override { origin: Origin::Flag(setting.to_string()), ..Override::flag(key, value) };
            match key.as_str() {
                "model" => {
                    experiment.model = Some(Model::load(value).map_err(|cause| cause.within(setting))?)
                }
                "times" if experiment.replay.is_some() => {
                    experiment.source = experiment.source.with_times(Path::new(value))?;
                }
                "policy" => experiment.overrides.push(change("runtime.policy")),
                key if key.contains('.') || is_stream_edit(key) => experiment.overrides.push(change(key)),
                key => experiment.source = experiment.source.param(key, value),
            }
        }
        Ok(experiment)
    }

    pub fn prepare(&self) -> Result<Prepared> {
        let model = self.resolved_model()?;
        self.runner.policies.chosen_by(&model)?;
        let (program, on_edits) = self.edited_program(&model)?;
        let notes = [self.notes(&model, &program), on_edits].concat();
        // A recording says nothing of the set-up of another chip.
        let is_moved = self.displaced_model().is_some_and(|own| model.is_another_chip_than(&own));
        let recorded =
            self.replay.map(|replay| if is_moved { RecordedSetUp::default() } else { replay.set_up });
        let footing = Footing::of(&model, recorded);
        Ok(Prepared { notes, program: Arc::new(program), model, footing, runner: self.runner.clone() })
    }

    /// The overrides that are no edits.
    pub fn model_overrides(&self) -> impl Iterator<Item = Override> {
        self.overrides.iter().filter(|set| !set.is_edit()).cloned()
    }

    /// A hash of all that its results depend on.
    pub fn fingerprint(&self) -> u64 {
        let model = self.resolved_model();
        let entries =
            model.iter().flat_map(Model::entries).map(|(key, entry)| (key, &entry.value, entry.spread));
        let rest = json!([env!("CARGO_PKG_VERSION"), self.source.params(), entries.collect::<Vec<_>>()]);
        let edits = self.overrides.iter().filter(|set| set.is_edit());
        let text = edits.fold(rest.to_string() + &self.times.fingerprint(), |text, set| {
            text + &setting_text(&set.key, &set.value)
        });
        text.bytes().map(u64::from).fold(self.source.fingerprint(), mix)
    }

    /// Starts from the chosen model, or else the workload's own. It then applies the workload's settings,
    /// and last the overrides.
    pub fn resolved_model(&self) -> Result<Model> {
        let overrides = self.own_layout().into_iter().chain(self.model_overrides());
        self.source.model_with(self.model.clone(), overrides)
    }

    /// The model that the workload names, if the user chose a model in its place.
    pub(super) fn displaced_model(&self) -> Option<Model> {
        self.model.as_ref().and(self.source.model_name())?;
        self.source.model().ok()
    }

    /// A replay keeps its recorded layout, except where the chosen model has one of its own: it is of
    /// another chip, or its user has written the key.
    fn own_layout(&self) -> Vec<Override> {
        let Some(chosen) = self.model.as_ref().filter(|_| self.replay.is_some_and(|replay| replay.is_timed))
        else {
            return Vec::new();
        };
        let is_other_chip =
            self.displaced_model().is_some_and(|recorded| chosen.is_another_chip_than(&recorded));
        let own = |key: &str| {
            let entry = chosen.entry(key);
            // A measured layout was written by `calibrate`, so it does not mean that the user wants a change.
            let is_stated = entry.is_some_and(|entry| !entry.is_built_in && entry.basis != Basis::Measured);
            (is_other_chip || is_stated).then(|| Override {
                key: key.to_owned(),
                value: entry.map_or(Value::Null, |entry| json!(entry)),
                origin: entry.map_or(Origin::default(), |entry| entry.origin.clone()),
            })
        };
        LAYOUT_KEYS.into_iter().filter_map(own).collect()
    }

    /// How a replay's set-up was made to differ from the recorded one, in a phrase for each change.
    ///
    /// Another model of the same chip is no change: it is another attempt to describe that set-up.
    pub fn departures(&self) -> Result<Vec<String>> {
        let (unchanged, model) = (self.source.model_with(self.model.clone(), [])?, self.resolved_model()?);
        let mut departures = Vec::new();
        if self.displaced_model().is_some_and(|recorded| recorded.chip.name != model.chip.name) {
            departures.push(format!("the model {}", model.name()));
        }
        let names_chip = departures.is_empty();
        let stated = self.own_layout().into_iter().filter(|_| names_chip).chain(self.model_overrides());
        for Override { key, .. } in stated {
            let value = |model: &Model| model.entry(&key).map_or(Value::Null, |entry| entry.value.clone());
            let (before, after) = (value(&unchanged), value(&model));
            let departure = setting_text(&key, &after);
            if before != after && !departures.contains(&departure) {
                departures.push(departure);
            }
        }
        // `calibrate` marks the switches that it has seen as measured, so any other is the user's own.
        for (key, entry) in model.entries().filter(|(key, _)| key.starts_with("runtime.")) {
            let is_stated = !entry.is_built_in && entry.basis != Basis::Measured && entry.chip.is_some();
            let usual = self.displaced_model().and_then(|own| Some(own.entry(key)?.value.clone()));
            let departure = setting_text(key, &entry.value);
            if is_stated
                && usual.is_some_and(|usual| usual != entry.value)
                && !departures.contains(&departure)
            {
                departures.push(departure);
            }
        }
        let times_files = self.source.recording().map_or(&[][..], |recording| &recording.times_files);
        let times_files = times_files.iter().chain(self.times.paths());
        departures.extend(times_files.map(|file| format!("the kernel times of {}", file.display())));
        departures.extend(self.source.params().iter().map(|(name, value)| format!("{name}={value}")));
        departures.extend(Edit::among(&self.overrides, model.clock)?.iter().map(Edit::to_string));
        let stream_edits = self.overrides.iter().filter(|set| set.is_stream_edit());
        departures.extend(stream_edits.map(|set| setting_text(&set.key, &set.value)));
        Ok(departures)
    }

    /// The caveats that a reader of a result on `model` must be given.
    fn notes(&self, model: &Model, program: &Program) -> Vec<String> {
        // A layout or a size that was recorded is one that some chip did accept.
        let recorded = self.replay.and_then(|_| self.source.model().ok()).map(|own| own.excesses());
        let excesses =
            model.excesses().into_iter().filter(|excess| !recorded.iter().flatten().any(|own| own == excess));
        let mut notes = program.streams.notes.clone();
        notes.extend(excesses.chain(model.idle_switches()));
        if let Some(replay) = self.replay {
            let unknown = if replay.has_heap { "kernel body" } else { "heap use, kernel body" };
            let unused =
                self.overrides.iter().filter(|set| UNRECORDED.iter().any(|keys| set.key.starts_with(keys)));
            let unused = unused.filter(|set| set.key != "rings.heap" || !replay.has_heap);
            let moves_bytes =
                || program.any_kernel_task(&|| Ok(()), |task| task.durations.bytes() > 0) == Ok(true);
            let unused = unused.filter(|set| set.key != "memory.hbm" || !moves_bytes());
            notes.extend(unused.map(|set| {
                format!(
                    "a replay takes kernel times as given, and knows no {unknown} or transfer, so it \
                     cannot tell what `{}` would change",
                    set.key
                )
            }));
        }
        notes.extend(crate::analysis::replay::caveats(model, program, &self.overrides));
        let (Some(own), Some(chosen)) = (self.displaced_model(), &self.model) else { return notes };
        if !model.is_another_chip_than(&own) {
            return notes;
        }
        let (first, second) = (own.chip_name(), model.chip_name());
        if self.replay.is_some() || program.streams.job.is_some() {
            notes.push(format!("kernel times are those recorded on {first}, and may differ on {second}"));
        } else if program.bodies.is_empty() {
            notes.push(format!(
                "kernel times are those that the scenario states for {first}, and may differ on {second}"
            ));
        }
        for key in LAYOUT_KEYS.into_iter().filter(|_| self.replay.is_none()) {
            let is_pinned = self.source.sets(key) && self.overrides.iter().all(|set| set.key != key);
            if let (true, Some(kept), Some(usual)) = (is_pinned, model.entry(key), chosen.entry(key))
                && kept.value != usual.value
            {
                notes.push(format!(
                    "the scenario's own `set` keeps {key}={}, where {second} has {}",
                    kept.value, usual.value
                ));
            }
        }
        notes
    }
}

fn setting_text(key: &str, value: &Value) -> String {
    format!("{key}={}", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}
