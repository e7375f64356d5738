//! `tickmesh calibrate`

use std::path::PathBuf;

use super::input::{self, Session};
use super::measure::DeviceName;
use super::output::Reply;
use crate::{CalibrateOptions, Result};

const EXAMPLES: &str = "\
Examples:
  tickmesh calibrate run1/ run2/ -o mine.json
  tickmesh calibrate all_reduce.log alltoall.log -o cluster.json
  tickmesh calibrate --device host -o this-machine.json";

/// Fit a model's costs to recorded runs of one set-up
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Captures, PyTorch traces, .trace files, or nccl-tests logs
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
    pub fn run(self, session: &Session) -> Result<Reply> {
        let options = CalibrateOptions {
            setup: session.setup(self.model.as_deref(), &[]),
            device: self.device.map(DeviceName::device),
            allow_cpu_simulator: self.allow_cpu_simulator,
        };
        let calibration = crate::calibrate(&input::recordings(&self.traces)?, &self.output, &options)?;
        Ok(Reply::of(&calibration, self.json).failed_if(calibration.failed()))
    }
}
