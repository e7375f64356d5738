//! `tickmesh measure`

use std::io::Write;

use serde_json::json;

use super::Status;
use super::input::Setup;
use super::output::{self, Files};
use crate::engine::{Time, units};
use crate::error::Result;
use crate::hardware::{self, Device, Options};
use crate::model::Model;
use crate::report::{Panel, json, terminal};
use crate::trace::Diagnostic;

const EXAMPLES: &str = "\
Examples:
  tickmesh measure layered-dag -p tasks=5000 --device host -o host.trace -o lanes.png
  tickmesh measure tma-elementwise-add --device cuda -o gpu.trace";

/// The longest `--timeout`: an hour.
const MAX_TIMEOUT: Time = Time::from_us(3_600_000_000);

/// Run a workload's own graph on a real device, and record its trace
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("model", |arg| arg.help("A built-in model's name, or a model file [default: the device's own]")))]
pub(super) struct Args {
    /// A built-in scenario's name, a scenario file, or a capture or trace to replay
    workload: String,
    /// Where to run it
    #[arg(long, value_enum)]
    device: DeviceName,
    #[command(flatten)]
    setup: Setup,
    /// How many runs follow the warm-up; the median one is reported
    #[arg(long, visible_alias = "repeats", value_name = "N", default_value_t = Options::default().repeats,
        value_parser = clap::value_parser!(u32).range(1..=1000))]
    runs: u32,
    /// Ends a run that takes longer than this [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    timeout: Option<Time>,
    #[command(flatten)]
    files: Files,
    /// Prints one JSON object in place of the summary
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum DeviceName {
    /// This machine's CPU threads
    Host,
    /// The first NVIDIA GPU, which must be an H100 or newer
    Cuda,
}

impl DeviceName {
    /// None, after saying why, if this machine has no such device. The status is then `NoDevice`.
    pub fn open(self) -> Option<Device> {
        let device = match self {
            DeviceName::Host => Ok(Device::host()),
            DeviceName::Cuda => Device::cuda(),
        };
        let complain = |why: String| {
            // With standard error gone, the exit code is all that is left to say.
            let _ = writeln!(
                std::io::stderr(),
                "error: no CUDA device: {why}; `--device host` runs on any machine"
            );
        };
        device.map_err(complain).ok()
    }
}

fn timeout(text: &str) -> Result<Time, String> {
    let is_sensible = |time: &Time| (Time::from_us(1)..=MAX_TIMEOUT).contains(time);
    Some(units::time(text)?).filter(is_sensible).ok_or_else(|| "it must be from 1us to 3600s".to_owned())
}

impl Args {
    pub fn run(self) -> Result<Status> {
        self.files.check()?;
        let (scenario, _) = self.setup.scenario(&self.workload)?;
        let Some(device) = self.device.open() else { return Ok(Status::NoDevice) };
        let model = self.setup.model.as_deref().map_or_else(|| device.model(), Model::load)?;
        let model = scenario.model_with(Some(model), self.setup.overrides())?;
        let options =
            Options { repeats: self.runs, timeout: self.timeout.unwrap_or(Options::default().timeout) };
        let measured = hardware::measure(&scenario.compile(&model)?, &model, &device, options)?;
        let (trace, makespans) = (measured.median(), measured.makespans());
        let failed = measured.diagnostics.iter().any(Diagnostic::is_error);
        let written =
            self.files.write(&[Panel { title: "measured", trace }], &terminal::recording(trace), failed)?;
        if self.json {
            let mut object = json::recording(trace);
            object["device"] = json!(trace.origin.device);
            object["makespans_ns"] = makespans.iter().map(|time| time.ns()).collect();
            object["verified"] = json!(measured.verified);
            output::print_json(&object)?;
        } else {
            let mut text = terminal::recording(trace);
            if let [least, .., most] = makespans[..] {
                terminal::line(
                    &mut text,
                    "runs",
                    format!("the median of {}, from {least} to {most}", makespans.len()),
                );
            }
            if measured.verified > 0 {
                let values = units::counted(measured.verified, "value");
                terminal::line(&mut text, "expect", format!("{values} matched after every run"));
            }
            output::print(&(text + &written))?;
        }
        Ok(Status::failed_if(failed))
    }
}
