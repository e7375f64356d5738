//! `tickmesh show`

use std::path::PathBuf;

use super::Status;
use super::input::Epoch;
use super::output::{self, Files};
use crate::error::Result;
use crate::report::{Panel, json, terminal};
use crate::trace::Source;

/// Summarise and draw what a capture or a trace recorded
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tickmesh show dfx_outputs/ -o lanes.png\n  tickmesh show run.trace -o perfetto.json"
)]
pub(super) struct Args {
    /// A capture, or a .trace file
    trace: PathBuf,
    #[command(flatten)]
    epoch: Epoch,
    #[command(flatten)]
    files: Files,
    /// Prints one JSON object in place of the summary
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        self.files.check()?;
        let trace = self.epoch.trace(&self.trace)?;
        let title = if trace.origin.source == Source::Simulated { "predicted" } else { "measured" };
        let written = self.files.write(&[Panel { title, trace: &trace }])?;
        if self.json {
            output::print_json(&json::recording(&trace))?;
        } else {
            output::print(&(terminal::recording(&trace) + &written))?;
        }
        Ok(Status::Fine)
    }
}
