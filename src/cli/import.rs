//! `tickmesh import`

use std::path::PathBuf;

use super::input::Epoch;
use super::output::Reply;
use crate::{ImportOptions, Result, Workload};

/// Turn a capture into a scenario that you can edit
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tickmesh import dfx_outputs/ -o graph.json")]
pub(super) struct Args {
    /// A capture, or a .trace file
    capture: PathBuf,
    #[command(flatten)]
    epoch: Epoch,
    /// The scenario file to write [default: standard output]
    #[arg(short, long, value_name = "SCENARIO")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<Reply> {
        let recording = self.epoch.choose(Workload::load_recording(&self.capture)?);
        Ok(Reply::text(crate::import(&recording, &ImportOptions { output: self.output })?.to_string()))
    }
}
