//! `tickmesh sweep`

use std::path::PathBuf;

use super::input::{Session, SetupFlags};
use super::output::Reply;
use crate::{Axis, MergeOptions, Result, Shard, SweepOptions};

const EXAMPLES: &str = "\
A key is `model`, `policy`, a model key or a parameter. Values are a list, in which each may be a
range with its end included: 1..8, 0..1us+250ns or 4..1024*2.

Examples:
  tickmesh sweep bgemm --vary runtime.schedulers=1..3 --vary policy=fifo,stealing -o out.csv -o out.png
  sbatch --array=0-7 --wrap 'tickmesh sweep bgemm --vary cores.clusters=1..48 --shard -o out.csv'
  tickmesh sweep --merge out.csv.*.shard -o out.csv";

/// Run a workload over a grid of parameters and model keys
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A built-in scenario's name, a scenario file, a capture, a deps.json, a PyTorch or Chakra trace, or a .trace file
    #[arg(required_unless_present = "merge")]
    workload: Option<String>,
    /// One axis of the grid. A plot has the first one across
    #[arg(long, value_name = "KEY=VALUES", required_unless_present = "merge")]
    vary: Vec<Axis>,
    #[command(flatten)]
    setup: SetupFlags,
    /// Adds the model's noise, drawn from this seed [default: no noise]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Runs this many seeds at each point, and reports medians
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    runs: u32,
    /// Runs only share I of N, from 0, into OUTPUT.I-of-N.shard. With no value, takes both from a Slurm job array
    #[arg(long, value_name = "I/N", num_args = 0..=1, default_missing_value = "slurm", requires = "outputs")]
    shard: Option<String>,
    /// Joins the files that all the shards wrote, in place of running
    #[arg(long, value_name = "SHARD", num_args = 1.., conflicts_with_all = ["workload", "vary", "shard", "seed", "runs", "SetupFlags"])]
    merge: Vec<PathBuf>,
    /// Writes .csv, .svg or .png. An interrupted sweep resumes from a file beside the first
    #[arg(short, long = "output", value_name = "FILE")]
    outputs: Vec<PathBuf>,
    /// Prints one JSON object in place of the table
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Reply> {
        let Some(workload) = &self.workload else {
            return Ok(Reply::of(
                &crate::merge(&self.merge, &MergeOptions { outputs: self.outputs })?,
                self.json,
            ));
        };
        let options = SweepOptions {
            setup: self.setup.resolve(session),
            vary: self.vary,
            seed: self.seed,
            runs: Some(self.runs),
            shard: self.shard.as_deref().map(Shard::parse).transpose()?,
            outputs: self.outputs,
        };
        Ok(Reply::of(&crate::sweep(&self.setup.load(workload)?, &options)?, self.json))
    }
}
