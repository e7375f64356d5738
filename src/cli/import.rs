//! `tickmesh import`

use std::path::PathBuf;

use super::input::{Epoch, assignment};
use super::output::Reply;
use crate::{ImportOptions, Result, Setup, Workload};

const EXAMPLES: &str = "\
Examples:
  tickmesh import dfx_outputs/ -o graph.json
  tickmesh import dfx_outputs/ -o times.csv
  tickmesh import deps.json --times times.csv -o graph.json
  tickmesh import dfx_outputs/ --set 'kernels.*.repeat=40' -o model.json";

/// Turn a capture or a deps.json into a scenario that you can edit, or into a table of kernel times
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A capture, a deps.json or its folder, or a .trace file
    capture: PathBuf,
    #[command(flatten)]
    epoch: Epoch,
    /// Kernel times by name: a CSV with the columns kernel,time, a capture or a .trace file
    #[arg(long, value_name = "FILE")]
    times: Vec<PathBuf>,
    /// Edits kernels, as in kernels.GLOB.scale=0.8; or puts a model key in the scenario's `set`
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = assignment)]
    sets: Vec<(String, String)>,
    /// The scenario file to write, or a .csv for the table that --times reads [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<Reply> {
        let recording = self.epoch.choose(Workload::load_recording(&self.capture)?);
        let setup = self.times.into_iter().fold(Setup::default(), Setup::times);
        let setup = self.sets.iter().fold(setup, |setup, (key, value)| setup.set(key, value));
        Ok(Reply::text(crate::import(&recording, &ImportOptions { output: self.output, setup })?.to_string()))
    }
}
