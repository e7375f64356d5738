//! Fitting a model's costs to recorded runs.

mod logs;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use super::answer::{Answer, impl_result, wrote};
use super::measure::Device;
use super::setup::{ModelChoice, Setup};
use super::validate::{Logs, ValidationCase, answer};
use super::workload::{Workload, all_recorded_runs, check_any, own_model};
use crate::analysis::{calibrate as fit, validate};
use crate::engine::units::counted;
use crate::error::{Error, Result};
use crate::hardware;
use crate::io::write_whole;
use crate::model::{self, Entry, Model};
use crate::report::{self, Page, accuracy};
use crate::sim::Runner;
use crate::trace::{Source, Trace};

/// What [`calibrate`] starts from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CalibrateOptions {
    /// The model to start from, which by default is that of the runs' own chip. The fitted file extends
    /// it, so it must be given by its name or path, and with no changes.
    pub setup: Setup,
    /// Measures the built-in probes on this device first, and fits to those runs too.
    pub device: Option<Device>,
    /// Also accepts runs that look like simpler's CPU simulator, though their costs are no chip's.
    pub allow_cpu_simulator: bool,
}

/// What [`calibrate`] fitted. It has failed if a replay on the fitted model did.
#[derive(Clone, Debug)]
pub struct Calibration {
    answer: Answer,
    model: Model,
    base: String,
    keys: Vec<String>,
    cases: Vec<ValidationCase>,
    pub(super) fitted: fit::Calibration,
}

impl_result!(Calibration);

impl Calibration {
    /// The fitted model, as it was written.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The name of the model that it extends.
    pub fn base(&self) -> &str {
        &self.base
    }

    /// The model keys that were fitted.
    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// The costs that the runs say nothing of, and that keep the base model's value.
    pub fn undetermined(&self) -> &[&str] {
        &self.fitted.undetermined
    }

    /// How well the fitted model replays each of the runs that it was fitted to.
    pub fn cases(&self) -> &[ValidationCase] {
        &self.cases
    }
}

/// Fits a model to recordings of one set-up and writes it to `output`, as `tickmesh calibrate` does.
pub fn calibrate(recordings: &[Workload], output: &Path, options: &CalibrateOptions) -> Result<Calibration> {
    report::check_folder(output)?;
    let chosen = chosen_base(&options.setup)?;
    if let Some(logs) = Logs::of(recordings).filter(|_| options.device.is_none()) {
        return logs::calibrate(&logs, chosen, output, &options.setup.runner);
    }
    let (runs, known) = gather_runs(recordings, options)?;
    let name = chosen.map_or_else(|| common_model(&runs), Ok)?;
    fit_and_write(&runs, name, known, output, &options.setup.runner)
}

/// Fits the model that is named `base` to the runs. `known` are entries that come from elsewhere.
pub(super) fn fit_and_write(
    runs: &[Trace],
    base: &str,
    known: BTreeMap<String, Entry>,
    output: &Path,
    runner: &Runner,
) -> Result<Calibration> {
    let (base, extends) = (Model::load(base)?, extends(base, output)?);
    runner.control.begin("fitting by simulation", None)?;
    let calibration = fit::calibrate(runs, &base, known, runner)?;

    runner.control.begin("replaying", Some(runs.iter().map(|run| validate::simulations(run, None)).sum()))?;
    let fingerprints = runs.iter().map(|run| (validate::fingerprint(run), run.name.clone())).collect();
    let device = runs
        .iter()
        .filter(|run| run.origin.source == Source::Measured)
        .find_map(|run| run.origin.device.as_ref());
    let device = device.map_or(String::new(), |device| format!(" of {device}"));
    let description = format!("{} calibrated on {}{device}.", base.name(), counted(runs.len() as u64, "run"));
    let model = write_fitted(output, &extends, &description, &fingerprints, &calibration.entries)?;
    let cases = runs
        .iter()
        .map(|run| validate::validate(run, &model, &[], None, runner))
        .collect::<Result<Vec<_>>>()?;

    let json = json!({
        "base": base.name(),
        "keys": calibration.entries,
        "undetermined": calibration.undetermined,
        "assumed_profiler_costs": calibration.assumed_profiler,
        "interpreter_costs": calibration.interpreter,
        "cases": accuracy::json(&cases)["cases"],
    });
    let mut page = Page::default();
    page.calibration(&calibration, &base);
    page.validations(&cases);
    page.busy_times(&cases);
    page.validation_notes(&cases);
    page.text(format!("{}; `tickmesh validate` on other runs shows how well it predicts", wrote(output)));
    Ok(Calibration {
        answer: answer(&page, json, &cases),
        model,
        base: base.name().to_owned(),
        keys: calibration.entries.keys().cloned().collect(),
        fitted: calibration,
        cases: cases.iter().map(ValidationCase::of).collect(),
    })
}

/// Writes a fitted model's file, and loads it. `runs` are the fingerprints and names of what it was fitted to.
fn write_fitted(
    output: &Path,
    extends: &str,
    description: &str,
    runs: &BTreeMap<String, String>,
    entries: &BTreeMap<String, Entry>,
) -> Result<Model> {
    let text = model::fitted_file(extends, description, runs, entries);
    write_whole(output, |out| out.write_all(text.as_bytes()))?;
    Model::load(&output.to_string_lossy())
}

/// The name or path of the model that the caller chose. It refuses what a model file could not extend.
fn chosen_base(setup: &Setup) -> Result<Option<&str>> {
    const CAUSE: &str =
        "the fitted file extends a built-in model or a model file, so give one of those, unchanged";
    setup.refuse_params("a recording")?;
    if let Some(change) = setup.overrides().first() {
        return Err(Error::new(change.origin.describe(), CAUSE));
    }
    match &setup.model {
        None => Ok(None),
        Some(ModelChoice::Named(name)) => Ok(Some(name)),
        Some(ModelChoice::Loaded(model)) => Err(Error::new(model.name(), CAUSE)),
    }
}

/// The runs to fit to: those of the recordings, and then the probes that are measured on the device. With
/// them come the entries that no trace gives.
fn gather_runs(
    recordings: &[Workload],
    options: &CalibrateOptions,
) -> Result<(Vec<Trace>, BTreeMap<String, Entry>)> {
    let mut runs: Vec<Trace> = all_recorded_runs(recordings)?.into_iter().cloned().collect();
    if let Some(run) = runs.iter().find(|run| run.origin.cpu_simulator && !options.allow_cpu_simulator) {
        let cause = "it looks like a run of simpler's CPU simulator, so its costs would describe no chip. \
                     `tickmesh show` says why, and `--allow-cpu-simulator` fits to it anyway";
        return Err(Error::new(&run.name, cause));
    }
    let Some(device) = options.device else {
        return check_any(recordings).map(|()| (runs, BTreeMap::new()));
    };
    let device = device.open()?;
    runs.extend(measure_probes(&device, &options.setup)?);
    let tensor_cores = device.time_tensor_cores(&|| options.setup.runner.control.check())?;
    Ok((runs, fit::card::known(device.card(), tensor_cores.as_ref())))
}

/// Measures each built-in probe, and returns the median run of each.
fn measure_probes(device: &hardware::Device, setup: &Setup) -> Result<Vec<Trace>> {
    let model = setup.chosen_model()?.map_or_else(|| device.model(), Ok)?;
    let (probes, control) = (hardware::probes(device.layout(&model, 1, 0)?.clusters)?, &setup.runner.control);
    control.begin("measuring the probes", Some(probes.len() as u64))?;
    let mut runs = Vec::new();
    for probe in &probes {
        let program = probe.compile(&model)?;
        let measured =
            hardware::measure(&program, &model, device, hardware::Options::default(), &|| control.check())?;
        if let Some(failure) = measured.diagnostics.first() {
            let cause = format!("{}; `tickmesh probe` goes on after a failure", failure.message());
            return Err(Error::new(probe.name(), cause));
        }
        runs.push(measured.median().clone());
        control.advance();
    }
    Ok(runs)
}

/// The built-in model of the one chip that all the runs were recorded on.
fn common_model(runs: &[Trace]) -> Result<&str> {
    // One model stands in for all the GPUs that have none, so there only the device's name tells them apart.
    fn chip(run: &Trace) -> &str {
        let lacks_model = run.job.as_ref().is_some_and(|job| job.lacks_model);
        run.origin.device.as_deref().filter(|_| lacks_model).unwrap_or(own_model(run))
    }
    let first = &runs[0];
    let Some(other) = runs.iter().find(|run| chip(run) != chip(first)) else { return Ok(own_model(first)) };
    let cause = format!(
        "it ran on {}, and {} on {}; calibrate one set-up at a time",
        chip(other),
        first.name,
        chip(first)
    );
    Err(Error::new(&other.name, cause))
}

/// The name or relative path by which a model file at `output` refers to the base model.
fn extends(base: &str, output: &Path) -> Result<String> {
    if model::builtin(base).is_some() {
        return Ok(base.to_owned());
    }
    let base = Path::new(base).canonicalize().map_err(|cause| Error::io(base, cause))?;
    let folder = output.with_file_name(".").canonicalize().unwrap_or_default();
    Ok(base.strip_prefix(folder).unwrap_or(&base).to_string_lossy().into_owned())
}
