//! `tickmesh calibrate`

use std::path::{Path, PathBuf};

use serde_json::json;

use super::measure::DeviceName;
use super::{Status, input, output, study};
use crate::analysis::{calibrate, validate};
use crate::engine::units::counted;
use crate::error::{Error, Result};
use crate::formats::scenario::Scenario;
use crate::hardware::{self, Device};
use crate::io::write_whole;
use crate::model::{self, Model};
use crate::report::{self, Page, accuracy, terminal};
use crate::trace::{Diagnostic, Trace};

const EXAMPLES: &str = "\
Examples:
  tickmesh calibrate run1/ run2/ -o mine.json
  tickmesh calibrate --device host -o this-machine.json";

/// Fit a model's costs to recorded runs of one set-up
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Captures, or .trace files
    #[arg(required_unless_present = "device")]
    traces: Vec<PathBuf>,
    /// Measures the built-in probes on this device first, and fits to those runs too
    #[arg(long, value_enum)]
    device: Option<DeviceName>,
    /// The model to start from [default: the runs' own chip]
    #[arg(long, short, value_name = "MODEL")]
    model: Option<String>,
    /// The model file to write
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// Fits to runs that look like simpler's CPU simulator too, though their costs are no chip's
    #[arg(long)]
    allow_cpu_simulator: bool,
    /// Prints one JSON object in place of the tables
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        report::check_folder(&self.output)?;
        let mut traces = input::all_traces(&self.traces)?;
        if let Some(trace) =
            traces.iter().find(|trace| trace.origin.cpu_simulator && !self.allow_cpu_simulator)
        {
            let cause = "it looks like a run of simpler's CPU simulator, so its costs would describe no chip. \
                         `tickmesh show` says why, and `--allow-cpu-simulator` fits to it anyway";
            return Err(Error::new(&trace.name, cause));
        }
        if let Some(device) = self.device {
            let Some(device) = device.open() else { return Ok(Status::NoDevice) };
            traces.extend(probe(&device, self.model.as_deref())?);
        }
        let name = self.model.as_deref().unwrap_or(input::own_model(&traces[0]));
        if let Some(other) =
            traces.iter().find(|trace| self.model.is_none() && input::own_model(trace) != name)
        {
            let cause = format!(
                "it ran on {}, and {} on {name}; calibrate one set-up at a time",
                input::own_model(other),
                traces[0].name
            );
            return Err(Error::new(&other.name, cause));
        }
        let (base, extends) = (Model::load(name)?, extends(name, &self.output)?);
        let counter = study::counter();
        let calibration = calibrate::calibrate(&traces, &base, &|| counter.inc(1))?;
        let runs = traces.iter().map(|trace| (validate::fingerprint(trace), trace.name.clone())).collect();
        let description = format!("{} calibrated on {}.", base.name(), counted(traces.len() as u64, "run"));
        let text = model::fitted_file(&extends, &description, &runs, &calibration.entries);
        write_whole(&self.output, |out| out.write_all(text.as_bytes()))?;

        let model = Model::load(&self.output.to_string_lossy())?;
        let cases = traces
            .iter()
            .map(|trace| validate::validate(trace, &model, &[], None, &|| counter.inc(1)))
            .collect::<Result<Vec<_>>>()?;
        drop(counter);
        let diagnostics: Vec<_> = cases.iter().flat_map(|case| case.diagnostics.clone()).collect();
        if self.json {
            let fits = &accuracy::json(&cases)["cases"];
            output::print_json(
                &json!({ "base": base.name(), "keys": calibration.entries, "undetermined": calibration.undetermined, "cases": fits }),
            )?;
        } else {
            let mut page = Page::default();
            page.calibration(&calibration, &base);
            page.validations(&cases);
            page.validation_notes(&cases);
            page.text(format!(
                "wrote {}; `tickmesh validate` on other runs shows how well it predicts",
                self.output.display()
            ));
            output::print(&(page.terminal() + &terminal::diagnostics(&diagnostics)))?;
        }
        Ok(Status::failed_if(diagnostics.iter().any(Diagnostic::is_error)))
    }
}

/// The median run of each probe.
fn probe(device: &Device, model: Option<&str>) -> Result<Vec<Trace>> {
    let (model, probes) = (model.map_or_else(|| device.model(), Model::load)?, hardware::probes());
    let bar = output::progress(probes.len() as u64);
    let measure = |name: &String| {
        let program = Scenario::load(name)?.compile(&model)?;
        let measured = hardware::measure(&program, &model, device, hardware::Options::default())?;
        bar.inc(1);
        match measured.diagnostics.first() {
            Some(failure) => Err(Error::new(name, failure.message())),
            None => Ok(measured.median().clone()),
        }
    };
    probes.iter().map(measure).collect()
}

/// How a file at `output` names the base model.
fn extends(base: &str, output: &Path) -> Result<String> {
    if model::builtin(base).is_some() {
        return Ok(base.to_owned());
    }
    let base = Path::new(base).canonicalize().map_err(|cause| Error::new(base, cause))?;
    let folder = output.with_file_name(".").canonicalize().unwrap_or_default();
    Ok(base.strip_prefix(folder).unwrap_or(&base).to_string_lossy().into_owned())
}
