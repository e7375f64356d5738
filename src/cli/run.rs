//! `tickmesh run`

use super::input::{Session, SetupFlags};
use super::output::{Files, Reply};
use super::study::Uncertainty;
use crate::{Dump, Result, RunOptions};

const EXAMPLES: &str = "\
Examples:
  tickmesh run bgemm -o lanes.png
  tickmesh run dfx_outputs/ -o lanes.svg --window 100us..250us
  tickmesh run paged-attention --set runtime.kind=host_build_graph --set rings.task_window=131072 --set rings.heap=4GiB
  tickmesh run graph.json -p groups=8 --model a5 --runs 30 --json";

/// Predict a workload's latency, and draw its swimlane
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A built-in scenario's name, a scenario file, a capture, a deps.json, a PyTorch or Chakra trace, a .trace file, or a TensileLite schedule
    workload: String,
    #[command(flatten)]
    setup: SetupFlags,
    /// Adds the model's noise, drawn from this seed [default: no noise]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Runs this many seeds, and reports medians and the median run; 1 leaves out the runs that give a range,
    /// unless a .trace file needs them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    runs: Option<u64>,
    #[command(flatten)]
    uncertainty: Uncertainty,
    #[command(flatten)]
    files: Files,
    /// Writes a tensor's final values for NumPy, by default to TENSOR.npy
    #[arg(long = "dump", value_name = "TENSOR[=FILE]")]
    dumps: Vec<String>,
    /// Explains a run of any size, and adds overhead metrics, waiting times and ring use by scope
    #[arg(long)]
    explain: bool,
    /// Also ranks the changes that would make it faster, by simulating each
    #[arg(long)]
    what_if: bool,
    /// Prints one JSON object in place of the summary
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Reply> {
        let options = RunOptions {
            setup: self.setup.resolve(session),
            seed: self.seed,
            runs: self.runs,
            explain: self.explain,
            what_if: self.what_if,
            vary_costs: self.uncertainty.vary_costs(),
            dumps: self.dumps.iter().map(|text| dump(text)).collect(),
            view: self.files.view(),
            outputs: self.files.outputs,
            ..RunOptions::default()
        };
        let prediction = crate::run(&self.setup.load(&self.workload)?, &options)?;
        Ok(Reply::of(&prediction, self.json).failed_if(prediction.failed()))
    }
}

/// Reads `TENSOR` or `TENSOR=FILE`.
fn dump(text: &str) -> Dump {
    match text.split_once('=') {
        Some((tensor, path)) => Dump::new(tensor.trim(), Some(path.into())),
        None => Dump::new(text.trim(), Some(format!("{}.npy", text.trim()).into())),
    }
}
