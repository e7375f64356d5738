//! `tickmesh validate`

use std::path::PathBuf;

use super::input::{self, Session};
use super::output::Reply;
use crate::{Result, ValidateOptions};

/// Replay recorded runs blind, and compare each prediction with what was measured
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tickmesh validate run1/ run2/ --model mine.json -o starts.png")]
pub(super) struct Args {
    /// Captures, PyTorch traces, .trace files, or nccl-tests logs
    #[arg(required = true)]
    traces: Vec<PathBuf>,
    /// A built-in model's name, or a model file [default: each run's own chip]
    #[arg(long, short, value_name = "MODEL")]
    model: Option<String>,
    /// Changes one model key
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = input::assignment)]
    sets: Vec<(String, String)>,
    /// How many seeds give the median and its range; 1 runs with no noise [default: 11 to 101, by size]
    #[arg(long, value_name = "N",  value_parser = clap::value_parser!(u64).range(1..=100_000))]
    runs: Option<u64>,
    /// Draws each task's predicted start against its measured one: .svg or .png
    #[arg(short, long = "output", value_name = "FILE")]
    outputs: Vec<PathBuf>,
    /// Prints one JSON object in place of the tables
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Reply> {
        let setup = session.setup(self.model.as_deref(), &self.sets);
        let options = ValidateOptions { setup, runs: self.runs, outputs: self.outputs };
        let validation = crate::validate(&input::recordings(&self.traces)?, &options)?;
        Ok(Reply::of(&validation, self.json).failed_if(validation.failed()))
    }
}
