//! `tickmesh size-rings`

use super::input::{Session, SetupFlags};
use super::output::Reply;
use super::study;
use crate::{Result, SizeRingsOptions};

const EXAMPLES: &str = "\
Examples:
  tickmesh size-rings bgemm
  tickmesh size-rings graph.json --model a5 --tolerance 1% --json";

/// Find the smallest task windows, heaps and dependency pools that finish, and that cost no time
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A built-in scenario's name, a scenario file, a capture, a deps.json, or a .trace file
    workload: String,
    #[command(flatten)]
    setup: SetupFlags,
    /// The slowdown that still counts as no cost
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = study::percent)]
    tolerance: f64,
    /// Prints one JSON object in place of the table
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, session: &Session) -> Result<Reply> {
        let options =
            SizeRingsOptions { setup: self.setup.resolve(session), tolerance_percent: self.tolerance };
        let sizes = crate::size_rings(&self.setup.load(&self.workload)?, &options)?;
        Ok(Reply::of(&sizes, self.json).failed_if(sizes.failed()))
    }
}
