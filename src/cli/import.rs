//! `tickmesh import`

use std::path::PathBuf;

use super::input::Epoch;
use super::{Status, output};
use crate::engine::units::counted;
use crate::error::Result;
use crate::formats::capture;
use crate::io::write_whole;
use crate::report::terminal;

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
    pub fn run(self) -> Result<Status> {
        let trace = self.epoch.trace(&self.capture)?;
        let scenario = capture::scenario(&trace)?;
        let Some(path) = self.output else { return output::print(scenario.text()).map(|()| Status::Fine) };
        write_whole(&path, |out| out.write_all(scenario.text().as_bytes()))?;
        let (tasks, edges) =
            (counted(trace.tasks.len() as u64, "task"), counted(trace.edges.len() as u64, "edge"));
        let mut text = format!("wrote {}: {tasks}, {edges}\n", path.display());
        terminal::notes(&mut text, &trace.notes);
        output::print(&text)?;
        Ok(Status::Fine)
    }
}
