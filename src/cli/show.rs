//! `tickmesh show`

use std::path::PathBuf;

use super::Status;
use super::input::Epoch;
use super::output::{self, Files};
use crate::error::Result;
use crate::report::{Panel, explanation, json, terminal};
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
    /// Adds overhead metrics, waiting times and ring use by scope to the critical path
    #[arg(long)]
    explain: bool,
    /// Prints one JSON object in place of the summary
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        self.files.check()?;
        let trace = self.epoch.trace(&self.trace)?;
        let title = if trace.origin.source == Source::Simulated { "predicted" } else { "measured" };
        let (panels, summary) = ([Panel { title, trace: &trace }], terminal::recording(&trace));
        let written = self.files.write(&panels, &summary, trace.failed())?;
        let explained = explanation::of(&panels);
        if self.json {
            let mut object = json::recording(&trace);
            object["explanation"] = serde_json::json!(explained[0].1);
            output::print_json(&object)?;
        } else {
            output::print(&(summary + &explanation::terminal(&explained, self.explain) + &written))?;
        }
        Ok(Status::failed_if(trace.failed()))
    }
}
