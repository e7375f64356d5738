//! `tickmesh show`

use std::path::PathBuf;

use super::input::Epoch;
use super::output::{Files, Reply};
use crate::{Result, ShowOptions, Workload};

/// Summarise and draw what a capture or a trace recorded
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tickmesh show dfx_outputs/ -o lanes.png\n  tickmesh show run.trace -o perfetto.json"
)]
pub(super) struct Args {
    /// A capture, a PyTorch or Chakra trace, or a .trace file
    trace: PathBuf,
    #[command(flatten)]
    epoch: Epoch,
    #[command(flatten)]
    files: Files,
    /// Adds overhead metrics, waiting times and ring use by scope to the critical path
    #[arg(long)]
    explain: bool,
    /// Prints one JSON object in place of the summary
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<Reply> {
        let options =
            ShowOptions { explain: self.explain, view: self.files.view(), outputs: self.files.outputs };
        let recording = crate::show(&self.epoch.choose(Workload::load_recording(&self.trace)?), &options)?;
        Ok(Reply::of(&recording, self.json).failed_if(recording.failed()))
    }
}
